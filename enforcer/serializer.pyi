from collections.abc import Callable
from typing import Any

from enforcer.api import Judge
from enforcer.errors import EnforcerError
from enforcer.judge.verdict import Verdict

class ContractViolation(EnforcerError):
    contract: str
    verdict: Verdict
    def __init__(self, contract: str, verdict: Verdict) -> None: ...

class Serializer:
    def __init__(self, judge: Judge, serializer: Callable[..., Any]) -> None: ...
    def __call__(self, value: Any, ctx: Any = ...) -> Any: ...
