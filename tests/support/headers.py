"""The same two event types in each format and framing, for the tests of headers."""

import json

from enforcer.formats import format_named
from enforcer.judge.judge import ContractJudge
from enforcer.wire.base import Rooted
from tests.support.formats import contract_of, files_of, message_class, obj, proto
from tests.support.judging import NOW, encode, record

KEY = b"0123456789abcdef0123456789abcdef"
TYPE_HEADER = {"name": "ce_type", "types": {"shop.placed": "Placed", "shop.refunded": "Refunded"}}
# The types are laid out alike, and their JSON overlaps, so a body alone never tells them apart.
NUMBERS = {"Placed": "total", "Refunded": "amount"}
AVRO = {
    name: record(f"shop.{name}", id="string", email="string", **{number: "long"})
    for name, number in NUMBERS.items()
}
JSON = {
    name: {"title": name, **obj("id", id="string", email="string", **{number: "integer"})}
    for name, number in NUMBERS.items()
}
PROTO = proto(
    "\n".join(
        f"message {name} {{ string id = 1; string email = 2; int64 {number} = 3; }}"
        for name, number in NUMBERS.items()
    )
)
SCHEMAS = {"avro": list(AVRO.values()), "json": {"oneOf": list(JSON.values())}, "protobuf": PROTO}


def event_files(format: str, **clauses) -> dict[str, str]:
    return files_of(format, SCHEMAS[format], **_with_types(clauses))


def event_contract(format: str, **clauses):
    return contract_of(format, SCHEMAS[format], **_with_types(clauses))


def _with_types(clauses: dict) -> dict:
    whole = {"root": list(NUMBERS), "type_header": TYPE_HEADER, **clauses}
    return {key: value for key, value in whole.items() if value is not None}


def typed(name: str) -> list[tuple[str, bytes]]:
    return [("ce_type", f"shop.{name.lower()}".encode())]


def event(name: str, number: int = 5, id: str = "a1", email: str = "ada@example.com") -> dict:
    return {"id": id, "email": email, NUMBERS[name]: number}


def body(format: str, name: str, value: dict) -> bytes:
    if format == "avro":
        return encode(AVRO[name], value)
    if format == "json":
        return json.dumps(value).encode()
    return message_class(PROTO, f"shop.{name}")(**value).SerializeToString()


class Topic:
    """A judge, and a producer that writes each type alone or, with `union`, as their union."""

    def __init__(self, format: str, wire: str, union: bool = False, **clauses):
        self.format, self.wire, self.union = format, wire, union
        self.contract = event_contract(format, wire=wire, **clauses)
        self.judge = ContractJudge(self.contract, mask_key=KEY)

    def value(self, name: str, *values, **more) -> bytes:
        data, index = body(self.format, name, event(name, *values, **more)), [*NUMBERS].index(name)
        if self.wire == "connect":
            return b'{"schema":null,"payload":%b}' % data
        if self.wire == "bare":
            return data
        format = format_named(self.format, self.wire)
        schema = (AVRO if self.format == "avro" else JSON)[name]
        if self.union:
            schema = SCHEMAS[self.format]
            data = bytes([2 * index]) * (self.format == "avro") + data
        ref = 3 if self.union else index + 1
        if self.wire == "single_object":
            return format.wire.frame(format.fingerprint(format.parse(schema)), data)
        if self.format == "protobuf":
            schema, ref = PROTO, Rooted(1, (index,))
        framed = format.wire.frame(f"{ref:032}" if self.wire == "glue" else ref, data)
        for part, needed in self.judge.schemas_needed(framed, None, None):
            self.judge.learn(part, needed, (schema, []))
        return framed

    def __call__(self, value, headers, key=None):
        return self.judge.judge(value, key, headers, NOW)
