import pytest
from confluent_kafka import ElectionType, Producer, TopicPartition

from enforcer.kafka import cluster as cluster_module
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.brokers import ThreeNodes
from tests.support.waiting import wait_until

TOPIC, GROUP, OFFSETS = "spread", "readers", "__consumer_offsets"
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
        kafka.commit_offsets(three.bootstrap, GROUP, TOPIC, {0: 1})
        admin = kafka.admin(three.bootstrap)

        def partitions(topic=TOPIC):
            return admin.list_topics(topic, kafka.TIMEOUT).topics[topic].partitions.values()

        [offsets] = partitions(OFFSETS)
        coordinator = three.nodes[offsets.leader - 1]
        coordinator.kill()
        with monkeypatch.context() as patch:
            patch.setattr(cluster_module, "TIMEOUT_SECONDS", 1.0)
            with pytest.raises(KafkaTrouble, match=TOPIC):
                cluster.watermarks(TOPIC)
            with pytest.raises(KafkaTrouble, match=TOPIC):
                cluster.offsets_at(TOPIC, 0)

        coordinator.start()

        def everywhere(holds):
            return all(holds(each) for topic in (TOPIC, OFFSETS) for each in partitions(topic))

        wait_until(lambda: everywhere(lambda each: len(each.isrs) == 3), "the node's return")
        assert any(each.leader != each.replicas[0] for each in partitions())
        assert cluster.watermarks(TOPIC) == MARKS
        assert cluster.committed(GROUP, TOPIC) == {0: 1}
        wanted = [TopicPartition(OFFSETS, 0), *(TopicPartition(TOPIC, n) for n in PARTITIONS)]
        admin.elect_leaders(ElectionType.PREFERRED, wanted).result(kafka.TIMEOUT)
        wait_until(lambda: everywhere(lambda each: each.leader == each.replicas[0]), "a move")
        expected = {(TOPIC, partition): marks for partition, marks in MARKS.items()}
        wait_until(lambda: cluster.watermarks_of(expected) == expected, "the new leader's answer")
        assert cluster.committed(GROUP, TOPIC) == {0: 1}
