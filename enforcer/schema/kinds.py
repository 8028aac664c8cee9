"""What a node's values are to a user, whichever way the schema spells it."""

from collections.abc import Callable, Sequence, Set
from copy import copy
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from enforcer.schema.model import Array, Enum, Fixed, Logical, Map, Primitive, Record, Schema, Union

Kind: TypeAlias = Literal[
    "null",
    "boolean",
    "integer",
    "float",
    "decimal",
    "string",
    "bytes",
    "enum",
    "timestamp",
    "date",
    "time",
    "record",
    "array",
    "map",
    "union",
]

NUMBERS: frozenset[Kind] = frozenset({"integer", "float", "decimal"})
# For a number that has no fixed scale, such as JSON's. It is shown without trailing zeros.
ANY_DECIMAL = Logical("decimal", 1000, 60)

# Kafka Connect and Debezium keep time units in `connect.name`.
_CONNECT_TIMES = {
    ("int", "org.apache.kafka.connect.data.Date"): "date",
    ("int", "org.apache.kafka.connect.data.Time"): "time-millis",
    ("long", "org.apache.kafka.connect.data.Timestamp"): "timestamp-millis",
    ("int", "io.debezium.time.Date"): "date",
    ("int", "io.debezium.time.Time"): "time-millis",
    ("long", "io.debezium.time.MicroTime"): "time-micros",
    ("long", "io.debezium.time.NanoTime"): "time-nanos",
    ("long", "io.debezium.time.Timestamp"): "timestamp-millis",
    ("long", "io.debezium.time.MicroTimestamp"): "timestamp-micros",
    ("long", "io.debezium.time.NanoTimestamp"): "timestamp-nanos",
}
_NANOS = {"date": 86_400 * 10**9, "millis": 10**6, "micros": 10**3, "nanos": 1}
_PRIMITIVE_KINDS: dict[str, Kind] = {
    "null": "null",
    "boolean": "boolean",
    "int": "integer",
    "long": "integer",
    "float": "float",
    "double": "float",
    "bytes": "bytes",
    "string": "string",
}
_NODE_KINDS: dict[type, Kind] = {
    Fixed: "bytes",
    Enum: "enum",
    Record: "record",
    Array: "array",
    Map: "map",
    Union: "union",
}


def logical_of(node: Schema) -> Logical | None:
    """The logical type, or the one that a `connect.name` stands for."""
    if isinstance(node, Primitive) and node.logical is None and node.connect_name:
        name = _CONNECT_TIMES.get((node.type, node.connect_name))
        return Logical(name) if name else None
    return node.logical if isinstance(node, Primitive | Fixed) else None


def kind_of(node: Schema) -> Kind:
    if logical := logical_of(node):
        if logical.name == "decimal":
            return "decimal"
        if logical.name == "date":
            return "date"
        if "timestamp" in logical.name:
            return "timestamp"
        if logical.name.startswith("time-"):
            return "time"
    return _PRIMITIVE_KINDS[node.type] if isinstance(node, Primitive) else _NODE_KINDS[type(node)]


def tick_nanos(node: Schema) -> int | None:
    """Nanoseconds in one unit of a timestamp, date or time."""
    logical = logical_of(node)
    return _NANOS.get(logical.name.rpartition("-")[2]) if logical else None


def scale_of(node: Schema) -> int:
    """A decimal's digits after the point; 0 for any other type."""
    logical = logical_of(node)
    return logical.scale if logical else 0


def unit_of(node: Schema) -> Fraction:
    """What a raw 1 is worth: a decimal's last digit, a time's tick in nanoseconds, or else 1."""
    return Fraction(tick_nanos(node) or 1, 10 ** scale_of(node))


def branches_of(node: Schema) -> tuple[Schema, ...]:
    return node.branches if isinstance(node, Union) else (node,)


def item_type(collection: Array | Map) -> Schema:
    """What a path's `*` stands for: an array's items, or a map's values."""
    return collection.items if isinstance(collection, Array) else collection.values


def copies_within(schema: Schema) -> dict[Schema, Schema]:
    """Each type in it, with a copy that holds only copies and so is free to be edited."""
    copies = {node: copy(node) for node in holders_within(schema)}
    for twin in copies.values():
        if isinstance(twin, Record):
            twin.fields = [copy(field) for field in twin.fields]
            for field in twin.fields:
                field.schema = copies[field.schema]
        elif isinstance(twin, Array):
            twin.items = copies[twin.items]
        elif isinstance(twin, Map):
            twin.values = copies[twin.values]
        elif isinstance(twin, Union):
            twin.branches = tuple(copies[branch] for branch in twin.branches)
    return copies


def holders_within(*schemas: Schema) -> dict[Schema, list[Schema]]:
    """Every type in these, with the types that hold it directly, once for each place."""
    holders: dict[Schema, list[Schema]] = {schema: [] for schema in schemas}
    pending = list(holders)
    while pending:
        node = pending.pop()
        for part in _parts_of(node):
            if part not in holders:
                holders[part] = []
                pending.append(part)
            holders[part].append(node)
    return holders


def types_holding(schema: Schema, wanted: Callable[[Schema], object]) -> set[Schema]:
    """The wanted types in a schema, and all that hold one at any depth."""
    holders = holders_within(schema)
    pending = list(filter(wanted, holders))
    found: set[Schema] = set()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += holders[node]
    return found


def types_with(schema: Schema, fields: Set[object]) -> set[Schema]:
    """The records that have one of the fields, and all the types that hold such a record."""
    return types_holding(schema, lambda node: not fields.isdisjoint(getattr(node, "fields", ())))


def _parts_of(node: Schema) -> Sequence[Schema]:
    if isinstance(node, Record):
        return [field.schema for field in node.fields]
    if isinstance(node, Array | Map):
        return [item_type(node)]
    return node.branches if isinstance(node, Union) else ()


def is_null(node: Schema) -> bool:
    return isinstance(node, Primitive) and node.type == "null"


def describe(node: Schema) -> str:
    """A short name for messages, such as "null or decimal(18,2)"."""
    if isinstance(node, Union):
        shown = [describe(branch) for branch in node.branches[:5]]
        return " or ".join(shown + ["..."] * (len(node.branches) > 5)) or "an empty union"
    if isinstance(node, Array | Map):
        inner = item_type(node)
        text = f"({describe(inner)})" if isinstance(inner, Union) else describe(inner)
        return f"{kind_of(node)} of {text}"
    if isinstance(node, Record | Enum):
        return f"{kind_of(node)} {node.name}"
    base = node.type if isinstance(node, Primitive) else f"fixed {node.name}({node.size})"
    if node.logical is None:
        named = isinstance(node, Primitive) and node.connect_name
        return f"{base} ({node.connect_name})" if named else base
    if node.logical is ANY_DECIMAL:
        return "number"
    name, precision, scale = node.logical
    logical = f"decimal({precision},{scale})" if name == "decimal" else name
    return logical if isinstance(node, Primitive) else f"{logical} in {base}"


def untag(schema: Schema, value: Any) -> tuple[Schema, Any]:
    """The branch that a value built with tags belongs to, and the value without its tag."""
    if not isinstance(schema, Union):
        return schema, value
    if isinstance(value, tuple):
        return schema.branches[value[0]], value[1]
    for branch in schema.branches:
        if is_null(branch) == (value is None):
            return branch, value
    return schema, value
