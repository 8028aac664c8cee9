from collections.abc import Callable
from typing import Any

from enforcer.engine.faults import Fault
from enforcer.engine.tape import Reader

LIMITS: dict[str, int]

class Node:
    children: list[Node]
    def __init__(
        self, op: str, view: str = "written", size: int = 0, bound: int = 0, detail: Any = None
    ) -> None: ...
    def emit(self, key: int, branch: int) -> None: ...

class AvroReader(Reader):
    def __init__(self, root: Node, fault_for: Callable[[str, int], Fault]) -> None: ...
