"""Writes a value as Protobuf, so that records held in Python or JSON meet the one scanner.

It takes a message object, plain values, or their spellings in Protobuf's own JSON.
"""

import base64
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any

from google.protobuf import empty_pb2, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.formats.base import MISSING, Misfit
from enforcer.formats.embedded import as_carried
from enforcer.formats.protobuf.library import MAX_DEPTH
from enforcer.formats.protobuf.parse import is_map
from enforcer.formats.protobuf.well_known import EPOCH_DAY
from enforcer.schema.embedding import is_any
from enforcer.schema.kinds import branches_of, describe, item_type
from enforcer.schema.model import Array, Enum, Field, Map, Primitive, Record, Schema
from enforcer.text.rfc3339 import nanoseconds

MALFORMED = "protobuf.malformed"
MAX_UNKNOWN_FIELDS = 100
TYPE_URL = "type.googleapis.com/"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ANY_KEYS = {"@type", "type_url", "typeUrl"}
_TIMES = ("timestamp", "duration")
_NULLABLE = ("google.protobuf.Value", "google.protobuf.NullValue")
# The types that JSON spells in a way of their own. An Any may hold one that no file imports.
_SPELLED = {
    one.full_name: message_factory.GetMessageClass(one)
    for name in ("any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
    for one in import_module(
        f"google.protobuf.{name}_pb2"
    ).DESCRIPTOR.message_types_by_name.values()
}
_REFUSALS = (TypeError, ValueError, ArithmeticError, AttributeError, json_format.ParseError)


def encode(record: Record, value: Any, unknown: set[str], *, ticks: bool = False) -> bytes:
    """Only with `ticks` is a number a time, since nothing else says what its unit is."""
    message = record.native.message_class()
    _Filler(unknown, ticks).record(message, record, value, 0)
    try:
        return bytes(message.SerializeToString())
    except EncodeError:
        raise Misfit("every required field", MISSING, MALFORMED) from None


def likeliest(types: list[Record], value: Any) -> tuple[Record, Any]:
    """The event type of a message object, of a (name, value) pair, or with the fewest strangers."""
    name = value.DESCRIPTOR.full_name if isinstance(value, Message) else None
    if isinstance(value, tuple) and len(value) == 2:
        name, value = value
    able = [one for one in types if name in (None, one.name, one.full_name)]
    if not able:
        raise Misfit(" or ".join(map(describe, types)), name, MALFORMED)
    keys = set(value) if isinstance(value, Mapping) else set()
    return min(able, key=lambda one: len(keys.difference(_fields_of(one)))), value


def fill(message: Any, field: Field, value: Any) -> None:
    """Sets a field that is unset. A time is its ticks. Raises `Misfit`."""
    _Filler(set(), True).field(message, field, value, 0)


def occurrence(field: Field, stars: int, value: Any) -> bytes:
    """A value with its tag: the field's own, or with a star that of one of its items."""
    own = field.native.descriptor
    holder = message_factory.GetMessageClass(own.containing_type)()
    keys = own.message_type.fields_by_name["key"] if stars and is_map(own) else None
    if stars:
        value = [value] if keys is None else {keys.default_value: value}
    fill(holder, field, value)
    data: bytes = holder.SerializePartialToString()
    if keys is None:
        return data
    # The library writes an entry's key before its value, and this key is zero.
    entry: Any = UnknownFieldSet(empty_pb2.Empty.FromString(data))[0].data
    return bytes(entry[{1: 9, 5: 5}.get(entry[0] & 7, 2) :])


def _fields_of(record: Record) -> dict[str, Field]:
    by_json_name = {field.native.descriptor.json_name: field for field in record.fields}
    return by_json_name | {field.name: field for field in record.fields}


def _naming_its_type(carrier: Record, value: Any) -> Any:
    """Under `embeds`, an Any may be given as just its message, or as that message's fields."""
    if isinstance(value, Message) and value.DESCRIPTOR.full_name != carrier.full_name:
        url = TYPE_URL + value.DESCRIPTOR.full_name
        return {"type_url": url, "value": value.SerializePartialToString()}
    if not carrier.embedded or not isinstance(value, Mapping) or value.keys() & _ANY_KEYS:
        return value
    types = [one for one in branches_of(carrier.embedded.schema) if isinstance(one, Record)]
    return {"@type": TYPE_URL + likeliest(types, value)[0].full_name, **value}


class _Filler:
    def __init__(self, unknown: set[str], ticks: bool) -> None:
        self._unknown, self._ticks = unknown, ticks

    def record(self, message: Any, record: Record, value: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Misfit(f"at most {MAX_DEPTH} levels of nesting", value, "protobuf.limit")
        value = _naming_its_type(record, value) if record.embedded else value
        if isinstance(value, Message) and value.DESCRIPTOR.full_name == record.full_name:
            message.MergeFromString(value.SerializePartialToString())
            return
        if isinstance(value, Mapping) and "@type" in value and is_any(record):
            self._pack(message, record, value, depth)
            return
        if isinstance(value, str) and record.full_name == "google.protobuf.FieldMask":
            message.SetInParent()
            message.FromJsonString(value)
            return
        fields = _fields_of(record)
        # Every field has a default, so any other record would pass as an empty one.
        if not isinstance(value, Mapping) or (value and fields.keys().isdisjoint(value)):
            raise Misfit(describe(record), value, MALFORMED)
        message.SetInParent()
        for key, item in value.items():
            if key not in fields:
                if len(self._unknown) < MAX_UNKNOWN_FIELDS:
                    self._unknown.add(str(key))
            elif item is not None or (not self._ticks and _takes_null(fields[key])):
                try:
                    self.field(message, fields[key], item, depth)
                except Misfit as misfit:
                    misfit.trail.append(fields[key].name)
                    raise

    def _pack(self, message: Any, record: Record, value: Mapping[str, Any], depth: int) -> None:
        """In JSON an Any is its message's fields beside "@type", or a well-known type's "value"."""
        url, content = value["@type"], {key: one for key, one in value.items() if key != "@type"}
        name = url.rpartition("/")[2] if isinstance(url, str) else ""
        if name in _SPELLED:
            packed = _SPELLED[name]()
            if name == record.full_name:
                self.record(packed, record, content.get("value"), depth + 1)
            elif "value" in content:
                json_format.ParseDict(plain_json(content["value"]), packed)
            elif content or name != empty_pb2.Empty.DESCRIPTOR.full_name:
                raise Misfit(f'"value" beside the "@type" of {name}', MISSING, MALFORMED)
        elif inner := record.native.types.message_named(name):
            packed = inner.native.message_class()
            self.record(packed, inner, content, depth + 1)
        else:
            expected = 'an "@type" that the schema\'s files define, or else type_url and value'
            raise Misfit(expected, url, MALFORMED)
        message.type_url, message.value = url, packed.SerializePartialToString()

    def field(self, message: Any, field: Field, value: Any, depth: int) -> None:
        descriptor, node = field.native.descriptor, _present(field.schema)
        oneof = descriptor.containing_oneof
        if oneof is not None and message.WhichOneof(oneof.name):
            raise Misfit(f"only one field of {oneof.name}", value, MALFORMED)
        try:
            if descriptor.is_repeated:
                assert isinstance(node, Array | Map)
                self._collection(getattr(message, field.name), descriptor, node, value, depth)
            elif descriptor.message_type is None:
                setattr(message, field.name, _scalar(node, value))
            else:
                self._message(getattr(message, field.name), node, value, depth)
        except _REFUSALS:
            raise Misfit(_expected(node), value, MALFORMED) from None

    def _collection(
        self, items: Any, field: Any, node: Array | Map, value: Any, depth: int
    ) -> None:
        inner, keyed = item_type(node), is_map(field)
        if not isinstance(value, Mapping if keyed else list | tuple):
            raise TypeError
        entry = field.message_type.fields_by_name if keyed else {"value": field}
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            try:
                key = _map_key(entry["key"], step) if keyed else None
                if entry["value"].message_type is not None:
                    self._message(items[key] if keyed else items.add(), inner, item, depth)
                elif keyed:
                    items[key] = _scalar(inner, item)
                else:
                    items.append(_scalar(inner, item))
            except (Misfit, *_REFUSALS) as error:
                own = Misfit(_expected(inner), item, MALFORMED)
                misfit = error if isinstance(error, Misfit) else own
                misfit.trail.append((str(step),) if keyed else step)
                raise misfit from None

    def _message(self, message: Any, node: Schema, value: Any, depth: int) -> None:
        if isinstance(node, Record):
            self.record(message, node, value, depth + 1)
            return
        if node.native in (*_TIMES, "date") and type(value) is int and not self._ticks:
            raise TypeError
        message.SetInParent()
        if isinstance(value, Message):
            message.MergeFromString(value.SerializeToString())
        elif node.native == "wrapper":
            message.value = _scalar(node, value)
        elif node.native == "timestamp" or (node.native in _TIMES and not isinstance(value, str)):
            nanos = _nanoseconds(value)
            # A duration's two parts have one sign, and a timestamp's nanos are never negative.
            sign = -1 if nanos < 0 and node.native == "duration" else 1
            message.seconds, message.nanos = (sign * n for n in divmod(sign * nanos, 10**9))
        elif node.native == "date" and not isinstance(value, Mapping):
            day = date.fromordinal(value + EPOCH_DAY) if type(value) is int else value
            day = date.fromisoformat(day) if isinstance(day, str) else day
            message.year, message.month, message.day = day.year, day.month, day.day
        elif node.native == "decimal" and not isinstance(value, Mapping):
            text = f"{_number(value):f}"
            whole, _, fraction = (text.rstrip("0") if "." in text else text).partition(".")
            number = int(whole + fraction)
            message.value = number.to_bytes(number.bit_length() // 8 + 1, signed=True)
            message.scale = len(fraction)
        else:
            json_format.ParseDict(plain_json(value), message)


def _takes_null(field: Field) -> bool:
    """JSON's null is a value of these two types, and leaves any other field unset."""
    own = field.native.descriptor
    named = own.message_type or own.enum_type
    return not own.is_repeated and named is not None and named.full_name in _NULLABLE


def _present(declared: Schema) -> Schema:
    return declared if declared.native == "value" else branches_of(declared)[-1]


def _expected(node: Schema) -> str:
    if not isinstance(node, Enum):
        return describe(node)
    return f"one of {', '.join(node.symbols[:20])}{', ...' * (len(node.symbols) > 20)}"


def _scalar(node: Schema, value: Any) -> Any:
    """The library checks the rest, and the range."""
    if isinstance(node, Enum):
        by_name = node.native.descriptor.values_by_name
        if value is None and node.full_name in _NULLABLE:
            return 0
        if not isinstance(value, str):
            return value
        return by_name[value].number if value in by_name else int(value)
    assert isinstance(node, Primitive)
    if node.embedded and node.type == "bytes" and isinstance(value, str) and value[:1] in "{[":
        return value.encode()  # the JSON itself, since base64 never starts so
    value = as_carried(node, value)
    if (node.type == "boolean") != isinstance(value, bool):
        raise TypeError
    if node.type in ("int", "long"):
        if (number := _number(value)) != int(number):
            raise ValueError
        return int(number)
    if node.type in ("float", "double"):
        return float(value)
    if node.type == "bytes" and isinstance(value, str):
        padded = value.replace("-", "+").replace("_", "/") + "=" * (-len(value) % 4)
        return base64.b64decode(padded, validate=True)
    return value


def _number(value: Any) -> Decimal:
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite() or abs(number.adjusted()) > 400:
        raise ValueError
    return number


def _map_key(field: Any, key: Any) -> Any:
    if field.type == FieldDescriptor.TYPE_STRING or not isinstance(key, str):
        return key
    if field.type == FieldDescriptor.TYPE_BOOL:
        return bool(["false", "true"].index(key))
    return int(key)


def _nanoseconds(value: Any) -> int:
    if isinstance(value, str):
        value = nanoseconds(value)
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) * 1000
    if type(value) is not int:
        raise TypeError
    return value


def plain_json(value: Any) -> Any:
    """For `Struct`, whose numbers are doubles. A pair is a branch's tag and its value."""
    if isinstance(value, tuple):
        return plain_json(value[-1])
    if isinstance(value, Mapping):
        return {key: plain_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain_json, value))
    return float(value) if isinstance(value, Decimal) else value
