"""One broken rule, as data, wherever it was found."""

from typing import Literal, NamedTuple, TypeAlias

Action: TypeAlias = Literal["forward", "warn", "quarantine", "halt"]

JSON_UNCHECKED = "json.unchecked"  # a pattern of a JSON Schema ran out of steps


class Violation(NamedTuple):
    rule: str
    path: str  # such as lines[2].quantity; "" for the record as a whole
    expected: str
    observed: str
    read_by: tuple[str, ...] = ()
    action: Action = "quarantine"
