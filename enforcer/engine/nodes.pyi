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

class Captured:
    plan: TypePlan
    def __init__(self, slot: int, plan: TypePlan, tag: int | None) -> None: ...
