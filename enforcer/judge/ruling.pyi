from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from enforcer.violation import Action, Violation
from enforcer.wire.base import SchemaId

SEVERITY: dict[str, int]
MAX_VIOLATIONS: int

@dataclass(eq=False)
class Ruling:
    action: Action
    violations: tuple[Violation, ...] = ()
    schema_id: SchemaId | None = None
    listed: bool = False
    readable: bool = False
    warnings: bytes | None = None
    value: bytes | None = None
    type: str | None = None
    headers: Any = None
    copies: list[Ruling] | None = None

    def masked(self, value: bytes | None) -> Ruling: ...

def ruling_of(
    violations: Iterable[Violation], like: Ruling, *, readable: bool, value: bytes | None = None
) -> Ruling: ...
