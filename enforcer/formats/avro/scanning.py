"""Lays out the Avro reader's nodes for one writer schema, as the contract's schema sees it.

There is a node for each meeting of a writer's type, a reader's type and the plans that look at the
value. The work is queued, as a schema can be deeper than Python's stack.
"""

from typing import Any, NamedTuple

from enforcer.engine.avro import LIMITS, AvroReader, Node
from enforcer.engine.hooks import Watch
from enforcer.engine.nodes import FieldPlan
from enforcer.engine.plan import Interest, Reading, interests_within, plan_for
from enforcer.engine.walker import Scanner
from enforcer.formats.avro.encoding import Encoder
from enforcer.formats.avro.faults import fault_for
from enforcer.formats.base import SchemaError
from enforcer.schema.kinds import branches_of, holders_within, is_null, item_type
from enforcer.schema.model import Array, Enum, Fixed, Map, Primitive, Record, Schema, Union
from enforcer.schema.resolution import pair_branch, pair_fields, pair_symbols

MAX_BYTES = 40_000_000
BYTES_PER_NODE = 160
BYTES_PER_CHILD = 16

_INT64_MAX = 2**63 - 1
_SIZES = {"boolean": 1, "float": 4, "double": 8}
UNITS_PER_DAY = {"time-millis": 86_400_000, "time-micros": 86_400_000_000}


def build_scanner(
    writer: Schema,
    reader: Schema,
    watch: Watch | None = None,
    slots: int = 0,
    *,
    raw_bytes: bool = False,
) -> Scanner:
    """With `raw_bytes`, the writer's schema is just "bytes", and the datum has no length."""
    plan = plan_for(reader, watch, Reading())
    own, size = reader_for(writer, reader, plan.root, raw_bytes=raw_bytes)
    return Scanner(own, plan.root, slots, plan.size + size)


def reader_for(
    writer: Schema, reader: Schema, root: FieldPlan, *, raw_bytes: bool
) -> tuple[AvroReader, int]:
    """It gives tokens for the values that the plan looks at. Its size in bytes comes with it."""
    layout = _Layout(raw_bytes, writer, reader)
    return AvroReader(layout.run(_Meeting(writer, reader, (root,), 0)), fault_for), layout.size


class _Meeting(NamedTuple):
    writer: Schema
    reader: Schema | None  # as declared, so perhaps a union; None where the reader skips it
    interest: Interest
    key: int  # the position of the reader's field, where there is any interest


class _Layout:
    def __init__(self, raw_bytes: bool, *schemas: Schema) -> None:
        self.size = 0
        self._raw_bytes = raw_bytes
        self._empty = _empty_types(schemas)
        self._nodes: dict[_Meeting, Node] = {}
        self._pending: list[tuple[Node, list[_Meeting | Node]]] = []

    def run(self, root: _Meeting) -> Node:
        top = self._node(root)
        while self._pending:
            node, children = self._pending.pop()
            node.children.extend(c if isinstance(c, Node) else self._node(c) for c in children)
            if self.size > MAX_BYTES:
                raise SchemaError("the schema is too large to scan")
        return top

    def _node(self, meeting: _Meeting) -> Node:
        if meeting not in self._nodes:
            self._nodes[meeting] = self._made(meeting)
        return self._nodes[meeting]

    def _holder(self, node: Node, children: list[Any]) -> Node:
        self._pending.append((node, children))
        self.size += BYTES_PER_CHILD * len(children)
        return node

    def _made(self, meeting: _Meeting) -> Node:
        writer, declared, interest, key = meeting
        self.size += BYTES_PER_NODE
        if isinstance(writer, Union):
            branches = [meeting._replace(writer=one) for one in writer.branches]
            return self._holder(Node("union"), branches)
        reader = None if declared is None else pair_branch(declared, writer)
        within = interests_within(interest, reader) if reader else {}
        if isinstance(writer, Record):
            node = self._record(writer, reader, within)
        elif isinstance(writer, Array | Map):
            node = self._collection(writer, reader, within.get("*", ()))
        elif isinstance(writer, Enum):
            seen = pair_symbols(reader, writer) if isinstance(reader, Enum) else writer.symbols
            node = Node("enum", detail=seen)
        else:
            node = self._scalar(writer, reader)
        if interest and declared is not None:
            node.emit(key, branches_of(declared).index(reader) if reader else -1)
        return node

    def _scalar(self, writer: Primitive | Fixed, reader: Schema | None) -> Node:
        op = writer.type if isinstance(writer, Primitive) else "fixed"
        size = min(writer.size, _INT64_MAX) if isinstance(writer, Fixed) else _SIZES.get(op, 0)
        seen_by = reader if isinstance(reader, Primitive | Fixed) else writer
        seen_as = seen_by.type if isinstance(seen_by, Primitive) else "fixed"
        # A value must fit the reader's logical type too, where the writer's spelling has no bound.
        stated = writer.logical or seen_by.logical
        logical = stated.name if stated else ""
        view, bound, detail = "written", UNITS_PER_DAY.get(logical, 0), None
        if seen_by.logical and seen_by.logical.name == "decimal":
            own = stated if logical == "decimal" else None
            # Consumers size their columns by the reader's precision, so a value must fit both.
            precision = min((own or seen_by.logical).precision, seen_by.logical.precision)
            most = 10 ** min(precision, 3 * LIMITS["decimal_bytes"]) - 1
            view, bound = "decimal", most if most < _INT64_MAX else 0
            detail = (precision, most, seen_by.logical.scale)
        elif seen_as == "string":
            view = "uuid" if logical == "uuid" else "text"
        elif op == "string":
            view = "utf8_bytes"
        elif seen_as in ("float", "double"):
            view = seen_as
        return Node("rest" if self._raw_bytes else op, view, size, bound, detail)

    def _record(self, writer: Record, reader: Schema | None, within: dict[str, Interest]) -> Node:
        fed = pair_fields(reader, writer) if isinstance(reader, Record) else {}
        takers = {source: (key, field) for key, (field, source) in enumerate(fed.items())}
        children: list[tuple[str, _Meeting | Node]] = []
        for field in writer.fields:
            key, taker = takers.get(field, (0, None))
            interest = within.get(taker.name, ()) if taker else ()
            # Walking the others would let a small schema cost exponential time.
            if interest or field.schema not in self._empty:
                seen_as = taker.schema if taker else None
                child = _Meeting(field.schema, seen_as, interest, key if interest else 0)
                children.append(((taker or field).name, child))
        for key, (field, source) in enumerate(fed.items()):
            if source is None and (interest := within.get(field.name, ())):
                encoded = Encoder(as_default=True).encode(field.schema, field.default)
                default = Node("default", detail=encoded)
                child = _Meeting(field.schema, field.schema, interest, key)
                children.append((field.name, self._holder(default, [child])))
        node = Node("record", detail=[name for name, _ in children])
        return self._holder(node, [child for _, child in children])

    def _collection(self, writer: Array | Map, reader: Schema | None, interest: Interest) -> Node:
        inner = item_type(writer)
        seen_as = item_type(reader) if isinstance(reader, Array | Map) else None
        children = [_Meeting(inner, seen_as, interest, 0)]
        if isinstance(writer, Map):
            return self._holder(Node("map"), children)
        is_empty = inner in self._empty
        return self._holder(
            Node("array", bound=is_empty), children * bool(interest or not is_empty)
        )


def _empty_types(schemas: tuple[Schema, ...]) -> set[Schema]:
    """The types that take no bytes. A record that holds itself is not one: it never ends."""
    holders = holders_within(*schemas)
    unsettled = {node: len(node.fields) for node in holders if isinstance(node, Record)}
    found = [
        node for node in holders if is_null(node) or (isinstance(node, Fixed) and not node.size)
    ]
    found += [record for record, fields in unsettled.items() if not fields]
    for node in found:
        for holder in holders[node]:
            if isinstance(holder, Record):
                unsettled[holder] -= 1
                found += [holder] * (unsettled[holder] == 0)
    return set(found)
