import pytest
from confluent_kafka import ElectionType, Producer, TopicPartition

from enforcer.kafka import cluster as cluster_module
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.brokers import ThreeNodes
from tests.support.waiting import wait_until

TOPIC = "spread"
PARTITIONS = range(3)
MARKS = dict.fromkeys(PARTITIONS, (0, 1))
SETTINGS = {
    # The long session keeps a killed node in office, as it is for a while on any cluster.
    "broker.session.timeout.ms": 15_000,
    # Each new controller renews that session, and the node cannot register again until it ends.
    # By default, a stall of two seconds brings an election.
    "controller.quorum.fetch.timeout.ms": 8000,
}


def test_offsets_are_true_or_refused_while_leaders_change(tmp_path, monkeypatch):
    with ThreeNodes(tmp_path, SETTINGS) as three:
        kafka.create_topics(three.bootstrap, TOPIC, partitions=len(PARTITIONS))
        producer = Producer({"bootstrap.servers": three.bootstrap, "enable.idempotence": True})
        for partition in PARTITIONS:
            producer.produce(TOPIC, b"one", partition=partition)
        assert producer.flush(kafka.TIMEOUT) == 0
        cluster = Cluster(Settings(three.bootstrap))
        assert cluster.watermarks(TOPIC) == MARKS

        three.nodes[0].kill()
        with monkeypatch.context() as patch:
            patch.setattr(cluster_module, "TIMEOUT_SECONDS", 1.0)
            with pytest.raises(KafkaTrouble, match=TOPIC):
                cluster.watermarks(TOPIC)
            with pytest.raises(KafkaTrouble, match=TOPIC):
                cluster.offsets_at(TOPIC, 0)

        three.nodes[0].start()
        admin = kafka.admin(three.bootstrap)

        def partitions():
            return admin.list_topics(TOPIC, kafka.TIMEOUT).topics[TOPIC].partitions.values()

        wait_until(lambda: all(len(each.isrs) == 3 for each in partitions()), "the node's return")
        assert any(each.leader != each.replicas[0] for each in partitions())
        assert cluster.watermarks(TOPIC) == MARKS
        wanted = [TopicPartition(TOPIC, partition) for partition in PARTITIONS]
        admin.elect_leaders(ElectionType.PREFERRED, wanted).result(kafka.TIMEOUT)
        wait_until(lambda: all(each.leader == each.replicas[0] for each in partitions()), "a move")
        expected = {(TOPIC, partition): marks for partition, marks in MARKS.items()}
        wait_until(lambda: cluster.watermarks_of(expected) == expected, "the new leader's answer")
