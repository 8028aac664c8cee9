"""What takes the place of a masked Protobuf value.

An Any is opened and masked in the same way. Only a record shows what an Any holds, so the masker
can refuse one.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from enforcer.engine.faults import Fault, Undecodable
from enforcer.engine.rewrite import Rewrite, Splicer
from enforcer.formats.mask_watch import MaskWatch
from enforcer.formats.masks import (
    AS_IT_HAS_MASKS,
    BLANK,
    WITHIN,
    Hidden,
    Masker,
    Masks,
    Place,
    Treatment,
    Unmaskable,
    Within,
    fits,
    redacted,
)
from enforcer.formats.protobuf import library
from enforcer.formats.protobuf.encoding import occurrence
from enforcer.formats.protobuf.packing import PackedTypes
from enforcer.formats.protobuf.scanning import lenient_reader
from enforcer.schema.embedding import is_any
from enforcer.schema.kinds import (
    branches_of,
    describe,
    holders_within,
    is_null,
    item_type,
    kind_of,
    types_holding,
)
from enforcer.schema.model import Array, Field, Map, Record, Schema, Union
from enforcer.schema.varint import varint

MAX_PACKINGS = library.MAX_DEPTH // 2  # an Any and its message are two levels

_EXPECTED = f"an Any with only types and fields {AS_IT_HAS_MASKS}"
_OR_REMOVE = "or set `unlisted_fields: remove`"


def masker(writer: Record, masks: Masks) -> Masker:
    """`masks` are over the writer's own fields."""
    packed = PackedTypes(writer, masks)
    places = {**packed.places, **masks.places}
    if faults := _misfits(places):
        raise Unmaskable(faults)
    maskers = _Maskers(masks, places, packed)
    if not packed.by_name:
        return maskers.of(writer, 0)

    def mask(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
        try:
            if not is_any(writer):
                return maskers.of(writer, 0)(value, start, hidden)
            masked = value[:start] + maskers.masked_body(writer, value[start:], hidden, 0)
            return None if masked == value else masked
        except Undecodable as refusal:
            raise Unmaskable.at(refusal.fault, []) from None
        finally:  # a key or a header would repeat what a removed Any held, and not its bytes
            hidden[:] = [(place, packed.opened(clear), new) for place, clear, new in hidden]

    return mask


def misfits(masks: Masks) -> list[str]:
    """Why the contract's masks can't be applied to its own schema."""
    try:
        PackedTypes(masks.reader, masks)
    except Unmaskable as refusal:
        return [f"masks need {wanted}, but {why}" for _, wanted, why in refusal.faults]
    way = "mask a plain field, or remove the whole of it"
    return [f"{path} is not {wanted}; {way}" for path, wanted, _ in _misfits(masks.places)]


def _misfits(places: Mapping[Place, Treatment]) -> list[tuple[str, str, str]]:
    faults = []
    for (field, stars), mask in places.items():
        if field is None:
            continue
        node = branches_of(field.schema)[-1]
        is_own = not stars or (stars == 1 and field.native.descriptor.is_repeated)
        if is_own and stars and isinstance(node, Array | Map):
            node = item_type(node)
        can_clear = not stars and not field.native.descriptor.is_required
        if isinstance(mask, Within):
            if not is_own or not fits("hash", node):
                expected = "text or bytes, as it embeds a record"
                faults.append((field.name + ".*" * stars, expected, describe(field.schema)))
        elif not is_own or not (can_clear if mask == "remove" else fits(mask, node)):
            expected = f"a type that `mask: {mask}` can be written in"
            faults.append((field.name + ".*" * stars, expected, describe(field.schema)))
    return faults


class _Maskers:
    """One for each message and each depth of Any around it, since a masker is not re-entrant."""

    def __init__(self, masks: Masks, places: dict[Place, Treatment], packed: PackedTypes) -> None:
        self._masks, self._places, self._packed = masks, places, packed
        self._marked = {field for field, _ in places} | packed.unlisted
        self._leading = types_holding(
            Union((masks.reader, *packed.by_name.values())),
            lambda node: (
                isinstance(node, Record)
                and (is_any(node) or not self._marked.isdisjoint(node.fields))
            ),
        )
        self._suspect_fields = {field for record in packed.suspect for field in record.fields}
        self._made: dict[tuple[Record, int], Masker] = {}

    def of(self, record: Record, depth: int) -> Masker:
        if (record, depth) not in self._made:
            watch = MaskWatch(self._concerns, partial(self._rewrite, depth))
            reader, root = lenient_reader(record, watch)
            refusal = _within_any if depth else Unmaskable.at
            self._made[record, depth] = Splicer(
                reader, root, 0, 0, self._masks.kept, refusal, None
            ).mask
        return self._made[record, depth]

    def _concerns(self, field: Field) -> bool:
        return field in self._marked or field.schema in self._leading

    def _rewrite(self, depth: int, place: Place, node: Schema, declared: Schema) -> Any:
        field, stars = place
        if field is None or is_null(node):
            return None
        is_suspect = field in self._suspect_fields
        is_forwarded = self._masks.unlisted == "forward" and not is_suspect
        if depth and not stars and field in self._packed.unlisted and not is_forwarded:
            return partial(self._unlisted, field, is_suspect)
        if (mask := self._places.get(place)) is None:
            return partial(self._repacked, node, depth) if is_any(node) else None
        if mask in ("remove", BLANK) and not stars and not field.native.descriptor.is_required:
            return Rewrite(place, lambda _: b"", outer=True)
        encode = partial(occurrence, field, stars)
        if isinstance(mask, Within):
            return Rewrite(place, encode, within=mask.mask, outer=True)
        if hashed := self._masks.hasher(mask, node):
            sample = b"" if kind_of(node) == "bytes" else ""
            return Rewrite(place, encode, sample, hashed=hashed, outer=True)
        return Rewrite(place, encode, redacted(node), outer=True, packed=_packed_zero(field))

    def _unlisted(self, field: Field, is_suspect: bool, data: bytes, hidden: Any) -> bytes | None:
        if not data:
            return None
        name = field.native.descriptor.containing_type.name
        self._removes(f"a {name} with a field that the contract lacks; declare it", is_suspect)
        is_required = field.native.descriptor.is_required
        return occurrence(field, 0, redacted(field.schema)) if is_required else b""

    def _repacked(self, record: Any, depth: int, data: bytes, hidden: list[Hidden]) -> bytes:
        """`data` is an Any with its tag, and with its length or its group's last tag."""
        tag = data[: _past_varint(data, 0)]
        if tag[0] & 7 == 3:
            body = data[len(tag) : -len(tag)]
            return tag + self.masked_body(record, body, hidden, depth) + data[-len(tag) :]
        body = self.masked_body(record, data[_past_varint(data, len(tag)) :], hidden, depth)
        return tag + varint(len(body)) + body

    def masked_body(self, record: Record, body: bytes, hidden: list[Hidden], depth: int) -> bytes:
        # An Any whose bytes have a mask of their own needs no opening.
        if any(field.opaque and (field, 0) not in self._places for field in record.fields):
            holder = library.parsed(record.native.message_class, body)
            if (
                holder.value
                and (packed := self._packed_bytes(holder, hidden, depth)) != holder.value
            ):
                holder.value = packed
                body = holder.SerializeToString()
        # The masker of this depth may be the caller, so the message counts as one level deeper.
        masked = self.of(record, depth + 1)(body, 0, hidden)
        return body if masked is None else masked

    def _packed_bytes(self, holder: Any, hidden: list[Hidden], depth: int) -> bytes:
        """The type's name is not quoted in a refusal, since it is the record's own text."""
        if depth >= MAX_PACKINGS:
            raise Undecodable("unlisted", f"at most {library.MAX_DEPTH} levels of nesting", "more")
        record = self._packed.named_by(holder.type_url)
        observed = "an unknown type; add its file to `schema`"
        if record is not None:
            try:
                body = self._known_part(record, holder.value)
                return self.masked_body(record, body, hidden, depth + is_any(record))
            except Undecodable as refusal:
                if refusal.fault.rule in ("unlisted", WITHIN):
                    raise
                observed = "bytes that are not of its type; mend the producer"
        return b"" if self._removes(observed, False) else bytes(holder.value)

    def _known_part(self, record: Record, body: bytes) -> bytes:
        """The body less the fields that its type lacks, unless those are to be forwarded."""
        whole = library.as_read(record.native.message_class, body, keeps_unknown=True)
        known = library.as_read(record.native.message_class, body)
        if len(known) == len(whole):
            return body
        is_suspect = not self._packed.suspect.isdisjoint(holders_within(record))
        return (
            known if self._removes("a field that its type lacks; declare it", is_suspect) else body
        )

    def _removes(self, observed: str, is_suspect: bool) -> bool:
        """What `unlisted_fields` does with such a part: True to remove it, False to forward it."""
        policy = self._masks.unlisted
        if policy == "quarantine" or (policy == "forward" and is_suspect):
            raise Undecodable("unlisted", _EXPECTED, f"{observed}, {_OR_REMOVE}")
        return policy == "remove"


def _within_any(fault: Fault, trail: Sequence[Any]) -> Undecodable:
    """A refusal's path ends at the outermost Any."""
    return Undecodable(*fault[:3])


def _past_varint(data: bytes, at: int) -> int:
    while data[at] & 0x80:
        at += 1
    return at + 1


def _packed_zero(field: Field) -> bytes:
    """A mask writes zero for any number, and this is how a packed list has it."""
    own = field.native.descriptor
    if own.type in (own.TYPE_DOUBLE, own.TYPE_FIXED64, own.TYPE_SFIXED64):
        return bytes(8)
    return bytes(4 if own.type in (own.TYPE_FLOAT, own.TYPE_FIXED32, own.TYPE_SFIXED32) else 1)
