"""Headers and a type header in the Python API."""

import pytest
from confluent_kafka.serialization import SerializationContext

import enforcer
from tests.support.formats import message_class
from tests.support.headers import PROTO, body, event, event_contract, typed

FORMATS = pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
ID = [("ce_id", b"1")]


def judge_of(format):
    headers = {"ce_id": {"required": True, "min": 1}, "who": {"mask": "hash"}}
    fields = {"Placed.total": {"min": 1}, "id": {"min_length": 2}}
    return enforcer.Judge(event_contract(format, headers=headers, fields=fields))


def broken(verdict):
    return [one.rule for one in verdict.violations]


@FORMATS
def test_bytes_and_plain_records_get_the_same_verdicts(format):
    judge, record = judge_of(format), event("Placed", -1)
    for headers, expected in [
        ({"ce_type": "shop.placed", "ce_id": "1"}, ["Placed.total:min"]),
        (typed("Placed"), ["Placed.total:min", "headers.ce_id:required"]),
        (ID, ["type_header.missing"]),
    ]:
        assert broken(judge.check(body(format, "Placed", record), headers=headers)) == expected
        assert broken(judge.check_record(record, headers=headers)) == expected


@FORMATS
def test_without_headers_their_rules_are_unchecked(format):
    judge = judge_of(format)
    verdict = judge.check_record(event("Refunded"))
    assert verdict.conforms
    assert {"headers.ce_id:required", "type_header.missing"} < set(verdict.unchecked)
    for record in (event("Placed", -1), ("Placed", event("Placed", -1))):
        assert broken(judge.check_record(record)) == ["Placed.total:min"]


def test_a_record_that_names_its_own_type_must_agree_with_its_header():
    message = message_class(PROTO, "shop.Placed")(**event("Placed"))
    for format, record in (("protobuf", message), ("avro", event("Placed") | {"-type": "Placed"})):
        judge = judge_of(format)
        assert judge.check_record(record, headers=typed("Placed") + ID)
        verdict = judge.check_record(record, headers=typed("Refunded") + ID)
        assert broken(verdict) == ["type_header.mismatch"]


@FORMATS
def test_a_serializer_judges_the_headers_that_it_is_given(format):
    serialize = enforcer.Serializer(judge_of(format), lambda one, _: body(format, "Placed", one))

    def refusals(record, headers):
        try:
            serialize(record, SerializationContext("t", "value", headers))
        except enforcer.ContractViolation as refusal:
            return broken(refusal.verdict)
        return []

    assert refusals(event("Placed"), None) == refusals(event("Placed"), typed("Placed")) == []
    assert refusals(event("Placed", -1), typed("Placed")) == ["Placed.total:min"]
    assert refusals(event("Placed"), {"ce_id": "0"}) == ["headers.ce_id:min"]
    assert refusals(event("Placed"), {"ce_type": "x"}) == ["type_header.unknown"]
    assert refusals(event("Placed", id="x"), None) == ["id:min_length"]
