"""The other places that hold a masked or personal value, beyond the one that a contract names.

A `Place` already stands for every use of its record type. Three more things repeat a value:

- JSON Schema has no named types, so one declaration can become several fields of the model.
- A change event spells its row twice, as `before` and `after`, perhaps in two different types.
- Debezium can add the statement that made the change, which has the row's values in its text.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Literal, TypeAlias, TypeVar

from enforcer.schema.debezium import ROWS, STATEMENTS, rows_of
from enforcer.schema.embedding import inner_branches, schemas_within
from enforcer.schema.kinds import branches_of, holders_within, item_type, types_holding, types_with
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.paths import find

# A field, and how many `*` steps beneath it. It stands for every use of the field's record type.
# The field is None where the schema's top level is no record.
Place: TypeAlias = tuple[Field | None, int]

T = TypeVar("T")


def spread(schema: Schema, marks: Mapping[Place, T]) -> dict[Place, T]:
    """The marks, each also on the other places of the same field. A place keeps its own mark."""
    found = _declared_alike(schema, marks) | dict(marks)
    # Whoever removes all of `before` drops the history, and means to keep the row itself.
    roots = _roots(schema)
    history = {(row, 0) for root in roots for row in rows_of(root) if row.name == "before"}
    twins = [(one, other) for one, other, _, _ in _row_pairs(schema) if one not in history]
    across = {other: found[one] for one, other in twins if one in found and other not in found}
    return _declared_alike(schema, across) | across | found


def statements(schema: Schema) -> dict[Place, Literal["remove", "redact"]]:
    """Where the schema has the text of a change's statement, with the mask that empties it."""
    found = (find(one, path) for one in schemas_within(schema) for path in statement_paths(one))
    targets = filter(None, found)
    return {
        (field, 0): "remove" if target.nullable else "redact"
        for target in targets
        for field in target.fields
    }


def statement_holders(schema: Schema) -> set[Place]:
    """Untyped objects that may have a statement's text under one of their keys."""
    paths = (path.rpartition(".")[0] for path in statement_paths(schema) if "." in path)
    targets = filter(None, (find(schema, f"{path}.*") for path in paths))
    return {(field, target.stars) for target in targets for field in target.fields}


def statement_paths(schema: Schema) -> list[str]:
    """A nested name such as `source.query` is Debezium's only beside a row."""
    has_rows = any(find(schema, row) for row in ROWS)
    return [path for path in STATEMENTS if has_rows or "." not in path]


def untyped_twins(schema: Schema, marked: Collection[Place]) -> list[Place]:
    """Places in one row that take any object, where the other row has a marked field."""
    fields, holding = {field for field, _ in marked}, set[Schema]()
    for one in reversed(schemas_within(schema)):
        carrying = types_holding(one, lambda n: n.embedded and n.embedded.schema in holding)
        holding.update(types_with(one, fields), carrying)
    return [
        other
        for _, other, ours, theirs in _row_pairs(schema)
        if any(isinstance(node, Record) and node in holding for node in inner_branches(ours))
        and any(isinstance(node, Map) for node in inner_branches(theirs))
    ]


def _declared_alike(schema: Schema, marks: Mapping[Place, T]) -> dict[Place, T]:
    declared = [(place, mark) for place, mark in marks.items() if place[0] and place[0].declared]
    types = holders_within(*schemas_within(schema)) if declared else ()
    records = [node for node in types if isinstance(node, Record)]
    users: dict[object, list[Field]] = {}
    for field in (field for record in records for field in record.fields):
        for declaration in field.declared:
            users.setdefault(declaration, []).append(field)
    return {
        (user, stars): mark
        for (field, stars), mark in declared
        for declaration in (field.declared if field else ())
        for user in users.get(declaration, ())
    }


def _roots(schema: Schema) -> list[Schema]:
    """The types that may be a change event. An embedded record may be one too."""
    return [root for one in schemas_within(schema) for root in branches_of(one)]


def _row_pairs(schema: Schema) -> Iterator[tuple[Place, Place, Schema, Schema]]:
    """Each place in one row with its namesake in the other, and their types, in both orders."""
    pending: list[tuple[Place, Place, Schema, Schema]] = []
    for root in _roots(schema):
        if len(rows := rows_of(root)) == len(ROWS):
            pending += (_of_fields(*rows), _of_fields(*reversed(rows)))
    seen: set[tuple[Record, Record]] = set()
    for one, other, ours, theirs in pending:
        yield one, other, ours, theirs
        for left, right in product(inner_branches(ours), inner_branches(theirs)):
            if left is right and isinstance(left, Record):
                continue
            if isinstance(left, Record) and isinstance(right, Record):
                if (left, right) not in seen:
                    seen.add((left, right))
                    names = {field.name: field for field in right.fields}
                    pending += (
                        _of_fields(f, names[f.name]) for f in left.fields if f.name in names
                    )
            elif isinstance(left, Array | Map) and isinstance(right, Array | Map):
                below = (one[0], one[1] + 1), (other[0], other[1] + 1)
                pending.append((*below, item_type(left), item_type(right)))


def _of_fields(one: Field, other: Field) -> tuple[Place, Place, Schema, Schema]:
    return (one, 0), (other, 0), one.schema, other.schema
