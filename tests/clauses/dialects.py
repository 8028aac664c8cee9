"""Each format's schemas and bytes, from fastavro, `json` and the protobuf library alone.

`types` are a schema's top-level records. Several are event types.
"""

import base64
import json
import zlib
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache

import fastavro

from tests.clauses.shapes import (
    BACKTRACKING,
    SCALE,
    SYMBOLS,
    JsonText,
    List,
    Map,
    Maybe,
    Packed,
    Rec,
    converted,
    from_text,
    records_in,
    to_text,
)
from tests.support import formats, judging

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _unscaled(number: Decimal) -> bytes:
    whole = int(number.scaleb(SCALE))
    return whole.to_bytes(whole.bit_length() // 8 + 1, signed=True)


def _scaled(data: bytes, scale=SCALE) -> Decimal:
    return Decimal(int.from_bytes(data, signed=True)).scaleb(-scale)


def _plain(shape, value, spellings):
    return spellings.get("text" if isinstance(shape, JsonText) else shape, lambda same: same)(value)


class Avro:
    suffix = ".avsc"

    def schema(self, types) -> str:
        seen = set()
        each = [self._type(one, seen) for one in types]
        return json.dumps(each if len(each) > 1 else each[0])

    def native(self, shape, value):
        return converted(shape, value, lambda *leaf: _plain(*leaf, {"text": to_text}))

    def write(self, types, shape, value) -> bytes:
        datum = self.native(shape, value)
        return judging.encode(self._parsed(types), (shape.name, datum) if types[1:] else datum)

    def read(self, types, shape, body):
        datum = judging.decode(self._parsed(types), body)
        return converted(
            shape, datum, lambda *leaf: _plain(*leaf, {"text": from_text, "uuid": str})
        )

    @cache  # noqa: B019
    def _parsed(self, types):
        return fastavro.parse_schema(json.loads(self.schema(types)))

    def _type(self, shape, seen):
        if (name := "Status" if shape == "enum" else getattr(shape, "name", None)) in seen:
            return name
        seen.update(filter(None, [name]))
        match shape:
            case Maybe(of):
                return ["null", self._type(of, seen)]
            case List(of):
                return judging.array(self._type(of, seen))
            case Map(of):
                return judging.map_of(self._type(of, seen))
            case Rec(name, fields):
                spelled = {
                    field: (self._type(of, seen), {"default": None} if type(of) is Maybe else {})
                    for field, of in fields
                }
                return judging.record(name, **spelled)
            case JsonText() | Packed():
                return "string"
        return {
            "enum": {"type": "enum", "name": "Status", "symbols": SYMBOLS},
            "timestamp": judging.logical("long", "timestamp-millis"),
            "date": judging.logical("int", "date"),
            "uuid": judging.logical("string", "uuid"),
            "decimal": judging.logical("bytes", "decimal", precision=9, scale=SCALE),
        }.get(shape, shape)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Json:
    """As pydantic and its like write it."""

    suffix = ".json"

    def __init__(self):
        self.writing = {"text": to_text, "bytes": _base64, "decimal": float}
        self.writing |= {"timestamp": datetime.isoformat, "date": date.isoformat}
        self.reading = {"text": from_text, "bytes": base64.b64decode}
        self.reading |= {"timestamp": datetime.fromisoformat, "date": date.fromisoformat}
        self.reading["decimal"] = lambda number: Decimal(str(number))

    def schema(self, types) -> str:
        inner = [one for top in types for one in records_in(top)[:-1]]
        each = [self._object(one) for one in types]
        top = {"oneOf": each} if len(each) > 1 else each[0]
        definitions = {one.name: self._object(one) for one in inner}
        return json.dumps(top | ({"definitions": definitions} if inner else {}))

    def native(self, shape, value):
        return converted(shape, value, lambda *leaf: _plain(*leaf, self.writing))

    def write(self, types, shape, value) -> bytes:
        return json.dumps(self.native(shape, value)).encode()

    def read(self, types, shape, body):
        return self._neutral(shape, json.loads(body))

    def _neutral(self, shape, document):
        return converted(shape, document, lambda *leaf: _plain(*leaf, self.reading))

    def _object(self, record):
        required = [name for name, of in record.fields if type(of) is not Maybe]
        properties = {name: self._type(of) for name, of in record.fields}
        return formats.obj(*required, closed=record.closed, **properties) | {"title": record.name}

    def _type(self, shape):
        match shape:
            case Maybe(Rec() | "enum" as of):
                return {"oneOf": [{"type": "null"}, self._type(of)]}
            case Maybe(of):
                own = self._type(of)
                kinds = own["type"] if isinstance(own["type"], list) else [own["type"]]
                return own | {"type": [*kinds, "null"]}
            case List(of):
                return {"type": "array", "items": self._type(of)}
            case Map(of):
                return {"type": "object", "additionalProperties": self._type(of)}
            case Rec(name):
                return {"$ref": f"#/definitions/{name}"}
            case JsonText() | Packed():
                return {"type": "string"}
        return self._plain_type(shape)

    def _plain_type(self, shape):
        return {
            **{name: {"type": "integer"} for name in ("int", "long")},
            **{name: {"type": "number"} for name in ("float", "double", "decimal")},
            "bytes": {"type": "string", "contentEncoding": "base64"},
            "enum": {"type": "string", "enum": SYMBOLS},
            "timestamp": {"type": "string", "format": "date-time"},
            "date": {"type": "string", "format": "date"},
            "uuid": {"type": "string", "format": "uuid"},
            BACKTRACKING: {"type": "string", "pattern": "^(?=(a+)+b)"},
        }.get(shape, {"type": shape})


_DATA = "org.apache.kafka.connect.data."
_CONNECT_TYPES = {
    BACKTRACKING: {"type": "string"},
    "uuid": {"type": "string", "name": "io.debezium.data.Uuid", "version": 1},
    "int": {"type": "int32"},
    "long": {"type": "int64"},
    "timestamp": {"type": "int64", "name": f"{_DATA}Timestamp", "version": 1},
    "date": {"type": "int32", "name": f"{_DATA}Date", "version": 1},
    "decimal": {"type": "bytes", "name": f"{_DATA}Decimal", "parameters": {"scale": str(SCALE)}},
    "enum": {
        "type": "string",
        "name": "io.debezium.data.Enum",
        "parameters": {"allowed": ",".join(SYMBOLS)},
    },
}
_JSON_TYPES = {"int32": "integer", "int64": "integer", "float": "number", "double": "number"}
_WIDTHS = {"float": "float32", "double": "float64"}


class Connect(Json):
    """As Connect's JsonConverter writes it, under a JSON Schema with the marks that `init` sets."""

    def __init__(self, variant):
        super().__init__()
        self._variant = variant
        self.writing["timestamp"] = lambda at: (at - EPOCH) // timedelta(milliseconds=1)
        self.reading["timestamp"] = lambda count: EPOCH + timedelta(milliseconds=count)
        self.writing["date"] = lambda day: (day - EPOCH.date()).days
        self.reading["date"] = lambda count: EPOCH.date() + timedelta(days=count)
        if variant != "numeric":
            self.writing["decimal"] = lambda number: _base64(_unscaled(number))
        # The converter reads either spelling, whichever it is set to write.
        self.reading["decimal"] = lambda one: (
            _scaled(base64.b64decode(one)) if isinstance(one, str) else Decimal(str(one))
        )

    def write(self, types, shape, value) -> bytes:
        schema = None if self._variant == "null" else self._stated(shape)
        parts = [("schema", schema), ("payload", self.native(shape, value))]
        ordered = reversed(parts) if self._variant == "numeric" else parts
        return json.dumps(dict(ordered), separators=(",", ":")).encode()

    def read(self, types, shape, body):
        envelope = json.loads(body)
        assert envelope.keys() == {"schema", "payload"}
        assert (envelope["schema"] is None) == (self._variant == "null")
        _assert_converts(envelope["schema"] or {"optional": True}, envelope["payload"])
        return self._neutral(shape, envelope["payload"])

    def _stated(self, shape):
        match shape:
            case Maybe(of):
                return self._stated(of) | {"optional": True}
            case List(of):
                own = {"type": "array", "items": self._stated(of)}
            case Map(of):
                own = {"type": "map", "keys": self._stated("string"), "values": self._stated(of)}
            case Rec(name, fields):
                members = [self._stated(of) | {"field": field} for field, of in fields]
                own = {"type": "struct", "fields": members, "name": name}
            case JsonText():
                own = {"type": "string", "name": "io.debezium.data.Json", "version": 1}
            case _:
                own = _CONNECT_TYPES.get(shape, {"type": shape})
        return own | {"optional": False}

    def _object(self, record):
        return super()._object(record) | {"connect.type": "struct"}

    def _type(self, shape):
        marks = {Map: {"connect.type": "map"}, JsonText: {"title": "io.debezium.data.Json"}}
        return super()._type(shape) | marks.get(type(shape), {})

    def _plain_type(self, shape):
        if shape == BACKTRACKING:
            return super()._plain_type(shape)
        stated = self._stated(shape)
        kind = stated["type"]
        own = {"type": {**_JSON_TYPES, "bytes": "string"}.get(kind, kind)}
        if kind not in ("string", "boolean"):
            own["connect.type"] = _WIDTHS.get(kind, kind)
        if shape == "decimal":
            own["type"] = ["string", "number"]
        names = {"name": "title", "parameters": "connect.parameters"}
        return own | {ours: stated[theirs] for theirs, ours in names.items() if theirs in stated}


def _assert_converts(stated, payload):
    """JsonConverter refuses a null that the envelope's schema doesn't allow."""
    assert payload is not None or stated["optional"]
    for field in stated.get("fields", ()) if payload else ():
        _assert_converts(field, payload.get(field["field"]))


_IMPORTS = {
    "google/type/date.proto": """syntax = "proto3"; package google.type;
        message Date { int32 year = 1; int32 month = 2; int32 day = 3; }""",
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}
_PROTO_TYPES = {
    "int": "int32",
    "long": "int64",
    "boolean": "bool",
    "enum": "Status",
    "uuid": "string",
    "timestamp": "google.protobuf.Timestamp",
    "date": "google.type.Date",
    "decimal": "confluent.type.Decimal",
}


def _number(name):
    """The same in every version of a schema."""
    return zlib.crc32(name.encode()) % 9999


class Protobuf:
    suffix = ".proto"

    @cache  # noqa: B019
    def schema(self, types) -> str:
        messages = "\n".join(map(self._message, self.messages(types)))
        symbols = " ".join(f"{name} = {number};" for number, name in enumerate(SYMBOLS))
        imports = ["google/protobuf/any.proto", "google/protobuf/timestamp.proto", *_IMPORTS]
        syntax = "proto2" if types[0].proto2 else "proto3"
        return formats.proto(f"{messages}\nenum Status {{ {symbols} }}", *imports, syntax=syntax)

    def messages(self, types) -> list[Rec]:
        """In the file's order, so a top-level type is seldom the first."""
        return list(dict.fromkeys(one for top in types for one in records_in(top)))

    def native(self, shape, value, types=None):
        spellings = {
            "text": to_text,
            "timestamp": lambda at: {"seconds": int(at.timestamp())},
            "date": lambda day: {"year": day.year, "month": day.month, "day": day.day},
            "decimal": lambda number: {"value": _unscaled(number), "scale": SCALE},
        }
        types = types or (shape,)

        def spelled(of, one):
            if not isinstance(of, Packed):
                return _plain(of, one, spellings)
            url = f"type.googleapis.com/shop.{of.of.name}"
            return {"type_url": url, "value": self.write(types, of.of, one)}

        return self._class(types, shape)(**converted(shape, value, spelled))

    def write(self, types, shape, value) -> bytes:
        return self.native(shape, value, types).SerializeToString()

    def read(self, types, shape, body):
        spellings = {
            "text": from_text,
            "enum": SYMBOLS.__getitem__,
            "timestamp": lambda at: at.ToDatetime(UTC),
            "date": lambda day: date(day.year, day.month, day.day),
            "decimal": lambda number: _scaled(number.value, number.scale),
        }

        def get(message, name):
            is_unset = message.DESCRIPTOR.fields_by_name[name].has_presence
            return None if is_unset and not message.HasField(name) else getattr(message, name)

        def meant(of, one):
            is_any = isinstance(of, Packed)
            return self.read(types, of.of, one.value) if is_any else _plain(of, one, spellings)

        return converted(shape, self._class(types, shape).FromString(body), meant, get)

    def _class(self, types, shape):
        return formats.message_class(self.schema(types), f"shop.{shape.name}", **_IMPORTS)

    def _message(self, record):
        lines = []
        for name, shape in record.fields:
            label = {Maybe: "optional", List: "repeated"}.get(type(shape))
            label = label or "required" * record.proto2
            lines.append(f"{label} {self._type(shape)} {name} = {_number(name)};")
        lines += [f'reserved {_number(name)}; reserved "{name}";' for name in record.dropped]
        return f"message {record.name} {{ {' '.join(lines)} }}"

    def _type(self, shape):
        match shape:
            case Maybe(of) | List(of):
                return self._type(of)
            case Map(of):
                return f"map<string, {self._type(of)}>"
            case Rec(name):
                return name
            case Packed():
                return "google.protobuf.Any"
            case JsonText():
                return "string"
        return _PROTO_TYPES.get(shape, shape)
