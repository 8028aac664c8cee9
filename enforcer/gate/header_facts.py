"""What follows from a header's constraints, for `diff`, `lint` and `verify`."""

from collections.abc import Iterable
from typing import Any

from enforcer.contract.headers.values import HeaderType, type_read_by
from enforcer.gate.possible import Constraint, Possible
from enforcer.schema.paths import Target


class PossibleHeader:
    """As `Possible` for a field. A fact about a header's number says nothing about its text."""

    def __init__(self, constraints: Iterable[Constraint]) -> None:
        self._given = list(constraints)

    def proves(self, key: str, expected: Any) -> bool:
        if key == "required":
            return (key, expected) in self._given
        # With no constraint that reads it so, the header need not even be such a value.
        possible = self.read_as(type_read_by(key, expected))
        return possible is not None and possible.proves(key, expected)

    def read_as(self, kind: HeaderType) -> Possible | None:
        own = [one for one in self._given if one[0] != "required" and type_read_by(*one) is kind]
        return Possible(Target("", (kind.node,), True, False, (), 0, None), own) if own else None
