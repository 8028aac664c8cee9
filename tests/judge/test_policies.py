from decimal import Decimal

import pytest

from enforcer.contract.problems import ContractError
from enforcer.judge.verdict import SchemaNeeded
from tests.support.judging import NOW, Court, array, contract, encode, logical, record, rules

SCHEMA = record(id="string", n="int", m="int")
GOOD = {"id": "é1", "n": 1, "m": 1}
MIDNIGHT = 1_790_035_200_000  # the end of 2026-09-21, in UTC
MONEY = logical("bytes", "decimal", precision=9, scale=2)


def waiver(rule):
    return [{"rule": rule, "until": "2026-09-21", "by": "team-a", "why": "a pilot"}]


@pytest.mark.parametrize("action", ["warn", "quarantine", "halt"])
def test_actions_per_contract_field_and_rule(action):
    other = "warn" if action != "warn" else "halt"
    for clauses in (
        {"on_violation": action, "fields": {"n": {"min": 1}}},
        {"on_violation": other, "fields": {"n": {"min": 1, "action": action}}},
        {"on_violation": other, "rules": {"some": {"check": "n > 0", "action": action}}},
    ):
        court = Court(SCHEMA, **clauses)
        assert court(GOOD).action == "forward"
        assert court(GOOD | {"n": 0}).action == action


def test_the_gravest_action_wins_and_warnings_are_listed():
    court = Court(
        SCHEMA,
        fields={"n": {"min": 1, "action": "warn"}, "m": {"min": 1}},
        rules={
            "a_rule": {"check": "n > 0", "action": "warn"},
            "stop": {"check": "m > -1", "action": "halt"},
        },
    )
    assert court(GOOD | {"n": 0}).warnings == b"a_rule,n:min"
    assert [court(GOOD | {"n": 0, "m": m}).action for m in (0, -1)] == ["quarantine", "halt"]


@pytest.mark.parametrize(("setting", "action"), [("warn", "quarantine"), ("halt", "halt")])
def test_unreadable_bytes_are_never_a_warning(setting, action):
    court = Court(SCHEMA, on_violation=setting)
    assert court.body(b"\1").action == action
    assert court.judge.judge(b"junk", None, None, NOW).action == action
    refused = court.judge.violation("publish.refused", "", "a smaller record", "2 MB")
    assert court.judge.amend(court(GOOD), [refused], None, NOW).action == action
    unnamed = court.judge.violation("wire.headers", "", "UTF-8", "other bytes")
    assert court.judge.refuse(unnamed).action == action


def test_a_waiver_lapses_when_its_day_ends():
    court = Court(SCHEMA, fields={"n": {"min": 1}, "m": {"min": 1}}, waivers=waiver("n:min"))
    assert court(GOOD | {"n": 0}, now=MIDNIGHT - 1).action == "warn"
    assert court(GOOD | {"n": 0}, now=MIDNIGHT).action == "quarantine"
    assert court(GOOD | {"m": 0}).action == "quarantine"


def test_no_record_time_revives_a_waiver_a_week_after_its_end():
    court = Court(SCHEMA, fields={"n": {"min": 1}}, waivers=waiver("n:min"))
    in_seconds, week = MIDNIGHT // 1000, 7 * 86_400_000
    for wall_clock, action in ((week - 1, "warn"), (week, "quarantine"), (0, "warn")):
        court.judge.expire_waivers(MIDNIGHT + wall_clock)
        assert court(GOOD | {"n": 0}, now=in_seconds).action == action


def test_violations_from_the_stream_meet_the_same_policy():
    stream = {"unique": {"fields": ["id"], "within": "1h"}}
    court = Court(SCHEMA, stream=stream, waivers=waiver("stream.unique"), on_violation="halt")
    clean = court(GOOD)

    def amended(rule, now):
        return court.judge.amend(clean, [court.judge.violation(rule, "id", "", "")], None, now)

    assert amended("stream.unique", NOW).warnings == b"stream.unique"
    assert amended("stream.unique", MIDNIGHT).action == "halt"
    assert amended("stream.unchecked", MIDNIGHT).action == "quarantine"
    assert clean.violations == ()


def test_a_rollout_is_a_stable_share_of_keys_that_only_grows():
    def enforced(share):
        court = Court(SCHEMA, rules={"never": {"check": "n < 0", "rollout": share}})
        keys = [b"%d" % i for i in range(500)]
        return {key for key in keys if court(GOOD, key).action == "quarantine"}

    none, few, half, everyone = map(enforced, ("0%", "10%", "50%", "100%"))
    assert none == set()
    assert 25 < len(few) < 75
    assert few == enforced("10%")
    assert few < half
    assert len(everyone) == 500


def test_a_rollout_spreads_over_records_without_keys():
    court = Court(SCHEMA, rules={"never": {"check": "n < 0", "rollout": "50%"}})
    assert {court(GOOD | {"n": n}).action for n in range(40)} == {"warn", "quarantine"}


def test_a_broken_rule_reports_what_it_read():
    court = Court(
        record(
            total=MONEY, lines=array(record("L", price=MONEY, sku="string")), u=["int", "string"]
        ),
        rules={
            "adds_up": {
                "check": "total == lines.map(l, l.price).sum()",
                "message": "Lines add up.",
            },
            "first": {"check": "lines[0].sku != ''"},
        },
        consumers={"mart": {"team": "team-a", "reads": ["lines.*.price"]}},
    )
    line = {"price": Decimal("19.99"), "sku": "a"}
    assert rules(court({"total": Decimal("39.98"), "lines": [line, line], "u": 1})) == []
    (wrong,) = court({"total": Decimal(1), "lines": [line], "u": 1}).violations
    assert (wrong.expected, wrong.read_by) == ("Lines add up.", ("mart",))
    assert wrong.observed == "total = 1.00, lines.*.price = [19.99]"
    (error,) = court({"total": Decimal(0), "lines": [], "u": 1}).violations
    assert error.rule == "first"
    assert error.observed.startswith("an error: ")


def test_rules_see_the_time_key_and_headers():
    check = "int(now()) == 1790000000 && string(key()) == id && string(header('h')) == 'x'"
    court = Court(SCHEMA, rules={"context": {"check": check}})
    assert rules(court(GOOD, "é1".encode(), [("h", b"x")])) == []
    assert rules(court(GOOD, b"other", [("h", b"x")])) == ["context"]
    assert rules(court(GOOD, "é1".encode(), None)) == ["context"]


def test_bad_rules_and_patterns_are_refused_together_with_other_errors():
    with pytest.raises(ContractError) as refusal:
        contract(
            SCHEMA,
            fields={"id": {"pattern": "(?=a)"}, "nope": {"min": 1}},
            rules={"typo": {"check": "n > 0 && idd == 'a'"}},
        )
    assert len(refusal.value.problems) == 3
    assert "at `idd == 'a'`" in str(refusal.value)


def test_tombstones():
    def tombstone(key, /, **clauses):
        return Court(SCHEMA, **clauses).judge.judge(None, key, None, NOW)

    assert tombstone(None).action == "forward"
    assert rules(tombstone(b"k", tombstones="quarantine")) == ["wire.tombstone"]
    assert tombstone(b"k", tombstones="quarantine", on_violation="warn").action == "quarantine"
    assert rules(tombstone(b"k", key={"equals": "id"})) == []
    assert rules(tombstone(None, key={"equals": "id"})) == ["key.missing"]


@pytest.mark.parametrize(
    ("clause", "key", "expected"),
    [
        ({}, None, []),
        ({"format": "string"}, "é".encode(), []),
        ({"format": "string"}, b"", []),
        ({"format": "string"}, None, ["key.missing"]),
        ({"format": "string"}, b"\xff", ["key.format"]),
        ({"format": "string", "equals": "id"}, "é1".encode(), []),
        ({"format": "string", "equals": "id"}, b"e1", ["key.equals"]),
        ({"equals": "n"}, b"1", []),
        ({"equals": "n"}, b"01", ["key.equals"]),
    ],
)
def test_plain_keys(clause, key, expected):
    assert rules(Court(SCHEMA, key=clause)(GOOD, key)) == expected


@pytest.mark.parametrize(
    ("key_schema", "right", "wrong"),
    [
        ("long", 1, 2),
        (record("K", number="int"), {"number": 1}, {"number": 2}),
        (record("K", m="int", n="long"), {"m": 2, "n": 1}, {"m": 1, "n": 2}),
    ],
)
def test_avro_keys(key_schema, right, wrong):
    court = Court(SCHEMA, key_schema=key_schema, key={"equals": "n"})
    prefix = b"\0\0\0\0\7"
    key = prefix + encode(key_schema, right)
    with pytest.raises(SchemaNeeded):
        court(GOOD, key)
    assert court.judge.schemas_needed(court.framed(GOOD), key, None) == [("key", 7)]
    assert court.judge.learn("key", 7, (key_schema, []))
    assert rules(court(GOOD, key)) == []
    assert rules(court(GOOD, key[5:], [("__key_schema_id", prefix)])) == []
    assert rules(court(GOOD, prefix + encode(key_schema, wrong))) == ["key.equals"]
    assert rules(court(GOOD, key + b"\0")) == rules(court(GOOD, b"text")) == ["key.format"]
    assert not court.judge.learn("key", 7, ("string", []))
    assert rules(court(GOOD, key)) == ["key.format"]


def test_a_key_may_equal_a_field_of_whichever_event_was_written():
    events = [record("Opened", id="string"), record("Closed", id=["int", "boolean"])]
    court = Court(record(event=events), key={"equals": "event.id"})
    for event, key in ((("Opened", {"id": "a"}), b"a"), (("Closed", {"id": 7}), b"7")):
        assert rules(court({"event": event}, key)) == []
        assert rules(court({"event": event}, b"other")) == ["key.equals"]
