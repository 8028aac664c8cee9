"""Lays out the Protobuf reader's nodes for a message, and the plans that look at its fields."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from enforcer.engine import protobuf as nodes
from enforcer.engine.faults import Undecodable
from enforcer.engine.hooks import Watch
from enforcer.engine.nodes import FieldPlan
from enforcer.engine.plan import (
    BYTES_PER_PLAN,
    Candidates,
    Interest,
    Reading,
    interests_within,
    plan_for,
)
from enforcer.formats import untyped
from enforcer.formats.protobuf import library, well_known
from enforcer.formats.protobuf.parse import is_map
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Map, Record, Schema

# As the writer's schema, which refuses all that it lacks; as a consumer with another schema; or
# only to find the masked values, in a message that may have any fault but damage.
Stance = Literal["writer", "consumer", "masker"]

_UNTYPED = ("struct", "list", "value")
_TIMES = {"timestamp": well_known.timestamp_nanos, "duration": well_known.duration_nanos}


class ProtobufReading(Reading):
    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        return untyped.converter(node)

    def candidates(self, union: Schema) -> Candidates | None:
        return untyped.candidates(union) if untyped.NUMBER in branches_of(union) else None


class _MaskReading(ProtobufReading):
    """Gives each number and each nested value as it is, since a key or a header may repeat it."""

    def view(self, node: Schema) -> str:
        return "read"

    def converter(self, node: Schema) -> None:
        return None


def lenient_reader(record: Record, watch: Watch) -> tuple[nodes.ProtobufReader, FieldPlan]:
    """A reader for a masker, and the plan whose values it gives."""
    root = plan_for(record, watch, _MaskReading()).root
    return nodes.ProtobufReader(
        [(0, [WireLayout("masker").pass_over(record, (root,))])], False
    ), root


class WireLayout:
    def __init__(self, stance: Stance) -> None:
        self._stance = stance
        self._messages: dict[Any, nodes.Message] = {}
        self._unfilled: list[tuple[nodes.Message, Any, Record | None, Interest, bool]] = []
        self.size = 0

    def pass_over(self, record: Record, interest: Interest) -> tuple[nodes.Message, Any]:
        """One of a `ProtobufReader`'s passes."""
        message = self._message(record.native.descriptor, record, interest)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        if self._stance == "writer":
            return message, partial(library.as_written, record.native.message_class)
        keeps = self._stance == "masker"
        return message, partial(library.as_read, record.native.message_class, keeps_unknown=keeps)

    def _message(
        self, descriptor: Any, record: Record | None, interest: Interest = (), whole: bool = False
    ) -> nodes.Message:
        """A well-known type has no `record`. With `whole`, each of its fields gets a token."""
        key = descriptor.full_name, record, interest, whole
        if key not in self._messages:
            self._messages[key] = nodes.Message(self._stance != "writer")
            self._unfilled.append((self._messages[key], descriptor, record, interest, whole))
        return self._messages[key]

    def _fill(
        self, message: nodes.Message, own: Any, record: Record | None, above: Interest, whole: bool
    ) -> None:
        within = interests_within(above, record) if record else {}
        modelled = {one.name: (i, one) for i, one in enumerate(record.fields if record else ())}
        slots = {oneof.name: message.new_slot() for oneof in own.oneofs}
        for index, descriptor in enumerate(sorted(own.fields, key=lambda one: one.number)):
            key, model = modelled.get(descriptor.name, (index, None))
            interest = within.get(descriptor.name, ())
            field = self._field(descriptor, model.schema if model else None, interest, whole)
            field.key, oneof = key, descriptor.containing_oneof
            is_required = descriptor.is_required and self._stance == "writer"
            slot = slots[oneof.name] if oneof else message.new_slot()
            message.add(field, slot, is_required, not descriptor.has_presence)
            self.size += BYTES_PER_PLAN // 2

    def _field(self, own: Any, declared: Schema | None, interest: Interest, whole: bool) -> Any:
        name = None if declared is None else own.name
        if not own.is_repeated:
            return self._values(name, own, declared, interest, whole or bool(interest))
        inner = None
        each: Interest = ()
        if isinstance(declared, Array | Map):
            inner, each = item_type(declared), interests_within(interest, declared).get("*", ())
        if is_map(own):
            field = nodes.Field(name, own.number, "entry", is_repeated=True, is_group=False)
            key, value = (own.message_type.fields_by_name[part] for part in ("key", "value"))
            field.map_key = self._values(None, key, None, (), True)
            field.map_key.takes_any_text = True
            # Only its values' tokens can show that a key is repeated.
            field.map_value = self._values(None, value, inner, each, bool(interest))
        else:
            field = self._values(name, own, inner, each, bool(each))
        field.emits_list = bool(interest)
        return field

    def _values(
        self, name: str | None, own: Any, declared: Schema | None, interest: Interest, emits: bool
    ) -> nodes.Field:
        kind = FieldDescriptorProto.Type.Name(own.type).removeprefix("TYPE_").lower()
        message, convert = None, None
        if own.message_type is not None:
            kind, message, convert = self._nested(own, declared, interest, emits)
        field = nodes.Field(name, own.number, kind, own.is_repeated, own.type == own.TYPE_GROUP)
        field.emits, field.message, field.convert = emits, message, convert
        field.takes_any_text = self._stance == "masker"
        if own.enum_type is not None:
            values = reversed(own.enum_type.values)
            field.symbols = {one.number: (one.name.encode(), one.name) for one in values}
            # A consumer sees the number of an open enum, and no value at all for a closed one.
            is_refused = own.enum_type.is_closed and self._stance == "consumer"
            is_refused |= self._stance == "writer" and declared is not None
            field.convert = _unknown_symbol if is_refused else str
        return field

    def _nested(
        self, own: Any, declared: Schema | None, interest: Interest, emits: bool
    ) -> tuple[str, nodes.Message, Any]:
        kind, inner = "message", own.message_type
        node = None if declared is None else branches_of(declared)[-1]
        if isinstance(node, Record):
            return kind, self._message(inner, node, interest), None
        meaning = "value" if declared and declared.native == "value" else node and node.native
        convert: Any = None
        is_masker = self._stance == "masker"
        if meaning in _UNTYPED and emits:
            message_class = message_factory.GetMessageClass(inner)
            convert = partial(well_known.json_text, message_class, is_masker)
            return "struct", self._message(inner, None), self._lenient(convert, b"0")
        if meaning == "wrapper":
            return "wrapper", self._message(inner, None, whole=emits), None
        if meaning in _TIMES and (emits or self._stance == "writer"):
            kind, convert = "time", _TIMES[meaning]
        elif meaning == "date" and (emits or self._stance == "writer"):
            kind, convert = "combined", well_known.epoch_days if emits else well_known.check_date
        elif meaning == "decimal" and emits:
            kind, convert = (
                "combined",
                well_known.decimal if is_masker else well_known.decimal_unscaled,
            )
        if convert is None:
            return kind, self._message(inner, None), None
        return kind, self._message(inner, None, whole=True), self._lenient(convert, None)

    def _lenient(self, convert: Callable[..., Any], otherwise: Any) -> Callable[..., Any]:
        """A masker replaces a value whether or not a check could read it."""

        def lenient(*parts: Any) -> Any:
            with suppress(Undecodable):
                return convert(*parts)
            return otherwise

        return lenient if self._stance == "masker" else convert


def _unknown_symbol(number: int) -> str:
    expected = "a number that the writer's enum has"
    raise Undecodable("unknown_field", expected, "another number", (), str(number))
