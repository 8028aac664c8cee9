"""Event types that one record can both match.

As in the rest of the gate, a producer is taken to send only the properties that its type declares.
"""

from collections.abc import Iterator
from itertools import combinations

from enforcer.formats.json.compatibility import are_disjoint
from enforcer.formats.json.documents import asserted
from enforcer.formats.json.retyping import conjuncts
from enforcer.schema.events import event_types
from enforcer.schema.model import Record, Schema


def overlapping_types(schema: Schema) -> Iterator[tuple[Record, Record]]:
    for one, other in combinations(event_types(schema), 2):
        are_apart = _lacks_what_is_required(one, other) and _lacks_what_is_required(other, one)
        if not are_apart and not are_disjoint(one.native, other.native):
            yield one, other


def _lacks_what_is_required(written: Record, other: Record) -> bool:
    parts = conjuncts(written.native.definitions, [written.native.schema], "object")
    declared = {field.name for field in written.fields}
    for part in parts:
        others = part.get("additionalProperties", False)
        if "patternProperties" in part or (others is not False and asserted(others)):
            return False  # it also declares properties that it doesn't name
        declared.update(part.get("required", ()))
    demands = conjuncts(other.native.definitions, [other.native.schema], "object")
    return any(name not in declared for part in demands for name in part.get("required", ()))
