"""On real Kafka, a transaction that is left open looks the same as one whose marker is missing."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, Producer, TopicPartition

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.orphans import NO_LEADER, find_open, offsets_hang
from enforcer.settings import Settings
from tests.support import kafka


def test_what_hangs_is_found_until_it_ends(bootstrap, unique, monkeypatch):
    kafka.create_topics(bootstrap, unique, partitions=2)
    cluster, places = Cluster(Settings(bootstrap=bootstrap)), [(unique, 0), (unique, 1)]
    assert not offsets_hang(cluster, unique, places)
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": unique})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(unique, b"open", partition=1)
    producer.flush(60)
    with closing(cluster.consumer(unique)) as outsider:
        group = outsider.consumer_group_metadata()
        producer.send_offsets_to_transaction([TopicPartition(unique, 0, 5)], group, 60)

    assert find_open(cluster, [*places, (unique, 7)]) == {(unique, 1): 0, (unique, 7): NO_LEADER}
    with monkeypatch.context() as impatient:
        impatient.setattr("enforcer.kafka.cluster.TIMEOUT_SECONDS", 3)
        assert offsets_hang(cluster, unique, places)
        cluster.note_error(KafkaError(KafkaError._TRANSPORT))  # as after a broker's restart
        assert offsets_hang(cluster, unique, places)

    producer.abort_transaction(60)
    assert not offsets_hang(cluster, unique, places)
    assert not find_open(cluster, places)


@pytest.mark.parametrize(("open_seconds", "found"), [(0.5, False), (8, False), (1000, True)])
def test_a_slow_link_makes_no_orphan_of_a_live_transaction(open_seconds, found, monkeypatch):
    """Each look takes 3 seconds, and a record arrives between its two answers."""
    now, place = [100.0], ("orders", 0)

    def sleep(seconds):
        now[0] += seconds

    def look():
        stable = 5 if now[0] < 100 + open_seconds else 9
        sleep(3)
        return {place: (stable, stable + 1)}

    monkeypatch.setattr(
        "enforcer.kafka.orphans.time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep)
    )
    cluster = SimpleNamespace(unstable=lambda *_, **__: look)
    assert find_open(cluster, [place]) == ({place: 5} if found else {})
