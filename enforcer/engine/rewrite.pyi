from collections.abc import Callable, Iterable
from typing import Any

from enforcer.engine.faults import Fault
from enforcer.engine.nodes import FieldPlan, TypePlan
from enforcer.engine.tape import Reader

class Rewrite:
    whole: TypePlan | None
    def __init__(
        self,
        place: Any,
        encode: Callable[[Any], bytes],
        published: Any = None,
        *,
        hashed: Callable[[Any], Any] | None = None,
        outer: bool = False,
        packed: bytes | None = None,
        drops: bool = False,
        reshapes: bool = False,
        within: Callable[[Any, list[Any]], Any] | None = None,
    ) -> None: ...

class Splicer:
    def __init__(
        self,
        reader: Reader,
        root: FieldPlan,
        slots: int,
        size: int,
        kept: Iterable[str | bytes],
        refusal: Callable[[Fault, list[Any]], Exception],
        recheck: Callable[[bytes, int], None] | None,
    ) -> None: ...
    def mask(self, value: bytes, start: int, hidden: list[Any]) -> bytes | None: ...
