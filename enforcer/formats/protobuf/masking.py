"""Masks a message and writes it anew, which also drops any earlier copy of a repeated number."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message

from enforcer.formats.masks import BLANK, Hidden, Masker, Masks, Place, Unmaskable, fits, redacted
from enforcer.formats.protobuf.encoding import assign
from enforcer.schema.kinds import branches_of, describe, item_type
from enforcer.schema.model import Array, Field, Map, Record, Schema


def masker(writer: Record, masks: Masks) -> Masker:
    """`masks` are over the writer's own fields."""
    if faults := misfits(masks):
        raise Unmaskable(faults)
    parse, rewriter = writer.native.message_class.FromString, _Rewriter(masks)

    def mask(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
        rewriter.hidden = hidden
        message = parse(value[start:])
        rewriter.record(writer, message)
        masked: bytes = value[:start] + message.SerializeToString(deterministic=True)
        return None if masked == value else masked

    return mask


def misfits(masks: Masks) -> list[tuple[str, str, str]]:
    faults = []
    for (field, stars), mask in masks.places.items():
        if field is None:
            continue
        node = branches_of(field.schema)[-1]
        is_own = not stars or (stars == 1 and field.native.descriptor.is_repeated)
        if is_own and stars and isinstance(node, Array | Map):
            node = item_type(node)
        can_clear = not stars and not field.native.descriptor.is_required
        if not is_own or not (can_clear if mask == "remove" else fits(mask, node)):
            expected = f"a type that `mask: {mask}` can be written in"
            faults.append((masks.names[field], expected, describe(field.schema)))
    return faults


class _Rewriter:
    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._concerned: dict[Record, list[Field]] = {}
        self.hidden: list[Hidden] = []

    def record(self, record: Record, message: Any) -> None:
        if record not in self._concerned:
            self._concerned[record] = list(filter(self._masks.concerns, record.fields))
        for field in self._concerned[record]:
            descriptor = field.native.descriptor
            if descriptor.has_presence and not message.HasField(field.name):
                continue
            node, value = branches_of(field.schema)[-1], getattr(message, field.name)
            mask, each = (self._masks.places.get((field, stars)) for stars in (0, 1))
            if mask in ("remove", BLANK) and not descriptor.is_required:
                if not self._masks.keeps(value):
                    self.hidden.append(((field, 0), _plain(value), None))
                    message.ClearField(field.name)
            elif mask:
                assign(message, field, self._masked((field, 0), node, value))
            elif each and isinstance(node, Map):
                masked = {key: self._masked((field, 1), node.values, value[key]) for key in value}
                assign(message, field, masked)
            elif each and isinstance(node, Array):
                items = [self._masked((field, 1), node.items, item) for item in value]
                assign(message, field, items)
            elif isinstance(node, Record):
                self.record(node, value)
            elif isinstance(node, Array | Map) and isinstance(inner := item_type(node), Record):
                for item in value.values() if isinstance(node, Map) else value:
                    self.record(inner, item)

    def _masked(self, place: Place, node: Schema, value: Any) -> Any:
        value = value.value if node.native == "wrapper" else value
        if self._masks.keeps(value):
            return value
        hashed = self._masks.hasher(self._masks.places[place], node)
        published = hashed(value) if hashed else redacted(node)
        self.hidden.append((place, _plain(value), published))
        return published


def _plain(value: Any) -> Any:
    """A copy in Python's own types, which outlives the field's being cleared."""
    if isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, Message):
        return {field.name: _plain(part) for field, part in value.ListFields()}
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    return list(map(_plain, value))
