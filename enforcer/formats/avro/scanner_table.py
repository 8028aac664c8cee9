"""Lays out the scanner's table for one writer schema, as seen by one reader.

The scanner trusts every number in the table, so this is the only place that makes one. The
layout is described at the top of `scanner`. There is a node for each meeting of a writer's type,
a reader's type and a watch; the work is queued, as a schema can be deeper than Python's stack.
"""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.formats.avro.encoding import encode_default
from enforcer.formats.avro.scanner import HOOK_KINDS, LIMITS, OPS, VIEWS, Scanner
from enforcer.formats.base import SchemaError
from enforcer.formats.hooks import Capture, Hook, Mark, Shape, Span, Test, Watch
from enforcer.schema.kinds import branches_of, holders_within, is_null, item_type
from enforcer.schema.model import Array, Enum, Field, Fixed, Map, Primitive, Record, Schema, Union
from enforcer.schema.resolution import pair_branch, pair_fields, pair_symbols

MAX_TABLE_CELLS = 2_000_000

_INT64_MAX = 2**63 - 1
_EVERYTHING = Shape()
_SIZES = {"boolean": 1, "float": 4, "double": 8}
_UNITS_PER_DAY = {"time-millis": 86_400_000, "time-micros": 86_400_000_000}


def build_scanner(
    writer: Schema,
    reader: Schema,
    watch: Watch | None = None,
    slots: int = 0,
    *,
    raw_bytes: bool = False,
) -> Scanner:
    """With `raw_bytes`, a schema that is just "bytes" has no length, as Confluent writes it."""
    layout = _Layout(writer if raw_bytes and is_plain_bytes(writer) else None, writer, reader)
    root = layout.run(_Place(writer, reader, watch, writer))
    return Scanner(layout.cells, layout.reals, layout.objects, root, slots)


def is_plain_bytes(schema: Schema) -> bool:
    return isinstance(schema, Primitive) and schema.type == "bytes"


class _Place(NamedTuple):
    writer: Schema
    reader: Schema | None  # as declared, so perhaps a union; None where the reader skips
    watch: Watch | None
    declared: Schema  # the writer's type, or the union that holds it


class _Layout:
    def __init__(self, unprefixed: Schema | None, *schemas: Schema) -> None:
        self.cells = array("q", [0])  # offset 0 means "none", here and in `objects`
        self.reals = array("d", [0])
        self.objects: list[Any] = [None]
        self._unprefixed = unprefixed
        self._empty = _empty_types(schemas)
        self._nodes: dict[_Place, int] = {}
        self._object_at: dict[int, int] = {}
        self._pending: list[tuple[int, _Place]] = []

    def run(self, root: _Place) -> int:
        self._pending.append((0, root))
        while self._pending:
            cell, place = self._pending.pop()
            if place.watch is None:
                place = place._replace(declared=place.writer)
            if place not in self._nodes:
                self._nodes[place] = self._node(place)
            self.cells[cell] = self._nodes[place]
            if len(self.cells) + len(self._pending) > MAX_TABLE_CELLS:
                raise SchemaError("the schema is too large to scan")
        return self.cells[0]

    def _node(self, place: _Place) -> int:
        writer, declared_reader, watch, _ = place
        if isinstance(writer, Union):
            branches = [_Place(one, declared_reader, watch, writer) for one in writer.branches]
            return self._emit("union", size=len(branches), children=branches)
        reader = None if declared_reader is None else pair_branch(declared_reader, writer)
        if reader is None:
            watch = None
        if isinstance(watch, Shape) and watch.misses(writer):
            # As a record of one skipped field, this branch is walked and gives None.
            skipped = [_Place(writer, reader, None, writer)]
            return self._emit("record", "picked", 1, 0, (None,), skipped)
        hooks = watch.hooks(writer, reader, place.declared) if watch and reader else ()
        if isinstance(writer, Record):
            alone = place.declared is writer
            marks = [h for h in hooks if isinstance(h, Mark) and not (h.optional and alone)]
            node = self._record(writer, reader, watch, marks)
        elif isinstance(writer, Array | Map):
            node = self._collection(writer, reader, watch)
        elif isinstance(writer, Enum):
            seen = pair_symbols(reader, writer) if isinstance(reader, Enum) else writer.symbols
            node = self._emit("enum", size=len(writer.symbols), detail=tuple(seen))
        else:
            node = self._scalar(writer, reader)
        if watch is not None and reader is not None:
            self.cells[node + 4] = self._hooks(node, place, reader, hooks)
            tag = _tag(watch, reader, declared_reader)
            self.cells[node + 6] = 0 if tag is None else self._object(tag)
        return node

    def _scalar(self, writer: Primitive | Fixed, reader: Schema | None) -> int:
        op = writer.type if isinstance(writer, Primitive) else "fixed"
        size = min(writer.size, _INT64_MAX) if isinstance(writer, Fixed) else _SIZES.get(op, 0)
        seen_by = reader if isinstance(reader, Primitive | Fixed) else writer
        seen_as = seen_by.type if isinstance(seen_by, Primitive) else "fixed"
        # A value must fit the reader's logical type too, where the writer's spelling has no bound.
        stated = writer.logical or seen_by.logical
        logical = stated.name if stated else ""
        view, bound, detail = "written", _UNITS_PER_DAY.get(logical, 0), None
        if seen_by.logical and seen_by.logical.name == "decimal":
            own = stated if logical == "decimal" else None
            # Consumers size their columns by the reader's precision, so a value must fit both.
            precision = min((own or seen_by.logical).precision, seen_by.logical.precision)
            most = 10 ** min(precision, 3 * LIMITS["decimal_bytes"]) - 1
            view, bound, detail = "decimal", most if most < _INT64_MAX else 0, (precision, most)
        elif seen_as == "string":
            view = "uuid" if logical == "uuid" else "text"
        elif op == "string":
            view = "utf8_bytes"
        elif seen_as in ("float", "double"):
            view = seen_as
        op_name = "rest" if writer is self._unprefixed else op
        return self._emit(op_name, view, size, bound, detail)

    def _record(
        self, writer: Record, reader: Schema | None, watch: Watch | None, marks: list[Mark]
    ) -> int:
        fed = pair_fields(reader, writer) if isinstance(reader, Record) else {}
        taker_of = {source: field for field, source in fed.items()}
        building = isinstance(watch, Shape)
        names: list[str | None] = [None] * len(marks)
        children: list[_Place | int] = [
            self._emit("mark", size=mark.slot, detail=mark.value) for mark in marks
        ]
        for field in writer.fields:
            taker = taker_of.get(field)
            below = watch.child(reader, taker.name) if watch and reader and taker else None
            if below is None and field.schema in self._empty:
                continue  # Walking these would let a small schema cost exponential time.
            names.append(None if building and below is None else (taker or field).name)
            seen_as = taker.schema if taker else None
            children.append(_Place(field.schema, seen_as, below, field.schema))
        if watch and reader and watch.sees_defaults:
            for field, source in fed.items():
                if source is None and (below := watch.child(reader, field.name)):
                    names.append(field.name)
                    children.append(self._default(field, below))
        return self._emit("record", _view(watch), len(names), 0, tuple(names), children)

    def _default(self, field: Field, watch: Watch) -> int:
        place = _Place(field.schema, field.schema, watch, field.schema)
        return self._emit("default", detail=encode_default(field), children=[place])

    def _collection(self, writer: Array | Map, reader: Schema | None, watch: Watch | None) -> int:
        inner = item_type(writer)
        below = watch.child(reader, "*") if watch and reader else None
        seen_as = item_type(reader) if isinstance(reader, Array | Map) else None
        child = _Place(inner, seen_as, below, inner)
        if isinstance(writer, Map):
            return self._emit("map", _view(watch), children=[child])
        empty = inner in self._empty
        return self._emit("array", bound=empty, children=[0 if empty and not below else child])

    def _hooks(self, node: int, place: _Place, reader: Schema, found: Sequence[Hook]) -> int:
        hooks = [hook for hook in found if not isinstance(hook, Mark)]
        # Building a value overwrites what the scanner's tests look at.
        ordered = sorted(hooks, key=lambda hook: isinstance(hook, Capture) or _is_whole(hook))
        first = len(self.cells)
        for hook in ordered:
            self.cells.extend(self._hook(hook, node, place, reader))
        if not hooks:
            return 0
        self.cells.append(0)
        return first

    def _hook(
        self, hook: Test | Capture | Span, node: int, place: _Place, reader: Schema
    ) -> list[int]:
        if isinstance(hook, Span):
            return [HOOK_KINDS["span"], 0, 0, self._object(hook.label)]
        if isinstance(hook, Test) and _is_whole(hook):
            self._pending.append((len(self.cells) + 2, place._replace(watch=_EVERYTHING)))
            return [HOOK_KINDS["whole"], 0, 0, self._object(hook.check)]
        if isinstance(hook, Test):
            kind, low, high = self._shortcut(hook, node, place.writer)
            return [HOOK_KINDS[kind], low, high, self._object(hook.check)]
        nested = isinstance(place.writer, Record | Array | Map)
        if nested or hook.shape.picks or _tag(hook.shape, reader, place.reader) is not None:
            self._pending.append((len(self.cells) + 2, place._replace(watch=hook.shape)))
        return [HOOK_KINDS["capture"], hook.slot, 0, 0]

    def _shortcut(self, test: Test, node: int, writer: Schema) -> tuple[str, int, int]:
        """Each shortcut reads state that only some nodes set; elsewhere the check is asked."""
        kind, low, high = test.shortcut
        op, view = self.cells[node], self.cells[node + 1]
        whole = op in (OPS["int"], OPS["long"]) and view == VIEWS["written"]
        if isinstance(writer, Enum):
            symbols = self.objects[self.cells[node + 5]]
            allowed = bytes(one is not None and test.check.holds(one, 0) for one in symbols)
            return "symbol", self._object(allowed), 0
        if kind == "integer" and (whole or view == VIEWS["decimal"]):
            low, high = max(low, -_INT64_MAX), min(high, _INT64_MAX)
            if low <= high:
                return kind, low, high
        if kind == "length" and OPS["bytes"] <= op <= OPS["map"] and op != OPS["record"]:
            return kind, min(low, _INT64_MAX), min(high, _INT64_MAX)
        if kind == "real" and view in (VIEWS["float"], VIEWS["double"]):
            self.reals.extend([low, high])
            return kind, len(self.reals) - 2, len(self.reals) - 1
        if kind == "automaton" and view in (VIEWS["text"], VIEWS["uuid"]):
            if len(low) < 256 * (max(max(low), 1) + 1):
                raise ValueError("the automaton leads to a state that it lacks")
            return kind, self._object(low), 0
        if kind in ("recent", "not_future") and whole and high >= 1 and abs(low) < 2**56:
            return kind, low, high
        return "ask", 0, 0

    def _emit(
        self,
        op: str,
        view: str = "written",
        size: int = 0,
        bound: int = 0,
        detail: Any = None,
        children: list[Any] | None = None,
    ) -> int:
        node = len(self.cells)
        described = 0 if detail is None else self._object(detail)
        self.cells.extend([OPS[op], VIEWS[view], size, bound, 0, described, 0])
        for child in children or ():
            if isinstance(child, _Place):
                self._pending.append((len(self.cells), child))
            self.cells.append(0 if isinstance(child, _Place) else child)
        return node

    def _object(self, thing: Any) -> int:
        if id(thing) not in self._object_at:
            self._object_at[id(thing)] = len(self.objects)
            self.objects.append(thing)
        return self._object_at[id(thing)]


def _is_whole(hook: Hook) -> bool:
    return isinstance(hook, Test) and hook.shortcut.kind == "whole"


def _view(watch: Watch | None) -> str:
    return "picked" if isinstance(watch, Shape) and watch.picks else "written"


def _tag(watch: Watch, reader: Schema, declared: Schema | None) -> int | None:
    if not isinstance(watch, Shape) or not watch.tagged or declared is None:
        return None
    branches = branches_of(declared)
    ambiguous = sum(not is_null(branch) for branch in branches) > 1
    return branches.index(reader) if ambiguous and not is_null(reader) else None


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
