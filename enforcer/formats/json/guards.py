"""Reads a record so that no consumer can find a value in it that the checks have not seen.

A JSON object spells out its own keys, and consumers differ in how they match them. One may
ignore case, and another may take the object for a different branch of an `anyOf`.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from enforcer.formats.decoded import Undecodable
from enforcer.formats.json import lookalikes
from enforcer.formats.json.scanning import JsonReading
from enforcer.schema.model import Field, Map, Record, Schema


class GuardedReading(JsonReading):
    overlaps = True

    def __init__(self, root: Schema, checked: Collection[Field]) -> None:
        super().__init__(root)
        self._checked = checked
        self._is_guarded = cache(lambda field: field in checked or lookalikes.is_constrained(field))

    def is_checked(self, node: Schema) -> bool:
        if isinstance(node, Record):
            return any(map(self._is_guarded, node.fields))
        return super().is_checked(node)

    def guard(self, nodes: Sequence[Schema]) -> Callable[[Any], Any] | None:
        fields = [field for node in nodes if isinstance(node, Record) for field in node.fields]
        if not (guarded := [field.name for field in fields if self._is_guarded(field)]):
            return None
        first = lookalikes.Lookalikes((field.name for field in fields), guarded).first

        def guard(value: dict[str, Any]) -> Any:
            if found := first(value):
                observed = lookalikes.observed(*found)
                raise Undecodable("schema", lookalikes.EXPECTED, observed, [found[1]])
            return value

        return guard

    def fitter(self, part: Field | Map) -> Callable[[Any], bool] | None:
        if part.native is None or (isinstance(part, Field) and part not in self._checked):
            return None
        validator = cache(part.native.validator)  # most are never needed
        return lambda value: bool(validator().is_valid(value))
