"""Mending goes through `Format` alone, so it holds for JSON and Protobuf too."""

import json
from decimal import Decimal

from enforcer.contract.loading import load_bundle
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.preview import Previewer

JSON_SCHEMA = {
    "title": "Order",
    "type": "object",
    "required": ["total"],
    "properties": {
        "total": {"type": "number"},
        "rate": {"type": "number"},
        "count": {"type": "integer"},
        "at": {"type": "string", "format": "date-time"},
        "note": {"type": ["string", "null"]},
        "coupon": {"type": "string"},
        "either": {"type": ["string", "integer"]},
        "extra": {},
        "lines": {
            "type": "array",
            "items": {"type": "object", "properties": {"n": {"type": "integer"}}},
        },
    },
}


def contract_of(format, file, text):
    document = {"enforcer": 1, "contract": "c", "version": "1.0.0", "owner": "us", "wire": "bare"}
    document |= {"topics": {"ingress": "c.in", "published": "c"}, "format": format, "schema": file}
    return load_bundle({"contract.yaml": json.dumps(document), file: text})


def letter_of(value):
    return DeadLetter(0, 0, 0, b"k", value, [], None, IngressPosition(0, 0, 1))


def mend(format, file, text, value, *settings):
    contract, letter = contract_of(format, file, text), letter_of(value)
    mender = Mender(None, None, contract, contract, settings)
    mended = mender.mend(letter)
    preview = Previewer(contract, contract, None, mender.assignments).compare(letter, mended)
    return mended.value, [change.path for change in preview.changes]


def mend_json(text, *settings):
    value, changed = mend("json", "s.json", json.dumps(JSON_SCHEMA), text.encode(), *settings)
    return json.loads(value, parse_float=Decimal), changed


def test_json_changes_only_where_it_is_set():
    text = """{"total": 1999, "rate": 0.10000000000000000001, "count": 12345678901234567890,
        "at": "2026-01-02T13:00:00.123456789+01:00", "note": null, "either": 4,
        "extra": {"a": [1, "b"]}, "lines": [{"n": 10}, {}]}"""
    result, changed = mend_json(text, "total=total / 100")
    assert result == json.loads(text, parse_float=Decimal) | {"total": Decimal("19.99")}
    assert changed == ["total"]


def test_json_keeps_an_undeclared_property():
    assert mend_json('{"total": 1, "unknown": 2}', "total=3")[0] == {"total": 3, "unknown": 2}


def test_json_that_breaks_its_schema_is_read_by_a_looser_one():
    loose = {"type": "object", "properties": {"total": {"type": "string"}}}
    source, target = (contract_of("json", "s.json", json.dumps(s)) for s in (loose, JSON_SCHEMA))
    letter = letter_of(b'{"total": "19.99"}')
    assert Mender(None, None, target, target, ()).mend(letter) == letter
    mended = Mender(None, None, source, target, ["total=decimal(total)"]).mend(letter)
    assert mended.value == b'{"total":19.99}'


def test_protobuf_changes_only_where_it_is_set():
    proto = """syntax = "proto3";
        import "google/protobuf/timestamp.proto";
        message Order {
          int64 cents = 1;
          optional string note = 2;
          google.protobuf.Timestamp at = 3;
          repeated Line lines = 4;
          oneof payer { string card = 5; int32 account = 6; }
          Status status = 7;
          message Line { uint32 n = 1; }
          enum Status { NEW = 0; PAID = 1; }
        }"""
    rest = b"\x1a\x04\x08\x05\x10\x07" + b"\x22\x02\x08\x03" + b"\x30\x00" + b"\x38\x01"
    result = mend("protobuf", "s.proto", proto, b"\x08\x64" + rest, "cents=cents / 10")
    assert result == (b"\x08\x0a" + rest, ["cents"])


def test_has_this_is_false_for_an_unset_proto3_scalar():
    proto, setting = 'syntax = "proto3"; message M { int32 n = 1; }', "n=has(this) ? this : 7"
    assert mend("protobuf", "s.proto", proto, b"", setting)[0] == b"\x08\x07"
    assert mend("protobuf", "s.proto", proto, b"\x08\x01", setting)[0] == b"\x08\x01"
