from typing import Any

from enforcer.contract.contract import Contract
from enforcer.judge.typed_rules import TypedRule
from enforcer.rules.constraints import Constraint

class FieldCheck:
    def __init__(
        self, contract: Contract, written: str, path: str, name: str, constraint: Constraint
    ) -> None: ...
    def holds(self, value: Any, now_ms: int) -> bool: ...

class RuleCheck:
    def __init__(self, contract: Contract, name: str, typed: TypedRule, first: int) -> None: ...
