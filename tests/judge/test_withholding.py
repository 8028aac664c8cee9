"""What is withheld where a record breaks its schema, or is not of the type that it claims."""

import json

import pytest

from enforcer.errors import EnforcerError
from enforcer.ops.dlq.mend.headers import HeaderSetting, refuse_leaks_into_fields
from tests.ops.test_mending_unsound import LOGICAL, avro, mended
from tests.support import embeds, headers
from tests.support.formats import contract_of, judge_of, obj


def told(judge, value, own_headers=None):
    """All that a report and `dlq show` say of a refused record."""
    ruling = judge.judge(value, None, own_headers, 0)
    assert ruling.action == "quarantine"
    return repr((ruling.violations, judge.show(value, None, own_headers)))


@pytest.mark.parametrize("outer", ["avro", "json", "protobuf"])
@pytest.mark.parametrize("id", ["sound", 1])
def test_an_embedded_record_s_undeclared_key_is_shown_only_if_it_is_a_name(outer, id):
    judge = embeds.judge(outer, {"payload.email": {"mask": "hash"}})
    said = told(judge, embeds.write(outer, {"id": id, "123456789": "secret", "nick": "secret"}))
    assert ("123456789" in said, "secret" in said, "nick" in said) == (False, False, True)


@pytest.mark.parametrize("outer", ["avro", "protobuf"])
def test_a_closed_embedded_schema_does_not_quote_a_number_that_is_a_key(outer):
    closed = {"payload.json": embeds.PAYLOAD | {"additionalProperties": False}}
    judge = embeds.judge(outer, {"payload.email": {"pii": True}}, embedded=closed)
    assert "123456789" not in told(judge, embeds.write(outer, {"id": "a", "123456789": 1}))


def test_a_refused_key_of_a_map_of_pii_is_withheld():
    shares = {"type": "object", "patternProperties": {"^x": {}}, "additionalProperties": False}
    judge = judge_of("json", obj(shares=shares), fields={"shares.*": {"pii": True}})
    assert "annsmith" not in told(judge, b'{"shares":{"annsmith":1}}')


def test_an_avro_value_that_its_type_forbids_may_be_another_field_s():
    value = avro(id="ann@example.com")
    assert "ann@" not in told(judge_of("avro", LOGICAL, fields={"name": {"pii": True}}), value)
    assert "ann@" in told(judge_of("avro", LOGICAL), value)


def test_a_body_that_does_not_fit_its_type_header_is_not_shown_as_that_type():
    topic = headers.Topic("protobuf", "bare", fields={"Placed.email": {"pii": True}})
    value = topic.value("Placed") + b"\x20\1"
    assert "ada@" not in told(topic.judge, value, headers.typed("Refunded"))


def test_the_audit_trail_keeps_no_header_that_may_repeat_a_personal_field():
    contract = headers.event_contract("json", fields={"email": {"pii": True}})
    assert "ann" not in str(HeaderSetting('sender="ann@example.com"', contract, contract))
    assert "shop.placed" in str(HeaderSetting('ce_type="shop.placed"', contract, contract))


def test_a_flood_of_headers_is_withheld_without_comparing_each_pair():
    judge = judge_of("json", obj(), headers={"open": {"max_length": 9}, "who": {"pii": True}})
    for count, is_shown in ((3, True), (50_000, False)):
        shown = judge.show(b"{}", None, [("open", b"plain")] * count)
        assert ("plain" in json.dumps(shown)) == is_shown


@pytest.mark.parametrize("expression", ["email", "header('who')"])
def test_pii_is_not_copied_to_one_key_of_an_open_map(expression):
    schema = obj(email="string", tags={"type": "object", "additionalProperties": {}})
    clauses = {"fields": {"email": {"pii": True}}, "headers": {"who": {"pii": True}}}
    contract, setting = contract_of("json", schema, **clauses), f"tags.a={expression}"
    with pytest.raises(EnforcerError, match="which is pii"):  # noqa: PT012
        refuse_leaks_into_fields(contract, contract, [setting])
        mended(contract, b'{"email":"ann@example.com","tags":{}}', setting)


@pytest.mark.parametrize("own", [{"key": {"format": "long"}}, {}], ids=["key", "header"])
def test_a_warning_does_not_lift_the_masks_of_a_tombstone(own):
    listed = {"who": {"mask": "redact"}, "id": {"required": not own}}
    clauses = {"fields": {"email": {"mask": "redact", "format": "email"}}, "headers": listed, **own}
    judge = judge_of("json", obj(email="string"), on_violation="warn", **clauses)
    ruling = judge.judge(None, b"k", [("who", b"ann"), ("email", b"ann@example.com")], 0)
    assert ruling.action == "warn"
    assert ruling.headers == [("who", b"[redacted]"), ("email", b"[redacted]")]
    exposed = judge.judge(None, b"ann@example.com", [], 0)
    assert (exposed.action, exposed.violations[-1].rule) == ("quarantine", "key.exposes")
