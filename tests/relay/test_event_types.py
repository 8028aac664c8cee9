"""Event types from the stock serializer, on a real broker and registry, under each strategy."""

import json

import pytest
import yaml
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    record_subject_name_strategy,
    topic_record_subject_name_strategy,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.judge.dead_letter import parse_dead_letter
from enforcer.judge.validation import load_checked_contract
from enforcer.schema.events import event_types
from tests.support import kafka
from tests.support.judging import record
from tests.support.processes import invoke

STRATEGIES = {
    "topic": topic_subject_name_strategy,
    "record": record_subject_name_strategy,
    "topic_record": topic_record_subject_name_strategy,
}
WAYS = [*STRATEGIES, "union"]
CLAUSES = {
    "mode": "enforce",
    "purpose": "What happens to an order.",
    "tier": 3,
    "layer": "bronze",
    "service": {"freshness": {"max_silence": "1d"}},
    "consumers": {"ledger": {"team": "team-a", "reads": ["Placed.total", "Refunded"]}},
    "fields": {"Placed.total": {"min": 0}, "email": {"mask": "redact"}},
    "rules": {"positive": {"for": "Refunded", "check": "amount > 0"}},
    "stream": {"unique": {"fields": ["Placed.order_id"], "within": "1h"}},
}


class Shop:
    """A producer that writes each type under its own id, or as a union with references."""

    def __init__(self, way, unique, bootstrap, registry_url):
        self.way, self.topic, self.bootstrap = way, f"{unique}-{way}", bootstrap
        self.registry = SchemaRegistryClient({"url": registry_url})
        self.conf = {"subject.name.strategy": STRATEGIES.get(way, topic_subject_name_strategy)}
        space = f"{unique}.{way}"
        self.types = {
            "Placed": record(f"{space}.Placed", order_id="string", total="long", email="string"),
            "Refunded": record(f"{space}.Refunded", order_id="string", amount="long"),
            "Shipped": record(f"{space}.Shipped", order_id="string"),
        }
        kafka.create_topics(bootstrap, self.topic)

    def send(self, topic, *events):
        context = SerializationContext(topic, MessageField.VALUE)
        names = sorted({name for name, _ in events})
        serializers = {name: self._serializer(name, names) for name in names}
        records = []
        for name, value in events:
            event = (self.types[name]["name"], value) if self.way == "union" else value
            key = value["order_id"].encode()
            records.append(kafka.Record(serializers[name](event, context), key))
        kafka.produce(self.bootstrap, topic, records)

    def _serializer(self, name, names):
        if self.way != "union":
            return AvroSerializer(self.registry, json.dumps(self.types[name]), conf=self.conf)
        references = []
        for one in map(self.types.get, names):
            self.registry.register_schema(one["name"], Schema(json.dumps(one), "AVRO"))
            references.append(SchemaReference(one["name"], one["name"], 1))
        union = Schema(json.dumps([one.name for one in references]), "AVRO", references)
        return AvroSerializer(self.registry, union, conf=self.conf)

    def read(self, at_least):
        deserialize = AvroDeserializer(self.registry, conf=self.conf)
        context = SerializationContext(self.topic, MessageField.VALUE)
        found = kafka.read_all(self.bootstrap, self.topic, at_least=at_least)
        return [deserialize(one.value, context) for one in found]


def placed(order_id, total=5):
    return "Placed", {"order_id": order_id, "total": total, "email": "ada@example.com"}


def refunded(order_id, amount=5):
    return "Refunded", {"order_id": order_id, "amount": amount}


@pytest.mark.timeout(180)
def test_from_a_live_topic_to_enforcement(bootstrap, registry_url, unique, tmp_path, start_relay):
    folder = tmp_path / "contracts"
    flags = ("--bootstrap", bootstrap, "--registry", registry_url, "--namespace", unique)
    shops = [Shop(way, unique, bootstrap, registry_url) for way in WAYS]
    for shop in shops:
        shop.send(shop.topic, *(make(f"o{n}") for n in range(20) for make in (placed, refunded)))
        result = invoke("init", "--topic", shop.topic, "--owner", "team-a", "-o", folder, *flags)
        assert result.exit_code == 0, result.output
        file = folder / shop.topic / "contract.yaml"
        draft = load_checked_contract(file)
        assert {one.name for one in event_types(draft.schema.parsed)} == {"Placed", "Refunded"}
        assert draft.spec.registry.subjects == ("topic" if shop.way == "union" else shop.way)
        assert draft.spec.key.equals == "order_id"
        assert draft.spec.fields["Refunded.amount"].min == 0
        assert draft.is_pii("Placed.email")
        clauses = draft.document | CLAUSES
        if shop.way == "union":  # Apicurio 2.3 can't check a schema that has references
            clauses["registry"] = {"compatibility": "keep"}
        file.write_text(yaml.safe_dump(clauses))

    result = invoke("publish", folder, *flags)
    assert result.exit_code == 0, result.output
    start_relay(folder, bootstrap=bootstrap, registry=registry_url).wait_until_ready()
    for shop in shops:
        good = [placed("a"), refunded("a"), refunded("a")]
        bad = [placed("b", -1), refunded("b", 0), placed("a"), ("Shipped", {"order_id": "a"})]
        shop.send(f"{shop.topic}.in", *good, *bad, placed("c"))

    for shop in shops:
        masked = {"total": 5, "email": "[redacted]"}
        assert shop.read(at_least=44)[40:] == [
            {"order_id": "a", **masked},
            refunded("a")[1],
            refunded("a")[1],
            {"order_id": "c", **masked},
        ]
        letters = kafka.read_all(bootstrap, f"{shop.topic}.dlq", at_least=4)
        reports = [parse_dead_letter(letter.headers)[0] for letter in letters]
        unknown = shop.types["Shipped"]["name"]
        assert [(one.type, one.rules, one.violations[0].path) for one in reports] == [
            ("Placed", ("Placed.total:min",), "Placed.total"),
            ("Refunded", ("positive",), "Refunded.amount"),
            ("Placed", ("stream.unique",), "Placed.order_id"),
            (unknown, ("schema.unlisted",), f"[{unknown}]"),
        ]
