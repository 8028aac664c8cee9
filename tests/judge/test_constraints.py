import math
from decimal import Decimal

import pytest

from tests.support.judging import NOW, Court, array, logical, map_of, record, rules

MONEY = logical("bytes", "decimal", precision=38, scale=2)
MILLIS = logical("long", "timestamp-millis")
MICROS = logical("long", "timestamp-micros")
DATE = logical("int", "date")
DEBEZIUM_MICROS = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
COLOUR = {"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN", "BLUE"]}
HOUR, TODAY = 3_600_000, NOW // 86_400_000
D = Decimal


@pytest.mark.parametrize(
    ("kind", "name", "setting", "passing", "failing"),
    [
        (["null", "string"], "required", True, [""], [None]),
        ("int", "min", 1, [1, 2**31 - 1], [0, -(2**31)]),
        ("int", "min", 0.5, [1], [0]),
        ("int", "max", -0.5, [-1], [0]),
        ("long", "max", 2**53, [2**53, -(2**63)], [2**53 + 1]),
        ("long", "min", 10**19, [], [2**63 - 1]),
        ("long", "greater_than", 0, [1], [0]),
        ("long", "greater_than", 0.5, [1], [0]),
        ("long", "less_than", 0, [-1], [0]),
        (["null", "int"], "min", 1, [None, 1], [0]),
        (["int", "double"], "max", 1.5, [1, 1.5], [2, 1.6]),
        ("double", "min", 0, [0.0, -0.0, math.inf], [-1e-300, math.nan]),
        ("double", "max", 0.1, [0.1], [math.nextafter(0.1, 1), math.nan, math.inf]),
        ("double", "greater_than", 0, [5e-324], [0.0, math.nan]),
        ("double", "less_than", 1, [math.nextafter(1, 0)], [1.0, math.nan]),
        ("float", "max", 0.1, [0.1], [0.10000001]),
        (MONEY, "min", 0.1, [D("0.10"), D(10**30)], [D("0.09"), D(-(10**30))]),
        (MONEY, "less_than", 19.995, [D("19.99")], [D("20.00"), D(2**64)]),
        (MONEY, "max", 10**25, [D(10**25)], [D(10**25 + 1)]),
        (MONEY, "in", [19.99, 5], [D("19.99"), D(5)], [D("19.98"), D("0.05")]),
        ("string", "in", ["USD", "", "€"], ["USD", "", "€"], ["US", "USDX", "usd", "£"]),
        ("string", "not_in", ["n/a", "é"], ["n/", "n/a ", "è"], ["n/a", "é"]),
        ("string", "in", [f"{i**3}x" for i in range(1100)], ["8x"], ["9x"]),
        (COLOUR, "in", ["RED", "BLUE"], ["RED", "BLUE"], ["GREEN"]),
        (COLOUR, "not_in", ["RED"], ["GREEN"], ["RED"]),
        ("int", "in", [1, 3], [1, 3], [2]),
        ("float", "in", [0.1], [0.1], [0.2, math.nan]),
        ("boolean", "in", [True], [True], [False]),
        ("string", "pattern", "b+c", ["abbcd", "ébc"], ["ac", "é"]),
        ("string", "pattern", r"^\d+$", ["12"], ["12\n", "١٢", ""]),
        ("string", "pattern", r"(?i)^\pL\b", ["a"], ["1"]),
        ("string", "min_length", 2, ["ab", "é€"], ["é", "😀"]),
        ("string", "max_length", 2, ["😀😀"], ["abc"]),
        ("bytes", "max_length", 2, [b"ab"], ["€".encode()]),
        (array("null"), "min_length", 2, [[None, None]], [[], [None]]),
        (map_of("int"), "max_length", 1, [{}, {"a": 1}], [{"a": 1, "b": 2}]),
        (MILLIS, "max_age", "1h", [NOW - HOUR, 2**63 - 1], [NOW - HOUR - 1, -(2**63)]),
        (MILLIS, "max_future", "1h", [NOW + HOUR, -(2**63)], [NOW + HOUR + 1, 2**63 - 1]),
        (MICROS, "max_age", "1h", [(NOW - HOUR) * 1000], [(NOW - HOUR) * 1000 - 1]),
        (MICROS, "max_future", "1h", [(NOW + HOUR) * 1000], [(NOW + HOUR) * 1000 + 1]),
        (DEBEZIUM_MICROS, "max_age", "1h", [NOW * 1000], [NOW]),
        (DATE, "max_age", "1h", [TODAY], [TODAY - 1]),
        (DATE, "max_future", "1h", [TODAY], [TODAY + 1]),
    ],
)
def test_constraint(kind, name, setting, passing, failing):
    court = Court(record(v=kind), fields={"v": {name: setting}})
    assert [rules(court({"v": value})) for value in passing] == [[]] * len(passing)
    assert [rules(court({"v": value})) for value in failing] == [[f"v:{name}"]] * len(failing)


@pytest.mark.parametrize(
    ("name", "passing", "failing"),
    [
        ("email", "a.b+c@x-y.example zoë@bücher.de", "a a@ @b a@b@c a..b@c a@-b.c a@b."),
        ("uuid", "0a1b2c3d-4e5f-4a6b-8c7d-9E0F1A2B3C4D", "0a1b2c3d4e5f4a6b8c7d9e0f1a2b3c4d"),
        ("uri", "https://x.example/a%20b?q=1#f urn:a:b http://[::1]/", "/a x.example a:%2 a:<"),
        ("hostname", f"a x-1.example. {'a' * 63}.b", f"-a a..b a_b {'a' * 64}.b {'a.' * 127}a"),
        ("ipv4", "0.0.0.0 255.10.199.249", "256.0.0.1 1.2.3 01.2.3.4 1.2.3.4.5"),
        ("ipv6", ":: 2001:db8::1 ::ffff:1.2.3.4", "1.2.3.4 ::g 1::2::3 fe80::1%eth0"),
        ("date", "2024-02-29 2000-02-29 2026-12-31", "1900-02-29 2026-04-31 2026-1-1 20260101"),
        (
            "date-time",
            "2026-01-31T12:00:00Z 2016-12-31t23:59:60.5+05:30",
            "2026-01-31T12:00:00 2026-01-31T24:00:00Z 2026-02-30T00:00:00Z 2026-01-31",
        ),
    ],
)
def test_format(name, passing, failing):
    court = Court(record(v="string"), fields={"v": {"format": name}})
    assert [text for text in passing.split() if court({"v": text}).violations] == []
    spoilt = [*failing.split(), "", passing.split()[0] + "\n"]
    assert [text for text in spoilt if rules(court({"v": text})) != ["v:format"]] == []


def test_every_violation_is_reported_with_its_place_and_readers():
    court = Court(
        record(lines=array(record("L", n="int", tags=map_of("string"))), total=MONEY),
        fields={"lines.*.n": {"min": 1}, "lines.*.tags.*": {"min_length": 1}, "total": {"min": 0}},
        consumers={
            "all": {"team": "team-a"},
            "lines": {"team": "team-a", "reads": ["lines.*.n"]},
        },
    )
    lines = [{"n": 1, "tags": {}}, {"n": 0, "tags": {"a": "x", 'b"': ""}}]
    assert [one[:5] for one in court({"lines": lines, "total": D("-0.05")}).violations] == [
        ("lines.*.n:min", "lines[1].n", "at least 1", "0", ("all", "lines")),
        (
            "lines.*.tags.*:min_length",
            'lines[1].tags["b\\""]',
            "at least 1 character",
            "0 characters",
            ("all",),
        ),
        ("total:min", "total", "at least 0", "-0.05", ("all",)),
    ]


def test_a_constraint_holds_at_its_path_only():
    court = Court(record(a=record("P", n="int"), b="P"), fields={"a.n": {"min": 1}})
    assert rules(court({"a": {"n": 1}, "b": {"n": 0}})) == []


def test_everything_passes_under_a_null_ancestor():
    schema = record(a=["null", record("P", n=["null", "int"])])
    court = Court(schema, fields={"a.n": {"required": True}})
    assert rules(court({"a": None})) == []
    assert rules(court({"a": {"n": None}})) == ["a.n:required"]


def test_constraints_see_what_the_reader_sees():
    narrow = {"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"], "default": "GREEN"}
    reader = record(
        renamed=("double", {"aliases": ["n"]}),
        colour=narrow,
        added=(array("int"), {"default": [5, 0]}),
        note=(["null", "string"], {"default": None}),
    )
    old = record(colour=COLOUR, skipped="string", n="int")
    court = Court(
        reader,
        writer=old,
        history=[old],
        fields={
            "renamed": {"max": 1.5},
            "colour": {"not_in": ["GREEN"]},
            "added.*": {"min": 1},
            "note": {"required": True},
        },
        rules={"sum": {"check": "renamed + double(added[0]) == 7.0"}},
    )
    ruling = court({"colour": "BLUE", "skipped": "", "n": 2})
    assert [(one.path, one.observed) for one in ruling.violations] == [
        ("renamed", "2.0"),
        ("colour", "GREEN"),
        ("added[1]", "0"),
        ("note", "null"),
    ]


def test_a_flood_of_warnings_hides_no_graver_violation():
    names = "abcdefg"
    court = Court(
        record(**dict.fromkeys(names, array("int")), last="int"),
        fields={f"{name}.*": {"min": 1, "action": "warn"} for name in names} | {"last": {"min": 1}},
    )
    ruling = court(dict.fromkeys(names, [0] * 500) | {"last": 0})
    assert ruling.action == "quarantine"
    assert len(ruling.violations) == 50
    assert len(set(rules(ruling))) == len(names) + 1


def test_a_long_value_is_cut_short():
    court = Court(record(v="string"), fields={"v": {"pattern": "^y"}})
    assert len(court({"v": "x" * 10_000}).violations[0].observed) < 200
