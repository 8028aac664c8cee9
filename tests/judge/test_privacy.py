import hashlib
import hmac
import json

import pytest

from enforcer.errors import EnforcerError
from enforcer.formats.avro.encoding import encode_bytes
from enforcer.judge.dead_letter import DeadLetters
from enforcer.judge.unframed import UnframedJudge
from enforcer.relay.reload.mask_key import require_mask_key
from enforcer.schema.varint import encode_long
from tests.support.judging import (
    NOW,
    PREFIX,
    Court,
    array,
    contract,
    decode,
    logical,
    map_of,
    record,
    rules,
)

KEY = b"a secret"
MARKER = "zqxmarker"
OPTIONAL = ["null", "string"]
ROW = record("Row", id="int", email=OPTIONAL, phone=OPTIONAL, name="string")
ENVELOPE = record("Envelope", before=["null", ROW], after=["null", "Row"], op="string")


def hashed(text: str) -> str:
    return hmac.new(KEY, text.encode(), hashlib.sha256).hexdigest()


def published(court, ruling):
    assert ruling.value[:5] == PREFIX
    assert court.judge.judge(ruling.value, b"7", None, NOW).readable
    return decode(court.writer, ruling.value[5:])


def test_a_debezium_envelope_with_constraints_and_masks():
    court = Court(
        ENVELOPE,
        mask_key=KEY,
        key={"format": "string", "equals": "after.id"},
        fields={
            "after.id": {"min": 1},
            "after.email": {"required": True, "format": "email", "mask": "hash"},
            "after.phone": {"mask": "remove"},
            "after.name": {"mask": "redact"},
            "op": {"in": ["c", "u", "d"]},
        },
    )
    row = {"id": 7, "email": "a@example.com", "phone": "555", "name": "A"}
    masked = {"id": 7, "email": hashed("a@example.com"), "phone": None, "name": "[redacted]"}
    for op, before, after in (("c", None, row), ("u", row, row), ("d", row, None)):
        ruling = court({"before": before, "after": after, "op": op}, b"7")
        assert ruling.action == "forward"
        expected = {"before": before and masked, "after": after and masked, "op": op}
        assert published(court, ruling) == expected
    assert court.judge.judge(None, b"7", None, NOW).action == "forward"
    bad = court({"before": None, "after": row | {"email": "nope"}, "op": "c"}, b"8")
    assert (rules(bad), bad.value) == (["key.equals", "after.email:format"], None)


def test_a_warned_or_amended_record_is_still_masked():
    court = Court(
        record(v="string"), fields={"v": {"mask": "redact", "min_length": 9, "action": "warn"}}
    )
    ruling = court({"v": "short"})
    late = court.judge.violation("stream.unchecked", "", "", "")
    assert published(court, court.judge.amend(ruling, [late], None, NOW)) == {"v": "[redacted]"}


def test_masks_reach_items_values_and_recursive_records():
    schema = record("Node", tags=map_of("string"), data=array("bytes"), more=array("Node"))
    court = Court(
        schema, mask_key=KEY, fields={"tags.*": {"mask": "hash"}, "data.*": {"mask": "redact"}}
    )
    leaf = {"tags": {"k": "é"}, "data": [b"a"], "more": []}
    masked = {"tags": {"k": hashed("é")}, "data": [b"[redacted]"], "more": []}
    assert published(court, court(leaf | {"more": [leaf]})) == masked | {"more": [masked]}


def test_removing_a_record_removes_the_masked_fields_within():
    schema = record(a=[record("P", s="string"), "null"], n="int")
    court = Court(schema, fields={"a": {"mask": "remove"}, "a.s": {"mask": "redact"}})
    assert published(court, court({"a": {"s": "x"}, "n": 3})) == {"a": None, "n": 3}


def test_blocks_that_state_their_size_stay_valid():
    court = Court(record(v=array(array("string"))), fields={"v.*.*": {"mask": "redact"}})
    inner = encode_long(-2) + encode_bytes(encode_bytes(b"a") * 2) + b"\0"
    ruling = court.body(encode_long(-1) + encode_bytes(inner) + b"\0")
    assert published(court, ruling) == {"v": [["[redacted]"] * 2]}


def test_a_field_is_masked_under_its_old_name():
    old = record(mail="string")
    schema = record(email=("string", {"aliases": ["mail"]}))
    court = Court(schema, writer=old, history=[old], fields={"email": {"mask": "redact"}})
    assert published(court, court({"mail": "x"})) == {"mail": "[redacted]"}


@pytest.mark.parametrize(
    ("writer", "path"),
    [(record(v=OPTIONAL, copy=("string", {"default": ""})), "copy"), (record(v="string"), "v")],
)
@pytest.mark.parametrize("listed", [False, True])
def test_masks_fail_closed(writer, path, listed):
    court = Court(
        record(v=OPTIONAL),
        writer=writer,
        history=[writer] * listed,
        compatibility="forward",
        on_violation="warn",
        unlisted_schemas="warn",
        fields={"v": {"mask": "remove"}},
    )
    ruling = court({"v": "x", "copy": "x"})
    assert ruling.action == "quarantine"
    assert [one[:2] for one in ruling.violations] == [("schema.unlisted", path)]


def test_hashing_needs_a_key_and_never_leaks_without_one():
    clauses = {"fields": {"v": {"mask": "hash"}}}
    with pytest.raises(EnforcerError, match="ENFORCER_MASK_KEY"):
        require_mask_key(contract(record(v="string"), **clauses), None)
    court = Court(record(v="string"), **clauses)
    assert published(court, court({"v": "x"})) == {"v": "[redacted]"}


PERSON = record("Person", name="string", id=logical("string", "uuid"), notes=map_of("int"))
PRIVATE = record(secret="string", who=PERSON, also=["null", "Person"], open="int")
PRIVATE_CLAUSES = {
    "key": {"format": "string", "equals": "secret"},
    "fields": {
        "secret": {"pii": True, "in": ["a"], "pattern": "^a", "format": "email", "max_length": 1},
        "who": {"pii": True},
        "who.notes.*": {"min": 1},
        "also.name": {"not_in": ["b"], "pattern": "^a"},
        "open": {"min": 1},
    },
    "rules": {
        "direct": {"check": "secret == 'a' && open > 0"},
        "computed": {"check": "int(who.name) > 0"},
        "keys": {"check": "who.notes.all(k, k == 'a')"},
        "lookup": {"check": "who.notes[secret + 'x'] == 1"},
        "whole": {"check": "who != also"},
        "envelope": {"check": "string(key()) == string(header('h'))"},
    },
}
SOMEONE = {"name": MARKER, "id": "0" * 8 + "-0000" * 3 + "-" + "0" * 12, "notes": {MARKER: 0}}
PLANTED = {"secret": MARKER, "who": SOMEONE, "also": SOMEONE, "open": 0}


def leaks(thing) -> bool:
    return MARKER[:4] in repr(thing) or MARKER[:4].encode().hex() in repr(thing).replace("-", "")


def test_no_report_or_view_shows_pii():
    court = Court(PRIVATE, **PRIVATE_CLAUSES)
    judge, marker, good = court.judge, MARKER.encode(), court.framed(PLANTED)
    extra = record(**{one["name"]: one["type"] for one in PRIVATE["fields"]}, extra="string")
    judge.learn("value", 2, (extra, []))
    judge.learn("value", 3, (record(renamed="string"), []))
    values = [good, good + marker, marker, b"\1" + marker * 2, PREFIX + marker]
    values += [
        b"\0\0\0\0\2" + good[5:] + encode_bytes(marker),
        b"\0\0\0\0\3" + encode_bytes(marker),
    ]
    values += [court.framed(PLANTED | {"who": SOMEONE | {"id": MARKER}}), None]
    values += [good[:cut] for cut in range(len(good))]
    headers, seen = [("h", marker), (MARKER, b"")], set()
    for value in values:
        for key in (marker + b"!", marker + b"\xff"):
            for part, ref in judge.schemas_needed(value, key, headers):
                judge.learn(part, ref, None)
            ruling = judge.judge(value, key, headers, NOW)
            letter = DeadLetters(judge.contract).write(
                ruling, None, b"", None, "t", 0, 0, 0, lambda *_: True
            )
            shown = json.dumps(judge.show(value, key, headers))
            assert not leaks((ruling, letter, shown))
            seen.update(rules(ruling))
    assert seen >= {*PRIVATE_CLAUSES["rules"], "who.notes.*:min", "also.name:pattern", "key.equals"}
    assert seen >= {"key.format", "wire.framing", "wire.unknown_schema", "schema.forward"}
    assert seen >= {"avro.malformed", "avro.trailing_bytes", "avro.logical_type", "secret:in"}
    assert judge.show(good, None, None)["value"]["open"] == 0
    assert not leaks(judge.violation("stream.transitions", "who.name", MARKER, MARKER))


def test_records_that_cannot_be_encoded_show_no_pii():
    unframed = UnframedJudge(Court(PRIVATE, **PRIVATE_CLAUSES).judge)
    for change in (
        {"secret": [MARKER]},
        {"who": MARKER},
        {"who": SOMEONE | {"notes": {MARKER: MARKER}}},
        {"also": SOMEONE | {"notes": MARKER}},
    ):
        ruling = unframed.record(PLANTED | change, NOW)
        assert rules(ruling) == ["avro.malformed"]
        assert not leaks(ruling)


def test_text_in_the_place_of_a_record_that_holds_pii_is_withheld():
    schema = record(rider=record("Rider", email="string"), dock="int")
    unframed = UnframedJudge(Court(schema, fields={"rider.email": {"pii": True}}).judge)
    serialized_twice = f'{{"rider": {{"email": "{MARKER}"}}}}'
    for value in ({"rider": MARKER, "dock": 1}, serialized_twice):
        [violation] = unframed.record(value, NOW).violations
        assert (violation.rule, violation.observed) == ("avro.malformed", "(withheld)")
    [violation] = unframed.record({"rider": {"email": MARKER}, "dock": "x"}, NOW).violations
    assert violation.observed == '"x"'


def test_without_pii_everything_is_shown():
    court = Court(record(at=logical("long", "timestamp-millis"), v=["int", "bytes"], f="float"))
    value = court.framed({"at": NOW, "v": b"\1", "f": 0.1})
    assert court.judge.show(value, b"k", [("h", b"\xff")]) == {
        "key": "k",
        "headers": [["h", "0xff"]],
        "value": {"at": "2026-09-21T14:13:20.000Z", "v": "0x01", "f": 0.1},
        "decoded": True,
    }
    assert court.judge.show(b"junk", None, None)["value"] == "junk"
