from collections.abc import Callable, Hashable
from typing import Any

from enforcer.engine.walker import Scanner
from enforcer.judge.checks import Checks
from enforcer.judge.explainer import Explainer
from enforcer.judge.failures import RuleCheck
from enforcer.judge.framing import Framing, WriterPlan
from enforcer.judge.header_clauses.type_check import TypeCheck
from enforcer.judge.keys import KeyCheck
from enforcer.judge.verdict import Headers, Ruling
from enforcer.judge.views import Views
from enforcer.schema.model import Schema

class RuleCall:
    def __init__(
        self,
        rule: RuleCheck,
        evaluate: Callable[..., Any],
        first: int,
        count: int,
        uses_context: bool,
    ) -> None: ...

class Dispatcher:
    def __init__(
        self,
        framing: Framing,
        checks: Checks,
        check_key: KeyCheck | None,
        type_check: TypeCheck | None,
        explainer: Explainer,
        views: Views | None,
    ) -> None: ...
    def judge(
        self, value: bytes | None, key: bytes | None, headers: Headers | None, now_ms: int
    ) -> Ruling: ...
    def judge_datum(
        self,
        plan: WriterPlan,
        value: bytes,
        start: int,
        key: bytes | None,
        headers: Headers | None,
        now_ms: int,
    ) -> Ruling: ...

class PathReader:
    def __init__(
        self,
        framing: Framing,
        type_check: TypeCheck | None,
        name: Hashable,
        build: Callable[[Schema], Scanner],
        nested: list[tuple[int, int]],
    ) -> None: ...
    def read(self, value: bytes, headers: Headers | None) -> tuple[Any, ...]: ...
