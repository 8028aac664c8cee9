import io
import json
from uuid import UUID

import fastavro
import pytest

from enforcer.formats.avro.canonical import fingerprint
from enforcer.formats.avro.parse import parse_schema
from enforcer.judge import writers
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import SchemaNeeded
from tests.support.judging import (
    NOW,
    PREFIX,
    Court,
    array,
    contract,
    encode,
    logical,
    map_of,
    record,
    rules,
)

SCHEMA = record(n="int")
WIDER = record(n="int", note=("string", {"default": ""}))
GUID = UUID("0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d")
HEADER = "__value_schema_id"


def marked(schema) -> bytes:
    return b"\xc3\1" + fingerprint(parse_schema(schema)).to_bytes(8, "little")


def test_conforming_records_share_one_ruling():
    court = Court(SCHEMA)
    ruling = court({"n": 1})
    assert (ruling.action, ruling.schema_id, ruling.listed) == ("forward", 1, True)
    assert court({"n": 2}) is ruling


@pytest.mark.parametrize(
    ("value", "headers", "expected"),
    [
        (PREFIX + b"\2", [("other", b"x"), (HEADER, None)], []),
        (b"\1" + GUID.bytes + b"\2", None, []),
        (b"\2", [(HEADER, PREFIX)], []),
        (b"\2", [(HEADER, b"junk"), (HEADER, b"\1" + GUID.bytes)], []),
        (PREFIX + b"\2", [(HEADER, PREFIX)], ["avro.trailing_bytes"]),
        (b"\2", [(HEADER, PREFIX + b"\0")], ["wire.framing"]),
        (b"", None, ["wire.framing"]),
        (b"\0\0\0\0", None, ["wire.framing"]),
        (b"\1" + bytes(15), None, ["wire.framing"]),
        (b'{"n": 1}', None, ["wire.framing"]),
        (marked(SCHEMA) + b"\2", None, ["wire.framing"]),
    ],
)
def test_confluent_framing(value, headers, expected):
    judge = Court(SCHEMA).judge
    judge.learn("value", str(GUID), (SCHEMA, []))
    assert rules(judge.judge(value, None, headers, NOW)) == expected


def test_confluent_writes_top_level_bytes_without_a_length():
    court = Court("bytes", rules={"short": {"check": "size(message) == 3"}})
    assert rules(court.body(b"abc")) == []
    assert rules(court.body(b"\6abc")) == ["short"]


def test_single_object_framing_knows_the_contracts_own_schemas():
    judge = ContractJudge(contract(WIDER, history=[SCHEMA], wire="single_object")).judge
    assert rules(judge(marked(SCHEMA) + b"\2", None, None, NOW)) == []
    assert rules(judge(marked(WIDER) + b"\2\0", None, None, NOW)) == []
    assert rules(judge(marked("int") + b"\2", None, None, NOW)) == ["wire.unknown_schema"]
    assert rules(judge(PREFIX + bytes(9), None, None, NOW)) == ["wire.framing"]


def test_bare_framing_uses_the_current_schema():
    judge = ContractJudge(contract(SCHEMA, wire="bare")).judge
    assert rules(judge(b"\2", None, None, NOW)) == []
    assert rules(judge(PREFIX + b"\2", None, None, NOW)) == ["avro.trailing_bytes"]


def test_an_unseen_id_is_asked_about_until_it_is_answered():
    judge, value = Court(SCHEMA).judge, b"\0\xff\xff\xff\xfe\2"
    with pytest.raises(SchemaNeeded) as needed:
        judge.judge(value, None, None, NOW)
    assert (needed.value.part, needed.value.ref) == ("value", -2)
    assert not judge.learn("value", -2, None)
    assert rules(judge.judge(value, None, None, NOW)) == ["wire.unknown_schema"]
    assert judge.schemas_needed(value, None, None) == []
    judge.forget_unknown()
    assert judge.schemas_needed(value, None, None) == [("value", -2)]


def test_made_up_ids_are_bounded_and_evict_no_real_one(monkeypatch):
    monkeypatch.setattr(writers, "MAX_UNKNOWN_IDS", 5)
    monkeypatch.setattr(writers, "MAX_KNOWN_IDS", 5)
    court = Court(SCHEMA)
    for ref in range(2, 20):
        court.judge.learn("value", ref, None)
    assert court.judge.schemas_needed(b"\0\0\0\0\2", None, None) == [("value", 2)]
    assert rules(court({"n": 1})) == []


@pytest.mark.parametrize("answer", ["a PROTOBUF schema", ({"type": "nope"}, []), (7, [])])
def test_a_schema_that_is_not_avro(answer):
    court = Court(SCHEMA)
    assert not court.judge.learn("value", 1, answer)
    assert rules(court.body(b"\2")) == ["schema.invalid"]


def test_a_writer_schema_may_have_references_and_misfit_defaults():
    court = Court(record(p=record("P", n="int")))
    assert court.judge.learn("value", 1, (record(p=("P", {"default": 3})), [record("P", n="int")]))
    assert rules(court.body(b"\2")) == []


@pytest.mark.parametrize(
    ("writer", "rule", "path"),
    [
        (record(at=logical("long", "timestamp-millis"), more="int"), "schema.backward", "more"),
        (record(), "schema.forward", "at"),
        (record(at=logical("long", "timestamp-micros")), "schema.meaning", "at"),
        (
            record(at=logical("long", "timestamp-millis"), old=("int", {"default": 0})),
            "schema.retired",
            "old",
        ),
    ],
)
def test_an_incompatible_schema_is_never_forwarded(writer, rule, path):
    schema = record(at=logical("long", "timestamp-millis"))
    court = Court(schema, writer=writer, retired=["old"], on_violation="warn")
    ruling = court.body(b"")
    assert not court.admitted
    assert [(one.rule, one.path) for one in ruling.violations] == [(rule, path)]
    assert ruling.action == "quarantine"


@pytest.mark.parametrize(
    ("setting", "action", "good", "bad"),
    [
        ("allow", "forward", [], ["n:min"]),
        ("warn", "warn", ["schema.unlisted"], ["schema.unlisted", "n:min"]),
        ("quarantine", "quarantine", ["schema.unlisted"], ["schema.unlisted"]),
    ],
)
def test_unlisted_schemas(setting, action, good, bad):
    clauses = {"unlisted_schemas": setting, "fields": {"n": {"min": 1}}}
    court = Court(SCHEMA, writer=WIDER, **clauses)
    ruling = court({"n": 1})
    assert (ruling.action, rules(ruling), ruling.listed) == (action, good, False)
    assert court.admitted == (setting != "quarantine")
    assert rules(court({"n": 0})) == bad
    assert court.body(b"").action == "quarantine"
    assert rules(Court(SCHEMA, **clauses)({"n": 1})) == []


def test_an_unlisted_schema_can_be_waived_for_a_time():
    waiver = {"rule": "schema.unlisted", "until": "2026-09-21", "by": "team-a", "why": "a pilot"}
    court = Court(SCHEMA, writer=WIDER, unlisted_schemas="quarantine", waivers=[waiver])
    assert court({"n": 1}).action == "warn"
    assert court.body(b"").action == "quarantine"
    assert court({"n": 1}, now=NOW + 86_400_000).action == "quarantine"


def test_reader_gives_raw_values_by_path():
    line = record("L", n="int", tags=map_of("string"))
    schema = record(lines=["null", array(line)], added=("int", {"default": 7}))
    court = Court(schema, writer=record(lines=["null", array(line)]))
    read = court.judge.reader(["lines.*.n", "lines.*.tags.*", "added"])
    lines = [{"n": 1, "tags": {"a": "x"}}, {"n": 2, "tags": {"a": "y", "b": "z"}}]
    assert read(court.framed({"lines": lines}), None) == ([1, 2], ["x", "y", "z"], 7)
    assert read(court.framed({"lines": None}), None) == (None, None, 7)


def test_reader_gives_none_for_a_branch_that_lacks_the_path():
    court = Court(record(v=["string", array([record("L", n="int"), "int", array("int")])]))
    read = court.judge.reader(["v.*.n"])
    assert read(court.framed({"v": "text"}), None) == (None,)
    assert read(court.framed({"v": [5, {"n": 1}, [2]]}), None) == ([None, 1, None],)


def alert(public, version):
    blocks = fastavro.block_reader(io.BytesIO((public / f"ztf/alert-{version}.avro").read_bytes()))
    return json.loads(blocks.metadata["avro.schema"]), next(blocks).bytes_.getvalue()


def test_real_alerts(public):
    (old, old_alert), (new, new_alert) = alert(public, "3.2"), alert(public, "3.3")
    clauses = {"fields": {"candidate.ra": {"min": 0, "max": 360}, "objectId": {"pattern": "^ZTF"}}}
    assert rules(Court(old, **clauses).body(old_alert)) == []
    refused = Court(old, writer=new, **clauses).body(new_alert)
    assert ("schema.backward", "candidate.drbversion") in [one[:2] for one in refused.violations]


def test_apaches_single_object_message(public):
    schema = json.loads((public / "avro/messageV1.avsc").read_text())
    clauses = {"wire": "single_object", "rules": {"answer": {"check": "id == 42"}}}
    message = (public / "avro/messageV1.bin").read_bytes()
    assert rules(ContractJudge(contract(schema, **clauses)).judge(message, None, None, NOW)) == []


def test_a_message_of_no_fields_is_no_tombstone():
    assert rules(Court(record(), tombstones="quarantine").body(encode(record(), {}))) == []
