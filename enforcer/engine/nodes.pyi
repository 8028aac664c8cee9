from collections.abc import Callable, Mapping, Sequence
from typing import Any

from enforcer.engine.checks import Check

class TypePlan:
    node: Any
    convert: Callable[[Any], Any] | None
    picks: bool
    parts: list[FieldPlan]
    items: FieldPlan | None
    guard: Callable[[str], Exception | None] | None
    others: Callable[[int | str], FieldPlan | None] | None
    rewrite: Any
    opening: Opening | None
    checks: list[Check]
    captures: list[Captured]
    marks: list[tuple[int, Any]]
    as_maps: list[tuple[Any, FieldPlan]]
    def __init__(self, node: Any, kind: str, view: str = "read") -> None: ...
    def set_parts(self, names: list[str], parts: list[FieldPlan], by_name: bool) -> None: ...

class FieldPlan:
    name: Any
    branches: list[TypePlan]
    strays: list[tuple[Any, FieldPlan, Any]] | None
    def __init__(
        self,
        name: Any,
        branches: list[TypePlan],
        null: TypePlan,
        plain: TypePlan | None,
        candidates: Mapping[int, Sequence[tuple[Any, int]]] | None = None,
        tagged: bool = False,
    ) -> None: ...

class Opening:
    carrier: TypePlan | None
    def __init__(
        self,
        scanner: Any,
        rule: str,
        blanks: tuple[bytes, ...],
        stand_ins: dict[bytes, list[tuple[int, Any]]],
        carrier: TypePlan | None,
        unwrap: Callable[[Any], bytes] | None,
    ) -> None: ...

class Captured:
    plan: TypePlan
    def __init__(self, slot: int, plan: TypePlan, tag: int | None) -> None: ...
