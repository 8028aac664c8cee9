"""Masks a message and writes it anew, which also drops any earlier copy of a repeated number.

An Any is opened and masked in the same way. Only a record shows what an Any holds, so the masker
can refuse one.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.formats.decoded import Undecodable
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks, Place, Unmaskable, fits, redacted
from enforcer.formats.protobuf.encoding import assign
from enforcer.formats.protobuf.packing import PackedTypes, is_any
from enforcer.formats.protobuf.scanning import MAX_DEPTH, keyed
from enforcer.schema.kinds import branches_of, describe, item_type, types_holding
from enforcer.schema.model import Array, Map, Record, Schema, Union
from enforcer.schema.paths import join

# The last three are how a proto2 map fails on a key that is not UTF-8.
_UNREADABLE = (DecodeError, Undecodable, UnicodeError, KeyError)
_EXPECTED = "an Any that holds only what the contract declares, as it has masks"
_OR_REMOVE = "or set `unlisted_fields: remove`"


def masker(writer: Record, masks: Masks) -> Masker:
    """`masks` are over the writer's own fields."""
    packed = PackedTypes(writer, masks)
    places = {**packed.places, **masks.places}
    if faults := _misfits(places):
        raise Unmaskable(faults)
    parse, rewriter = writer.native.message_class.FromString, _Rewriter(masks, places, packed)

    def mask(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
        rewriter.hidden = hidden
        message = parse(value[start:])
        rewriter.record(writer, message, "", False, 0)
        masked: bytes = value[:start] + message.SerializeToString(deterministic=True)
        return None if masked == value else masked

    return mask


def misfits(masks: Masks) -> list[str]:
    """Why the contract's masks can't be applied to its own schema."""
    try:
        PackedTypes(masks.reader, masks)
    except Unmaskable as refusal:
        return [f"masks need {wanted}, but {why}" for _, wanted, why in refusal.faults]
    way = "mask a plain field, or remove the whole of it"
    return [f"{path} is not {wanted}; {way}" for path, wanted, _ in _misfits(masks.places)]


def _misfits(places: Mapping[Place, str]) -> list[tuple[str, str, str]]:
    faults = []
    for (field, stars), mask in places.items():
        if field is None:
            continue
        node = branches_of(field.schema)[-1]
        is_own = not stars or (stars == 1 and field.native.descriptor.is_repeated)
        if is_own and stars and isinstance(node, Array | Map):
            node = item_type(node)
        can_clear = not stars and not field.native.descriptor.is_required
        if not is_own or not (can_clear if mask == "remove" else fits(mask, node)):
            expected = f"a type that `mask: {mask}` can be written in"
            faults.append((field.name + ".*" * stars, expected, describe(field.schema)))
    return faults


class _Rewriter:
    """Each step is told its `path`, which ends at the outermost Any once it `is_packed`."""

    def __init__(self, masks: Masks, places: dict[Place, str], packed: PackedTypes) -> None:
        self._masks, self._places, self._packed = masks, places, packed
        marked = {field for field, _ in places} | packed.unlisted
        leading = types_holding(
            Union((masks.reader, *packed.by_name.values())),
            lambda node: (
                isinstance(node, Record)
                and (is_any(node) or node in packed.suspect or not marked.isdisjoint(node.fields))
            ),
        )
        self._concerned = {
            node: [one for one in node.fields if one in marked or one.schema in leading]
            for node in leading
            if isinstance(node, Record)
        }
        # An Any whose bytes have a mask of their own needs no opening.
        self._anys = {
            node
            for node in self._concerned
            if any(one.opaque and (one, 0) not in places for one in node.fields)
        }
        self.hidden: list[Hidden] = []

    def record(self, record: Record, message: Any, path: str, is_packed: bool, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Unmaskable([(path, f"at most {MAX_DEPTH} levels of nesting", "more")])
        if record in self._anys and message.value:
            self._repack(message, path, depth)
        if is_packed:
            self._unlisted_fields(record, message, path)
        for field in self._concerned.get(record, ()):
            descriptor = field.native.descriptor
            if descriptor.has_presence and not message.HasField(field.name):
                continue
            node, value = branches_of(field.schema)[-1], getattr(message, field.name)
            if is_packed and node.native == "keyed":
                keyed(value)  # no scan has seen these keys
            mask, each = (self._places.get((field, stars)) for stars in (0, 1))
            if mask in ("remove", BLANK) and not descriptor.is_required:
                if not self._masks.keeps(value):
                    self.hidden.append(((field, 0), self._plain(value), None))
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
                below = path if is_packed else join(path, field.name)
                self.record(node, value, below, is_packed, depth + 1)
            elif isinstance(node, Array | Map) and isinstance(inner := item_type(node), Record):
                below = path if is_packed else join(path, f"{field.name}.*")
                for item in value.values() if isinstance(node, Map) else value:
                    self.record(inner, item, below, is_packed, depth + 1)

    def _repack(self, holder: Any, path: str, depth: int) -> None:
        """The type's name is not quoted in a refusal, since it is the record's own text."""
        record = self._type_within(holder)
        observed = "an unknown type; add its file to `schema`"
        if record is not None:
            try:
                holder.value = self._masked_bytes(record, holder.value, path, depth)
                return
            except _UNREADABLE:
                observed = "bytes that are not of its type; mend the producer"
        if self._removes(path, observed):
            holder.ClearField("value")

    def _masked_bytes(self, record: Record, body: bytes, path: str, depth: int) -> bytes:
        message = record.native.message_class.FromString(body)
        self.record(record, message, path, True, depth + 1)
        whole: bytes = message.SerializePartialToString(deterministic=True)
        message.DiscardUnknownFields()
        known: bytes = message.SerializePartialToString(deterministic=True)
        observed = "a field that its type lacks; declare it"
        return known if len(known) == len(whole) or self._removes(path, observed) else whole

    def _unlisted_fields(self, record: Record, message: Any, path: str) -> None:
        is_suspect = record in self._packed.suspect
        observed = f"a {record.name} with a field that the contract lacks; declare it"
        if is_suspect and len(UnknownFieldSet(message)):
            self._removes(path, observed, is_suspect=True)  # or else `_masked_bytes` drops it
        if unlisted := self._packed.unlisted.intersection(self._concerned.get(record, ())):
            present = {field.name for field, _ in message.ListFields()}
            for field in (one for one in unlisted if one.name in present):
                if self._removes(path, observed, is_suspect=is_suspect):
                    message.ClearField(field.name)
                    if field.native.descriptor.is_required:
                        assign(message, field, redacted(field.schema))

    def _removes(self, path: str, observed: str, *, is_suspect: bool = False) -> bool:
        """What `unlisted_fields` does with such a part: True to remove it, False to forward it."""
        policy = self._masks.unlisted
        if policy == "quarantine" or (policy == "forward" and is_suspect):
            raise Unmaskable([(path, _EXPECTED, f"{observed}, {_OR_REMOVE}")])
        return policy == "remove"

    def _masked(self, place: Place, node: Schema, value: Any) -> Any:
        value = value.value if node.native == "wrapper" else value
        if node.native == "unchecked" and isinstance(value, bytes):
            value = value.decode(errors="replace")  # inside an Any, where no scan has refused it
        if self._masks.keeps(value):
            return value
        hashed = self._masks.hasher(self._places[place], node)
        published = hashed(value) if hashed else redacted(node)
        self.hidden.append((place, self._plain(value), published))
        return published

    def _plain(self, value: Any, depth: int = 0) -> Any:
        """A copy in Python's own types, which outlives the field's being cleared."""
        if isinstance(value, str | bytes | int | float):
            return value
        if isinstance(value, Mapping):
            return {key: self._plain(part, depth + 1) for key, part in value.items()}
        if not isinstance(value, Message):
            return [self._plain(item, depth + 1) for item in value]
        if depth < MAX_DEPTH and (record := self._type_within(value)):
            with suppress(*_UNREADABLE):
                body = value.value  # type: ignore[attr-defined]
                return self._plain(record.native.message_class.FromString(body), depth + 1)
        return {field.name: self._plain(part, depth + 1) for field, part in value.ListFields()}

    def _type_within(self, message: Any) -> Record | None:
        """None unless the message is an Any of a known type."""
        own = self._packed.by_name.get(message.DESCRIPTOR.full_name)
        if own is None or not is_any(own):
            return None
        return self._packed.by_name.get(str(message.type_url).rpartition("/")[2])
