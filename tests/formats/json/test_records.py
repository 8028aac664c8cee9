import json
import random
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

import enforcer
from enforcer.engine.json import MAX_BYTES
from enforcer.engine.numbers import unscaled
from enforcer.formats.json import masking
from enforcer.formats.loose import undeclared_in
from enforcer.judge.judge import ContractJudge
from enforcer.text.rfc3339 import nanoseconds
from tests.support.formats import DRAFT_2020, contract_of, found, judge_of, obj

TIME = {"type": "string", "format": "date-time"}
MICROS = {"type": "integer", "title": "io.debezium.time.MicroTimestamp"}
CENTS = {
    "type": "string",
    "title": "org.apache.kafka.connect.data.Decimal",
    "connect.parameters": {"scale": "2"},
}


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (b' {"a": "x:\\":", "b": {"a": [{}]}}\n', None),
        (b'{"a": 1, "a": 2}', "json.malformed"),
        (b'{"b": [{"a": 1, "\\u0061": 1}]}', "json.malformed"),
        *((text, "json.malformed") for text in (b"", b"{} {}", b'{"a": NaN}', b'"\xff"')),
        *((text, "json.malformed") for text in (b"\xef\xbb\xbf{}", b'"\\ud800"', b"[1,]")),
        (b"[" * 100 + b"]" * 100, None),
        (b"[" * 101 + b"]" * 101, "json.limit"),
        (b"[" * 10**6, "json.limit"),
        (b'"' + b"[" * 200 + b'"', None),
        (b"[1e-999, 1E+999, " + b"9" * 400 + b"]", None),
        (b"1e1000", "json.limit"),
        (b"9" * 401, "json.limit"),
        (b'"' + b"a" * MAX_BYTES + b'"', "json.limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_record_is_exactly_one_bounded_value(body, rule):
    assert found(judge_of("json", {}), body) == ([(rule, "")] if rule else [])


def test_a_schema_s_refusal_has_the_path_and_quotes_no_pii():
    line = obj("n", closed=True, n={"type": "integer", "minimum": 1})
    schema = obj(
        lines={"type": "array", "items": line},
        to={"oneOf": [{"type": "null"}, obj(city={"enum": ["Lyon"]})]},
        tags={"additionalProperties": {"maxLength": 1}},
        at=TIME,
    )
    marked = ("to", "at", "lines.*.n", "tags")
    plain, private = (
        judge_of("json", schema),
        judge_of("json", schema, fields={path: {"pii": True} for path in marked}),
    )
    for value, path, expected in [
        ({"lines": [{"n": 1}, {"n": "secret"}]}, "lines[1].n", "integer"),
        ({"lines": [{"n": 0}]}, "lines[0].n", "at least 1"),
        ({"lines": [{}]}, "lines[0].n", "this required property"),
        (
            {"lines": [{"n": 1, "secret@x": 1}]},
            'lines[0]["secret@x"]',
            "only the schema's properties",
        ),
        ({"to": {"city": "secret"}}, "to.city", 'one of "Lyon"'),
        ({"tags": {"secret": "secret"}}, 'tags["secret"]', "at most 1 characters"),
        ({"at": "secret"}, "at", "a time with its offset, like 2026-01-31T12:00:00Z"),
    ]:
        body = json.dumps(value).encode()
        [one] = plain.judge(body, None, None, 0).violations
        assert (one.rule, one.path, one.expected) == ("json.schema", path, expected)
        assert "secret" not in repr(private.judge(body, None, None, 0).violations)


def test_numbers_are_exact():
    rules = {"sum": {"check": "a + b == 0.3"}}
    judge = judge_of("json", obj(a="number", b="number"), rules=rules, fields={"a": {"max": 0.1}})
    assert found(judge, b'{"a": 0.1, "b": 0.2}') == found(judge, b'{"a": 1e-1, "b": 0.20}') == []
    beyond = b'{"a": 0.1000000000000000000001, "b": 0.1999999999999999999999}'
    assert found(judge, beyond) == [("a:max", "a")]
    assert found(judge, b'{"a": 1e-61, "b": 0}') == [("json.limit", "a")]
    assert found(judge, b'{"a": 0, "b": 0.3, "unread": 1e-300}') == []
    cents = judge_of("json", obj(a={"multipleOf": 0.01}, n="integer"), fields={"n": {"min": 4}})
    assert found(cents, b'{"a": 19.99, "n": 4.0}') == []
    assert found(cents, b'{"a": 19.991}') == [("json.schema", "a")]


def test_short_floats_and_times_agree_with_the_standard_library():
    chance, read = random.Random(1), judge_of("json", obj(a="number")).reader(["a"])
    for _ in range(3000):
        digits = str(chance.randrange(10 ** chance.randint(1, 14)))
        exact = Decimal(chance.choice("+-") + digits).scaleb(-chance.randrange(len(digits) + 1))
        assert read(f'{{"a": {exact:f}}}'.encode(), None) == (exact.scaleb(60),)
        assert unscaled(exact) == exact.scaleb(60)
        since = timedelta(microseconds=chance.randrange(-62 * 10**15, 25 * 10**16))
        zone = timezone(timedelta(minutes=chance.randrange(-1439, 1440)))
        text = (datetime(1970, 1, 1, tzinfo=UTC) + since).astimezone(zone).isoformat()
        assert nanoseconds(text) == since // timedelta(microseconds=1) * 1000
    days = ("2026-02-29", "2026-13-01", "2026-00-01", "2026-04-31", "2026-1-1  ", "1900-02-29")
    times = ("24:00:00Z", "00:00:00", "00:00:00.Z", "00:00:00+0100", "00:00Z", "00:00:00Zz")
    for text in [*(f"{d}T00:00:00Z" for d in days), *(f"2026-01-01T{t}" for t in times), ""]:
        assert nanoseconds(text) is None


def test_unions_untyped_values_and_recursion():
    card = {"title": "Card", **obj("last", kind={"const": "card"}, last="string")}
    schema = obj(
        paid={"oneOf": [card, obj("change", kind={"const": "cash"}, change="integer")]},
        meta={},
        next={"$ref": "#"},
    )
    fields = {"paid.last": {"min_length": 4}, "next.next.paid.change": {"min": 0}}
    rules = {"meta": {"check": "meta == null || meta.a[0] == 1"}}
    judge = judge_of("json", schema, fields=fields, rules=rules)
    assert found(judge, {"paid": {"change": -1}, "meta": {"a": [1, [[[[[2]]]]]]}}) == []
    assert found(judge, {"paid": {"last": "1"}}) == [("paid.last:min_length", "paid.last")]
    assert found(judge, {"next": {"next": {"paid": {"change": -1}}}})[0][1].endswith("change")
    assert found(judge, {"meta": {"a": [2]}})[0][0] == found(judge, {"meta": 3})[0][0] == "meta"


def test_references_reach_only_the_contract_s_files_or_the_registry_s(tmp_path):
    money = {"definitions": {"Money": {"type": "number", "minimum": 0}}}
    schema = obj(total={"$ref": "types/money.json#/definitions/Money"})
    for top in (schema, schema | {"$id": "https://example.com/order.json"}):
        judge = judge_of("json", top, files={"types/money.json": money}, wire="confluent")
        format = judge.contract.format
        assert format.parse(format.document(format.standalone(judge.contract.schema.parsed)))
        assert judge.learn("value", 1, (top, [("types/money.json", money)]))
        assert judge.judge(b'\0\0\0\0\1{"total": 1}', None, None, 0).listed
        assert found(judge, b'\0\0\0\0\1{"total": -1}') == [("json.schema", "total")]
    (tmp_path / "money.json").write_text("{}")
    outside = obj(total={"$ref": (tmp_path / "money.json").as_uri()})
    assert not judge.learn("value", 2, (outside, []))
    with pytest.raises(enforcer.ContractError, match="nothing is fetched"):
        contract_of("json", outside)


def _doubling(levels):
    twice = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": twice | {f"d{levels}": {"minimum": 1}}}


@pytest.mark.parametrize(
    ("schema", "clauses", "why"),
    [
        (obj(a="strng"), {}, "s.json:4: .*did you mean string"),
        (obj(a={"pattern": "(?=a"}), {}, "s.json:4: .*never closed"),
        ({"anyOf": [{"$ref": "#"}]}, {}, "back to itself"),
        (_doubling(40), {}, "10,000 subschemas"),
        ({"prefixItems": [{}]}, {}, "add .*2020-12"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, {}, "draft from 4"),
        ({"$schema": DRAFT_2020, "$dynamicRef": "#a"}, {}, "dynamic reference"),
        ({"type": "record", "name": "R", "fields": []}, {}, "format: avro"),
        ('{"type": "object", "type": "string"}', {}, "twice"),
        ('{"items":' * 400 + "{}" + "}" * 400, {}, "levels|deep"),
        (obj(a={"type": "string", "maxLength": 9}), {"fields": {"a": {"mask": "hash"}}}, "refuses"),
        ({}, {"wire": "single_object"}, "glue, bare or connect"),
        (
            {},
            {"waivers": [{"rule": "json.schema", "until": "2099-01-01", "by": "a", "why": "b"}]},
            "waived",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_refused_at_load_with_the_reason(schema, clauses, why):
    with pytest.raises(enforcer.ContractError, match=why):
        contract_of("json", schema, **clauses)


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
def test_branches_that_recur_take_no_exponential_time(keyword):
    again = obj(a={"$ref": "#"})
    judge = judge_of("json", {keyword: [again | {"minProperties": 1}, again | {"required": ["b"]}]})
    assert found(judge, b'{"b":1,"a":' * 90 + b"1" + b"}" * 90) == [("json.schema", "")]
    valid = b'{"b":1,"a":' * 90 + b'{"b":1}' + b"}" * 90
    assert bool(found(judge, valid)) == (keyword == "oneOf")


def test_an_open_writer_cannot_slip_a_value_past_the_contract_or_a_mask():
    fields = {"email": {"mask": "redact"}}
    schema = obj(id="string", email="string", n="integer")
    contract = contract_of(
        "json", schema, wire="confluent", fields=fields, unlisted_fields="forward"
    )
    judge, older = ContractJudge(contract), obj(id="string", note="string")
    assert judge.learn("value", 1, (obj(id="string"), []))
    assert found(judge, b'\0\0\0\0\1{"n": "text"}')[-1] == ("json.schema", "n")
    ruling = judge.judge(b'\0\0\0\0\1{"email": "secret", "n": 1.0e0}', None, None, 0)
    assert ruling.value == b'\0\0\0\0\1{"email": "[redacted]", "n": 1.0e0}'
    assert not judge.learn("value", 2, (older, []))


@pytest.mark.parametrize(
    ("policy", "published"),
    [("quarantine", None), ("remove", b'{"b": null}'), ("forward", b'{"b": null, "new": "x"}')],
)
def test_a_property_that_no_schema_declares_under_a_mask(policy, published):
    fields = {"a": {"mask": "remove"}, "b": {"mask": "remove"}}
    schema = obj("b", a="string", b=["string", "null"])
    judge = judge_of("json", schema, fields=fields, unlisted_fields=policy)
    ruling = judge.judge(b'{"a": "x", "b": "x", "new": "x"}', None, None, 0)
    assert ruling.value == published
    assert [one.rule for one in ruling.violations] == ["schema.unlisted"] * (published is None)


def test_a_record_that_a_mask_would_make_invalid_is_refused():
    schema = obj(a="string", b="string") | {"dependencies": {"b": ["a"]}}
    judge = judge_of("json", schema, fields={"a": {"mask": "remove"}})
    assert found(judge, {"a": "x"}) == []
    assert [rule for rule, _ in found(judge, {"a": "x", "b": "x"})] == ["schema.unlisted"]


def test_a_plan_that_outgrows_its_limit_never_lets_a_later_record_past_a_mask(monkeypatch):
    person = {"$ref": "#/definitions/Person"}
    schema = obj(owner=person) | {
        "patternProperties": {"^s": person},
        "definitions": {"Person": obj(email="string")},
    }
    fields = {"owner.email": {"mask": "redact"}}
    contract = contract_of("json", schema, fields=fields, unlisted_fields="forward")
    # What lies under this key is planned only once a record has it.
    body, outcomes = b'{"source": {"email": "secret"}}', set()
    for limit in range(1, 12):
        monkeypatch.setattr(masking, "MAX_PLANS", limit)
        judge = ContractJudge(contract)
        for _ in range(2):
            ruling = judge.judge(body, None, None, 0)
            outcomes.add(ruling.value or ruling.action)
    assert outcomes == {"quarantine", body.replace(b"secret", b"[redacted]")}


def test_only_debezium_s_own_envelope_may_gain_fields_under_a_mask():
    row = obj(email="string")
    clauses = {"cdc": "debezium", "unlisted_fields": "remove"}
    flat = judge_of("json", row, fields={"email": {"mask": "redact"}}, **clauses)
    assert flat.judge(b'{"source": "secret", "ts_x": "secret"}', b"k", None, 0).value == b"{}"
    change = obj(before=row, after=row, source=obj(db="string"), op="string")
    whole = judge_of("json", change, fields={"after.email": {"mask": "redact"}}, **clauses)
    ruling = whole.judge(
        b'{"after":{"source":"secret"},"source":{"lsn":1},"op":"c"}', b"k", None, 0
    )
    assert ruling.value == b'{"after":{},"source":{"lsn":1},"op":"c"}'


def envelope(payload, time="io.debezium.time.MicroTimestamp", scale="2"):
    cents = {"type": "bytes", "name": CENTS["title"], "parameters": {"scale": scale}}
    fields = [{"field": "at", "type": "int64", "name": time}, {"field": "total", **cents}]
    fields.append({"field": "email", "type": "string", "optional": True})
    return {"schema": {"type": "struct", "name": "Row", "fields": fields}, "payload": payload}


def test_connect_s_envelope():
    fields = {"total": {"max": 2.55}, "at": {"max_future": "1s"}, "email": {"mask": "redact"}}
    judge = judge_of(
        "json", obj(at=MICROS, total=CENTS, email="string"), wire="connect", fields=fields
    )
    row = {"at": 10**6, "total": "AP8=", "email": "secret"}
    ruling = judge.judge(json.dumps(envelope(row)).encode(), None, None, 0)
    assert json.loads(ruling.value) == envelope(row | {"email": "[redacted]"})
    assert found(judge, envelope(row | {"total": "AQA="})) == [("total:max", "total")]
    assert found(judge, envelope(row | {"at": 10**6 + 1})) == [("at:max_future", "at")]
    assert found(judge, envelope(row | {"total": "2.55"})) == [("json.schema", "total")]
    assert found(judge, envelope(row, scale="3")) == [("schema.meaning", "total")]
    assert found(judge, envelope(row, "io.debezium.time.Timestamp")) == [("schema.meaning", "at")]
    assert found(judge, row) == [("json.malformed", "")]
    text, wire = judge.contract.format.infer([json.dumps(envelope(row)).encode()], "T")
    drafted = judge_of("json", text, wire=wire, fields=fields)
    assert found(drafted, envelope(row | {"total": "AQA="})) == [("total:max", "total")]


def test_a_mended_record_keeps_what_was_not_changed():
    schema = obj(at=TIME, other=TIME, a="number", b=["string", "null"], c=["string", "null"])
    contract = contract_of("json", schema)
    body = b'{"at":"2026-01-01T01:00:00+01:00","other":"2026-01-01T00:00:00Z","a":1.5,"b":null}'
    value = {"at": 1_767_225_600 * 10**9, "other": 5 * 10**8, "a": Decimal("1.500"), "b": None}
    mended = contract.format.reencode(contract.schema.parsed, value | {"c": None}, body)
    assert mended == body.replace(b"2026-01-01T00:00:00Z", b"1970-01-01T00:00:00.5Z")
    written = contract.format.as_it_stands(contract.schema.parsed, b'{"a":1,"x":{}}')
    assert list(undeclared_in(written)) == [(("x",), "")]
