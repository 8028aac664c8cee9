import json
import random
import tracemalloc
from pathlib import Path

import pytest

from enforcer.engine.avro import LIMITS
from enforcer.engine.hooks import PathWatch, Shape
from enforcer.formats.avro.encoding import Encoder, encode_bytes
from enforcer.formats.avro.parse import parse_schema
from enforcer.formats.avro.scanning import build_scanner
from enforcer.schema.varint import encode_long
from tests.support import generated
from tests.support.judging import (
    Court,
    array,
    decode,
    encode,
    logical,
    map_of,
    record,
    rules,
)

CASES = Path(__file__).parents[1] / "cases" / "records.jsonl"
NODE = record("Node", next=["null", "Node"])


def decoder(document):
    schema, watch = parse_schema(document), PathWatch()
    watch.capture((), 0, Shape())
    return build_scanner(schema, schema, watch, 1)


@pytest.mark.parametrize(
    "case", [*map(json.loads, CASES.read_text().splitlines())], ids=lambda case: case["name"]
)
def test_labelled_records(case):
    ruling = Court(case["schema"]).body(bytes.fromhex(case["hex"]))
    assert [rule[:5] for rule in rules(ruling)] == ([] if case["valid"] else ["avro."])
    assert ruling.readable == case["valid"]


@pytest.mark.parametrize(
    ("kind", "body", "rule", "path"),
    [
        ("int", "0200", "avro.trailing_bytes", ""),
        ("int", "808080808000", "avro.malformed", "v"),
        (["null", "int"], "808080808000", "avro.malformed", "v"),
        (array(record("L", n="boolean")), "04000200", "avro.malformed", "v[1].n"),
        (map_of("boolean"), "02026b0200", "avro.malformed", 'v["k"]'),
        (array("int"), "ffffffffffffffffff0100", "avro.limit", "v"),
        (logical("bytes", "decimal", precision=4), "00", "avro.logical_type", "v"),
        (logical("bytes", "decimal", precision=20), "12" + "7f" * 9, "avro.logical_type", "v"),
        (logical("bytes", "decimal", precision=18), "10" + "80" * 8, "avro.logical_type", "v"),
        (logical("int", "time-millis"), encode_long(86_400_000).hex(), "avro.logical_type", "v"),
        (logical("string", "uuid"), "48" + "30" * 36, "avro.logical_type", "v"),
    ],
)
def test_a_fault_has_its_rule_and_path(kind, body, rule, path):
    (violation,) = Court(record(v=kind)).body(bytes.fromhex(body)).violations
    assert (violation.rule, violation.path) == (rule, path)


def test_each_character_of_a_uuid_is_checked():
    court = Court(record(v=logical("string", "uuid")))
    good = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1A2B3C4D"
    assert rules(court({"v": good})) == []
    for at in range(36):
        for wrong in "/:@G`g" + ("0" if good[at] == "-" else "-"):
            text = good[:at] + wrong + good[at + 1 :]
            assert rules(court.body(encode_bytes(text.encode()))) == ["avro.logical_type"]


def test_utf8_is_judged_as_python_judges_it():
    scanner, chance = decoder("string"), random.Random(1)
    edges = bytes.fromhex("007f808f909fa0bfc0c1c2dfe0e1ecedeeeff0f1f3f4f5ff")
    for _ in range(5000):
        data = bytes(chance.choices(edges, k=chance.randint(1, 4)))
        valid = data.decode(errors="ignore").encode() == data
        assert (scanner.scan(encode_bytes(data), 0, 0) == 0) == valid, data


def test_a_stray_byte_is_found_anywhere_in_a_text_and_not_beside_it():
    scanner = decoder(record(text="string", after="bytes"))
    for size in range(26):
        for after in (b"", b"\xff" * 6, b"\xff" * 7, b"\xff" * 70):
            assert scanner.scan(encode_bytes(b"a" * size) + encode_bytes(after), 0, 0) == 0
            for at in range(size):
                text = b"a" * at + b"\x80" + b"a" * (size - at - 1)
                assert scanner.scan(encode_bytes(text) + encode_bytes(after), 0, 0) == -1


def test_bytes_that_the_reader_takes_for_text_must_be_text():
    court = Court(record(v="string"), writer=record(v="bytes"))
    assert rules(court({"v": b"ok"})) == []
    assert rules(court({"v": b"\xff"})) == ["avro.malformed"]


def test_depth_is_limited():
    court = Court(NODE, rules={"linked": {"check": "next == null || next == next"}})
    assert rules(court.body(b"\2" * (LIMITS["depth"] - 1) + b"\0")) == []
    assert rules(court.body(b"\2" * LIMITS["depth"] + b"\0")) == ["avro.limit"]
    (violation,) = court.body(b"\2" * 1_000_000 + b"\0").violations
    assert violation.rule == "avro.limit"
    assert len(violation.path) < 200


def test_items_without_bytes_are_limited_across_the_record():
    court, most = Court(record(v=array(array("null")))), LIMITS["empty_items"]
    assert rules(court({"v": [[None] * most]})) == []
    assert rules(court({"v": [[None] * most, [None]]})) == ["avro.limit"]
    assert rules(court.body(b"\2" + encode_long(2**40) + b"\0\0")) == ["avro.limit"]


def test_a_claimed_size_costs_no_memory():
    court = Court(record(v=array("long")), rules={"small": {"check": "v.all(n, n < 9)"}})
    tracemalloc.start()
    found = [rules(court.body(encode_long(n) + b"\0")) for n in (4_000_000, 2**40)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [["avro.malformed"], ["avro.limit"]]
    assert peak < 1_000_000


def test_decimal_length_is_limited():
    court = Court(record(v=logical("bytes", "decimal", precision=5000)))
    most = LIMITS["decimal_bytes"]
    assert rules(court.body(encode_bytes(b"\1" * most))) == []
    assert rules(court.body(encode_bytes(b"\1" * (most + 1)))) == ["avro.limit"]


def test_a_schema_that_doubles_at_each_level_is_not_unfolded():
    schema = record("E0")
    for level in range(1, 30):
        schema = record(f"E{level}", a=schema, b=f"E{level - 1}")
    assert rules(Court(schema).body(b"")) == []
    scanner = decoder(schema)
    assert scanner.scan(b"", 0, 0) == -1
    assert scanner.fault.rule == "limit"


def test_generated_data_is_read_as_fastavro_reads_it():
    chance = random.Random(2)
    for _ in range(300):
        schema = generated.schema(chance)
        scanner = decoder(schema)
        for _ in range(5):
            value = generated.value(chance, schema)
            body = encode(schema, value)
            assert scanner.scan(body, 0, 0) == 0
            assert scanner.slots[0] == decode(schema, body)
            assert decode(schema, Encoder().encode(parse_schema(schema), value)) == value


def test_damaged_data_is_refused_or_is_what_fastavro_reads():
    chance, accepted, refused = random.Random(3), 0, 0
    for _ in range(150):
        schema = generated.schema(chance)
        scanner = decoder(schema)
        body = encode(schema, generated.value(chance, schema))
        for _ in range(30):
            data = generated.damaged(chance, body)
            if scanner.scan(data, 0, 0) == 0:
                accepted += 1
                assert repr(scanner.slots[0]) == repr(decode(schema, data))
            else:
                refused += 1
    assert min(accepted, refused) > 200
