"""A mask, and `pii`, cover every place that repeats the value. The cases are model-labelled."""

import json
from pathlib import Path

import pytest

import enforcer
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import load_checked_contract
from tests.support.debezium import optional
from tests.support.formats import DRAFT_2020, contract_of, judge_of, obj, proto
from tests.support.judging import PREFIX, Court, contract, decode, map_of, record, rules

CASES = Path(__file__).parents[1] / "cases" / "cdc"
SECRET = "zqx@example.com"
PERSON = {"$ref": "#/$defs/Person"}
ANN = {"email": SECRET, "city": "Lyon"}
MASKED = {"email": "[redacted]", "city": "Lyon"}
REDACT = {"mask": "redact"}


def judged(judge, value):
    """The ruling, what is published as JSON, and what `dlq show` has."""
    body = json.dumps(value).encode()
    ruling = judge.judge(body, None, None, 0)
    return ruling, json.loads(ruling.value or body), judge.show(body, None, None)["value"]


def real(name):
    [file] = (CASES / name).glob("contracts/*/contract.yaml")
    judge = ContractJudge(load_checked_contract(file), mask_key=b"k")
    records = map(json.loads, (CASES / name / "records.jsonl").read_text().splitlines())
    return judge, [one["value"].encode() for one in records if one["value"]]


def test_an_untyped_before_is_masked_and_shown_as_after_is():
    judge, (update, delete, *_) = real("json-before-leak")
    published = json.loads(judge.judge(update, None, None, 0).value)
    for column in ("email", "full_name", "phone", "birth"):
        assert published["before"][column] == published["after"][column]
    assert published["before"]["tier"] == "gold"
    for value in (update, delete):
        ruling, shown = judge.judge(value, None, None, 0), judge.show(value, None, None)
        assert ruling.action == "forward"
        assert "zqx" not in f"{ruling.value}{shown}".lower()
    assert shown["value"]["before"]["email"] == "(withheld)"
    assert shown["value"]["before"]["tier"] == "basic"


def test_the_statement_of_a_real_change_is_emptied():
    judge, values = real("mariadb-query")
    queries = [json.loads(value)["payload"]["source"]["query"] for value in values]
    assert any("@" in (query or "") for query in queries)
    for value in values:
        ruling = judge.judge(value, None, None, 0)
        assert ruling.action == "forward"
        assert "@" not in f"{ruling.value}{judge.show(value, None, None)}"


ROW = obj(email="string", city="string")


@pytest.mark.parametrize("unlisted", ["quarantine", "remove", "forward"])
@pytest.mark.parametrize(
    "before",
    [
        {},
        {"type": ["object", "null"]},
        ROW,
        obj(city="string"),
        obj(email={}, city={}),
        {"oneOf": [{"type": "null"}, ROW]},
    ],
    ids=str,
)
def test_before_is_covered_by_name(before, unlisted):
    schema = obj(before=before, after=ROW, source=obj(db="string"), op="string")
    judge = judge_of("json", schema, fields={"after.email": REDACT}, unlisted_fields=unlisted)
    ruling, published, shown = judged(judge, {"before": ANN, "op": "d"})
    assert (ruling.action, published["before"]) == ("forward", MASKED)
    assert SECRET not in str(shown)
    ruling, published, _ = judged(judge, {"before": {"new": SECRET}, "op": "d"})
    assert (ruling.action == "forward" and SECRET in str(published)) == (unlisted == "forward")


@pytest.mark.parametrize("source", [{}, obj(db="string"), obj(query=["string", "null"]), None])
def test_rows_and_statements_that_the_schema_lacks_are_covered_when_forwarded(source):
    schema = obj(after=ROW, op="string", **{} if source is None else {"source": source})
    judge = judge_of("json", schema, fields={"after.email": REDACT}, unlisted_fields="forward")
    change = {"before": ANN, "source": {"db": "shop", "query": SECRET}, "__query": SECRET}
    ruling, published, shown = judged(judge, change)
    assert (ruling.action, published["before"]) == ("forward", MASKED)
    assert published["source"]["db"] == "shop"
    assert SECRET not in f"{published}{shown}"


def avro_change(before, **source):
    address = record("Address", street="string")
    return record(
        "Envelope",
        before=optional(before),
        after=optional(record("After", email="string", home=address, work="Address")),
        source=record("Source", db="string", **source),
        op="string",
    )


BEFORE = record(
    "Before",
    email="string",
    home=record("Home", street="string"),
    work=record("Work", street="string"),
)
FIELDS = {"after.email": REDACT, "after.home.street": REDACT}


@pytest.mark.parametrize("known", [True, False])
def test_avro_rows_of_different_types_and_a_statement_that_the_writer_gained(known):
    writer = avro_change(BEFORE, query=optional("string"))
    schema = writer if known else avro_change(BEFORE)
    court = Court(schema, writer=writer, fields=FIELDS, cdc="debezium")
    row = {"email": SECRET, "home": {"street": SECRET}, "work": {"street": SECRET}}
    change = {"before": row, "source": {"db": "shop", "query": SECRET}, "op": "d"}
    ruling = court(change)
    published = decode(writer, ruling.value.removeprefix(PREFIX))
    assert (rules(ruling), published["source"]) == ([], {"db": "shop", "query": None})
    assert published["before"]["work"] == {"street": "[redacted]"}
    assert SECRET not in f"{published}{court.judge.show(court.framed(change), None, None)}"


@pytest.mark.parametrize(
    ("before", "why"),
    [
        (map_of("string"), "can't find that column"),
        ("string", "can't find that column"),
        (record("Before", email=map_of("string")), "before.email repeats a masked value"),
    ],
)
def test_a_row_that_a_mask_cannot_reach_does_not_load(before, why):
    with pytest.raises(enforcer.ContractError, match=why):
        contract(avro_change(before), fields=FIELDS)
    mended = contract(avro_change(before), fields=FIELDS | {"before": {"mask": "remove"}})
    assert (mended.mask_of("before"), mended.mask_of("after")) == ("remove", None)


def test_a_protobuf_struct_for_a_row_does_not_load():
    schema = proto(
        "message Row { string email = 1; } "
        "message Change { google.protobuf.Struct before = 1; Row after = 2; }",
        "google/protobuf/struct.proto",
    )
    with pytest.raises(enforcer.ContractError, match="can't find that column"):
        contract_of("protobuf", schema, fields={"after.email": REDACT})


def with_second_use(second):
    return {"$schema": DRAFT_2020, "$defs": {"Person": ROW}, **obj(first=PERSON, second=second)}


USES = [
    ({"allOf": [PERSON], "description": "as pydantic 1 writes it"}, lambda one: one),
    ({"allOf": [PERSON, obj(vip="boolean")]}, lambda one: one),
    (PERSON | {"type": "object"}, lambda one: one),
    (PERSON | {"required": ["city"]}, lambda one: one),
    ({"anyOf": [PERSON, {}]}, lambda one: one),
    ({"if": {"required": ["city"]}, "then": PERSON}, lambda one: one),
    ({"dependentSchemas": {"city": PERSON}}, lambda one: one),
    ({"type": "array", "prefixItems": [{}, PERSON]}, lambda one: [1, one]),
    ({"prefixItems": [{}], "items": PERSON}, lambda one: [1, one]),
    ({"type": "array", "contains": PERSON}, lambda one: [one]),
    ({"type": "object", "patternProperties": {"^a": PERSON}}, lambda one: {"ab": one}),
    ({"unevaluatedProperties": PERSON}, lambda one: {"ab": one}),
    (obj(n="integer") | {"additionalProperties": PERSON}, lambda one: {"ab": one}),
    (
        {"prefixItems": [{"items": {"items": {"items": {"items": {"items": PERSON}}}}}]},
        lambda one: [[[[[[one]]]]]],
    ),
]


@pytest.mark.parametrize(("second", "around"), USES, ids=[str(one) for one, _ in USES])
def test_every_use_of_a_definition_is_covered(second, around):
    schema, value = with_second_use(second), {"second": around(ANN)}
    judge = judge_of("json", schema, fields={"first.email": REDACT}, unlisted_fields="forward")
    ruling, published, shown = judged(judge, value)
    assert (ruling.action, published) == ("forward", {"second": around(MASKED)})
    assert SECRET not in str(shown)
    assert rules(judged(judge, {"second": around({"Email": SECRET})})[0]) != []
    for marked in ("first.email", "first"):
        never = {"never": {"check": "second == null"}}
        private = judge_of("json", schema, fields={marked: {"pii": True}}, rules=never)
        ruling, _, shown = judged(private, value)
        assert rules(ruling) == ["never"]
        assert SECRET not in f"{ruling.violations}{shown}"


def test_a_namesake_in_another_definition_is_left_alone():
    company = obj(email="string", city="string")
    second = {"prefixItems": [company, PERSON], "patternProperties": {"^a": PERSON}}
    judge = judge_of("json", with_second_use(second), fields={"first.email": REDACT})
    assert judged(judge, {"second": [ANN, ANN]})[1] == {"second": [ANN, MASKED]}
    assert judged(judge, {"second": {"a": ANN, "b": ANN}})[1]["second"] == {"a": MASKED, "b": ANN}


def test_a_use_that_the_mask_would_always_break_does_not_load():
    schema = with_second_use(PERSON | {"required": ["email"]})
    with pytest.raises(enforcer.ContractError, match=r"second\.email repeats a masked value"):
        contract_of("json", schema, fields={"first.email": {"mask": "remove"}})


@pytest.mark.parametrize("format", ["avro", "json"])
def test_a_key_may_repeat_what_is_dropped_without_being_masked(format):
    fields = {"before": {"mask": "remove"}, "after.email": REDACT}
    row = {"id": 123_456, "email": SECRET}
    if format == "avro":
        rows = {
            "before": optional(record("Row", id="int", email="string")),
            "after": optional("Row"),
        }
        writer = record(**rows, ref=optional("string"))
        court = Court(record(**rows), writer=writer, fields=fields, unlisted_fields="remove")
        judge, value = court.judge, court.framed({"before": row, "ref": "123456"})
    else:
        schema = obj(before={}, after=obj(id="integer", email="string"))
        judge = judge_of("json", schema, fields=fields, unlisted_fields="remove")
        value = json.dumps({"before": row, "ref": "123456"}).encode()
    assert rules(judge.judge(value, b"123456", None, 0)) == []
    assert rules(judge.judge(value, SECRET.encode(), None, 0)) == ["key.exposes"]
