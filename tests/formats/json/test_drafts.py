"""Drafts 4 and 6, mixed drafts, and a vendor's own `$schema`."""

import json

import jsonschema
import pytest

from enforcer.contract.problems import ContractError
from enforcer.formats import format_named
from enforcer.judge.judge import ContractJudge
from tests.formats.json.test_gate import BACKWARD, UNDECIDED, objections
from tests.support.formats import DRAFT_2020, contract_of, found, judge_of, obj, prefix

FOUR = {"$schema": "http://json-schema.org/draft-04/schema#"}
SIX = {"$schema": "http://json-schema.org/draft-06/schema#"}
SEVEN = {"$schema": "http://json-schema.org/draft-07/schema#"}
POSITIVE = {"type": "number", "minimum": 0, "exclusiveMinimum": True}


def accepts(judge, body):
    return found(judge, body) == []


@pytest.mark.parametrize(
    ("draft", "other"), [(FOUR, jsonschema.Draft4Validator), (SIX, jsonschema.Draft6Validator)]
)
def test_verdicts_are_those_of_another_validator_of_that_draft(public, draft, other):
    """Draft 7's cases are relabelled, so its later keywords must be ignored."""
    judged = differing = 0
    for file in sorted((public / "json-schema" / "draft7").glob("*.json")):
        for group in json.loads(file.read_bytes()):
            text = json.dumps(group["schema"])
            if not text.startswith("{") or "http" in text or "$id" in text:
                continue
            schema = group["schema"] | draft
            if not other(other.META_SCHEMA).is_valid(schema):
                continue
            try:
                judge = judge_of("json", schema)
            except ContractError as error:
                pytest.fail(f"{group['description']}: {error}")
            for case in group["tests"]:
                expected = other(schema).is_valid(case["data"])
                assert accepts(judge, case["data"]) == expected, (schema, case["data"])
                judged, differing = judged + 1, differing + (expected != case["valid"])
    assert judged > 600
    assert differing > 5


@pytest.mark.parametrize("beside", [{}, {"minProperties": 0}], ids=["reader", "library"])
def test_draft_4_has_its_own_integers_and_bounds(beside):
    judge = judge_of("json", FOUR | obj(n=["integer", "null"], x=POSITIVE) | beside)
    for number in (b"1", b"-0", b"9" * 30, b"null"):
        assert accepts(judge, b'{"n": %b, "x": 0.1}' % number), number
    for number in (b"1.0", b"1e2", b"1.5", b"9" * 30 + b".0"):
        assert found(judge, b'{"n": %b}' % number) == [("json.schema", "n")], number
    assert "draft 4" in judge.judge(b'{"n": 1.0}', None, None, 0).violations[0].expected
    assert found(judge, {"x": 0}) == [("json.schema", "x")]
    assert accepts(judge_of("json", SIX | obj(n="integer") | beside), b'{"n": 1.0}')


def test_draft_4_s_id_is_an_address_and_content_is_only_an_annotation():
    money = FOUR | {"id": "https://example.com/money", **POSITIVE}
    schema = FOUR | obj(
        a={"$ref": "https://example.com/money"},
        b={"$ref": "#name"},
        id={"contentEncoding": "base64", "not": {"type": "null"}},
    )
    schema["definitions"] = {"n": {"id": "#name", "type": "string"}}
    judge = judge_of("json", schema, files={"m.json": money})
    assert accepts(judge, {"a": 1, "b": "x", "id": "%%"})
    assert [found(judge, one)[0][1] for one in ({"a": 0}, {"b": 0})] == ["a", "b"]


# Laid out as NJsonSchema, which Confluent's .NET serializer uses, lays out a class.
DOTNET = FOUR | {
    "title": "Order",
    "type": "object",
    "additionalProperties": False,
    "required": ["Id"],
    "properties": {
        "Id": {"type": "string", "format": "guid", "minLength": 1},
        "Units": {"type": "integer", "format": "int32", "maximum": 100.0, "minimum": 1.0},
        "Total": {"type": "number", "format": "decimal", "exclusiveMinimum": 0.0},
        "At": {"type": ["null", "string"], "format": "date-time"},
        "Email": {"type": ["null", "string"], "pattern": r"^[\w-\.]+\@[\w-]+\.\w{2,4}$"},
        "State": {"$ref": "#/definitions/State"},
        "Buyer": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Buyer"}]},
        "Parent": {"oneOf": [{"type": "null"}, {"$ref": "#"}]},
    },
    "definitions": {
        "State": {"type": "integer", "x-enumNames": ["New", "Paid"], "enum": [0, 1]},
        "Buyer": obj(closed=True, Name=["null", "string"], Age="integer"),
    },
}
ORDER = {"Id": "a", "Units": 2, "Total": 9.5, "At": "2026-01-31T12:00:00.1234567+01:00"}
ORDER |= {"Email": "a-b.c@d.org", "State": 1, "Buyer": {"Name": "Ada", "Age": 36}, "Parent": None}


def test_a_dotnet_class_is_checked_and_masked():
    fields = {"Buyer.Name": {"mask": "hash"}, "Buyer.Age": {"mask": "redact"}, "Units": {"max": 5}}
    judge = judge_of("json", DOTNET, fields=fields)
    published = json.loads(judge.judge(json.dumps(ORDER).encode(), None, None, 0).value)
    assert published | {"Buyer": None} == ORDER | {"Buyer": None}
    assert (len(published["Buyer"]["Name"]), repr(published["Buyer"]["Age"])) == (64, "0")
    assert found(judge, ORDER | {"Units": 6}) == [("Units:max", "Units")]
    for name, value in {"Total": 0, "State": 2, "Email": "a@b"}.items():
        assert found(judge, ORDER | {name: value}) == [("json.schema", name)]
    with pytest.raises(ContractError, match="refuses what `mask: redact` writes"):
        contract_of("json", FOUR | obj(x=POSITIVE), fields={"x": {"mask": "redact"}})


def test_a_schema_keeps_its_meaning_when_it_is_written_out_whole():
    format = format_named("json")
    schema = format.parse(DOTNET)
    again = format.parse(format.document(format.standalone(schema)))
    assert format.identity(again) == format.identity(schema)
    assert format.identity(format.parse(FOUR | obj(n="integer"))) != format.identity(
        format.parse(obj(n="integer"))
    )


@pytest.mark.parametrize(("ours", "theirs"), [(FOUR, {"$schema": DRAFT_2020}), (SEVEN, FOUR)])
def test_a_record_meets_its_writer_s_draft_and_the_contract_s(ours, theirs):
    judge = ContractJudge(contract_of("json", ours | obj(n="integer"), wire="confluent"))
    assert judge.learn("value", 7, (theirs | obj(n="integer"), []))
    assert accepts(judge, prefix("json", 7) + b'{"n": 1}')
    assert found(judge, prefix("json", 7) + b'{"n": 1.0}') == [("json.schema", "n")]


def test_each_file_keeps_its_own_draft():
    pair = FOUR | {"items": [{"type": "integer"}, {"const": 1}], "additionalItems": False}
    top = {"$schema": DRAFT_2020, **obj(pair={"$ref": "p.json", "minItems": 1}, n="integer")}
    judge = judge_of("json", top, files={"p.json": pair})
    assert accepts(judge, {"pair": [1, 2], "n": 1.0})
    assert not any(accepts(judge, {"pair": one}) for one in ([], [1.0], [1, 1, 1]))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (FOUR | obj(x=POSITIVE), SIX | obj(x={"type": "number", "exclusiveMinimum": 0}), set()),
        (FOUR | obj(x={"type": "number", "minimum": 0}), FOUR | obj(x=POSITIVE), {BACKWARD}),
        (FOUR | obj(x={"const": 1}), SIX | obj(x={"const": 1}), {BACKWARD}),
        (FOUR | obj(n="integer"), FOUR | obj(n="integer", m="integer"), set()),
        (FOUR | obj(n="integer"), SEVEN | obj(n="integer"), {UNDECIDED}),
    ],
)
def test_the_gate_compares_meanings(old, new, expected):
    assert objections(old, new) == expected


@pytest.mark.parametrize(
    ("address", "schema", "good", "bad"),
    [
        ("https://example.com/meta/1", {"const": 1}, 1, 2),
        ("https://example.com/meta/1", POSITIVE, 1, 0),
        ("https://example.com/meta/1", {"prefixItems": [{"type": "null"}]}, [None], [1]),
        ("http://json-schema.org/schema#", {"type": "integer"}, 1.0, "1"),
        ("http://iglucentral.com/schemas/self-desc/1-0-0#", {"type": "integer"}, 1, 1.0),
    ],
)
def test_a_vendor_s_own_schema_keyword(address, schema, good, bad):
    judge = judge_of("json", {"$schema": address, **obj(a=schema)})
    assert (accepts(judge, {"a": good}), accepts(judge, {"a": bad})) == (True, False)
