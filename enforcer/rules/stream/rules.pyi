from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.rules.stream.memory import Change, Memory
from enforcer.rules.stream.rows import RowRule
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
    tags: list[bytes]
    private: bool
    def check(
        self, memory: Memory, values: tuple[Any, ...] | None, key: bytes | None, time_ms: int
    ) -> tuple[Violation | None, Change | None]: ...
    def hashed(self, parts: list[bytes]) -> bytes: ...
    def no_room(self) -> Violation: ...

class UniqueRule(RememberingRule):
    def parts(self, values: tuple[Any, ...]) -> list[bytes] | None: ...
    def duplicate(self, values: tuple[Any, ...], apart: int) -> Violation: ...

class TransitionsRule(RememberingRule):
    def state_of(self, value: Any) -> bytes: ...
    def allows(self, previous: bytes, state: bytes) -> bool: ...
    def refusal(self, previous: bytes, value: Any) -> Violation: ...

def span(milliseconds: int) -> str: ...
def remembering_rules(contract: Contract, secrets: Secrets) -> list[RememberingRule | RowRule]: ...
