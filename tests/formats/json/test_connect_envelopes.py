"""A consumer reads a payload by its envelope, and can read the envelope itself."""

import json

import pytest

from enforcer.formats.json.connect import from_connect
from tests.support import headers
from tests.support.envelopes import column, enveloped, struct
from tests.support.formats import found, judge_of, obj

TEXT, SECRET = column("string", True), "ann@example.com"
ROW = struct(
    "Row",
    {
        "n": column("int32"),
        "text": column("string"),
        "later": column("int8", default=1),
        "real": column("double", True),
        "list": column("array", True, items=column("int64")),
    },
)


def published(judge, value, own_headers=None):
    ruling = judge.judge(value, None, own_headers, 0)
    assert ruling.action == "forward", ruling.violations
    assert judge.judge(ruling.value, None, own_headers, 0).action == "forward"
    return ruling.value


def stated(value):
    return {one["field"]: one for one in json.loads(value)["schema"]["fields"]}


@pytest.mark.parametrize("schema_first", [True, False])
@pytest.mark.parametrize(
    ("payload", "path"),
    [
        ({"n": 2**31 - 1, "text": "", "later": None, "real": "NaN", "list": [-(2**63)]}, None),
        ({"n": 2**31, "text": ""}, "n"),  # the converter would read a negative number
        ({"n": 0.5, "text": ""}, "n"),
        ({"n": 1}, "text"),
        ({"n": 1, "text": None}, "text"),
        ({"n": 1, "text": "", "list": [2**63]}, "list[0]"),
    ],
)
def test_a_payload_must_fit_its_own_envelope(payload, path, schema_first):
    own = obj(n="number", text=["string", "null"])
    judge = judge_of("json", own, wire="connect", fields={"n": {"greater_than": 0}})
    violations = judge.judge(
        enveloped(ROW, payload, schema_first=schema_first), None, None, 0
    ).violations
    assert [(one.rule, one.path) for one in violations] == [("json.schema", path)] * bool(path)
    assert all("own envelope" in one.expected for one in violations)


def test_space_before_a_payload_does_not_matter_once_its_schema_is_remembered():
    judge = judge_of("json", from_connect(ROW), wire="connect")
    value = enveloped(ROW, {"n": 1, "text": ""})
    assert found(judge, value) == found(judge, value.replace(b'"payload":', b'"payload": ')) == []


@pytest.mark.parametrize("mask", ["hash", "redact"])
@pytest.mark.parametrize("is_drafted", [True, False])
def test_a_masked_field_s_default_is_masked(mask, is_drafted):
    schema = struct("Row", {"email": column("string", default=SECRET)})
    own = from_connect(schema) if is_drafted else obj(email="string")
    judge = judge_of("json", own, wire="connect", fields={"email": {"mask": mask}})
    value = published(judge, enveloped(schema, {"email": SECRET}))
    assert stated(value)["email"]["default"] == json.loads(value)["payload"]["email"] != SECRET


def test_a_default_that_holds_a_masked_field_is_left_out():
    inner = struct("Inner", {"email": TEXT}) | {"default": {"email": SECRET}}
    schema, fields = struct("Row", {"payer": inner}), {"payer.email": {"mask": "hash"}}
    judge = judge_of("json", obj(payer=obj(email="string")), wire="connect", fields=fields)
    assert b"ann" not in published(judge, enveloped(schema, {"payer": {"email": SECRET}}))


def test_the_keys_of_a_removed_map_are_not_published_as_an_outbox_s_field_names():
    schema = struct("payload", {"shares": struct("payload.shares", {SECRET: TEXT}, True)})
    own = obj(shares={"type": "object", "additionalProperties": {"type": "string"}})
    judge = judge_of("json", own, wire="connect", fields={"shares": {"mask": "remove"}})
    assert b"ann" not in published(judge, enveloped(schema, {"shares": {SECRET: "1"}}))


@pytest.mark.parametrize("name", ["Placed", "no.Type"])
def test_an_envelope_is_checked_and_amended_under_a_type_header(name):
    clauses = {"fields": {"email": {"mask": "remove"}}, "unlisted_fields": "remove"}
    judge, typed = headers.Topic("json", "connect", **clauses).judge, headers.typed("Placed")
    text = column("string")
    schema = struct(name, {"id": text, "email": text, "total": column("int8"), "new": TEXT})
    value = published(judge, enveloped(schema, headers.event("Placed")), typed)
    assert stated(value)["email"]["optional"] is True
    wide = judge.judge(enveloped(schema, headers.event("Placed", 300)), None, typed, 0)
    assert [one.rule for one in wide.violations] == ["json.schema"]


def test_a_field_that_is_dropped_as_unlisted_becomes_optional():
    clauses = {"fields": {"email": {"mask": "redact"}}, "unlisted_fields": "remove"}
    judge, typed = headers.Topic("json", "connect", **clauses).judge, headers.typed("Placed")
    schema = struct("no.Type", {"id": column("string"), "ssn": column("string")})
    value = published(judge, enveloped(schema, {"id": "a", "ssn": SECRET}), typed)
    assert [one["optional"] for one in stated(value).values()] == [False, True]
