"""JSON and Protobuf from Apicurio's and Glue's own serializers, through every command, and back
into their deserializers. One release and one relay serve all the cases.
"""

import json
import uuid
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import yaml
from google.protobuf import json_format

from enforcer import ContractViolation, Judge, Serializer
from enforcer.registry.glue import glue
from tests.support import kafka
from tests.support.aws import isolate_aws
from tests.support.formats import message, message_class, obj, proto, register
from tests.support.judging import rules
from tests.support.processes import RelayProcess, invoke
from tests.support.serializers import Java, glue_on_loopback

# Declared in another order than that of their names, which Glue counts in, with a nested one.
EVENTS = proto(
    "message Refunded { string id = 1; int64 total = 2; }\n"
    "message Placed { string id = 1; int64 total = 2; string email = 3; Gift gift = 4;\n"
    "  message Gift { string note = 1; } }"
)
SCHEMAS = {
    "protobuf": (EVENTS, proto("message Key { string id = 1; }")),
    "json": tuple(
        json.dumps(one)
        for one in (obj("id", id="string", total="integer", email="string"), obj("id", id="string"))
    ),
}
WIDER = {
    "protobuf": EVENTS.replace("Gift gift = 4;", "Gift gift = 4; string coupon = 5;"),
    "json": json.dumps(obj("id", id="string", total="integer", email="string", coupon="string")),
}
WIRES = {"apicurio2": "apicurio", "apicurio3": "apicurio3", "glue": "glue"}
HEADERS = "apicurio.registry.headers.enabled"
WAYS = {
    "apicurio2": ({}, {HEADERS: "false"}),
    "apicurio3": ({}, {HEADERS: "true"}),
    "glue": ({}, {"compression": "ZLIB"}),
}
CASES = [(maker, format) for maker in WIRES for format in SCHEMAS]
EMAIL = "ann@example.com"


@dataclass
class Topic:
    """One contract, with its producers and its consumer."""

    maker: str
    format: str
    name: str
    file: Path
    java: Java
    url: str  # of the maker's own API

    def write_contract(self):
        suffix = ".proto" if self.format == "protobuf" else ".json"
        self.file.parent.mkdir()
        for stem, text in zip(("value", "key"), SCHEMAS[self.format], strict=True):
            self.file.with_name(stem + suffix).write_text(text)
        document = {
            "enforcer": 1,
            "contract": self.name,
            "version": "1.0.0",
            "owner": "team-a",
            "topics": {"ingress": f"{self.name}.in", "published": self.name},
            "format": self.format,
            "wire": WIRES[self.maker],
            "schema": f"value{suffix}",
            "key": {"format": self.format, "schema": f"key{suffix}", "equals": "id"},
            "fields": {"total": {"min": 0}, "email": {"pii": True, "mask": "redact"}},
        }
        roots = {"root": ["Placed", "Refunded"]} if self.format == "protobuf" else {}
        self.file.write_text(yaml.safe_dump(document | roots))

    def record(self, way, type, fields, key=None, *, wider=False) -> kafka.Record:
        """The key is serialized first, as Kafka's producer does."""
        value_schema, key_schema = SCHEMAS[self.format]
        key = self._written(way, key_schema, "Key", {"id": key or fields["id"]}, 1)
        value_schema = WIDER[self.format] if wider else value_schema
        value = self._written(way, value_schema, type, fields, 1 + wider)
        return kafka.Record(value["data"], key["data"], key["headers"] + value["headers"])

    @cached_property
    def sent(self) -> list[kafka.Record]:
        """In each way, a good order and a bad refund."""
        return [
            record
            for n, way in enumerate(WAYS[self.maker])
            for record in (
                self.record(way, "Placed", {"id": f"p{n}", "total": 5, "email": EMAIL}),
                self.record(way, "Refunded", {"id": f"r{n}", "total": -7}),
            )
        ]

    def read(self, record: kafka.Record) -> dict:
        """Its fields, as the maker's own deserializer gives them."""
        # Without this header, Apicurio's deserializer builds no class of the producer's.
        headers = [pair for pair in record.headers or () if not pair[0].endswith(".msgType")]
        settings = {HEADERS: "true", "protobufMessageType": "DYNAMIC_MESSAGE"}
        found = self._ask("Deserializer", settings, key=False, data=record.value, headers=headers)
        if "json" in found:
            return found["json"]
        fields = message_class(EVENTS, found["type"]).FromString(found["message"])
        assert found["type"] == ("shop.Placed" if fields.id[0] == "p" else "shop.Refunded")
        return json_format.MessageToDict(fields) | {"total": fields.total}

    def _written(self, way, schema, type, fields, version) -> dict:
        request = {"key": type == "Key", "topic": f"{self.name}.in"}
        settings = {"apicurio.registry.artifact.version": str(version)}
        if self.format == "protobuf":
            cls = message_class(schema, f"shop.{type}")
            body = message(cls, fields).SerializeToString()
            request |= {"files": [cls.DESCRIPTOR.file.serialized_pb], "type": type, "message": body}
            if self.maker == "apicurio2":  # 3's can't register with a registry as old as 2.3
                settings = {"apicurio.registry.auto-register": "true"}
        else:
            request |= {"json": fields} | ({"schema": schema} if self.maker == "glue" else {})
        if self.maker == "glue":
            settings = {"schemaName": f"{self.name}-{type == 'Key'}", "compatibility": "NONE"}
            settings |= {"schemaAutoRegistrationEnabled": "true", "dataFormat": self.format.upper()}
        return self._ask("Serializer", settings | way, **request)

    def _ask(self, role: str, settings: dict, **request) -> dict:
        if self.maker == "glue":
            name = f"com.amazonaws.services.schemaregistry.{role.lower()}s.GlueSchemaRegistryKafka"
            settings |= {"endpoint": self.url, "region": "eu-west-1", "registry.name": "shop"}
        else:
            kind = "Protobuf" if self.format == "protobuf" else "JsonSchema"
            name = f"io.apicurio.registry.serde.{kind.lower()}.{kind}Kafka"
            settings |= {"apicurio.registry.url": self.url}
        return self.java.ask(**{"class": name + role}, settings=settings, **request)


@pytest.fixture(scope="module")
def world(tmp_path_factory, bootstrap, registry_url):
    folder, stem = tmp_path_factory.mktemp("makers"), f"t{uuid.uuid4().hex[:12]}"
    (folder / "teams.yaml").write_text("team-a: {}\n")
    flags = ("--bootstrap", bootstrap, "--registry", registry_url, "--namespace", stem)

    def run(*arguments, status=0):
        result = invoke(*arguments, *flags)
        assert result.exit_code == status, result.output
        return result.stdout

    with ExitStack() as stack:
        aws = stack.enter_context(glue_on_loopback())
        isolate_aws(stack.enter_context(pytest.MonkeyPatch.context()), folder, aws.url)
        glue.cache_clear()
        stack.callback(glue.cache_clear)
        boto3.Session().client("glue", "eu-west-1").create_registry(RegistryName="shop")
        javas = {maker: stack.enter_context(closing(Java(maker))) for maker in WIRES}
        topics = {}
        for maker, format in CASES:
            name = f"{stem}-{maker}-{format}"
            url = aws.url if maker == "glue" else registry_url.replace("ccompat/v6", "registry/v2")
            file = folder / name / "contract.yaml"
            topics[maker, format] = Topic(maker, format, name, file, javas[maker], url)
            topics[maker, format].write_contract()
        run("publish", folder, "--force", "these contracts have no purpose and no consumers")
        places = {"bootstrap": bootstrap, "registry": registry_url, "namespace": stem}
        relay = RelayProcess(folder, "--role", "relay", log=folder / "relay.log", **places)
        stack.callback(relay.kill)
        for topic in topics.values():
            kafka.produce(bootstrap, f"{topic.name}.in", topic.sent)
        relay.wait_until_ready()
        yield SimpleNamespace(topics=topics, run=run)


@pytest.mark.parametrize(("maker", "format"), CASES)
def test_from_the_makers_serializer_to_its_deserializer(
    world, maker, format, bootstrap, registry_url, tmp_path
):
    topic = world.topics[maker, format]
    good, bad = topic.sent[::2], topic.sent[1::2]

    judge = Judge.from_file(topic.file, None if maker == "glue" else registry_url)
    for way in WAYS[maker]:
        stray = topic.record(way, "Placed", {"id": "p", "total": 1}, key="another")
        assert rules(judge.check(stray.value, stray.key, stray.headers)) == ["key.equals"]
    guarded = Serializer(judge, lambda record, _context: record.value)
    for passing, failing in zip(good, bad, strict=True):
        assert guarded(passing, passing) == passing.value
        with pytest.raises(ContractViolation, match="total:min"):
            guarded(failing, failing)

    (lines := tmp_path / "records.jsonl").write_text('{"id": "p", "total": -1, "email": "e"}\n')
    checked = invoke("check", topic.file, lines)
    assert (checked.exit_code, "total:min" in checked.output) == (1, True)

    published = kafka.read_all(bootstrap, topic.name, at_least=2)
    masked = [{"id": f"p{n}", "total": 5, "email": "[redacted]"} for n in (0, 1)]
    assert [topic.read(one) for one in published] == masked

    kafka.read_all(bootstrap, f"{topic.name}.dlq", at_least=2)
    show = ("dlq", "show", topic.file, "--key", "r0", "--quick", "--format", "jsonl")
    shown = json.loads(world.run(*show))
    assert "-7" in json.dumps(shown["record"])
    world.run("dlq", "replay", topic.file, "--set", "total=-total", "--allow-stale")
    mended = kafka.read_all(bootstrap, topic.name, at_least=4)[2:]
    assert [topic.read(one) for one in mended] == [{"id": f"r{n}", "total": 7} for n in (0, 1)]
    for before, after in zip(bad, mended, strict=True):
        own = [pair for pair in after.headers or () if pair[0].startswith("apicurio.")]
        assert (after.key, sorted(own)) == (before.key, sorted(before.headers))

    drafts = ("init", "--topic", f"{topic.name}.in", "--name", "draft", "-o", tmp_path)
    assert "Sampled 6 records" in world.run(*drafts, "--wire", WIRES[maker])
    draft = Judge.from_file(tmp_path / "draft" / "contract.yaml", registry_url)
    assert not any(draft.check(one.value, one.key, one.headers).violations for one in good)

    if maker != "glue":  # its serializers register for themselves
        register(registry_url, f"{topic.name}.in-value", format, WIDER[format])
    wider = topic.record({}, "Placed", {"id": "p", "total": 1, "coupon": "x"}, wider=True)
    kafka.produce(bootstrap, f"{topic.name}.in", [wider])
    assert rules(judge.check(wider.value, wider.key, wider.headers)) == ["schema.unlisted"]
    invoke("pull", topic.file, "--bootstrap", bootstrap, "--registry", registry_url)
    pulled = Judge.from_file(topic.file, registry_url)
    assert rules(pulled.check(wider.value, wider.key, wider.headers)) == []
