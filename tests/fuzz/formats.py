"""The targets for JSON and Protobuf: their records, and the schemas that a registry may hold."""

import base64
import functools
import json

from enforcer.formats import format_named
from enforcer.formats.base import SchemaError
from enforcer.wire.base import Rooted
from tests.support import formats, generated, generated_json, orders
from tests.support.judging import NOW

SEPARATOR = b"\xfe\xfe"
ORDER = orders.orders(1, now_ms=NOW)[0] | {"shipped_at": NOW}
CLAUSES = {
    "on_violation": "warn",
    "unlisted_fields": "remove",
    "fields": {
        "email": {"format": "email", "mask": "hash"},
        "total": {"min": 0.01},
        "placed_at": {"max_age": "1h"},
        "lines.*.quantity": {"min": 1},
        "lines.*.sku": {"pattern": "^SKU-[0-9]+$", "mask": "redact"},
        "tags.*": {"in": ["web"]},
    },
    "rules": {
        "times": {"check": "shipped_at == null || shipped_at - placed_at < duration('1h')"},
        "free": {"check": "meta == null || meta.a[0] == 1 || next.total * 2.0 > total"},
    },
}
EXTRA = {"meta": {"a": [1, None, {"b": 1.5}]}, "next": formats.plain_order(ORDER)}


def _schema(format: str) -> str:
    text = formats.order_schema(format)
    if format == "json":
        return text.replace('"email": {', '"meta": {}, "next": {"$ref": "#"}, "email": {')
    more = "google.protobuf.Struct meta = 13; Order next = 14; map<int32, Line> by_id = 15;"
    text = text.replace("string email", f"{more} string email")
    return text.replace("import", 'import "google/protobuf/struct.proto"; import')


@functools.cache
def _judge(format: str):
    return formats.judge_of(format, _schema(format), **CLAUSES)


def _judged(format: str, data: bytes):
    judge = _judge(format)
    ruling = judge.judge(data, None, None, NOW)
    json.dumps(judge.show(data, None, None), allow_nan=False)
    if ruling.value is not None:
        assert judge.judge(ruling.value, None, None, NOW).readable
    scanner = judge.writers.framing.find(data, None).scanner
    assert (scanner.scan(generated.unterminated(data), 0, NOW) >= 0) == ruling.readable
    return {one.rule for one in ruling.violations}


def json_record(data: bytes) -> None:
    """The standard library must agree on what is JSON."""
    broken = _judged("json", data)
    if "json.limit" not in broken:
        assert ("json.malformed" in broken) == (
            generated_json.parsed(data) is generated_json.NO_JSON
        )


def protobuf_record(data: bytes) -> None:
    _judged("protobuf", data)
    format_named("protobuf", "confluent").wire.unframe(b"\0\0\0\0\1" + data, None, "value")


def _as_writer(format: str, text: str, body: bytes, ref) -> None:
    judge = _registry_judge(format)
    own = judge.contract.format
    try:
        document = own.document(text)
    except SchemaError:
        return
    judge.learn("value", ref, (document, ()))
    judge.judge(formats.prefix(format, 1) + body, None, None, NOW)
    judge.show(formats.prefix(format, 1) + body, None, None)


@functools.cache
def _registry_judge(format: str):
    return formats.judge_of(format, _schema(format), wire="confluent", **CLAUSES)


def json_schema(data: bytes) -> None:
    text, _, body = data.partition(SEPARATOR)
    _as_writer("json", text.decode(errors="replace"), body, 1)


def protobuf_schema(data: bytes) -> None:
    """As a descriptor, which is how Python's serializer registers one."""
    descriptor, _, body = data.partition(SEPARATOR)
    if descriptor:
        _as_writer("protobuf", base64.b64encode(descriptor).decode(), body, Rooted(1, (0,)))


def seeds(target: str) -> list[bytes]:
    value = formats.plain_order(ORDER) | EXTRA
    if target.startswith("json"):
        body, text = json.dumps(value).encode(), _schema("json")
        if target == "json_record":
            return [body, body.replace(b"1.5", b'-1.2345678901234567e-5, "c": "\\u00e9\\n"')]
        forks = {"$schema": formats.DRAFT_2020, "$id": "urn:a", "$defs": {"a": json.loads(text)}}
        forks |= {"oneOf": [{"$ref": "#/$defs/a"}, {"not": {"enum": [1]}, "allOf": [True]}]}
        texts = (json.dumps(one, separators=(",", ":")) for one in (json.loads(text), forks))
        return [one.encode() + SEPARATOR + body for one in texts]
    order = formats.message_class(_schema("protobuf"))
    body = formats.message(order, value | {"by_id": {"1": {}}}).SerializeToString(
        deterministic=True
    )
    descriptor = order.DESCRIPTOR.file.serialized_pb
    if target == "protobuf_record":
        return [body, formats.order_body("protobuf", ORDER)]
    return [descriptor + SEPARATOR + body]


TARGETS = {
    one.__name__: one for one in (json_record, protobuf_record, json_schema, protobuf_schema)
}
