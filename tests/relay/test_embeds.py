"""An outbox's JSON payload, from a stock serializer through a real broker, with an incident."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.judge.dead_letter import parse_dead_letter
from tests.support import embeds, kafka
from tests.support.contract_files import write
from tests.support.embeds import ORDER, OUTER, PAYLOAD
from tests.support.processes import invoke

MASK_KEY = {"ENFORCER_MASK_KEY": "a key that is long enough to be taken for one"}
CLAUSES = {
    "wire": "confluent",
    "purpose": "Orders.",
    "tier": 3,
    "layer": "bronze",
    "key": {"equals": "payload.id", "order": "any"},
    "stream": {"unique": {"fields": ["payload.id"], "within": "1h"}},
    "service": {
        "freshness": {"field": "payload.at", "within": "1h"},
        "distribution": ["payload.total"],
    },
    "consumers": {"ledger": {"team": "team-a", "reads": ["payload.total"]}},
}


@pytest.mark.timeout(240)
def test_an_outbox_is_checked_masked_mended_and_reloaded(
    bootstrap, registry_url, unique, tmp_path, start_relay
):
    folder, ingress = tmp_path / "contracts", f"{unique}.in"
    flags = ("--bootstrap", bootstrap, "--namespace", unique, "--registry", registry_url)
    topics = {"ingress": ingress, "published": unique, "partitions": 1}
    fields = {"payload.total": {"min": 0}, "payload.email": {"mask": "hash"}}
    write(folder, embeds.files("avro", fields, topics=topics, **CLAUSES))
    (folder / "teams.yaml").write_text("team-a: {}\n")
    result = invoke("publish", folder, *flags, env=MASK_KEY)
    assert result.exit_code == 0, result.output
    relay = start_relay(folder, bootstrap=bootstrap, registry=registry_url, env=MASK_KEY)
    relay.wait_until_ready()
    registry = SchemaRegistryClient({"url": registry_url})
    serialize = AvroSerializer(registry, json.dumps(OUTER["avro"]))
    context = SerializationContext(ingress, MessageField.VALUE)

    def send(key, cut=None, **changes):
        text = json.dumps(ORDER | {"id": key} | changes)[:cut]
        value = serialize({"id": "e", "payload": text, "more": [], "tail": ""}, context)
        kafka.produce(bootstrap, ingress, [kafka.Record(value, key.encode())])

    def published(count):
        records = kafka.read_all(bootstrap, unique, at_least=count)
        assert not any(b"ann@" in one.value for one in records)
        events = (AvroDeserializer(registry)(one.value, context) for one in records)
        return [
            (order["id"], order["total"]) for order in (json.loads(e["payload"]) for e in events)
        ]

    send("a")
    send("b", total=-3)
    send("c", cut=-1)
    send("a")
    letters = kafka.read_all(bootstrap, f"{unique}.dlq", at_least=3)
    rules = [parse_dead_letter(letter.headers)[0].rules for letter in letters]
    assert rules == [("payload.total:min",), ("payload:embeds",), ("stream.unique",)]
    file = folder / "contract.yaml"
    shown = invoke("dlq", "show", file, *flags).output
    assert ("-3" in shown, "ann@" in shown) == (True, False), shown
    for rule, setting in (
        ("payload.total:min", "payload.total=-this"),
        ("payload:embeds", "payload=this + '}'"),
    ):
        result = invoke(
            "dlq", "replay", file, "--rule", rule, "--set", setting, *flags, env=MASK_KEY
        )
        assert (result.exit_code, "ann@" in result.output) == (0, False), result.output
    assert published(3) == [("a", 12.5), ("b", 3), ("c", 12.5)]

    # Only the embedded schema's file changes. Under a mask, the new property was refused before.
    wider = PAYLOAD | {"properties": PAYLOAD["properties"] | {"coupon": {"type": "string"}}}
    (folder / "payload.json").write_text(json.dumps(wider))
    relay.wait_until(lambda: "the schema in payload" in relay_audit(bootstrap, unique), "a reload")
    send("d", coupon="X")
    assert published(4)[3:] == [("d", 12.5)]


def relay_audit(bootstrap, namespace):
    return repr([one.value for one in kafka.read_all(bootstrap, f"{namespace}.audit")])
