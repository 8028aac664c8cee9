"""Seeded Protobuf schemas, in proto2 and proto3, and messages that the library fills."""

import random

from google.protobuf.descriptor import FieldDescriptor

from tests.support.formats import proto
from tests.support.generated_json import TEXTS

NUMBERS = "int32 int64 uint32 uint64 sint32 sint64 fixed32 sfixed32 fixed64 sfixed64"
SCALARS = [*NUMBERS.split(), "float", "double", "bool", "bytes", "E", *["string"] * 6]
WELL_KNOWN = {
    "Timestamp": "timestamp",
    "Duration": "duration",
    "StringValue": "wrappers",
    "Int64Value": "wrappers",
    "Struct": "struct",
}
MESSAGES = ["M", "N", "O"]


def schema(chance: random.Random) -> str:
    """Its root is `shop.M`."""
    syntax = chance.choice(["proto2", "proto3"])
    body = [f"message {name} {{ {_fields(chance, syntax, name)} }}" for name in MESSAGES]
    text = "\n".join([*body, "enum E { A = 0; B = 1; C = -5; }"])
    used = {file for name, file in WELL_KNOWN.items() if f".{name}" in text}
    return proto(text, *(f"google/protobuf/{file}.proto" for file in sorted(used)), syntax=syntax)


def _fields(chance, syntax, message):
    numbers = chance.sample([*range(1, 18), 300, 70_000], chance.randint(1, 7))
    return " ".join(_field(chance, syntax, message, number) for number in numbers)


def _field(chance, syntax, message, number):
    known = [f"google.protobuf.{name}" for name in WELL_KNOWN]
    kind = chance.choice(chance.choice([SCALARS, SCALARS, SCALARS, MESSAGES, known]))
    tail, roll = f"f{number} = {number}", chance.randrange(12)
    if roll < 2:
        is_unusual = kind in NUMBERS.split() and chance.random() < 0.5
        option = " [packed = true]" if syntax == "proto2" else " [packed = false]"
        return f"repeated {kind} {tail}{option * is_unusual};"
    if roll == 2:
        return f"map<{chance.choice(['string', 'string', 'int32', 'bool'])}, {kind}> {tail};"
    if roll == 3:
        return f"oneof o{number} {{ {kind} {tail}; string g{number} = {number + 20}; }}"
    if syntax == "proto3":
        return f"{'optional ' * (roll == 4)}{kind} {tail};"
    if roll == 4:
        return f"optional group G{message}{number} = {number} {{ optional string s = 1; }}"
    if roll == 5 and kind in NUMBERS.split():
        return f"optional {kind} {tail} [default = 7];"
    return f"{'required' if roll == 6 and kind in SCALARS else 'optional'} {kind} {tail};"


def fill(chance: random.Random, message, depth: int = 3):
    if message.DESCRIPTOR.name == "Struct":
        message.update(chance.choice([{}, {"a": [1, None, {"b": "é"}], "c": True}]))
        return message
    for field in message.DESCRIPTOR.fields:
        if not field.is_required and (chance.random() < 0.3 or (field.message_type and not depth)):
            continue
        holder = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            for name in [_scalar(chance, key) for _ in range(chance.randrange(3))]:
                if value.message_type:
                    fill(chance, holder[name], depth - 1)
                else:
                    holder[name] = _scalar(chance, value)
        elif field.is_repeated and field.message_type:
            for _ in range(chance.randrange(3)):
                fill(chance, holder.add(), depth - 1)
        elif field.is_repeated:
            holder.extend(_scalar(chance, field) for _ in range(chance.randrange(4)))
        elif field.message_type:
            fill(chance, holder, depth - 1).SetInParent()
        else:
            setattr(message, field.name, _scalar(chance, field))
    return message


def _scalar(chance, field):
    if field.name in ("seconds", "nanos"):
        return chance.choice([0, 1, 999_999_999, 999_999_999, 5, 5, 5, 5, 5, -1])
    return chance.choice(_VALUES.get(field.type) or _BY_CPP_TYPE[field.cpp_type])


_VALUES = {FieldDescriptor.TYPE_BYTES: [b"", b"\xff\0", b"x" * 200]}
_BY_CPP_TYPE = {
    FieldDescriptor.CPPTYPE_INT32: [0, 1, 2, -1, 2**31 - 1, -(2**31)],
    FieldDescriptor.CPPTYPE_INT64: [0, 1, 2, -1, 2**63 - 1, -(2**63)],
    FieldDescriptor.CPPTYPE_UINT32: [0, 1, 300, 2**32 - 1],
    FieldDescriptor.CPPTYPE_UINT64: [0, 1, 300, 2**64 - 1],
    FieldDescriptor.CPPTYPE_FLOAT: [0.0, 0.1, -2.5, float("inf")],
    FieldDescriptor.CPPTYPE_DOUBLE: [0.0, 0.1, -2.5, 1e300],
    FieldDescriptor.CPPTYPE_BOOL: [False, True],
    FieldDescriptor.CPPTYPE_ENUM: [0, 1, -5],
    FieldDescriptor.CPPTYPE_STRING: TEXTS,
}
