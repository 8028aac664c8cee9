"""Replays of letters whose key belongs on another partition, on the real broker."""

import pytest
from confluent_kafka import murmur2

from enforcer.contract.loading import load_contract
from enforcer.journal.layouts import Layout, propose_layout
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.scratch import scratch_database
from tests.ops.test_replay import before_first_send, held
from tests.ops.test_replay_order import Case
from tests.support import kafka
from tests.support.incident import Incident


def place_keys(site):
    kafka.create_topics(site.bootstrap, f"{site.namespace}.layouts")
    topic_id = site.cluster.topic_ids([site.ingress]).get(site.ingress)
    layout = Layout(topic=site.ingress, topic_id=topic_id, partitioner="murmur2", partitions=2)
    propose_layout(site.cluster, layout)


def misplaced(site, order, within="1h"):
    """An incident with one letter, and the partition on which its key belongs."""
    incident, home = Incident(site), murmur2(b"k", 2)
    incident.settle(incident.franc(b"k", partition=1 - home))
    incident.mend()
    site.edit(key={"order": order}, stream={"unique": {"fields": ["order_id"], "within": within}})
    place_keys(site)
    return incident, home


def test_a_record_that_reaches_the_keys_partition_during_the_replay_counts(site, monkeypatch):
    incident, home = misplaced(site, "latest")
    later = incident.record(b"k", partition=home, at=incident.start + 1)
    before_first_send(monkeypatch, lambda: incident.arrive(later))
    assert (held(incident.report("replay", status=1)), incident.replayed()) == ({"stale": [0]}, [])


@pytest.mark.parametrize(("within", "expected"), [("1s", {"maybe_stale": [0]}), ("1h", {})])
def test_a_letter_waits_where_unique_may_have_forgotten_its_twin(site, within, expected):
    incident, home = misplaced(site, "any", within)
    incident.settle(incident.record(b"k", partition=home))
    assert held(incident.report("replay", status=int(bool(expected)))) == expected
    assert [one.partition for one in incident.replayed()] == ([] if expected else [home])


def test_a_moved_copy_does_not_supersede_a_newer_letter_on_its_new_partition(site):
    incident, home = misplaced(site, "latest")
    newer = incident.record(b"k", partition=home, at=incident.start + 1, currency="JPY")
    incident.settle(newer)
    assert incident.report("replay", status=1)["sent"] == 1
    incident.settle()
    assert incident.report("list", status=1)["superseded"] == 0


def test_a_tombstone_follows_its_delete_to_the_keys_partition(site):
    case = Case(site, "delete-after-tombstone")
    site.edit(
        fields={"after.email": {"pii": True}},
        rules={"kept": {"check": "op != 'd'"}},
        stream={"unique": {"fields": ["after.email"], "within": "1h"}},
    )
    home = murmur2(case.records[0].key, 2)
    case.settle(*(one._replace(partition=1 - home) for one in case.records))
    case.waive("kept")
    place_keys(site)
    assert case.report("replay", status=0)["sent"] == 1
    expected = [(one.value, home) for one in case.records]
    assert [(one.value, one.partition) for one in case.replayed()] == expected
    with scratch_database() as database:
        topics = load_contract(site.file).spec.topics
        assert Marks(database, site.cluster, topics, settled=True).count() == 1
