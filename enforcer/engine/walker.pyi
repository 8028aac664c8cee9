from typing import Any

from enforcer.engine.faults import Fault
from enforcer.engine.nodes import FieldPlan
from enforcer.engine.tape import Reader

class Scanner:
    # Always the same list. It holds the captures, and None where no value was reached.
    slots: list[Any]
    # For each failed test: its check, the value, and the trail less the fields' names.
    failures: list[list[Any]]
    # Why the body is no datum, and the steps to there, innermost first. A step is a field's name,
    # an array's index, or a map's key in a tuple.
    fault: Fault
    trail: list[Any]
    size: int
    def __init__(self, reader: Reader, root: FieldPlan | None, slots: int, size: int) -> None: ...
    def scan(self, value: bytes, start: int, now_ms: int) -> int: ...
