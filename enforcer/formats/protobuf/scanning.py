"""Parses a Protobuf body, refuses what the library lets pass, and says how to read the result."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.formats import untyped
from enforcer.formats.decoded import DecodedScanner, Reading, Undecodable
from enforcer.formats.json_values import unscaled
from enforcer.formats.protobuf import times
from enforcer.formats.protobuf.parse import is_map
from enforcer.schema.kinds import holders_within
from enforcer.schema.model import Enum, Field, Record, Schema

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100  # the library's
MAX_DECIMAL_BYTES = 160

# The types whose converters can refuse a value that the library has parsed.
_CHECKED = ("unchecked", "keyed", "timestamp", "duration")

Decode = Callable[[bytes, int], Any]


def decoder(writer: Record, reader: Record | None = None) -> Decode:
    """With a `reader` that is another message, the body is parsed again as its consumers would."""
    parse = writer.native.message_class.FromString
    nodes = holders_within(writer)
    records = (node for node in nodes if isinstance(node, Record))
    has_required = any(not field.has_default for record in records for field in record.fields)

    def strictly(value: bytes, start: int) -> Any:
        if len(value) > MAX_BYTES + start:
            raise Undecodable("limit", f"at most {MAX_BYTES >> 20} MiB", f"{len(value):,} bytes")
        try:
            message = parse(value[start:])
            if has_required and not message.IsInitialized():
                raise _incomplete(message)
            size = message.ByteSize()
        except (DecodeError, EncodeError) as error:
            raise _malformed(error, value[start:]) from None
        # The library keeps a number or a wire type that it doesn't know, at any depth.
        message.DiscardUnknownFields()
        if message.ByteSize() != size:
            raise _unknown(parse(value[start:]))
        return message

    # A date needs a scan of its own, since a partial one is valid until a check reads it.
    if reader is None and not any(node.native == "date" for node in nodes):
        return strictly
    own = DecodedScanner(strictly, _Validation(), writer, None, 0)
    parse_again = (reader or writer).native.message_class.FromString

    def twice(value: bytes, start: int) -> Any:
        if own.scan(value, start, 0) < 0:
            rule, expected, observed, detail = own.fault
            raise Undecodable(rule, expected, observed, own.trail, detail)
        try:
            return parse_again(value[start:])
        except DecodeError as error:
            raise _malformed(error, value[start:]) from None

    return twice


def _malformed(error: Exception, body: bytes) -> Undecodable:
    """The library's messages name types and fields, and never a value."""
    why = str(error)
    if "MaxDepth" in why or "depth" in why.rpartition("'")[2].lower():
        return Undecodable("limit", f"at most {MAX_DEPTH} levels of nesting", "more")
    if body.startswith(b"\0"):
        return Undecodable("malformed", "one message", "byte 0, as a schema id begins")
    observed = "text that is not UTF-8" if "UTF-8" in why else "bytes that are cut short or corrupt"
    return Undecodable("malformed", "one message", observed)


def _incomplete(root: Any) -> Undecodable:
    """The library's own account would quote the keys of maps, which may not even be text."""
    missing = (
        field.name
        for message, _ in _messages_within(root)
        for field in message.DESCRIPTOR.fields
        if field.is_required and not message.HasField(field.name)
    )
    return Undecodable("malformed", "every required field", f"none for {next(missing, 'one')}")


def _unknown(root: Any) -> Undecodable:
    # All are listed first, so that a malformed key outranks an unknown field wherever it is.
    for message, trail in _messages_within(root):
        strangers: Any = UnknownFieldSet(message)
        for unknown in strangers:
            number, wire_type = unknown.field_number, unknown.wire_type
            if (field := message.DESCRIPTOR.fields_by_number.get(number)) is None:
                expected = "only the fields of the writer's schema"
                return Undecodable("unknown_field", expected, "another", trail, f"number {number}")
            observed = "another wire type, or an unknown enum number"
            detail = observed if field.enum_type or is_map(field) else f"wire type {wire_type}"
            expected = f"a value of the type of field {number}"
            return Undecodable("unknown_field", expected, observed, [field.name, *trail], detail)
    return Undecodable("unknown_field", "only the fields of the writer's schema", "another")


def _messages_within(root: Any) -> list[tuple[Any, list[Any]]]:
    """Each with its trail, the outer ones first. Raises `Undecodable` for a key that is no text."""
    pending: list[tuple[Any, list[Any]]] = [(root, [])]
    for message, trail in pending:
        for field, value in message.ListFields():
            steps = [field.name, *trail]
            if is_map(field):
                parts = [(item, [(key,), *steps]) for key, item in keyed(value, steps).items()]
            elif field.is_repeated:
                parts = [(item, [index, *steps]) for index, item in enumerate(value)]
            else:
                parts = [(value, steps)]
            pending += (part for part in parts if hasattr(part[0], "ListFields"))
    return pending


class _Symbols(dict[int, str]):
    is_strict = True

    def __missing__(self, number: int) -> str:
        if not self.is_strict:
            return str(number)  # the writer has a name for it, and consumers have only this
        expected = "a number that the writer's enum has"
        raise Undecodable("unknown_field", expected, "another", (), str(number))


class ProtobufReading(Reading):
    def __init__(self, root: Schema | None = None, *, is_writer: bool = True) -> None:
        """Unless the schema `is_writer`'s, another scan has checked the message already."""
        self._root, self._is_writer = root, is_writer

    def is_attribute(self, field: Field) -> bool:
        return True

    def has_presence(self, field: Field) -> bool:
        return bool(field.native.descriptor.has_presence)

    def picker(self, union: Schema) -> Any:
        if union is self._root:
            return None
        pick = untyped.picker(union)
        if union.native != "value":
            return pick
        return lambda value: (0, None) if (plain := _value(value)) is None else pick(plain)

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        if isinstance(node, Enum):
            values = reversed(node.native.descriptor.values)
            symbols = _Symbols({value.number: value.name for value in values})
            symbols.is_strict = self._is_writer
            return symbols.__getitem__
        is_known = isinstance(node.native, str) and node.native in _CONVERTERS
        return _CONVERTERS[node.native] if is_known else untyped.converter(node)

    def is_checked(self, node: Schema) -> bool:
        may_be_bad = isinstance(node, Enum) or node.native in _CHECKED
        return self._is_writer and may_be_bad


class _Validation(ProtobufReading):
    """For a scan that only refuses, and whose values nothing reads."""

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        return times.check_date if node.native == "date" else super().converter(node)

    def is_checked(self, node: Schema) -> bool:
        return node.native == "date" or super().is_checked(node)


def _text(value: Any) -> Any:
    if type(value) is bytes:
        raise Undecodable("malformed", "UTF-8 text", "other bytes")
    return value


def _key(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def keyed(entries: Any, trail: Iterable[Any] = ()) -> dict[str, Any]:
    """A map by its keys as text. Outside proto3, the library parses keys that it can't give."""
    try:
        return {_key(_text(key)): item for key, item in entries.items()}
    except (UnicodeError, KeyError, Undecodable):
        raise Undecodable("malformed", "UTF-8 text", "other bytes", trail) from None


def _value(value: Any) -> Any:
    """A `google.protobuf.Value` as the JSON that it stands for."""
    kind = value.WhichOneof("kind")
    if kind == "number_value" and not Decimal(value.number_value).is_finite():
        raise Undecodable("malformed", "a number that JSON can hold", "NaN or an infinity")
    if kind in ("struct_value", "list_value"):
        return _CONVERTERS[kind.removesuffix("_value")](getattr(value, kind))
    return None if kind in (None, "null_value") else getattr(value, kind)


def _decimal(number: Any) -> Any:
    if len(number.value) > MAX_DECIMAL_BYTES or abs(number.scale) > 400:
        raise Undecodable("limit", f"a decimal of at most {MAX_DECIMAL_BYTES} bytes", "a vast one")
    return unscaled(Decimal(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}"))


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "timestamp": times.timestamp_nanos,
    "duration": times.duration_nanos,
    "wrapper": attrgetter("value"),
    "struct": lambda struct: {key: _value(item) for key, item in struct.fields.items()},
    "list": lambda items: [_value(item) for item in items.values],
    "date": times.epoch_days,
    "decimal": _decimal,
    "unchecked": _text,
    "keyed": keyed,
}
