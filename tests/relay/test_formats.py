"""JSON and Protobuf from stock clients, through a real broker and registry, to stock clients."""

import json
import subprocess

import pytest
import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import enforcer
from enforcer.judge.dead_letter import parse_dead_letter
from enforcer.judge.validation import load_checked_contract
from tests.support import formats, kafka, orders
from tests.support.processes import invoke
from tests.support.requirements import require_program

CLAUSES = {
    "mode": "enforce",
    "purpose": "Orders.",
    "tier": 3,
    "layer": "bronze",
    "service": {
        "freshness": {"field": "placed_at", "within": "1h"},
        "distribution": ["total"],
        "invariants": {"basket": {"mean": "total", "window": "1h", "min": 1}},
    },
    "consumers": {"ledger": {"team": "team-a"}},
    "fields": {"currency": {"not_in": ["CHF"]}, "email": {"pii": True}},
    "stream": {"unique": {"fields": ["order_id", "total"], "within": "1h"}},
}


class Shop:
    """One topic's producer and consumer."""

    def __init__(self, way, unique, bootstrap, registry_url):
        self.way, self.topic, self.bootstrap = way, f"{unique}-{way}", bootstrap
        registry = SchemaRegistryClient({"url": registry_url})
        if way == "json":
            schema = formats.order_schema("json")
            self.serialize = JSONSerializer(schema, registry)
            self.deserialize = JSONDeserializer(schema, schema_registry_client=registry)
        elif way == "protobuf":
            # The order is not its file's first message, and its address is in another file.
            self.place = f"{unique}-place.proto"
            whole = formats.order_schema("protobuf")
            address = whole[whole.index("message Address") : whole.index("message Line")]
            source = whole.replace(address, "").replace(
                "message Order", f'import "{self.place}";\nmessage Other {{}}\nmessage Order'
            )
            self.sources = {self.place: formats.proto(address), "order.proto": source}
            self.type = formats.message_class(source, **{self.place: self.sources[self.place]})
            self.serialize = ProtobufSerializer(self.type, registry, {})
            self.deserialize = ProtobufDeserializer(self.type, {})
        kafka.create_topics(bootstrap, self.topic)

    def value(self, order):
        plain = formats.plain_order(order)
        return formats.message(self.type, plain) if self.way == "protobuf" else plain

    def send(self, topic, values):
        """Bytes go as they are."""
        if self.way == "kcat":
            lines = [v if type(v) is bytes else json.dumps(self.value(v)).encode() for v in values]
            command = [require_program("kcat"), "-P", "-b", self.bootstrap, "-t", topic]
            subprocess.run(command, input=b"\n".join(lines) + b"\n", check=True, timeout=60)
            return
        context = SerializationContext(topic, MessageField.VALUE)
        framed = [v if type(v) is bytes else self.serialize(self.value(v), context) for v in values]
        kafka.produce(self.bootstrap, topic, list(map(kafka.Record, framed)))

    def read(self, at_least):
        values = [
            one.value for one in kafka.read_all(self.bootstrap, self.topic, at_least=at_least)
        ]
        context = SerializationContext(self.topic, MessageField.VALUE)
        return [
            json.loads(v) if self.way == "kcat" else self.deserialize(v, context) for v in values
        ]


@pytest.mark.timeout(240)
def test_from_a_live_topic_to_enforcement(bootstrap, registry_url, unique, tmp_path, start_relay):
    folder, cluster = tmp_path / "contracts", ("--bootstrap", bootstrap, "--namespace", unique)
    flags = (*cluster, "--registry", registry_url)
    shops = [Shop(way, unique, bootstrap, registry_url) for way in ("json", "protobuf", "kcat")]
    for shop in shops:
        shop.send(shop.topic, orders.orders(25))
        arguments = ("init", "--topic", shop.topic, "--owner", "team-a", "-o", folder)
        result = invoke(*arguments, *(cluster if shop.way == "kcat" else flags))
        assert result.exit_code == 0, result.output
        file = folder / shop.topic / "contract.yaml"
        draft = load_checked_contract(file)
        assert draft.spec.format == shop.way.replace("kcat", "json")
        assert (draft.is_pii("email"), draft.spec.fields["lines.*.quantity"].min) == (True, 0)
        clauses = draft.document | CLAUSES
        clauses["topics"] = clauses["topics"] | {"partitions": 1}  # its records have no key
        if shop.way == "protobuf":  # Apicurio 2.3 can't check a schema that has references
            clauses["registry"] = {"compatibility": "keep"}
        file.write_text(yaml.safe_dump(clauses))

    result = invoke("publish", folder, *flags)
    assert result.exit_code == 0, result.output
    relay = start_relay(folder, bootstrap=bootstrap, registry=registry_url)
    relay.wait_until_ready()
    first, second, last = orders.orders(3, seed=1)
    francs = second | {"currency": "CHF"}
    for shop in shops:
        ingress, faulty = f"{shop.topic}.in", b'{"email": "secret", "email": "twice"}'
        if shop.way != "kcat":
            context = SerializationContext(ingress, MessageField.VALUE)
            good = shop.serialize(shop.value(second), context)
            faulty = good[:5] + faulty if shop.way == "json" else good + b"\x7a\x06secret"
            judge = enforcer.Judge.from_file(folder / shop.topic / "contract.yaml", registry_url)
            guarded = enforcer.Serializer(judge, shop.serialize)
            assert guarded(shop.value(second), context) == good
            with pytest.raises(enforcer.ContractViolation, match="currency:not_in"):
                guarded(shop.value(francs), context)
        shop.send(ingress, [first, francs, first, faulty, last])

    for shop in shops:
        assert shop.read(at_least=27)[25:] == [shop.value(first), shop.value(last)]
        sent = [one.value for one in kafka.read_all(bootstrap, f"{shop.topic}.in", at_least=5)]
        published = [one.value for one in kafka.read_all(bootstrap, shop.topic, at_least=27)]
        assert published[25:] == [sent[0], sent[4]]
        letters = kafka.read_all(bootstrap, f"{shop.topic}.dlq", at_least=3)
        own = "protobuf.unknown_field" if shop.way == "protobuf" else "json.malformed"
        rules = [parse_dead_letter(letter.headers)[0].rules for letter in letters]
        assert rules == [("currency:not_in",), ("stream.unique",), (own,)]
        assert b"secret" in letters[2].value
        file = folder / shop.topic / "contract.yaml"
        listed = invoke("dlq", "show", file, *flags)
        assert ("CHF" in listed.output, "secret" in listed.output) == (True, False), listed.output
        mend = ("--rule", "currency:not_in", "--set", "currency='EUR'")
        result = invoke("dlq", "replay", file, *mend, *flags)
        assert result.exit_code == 0, result.output
    for shop in shops:
        assert shop.read(at_least=28)[27:] == [shop.value(second | {"currency": "EUR"})]


def test_publish_registers_a_proto_file_s_imports_as_references(site):
    shop = Shop("protobuf", site.name, site.bootstrap, site.registry)
    for name, text in shop.sources.items():
        (site.file.parent / name).write_text(text)
    site.edit(format="protobuf", schema=list(shop.sources), root="Order")
    site.edit(registry={"compatibility": "keep"})
    site.publish()
    site.publish()
    registry = SchemaRegistryClient({"url": site.registry})
    assert registry.get_versions(f"{site.ingress}-value") == [1]
    latest = registry.get_latest_version(f"{site.ingress}-value")
    assert [one.name for one in latest.schema.references] == [shop.place]
    body = shop.value(orders.order()).SerializeToString()
    framed = b"\0" + latest.schema_id.to_bytes(4) + b"\2\2" + body
    assert enforcer.Judge.from_file(site.file, site.registry).check(framed).conforms


@pytest.mark.parametrize(
    ("format", "old", "new"),
    [
        ("json", '"email": {', '"note": {"type": "string"}, "email": {'),
        ("protobuf", "string email", "string note = 13; string email"),
    ],
)
def test_pull_brings_in_a_producer_s_schema(site, format, old, new):
    file = formats.write_order_contract(site.directory, site.name, format)
    wider = formats.order_schema(format).replace(old, new)
    schema_id = formats.register(site.registry, f"{site.ingress}-value", format, wider)
    kafka.create_topics(site.bootstrap, site.ingress)
    value = formats.prefix(format, schema_id) + formats.order_body(format, orders.order())
    kafka.produce(site.bootstrap, site.ingress, [kafka.Record(value)])
    result = site.run("pull", file)
    assert "note is added" in result.output, result.output
    assert "note" in [field.name for field in load_checked_contract(file).schema.parsed.fields]
