"""Compares two messages by the rules of buf's WIRE_JSON category, for the types that they reach.

Fields and enum values are paired by number. One whose number stays and whose name changes can't
be told from a reuse of that number, so it counts as one.
"""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from enforcer.formats.protobuf.parse import Native, is_map
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.debezium import is_envelope
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import branches_of, describe, holders_within, item_type
from enforcer.schema.model import Array, Enum, Field, Map, Record, Schema
from enforcer.schema.paths import join
from enforcer.schema.resolution import pair_branch

# Each pair has one encoding on the wire, and one in JSON.
_ALIKE = {"uint32": "int32", "uint64": "int64", "sfixed32": "fixed32", "sfixed64": "fixed64"}


class _Pair(NamedTuple):
    path: str
    one: Record | Enum
    other: Record | Enum

    def at(self, name: str) -> str:
        """The path of a member. An enum's values have none of their own."""
        return join(self.path, name) if isinstance(self.one, Record) else self.path


def meaning(schema: Schema) -> str:
    """Equal for schemas that differ only in comments, options and the order of members."""
    named = (node for node in holders_within(schema) if isinstance(node, Record | Enum))
    types = {
        node.full_name: [
            sorted(_members(node).items()),
            sorted((f.name, _terms(f.native)) for f in node.fields)
            if isinstance(node, Record)
            else node.native.descriptor.is_closed,
            _reserved_numbers(node),
            sorted(node.native.declared.reserved_name),
        ]
        for node in named
    }
    roots = sorted(one.full_name for one in branches_of(schema) if isinstance(one, Record))
    return json.dumps([roots, types], sort_keys=True, default=sorted)


def read_problems(
    reader: Schema, writer: Schema, reader_name: str = "the reader", writer_name: str = "the writer"
) -> Iterator[Mismatch]:
    def differs(path: str, what: str, ours: Any, theirs: Any) -> Mismatch:
        subject = f"{what} of {path or 'the record'}"
        message = f"{subject} is {ours} in {reader_name}, but {theirs} in {writer_name}"
        return Mismatch(path, f"{what} {ours}", str(theirs), message)

    names = [one.full_name for one in branches_of(reader) if isinstance(one, Record)]
    for root in branches_of(writer):
        if not isinstance(root, Record) or root.full_name not in names:
            yield differs("", "the type", " or ".join(names), getattr(root, "full_name", None))
    for pair in _pairs(reader, writer):
        if not isinstance(pair.one, Record) or not isinstance(pair.other, Record):
            continue
        written = {field.native.declared.number: field for field in pair.other.fields}
        for field in pair.one.fields:
            path, source = pair.at(field.name), written.get(field.native.declared.number)
            if source is None and not field.has_default:
                message = f"{path} is required in {reader_name}, and missing from {writer_name}"
                yield Mismatch(path, "the field in both schemas", "none", message)
            elif source is not None and source.name == field.name:
                ours, theirs = _terms(field.native, loosely=True), _terms(source.native, True)
                changed = [what for what in ours if ours[what] != theirs[what]]
                ours, theirs = _terms(field.native), _terms(source.native)
                yield from (differs(path, what, ours[what], theirs[what]) for what in changed[:1])


def reads_alike(one: Field, other: Field) -> bool:
    """Whether the two fields give the same bytes the same meaning."""
    return _type(one.native.descriptor, True) == _type(other.native.descriptor, True)


def renumbered(old: Schema, new: Schema) -> Iterator[Mismatch]:
    for pair in _pairs(old, new):
        numbers = {name: n for n, names in _members(pair.other).items() for name in names}
        for was, names in _members(pair.one).items():
            for name in sorted(name for name in names if numbers.get(name, was) != was):
                message = f"{name} moves from number {was} to {numbers[name]}, so values are lost"
                yield Mismatch(pair.at(name), f"number {was}", str(numbers[name]), message)


def reused(old: Schema, new: Schema) -> Iterator[Mismatch]:
    for pair in _pairs(old, new):
        before, reserved = _members(pair.one), _reserved_numbers(pair.one)
        for number, names in _members(pair.other).items():
            name = min(names)
            if lost := before.get(number, set()) - names:
                was = f"was {min(lost)}'s, so old data and readers would mistake it"
            elif any(low <= number <= high for low, high in reserved):
                was = "is reserved"
            elif taken := names.intersection(pair.one.native.declared.reserved_name):
                message = f"the name {min(taken)} is reserved in {describe(pair.one)}"
                yield Mismatch(pair.at(name), "a new name", "a reserved name", message)
                continue
            else:
                continue
            message = f"{name} takes number {number} of {describe(pair.one)}, which {was}"
            expected = "a number that was never used"
            yield Mismatch(pair.at(name), expected, f"number {number} again", message)


def removed(old: Schema, new: Schema) -> Iterator[tuple[_Pair, int, set[str]]]:
    for pair in _pairs(old, new):
        kept = _members(pair.other)
        yield from ((pair, n, names) for n, names in _members(pair.one).items() if n not in kept)


def unreserved(old: Schema, new: Schema) -> Iterator[Mismatch]:
    """What a later change could reuse unnoticed."""
    for pair, number, names in removed(old, new):
        is_kept = _covers(_reserved_numbers(pair.other), number, number)
        if not is_kept or not names.issubset(pair.other.native.declared.reserved_name):
            name = min(names)
            way = f'add `reserved {number}; reserved "{name}";` to {pair.other.name}'
            yield Mismatch(pair.at(name), "reserved", "free", f"{name} is removed; {way}")
    for path, before, after in _pairs(old, new):
        ranges, names = _reserved_numbers(after), after.native.declared.reserved_name
        freed = [
            str(low) for low, high in _reserved_numbers(before) if not _covers(ranges, low, high)
        ]
        freed += [name for name in before.native.declared.reserved_name if name not in names]
        if freed:
            message = f"{after.name} no longer reserves {', '.join(freed[:10])}; restore that"
            yield Mismatch(path, "reserved", "free", message)


def _pairs(ones: Schema, others: Schema) -> Iterator[_Pair]:
    """Each once, at its shortest path."""
    steps = type_steps(ones)
    pending: deque[tuple[str, Any, Any]] = deque()
    for other in branches_of(others):
        one: Any = pair_branch(ones, other)
        pending.append((steps.get(one, ""), one, other))
    seen = set()
    while pending:
        path, *declared = pending.popleft()
        nodes: list[Any] = [node and branches_of(node)[-1] for node in declared]
        one, other = nodes
        if type(one) is not type(other) or (one, other) in seen:
            continue
        seen.add((one, other))
        if isinstance(one, Array | Map):
            pending.append((join(path, "*"), item_type(one), item_type(other)))
        elif isinstance(one, Record | Enum) and one.name == other.name:
            yield _Pair(path, one, other)
            if isinstance(one, Record):
                theirs = {(f.native.declared.number, f.name): f.schema for f in other.fields}
                # `before` has the same type, and people think of a column as in `after`.
                first = "after" if not path and is_envelope(one) else None
                for field in sorted(one.fields, key=lambda field: field.name != first):
                    twin = theirs.get((field.native.declared.number, field.name))
                    pending.append((join(path, field.name), field.schema, twin))


def _members(node: Record | Enum) -> dict[int, set[str]]:
    declared, found = node.native.declared, dict[int, set[str]]()
    for member in declared.field if isinstance(node, Record) else declared.value:
        found.setdefault(member.number, set()).add(member.name)
    return found


def _reserved_numbers(node: Record | Enum) -> list[tuple[int, int]]:
    """Inclusive. A message's ranges leave out their end, and an enum's don't."""
    ranges = node.native.declared.reserved_range
    return sorted((one.start, one.end - isinstance(node, Record)) for one in ranges)


def _covers(ranges: list[tuple[int, int]], low: int, high: int) -> bool:
    for start, end in ranges:
        if start <= low <= end:
            low = end + 1
    return low > high


def _terms(field: Native, loosely: bool = False) -> dict[str, Any]:
    """All that decides how a field is read. `loosely` leaves out what may differ."""
    descriptor, oneof = field.descriptor, field.descriptor.containing_oneof
    label = "repeated" if descriptor.is_repeated else "singular"
    label = "required" if descriptor.is_required else label
    is_scalar = not descriptor.is_repeated and descriptor.message_type is None
    return {
        "the type": _type(descriptor, loosely),
        "the label": "optional"
        if descriptor.has_presence and not loosely and label == "singular"
        else label,
        "the oneof": oneof.name if oneof and not field.declared.proto3_optional else "none",
        "the JSON name": descriptor.json_name,
        "the default": ascii(descriptor.default_value or 0) if is_scalar else None,
    }


def _type(field: Any, loosely: bool) -> str:
    if is_map(field):
        return f"map<{', '.join(_type(part, loosely) for part in field.message_type.fields)}>"
    name = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    if (named := field.message_type or field.enum_type) is not None:
        return f"{name} {named.name if loosely and name == 'enum' else named.full_name}"
    return _ALIKE.get(name, name) if loosely else name
