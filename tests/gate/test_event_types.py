"""The gate, the registry's level and the console, for contracts with event types."""

import json

import pytest

from enforcer.console.clauses import field_rows, rule_rows
from enforcer.contract.loading import load_bundle
from enforcer.gate.diff import diff_contracts
from enforcer.gate.lint import history_breaks
from enforcer.gate.verify import verify_consumer
from enforcer.ops.cluster.subjects import subject_plans
from enforcer.ops.live_schemas import LiveSchema, Pulled
from enforcer.ops.pull import edits
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from enforcer.settings import Settings
from tests.support.judging import bundle, contract, record

NOTE = ("string", {"default": ""})
PLACED = record("shop.Placed", id="string", total="long", note=NOTE)
REFUNDED = record("shop.Refunded", id="string", amount="long", note=NOTE)
SHIPPED = record("shop.Shipped", id="string")
EVENTS = [PLACED, REFUNDED]
CONSUMERS = {
    "ledger": {"team": "team-b", "reads": ["Refunded"]},
    "mailer": {"team": "team-b", "reads": ["Placed.note"]},
    "lake": {"team": "team-b"},
}


def changes(old, new, was=None, now=None, consumers=CONSUMERS):
    before = contract(old, consumers=consumers, **was or {})
    after = contract(new, consumers=consumers, **(was if now is None else now) or {})
    return {
        (one.rule, one.path, one.consumers)
        for one in diff_contracts(before, after)
        if not one.rule.startswith("version.") and (one.path or one.severity != "notice")
    }


def test_a_new_type_needs_approval_from_those_who_read_everything():
    assert changes(EVENTS, [SHIPPED, *EVENTS]) == {("type.added", "Shipped", ("lake",))}
    listing = {"ledger": CONSUMERS["ledger"]}
    assert changes(EVENTS, [*EVENTS, SHIPPED], consumers=listing) == {
        ("schema.changed", "Shipped", ())
    }


def test_a_new_type_may_share_a_short_name():
    theirs = record("bank.Refunded", iban="string")
    everything = {"lake": CONSUMERS["lake"]}
    was, now = {"Refunded.amount": {"min": 0}}, {"[shop.Refunded].amount": {"min": 0}}
    assert changes(EVENTS, [*EVENTS, theirs], {"fields": was}, {"fields": now}, everything) == {
        ("type.added", "[bank.Refunded]", ("lake",))
    }


def test_a_second_type_may_join_a_single_one():
    was = {"fields": {"id": {"min_length": 1, "means": "the order", "pii": True}}}
    now = {"fields": {"Placed.id": was["fields"]["id"]}}
    was["rules"] = {"r": {"check": "total > 0"}}
    now["rules"] = {"r": {"check": "total > 0", "for": "Placed"}}
    everything = {"lake": CONSUMERS["lake"]}
    assert changes(PLACED, EVENTS, was, now, everything) == {("type.added", "Refunded", ("lake",))}
    short = record("shop.Placed", id="string", total="long")
    assert ("field.removed", "note", ("lake",)) in changes(
        PLACED, [short, REFUNDED], consumers=everything
    )


@pytest.mark.parametrize(
    ("mode", "rule"), [("full_transitive", "schema.backward"), ("forward", "field.removed")]
)
def test_removing_a_type(mode, rule):
    found = changes([*EVENTS, SHIPPED], EVENTS, {"compatibility": mode})
    assert found == {(rule, "Shipped", ("lake",))}


def test_a_change_within_a_type_concerns_its_readers():
    short = record("shop.Refunded", id="string", amount="long")
    assert changes(EVENTS, [PLACED, short]) == {
        ("field.removed", "Refunded.note", ("lake", "ledger"))
    }
    retyped = record("shop.Placed", id="string", total="string", note=NOTE)
    assert {path for _, path, _ in changes(EVENTS, [retyped, REFUNDED])} == {"Placed.total"}


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        (["id"], ["Placed.id"], {"constraint.loosened"}),
        (["Placed.id"], ["id"], {"check.tightened"}),
        (["id"], ["Placed.id", "Refunded.id"], set()),
    ],
)
def test_constraints_are_compared_by_the_types_that_they_reach(was, now, expected):
    old, new = ({"fields": {path: {"min_length": 1} for path in paths}} for paths in (was, now))
    found = {rule for rule, _, _ in changes(EVENTS, EVENTS, old, new)}
    assert found - {"contract.described"} == expected


def test_pii_that_a_type_loses_needs_approval():
    old, new = ({"fields": {path: {"pii": True}}} for path in ("note", "Placed.note"))
    assert changes(EVENTS, EVENTS, old, new) == {
        ("pii.dropped", "Refunded.note", ("lake", "ledger"))
    }


def test_a_rule_for_fewer_types_is_weaker():
    wide, narrow = ({"rules": {"r": {"check": "id != ''"} | f}} for f in ({}, {"for": "Placed"}))
    readers = ("Refunded.id", ("lake", "ledger"))
    assert changes(EVENTS, EVENTS, wide, narrow) == {("rule.weakened", *readers)}
    assert changes(EVENTS, EVENTS, narrow, wide) == {("check.tightened", *readers)}


def test_history_may_hold_single_types():
    older = [record("shop.Placed", id="string", total="long"), REFUNDED]
    assert list(history_breaks(contract(EVENTS, history=older))) == []
    retyped = [record("shop.Placed", id="string", total="string"), REFUNDED]
    breaks = history_breaks(contract(EVENTS, history=retyped, compatibility="backward"))
    assert [(rule, found.path) for _, (rule, found) in breaks] == [
        ("schema.backward", "Placed.total")
    ]


def verified(entry, reader=None, **clauses):
    entry = {"team": "team-b", **entry} | ({"schema": "r.avsc"} if reader else {})
    files = bundle(EVENTS, consumers={"app": entry}, **clauses) | {"r.avsc": json.dumps(reader)}
    loaded = load_bundle(files)
    found = verify_consumer(loaded, "app", loaded.readers.get("app"))
    return {(one.rule, one.path) for one in found}


def test_an_expectation_must_follow_in_every_type_that_it_reaches():
    typed, bare = ({"expects": {"fields": {p: {"min_length": 1}}}} for p in ("Placed.id", "id"))
    assert verified(typed, fields={"id": {"min_length": 1}}) == set()
    narrow = {"fields": {"Placed.id": {"min_length": 1}}}
    assert verified(bare, **narrow) == {("verify.expects", "Refunded.id")}
    rule = {"r": {"check": "size(id) > 0", "for": "Refunded"}}
    assert verified(bare, rules=rule, **narrow) == set()
    assert verified(typed, rules=rule) == {("verify.expects", "Placed.id")}


def test_a_reader_needs_only_the_types_that_it_reads():
    reader = record("shop.Refunded", amount="long")
    assert verified({"reads": ["Refunded.amount"]}, reader) == set()
    assert verified({}, reader) == {("verify.reader", "Placed")}
    assert verified({"reads": ["Refunded.id"]}, reader) == {
        ("verify.undeclared", "Refunded.amount")
    }
    wrong = [record("shop.Refunded", amount="int")]
    assert verified({"reads": ["Refunded"]}, wrong) == {("verify.reader", "Refunded.amount")}


@pytest.mark.parametrize(
    ("clauses", "levels"),
    [
        ({}, {"BACKWARD_TRANSITIVE"}),
        ({"compatibility": "forward"}, {"NONE"}),
        ({"history": [PLACED]}, {"NONE"}),
        ({"registry": {"subjects": "topic_record"}}, {"FULL_TRANSITIVE"}),
    ],
)
def test_the_registrys_level_lets_a_type_be_added(stub_registry, clauses, levels):
    registry = Registry.from_settings(Settings(registry=stub_registry.url))
    plans = subject_plans(registry, contract(EVENTS, **clauses))
    assert {plan.wanted_level for plan in plans} == levels


@pytest.mark.parametrize(("changed", "file"), [(PLACED, "p.avsc"), (REFUNDED, "r.avsc")])
def test_pull_rewrites_only_that_types_file(changed, file):
    head = json.loads(bundle("int")["contract.yaml"])
    head |= {"schema": ["p.avsc", "r.avsc"], "root": ["Placed", "Refunded"]}
    documents = {"contract.yaml": head, "p.avsc": PLACED, "r.avsc": REFUNDED}
    ours = load_bundle({name: json.dumps(one) for name, one in documents.items()})
    wider = changed | {"fields": [*changed["fields"], {"name": "n", "type": "int", "default": 0}]}
    written = LiveSchema(7, RegisteredSchema(json.dumps(wider), "AVRO"), ours.format.parse(wider))
    assert {n: json.loads(text) for n, text in edits(ours, Pulled(written)).items()} == {
        file: wider
    }


def test_the_console_shows_each_types_fields_with_the_clauses_that_reach_them():
    fields = {"id": {"min_length": 1}, "Placed.id": {"max_length": 9}}
    rules = {"r": {"check": "amount > 0", "for": "Refunded"}}
    shown = contract(EVENTS, fields=fields, rules=rules, consumers=CONSUMERS)
    rows = {row.path: row for row in field_rows(shown)}
    assert list(rows["Placed.id"].constraints) == ["id:min_length", "Placed.id:max_length"]
    assert list(rows["Refunded.id"].constraints) == ["id:min_length"]
    assert rows["Refunded.id"].read_by == ("lake", "ledger")
    assert rule_rows(shown)[0].message.startswith("For Refunded.")
