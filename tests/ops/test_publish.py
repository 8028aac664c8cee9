import json
import shutil
import subprocess

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.journal.names import Names
from enforcer.journal.releases import Release, read_releases
from enforcer.journal.stream import stream_topics
from enforcer.judge.validation import load_checked_contract
from enforcer.ops.publish.origin import Origins
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from tests.support import kafka, orders
from tests.support.site import found, messages

FEWER_CURRENCIES = {"currency": {"in": ["USD", "EUR"]}}


def git(folder, *arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false")
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def our_topics(site):
    counts = kafka.partition_counts(site.bootstrap)
    return {name: count for name, count in counts.items() if name.startswith(site.name)}


def texts(site, subject):
    return [schema.text for schema in Registry(site.registry).versions(subject).values()]


def serialize(site, schema_text, record, **config):
    serializer = AvroSerializer(
        SchemaRegistryClient({"url": site.registry}), schema_text, conf=config
    )
    return serializer(record, SerializationContext(site.ingress, MessageField.VALUE))


def with_field(schema, name, kind, **more):
    fields = [field for field in schema["fields"] if field["name"] != name]
    return schema | {"fields": [*fields, {"name": name, "type": kind, **more}]}


def test_a_first_release_and_then_nothing(site, monkeypatch):
    monkeypatch.setenv("ENFORCER_ACTOR", "release-job")
    topics = {"ingress": site.ingress, "published": site.published, "partitions": 3}
    unique_ids = {"unique": {"fields": ["order_id"], "within": "1h"}}
    site.edit(retention="30d", topics=topics, stream=unique_ids)
    (site.directory / "policy.yaml").write_text("severity: {key.untied: warning}\n")
    git(site.directory, "init", "-q")
    git(site.directory, "add", ".")
    git(site.directory, "commit", "-qm", "Add orders")

    planned = site.publish("--dry-run")
    assert planned["outcome"] == "planned"
    assert (our_topics(site), texts(site, f"{site.ingress}-value")) == ({}, [])

    published = site.publish()
    assert published["releases"] == planned["releases"]
    three = (site.ingress, site.published, site.dead_letter)
    assert [our_topics(site)[topic] for topic in three] == [3, 3, 3]
    contract = load_checked_contract(site.file)
    state, *_ = stream_topics(Names(site.namespace), contract, 3)
    assert our_topics(site)[state.name] == 3
    assert "topic.keying" in found(site.doctor(status=0), "warning")
    configs = [kafka.topic_config(site.bootstrap, topic) for topic in three]
    assert [config["retention.ms"] for config in configs] == ["604800000", "2592000000", "-1"]
    assert int(configs[2]["max.message.bytes"]) > int(configs[0]["max.message.bytes"])
    schema_text = (site.file.parent / "orders.avsc").read_text()
    for subject in (f"{site.ingress}-value", f"{site.published}-value"):
        assert texts(site, subject) == [schema_text.strip()]
        assert Registry(site.registry).compatibility(subject) == "FULL_TRANSITIVE"
    [record] = site.releases()
    assert (record.by, record.version) == ("release-job", "1.0.0")
    assert record.details["commit"] == git(site.directory, "rev-parse", "HEAD")
    assert {"lint", "diff", "audit", "freshness"} <= set(record.details["checks"])

    names = Names(site.namespace)
    ends = [site.cluster.watermarks(t, committed=False) for t in (names.audit, names.releases)]
    assert "Nothing was changed" in site.run("publish", site.directory).output
    assert ends == [
        site.cluster.watermarks(t, committed=False) for t in (names.audit, names.releases)
    ]
    assert len(texts(site, f"{site.ingress}-value")) == 1

    assert serialize(site, schema_text, orders.order(), **{"auto.register.schemas": False})
    breaking = json.dumps(with_field(orders.schema(), "currency", "int"))
    with pytest.raises(SchemaRegistryError) as refusal:
        serialize(site, breaking, orders.order(currency=1))
    assert refusal.value.http_status_code == 409

    kafka.delete_topics(site.bootstrap, site.dead_letter)
    [restored] = site.publish()["releases"]
    assert restored["actions"] == [f"create topic {site.dead_letter} (partitions: 3)"]


def test_an_existing_topic_keeps_its_settings_and_its_producers_find_their_schemas(site):
    kafka.create_topics(
        site.bootstrap, site.published, partitions=4, config={"retention.ms": "1000000"}
    )
    as_java_writes_it = json.dumps(
        with_field(orders.schema(), "email", {"type": "string", "avro.java.string": "String"})
    )
    registry = Registry(site.registry)
    registry.register(f"{site.published}-value", RegisteredSchema(as_java_writes_it))
    for incompatible_keys in ('"long"', '"string"'):
        registry.register(f"{site.published}-key", RegisteredSchema(incompatible_keys))
    registry.configure(f"{site.ingress}-key", {"compatibility": "BACKWARD"})
    registry.configure(f"{site.published}-value", {"compatibility": "BACKWARD"})
    site.edit(mode="observe", retention="30d")

    assert "topic.retention" in found(site.publish(), "warning")

    assert our_topics(site)[site.ingress] == 4
    assert kafka.topic_config(site.bootstrap, site.published)["retention.ms"] == "1000000"
    # A draft's schema may yet be corrected, so only a later version's is registered.
    assert texts(site, f"{site.ingress}-value") == [as_java_writes_it]
    site.edit(version="2.0.0")
    site.publish()
    first, ours = texts(site, f"{site.ingress}-value")
    assert (first, json.loads(ours)) == (as_java_writes_it, orders.schema())
    assert texts(site, f"{site.ingress}-key") == ['"long"', '"string"']
    # The contract has no key schema, so the level is put back once the copies are made.
    assert registry.compatibility(f"{site.ingress}-key") == "BACKWARD"
    # Observing must not change what today's producers may register, or what is latest for them.
    assert texts(site, f"{site.published}-value") == [as_java_writes_it]
    assert registry.compatibility(f"{site.published}-value") == "BACKWARD"
    assert site.publish()["outcome"] == "unchanged"


def test_history_is_registered_first_and_a_schema_of_several_files_whole(site):
    schema = with_field(orders.schema(), "gift", ["null", "shop.Gift"], default=None)
    gift = {"type": "record", "name": "shop.Gift", "fields": [{"name": "note", "type": "string"}]}
    (site.file.parent / "gift.avsc").write_text(json.dumps(gift))
    (site.file.parent / "new.avsc").write_text("\ufeff// with gifts\r\n" + json.dumps(schema))
    site.edit(schema=["gift.avsc", "new.avsc"], history=["orders.avsc"])
    site.publish()
    old, new = texts(site, f"{site.published}-value")
    assert json.loads(old) == orders.schema()
    assert serialize(site, new, orders.order(gift={"note": "hello"}))
    assert site.publish()["outcome"] == "unchanged"


def test_a_failed_check_changes_nothing(site):
    other = orders.write_contract(site.directory, f"{site.name}b", purpose=None)
    assert found(site.publish(status=1)) == {"complete.purpose"}
    other.write_text(other.read_text() + "colour: red\n")
    assert found(site.publish("--force", "in a hurry", status=1)) == {"contract.invalid"}
    assert our_topics(site) == {}


def test_what_the_registry_or_the_relay_would_refuse_cannot_be_forced(site):
    kafka.create_topics(site.bootstrap, site.published, partitions=2)
    kafka.create_topics(site.bootstrap, site.ingress)
    kafka.create_topics(site.bootstrap, site.dead_letter, config={"cleanup.policy": "compact"})
    legacy = with_field(orders.schema(), "currency", "int")
    orders.register(site.registry, f"{site.published}-value", legacy)

    report = site.publish("--force", "in a hurry", status=1)

    assert found(report) == {"topic.partitions", "topic.compacted", "release.subject"}
    assert f"version 1 of {site.published}-value" in messages(report, "release.subject")
    assert texts(site, f"{site.ingress}-value") == []


def test_changes_are_compared_with_what_is_live(site):
    site.publish()
    site.edit(fields={"currency": {"in": ["USD", "EUR", "GBP", "INR", "CHF"]}})
    assert "constraint.loosened" in found(site.publish(status=1))

    approved = {
        "finance_mart": {"team": "team-finance", "reads": ["order_id", "total", "currency"]},
        "ml_churn": {"team": "team-ml", "reads": ["customer_id", "status", "lines.*.quantity"]},
    }
    approved["finance_mart"]["accepts"] = "2.0.0"
    site.edit(version="2.0.0", consumers=approved)
    site.publish()
    details = site.releases()[-1].details
    assert (details["previous"], details["forced"]) == ("1.0.0", None)
    assert "constraint.loosened" in {change["rule"] for change in details["changes"]}

    breaking = with_field(
        orders.schema(), "placed_at", {"type": "long", "logicalType": "timestamp-micros"}
    )
    (site.file.parent / "orders.avsc").write_text(json.dumps(breaking))
    site.edit(version="3.0.0")
    assert "schema.meaning" in found(site.publish("--force", "in a hurry", status=1))
    assert read_releases(site.cluster)[site.name].version == "2.0.0"


def test_a_contract_that_relays_run_is_live_though_never_published(site):
    site.accept()
    site.edit(version="2.0.0", wire="bare")
    assert "wire.changed" in found(site.publish(status=1))


def test_a_change_must_also_suit_what_relays_run_unpublished(site):
    def add_note(kind, version):
        schema = with_field(orders.schema(), "note", ["null", kind], default=None)
        (site.file.parent / "new.avsc").write_text(json.dumps(schema))
        site.edit(version=version, schema="new.avsc", history=["orders.avsc"])

    site.publish()
    add_note("string", "1.1.0")
    site.accept()
    add_note("long", "1.2.0")
    assert "schema.backward" in found(site.publish(status=1))


def test_a_tier_one_contract_may_newly_reject_nothing(site):
    site.publish()
    site.write(site.ingress, [orders.order(currency=c) for c in ("USD", "GBP", "GBP", "CHF")])
    site.edit(version="1.0.1", fields={"discount_pct": {"min": 0, "max": 50}})
    assert "none of 4 recent records" in messages(site.publish(), "release.audit")

    site.edit(version="1.0.2", fields=FEWER_CURRENCIES)
    report = site.publish(status=1)
    assert found(report) == {"release.audit"}
    assert "currency:in would newly reject 2 of 4" in messages(report, "release.audit")
    for no_reason in (" ", "--dry-run"):
        assert site.run("publish", site.directory, "--force", no_reason).exit_code == 2

    assert "release.audit" in found(site.publish("--force", "GBP was withdrawn"), "warning")
    details = site.releases()[-1].details
    assert details["forced"] == "GBP was withdrawn"
    assert [error["rule"] for error in details["overridden"]] == ["release.audit"]
    assert site.publish()["outcome"] == "unchanged"


@pytest.mark.parametrize(
    ("tier", "layer", "errors"), [(2, "silver", set()), (2, "gold", {"release.audit"})]
)
def test_leaving_observe_makes_every_rejection_new(site, tier, layer, errors):
    site.edit(tier=tier, layer=layer, mode="observe")
    site.publish()
    site.write(site.published, [orders.order(currency="CHF")])
    site.edit(version="1.0.1", mode="paused")
    assert found(site.publish("--dry-run", status=None)) == errors


def test_observing_is_refused_while_records_wait(site):
    site.publish()
    site.write(site.ingress, orders.orders(2))
    site.edit(version="2.0.0", mode="observe")
    assert found(site.publish("--force", "incident", status=1)) == {"release.backlog"}
    kafka.commit_offsets(site.bootstrap, Names(site.namespace).relay_group, site.ingress, {0: 2})
    site.publish("--force", "incident")


def test_freshness_must_be_allowed_by_an_upstream_from_another_repository(site, tmp_path):
    def promise(within):
        return {"freshness": {"field": "placed_at", "within": within}}

    parent = f"{site.name}p"
    site.edit(upstream=[parent], service=promise("5m"))
    assert "neither live nor" in messages(site.publish(status=1), "release.freshness")
    orders.write_contract(tmp_path / "theirs", parent, tier=2, service=promise("1h"))
    site.report("publish", tmp_path / "theirs", status=0)
    assert "only within 1h" in messages(site.publish(status=1), "release.freshness")

    site.edit(service=promise("1h"))
    site.publish()

    assert not read_releases(site.cluster)[parent].retired
    report = site.report("publish", "--retire", parent, status=1)
    assert f"{site.name} derives from" in messages(report, "release.retire")


def test_a_deleted_contract_is_retired_once_no_group_reads_it(site):
    old = f"{site.name}old"
    consumers = {"mart": {"team": "team-finance", "group": f"{old}-mart", "leaving": True}}
    folder = orders.write_contract(site.directory, old, consumers=consumers).parent
    site.publish()
    kafka.commit_offsets(site.bootstrap, f"{old}-mart", old, {0: 0})
    shutil.rmtree(folder)

    [error] = [f for f in site.publish(status=1)["findings"] if f["severity"] == "error"]
    assert (error["rule"], error["consumers"]) == ("release.retire", ["mart"])

    site.cluster.admin.delete_consumer_groups([f"{old}-mart"])[f"{old}-mart"].result(60)
    site.publish()
    assert read_releases(site.cluster)[old].retired
    assert site.releases()[-1].summary == f"retired {old} 1.0.0"
    assert old in our_topics(site)
    assert site.publish("--retire", old)["outcome"] == "unchanged"
    assert site.run("publish", "--retire", "nobody").exit_code == 2


def test_a_rename_keeps_the_past_but_a_stranger_cannot_take_the_topics(site, tmp_path):
    site.publish()
    site.edit(contract="renamed", version="1.0.1")
    stranger = shutil.copytree(site.directory, tmp_path / "stranger")
    assert found(site.report("publish", stranger, status=1)) == {"release.taken"}
    site.publish()
    assert list(read_releases(site.cluster)) == ["renamed"]
    assert site.releases()[-1].details["previous"] == "1.0.0"


def test_a_publish_that_was_cut_short_is_finished_by_the_next(site, stub_registry):
    site.registry = stub_registry.url
    stub_registry.read_only = True
    failed = site.run("publish", site.directory)
    assert (failed.exit_code, "refused to" in failed.output) == (2, True)
    assert site.releases() == []
    stub_registry.read_only = False
    assert site.publish()["outcome"] == "published"
    assert set(stub_registry.subjects) == {f"{site.ingress}-value", f"{site.published}-value"}


@pytest.mark.parametrize(
    "remote",
    [
        "https://bot:s3cret@Git.example.com/shop/orders.git",
        "git@git.example.com:shop/orders.git",
        "ssh://git@git.example.com:2222/shop/orders/",
    ],
)
def test_clones_share_an_origin_that_holds_no_secret(tmp_path, remote):
    file = tmp_path / "contract.yaml"
    file.write_text("a")
    for step in (
        ["init", "-q"],
        ["remote", "add", "origin", remote],
        ["add", "."],
        ["commit", "-qm", "a"],
    ):
        git(tmp_path, *step)
    assert Origins().of(file) == "git.example.com/shop/orders/contract.yaml"
    file.write_text("b")
    assert Origins().commit([file]) == git(tmp_path, "rev-parse", "HEAD") + "-dirty"


def test_a_release_in_format_1_still_opens():
    frozen = (
        b'{"format":1,"contract":"orders","version":"2.1.0","digest":"ab12","at":1790000000000,'
        b'"origin":"example.com/shop/contract.yaml","bundle":{"contract.yaml":"x"},"retired":true}'
    )
    release = Release.decode(frozen)
    assert (release.version, release.retired, release.bundle) == (
        "2.1.0",
        True,
        {"contract.yaml": "x"},
    )
