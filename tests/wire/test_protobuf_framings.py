"""How Apicurio's and Glue's framings name a Protobuf message, and what else they could hold."""

import random
import zlib
from uuid import UUID

import pytest

from enforcer.errors import EnforcerError
from enforcer.formats import format_named
from enforcer.wire.base import Frame, Misframed
from tests.support.formats import contract_of, judge_of, obj, proto
from tests.support.judging import rules

SCHEMA = proto(
    "message Zed { int32 n = 1; string email = 2; }\n"
    "message Abe { map<string, string> tags = 1; message Inner { int32 n = 1; } }"
)
VERSION = UUID(int=7)
ID, SHORT_ID, GLUE = b"\0" + (7).to_bytes(8), b"\0" + (7).to_bytes(4), b"\3\0" + VERSION.bytes
ZED, BAD = b"\5\n\3Zed", b"\x08\x09"
BY_ID, NAMED = ("apicurio.value.globalId", ID[1:]), ("apicurio.protobuf.type", b"Zed")


def judged(wire, value, headers=None, *, root="Zed", **fields):
    judge = judge_of("protobuf", SCHEMA, wire=wire, root=root, fields=fields or {"n": {"max": 5}})
    if isinstance(frame := judge.contract.format.wire.unframe(value, headers, "value"), Frame):
        judge.learn("value", frame.ref, (SCHEMA, ()))
    return judge.judge(value, None, headers, 0)


@pytest.mark.parametrize(
    ("wire", "value", "headers", "rule"),
    [
        ("apicurio", ID + ZED + BAD, None, "n:max"),
        ("apicurio", ID + ZED + BAD, [(NAMED[0], b"Abe")], "n:max"),
        ("apicurio", BAD, [BY_ID, (NAMED[0], b"Abe"), NAMED], "n:max"),
        ("apicurio", BAD, [BY_ID], "wire.framing"),
        ("apicurio", BAD, [BY_ID, (NAMED[0], b"\xff")], "wire.framing"),
        ("apicurio", BAD, [BY_ID, (NAMED[0], b"Gone")], "schema.invalid"),
        ("apicurio", ID + BAD, None, "wire.framing"),
        ("apicurio", ID + ZED[:-1], None, "wire.framing"),
        # A second name in the prefix would be the one that a consumer takes.
        ("apicurio", ID + b"\n\n\3Zed\n\3Abe" + BAD, None, "wire.framing"),
        ("apicurio3", SHORT_ID + ZED + BAD, None, "n:max"),
        ("apicurio3", ZED + BAD, [BY_ID, (NAMED[0], b"Abe")], "n:max"),
        ("apicurio3", BAD, [BY_ID, NAMED], "wire.framing"),
        # Abe, Abe.Inner, Abe.TagsEntry, Zed.
        ("glue", GLUE + b"\3" + BAD, None, "n:max"),
        ("glue", GLUE + b"\4" + BAD, None, "schema.invalid"),
        ("glue", GLUE, None, "wire.framing"),
        ("glue", GLUE + b"\xff\xff\xff\1", None, "wire.framing"),
        ("glue", b"\3\5" + VERSION.bytes + zlib.compress(b""), None, "wire.framing"),
    ],
)
def test_the_message_is_the_one_that_a_consumer_would_read(wire, value, headers, rule):
    assert rules(judged(wire, value, headers)) == [rule]


@pytest.mark.parametrize(
    ("wire", "prefix"), [("apicurio", ID + b"\7\n\5Inner"), ("glue", GLUE + b"\1")]
)
def test_a_nested_message(wire, prefix):
    assert rules(judged(wire, prefix + BAD, root="shop.Abe.Inner")) == ["n:max"]


def test_a_masked_record_leaves_uncompressed_with_its_index():
    value = b"\3\5" + VERSION.bytes + zlib.compress(b"\3\x12\3ann")
    assert judged("glue", value, email={"mask": "redact"}).value == GLUE + b"\3\x12\n[redacted]"


@pytest.mark.parametrize(
    ("wire", "value", "other"),
    [
        ("confluent", SHORT_ID + ZED + BAD, "apicurio3"),
        ("apicurio", SHORT_ID + ZED + BAD, "apicurio3"),
        ("apicurio3", ID + ZED + BAD, "apicurio"),
    ],
)
def test_another_framing_is_named(wire, value, other):
    [violation] = judged(wire, value).violations
    assert violation.observed.endswith(f"looks like `wire: {other}`")


@pytest.mark.parametrize("wire", ["apicurio", "apicurio3", "glue"])
def test_a_frame_follows_from_its_prefix_and_never_raises(wire):
    framing, chance, framed = format_named("protobuf", wire).wire, random.Random(wire), 0
    whole = {"apicurio": ID + ZED, "apicurio3": SHORT_ID + ZED, "glue": GLUE + b"\x81\1"}[wire]
    for _ in range(2000):
        data = bytearray(whole + BAD)
        data[chance.randrange(len(data))] = chance.randrange(256)
        data = bytes(data[: chance.randrange(len(data) * 2)])
        if not isinstance(frame := framing.unframe(data, None, "value"), Misframed):
            framed += 1
            assert framing.unframe(data[: frame.start] + b"else", None, "value") == frame
    assert framed


@pytest.mark.parametrize(
    ("format", "schema", "wire"),
    [
        ("protobuf", SCHEMA, "single_object"),
        ("protobuf", SCHEMA, "connect"),
        ("json", obj(n="integer"), "single_object"),
    ],
)
def test_a_pair_that_cannot_work_does_not_load(format, schema, wire):
    with pytest.raises(EnforcerError, match=f"not ({wire}|{format})"):
        contract_of(format, schema, wire=wire)
