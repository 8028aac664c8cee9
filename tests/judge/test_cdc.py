import json
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest

from enforcer.contract.problems import ContractError
from enforcer.gate.diff import diff_contracts
from enforcer.relay.telemetry.measures import measures_of
from enforcer.schema.debezium import PLACEHOLDER
from tests.support.debezium import KEY, NUMERIC, ZONED, change, envelope, named, optional
from tests.support.judging import (
    NOW,
    Court,
    array,
    contract,
    decode,
    encode,
    logical,
    map_of,
    record,
    rules,
)

CDC = {"cdc": "debezium"}
MASKED = {"fields": {"after.email": {"mask": "redact"}}}
TABLE = envelope(email=optional("string"))
WAIVER = {"rule": "schema.unlisted", "until": "2026-09-21", "by": "team-a", "why": "a migration"}
BIG = logical("bytes", "big-decimal")


def published(court, event):
    ruling = court(event)
    assert ruling.action in ("forward", "warn"), ruling
    return decode(court.writer, (ruling.value or court.framed(event))[5:])


def numeric(unscaled, scale):
    return {"scale": scale, "value": unscaled.to_bytes(9, signed=True)}


def big(unscaled, scale):
    return encode("bytes", unscaled.to_bytes(9, signed=True)) + encode("int", scale)


@pytest.mark.parametrize(
    ("kind", "clause", "good", "bad"),
    [
        (ZONED, {"max_future": "5m"}, "2026-09-21T16:18:20+02:00", "2026-09-21T14:18:20.000001Z"),
        (ZONED, {"max_future": "5m"}, "-infinity", "infinity"),
        (ZONED, {"max_age": "5m"}, "+12026-01-01T00:00:00Z", "-0001-01-01T00:00:00Z"),
        (ZONED, {"max_age": "5m"}, "2026-09-21T14:13:00Z", "2026-13-21T14:13:00Z"),
        (ZONED, {"pattern": "Z$"}, "2026-09-21T14:13:00Z", "2026-09-21T14:13:00+01:00"),
        (named("string", "time.IsoTimestamp"), {"max_age": "1h"}, "2026-09-21T14:00:00Z", "soon"),
        (named("string", "time.IsoDate"), {"max_age": "1h"}, "2026-09-21Z", "2026-09-20Z"),
        (NUMERIC, {"min": 0.5}, numeric(500, 3), numeric(4999, 4)),
        (NUMERIC, {"less_than": 100}, numeric(-1, -2), numeric(1, -2)),
        (NUMERIC, {"in": [1.5]}, numeric(150, 2), numeric(150, 2**31 - 1)),
        (BIG, {"max": 2}, big(200, 2), big(201, 2)),
        (BIG, {"min": 0}, big(0, 0), big(1, 0) + b"x"),
    ],
)
def test_a_spelled_time_or_decimal_counts_as_what_it_means(kind, clause, good, bad):
    court = Court(record(x=["null", kind], y="int"), fields={"x": clause})
    assert rules(court({"x": good, "y": 1})) == rules(court({"x": None, "y": 1})) == []
    assert rules(court({"x": bad, "y": 1})) == [f"x:{next(iter(clause))}"]


def test_each_decimal_of_an_array_is_shown_as_a_number():
    court = Court(record(x=array(NUMERIC)), fields={"x.*": {"min": 0}})
    found = court({"x": [numeric(-15, 1), numeric(1, 0), numeric(-2, 0)]}).violations
    assert [(one.path, one.observed) for one in found] == [("x[0]", "-1.5"), ("x[2]", "-2")]


@pytest.mark.parametrize(
    ("check", "holds"),
    [
        ("at < later", True),  # as text, it sorts after
        ("later - at > duration('1s')", False),
        ("amount * 2 == 3.0", True),
        ("amount > 1.5", False),
        ("at.startsWith('2026') && amount.scale == 2", True),
        ("timestamp(at) < timestamp(later)", True),
    ],
)
def test_rules_read_the_meaning_or_else_the_spelling(check, holds):
    court = Court(record(at=ZONED, later=ZONED, amount=NUMERIC), rules={"r": {"check": check}})
    times = {"at": "2026-01-01T00:00:00Z", "later": "2026-01-01T00:00:00.5Z"}
    assert rules(court(times | {"amount": numeric(150, 2)})) == ([] if holds else ["r"])


def test_service_promises_measure_the_meaning():
    invariants = {"paid": {"sum": "amount", "window": "1h", "min": 0}}
    service = {"freshness": {"field": "at", "within": "1m"}, "invariants": invariants}
    late, total = measures_of(contract(record(at=ZONED, amount=NUMERIC), service=service))
    late.add(ages := {}, ["2026-09-21T14:10:20Z", None], 1, NOW)
    total.add(sums := {}, [numeric(150, 2), None], 1, NOW)
    assert pytest.approx(180_000) in ages.values()
    assert 1.5 in sums.values()


@pytest.mark.parametrize(
    ("kind", "value", "clause", "check"),
    [
        ("string", PLACEHOLDER, {"max_length": 5}, "size(after.x) < 5"),
        ("string", PLACEHOLDER, {"format": "email"}, "int(after.x) > 0"),
        ("bytes", PLACEHOLDER.encode(), {"max_length": 5}, "size(after.x) < 5"),
        (array("string"), [PLACEHOLDER], {"min_length": 2}, "after.x.all(t, size(t) < 5)"),
        (map_of("string"), {PLACEHOLDER: PLACEHOLDER}, {"min_length": 2}, "after.x['a'] == 'b'"),
        (array("string"), [PLACEHOLDER], {"min_length": 2}, "size(after.x) > 1"),
        (array("int"), list(PLACEHOLDER.encode()), {"max_length": 2}, "after.x.all(n, n < 5)"),
    ],
)
def test_the_placeholder_passes_constraints_and_skips_its_rules(kind, value, clause, check):
    rest = {"reads": {"check": check}, "other": {"check": "after.id > 1"}}
    clauses = {"fields": {"after.x": clause}, "rules": rest}
    assert rules(Court(envelope(x=kind), **clauses, **CDC)(change(x=value))) == ["other"]
    assert len(rules(Court(envelope(x=kind), **clauses)(change(x=value)))) == 3


@pytest.mark.parametrize("mask", ["hash", "redact", "remove"])
def test_the_placeholder_is_never_masked(mask):
    court = Court(TABLE, fields={"after.email": {"mask": mask}}, mask_key="k", **CDC)
    assert published(court, change(email=PLACEHOLDER))["after"]["email"] == PLACEHOLDER
    assert published(court, change("d", email="a@b.c"))["before"]["email"] != "a@b.c"


@pytest.mark.parametrize(
    ("kind", "value", "redacted"),
    [
        (named("string", "data.Json"), '{"a": 1}', '"[redacted]"'),
        (named("int", "time.Date"), 7000, 0),
        (logical("int", "date"), date(1990, 1, 2), date(1970, 1, 1)),
        (ZONED, "2026-01-01T00:00:00Z", "1970-01-01T00:00:00Z"),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("1.25"), 0),
        (NUMERIC, numeric(15, 1), {"scale": 0, "value": b"\0"}),
        (named("string", "data.Uuid"), str(UUID(int=7)), str(UUID(int=0))),
        ("long", 2**40, 0),
        ("double", 1.5, 0),
        ("boolean", True, False),
    ],
)
def test_a_redacted_column_keeps_its_type(kind, value, redacted):
    court = Court(envelope(x=kind, last="int"), fields={"after.x": {"mask": "redact"}})
    assert published(court, change(x=value, last=5))["after"] == {"id": 1, "x": redacted, "last": 5}


def test_a_hashed_column_keeps_its_type():
    table = envelope(j=named("string", "data.Json"), u=named("string", "data.Uuid"), t="string")
    fields = {f"after.{name}": {"mask": "hash"} for name in "jut"}
    row = published(Court(table, fields=fields, mask_key="k", **CDC), change(j="1", u="1", t="1"))
    assert json.loads(row["after"]["j"]) == row["after"]["t"] != "1"
    assert UUID(row["after"]["u"]).hex == row["after"]["t"][:32]


def test_a_hashed_timestamptz_is_redacted():
    table = envelope(at=named("string", "time.ZonedTimestamp"))
    court = Court(table, fields={"after.at": {"mask": "hash"}}, mask_key="k", **CDC)
    assert published(court, change(at="2026-05-01T10:00:00Z"))["after"]["at"].startswith("1970-")


def test_a_number_cannot_be_hashed_and_the_message_says_what_can():
    with pytest.raises(ContractError, match="use redact"):
        contract(envelope(), fields={"after.id": {"mask": "hash"}})


def test_the_envelope_may_grow_under_a_mask():
    grown = envelope(email=optional("string"), source={"lsn": "long"}, more={"ts_ns": "long"})
    event = change(email="a@b.c", source={"lsn": 7}) | {"ts_ns": 8}
    row = published(Court(TABLE, writer=grown, **MASKED, **CDC), event)
    assert (row["source"]["lsn"], row["ts_ns"], row["after"]["email"]) == (7, 8, "[redacted]")
    assert Court(TABLE, writer=grown, **MASKED)(event).action == "quarantine"


def test_a_flattened_row_has_no_envelope_to_grow():
    flat = record(email="string", source=optional("string"))
    masked = {"fields": {"email": {"mask": "redact"}}}
    assert not Court(record(email="string"), writer=flat, **masked, **CDC).admitted


WIDER = envelope(
    email=optional("string"),
    phone=optional("string"),
    channel=("string", {"default": "web"}),
    extra=(record("Extra", n="int", tags=array("int")), {"default": {"n": 0, "tags": []}}),
)
WIDE_ROW = {"phone": "555", "channel": "app", "extra": {"n": 4, "tags": [1]}}
BLANKED = {"phone": None, "channel": "[redacted]", "extra": {"n": 0, "tags": []}}


@pytest.mark.parametrize(
    ("clauses", "action", "row"),
    [
        ({}, "quarantine", None),
        (CDC, "halt", None),
        (CDC | {"on_violation": "quarantine"}, "quarantine", None),
        (
            {"unlisted_schemas": "warn", "waivers": [WAIVER | {"until": "2026-09-20"}]},
            "quarantine",
            None,
        ),
        (CDC | {"waivers": [WAIVER | {"until": "2026-09-20"}]}, "halt", None),
        (CDC | {"waivers": [WAIVER]}, "warn", BLANKED),
        ({"unlisted_fields": "remove"}, "forward", BLANKED),
        ({"unlisted_fields": "forward"}, "forward", WIDE_ROW),
        (CDC | {"history": [WIDER], "unlisted_fields": "forward"}, "forward", BLANKED),
    ],
)
def test_a_column_that_the_contract_lacks(clauses, action, row):
    court, event = Court(TABLE, writer=WIDER, **MASKED, **clauses), change(email="a@b", **WIDE_ROW)
    assert court(event).action == action
    if row:
        assert published(court, event)["after"] == {"id": 1, "email": "[redacted]", **row}
    else:
        assert court(event).violations[0].path == "after.phone"
        assert "enforcer pull" in court(event).violations[0].expected


def test_forward_publishes_no_masked_value_under_another_name():
    renamed = envelope(other=optional("int"), mail=optional("string"))
    court = Court(TABLE, writer=renamed, unlisted_fields="forward", **MASKED)
    assert court(change(mail="a@b.c")).action == "quarantine"
    home = record("Address", street="string")
    court = Court(
        record(home=home),
        writer=record(home=home, work=optional("Address")),
        fields={"home.street": {"mask": "redact"}},
        unlisted_fields="forward",
    )
    both = published(court, {"home": {"street": "a"}, "work": {"street": "b"}})
    assert both["home"] == both["work"] == {"street": "[redacted]"}


@pytest.mark.parametrize(("op", "broken"), [("t", []), ("m", []), ("c", ["key.missing"])])
def test_a_truncate_or_a_message_needs_no_key(op, broken):
    assert rules(Court(TABLE, key_schema=KEY, **CDC)(change(op))) == broken
    assert rules(Court(TABLE, key_schema=KEY)(change(op))) == ["key.missing"]


def test_a_refused_schema_halts_and_names_the_column_under_after():
    consumers = {"mart": {"team": "team-b", "reads": ["after.qty"]}}
    court = Court(envelope(qty="int"), writer=envelope(qty="long"), consumers=consumers, **CDC)
    [found] = court(change(qty=1)).violations
    assert (found.path, found.read_by, found.action) == ("after.qty", ("mart",), "halt")
    assert "before" not in found.observed
    with pytest.raises(ContractError, match=r"did you mean after\.qty"):
        contract(envelope(qty="int"), fields={"qty": {"min": 1}})


@pytest.mark.parametrize("after", [envelope(), envelope(b="int"), envelope(a="int", b="int")])
def test_a_column_without_a_default_cannot_come_or_go(after):
    assert Court(envelope(a="int"), writer=after, **CDC)(change(a=1, b=2)).action == "halt"


def test_a_refused_key_schema_halts_but_a_bad_value_is_diverted():
    court = Court(TABLE, key_schema=KEY, fields={"after.id": {"min": 1}}, **CDC)
    court.judge.learn("key", 2, (KEY, []))
    court.judge.learn("key", 3, (record("Key", id="string"), []))
    assert court(change(id=0), key=b"\0\0\0\0\2\2").action == "quarantine"
    assert court(change(), key=b"\0\0\0\0\3\0").action == "halt"


@pytest.mark.parametrize(
    ("columns", "body", "action"),
    [
        ({"id": "int"}, b"\2", "forward"),
        ({"number": "int"}, b"\2", "forward"),
        ({"id": "int", "tenant": "int"}, b"\2\2", "halt"),
        ({"code": "string"}, b"\2a", "halt"),
    ],
)
def test_another_primary_key_halts_though_avro_could_read_it(columns, body, action):
    serial = record("Key", id=("int", {"default": 0, "aliases": ["number"]}))
    for clauses, expected in ((CDC, action), ({}, "forward")):
        court = Court(TABLE, key_schema=serial, **clauses)
        court.judge.learn("key", 2, (record("Key", **columns), []))
        assert court(change(), key=b"\0\0\0\0\2" + body).action == expected


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ({}, CDC, "action.weakened"),
        (CDC, {}, "check.tightened"),
        (CDC, CDC | {"on_violation": "quarantine"}, "halt.softened"),
        (MASKED, MASKED | {"unlisted_fields": "forward"}, "action.weakened"),
    ],
)
def test_the_gate_classifies_the_clauses(old, new, rule):
    assert rule in [f.rule for f in diff_contracts(contract(TABLE, **old), contract(TABLE, **new))]
