"""Keys as Kafka's number serializers write them, and masked values that a key would expose."""

import json

import pytest
from confluent_kafka.serialization import IntegerSerializer

from tests.support.judging import NOW, PREFIX, Court, array, encode, record, rules

EMAIL = "zoë@example.com"
ROW = record("Row", email="string", list="string")
ENVELOPE = record(before=["null", ROW], after=["null", "Row"])
KEY = record("Key", email="string", list="string")
MEMBER = {"email": EMAIL, "list": "news"}
MASKED = {"fields": {"after.email": {"mask": "hash"}}, "mask_key": "secret"}


@pytest.mark.parametrize(
    ("format", "key", "broken"),
    [
        ("int", IntegerSerializer()(-7), []),
        ("long", (-7).to_bytes(8, "big", signed=True), []),
        ("long", (7).to_bytes(8, "big"), ["key.equals"]),
        ("long", IntegerSerializer()(-7), ["key.format"]),
        ("int", b"-7", ["key.format"]),
        ("int", None, ["key.missing"]),
    ],
)
@pytest.mark.parametrize(("kind", "value"), [("long", -7), ("string", "-7")])
def test_number_keys(format, key, broken, kind, value):
    court = Court(record(id=kind), key={"format": format, "equals": "id"})
    assert rules(court({"id": value}, key)) == broken


@pytest.mark.parametrize("side", ["after", "before"])
@pytest.mark.parametrize(
    "key",
    [PREFIX + encode(KEY, MEMBER), f"news/{EMAIL}".encode(), json.dumps(MEMBER).encode()],
    ids=["avro", "text", "json"],
)
def test_a_masked_value_never_leaves_in_the_key(side, key):
    court = Court(ENVELOPE, on_violation="warn", **MASKED)
    change = {"before": None, "after": None, side: MEMBER}
    ruling = court(change, key)
    assert (ruling.action, rules(ruling)) == ("quarantine", ["key.exposes"])
    assert ruling.violations[0].path == f"{side}.email"
    assert "example.com" not in repr(ruling.violations)
    assert court(change, b"news/17").action == "forward"


def test_a_tombstone_is_known_by_the_keys_schema():
    judge = Court(ENVELOPE, key_schema=KEY, **MASKED).judge
    judge.learn("key", 1, (KEY, []))
    assert rules(judge.judge(None, PREFIX + encode(KEY, MEMBER), None, NOW)) == ["key.exposes"]


def test_a_waiver_publishes_the_key_and_still_masks_the_value():
    waiver = {"rule": "key.exposes", "until": "2026-10-01", "by": "team-a", "why": "partitions"}
    court = Court(ENVELOPE, waivers=[waiver], **MASKED)
    ruling = court({"before": None, "after": MEMBER}, EMAIL.encode())
    assert (ruling.action, EMAIL.encode() in ruling.value) == ("warn", False)


@pytest.mark.parametrize(
    ("kind", "value", "key", "exposed"),
    [
        ("string", "abc", b"abc", False),
        ("string", "abcd", b"-abcd-", True),
        ("bytes", b"\1\2\3\4", b"\0\1\2\3\4", True),
        ("long", 4111, b"card:4111", True),
        ("long", 4111, b"e4111f", False),
        ("long", 4111, (4111).to_bytes(8, "big"), True),
        ("long", 2**40, PREFIX + encode("long", 2**40), True),
        (array("string"), ["a", "secret"], b"secret", True),
        (record("Card", number="string"), {"number": "4111-1"}, b"4111-1", True),
        ("string", None, b"None", False),
    ],
)
def test_what_counts_as_holding_a_value(kind, value, key, exposed):
    court = Court(record(x=["null", kind]), fields={"x": {"mask": "remove"}})
    assert rules(court({"x": value}, key)) == ["key.exposes"] * exposed
