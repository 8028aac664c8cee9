"""`publish`, `doctor`, `usage`, `audit` and `reconcile` on a contract with views."""

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.contract.loading import load_contract
from enforcer.journal.releases import read_releases
from enforcer.ops.doctor.acls import Acl, acl_findings
from enforcer.ops.doctor.audiences import audience_acl_findings
from enforcer.registry.client import Registry
from tests.support import kafka, orders
from tests.support.site import Site, found, messages

COMPACT = {"cleanup.policy": "compact"}


def add_views(site, **clauses):
    """The published topic lacks the email, support has it, and partners lack the customer too."""
    support, partners = f"{site.name}.support", f"{site.name}.partners"
    views = {
        "support": {"topic": support, "unmask": ["email"]},
        "partners": {"topic": partners, "mask": {"customer_id": "redact"}},
    }
    consumers = {
        name: {"team": "team-ml", "view": view, "group": f"{site.name}-{name}", "principal": who}
        for name, view, who in (("desk", "support", "User:desk"), ("ads", "partners", "User:ads"))
    }
    fields = {"email": {"mask": "redact"}}
    site.edit(**{"fields": fields, "views": views, "consumers": consumers} | clauses)
    return support, partners


def test_a_released_view_is_read_by_a_stock_deserializer(site, start_relay):
    support, partners = add_views(site)
    assert not messages(site.publish(), "view.start")
    assert site.publish()["outcome"] == "unchanged"
    registry = Registry(site.registry)
    for topic in (support, partners):
        assert registry.latest(f"{topic}-value").id == registry.latest(f"{site.name}-value").id
        assert registry.config(f"{topic}-value") == registry.config(f"{site.name}-value")
    where = {"bootstrap": site.bootstrap, "registry": site.registry, "namespace": site.namespace}
    start_relay(site.directory, "--role", "relay", **where).wait_until_ready()
    order = orders.order(customer_id="customer-4711")
    client = SchemaRegistryClient({"url": site.registry})
    conf = {"use.latest.version": True, "subject.name.strategy.type": "TOPIC"}
    serialize = AvroSerializer(client, conf=conf | {"auto.register.schemas": False})
    value = serialize(order, SerializationContext(site.ingress, MessageField.VALUE))
    kafka.produce(site.bootstrap, site.ingress, [kafka.Record(value, order["order_id"].encode())])

    deserialize, seen = AvroDeserializer(client, conf=conf), []
    for topic in (site.published, support, partners):
        [record] = kafka.read_all(site.bootstrap, topic, at_least=1)
        read = deserialize(record.value, SerializationContext(topic, MessageField.VALUE))
        seen.append([read[name] == order[name] for name in ("email", "customer_id", "currency")])
    assert seen == [[False, True, True], [True, True, True], [False, False, True]]

    report = site.doctor(status=0)
    assert found(report, "warning") == {"acl.none"}
    assert f"{partners} from before the mask on" in messages(report, "mask.earlier")
    compared = ("reconcile", site.published, support, "--since", "1h", "--grace", "0s")
    assert site.report(*compared, "--field", "total", status=0)["agree"]
    assert site.report("audit", site.directory, "--topic", support, status=0)["audits"][0][
        "records"
    ]
    site.write(support, [orders.order(1)])
    [direct] = (f for f in site.doctor(status=1)["findings"] if f["rule"] == "producer.direct")
    assert direct["path"] == "views.support.topic"


def test_a_topic_that_is_unfit_for_a_view_is_refused(site, tmp_path):
    support, partners = add_views(site)
    kafka.create_topics(site.bootstrap, site.ingress, site.published, support)
    kafka.create_topics(
        site.bootstrap, partners, partitions=2, config=COMPACT | {"max.message.bytes": "1000"}
    )
    site.write(support, [orders.order()])
    report = site.publish(status=1)
    assert found(report) == {"view.occupied", "view.cleanup", "topic.partitions"}
    assert f"on {partners}" in messages(report, "topic.size")
    assert found(site.publish("--force", "why not", status=1)) == {"topic.partitions"}

    name = f"b{site.name}"
    other = Site(tmp_path / "other", name, site.bootstrap, site.registry)
    other.namespace = site.namespace
    other.edit(views={"theirs": {"topic": f"{name}.view"}})
    other.publish()
    site.edit(views={"support": {"topic": f"{name}.view"}, "partners": {"topic": f"{partners}2"}})
    assert found(site.publish(status=1)) == {"release.taken"}


def test_a_view_of_a_live_topic_says_from_where_it_is_complete(site):
    kafka.create_topics(site.bootstrap, site.published, config=COMPACT)
    site.publish()
    records = [kafka.Record(b"v", b"%d" % n, timestamp=1_000 + n) for n in range(7)]
    kafka.produce(site.bootstrap, site.published, records[:3])
    topic = f"{site.name}.view"
    site.edit(version="1.1.0", views={"late": {"topic": topic}})
    start = f"{topic} starts at partition 0 offset 3 of {site.published}"
    assert start in messages(site.publish("--force", "no approvals here"), "view.start")

    # The partition passes to a relay that has not reloaded, and back.
    kafka.produce(site.bootstrap, site.published, records[3:])
    kafka.produce(site.bootstrap, topic, [records[3], records[5], records[6]])
    site.edit(version="1.1.1")
    assert not messages(site.publish(), "view.start")
    assert read_releases(site.cluster)[site.name].views[topic].offsets == {0: 3}
    report = site.doctor()
    assert "before partition 0 offset 3. A table" in messages(report, "view.start")
    gap = messages(report, "view.incomplete")
    assert "lacks 1 of the last 4" in gap
    assert gap.endswith("complete only from partition 0 offset 5 there.")

    again = [records[4]._replace(timestamp=2_000)]
    for each in (site.published, topic):
        kafka.produce(site.bootstrap, each, again)
    assert not messages(site.doctor(), "view.incomplete")


def test_the_readers_of_a_view(site):
    support, partners = add_views(site)
    site.publish()
    desk, ads, stranger = (f"{site.name}-{name}" for name in ("desk", "ads", "stranger"))
    for group, topic in [(desk, support), (stranger, support), (ads, site.published)]:
        kafka.commit_offsets(site.bootstrap, group, topic, {0: 0})
    said = messages(site.doctor(status=1), "group.undeclared").split("\n")
    assert sorted(one.split()[2] for one in said) == [ads, stranger]

    [usage] = site.report("usage", site.directory, status=0)["contracts"]
    readers = {
        each["topic"]: [(one["consumer"], one["state"]) for one in each["readers"]]
        for each in (usage, *usage["views"])
    }
    assert readers == {
        site.published: [(None, "stopped")],
        support: [("desk", "stopped"), (None, "stopped")],
        partners: [("ads", "not seen")],
    }
    assert f"The view support on {support}" in site.run("usage", site.directory).output

    # Support's records are in clear, so its topic can't pass to the partners.
    site.write(support, [orders.order()])
    masked = {"mask": {"customer_id": "redact"}}
    site.edit(version="1.1.0", views={"partners": {"topic": support, **masked}}, consumers={})
    assert support in messages(site.publish(status=1), "view.occupied")
    site.edit(views={"partners": {"topic": partners, **masked}})
    report = site.publish(status=1)
    assert f"while {support} is read: the group {desk}" in messages(report, "release.retire")
    assert support in messages(report, "view.stopped")
    site.file.unlink()
    retiring = site.report("publish", "--retire", site.name, status=1)
    assert f"while {support} is read" in messages(retiring, "release.retire")


@pytest.mark.parametrize(
    ("principal", "operation", "pattern", "expected"),
    [
        ("desk", "READ", "c.support", []),
        ("desk", "READ", "c.s*", []),
        ("relay", "ALL", "c*", []),
        ("mart", "READ", "c", []),
        ("mart", "READ", "c.support", [("acl.undeclared", "error", "support")]),
        ("ads", "READ", "c.support", [("acl.undeclared", "error", "support")]),
        ("ads", "READ", "c", [("acl.undeclared", "error", "published")]),
        ("*", "READ", "c", [("acl.pii", "error", "published")]),
        ("*", "READ", "c.partners", [("acl.undeclared", "error", "partners")]),
        ("mart", "READ", "c.s*", [("acl.pii", "error", "support")]),
        ("mart", "READ", "c.p*", [("acl.undeclared", "warning", "partners")]),
        ("desk", "WRITE", "c.support", [("acl.write", "error", "support")]),
        ("mart", "READ", "c.i*", [("acl.pii", "warning", "ingress")]),
    ],
)
def test_who_may_use_a_view(tmp_path, principal, operation, pattern, expected):
    site = Site(tmp_path, "c", "127.0.0.1:1", "")
    add_views(site)
    contract, relays = load_contract(site.file), ["User:relay"]
    name, prefixed = pattern.removesuffix("*"), pattern.endswith("*")
    acls = [
        Acl("TOPIC", "c", True, "User:relay", "*", "WRITE", allows=True),
        Acl("TOPIC", name, prefixed, f"User:{principal}", "*", operation, allows=True),
    ]
    findings = [
        *acl_findings(contract, acls, relays),
        *audience_acl_findings(contract, acls, relays),
    ]
    assert [(f.rule, f.severity, f.path.split(".")[1]) for f in findings] == expected


def test_a_value_that_only_a_view_masks_is_looked_for_in_other_fields(site):
    add_views(site)
    site.publish()
    order = orders.order(customer_id="customer-4711", tags={"note": "for customer-4711"})
    site.write(site.ingress, [order], key=order["order_id"].encode())
    [repeat] = site.report("audit", site.file, status=1)["repeats"]
    assert (repeat["view"], repeat["masked"]) == ("partners", "customer_id")
    assert "in the view partners" in messages(site.doctor(status=1), "mask.repeated")


def test_a_view_starts_when_observing_ends(site):
    support, _ = add_views(site, mode="observe")
    site.publish()
    assert Registry(site.registry).latest(f"{support}-value") is None
    site.write(site.published, orders.orders(2))
    assert "view.incomplete" not in found(site.doctor(), "warning")
    site.edit(version="1.1.0", mode="enforce")
    assert f"did not check where {support} starts" in messages(site.doctor(), "doctor.unchecked")
    released = site.publish("--force", "no approvals here")
    assert f"{support} starts at partition 0 offset 2" in messages(released, "view.start")
    assert Registry(site.registry).latest(f"{support}-value")
    site.write(site.published, orders.orders(1))
    assert "every relay runs this version" in messages(site.doctor(), "view.incomplete")
