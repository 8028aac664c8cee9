"""`type_header`: the same verdicts in every format and framing."""

import json

import pytest
from confluent_kafka import Message

from enforcer.contract.problems import ContractError
from enforcer.journal import samples
from enforcer.judge.judge import ContractJudge
from enforcer.judge.repeats.other_fields import OtherFields
from enforcer.ops.reconcile.fields import Digester
from enforcer.relay.telemetry.sampler import sampler_for
from tests.support.formats import contract_of, obj
from tests.support.headers import AVRO, TYPE_HEADER, Topic, body, event, event_contract, typed
from tests.support.judging import NOW, rules

HEADER_ALONE = [
    ("avro", "bare", False),
    ("protobuf", "bare", False),
    ("json", "bare", False),
    ("json", "connect", False),
    ("json", "confluent", True),
]
NAMED_TWICE = [
    *(("avro", wire, False) for wire in ("confluent", "apicurio", "glue", "single_object")),
    *(("avro", wire, True) for wire in ("confluent", "single_object")),
    ("json", "confluent", False),
    ("protobuf", "confluent", False),
]
CLAUSES = {
    "fields": {"Placed.total": {"min": 1}},
    "rules": {"small": {"for": "Refunded", "check": "amount < 100"}},
}
everywhere = pytest.mark.parametrize("way", HEADER_ALONE + NAMED_TWICE, ids=str)


@everywhere
def test_a_record_is_judged_as_its_own_type_alone(way):
    topic = Topic(*way, **CLAUSES)
    for name, number, broken in [
        ("Placed", 500, []),
        ("Placed", -1, ["Placed.total:min"]),
        ("Refunded", -1, []),
        ("Refunded", 500, ["small"]),
    ]:
        ruling = topic(topic.value(name, number), typed(name))
        assert (rules(ruling), ruling.type, ruling.readable) == (broken, name, True)


@everywhere
def test_a_record_without_one_known_type_is_never_forwarded(way):
    topic = Topic(*way, on_violation="warn")
    value, right = topic.value("Placed"), typed("Placed")
    assert topic(value, right * 2).action == "forward"
    for headers, rule, observed in [
        (None, "missing", "no header"),
        ([("ce_type", None)], "missing", "null"),
        ([("ce_type", None), *right], "missing", "null"),
        ([("CE_TYPE", b"shop.placed")], "missing", "another case"),
        ([("ce_type", b"shop.shipped")], "unknown", '"shop.shipped"'),
        ([("ce_type", b"Placed")], "unknown", "type_header.types"),
        ([("ce_type", b"\xff"), *right], "unknown", "0xff"),
        ([*typed("Refunded"), *right], "mismatch", "Refunded, Placed"),
        ([*right, ("Ce_Type", b"shop.refunded")], "mismatch", "Placed, Refunded"),
    ]:
        ruling = topic(value, headers)
        [violation] = ruling.violations
        assert (violation.rule, violation.path) == (f"type_header.{rule}", "headers.ce_type")
        assert observed in violation.observed
        assert (ruling.action, ruling.readable) == ("quarantine", False)


@pytest.mark.parametrize("way", NAMED_TWICE, ids=str)
def test_the_header_must_agree_with_the_framing_or_the_body(way):
    topic = Topic(*way)
    [violation] = topic(topic.value("Placed"), typed("Refunded")).violations
    assert violation.rule == "type_header.mismatch"
    assert (violation.expected.split()[-1], violation.observed) == ("Placed", "Refunded")


@everywhere
def test_all_that_read_a_record_again_see_the_same_type(way):
    topic = Topic(*way, fields={"Refunded.email": {"mask": "redact"}})
    read = topic.judge.reader(["Placed.total", "Refunded.amount"])
    placed, refunded = topic.value("Placed", 7), topic.value("Refunded", 8, "ada@example.com")
    assert read(placed, typed("Placed")) == (7, None)
    assert read(refunded, typed("Refunded")) == (None, 8)
    masked = topic(refunded, typed("Refunded")).value
    assert masked == topic.value("Refunded", 8, "ada@example.com", "[redacted]")
    shown = topic.judge.show(topic.value("Refunded", 8), None, typed("Refunded"))
    assert shown["value"] == {"id": "a1", "email": "(withheld)", "amount": 8}
    assert shown["headers"] == [["ce_type", "shop.refunded"]]
    assert OtherFields(topic.judge).find(refunded, typed("Refunded")) == {("id", "Refunded.email")}


@everywhere
def test_samples_for_drift_are_of_the_named_type(way):
    topic = Topic(*way, service={"null_rate": {"Refunded.amount": "1%"}})
    sampler = sampler_for(topic.contract, topic.judge)
    for name in ("Placed", "Refunded", "Placed"):
        sampler.take(topic.value(name), typed(name), NOW)
    sampler.commit()
    [entry] = sampler.drain(NOW)
    [sums] = entry["measures"].values()
    assert (sums[samples.WEIGHT], sums.get(samples.HITS, 0)) == (1, 0)


def test_reconcile_compares_the_fields_of_the_named_type():
    def digest(format, name, path):
        topic = Topic(format, "bare")
        message = Message(value=topic.value(name, 7), headers=typed(name))
        return Digester(topic.contract, None, [path]).digests(message)

    seven = digest("json", "Placed", "Placed.total")
    assert digest("protobuf", "Refunded", "Refunded.amount") == seven
    assert digest("protobuf", "Placed", "Refunded.amount") != seven


def test_a_binary_body_of_no_known_type_is_not_shown_as_some_other():
    topic = Topic("avro", "bare")
    assert not topic.judge.show(b"\0" + topic.value("Placed"), None, None)["decoded"]


def test_a_masked_value_never_rewrites_the_type():
    topic = Topic("json", "bare", fields={"email": {"mask": "redact"}})
    ruling = topic(topic.value("Placed", email="placed"), [*typed("Placed"), ("x", b"is placed")])
    assert ruling.headers == [*typed("Placed"), ("x", b"is [redacted]")]


@pytest.mark.parametrize(
    ("format", "value", "is_known"),
    [
        ("avro", b"shop.Placed", True),
        ("avro", b"Placed", True),
        ("avro", b"other.Placed", False),
        ("protobuf", b"shop.Placed", True),
        ("json", b"com.shop.Placed", True),
        ("json", b"com.shop.Events$Placed", True),
        ("json", b"com.shop.Misplaced", False),
    ],
)
def test_without_types_the_header_holds_the_types_own_name(format, value, is_known):
    topic = Topic(format, "bare", type_header={"name": "__TypeId__"})
    for _ in range(2):  # the second answer is a remembered one
        ruling = topic(topic.value("Placed"), [("__TypeId__", value)])
        assert rules(ruling) == ([] if is_known else ["type_header.unknown"])


def test_a_contract_may_start_with_one_type():
    clause = {"name": "ce_type", "types": {"shop.placed": "Placed"}}
    judge = ContractJudge(contract_of("avro", AVRO["Placed"], type_header=clause))
    value = body("avro", "Placed", event("Placed"))
    assert rules(judge.judge(value, None, typed("Placed"), NOW)) == []
    assert rules(judge.judge(value, None, typed("Refunded"), NOW)) == ["type_header.unknown"]


def test_a_tombstone_needs_no_type_and_meets_the_rules_of_the_one_that_it_names():
    topic = Topic("json", "bare", rules={"why": {"for": "Refunded", "check": "key() != 'x'"}})
    assert rules(topic(None, None, b"x")) == rules(topic(None, typed("Placed"), b"x")) == []
    assert rules(topic(None, typed("Refunded"), b"x")) == ["why"]


def test_under_pii_only_what_looks_like_a_type_is_shown():
    topic = Topic("json", "bare", fields={"email": {"pii": True}})
    value = json.dumps(event("Placed")).encode()
    for content, shown in [(b"shop.shipped.v2", True), (b"ada@example.com", False)]:
        [violation] = topic(value, [("ce_type", content)]).violations
        assert (content.decode() in violation.observed) == shown


@pytest.mark.parametrize(
    ("clauses", "said"),
    [
        ({"type_header": {"name": "t", "types": {"a": "Plced"}}}, "did you mean Placed"),
        ({"type_header": {"name": "t", "types": {"a": "Placed"}}}, "no value stands for Refunded"),
        ({"type_header": {"name": "enforcer.type"}}, "the relay drops"),
        ({"type_header": None}, "or a `type_header`"),
        ({"headers": {"CE_TYPE": {"mask": "hash"}}}, "names the event type"),
        (
            {
                "waivers": [
                    {"rule": "type_header.unknown", "until": "2030-01-01", "by": "a", "why": "."}
                ]
            },
            "cannot be waived",
        ),
    ],
)
def test_mistakes_are_refused_at_load(clauses, said):
    with pytest.raises(ContractError, match=said):
        event_contract("protobuf", **clauses)


def test_only_records_have_a_type():
    with pytest.raises(ContractError, match="a record, or a union of records"):
        contract_of("json", {"type": "array", "items": obj()}, type_header=TYPE_HEADER)
