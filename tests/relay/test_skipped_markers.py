"""Kafka 4.4.0 skips a commit's marker and an abort's, and each record still comes out once."""

import json

import pytest

from benchmarks.chaos.markers import create_alone, skip_marker
from benchmarks.chaos.wire import Wire
from enforcer.journal.names import Names
from tests.support import kafka, orders
from tests.support.brokers import Broker
from tests.support.line import Line


@pytest.fixture
def two_nodes(tmp_path):
    """The first is the controller and the coordinator. The second may stop."""
    wire, first = Wire(), Broker(tmp_path / "first")
    second = Broker(tmp_path / "second", {"process.roles": "broker"}, node=2)
    second.cluster_id = first.cluster_id
    second.settings["controller.quorum.voters"] = first.voter
    second.settings["listeners"] = f"PLAINTEXT://{second.bootstrap}"
    proxies = ",".join(map(wire.front, (first, second)))
    with first:
        yield wire, proxies, first, second
    second.kill()
    wire.close()


@pytest.mark.timeout(600)
def test_skipped_markers_are_healed(two_nodes, directory, unique, run, stub_registry):
    wire, proxies, first, second = two_nodes
    names, bootstrap = Names(unique), first.bootstrap
    line = Line(bootstrap, directory, unique, stub_registry.add(orders.schema()), partitions=0)
    kafka.create_topics(bootstrap, line.ingress)
    for topic in ("__consumer_offsets", "__transaction_state"):
        create_alone(bootstrap, first, topic, config={"cleanup.policy": "compact"})
    for plan in names.topics():
        if plan.name != names.events:
            create_alone(bootstrap, first, plan.name, config=plan.config)
    second.start()
    create_alone(bootstrap, second, line.published, line.dead_letter, names.events)
    flags = ("-X", "client.id=a", "-X", "transaction.timeout.ms=60000")
    relay = run(*flags, "-X", "session.timeout.ms=45000", bootstrap=proxies, instance="a")
    line.send(*line.mixed(50))
    line.assert_exactly_once()

    for commit in (False, True):
        skip_marker(wire, relay, "a", unique, second, line, commit=commit)
        if commit:
            relay.restart()  # so that only what is stored can tell how the transaction ended
        line.send(*line.mixed(50))
        line.assert_exactly_once()
        assert bool(relay.logs("restored a commit")) == commit

    events = [json.loads(record.value) for record in line.read(names.events)]
    tallies = [tally for event in events for tally in event["tallies"]]
    assert sum(tally["forwarded"] for tally in tallies) == len(line.expected_published)
    assert sum(tally["quarantined"] for tally in tallies) == len(line.expected_dead)
