"""Reads a message that the library parses, as it stands. `formats.loose` says what that gives.

An unknown field is named by its number. A value of another wire type is its raw bytes or number.
"""

import json
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.engine.faults import Undecodable
from enforcer.engine.numbers import unscaled
from enforcer.formats import loose, untyped
from enforcer.formats.loose import Typed
from enforcer.formats.protobuf import library, well_known
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Enum, Field, Map, Primitive, Record, Schema

_LONG, _LIST = Primitive("long"), Array(untyped.ANY)
_COMBINED: dict[str, Callable[..., int]] = {
    "timestamp": well_known.timestamp_nanos,
    "duration": well_known.duration_nanos,
    "date": well_known.epoch_days,
    "decimal": well_known.decimal_unscaled,
}


def read_body(record: Record, body: bytes) -> Typed | None:
    try:
        return _message(record, library.parsed(record.native.message_class, body))
    except (Undecodable, UnicodeError, KeyError):  # the last two are for a key that is not UTF-8
        return None


def _message(record: Record, message: Any) -> Typed:
    unknown: dict[int, list[Any]] = {}
    strangers: Any = UnknownFieldSet(message)
    for one in strangers:
        unknown.setdefault(one.field_number, []).append(one.data)
    present = {descriptor.number for descriptor, _ in message.ListFields()}
    parts = {}
    for field in record.fields:
        own = field.native.descriptor
        if own.number in unknown and own.number not in present:
            parts[field.name] = _unknown(unknown.pop(own.number), own)
        elif own.has_presence and own.number not in present:
            parts[field.name] = loose.absent(field.schema)
        else:
            parts[field.name] = _field(field, getattr(message, field.name))
    others = {str(number): _unknown(values, None) for number, values in unknown.items()}
    return loose.record_of(record, parts | others)


def key_text(key: Any) -> str:
    return str(key).lower() if type(key) is bool else str(key)


def _unknown(values: list[Any], declared: Any) -> Typed:
    if len(values) > 1:
        items = {index: _unknown([one], declared) for index, one in enumerate(values)}
        return loose.collection_of(_LIST, items)
    [value] = values
    if type(value) is bytes:
        return loose.RAW_BYTES, value
    if type(value) is not int:  # a group
        return loose.RAW_BYTES, b""
    value -= (value >> 63) << 64  # as an int64 or an int32 would read it
    if declared is not None and declared.enum_type is not None:
        return loose.misfit(untyped.TEXT, str(value))
    return loose.RAW_NUMBER, value


def _field(field: Field, value: Any) -> Typed:
    node = field.schema
    if not field.native.descriptor.is_repeated:
        return _value(node, value)
    assert isinstance(node, Array | Map)
    items = enumerate(value) if isinstance(node, Array) else value.items()
    step = int if isinstance(node, Array) else key_text
    return loose.collection_of(node, {step(k): _value(item_type(node), v) for k, v in items})


def _value(declared: Schema, value: Any) -> Typed:
    node = declared if declared.native == "value" else branches_of(declared)[-1]
    try:
        part = _meant(node, value)
    except Undecodable:
        if node.native not in _COMBINED or node.native == "decimal":
            return loose.RAW_BYTES, value.SerializeToString()
        numbers = {one.name: getattr(value, one.name) for one in value.DESCRIPTOR.fields}
        return loose.misfit(_parts(value.DESCRIPTOR.name, tuple(numbers)), numbers)
    return part if node is declared else loose.within(declared, node, part)


def _meant(node: Schema, value: Any) -> Typed:
    if isinstance(node, Record):
        return _message(node, value)
    if isinstance(node, Enum):
        values = node.native.descriptor.values
        name = next((one.name for one in values if one.number == value), None)
        return loose.misfit(untyped.TEXT, str(value)) if name is None else (node, name)
    if node.native in _COMBINED:
        ordered = sorted(value.DESCRIPTOR.fields, key=lambda one: one.number)
        return node, _COMBINED[node.native](*(getattr(value, one.name) for one in ordered))
    if node.native in ("struct", "list", "value"):
        text = well_known.json_text(type(value), False, value.SerializeToString())
        return node, _untyped(node, json.loads(text, parse_float=Decimal))
    value = value.value if node.native == "wrapper" else value
    # Outside proto3, the library gives text that is not UTF-8 as bytes.
    is_text = isinstance(node, Primitive) and node.type == "string"
    return (loose.RAW_BYTES if is_text and type(value) is bytes else node), value


def _untyped(declared: Schema, value: Any) -> Any:
    if value is None:
        return None
    branches = branches_of(declared)
    index = untyped.branch_holding(declared, type(value))
    node = branches[index]
    if isinstance(node, Array):
        value = [_untyped(node.items, item) for item in value]
    elif isinstance(node, Map):
        value = {key: _untyped(node.values, item) for key, item in value.items()}
    elif node is untyped.NUMBER:
        value = unscaled(value)
    elif convert := untyped.converter(node):
        value = convert(value)
    return (index, value) if len(branches) > 1 else value


@lru_cache(8)
def _parts(name: str, fields: tuple[str, ...]) -> Record:
    return Record(name, fields=[Field(field, _LONG) for field in fields])
