from collections.abc import Callable, Iterable
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.judge.enforcement import Enforcement
from enforcer.judge.header_clauses.checks import HeaderChecks
from enforcer.judge.keys import KeyCheck
from enforcer.judge.verdict import Ruling, Violation

class Explainer:
    read_by: Callable[[str], tuple[str, ...]]
    def __init__(
        self,
        contract: Contract,
        enforcement: Enforcement,
        check_key: KeyCheck | None,
        header_checks: HeaderChecks | None,
        operation_slot: int | None,
        mask_key: bytes | None,
    ) -> None: ...
    def typed(self, ruling: Ruling, violation: Violation) -> Violation: ...
    def at(self, trail: list[Any], rule: str, expected: str, observed: str) -> Violation: ...
    def settled(
        self, violations: Iterable[Violation], key: bytes | None, now_ms: int
    ) -> list[Violation]: ...
