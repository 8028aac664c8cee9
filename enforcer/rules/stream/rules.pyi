from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.rules.stream.memory import Change, Memory
from enforcer.rules.stream.values import FieldValues
from enforcer.violation import Violation

UNCHECKED: str

class Secrets(NamedTuple):
    salt: bytes
    mask_key: bytes | None = None
    def key(self, *, private: bool) -> bytes: ...

class RememberingRule:
    rule: str
    fields: list[FieldValues]
    window_ms: int
    tag: bytes
    private: bool
    def check(
        self, memory: Memory, values: tuple[Any, ...] | None, key: bytes | None, time_ms: int
    ) -> tuple[Violation | None, Change | None]: ...

def span(milliseconds: int) -> str: ...
def remembering_rules(contract: Contract, secrets: Secrets) -> list[RememberingRule]: ...
