"""`enforcer erase` beside real relays."""

import hmac
import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from tests.ops.test_erase import ANN, WHERE, erase, remaining
from tests.relay.test_security import flags, grant_documented_acls
from tests.support import kafka, orders
from tests.support.brokers import SecuredBroker
from tests.support.line import Line
from tests.support.processes import run_cli
from tests.support.site import Site
from tests.support.strict import MASK_KEY, StrictLine
from tests.support.waiting import wait_until

COMPACTED = {"cleanup.policy": "compact", "max.compaction.lag.ms": "86400000"}
HASHED = hmac.digest(MASK_KEY.encode(), ANN.encode(), "sha256").hex().encode()


class Audiences(Line):
    """The published topic hashes the email. Support has it in clear, and partners not at all."""

    def __init__(self, site):
        self.support, self.partners = f"{site.name}.support", f"{site.name}.partners"
        schema_id = orders.register(site.registry, f"{site.ingress}-value")
        configs = {"published": COMPACTED}
        super().__init__(site.bootstrap, site.directory, site.name, schema_id, 2, configs)
        views = {
            "support": {"topic": self.support, "unmask": ["email"]},
            "partners": {"topic": self.partners, "mask": {"email": "redact"}},
        }
        site.edit(fields={"email": {"mask": "hash"}}, views=views)

    def value(self, **changes):
        return orders.framed(orders.order(**{"email": ANN} | changes), self.schema_id)


def first_read(broker, user, topic):
    login = broker.client(user) | {"bootstrap.servers": broker.secure_bootstrap, "group.id": user}
    with closing(Consumer(login | {"enable.auto.commit": False})) as consumer:
        if refusal := consumer.list_topics(topic, timeout=60).topics[topic].error:
            return refusal.code()
        consumer.assign([TopicPartition(topic, 0, 0)])
        message = wait_until(lambda: [m for m in [consumer.poll(0.1)] if m is not None], topic)[0]
        return message.error().code() if message.error() else message.value()


def grant_eraser(broker, line, namespace):
    rights = {
        line.ingress: "READ WRITE",
        line.dead_letter: "READ WRITE DELETE",
        **dict.fromkeys((line.published, line.support, line.partners), "READ"),
    }
    for topic, operations in rights.items():
        for operation in (*operations.split(), "DESCRIBE_CONFIGS"):
            broker.allow("officer", operation, "TOPIC", topic)
    for operation in ("READ", "DESCRIBE_CONFIGS"):
        broker.allow("officer", operation, "TOPIC", f"{namespace}.", prefixed=True)
    for table in ("replays", "audit", "waiting"):
        broker.allow("officer", "WRITE", "TOPIC", f"{namespace}.{table}")
    for group in ("reader", "relay"):
        broker.allow("officer", "DESCRIBE", "GROUP", f"{namespace}.{group}")
    for name in (f"replay.{line.ingress}", f"erase.{line.dead_letter}"):
        broker.allow("officer", "WRITE", "TRANSACTIONAL_ID", f"{namespace}.{name}")


@pytest.fixture
def secured(tmp_path):
    users = ("relay", "officer", "helpdesk", "analyst")
    with SecuredBroker(tmp_path / "secured", users=users) as broker:
        yield broker


def test_two_audiences_are_served_through_kills_and_then_one_person_is_erased(
    secured, tmp_path, unique, registry_url, start_relay
):
    site = Site(tmp_path / "contracts", unique, secured.bootstrap, registry_url)
    line = Audiences(site)
    views = (line.support, line.partners)
    kafka.create_topics(site.bootstrap, *views, partitions=2, config=COMPACTED)
    grant_documented_acls(secured, line, site.namespace)
    grant_eraser(secured, line, site.namespace)
    for view in views:
        for operation in ("READ", "WRITE", "DESCRIBE_CONFIGS"):
            secured.allow("relay", operation, "TOPIC", view)
    for user, topic in (("helpdesk", line.support), ("analyst", line.published)):
        secured.allow(user, "READ", "TOPIC", topic)
        secured.allow(user, "READ", "GROUP", user)
    env, door = {"ENFORCER_MASK_KEY": MASK_KEY}, secured.secure_bootstrap
    hers = [line.good(value=line.value()) for _ in range(2)]
    line.send(*hers, line.bad(value=line.value(currency="CHF")))
    relay = start_relay(
        *(site.directory, *flags(secured.client("relay"))),
        bootstrap=door,
        registry=registry_url,
        namespace=site.namespace,
        create_topics=False,
        env=env,
    ).wait_until_ready()
    good, bad = line.value(email="bob@example.com"), line.value(email="b@c.de", currency="CHF")
    for _ in range(2):
        line.send(line.bad(value=line.value(currency="CHF")), line.bad(value=bad))
        line.send(*(line.good(value=good) for _ in range(1000)))
        relay.restart().wait_until_ready()
    line.assert_exactly_once()
    assert ANN.encode() in first_read(secured, "helpdesk", line.support)
    masked = first_read(secured, "analyst", line.published)
    assert (HASHED in masked, ANN.encode() in masked) == (True, False)
    assert first_read(secured, "analyst", line.support) == KafkaError.TOPIC_AUTHORIZATION_FAILED

    cluster = ("--bootstrap", door, "--registry", registry_url, "--namespace", site.namespace)
    given = ("erase", line.name, *WHERE, "--why", "DSR-7", "--format", "json")
    done = run_cli(*given, *cluster, *flags(secured.client("officer")), env=env)
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert ANN not in done.stdout + done.stderr
    assert (report["removed"]["dead_letters"], report["removed"]["tombstones"]) == (3, 2)
    assert report["unchecked"] == []
    assert {one["expires"] for one in report["remaining"]}.isdisjoint({"never", "unknown"})
    listed, found = {}, {}
    for one in report["remaining"]:
        listed[one["topic"]] = listed.get(one["topic"], 0) + one["records"]
    for topic in kafka.partition_counts(site.bootstrap):
        records = map(repr, kafka.read_all(site.bootstrap, topic, committed=False))
        if count := sum(ANN in one or HASHED.decode() in one for one in records):
            found[topic] = count
    assert found.keys() == {line.ingress, line.published, line.support}
    # Partners have no address, but their copies of the person's records are listed too.
    assert listed.pop(line.partners) >= remaining(report)[line.partners, "replaced"] == 2
    assert listed == found
    for topic in (line.published, *views):
        last = {(one.partition, one.key): one.value for one in line.read(topic)}
        assert {place for place in last if last[place] is None} == {(0, b"0"), (1, b"1")}
    assert [one.value for one in line.read(line.dead_letter)] == [bad, bad]


def test_held_records_keep_their_turns_and_no_key_waits_for_an_erased_letter(site, start_relay):
    line = StrictLine(site, start_relay)
    line.run()
    line.arrive(line.event("a1!", email=ANN), line.event("b1!"), line.event("b2", email=ANN))
    line.write("b3 b4")
    assert erase(line)["removed"]["dead_letters"] == 2
    line.write("a2 b5")
    assert line.published() == "a2"
    line.reload(version="1.1.0", fields={"currency": {"in": ["USD", "EUR", "GBP", "INR", "CHF"]}})
    line.report("replay", "--dismissed", status=0)
    line.write("b6")
    assert line.published() == "a2 b1 b3 b4 b5 b6"


def test_references_forgets_a_value_until_it_is_written_anew(site, start_relay):
    line = StrictLine(site, start_relay, key={})
    child = Site(site.directory, f"{site.name}-child", site.bootstrap, site.registry)
    child.edit(fields={"customer_id": {"references": f"{site.name}.customer_id"}})
    relay, sent = line.run(), []

    def is_accepted(customer):
        value = orders.framed(orders.order(customer_id=customer), line.schema_id)
        sent.append(key := b"%d" % len(sent))
        kafka.produce(site.bootstrap, child.ingress, [kafka.Record(value, key)])

        def outputs():
            topics = (child.published, child.dead_letter)
            return [t for t in topics if key in [r.key for r in kafka.read_all(site.bootstrap, t)]]

        return wait_until(outputs, "the verdict") == [child.published]

    line.arrive(line.event("a1", customer_id="ann", email=ANN), line.event("b1", customer_id="bob"))
    assert is_accepted("ann")
    left = remaining(erase(line))
    assert (left[child.ingress, "stored"], left[child.published, "stored"]) == (1, 1)
    wait_until(lambda: not is_accepted("ann"), "the value to be forgotten")
    relay.restart().wait_until_ready()
    assert (is_accepted("ann"), is_accepted("bob")) == (False, True)
    line.arrive(line.event("a2", customer_id="ann"))
    assert is_accepted("ann")
