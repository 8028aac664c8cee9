"""A field with implicit presence is unset when it is its zero, for every clause that asks."""

from datetime import date

import pytest

import enforcer
from enforcer.gate.confluent.field_rules import check_for
from enforcer.gate.draft.suggestions import suggest
from enforcer.gate.possible import Possible
from enforcer.gate.verify import verify_consumer
from enforcer.journal import samples
from enforcer.relay.telemetry.measures import measures_of
from enforcer.schema.paths import resolve
from tests.support.formats import contract_of, proto

SCHEMA = proto(
    "enum E { NONE = 0; A = 1; } message M { string s = 1; bytes b = 2; sint64 n = 3; double x = 4;"
    " bool ok = 5; E e = 6; repeated int32 many = 7; map<string, int32> named = 8;"
    " optional int32 maybe = 9; oneof one { E chosen = 10; } M inner = 11; repeated M kids = 12; }"
)
# A field, a value that counts as unset, and one that counts as set.
CASES = [
    ("s", "", "a"),
    ("b", b"", b"\0"),
    ("n", 0, -1),
    ("x", 0.0, -0.0),
    ("x", 0.0, float("nan")),
    ("ok", False, True),
    ("e", "NONE", "A"),
    ("many", [], [0]),
    ("named", {}, {"": 0}),
    ("maybe", None, 0),
    ("chosen", None, "NONE"),
]


def broken(contract, record):
    return {one.rule for one in enforcer.Judge(contract).check_record(record).violations}


@pytest.mark.parametrize(("name", "unset", "given"), CASES)
def test_required_has_and_null_rate_agree(name, unset, given):
    paths = (name, f"inner.{name}", f"kids.*.{name}")
    checks = {
        "bare": f"has({name})",
        "named": f"has(message.{name})",
        "nested": f"has(inner.{name})",
        "each": f"kids.all(k, has(k.{name}))",
        "chosen_owner": f"has((size(kids) > 9 ? inner : kids[0]).{name})",
    }
    contract = contract_of(
        "protobuf",
        SCHEMA,
        fields={path: {"required": True} for path in paths},
        rules={rule: {"check": check} for rule, check in checks.items()},
        service={"null_rate": {name: "1%"}},
    )

    def record(value):
        return {name: value, "inner": {name: value}, "kids": [{name: value}]}

    assert broken(contract, record(given)) == set()
    assert broken(contract, record(unset)) == {*checks, *(f"{path}:required" for path in paths)}
    [measure], sums = measures_of(contract), {}
    measure.add(sums, [unset, given, given, None], 1.0, 0)
    assert (sums[samples.HITS], sums[samples.WEIGHT]) == (2, 4)


def test_an_item_and_a_field_under_an_unset_message_pass():
    fields = {path: {"required": True} for path in ("many.*", "named.*", "inner.n")}
    rules = {"r": {"check": "has(named.k) && !has(inner.n) && many.all(i, has(i))"}}
    contract = contract_of("protobuf", SCHEMA, fields=fields, rules=rules)
    assert broken(contract, {"many": [0], "named": {"k": 0}}) == set()


@pytest.mark.parametrize("expr", ["has(value)", "name == 'n' ; has(message.n)"])
def test_confluent_s_field_rules(expr):
    target = resolve(contract_of("protobuf", SCHEMA).schema.parsed, "inner.n")
    contract = contract_of("protobuf", SCHEMA, rules={"r": {"check": check_for(expr, target, [])}})
    assert [broken(contract, {"inner": {"n": n}}) for n in (0, 1)] == [{"r"}, set()]


def test_has_is_refused_where_event_types_disagree_on_presence():
    schema = proto("message A { int32 n = 1; } message B { optional int32 n = 1; } message C {}")
    rules = {"r": {"check": "has(message.n)"}}
    with pytest.raises(enforcer.ContractError, match="add `for: "):
        contract_of("protobuf", schema, wire="confluent", root=["A", "B", "C"], rules=rules)
    contract = contract_of("protobuf", schema, wire="confluent", root=["A", "C"], rules=rules)
    assert [broken(contract, ("A", {"n": n})) for n in (0, 1)] == [{"r"}, set()]


REQUIRED = {"required": True}


@pytest.mark.parametrize(
    ("path", "promise", "expected", "follows"),
    [
        ("n", {}, REQUIRED, False),
        ("many", {}, REQUIRED, False),
        ("many.*", {}, REQUIRED, True),
        ("n", {"min": 0}, REQUIRED, False),
        ("n", {"min": 1}, REQUIRED, True),
        ("x", {"greater_than": 0}, REQUIRED, True),
        ("s", {"format": "email"}, REQUIRED, True),
        ("many", {"min_length": 1}, REQUIRED, True),
        ("e", {"in": ["A"]}, REQUIRED, True),
        ("n", REQUIRED, REQUIRED, True),
        ("n", REQUIRED | {"mask": "redact"}, REQUIRED, False),
        ("s", REQUIRED, {"min_length": 1}, True),
        ("e", REQUIRED, {"in": ["A"]}, True),
        ("x", REQUIRED, {"not_in": [0]}, False),
        ("n", "n != null", REQUIRED, False),
        ("n", "has(n)", REQUIRED, True),
        ("n", "n == null || has(n)", REQUIRED, False),
        ("maybe", "maybe != null", REQUIRED, True),
    ],
)
def test_what_a_consumer_may_expect(path, promise, expected, follows):
    is_rule = isinstance(promise, str)
    clauses = {"rules": {"r": {"check": promise}}} if is_rule else {"fields": {path: promise}}
    consumers = {"mart": {"team": "team-a", "expects": {"fields": {path: expected}}}}
    contract = contract_of("protobuf", SCHEMA, consumers=consumers, **clauses)
    assert (verify_consumer(contract, "mart", None, date(2026, 1, 1)) == []) == follows


def test_lint_s_prover_sees_what_required_forbids():
    schema, given = contract_of("protobuf", SCHEMA).schema.parsed, ("required", True)
    assert Possible(resolve(schema, "e"), [given]).excluded_by("NONE") == given
    assert Possible(resolve(schema, "many"), [given, ("max_length", 0)]).is_empty()
    assert not Possible(resolve(schema, "maybe"), [given]).excluded_by(0)


def test_a_draft_requires_only_what_the_sample_sets():
    schema = contract_of("protobuf", SCHEMA).schema.parsed
    assert suggest(resolve(schema, "e"), ["A"] * 20, private=False) == REQUIRED
    assert suggest(resolve(schema, "e"), ["A"] * 20 + ["NONE"], private=False) == {}
    assert suggest(resolve(schema, "n"), [0] * 20, private=False) == {"min": 0}
