"""Kafka 4.4.0 skips a commit's marker and an abort's, and each record still comes out once."""

import json

import pytest

from benchmarks.chaos.markers import create_alone, skip_marker, two_nodes
from enforcer.journal.names import Names
from tests.support import orders
from tests.support.line import Line


@pytest.fixture
def nodes(tmp_path, unique):
    with two_nodes(tmp_path, unique) as started:
        yield started


@pytest.mark.timeout(600)
def test_skipped_markers_are_healed(nodes, directory, unique, run, stub_registry):
    wire, proxies, first, second = nodes
    names, bootstrap = Names(unique), first.bootstrap
    line = Line(bootstrap, directory, unique, stub_registry.add(orders.schema()), partitions=0)
    create_alone(bootstrap, first, line.ingress)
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


@pytest.mark.timeout(600)
def test_skipped_markers_on_the_offsets_are_healed(tmp_path, directory, unique, run, stub_registry):
    with two_nodes(tmp_path, unique, offsets_stop=True) as (wire, proxies, first, second):
        line = Line(first.bootstrap, directory, unique, stub_registry.add(orders.schema()), 0)
        create_alone(first.bootstrap, first, line.ingress, line.dead_letter, Names(unique).events)
        create_alone(first.bootstrap, second, line.published)
        flags = ("-X", "client.id=a", "-X", "transaction.timeout.ms=60000")
        relay = run(*flags, bootstrap=proxies, instance="a")
        line.send(*line.mixed(50))
        line.assert_exactly_once()

        for outcome in ("abort", "commit"):
            commit = outcome == "commit"
            skip_marker(wire, relay, "a", unique, second, line, commit=commit, answered=commit)
            line.send(*line.mixed(50))
            line.assert_exactly_once()
            assert relay.logs("ending whatever offsets")[-1]["outcome"] == outcome
        relay.wait_until(lambda: relay.metric("enforcer_records_total") == 350, "exact counts")
