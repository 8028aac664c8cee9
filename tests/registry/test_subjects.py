"""Subject names, against those of Confluent's own strategies."""

import pytest
from confluent_kafka import schema_registry as stock
from confluent_kafka.serialization import SerializationContext

from enforcer.contract.model import RegistryTerms
from enforcer.registry.subjects import context_of, scope_of, subject_of

STRATEGIES = {
    "topic": stock.topic_subject_name_strategy,
    "record": stock.record_subject_name_strategy,
    "topic_record": stock.topic_record_subject_name_strategy,
}


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_subject_is_where_a_stock_serializer_looks(name):
    terms = RegistryTerms(subjects=name)
    theirs = STRATEGIES[name](SerializationContext("pay.in", "value"), "shop.Paid")
    assert subject_of("pay.in", "value", terms, "shop.Paid") == theirs
    assert subject_of("pay.in", "key", terms, "shop.Key") == "pay.in-key"


@pytest.mark.parametrize("context", ["payments", ".payments"])
def test_a_context_qualifies_every_subject_and_look_up(context):
    terms = RegistryTerms(context=context, subjects="record")
    assert subject_of("pay", "value", terms, "Paid") == ":.payments:Paid"
    assert scope_of("pay", "value", terms) == context_of(":.payments:a:b") == ":.payments:"
    assert scope_of("pay", "value", RegistryTerms(subjects="record")) is None
