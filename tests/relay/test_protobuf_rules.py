"""A schema with protovalidate's options, from Confluent's own serializer through a real relay."""

import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.judge.dead_letter import parse_dead_letter
from tests.support import kafka
from tests.support.formats import message_class, proto
from tests.support.processes import invoke

CART = proto(
    """message Cart {
      int32 units = 1 [(buf.validate.field).int32.gt = 0];
      map<string, int32> by_sku = 2 [(buf.validate.field).map.keys.string.prefix = "SKU-"];
    }""",
    "buf/validate/validate.proto",
)


def test_from_init_to_a_dead_letter(bootstrap, registry_url, unique, tmp_path, start_relay):
    cls, folder = message_class(CART, "shop.Cart"), tmp_path / "contracts"
    serialize = ProtobufSerializer(cls, SchemaRegistryClient({"url": registry_url}), {})
    flags = ("--bootstrap", bootstrap, "--namespace", unique, "--registry", registry_url)

    def send(topic, *carts):
        context = SerializationContext(topic, MessageField.VALUE)
        kafka.produce(bootstrap, topic, [kafka.Record(serialize(one, context)) for one in carts])

    good = cls(units=1, by_sku={"SKU-1": 1})
    kafka.create_topics(bootstrap, unique)
    send(unique, good)
    result = invoke("init", "--topic", unique, "--owner", "team-a", "-o", folder, *flags)
    assert result.exit_code == 0, result.output
    assert "schema.unenforced" not in invoke("lint", folder).output
    [file] = folder.glob("*/contract.yaml")
    clauses = yaml.safe_load(file.read_text()) | {
        "mode": "enforce",
        "purpose": "Carts.",
        "tier": 3,
        "layer": "bronze",
        "service": {"freshness": {"max_silence": "1h"}},
        "consumers": {"ledger": {"team": "team-a"}},
        "registry": {"compatibility": "keep"},  # Apicurio 2.3 can't check a schema with references
    }
    file.write_text(yaml.safe_dump(clauses))
    result = invoke("publish", folder, *flags)
    assert result.exit_code == 0, result.output

    start_relay(folder, bootstrap=bootstrap, registry=registry_url).wait_until_ready()
    send(f"{unique}.in", cls(units=0), cls(units=1, by_sku={"x": 1}), good)
    letters = kafka.read_all(bootstrap, f"{unique}.dlq", at_least=2)
    rules = sorted(parse_dead_letter(one.headers)[0].rules for one in letters)
    assert rules == [("by_sku_key_prefix",), ("units:greater_than",)]
    assert len(kafka.read_all(bootstrap, unique, at_least=2)) == 2
