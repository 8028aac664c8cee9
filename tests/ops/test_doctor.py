import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, Producer

from enforcer.journal.names import Names
from enforcer.judge.validation import load_checked_contract
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.doctor import direct_writes
from enforcer.ops.doctor.direct_writes import DirectWriteWatch
from enforcer.registry.client import Registry
from tests.support import kafka, orders
from tests.support.brokers import SecuredBroker
from tests.support.site import Site, found, messages
from tests.support.waiting import wait_until


def now():
    return datetime.now(UTC).isoformat()


def test_publish_mends_what_is_missing(site):
    before = site.doctor(status=1)
    assert found(before) == {"topic.missing", "subject.missing"}
    assert all(finding["line"] for finding in before["findings"] if finding["file"])
    site.publish()
    assert [finding["rule"] for finding in site.doctor(status=0)["findings"]] == ["acl.none"]

    site.edit(version="1.0.1")
    registry = Registry(site.registry)
    registry.configure(f"{site.ingress}-value", {"compatibility": "NONE"})
    orders.register(site.registry, f"{site.ingress}-value", {"type": "string"})
    orders.register(site.registry, f"{site.published}-key", {"type": "string"})
    drifted = site.doctor(status=1)
    assert found(drifted) == {"subject.compatibility"}
    assert {"subject.refused", "subject.missing", "release.differs"} < found(drifted, "warning")
    assert "did not check subjects" in messages(site.doctor("--registry", ""), "doctor.unchecked")


def test_a_registry_outage_hides_no_other_finding(site, stub_registry):
    stub_registry.down = True
    report = site.doctor("--registry", stub_registry.url, status=1)
    assert found(report) == {"topic.missing", "doctor.unchecked"}
    assert "503" in messages(report, "doctor.unchecked")


def test_topics_that_were_made_by_hand(site):
    site.edit(retention="7d")
    week = str(7 * 86_400_000)
    settings = {
        site.ingress: (3, {"retention.ms": "60000", "max.message.bytes": "2000000"}),
        site.published: (2, {"retention.ms": week, "retention.bytes": "1000000"}),
        site.dead_letter: (1, {"cleanup.policy": "compact", "max.message.bytes": "2000000"}),
        Names(site.namespace).halts: (1, {}),
    }
    for topic, (partitions, config) in settings.items():
        kafka.create_topics(site.bootstrap, topic, partitions=partitions, config=config)

    report = site.doctor(status=1)

    assert f"Raise {site.published} to 3 partitions" in messages(report, "topic.partitions")
    assert f"{site.dead_letter} is compacted" in messages(report, "topic.compacted")
    assert "halts has cleanup.policy=delete" in messages(report, "topic.compacted")
    assert f"max.message.bytes=2000000 on {site.published}." in messages(report, "topic.size")
    assert f"max.message.bytes=2065536 on {site.dead_letter}." in messages(report, "topic.size")
    too_short, capped = messages(report, "topic.retention").split("\n")
    assert too_short.startswith(site.ingress)
    assert f"Set retention.ms={week}" in too_short
    assert "retention.bytes" in capped


def test_groups_that_read_ingress(site):
    site.publish()
    kafka.commit_offsets(site.bootstrap, Names(site.namespace).relay_group, site.ingress, {0: 0})
    kafka.commit_offsets(site.bootstrap, f"{site.name}-proper", site.published, {0: 0})
    kafka.commit_offsets(site.bootstrap, f"{site.name}-batch", site.ingress, {0: 0})
    live = Consumer({"bootstrap.servers": site.bootstrap, "group.id": f"{site.name}-live"})
    live.subscribe([site.ingress])
    wait_until(lambda: live.poll(0.05) is None and live.assignment(), "an assignment")
    try:
        batch, reading = messages(site.doctor(status=1), "group.bypass").split("\n")
    finally:
        live.close()
    assert f"{site.name}-batch has offsets on" in batch
    assert f"{site.name}-live reads" in reading


def test_the_cut_over_waits_for_direct_writes_to_stop(site):
    site.edit(mode="observe")
    site.publish()
    site.write(site.published, orders.orders(3))
    assert "producer.direct" in found(site.doctor(status=0), "notice")

    site.accept()
    site.edit(version="1.0.1", mode="paused")
    site.publish()
    assert "last accepted `mode: observe`" in messages(site.doctor(status=1), "release.mode")
    site.accept()
    moved = now()
    site.write(site.ingress, orders.orders(3))
    assert "3 of the last 3" in messages(site.doctor(status=1), "producer.direct")
    assert "producer.stopped" in found(site.doctor("--since", moved, status=0), "notice")

    straggler = Producer({"bootstrap.servers": site.bootstrap, "transactional.id": site.name})
    straggler.init_transactions(60)
    straggler.begin_transaction()
    straggler.produce(site.published, b"late")
    straggler.flush(60)
    report = site.doctor("--since", moved, status=1)
    assert "transaction open" in messages(report, "producer.direct")
    assert "producer.stopped" not in found(report, "notice")
    straggler.abort_transaction(60)


def test_a_backdated_write_is_seen_while_doctor_watches(site):
    site.edit(mode="paused")
    site.publish()
    contract = load_checked_contract(site.file)
    topics = TopicFacts.read(site.cluster, [contract])
    watch = DirectWriteWatch(site.cluster, contract, topics, int(time.time() * 1000))
    site.write(site.published, orders.orders(1), timestamp=int(time.time() * 1000) - 3_600_000)
    assert [(f.rule, f.severity) for f in watch.findings()] == [("producer.direct", "error")]


@pytest.mark.parametrize(
    ("clauses", "stamping"),
    [({}, "LogAppendTime"), ({"fields": {"email": {"mask": "redact"}}}, "CreateTime")],
    ids=["restamped", "masked"],
)
def test_direct_writes_are_told_from_the_relays(site, start_relay, clauses, stamping):
    config = {"message.timestamp.type": stamping}
    kafka.create_topics(site.bootstrap, site.published, partitions=2, config=config)
    site.edit(**clauses)
    site.publish()
    relay = start_relay(
        site.directory, bootstrap=site.bootstrap, registry=site.registry, namespace=site.namespace
    )
    relay.wait_until_ready()
    site.write(site.ingress, [orders.order(currency="CHF")], partition=1, key=b"rejected")
    site.write(site.ingress, orders.orders(40), partition=1)
    forwarded = kafka.read_all(site.bootstrap, site.published, at_least=40)
    assert found(site.doctor(status=0)) == set()

    # A producer that writes to both topics makes a perfect copy.
    kafka.produce(site.bootstrap, site.published, forwarded[-1:])
    site.write(site.published, orders.orders(1, seed=9), partition=0)
    kafka.read_all(site.bootstrap, site.published, at_least=42)
    assert "2 of the last 42" in messages(site.doctor(status=1), "producer.direct")


def test_twins_beyond_reach_are_doubted_and_not_blamed(site, monkeypatch):
    site.publish()
    records = [kafka.Record(b"%d" % n, timestamp=int(time.time() * 1000)) for n in range(10)]
    kafka.produce(site.bootstrap, site.ingress, records)
    kafka.produce(site.bootstrap, site.published, records)
    kafka.commit_offsets(site.bootstrap, Names(site.namespace).relay_group, site.ingress, {0: 10})
    monkeypatch.setattr(direct_writes, "MAX_INGRESS", 4)
    assert "whether 6 records" in messages(site.doctor(status=0), "doctor.unchecked")


def test_acls(tmp_path, unique, registry_url):
    with SecuredBroker(tmp_path / "broker", users=["guest"]) as broker:
        site = Site(tmp_path / "contracts", unique, broker.bootstrap, registry_url)
        site.publish()
        broker.allow("relay", "READ", "GROUP", f"{site.namespace}.", prefixed=True)
        assert found(site.doctor(status=0), "warning") == {"acl.missing"}

        broker.allow("relay", "WRITE", "TOPIC", site.published)
        broker.allow("relay", "WRITE", "TOPIC", site.dead_letter)
        broker.allow("oncall", "READ", "TOPIC", site.dead_letter)
        broker.allow("shop", "WRITE", "TOPIC", site.name, prefixed=True)
        broker.deny("shop", "WRITE", "TOPIC", site.published)
        assert site.doctor(status=0)["findings"] == []
        assert "User:relay may write" in messages(
            site.doctor("--relay-principal", "other"), "acl.write"
        )

        broker.allow("legacy", "WRITE", "TOPIC", site.name[:5], prefixed=True)
        broker.allow("admin", "ALL", "TOPIC", "*")
        broker.allow("admin", "ALL", "GROUP", "*")
        broker.allow("mart", "READ", "TOPIC", site.published, prefixed=True)
        broker.allow("*", "READ", "TOPIC", site.dead_letter)
        report = site.doctor(status=1)
        assert {
            (f["rule"], f["severity"], f["message"].split()[0]) for f in report["findings"]
        } == {
            ("acl.write", "error", "User:admin"),
            ("acl.write", "error", "User:legacy"),
            ("acl.pii", "error", "anyone"),
            ("acl.pii", "warning", "User:admin"),
            ("acl.pii", "warning", "User:mart"),
        }

        desk = {"team": "team-ml", "view": "support", "principal": "User:admin"}
        views = {"support": {"topic": f"{site.name}.support"}}
        site.edit(views=views, consumers={"desk": desk})
        said = (
            f"User:mart may read email in clear on {site.name}.support, through READ on the prefix"
        )
        assert said in messages(site.doctor(), "acl.pii")

        site.edit(fields={"email": {"pattern": "@"}}, views={}, consumers={})
        assert "acl.pii" not in found(site.doctor())

        broker.allow("guest", "DESCRIBE", "TOPIC", site.name, prefixed=True)
        properties = [f"-X{name}={value}" for name, value in broker.client("guest").items()]
        unchecked = messages(
            site.doctor("--bootstrap", broker.secure_bootstrap, *properties), "doctor.unchecked"
        )
        for blind_spot in ("check ACLs", "DESCRIBE_CONFIGS", "what is released", "consumer groups"):
            assert blind_spot in unchecked

        broker.allow("guest", "READ", "TOPIC", f"{site.namespace}.", prefixed=True)
        broker.allow("guest", "DESCRIBE", "GROUP", f"{site.namespace}.reader")
        as_guest = ("--bootstrap", broker.secure_bootstrap, *properties)
        retiring = site.report("publish", "--retire", site.name, *as_guest, status=1)
        assert "readers may be hidden" in messages(retiring, "release.retire")

        # The rights that docs/guarantees.md lists are enough.
        name = f"b{unique}"
        fresh = Site(tmp_path / "fresh", name, broker.bootstrap, registry_url)
        for operation in ("CREATE", "DESCRIBE_CONFIGS", "READ"):
            broker.allow("guest", operation, "TOPIC", name, prefixed=True)
        broker.allow("guest", "WRITE", "TOPIC", f"{fresh.namespace}.", prefixed=True)
        broker.allow(
            "guest", "WRITE", "TRANSACTIONAL_ID", f"{fresh.namespace}.publish.", prefixed=True
        )
        broker.allow("guest", "DESCRIBE", "GROUP", f"{fresh.namespace}.reader")
        fresh.publish(*as_guest)
        fresh.write(fresh.published, orders.orders(2))
        assert fresh.report("audit", fresh.file, *as_guest, status=0)["records"] == 2
        broker.allow("guest", "DESCRIBE", "BROKER", "kafka-cluster")
        broker.allow("guest", "DESCRIBE", "GROUP", "*")
        report = fresh.doctor(*as_guest)
        assert messages(report, "doctor.unchecked") == ""
        assert found(report) == {"acl.write", "producer.direct"}


def test_records_from_before_a_mask_are_pointed_out(site):
    kafka.create_topics(site.bootstrap, site.published)
    assert not messages(site.doctor(), "mask.earlier")
    site.edit(fields={"email": {"pii": True, "mask": "redact"}})
    assert "mask on email stay in clear" in messages(site.doctor(), "mask.earlier")


def test_a_contract_is_found_by_its_name(site):
    site.publish()
    assert found(site.report("doctor", site.name, "--watch", "0s", status=0)) == set()
    site.cluster.admin.delete_topics([site.dead_letter])[site.dead_letter].result(30)
    wait_until(lambda: "topic.missing" in found(site.report("doctor", site.name, "--watch", "0s")))
