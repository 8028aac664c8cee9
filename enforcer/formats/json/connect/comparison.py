"""Compares an envelope's schema with a contract's, column by column, as Avro's are compared.

JSON Schema's own comparison doesn't suit: a contract may limit a value in ways that Connect can't
state, and each payload is held to those limits anyway.

Every contract refuses a schema whose records it would misread, or could never accept. Where it
marks an object as a Connect struct, it also knows each column's width and whether it is optional,
and then refuses the changes that would break a reader in Avro.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.formats import untyped
from enforcer.formats.json.connect.carried import is_converted
from enforcer.formats.json.connect.parts import Part
from enforcer.formats.json.parse import CONNECT_DECIMAL, is_base64_decimal, is_integer
from enforcer.formats.json.scanning import holders
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.kinds import describe, logical_of, scale_of
from enforcer.schema.model import Array, Map, Primitive, Record, Schema
from enforcer.schema.paths import join
from enforcer.schema.resolution import pair_branch
from enforcer.schema.spelled import spelled_kind

# Each can read those of a lower rank. Avro has one type for the three narrowest.
_RANKS = {"int8": 0, "int16": 0, "int32": 0, "int64": 1, "float32": 2, "float64": 3}


class Meeting(NamedTuple):
    """The same place in two schemas."""

    path: str
    one: Part
    other: Part
    is_exact: bool = False  # both hold it in a Connect struct
    is_derived: bool = False  # both hold it in an object of one name, so one is made from the other

    @property
    def records(self) -> tuple[Record, Record] | None:
        for theirs in self.other.nodes if self.one.nodes else ():
            ours = pair_branch(self.one.schema, theirs)
            if isinstance(ours, Record) and isinstance(theirs, Record):
                return ours, theirs
        return None


def meetings(one: Schema, other: Schema) -> Iterator[Meeting]:
    """Each pair of records is followed once, at its shortest path."""
    pending, seen = deque([Meeting("", Part.of(one), Part.of(other))]), set()
    while pending:
        yield (meeting := pending.popleft())
        if (records := meeting.records) and records not in seen:
            seen.add(records)
            ours, theirs = records
            is_derived = ours.connect_name is not None and ours.connect_name == theirs.connect_name
            flags = is_struct(ours) and is_struct(theirs), is_derived
            named = {field.name: field for field in theirs.fields}
            # `before` has the same type, and people think of a column as in `after`.
            for field in sorted(ours.fields, key=lambda field: field.name != "after"):
                if field.name in named:
                    parts = Part.of_field(field), Part.of_field(named[field.name])
                    pending.append(Meeting(join(meeting.path, field.name), *parts, *flags))
        for inner in (node for node in meeting.other.nodes if isinstance(node, Array | Map)):
            outer = pair_branch(meeting.one.schema, inner) if meeting.one.nodes else None
            if isinstance(outer, Array | Map):
                items = Part.within(outer), Part.within(inner)
                pending.append(Meeting(join(meeting.path, "*"), *items, *meeting[3:]))


def is_struct(node: Schema) -> bool:
    return isinstance(node, Record) and Part.of(node).stated("connect.type") == "struct"


def read_problems(
    reader: Schema, writer: Schema, reader_name: str = "the reader", writer_name: str = "the writer"
) -> list[Mismatch]:
    """Why `reader` can't read `writer`. Between two contracts' schemas, only widths are told."""
    found: dict[str, Mismatch] = {}
    has_envelope = is_converted(reader) or is_converted(writer)
    told = set()  # `before` and `after` are one pair of records
    for meeting in meetings(reader, writer):
        faults = list(_width_faults(meeting))
        if has_envelope:
            faults += _type_faults(meeting)
        if has_envelope and (records := meeting.records) and records not in told:
            told.add(records)
            faults += _field_faults(meeting.path, records, is_contract=not is_converted(reader))
        for path, expected, observed in faults:
            subject = path or "the value"
            message = f"{subject} is {expected} in {reader_name}, but {observed} in {writer_name}"
            found.setdefault(path, Mismatch(path, expected, observed, message))
    return list(found.values())


def _width_faults(meeting: Meeting) -> Iterator[tuple[str, str, str]]:
    ours, theirs = (str(part.stated("connect.type")) for part in meeting[1:3])
    if ours in _RANKS and theirs in _RANKS:
        if _RANKS[ours] < _RANKS[theirs]:
            yield meeting.path, ours, theirs
    elif {ours, theirs} & _RANKS.keys() and "bytes" in (ours, theirs):
        yield meeting.path, ours, theirs  # a decimal may be written as a number, but is none


def _type_faults(meeting: Meeting) -> Iterator[tuple[str, str, str]]:
    reader, writer = meeting.one, meeting.other
    ours, theirs = ({held for n in part.nodes for held in holders(n)} for part in (reader, writer))
    if not ours or not theirs:
        return
    if ours.isdisjoint(theirs):
        yield meeting.path, _described(reader), _described(writer)
    elif meeting.is_exact and writer.is_nullable and not reader.is_nullable:
        # `mask: remove` leaves a column out, and makes it optional and without a default.
        is_removed = reader.may_be_absent and writer.stated("default") is None
        if not is_removed:
            yield meeting.path, "never null", "optional"


def _field_faults(
    path: str, records: tuple[Record, Record], *, is_contract: bool
) -> Iterator[tuple[str, str, str]]:
    ours, theirs = ({field.name: field for field in record.fields} for record in records)
    if is_contract or all(map(is_struct, records)):
        for name, field in ours.items():
            if name not in theirs and not field.has_default:
                yield join(path, name), "required, without a default", "missing"
    if Part.of(records[0]).stated("additionalProperties") is False:
        for name in (name for name in theirs if name not in ours):
            yield join(path, name), "forbidden by `additionalProperties`", "a field"


def meaning_changes(listed: Schema, carried: Schema) -> list[Mismatch]:
    """What the contract's schema would misread in the records of an envelope's."""
    found = []
    for meeting in meetings(listed, carried):
        if _is_misread(meeting):
            path, was, now = meeting.path, _described(meeting.one), _described(meeting.other)
            message = f"{path or 'the value'} changes from {was} to {now}, so values are misread"
            found.append(Mismatch(path, was, now, message))
    return found


def _is_misread(meeting: Meeting) -> bool:
    if not meeting.one.nodes or not meeting.other.nodes:
        return False
    theirs = meeting.other.nodes[0]
    able = [node for node in meeting.one.nodes if set(holders(node)) & set(holders(theirs))]
    if not able:
        return False  # it can't be read at all
    ours = able[0]
    is_bytes = [part.stated("connect.type") == "bytes" for part in meeting[1:3]]
    if ours is untyped.NUMBER:  # it reads any number as what it says, a decimal's too
        return meeting.is_derived and is_integer(theirs) and logical_of(theirs) is not None
    if _unit(ours) or meeting.is_exact:
        return _meaning(ours) != _meaning(theirs) or (meeting.is_exact and len(set(is_bytes)) > 1)
    if getattr(theirs, "connect_name", None) == CONNECT_DECIMAL:
        # Only a whole number under `decimal.format=NUMERIC` can pass for a plain type.
        return not (is_integer(ours) and _meaning(theirs) == ("decimal", 0))
    # Whoever writes a schema by hand may leave a unit out. One that is derived would have had it.
    return meeting.is_derived and (_unit(theirs) or len(set(is_bytes)) > 1)


def _unit(node: Schema) -> bool:
    """Whether Connect's name for its type says what its numbers count."""
    return isinstance(node, Primitive) and bool(node.connect_name and logical_of(node))


def _meaning(node: Schema) -> object:
    if _unit(node) and (logical := logical_of(node)):
        return logical.name, logical.scale
    if isinstance(node, Primitive):
        return node.connect_name
    return spelled_kind(node)


def _described(part: Part) -> str:
    if len(part.nodes) != 1 or not isinstance(node := part.nodes[0], Primitive):
        return " or ".join(map(describe, part.nodes))
    if is_base64_decimal(node):
        return f"a decimal of scale {scale_of(node)}"
    return str(node.connect_name or part.stated("connect.type") or describe(node))


def has_same_fields(one: Schema, other: Schema) -> bool:
    pairs = filter(None, (meeting.records for meeting in meetings(one, other)))
    return all({f.name for f in a.fields} == {f.name for f in b.fields} for a, b in pairs)


def is_aligned(listed: Schema, carried: Schema) -> bool:
    """Whether each object or array that the envelope allows is the same in the listed schema."""
    for meeting in meetings(listed, carried):
        if meeting.one.nodes and not meeting.other.nodes:
            return False
        for node in meeting.other.nodes if meeting.one.nodes else ():
            is_scalar = not isinstance(node, Record | Array | Map)
            if not is_scalar and pair_branch(meeting.one.schema, node) is None:
                return False
    return True


def annotations(schema: Schema) -> list[str]:
    """The Connect types that it states, for its identity."""
    stated = ((one.path, one.one.stated("connect.type")) for one in meetings(schema, schema))
    return sorted(f"{path}:{kind}" for path, kind in stated if kind is not None)
