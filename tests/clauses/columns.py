"""The table's columns, and a producer that frames records for each with bytes spelled here."""

import json
import zlib
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import get_args
from uuid import UUID

import fastavro.schema

from enforcer.contract.model import ContractSpec
from enforcer.registry.schemas import RegisteredSchema
from tests.clauses.dialects import Avro, Connect, Json, Protobuf
from tests.clauses.shapes import Map

FORMATS, WIRES = (get_args(ContractSpec.model_fields[one].annotation) for one in ("format", "wire"))
# Beside each wire's plain form, the forms that take other code.
VARIANTS = {
    "confluent": ["header"],
    "apicurio": ["header"],
    "apicurio3": ["header"],
    "glue": ["zlib"],
    # A null schema; and `decimal.format=NUMERIC`, with the schema after the payload.
    "connect": ["null", "numeric"],
}
# The pairs that no contract may have, with the words of the refusal.
_JSON_WIRES = "confluent, apicurio, apicurio3, glue, bare or connect"
_PROTOBUF_WIRES = "confluent, apicurio, apicurio3, glue or bare"
REFUSED = {
    ("avro", "connect"): "wire: connect carries only format: json, not avro",
    ("protobuf", "connect"): "wire: connect carries only format: json, not protobuf",
    ("json", "single_object"): f"format: json goes on wire: {_JSON_WIRES}, not single_object",
    ("protobuf", "single_object"): (
        f"format: protobuf goes on wire: {_PROTOBUF_WIRES}, not single_object"
    ),
}


@dataclass(frozen=True)
class Column:
    format: str
    wire: str
    variant: str = ""

    def __str__(self):
        return "-".join(filter(None, (self.format, self.wire, self.variant)))

    def is_among(self, names: str) -> bool:
        """`names` is like "bare, json-connect-null". Each is any parts of a column's own name."""
        return any({*one.split("-")} <= {*str(self).split("-")} for one in names.split(", "))

    @property
    def dialect(self):
        return _dialect(self)


@cache
def _dialect(column):
    if (column.format, column.wire) == ("json", "connect"):
        return Connect(column.variant)
    return _plain_dialect(column.format)


@cache
def _plain_dialect(format):
    return {"avro": Avro, "json": Json, "protobuf": Protobuf}[format]()


COLUMNS = [
    Column(format, wire, variant)
    for format in FORMATS
    for wire in WIRES
    for variant in ("", *VARIANTS.get(wire, ()))
    if (format, wire) not in REFUSED
]


class Registry:
    """Answers as Confluent's, Apicurio's and Glue's registries do, from one list."""

    def __init__(self):
        self.schemas = []
        self.recent = []  # the values and headers that have been relayed

    def register(self, format, text) -> int:
        if (format, text) not in self.schemas:
            self.schemas.append((format, text))
        return self.schemas.index((format, text)) + 1

    def fetch(self, ref, *_):
        number = ref if isinstance(ref, int) else UUID(ref).int
        format, text = self.schemas[number - 1]
        return RegisteredSchema(text, format.upper(), id=number)

    def fetch_apicurio(self, ref):
        return self.fetch(int(str(ref).removeprefix("content-")))

    def lookup(self, _subject, schema):
        return SimpleNamespace(id=self.register(schema.kind.lower(), schema.text))

    def versions(self, _subject):
        return {number: self.fetch(number) for number in range(1, len(self.schemas) + 1)}


class Serde:
    """Writes and reads the values, or the keys, of one column."""

    def __init__(self, column, registry, part="value"):
        self._column, self._registry, self._part = column, registry, part

    def write(self, types, shape, value):
        """The bytes, and the headers that go with them."""
        prefix, lead_in, headers = self._framing(types, shape)
        body = lead_in + self._column.dialect.write(types, shape, value)
        if self._column.variant == "zlib":
            return b"\3\5" + prefix[2:] + zlib.compress(body), headers
        return prefix + body, headers

    def read(self, types, shape, data, headers):
        """Fails unless the record names that very schema, in one of its wire's forms."""
        prefix, lead_in, own = self._framing(types, shape)
        if not set(own) <= set(headers):
            plain = Serde(Column(self._column.format, self._column.wire), self._registry)
            return plain.read(types, shape, data, headers)
        if self._column.wire == "glue" and data[1] == 5:
            data = b"\3\0" + data[2:18] + zlib.decompress(data[18:])
        assert data.startswith(prefix + lead_in)
        return self._column.dialect.read(types, shape, data[len(prefix + lead_in) :])

    def _framing(self, types, shape):
        """What names the schema, what names a Protobuf message, and the headers."""
        column, part = self._column, self._part
        text, in_header = column.dialect.schema(types), column.variant == "header"
        number = self._registry.register(column.format, text)
        lead_in = self._lead_in(types, shape) if column.format == "protobuf" else b""
        match column.wire:
            case "confluent":
                prefix = b"\0" + number.to_bytes(4)
                if in_header:
                    guid = b"\1" + UUID(int=number).bytes
                    return b"", b"", [(f"__{part}_schema_id", guid + lead_in)]
            case "apicurio" | "apicurio3":
                is_third = column.wire == "apicurio3"
                prefix = b"\0" + number.to_bytes(4 if is_third else 8)
                if in_header:
                    kind = "contentId" if is_third else "globalId"
                    headers = [(f"apicurio.{part}.{kind}", number.to_bytes(8))]
                    name = "apicurio.protobuf.type" + ".key" * (part == "key")
                    headers += [(name, shape.name.encode())] * bool(lead_in)
                    return b"", lead_in * is_third, headers
            case "glue":
                prefix = b"\3\0" + UUID(int=number).bytes
            case "single_object":
                prefix = b"\xc3\1" + _fingerprint(text)
            case "bare" | "connect":
                prefix = b""
        return prefix, lead_in, []

    def _lead_in(self, types, shape):
        messages, name = self._column.dialect.messages(types), shape.name.encode()
        match self._column.wire:
            case "confluent":
                return bytes([2, 2 * messages.index(shape)] if messages[0] != shape else [0])
            case "apicurio" | "apicurio3":
                return bytes([len(name) + 2, 10, len(name)]) + name
            case "glue":
                entries = [
                    f"{one.name}.{field.title()}Entry"
                    for one in messages
                    for field, of in one.fields
                    if isinstance(of, Map)
                ]
                return bytes(
                    [sorted([*(one.name for one in messages), *entries]).index(shape.name)]
                )
        return b""


@cache
def _fingerprint(text):
    canonical = fastavro.schema.to_parsing_canonical_form(json.loads(text))
    return bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))
