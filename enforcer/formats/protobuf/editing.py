"""Edits a message through the library, which keeps unknown fields and writes them last."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from google.protobuf import empty_pb2, json_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.formats.base import Misfit
from enforcer.formats.loose import Editor, Location
from enforcer.formats.protobuf import encoding
from enforcer.formats.protobuf.loose import key_text
from enforcer.formats.protobuf.parse import is_map
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.varint import varint

_LOST = "a place for an unknown field"


class ProtobufEditor(Editor):
    def __init__(self, record: Record, body: bytes) -> None:
        self._record, self._message = record, record.native.message_class.FromString(body)

    def remove(self, location: Location, field: Field | None) -> None:
        self._write(location, None)

    def put(self, location: Location, wanted: Schema, value: Any) -> None:
        self._write(location, value)

    def _write(self, location: Location, value: Any) -> None:
        message, own, (name, *inner) = _holder(self._message, self._record, location)
        if own is None:
            if value is not None:
                raise Misfit("a field of the schema, or null", value, encoding.MALFORMED)
            _drop_unknown(message, int(name))
        elif inner:
            _put_item(message, own, inner, value)
        else:
            if all(one.name != name for one, _ in message.ListFields()):
                # What stood in its place had another wire type, or was an unknown enum number.
                _drop_unknown(message, own.native.descriptor.number)
            message.ClearField(own.name)
            if value is not None:
                encoding.fill(message, own, value)

    def body(self) -> bytes:
        return bytes(self._message.SerializePartialToString(deterministic=True))

    def carry_into(self, schema: Schema, datum: bytes, undeclared: Sequence[Location]) -> bytes:
        carried = 0
        if undeclared and isinstance(schema, Record):
            whole = schema.native.message_class.FromString(datum)
            for location in undeclared:
                number = int(location[-1])
                ours = _holder(self._message, self._record, location)[0]
                theirs, _, rest = _holder(whole, schema, location)
                if len(rest) > 1 or any(one.number == number for one, _ in theirs.ListFields()):
                    raise Misfit(_LOST, None, encoding.MALFORMED)
                data = b"".join(
                    _encoded(one) for one in _unknown(ours) if one.field_number == number
                )
                try:
                    theirs.MergeFromString(data)
                except DecodeError:
                    raise Misfit(_LOST, None, encoding.MALFORMED) from None
                carried += len(data)
            datum = whole.SerializePartialToString(deterministic=True)
        # No location leads into a well-known type, which can hold unknown fields too.
        known = deepcopy(self._message)
        known.DiscardUnknownFields()
        if len(self.body()) - len(known.SerializePartialToString()) > carried + _slack(undeclared):
            raise Misfit(_LOST, None, encoding.MALFORMED)
        return datum


def _slack(undeclared: Sequence[Location]) -> int:
    """An unknown field may lengthen the length of each message around it."""
    return sum(len(location) - 1 for location in undeclared)


def _holder(message: Any, record: Record, location: Location) -> tuple[Any, Field | None, Location]:
    """The innermost message on the way, its field if the schema has it, and the steps from it."""
    field = next((one for one in record.fields if one.name == location[0]), None)
    if field is None:
        return message, None, location
    own, node = field.native.descriptor, branches_of(field.schema)[-1]
    steps = 1 + own.is_repeated
    node = item_type(node) if own.is_repeated and isinstance(node, Array | Map) else node
    if len(location) <= steps or not isinstance(node, Record):
        return message, field, location
    inner = getattr(message, field.name)
    if own.is_repeated:
        inner = inner[_index(inner, own, location[1])]
    return _holder(inner, node, location[steps:])


def _index(items: Any, field: Any, step: str | int) -> Any:
    keys = (key for key in items if key_text(key) == step) if is_map(field) else iter([step])
    index: Any = next(keys, None)
    if index is None or not (is_map(field) or index < len(items)):
        raise Misfit(_LOST, None, encoding.MALFORMED)
    return index


def _put_item(message: Any, field: Field, steps: list[str | int], value: Any) -> None:
    own, items = field.native.descriptor, getattr(message, field.name)
    if own.is_repeated:
        index = _index(items, own, steps.pop(0))
        if steps:
            return _put_untyped(items[index], steps, value)
        spare = type(message)()
        encoding.fill(spare, field, {index: value} if is_map(own) else [value])
        item = getattr(spare, field.name)[index if is_map(own) else 0]
        if hasattr(item, "CopyFrom"):
            items[index].CopyFrom(item)
        else:
            items[index] = item
        return None
    return _put_untyped(items, steps, value)


def _put_untyped(message: Any, steps: list[str | int], value: Any) -> None:
    """Within a `Struct`, a `ListValue` or a `Value`."""
    holder: Any = json_format.MessageToDict(message)
    whole = holder
    for step in steps[:-1]:
        holder = holder[step]
    holder[steps[-1]] = encoding.plain_json(value)
    json_format.ParseDict(whole, message)


def _unknown(message: Any) -> list[Any]:
    fields: Any = UnknownFieldSet(message)
    return list(fields)


def _drop_unknown(message: Any, number: int) -> None:
    """The library can only discard them all, at every depth."""
    if not (dropped := sum(one.field_number == number for one in _unknown(message))):
        return
    every = _unknown(empty_pb2.Empty.FromString(message.SerializePartialToString()))
    # The field may also have sound values, and those come first.
    own = [index for index, one in enumerate(every) if one.field_number == number][-dropped:]
    kept = b"".join(_encoded(one) for index, one in enumerate(every) if index not in own)
    message.Clear()
    message.MergeFromString(kept)


def _encoded(field: Any) -> bytes:
    number, wire_type, data = field.field_number, field.wire_type, field.data
    tag = varint(number << 3 | wire_type)
    if wire_type == 3:
        return tag + b"".join(map(_encoded, data)) + varint(number << 3 | 4)
    if wire_type == 2:
        return tag + varint(len(data)) + bytes(data)
    size = {1: 8, 5: 4}.get(wire_type)
    return tag + (varint(data) if size is None else int(data).to_bytes(size, "little"))
