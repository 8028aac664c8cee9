"""A broker on another continent, behind a proxy that adds the round trips."""

from contextlib import closing

import pytest

from benchmarks.chaos.wire import Wire
from enforcer.journal.stream import Salt
from enforcer.journal.table import write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.settings import Settings
from tests.support import kafka, orders
from tests.support.brokers import Broker
from tests.support.line import Line


@pytest.fixture(scope="module")
def distant(tmp_path_factory):
    broker, wire = Broker(tmp_path_factory.mktemp("distant") / "broker"), Wire()
    proxy = wire.front(broker)
    with closing(wire), broker:
        yield broker, wire, proxy


@pytest.fixture
def link(distant):
    _, wire, proxy = distant
    wire.delay_seconds = wire.handshake_seconds = 0
    return wire, proxy


@pytest.fixture
def line(distant, directory, unique, stub_registry):
    return Line(distant[0].bootstrap, directory, unique, stub_registry.add(orders.schema()), 2)


def test_a_distant_broker_gets_large_fetches(link, line, run):
    """Small batches, each fetched alone, in a backlog far too short to count as one by its size."""
    wire, proxy = link
    wire.delay_seconds = 0.1
    kafka.produce(line.bootstrap, line.ingress, line.mixed(6000), **{"batch.size": 5000})
    relay = run("--log-level", "debug", bootstrap=proxy)
    line.assert_exactly_once()
    assert len(relay.logs('"bulk": true')) == 2
    relay.wait_until(lambda: len(relay.logs('"bulk": false')) == 2, "both to move back")
    line.send(*line.mixed(100))
    line.assert_exactly_once()


def test_the_relay_and_the_monitor_outwait_slow_handshakes(link, line, run):
    """A timeout discards the client, so an attempt that is no longer than the last fails too."""
    wire, proxy = link
    wire.handshake_seconds = 2.6
    line.send(*line.mixed(100))
    relay = run("--role", "all", bootstrap=proxy)
    line.assert_exactly_once()
    relay.wait_until(lambda: relay.metric("enforcer_monitor_active"), "the monitor")


def test_a_write_to_our_topics_outwaits_slow_handshakes(distant, link, unique):
    """Starting transactions takes three connections in a row, and the relay exits if it fails."""
    wire, proxy = link
    wire.handshake_seconds = 3.6
    kafka.create_topics(distant[0].bootstrap, unique)
    salt = Salt(salt="00" * 32)
    write_rows(Cluster(Settings(proxy, namespace=unique)), [(unique, "key", salt)], "test")
    [stored] = kafka.read_all(distant[0].bootstrap, unique, at_least=1)
    assert stored.value == salt.encode()
