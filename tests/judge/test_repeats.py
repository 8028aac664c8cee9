"""Masked values that a record repeats in a header, in its key or in another field."""

import hmac
import json
import random
import struct
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from enforcer.judge.judge import ContractJudge
from enforcer.judge.repeats.other_fields import OtherFields
from enforcer.judge.repeats.screening import suspects
from enforcer.judge.repeats.spellings import Speller
from enforcer.judge.validation import load_checked_contract
from tests.support import formats
from tests.support.formats import contract_of, obj
from tests.support.judging import NOW, Court, array, encode, logical, map_of, record, rules

CASES = Path(__file__).parents[1] / "cases/cdc"
SECRET = b"a secret of some length"
EMAIL = "zoë@example.com"
FORMATS = ["avro", "json", "protobuf"]
AVRO = record(email="string", note="string")
PROTO = formats.proto("message R { string email = 1; string note = 2; }")
SCHEMAS = {"avro": AVRO, "json": obj(email="string", note="string"), "protobuf": PROTO}
DECIMAL = logical("bytes", "decimal", precision=12, scale=2)
MOMENT = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
ID = UUID("506865d8-6ca2-4438-be17-cb85c400505e")


def hashed(text):
    return hmac.new(SECRET, text.encode(), "sha256").hexdigest().encode()


def judge_of(format, mask="hash", **clauses):
    fields = {"email": {"mask": mask}, "note": {"min_length": 1, "action": "warn"}}
    contract = contract_of(format, SCHEMAS[format], fields=fields, **clauses)
    return ContractJudge(contract, mask_key=SECRET)


def body(format, **value):
    if format == "protobuf":
        return formats.message_class(PROTO, "shop.R")(**value).SerializeToString()
    return encode(AVRO, value) if format == "avro" else json.dumps(value).encode()


def case(name):
    [file] = (CASES / name).glob("contracts/*/contract.yaml")
    records = [
        (one["value"] and one["value"].encode(), one["key"].encode(), one["headers"])
        for one in map(json.loads, (CASES / name / "records.jsonl").read_text().splitlines())
    ]
    records = [(v, k, [(n, text.encode()) for n, text in pairs], NOW) for v, k, pairs in records]
    return lambda: ContractJudge(load_checked_contract(file), mask_key=SECRET), records


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("note", "action"), [("n", "forward"), ("", "warn")])
def test_every_header_that_repeats_the_value_is_masked(format, note, action):
    def headers(text):
        return [("a", text), ("b", None), ("a", b"\xff users/" + text + b"."), ("c", b"")]

    judge, value = judge_of(format), body(format, email=EMAIL, note=note)
    ruling = judge.judge(value, None, headers(EMAIL.encode()), NOW)
    assert (ruling.action, ruling.headers) == (action, headers(hashed(EMAIL)))
    assert hashed(EMAIL) in ruling.value
    assert judge.amend(ruling, [], None, NOW).headers == ruling.headers
    assert judge.judge(value, None, headers(b"other"), NOW).headers is None


@pytest.mark.parametrize(
    ("kind", "value", "sent", "published"),
    [
        ("string", "Ann", b"Ann, Anna, JoAnn, u_Ann", b"[redacted], Anna, JoAnn, u_[redacted]"),
        ("string", "Zo", "Zoë Zo".encode(), "Zoë [redacted]".encode()),
        ("string", "山田", "山田様".encode(), "[redacted]様".encode()),
        ("string", EMAIL, json.dumps(["\n" + EMAIL]).encode(), rb'["\n[redacted]"]'),
        ("string", 'a "b" c', rb'{"n":"a \"b\" c"}', b'{"n":"[redacted]"}'),
        ("string", EMAIL, b"to%20zo%C3%AB%40example.com", b"to%20%5Bredacted%5D"),
        ("string", "", b"a b", b"a b"),
        ("long", 4111, b"4111 41110 4.111e3", b"0 41110 0"),
        ("long", 4111, (4111).to_bytes(8), bytes(8)),
        ("long", 4438, str(ID).encode(), str(ID).encode()),
        ("long", 1, b"1 1.0", b"1 1.0"),
        (DECIMAL, Decimal("10.00"), b"10", b"10"),
        ("long", 42, b'{"x": 42, "max": 42}', b'{"x": 0, "max": 42}'),
        ("boolean", True, b"true x=true", b"true x=false"),
        ("double", 12345678.5, b"1.23456785E7", b"0"),
        ("float", 1234.56, b"1234.56", b"0"),
        ("bytes", b"\1\2\3\4", b"AQIDBA==", b"W3JlZGFjdGVkXQ=="),
        (DECIMAL, Decimal("1234.50"), b"1234.50 1234.5", b"0 0"),
        (logical("int", "date"), date(1984, 2, 3), b"1984-02-03 5146", b"1970-01-01 0"),
        (
            logical("long", "timestamp-micros"),
            MOMENT,
            b"2024-05-06T07:08:09.000Z",
            b"1970-01-01T00:00:00.000Z",
        ),
    ],
)
def test_spellings_and_whole_words(kind, value, sent, published):
    court = Court(record(x=kind), fields={"x": {"mask": "redact"}})
    for _ in range(2):  # a field's later values go through a quicker test first
        headers = court({"x": value}, None, [("h", sent)]).headers
        assert headers == (None if published == sent else [("h", published)])


def test_a_removed_value_leaves_nothing():
    card = record("Card", holder="string", pins=array("long"))
    court = Court(record(x=["null", card]), fields={"x": {"mask": "remove"}})
    sent = [("a", b"Ada L"), ("b", b'["Ada L",4111]'), ("__pins", b"7"), ("attempt", b"7")]
    assert court({"x": {"holder": "Ada L", "pins": [4111, 7]}}, None, sent).headers == [
        *(("a", None), ("b", b'["",null]'), ("__pins", None), ("attempt", b"7"))
    ]


def test_schema_id_headers_stay_intact_and_long_values_leave_names():
    court = Court(record(x=array("string")), fields={"x.*": {"mask": "redact"}})
    kept = [("apicurio.value.encoding", b"BINARY"), ("__key_schema_id", b"BINARY"), ("type", b"")]
    ruling = court({"x": ["BINARY", "type", EMAIL]}, None, [*kept, (f"to-{EMAIL}", b"BINARY")])
    assert ruling.headers == [*kept, ("to-[redacted]", b"[redacted]")]


def test_headers_too_many_to_search_are_never_published():
    addresses = [f"u{n}@example.com" for n in range(400)]
    headers = [("to", one.encode()) for one in addresses]
    fields = {"x.*": {"mask": "redact", "format": "email"}}
    court = Court(record(x=array("string")), fields=fields, on_violation="warn")
    for ruling in court({"x": addresses}, None, headers), court.judge.judge(None, b"7", headers, 0):
        assert (ruling.action, rules(ruling)) == ("quarantine", ["avro.limit"])


def test_protobufs_well_known_types():
    text = formats.proto(
        "message R { google.protobuf.Timestamp at = 1; google.protobuf.StringValue name = 2; }",
        *("google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"),
    )
    fields = {"at": {"mask": "remove"}, "name": {"mask": "remove"}}
    sent = {"at": "2024-05-06T07:08:09Z", "name": "Ada L"}
    value = formats.message(formats.message_class(text, "shop.R"), sent).SerializeToString()
    judge = formats.judge_of("protobuf", text, fields=fields)
    headers = [(name, one.encode()) for name, one in sent.items()]
    assert judge.judge(value, None, headers, NOW).headers == [("at", None), ("name", None)]
    assert rules(judge.judge(value, sent["at"].encode(), None, NOW)) == ["key.exposes"]


def test_an_outbox_column():
    new_judge, [placed, *_] = case("outbox-superseded")
    *others, (name, address) = placed[2]
    assert new_judge().judge(*placed).headers == [*others, (name, hashed(address.decode()))]


@pytest.mark.parametrize(
    ("schema", "value", "key", "exposed"),
    [
        ("number", "123456", b"123456", True),
        ("number", "123456.0", b'{"x":123456}', True),
        ("number", "1234.50", b"a/1234.5", True),
        ("number", "1.2345e3", b"1234.500", True),
        ("number", "1234.5", struct.pack(">d", 1234.5), True),
        ("number", "1234.5", b"91234.56", False),
        ("number", "1e300", b"1", False),
        ("number", "12", b"12", False),
        ("integer", "9" * 30, b"9" * 30, True),
        (
            {"type": "string", "format": "date-time"},
            '"2024-05-06T09:08:09+02:00"',
            b"2024-05-06T07:08:09Z",
            True,
        ),
    ],
)
def test_json_values_in_a_key(schema, value, key, exposed):
    judge = formats.judge_of("json", obj(x=schema), fields={"x": {"mask": "redact"}})
    ruling = judge.judge(f'{{"x": {value}}}'.encode(), key, None, NOW)
    assert rules(ruling) == ["key.exposes"] * exposed


@pytest.mark.parametrize(
    ("kind", "value", "spelled"),
    [
        (DECIMAL, Decimal("987654.30"), b"987654.3"),
        ("double", 1234.5, b"1234.5"),
        ("float", 1234.56, b"1234.56"),
        (logical("int", "date"), date(1984, 2, 3), b"1984-02-03"),
        (logical("long", "timestamp-millis"), MOMENT, b"2024-05-06T07:08:09Z"),
    ],
)
def test_avro_values_in_a_key(kind, value, spelled):
    court = Court(record(x=kind), fields={"x": {"mask": "redact"}})
    assert rules(court({"x": value}, spelled)) == ["key.exposes"]
    assert rules(court({"x": value}, b"order-17")) == []
    if not isinstance(value, date) or isinstance(value, datetime):  # a date takes only two bytes
        assert rules(court({"x": value}, b"\0\0\0\0\2" + encode(kind, value))) == ["key.exposes"]


def test_a_small_amount_is_not_taken_for_an_id():
    court = Court(record(x=DECIMAL), fields={"x": {"mask": "redact"}})
    assert rules(court({"x": Decimal("10.00")}, b"order-10")) == []


@pytest.mark.parametrize(
    "kind",
    [
        *("string", "long", "double", "float", DECIMAL, logical("int", "date")),
        *(logical("long", "timestamp-millis"), logical("long", "timestamp-nanos")),
    ],
    ids=str,
)
def test_the_quick_test_rules_out_no_spelling(kind):
    schema = Court(record(x=kind)).judge.contract.schema.parsed
    speller, place, rng = Speller(schema), (schema.fields[0], 0), random.Random(1)
    for _ in range(300):
        value = rng.randint(-(10 ** (digits := rng.randint(1, 18))), 10**digits)
        if kind == "string":
            value = "".join(rng.choices('ab /@"<ë\n', k=digits))
        elif kind in ("double", "float"):
            value = struct.unpack("f", struct.pack("f", value / 10 ** rng.randint(0, 6)))[0]
        hidden = [(place, value, None)]
        [spellings] = speller.of(hidden[0])
        numerals = [] if spellings.number is None else [f"{spellings.number:e}"]
        texts = [text.encode() for text in (*spellings.texts, *numerals)]
        for data in (*texts, *spellings.packed, *spellings.encoded):
            assert suspects(speller.units, data, hidden), (value, data)
    assert not suspects(speller.units, b"a-key", [(place, "abc" if kind == "string" else 7, None)])


def test_a_mask_reaches_the_key_from_any_number_of_paths():
    person = record("P", name="string")
    schema = record(p0=["null", person], **{f"p{n}": ["null", "P"] for n in range(1, 250)})
    court = Court(schema, fields={"p0.name": {"mask": "redact"}})
    for n in (0, 125, 249):
        value = {f"p{i}": {"name": "Ada L"} if i == n else None for i in range(250)}
        assert rules(court(value, b"Ada L")) == ["key.exposes"]


def test_debeziums_tombstone_is_refused_by_a_judge_that_never_saw_its_record():
    new_judge, records = case("delete-after-tombstone")
    assert records[-1][0] is None
    assert [rules(new_judge().judge(*one)) for one in records] == [["key.exposes"]] * len(records)


@pytest.mark.parametrize(
    ("key", "exposed"),
    [
        (b'{"Email": "ada"}', True),
        (b'\0\0\0\0{{"email": "ada"}', True),
        (b'{"schema": {}, "payload": {"email": "ada"}}', True),
        (b"Struct{list=news,email=ada}", True),
        (b"news/" + EMAIL.encode(), True),
        (b'{"id": 7, "email": null}', False),
        (b'{"id": "email"}', False),
        (b"{", False),
        (b"email", False),
        (str(ID).encode(), False),
        (bytes(8), False),
    ],
)
def test_what_a_tombstones_key_shows_by_itself(key, exposed):
    assert rules(judge_of("json").judge(None, key, None, NOW)) == ["key.exposes"] * exposed


def test_an_address_that_the_contract_declares_as_its_key_can_be_deleted():
    judge = judge_of("json", key={"format": "string", "equals": "note"})
    assert judge.judge(None, b"list@example.com", None, NOW).action == "forward"


def test_a_tombstones_headers():
    sent = [("__email", b"ada"), ("actor", f"by {EMAIL}.".encode()), ("__op", b"d"), ("n", None)]
    ruling = judge_of("avro").judge(None, b"7", sent, NOW)
    assert ruling.action == "forward"
    assert ruling.headers == [
        *(("__email", hashed("ada")), ("actor", b"by " + hashed(EMAIL) + b"."), *sent[2:])
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_value_in_another_field_is_found(format):
    others = OtherFields(judge_of(format))
    repeating = body(format, email=EMAIL, note=f"write to {EMAIL}")
    assert others.find(repeating, None) == {("note", "email")}
    assert others.find(body(format, email=EMAIL, note="nothing"), None) == set()


def test_a_maps_key_is_searched_and_never_named():
    court = Court(record(x="string", seen=map_of("string")), fields={"x": {"mask": "redact"}})
    value = court.framed({"x": EMAIL, "seen": {EMAIL: "yes"}})
    assert OtherFields(court.judge).find(value, None) == {("seen.*", "x")}
