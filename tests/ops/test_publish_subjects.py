"""`publish` takes nothing away from producers: their data rules, ids and compatibility."""

import json

import pytest
import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.rule_registry import RuleRegistry
from confluent_kafka.schema_registry.serde import FieldRuleExecutor
from confluent_kafka.serialization import SerializationContext

from enforcer.errors import EnforcerError
from enforcer.ops.publish import apply
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from tests.support import orders
from tests.support.site import found, messages
from tests.support.stub_registry import error

MASK = {"name": "mask", "kind": "TRANSFORM", "type": "MASK", "mode": "WRITE", "tags": ["PII"]}
GUARDED = {"ruleSet": {"domainRules": [MASK]}, "metadata": {"properties": {"owner": "payments"}}}
EMAIL = "ann@example.com"


class Masking(FieldRuleExecutor):
    def type(self):
        return "MASK"

    def new_transform(self, _context):
        return lambda *_: "****"


def tagged():
    schema = orders.schema()
    next(f for f in schema["fields"] if f["name"] == "email")["confluent:tags"] = ["PII"]
    return schema


def with_note(schema, name="note"):
    return schema | {"fields": [*schema["fields"], {"name": name, "type": "string", "default": ""}]}


def is_masked(site, topic):
    """By Confluent's own serializer, which runs the rules of its subject's latest version."""
    rules = RuleRegistry()
    rules.register_executor(Masking())
    conf = {"auto.register.schemas": False, "use.latest.version": True}
    client = SchemaRegistryClient({"url": site.registry})
    serializer = AvroSerializer(client, conf=conf, rule_registry=rules)
    written = serializer(orders.order(email=EMAIL), SerializationContext(topic, "value"))
    return EMAIL.encode() not in written


@pytest.fixture
def stub(site, stub_registry):
    site.registry = stub_registry.url
    stub_registry.ingress, stub_registry.published = f"{site.ingress}-value", f"{site.name}-value"
    return stub_registry


def test_rules_stay_in_force_though_the_contracts_file_has_no_tags(site, stub):
    original = stub.add(tagged(), stub.published, **GUARDED)
    stub.settings[stub.published] = {"defaultMetadata": GUARDED["metadata"]}
    assert is_masked(site, site.published)
    site.publish()
    assert is_masked(site, site.ingress)
    assert is_masked(site, site.published)
    assert stub.subjects[stub.ingress][0] == original
    assert stub.subjects[stub.ingress] == stub.subjects[stub.published]
    assert stub.settings[stub.ingress] == stub.settings[stub.published]
    assert site.publish()["outcome"] == "unchanged"
    assert not messages(site.doctor(), "subject.rules")


def test_a_topic_that_was_adopted_without_its_rules_is_found_and_mended(site, stub):
    (site.file.parent / "orders.avsc").write_text(json.dumps(tagged()))
    stub.add(tagged(), stub.published, **GUARDED)
    stub.add(tagged(), stub.ingress)
    stub.add(with_note(tagged()), stub.ingress)
    assert not is_masked(site, site.ingress)
    assert "subject.rules" in found(site.doctor())
    site.publish()
    assert is_masked(site, site.ingress)
    assert "note" in Registry(site.registry).latest(stub.ingress).text
    assert not messages(site.doctor(), "subject.rules")


def test_a_copy_with_another_id_or_without_its_rules_fails_the_release(site, stub):
    stub.add(tagged(), stub.published, **GUARDED)
    add = stub.add
    stub.add = lambda *given, ruleSet=None, **more: add(*given, **more)
    failed = site.run("publish", site.directory)
    assert (failed.exit_code, "use.schema.id" in failed.output) == (2, True)
    failed = site.run("publish", site.directory, "--force", "no producer pins an id")
    assert (failed.exit_code, "without the rules mask" in failed.output) == (2, True)
    assert site.releases() == []


@pytest.mark.parametrize(
    ("schema", "rule", "fault"),
    [
        (orders.schema(), MASK, "lacks the tags"),
        (tagged(), MASK | {"mode": "READ"}, "other data rules"),
    ],
)
def test_doctor_finds_rules_that_are_there_but_do_nothing(site, stub, schema, rule, fault):
    stub.add(tagged(), stub.published, **GUARDED)
    stub.add(schema, stub.ingress, **GUARDED | {"ruleSet": {"domainRules": [rule]}})
    assert not is_masked(site, site.ingress)
    assert fault in messages(site.doctor(), "subject.rules")


def test_a_new_version_may_not_drop_the_tags_that_rules_act_on(site, stub):
    """Only Avro's inline tags can be carried over in the metadata."""

    def schema(**tags):
        return {"type": "object", "properties": {"email": {"type": "string", **tags}}}

    stub.add(schema(**{"confluent:tags": ["PII"]}), stub.published, schemaType="JSON", **GUARDED)
    (site.file.parent / "orders.json").write_text(json.dumps(schema(maxLength=99)))
    head = yaml.safe_load(site.file.read_text().split("\nfields:")[0])
    site.file.write_text(yaml.safe_dump(head | {"format": "json", "schema": "orders.json"}))
    assert "PII" in messages(site.publish("--dry-run", status=1), "release.rules")


def test_an_earlier_copy_with_another_id_is_found(site, stub):
    theirs = stub.add(orders.schema(), stub.published)
    stub.schemas[theirs + 1] = stub.schemas[theirs]
    stub.subjects[stub.ingress] = [theirs + 1]
    assert f"has the id {theirs}," in messages(site.doctor(), "subject.ids")
    assert "release.ids" in found(site.publish("--dry-run", status=1))


ENCRYPT = MASK | {"type": "ENCRYPT", "mode": "WRITEREAD"}


def rewrite(site, **clauses):
    head = yaml.safe_load(site.file.read_text().split("\nfields:")[0])
    site.file.write_text(yaml.safe_dump(head | clauses, sort_keys=False))


def test_encrypting_producers_may_not_move_to_ingress(site, stub):
    stub.add(tagged(), stub.published, ruleSet={"domainRules": [ENCRYPT]})
    rewrite(site, fields={"email": {"format": "email"}})
    for report in (site.publish("--dry-run", status=1), site.publish(status=1), site.doctor()):
        assert {"subject.encrypted", "subject.ciphertext"} <= set(found(report))
        assert "mode: observe" in messages(report, "subject.encrypted")
    assert stub.ingress not in stub.subjects
    rewrite(site, mode="observe", fields={"email": {"pii": True}})
    assert not {"subject.encrypted", "subject.ciphertext"} & set(found(site.doctor()))
    assert "subject.encrypted" in found(site.doctor(), "warning")


@pytest.mark.parametrize("failing", ["the second level", "the record", "the level's first use"])
def test_a_release_that_fails_leaves_the_settings_as_it_found_them(
    site, stub, monkeypatch, failing
):
    stub.add('"string"', "text")
    text = [{"name": "Text", "subject": "text", "version": 1}]
    stub.add(orders.schema(), stub.published, references=text)
    stub.compatibility[stub.published] = "BACKWARD"
    stub.settings[stub.published] = {"normalize": True}
    answer = stub.answer

    def refusing(method, path, body, query):
        level = (body or {}).get("compatibility")
        if failing == "the second level" and (path[-1], level) == (
            stub.published,
            "FULL_TRANSITIVE",
        ):
            return error(403, 40301, "denied")
        if failing == "the level's first use" and path[0] == "compatibility":
            return error(422, 42202, "Could not execute compatibility rule on invalid Avro schema")
        return answer(method, path, body, query)

    def unwritable(*_):
        raise EnforcerError("the brokers are away")

    stub.answer = refusing
    if failing == "the record":
        monkeypatch.setattr(apply, "write_rows", unwritable)
    assert site.run("publish", site.directory).exit_code == 2
    assert ("PUT", f"/config/{stub.ingress}") in stub.requests
    assert stub.compatibility == {stub.published: "BACKWARD"}
    assert stub.settings == {stub.published: {"normalize": True}}


def test_keep_gives_a_new_ingress_subject_the_level_that_producers_had(site, stub):
    stub.add(orders.schema(), stub.published)
    stub.compatibility[stub.published] = "NONE"
    site.edit(registry={"compatibility": "keep"})
    site.publish()
    assert stub.compatibility == {stub.published: "NONE", stub.ingress: "NONE"}
    stub.compatibility[stub.ingress] = "FORWARD"
    assert site.publish()["outcome"] == "unchanged"


def test_an_envelope_with_a_reference_on_apicurio(site):
    source = {"type": "record", "name": f"{site.name}.Source", "fields": []}
    envelope = orders.schema()
    envelope["fields"].append({"name": "source", "type": source["name"], "default": {}})
    references = [{"name": source["name"], "subject": source["name"], "version": 1}]
    orders.register(site.registry, source["name"], source)
    orders.register(site.registry, f"{site.name}-value", envelope, references)
    registry = Registry(site.registry)
    subjects = (f"{site.ingress}-value", f"{site.name}-value")

    site.publish()
    assert [registry.compatibility(subject) for subject in subjects] == ["NONE", "NONE"]
    for subject in subjects:
        orders.register(site.registry, subject, with_note(envelope), references)

    registry.configure(subjects[0], {"compatibility": "FULL_TRANSITIVE"})
    assert "refuses every new version" in messages(site.doctor(), "subject.compatibility")
    site.publish()
    orders.register(site.registry, subjects[0], with_note(envelope, "memo"), references)


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [
        ("topic", {"{0}.in-value", "{0}-value"}),
        ("record", {"shop.Placed", "shop.Refunded"}),
        (
            "topic_record",
            {f"{{0}}{t}-shop.{n}" for t in ("", ".in") for n in ("Placed", "Refunded")},
        ),
    ],
)
def test_subjects_follow_the_strategy_and_the_context(site, stub, subjects, expected):
    fields = [{"name": "id", "type": "string"}]
    types = [
        {"type": "record", "name": f"shop.{n}", "fields": fields} for n in ("Placed", "Refunded")
    ]
    (site.file.parent / "orders.avsc").write_text(json.dumps(types))
    head = site.file.read_text().split("\nfields:")[0]
    site.file.write_text(f"{head}\nregistry: {{context: pay, subjects: {subjects}}}\n")
    site.publish("--force", "a bare contract")
    assert set(stub.subjects) == {f":.pay:{name.format(site.name)}" for name in expected}
    kinds = {type(json.loads(entry["schema"])) for entry in stub.schemas.values()}
    assert kinds == {list if subjects == "topic" else dict}
    assert not messages(site.doctor(), "subject.missing")


def test_an_agreed_break_passes_the_subjects_level_once(site):
    registry, subject = Registry(site.registry), f"{site.name}-value"
    before = orders.schema()
    next(f for f in before["fields"] if f["name"] == "currency")["type"] = "int"
    registry.register(subject, RegisteredSchema(json.dumps(before)))
    registry.configure(subject, {"compatibility": "FULL_TRANSITIVE"})
    site.edit(version="2.0.0", breaking={"version": "2.0.0", "why": "currency is text"})
    site.publish()
    assert json.loads(registry.latest(subject).text) == orders.schema()
    assert registry.compatibility(subject) == "FULL"
