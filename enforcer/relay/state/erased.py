"""Follows which records of a parent's published topic `enforcer erase` has had forgotten."""

from confluent_kafka import KafkaError, Message

from enforcer.journal.erasures import ForgottenRecords
from enforcer.journal.names import Names
from enforcer.journal.queues import first_uncleared
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.follower import Follower
from enforcer.kafka.reading import place_of


class ErasedRecords:
    """For one thread."""

    def __init__(self, cluster: Cluster, published: str) -> None:
        self.version = 0  # rises when more records are forgotten
        self._cluster = cluster
        self._records = ForgottenRecords(published)
        self._follower = Follower(cluster, Names.of(cluster).replays, {0: 0})

    def catch_up(self) -> None:
        """It waits for no open transaction, since a killed replay's would hold up every child."""
        try:
            ends = {0: self._cluster.watermarks(self._follower.topic)[0][1]}
        except KafkaTrouble as trouble:
            if trouble.code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
            return
        for message in self._follower.read_to(ends):
            self.version += self._records.take([message])

    def poll(self) -> None:
        self.version += self._records.take(self._follower.poll())

    def has(self, topic_id: str | None, message: Message) -> bool:
        partition, offset = place_of(message)
        runs = self._records.runs(topic_id, partition)
        return bool(runs) and first_uncleared(offset, runs) > offset

    def close(self) -> None:
        self._follower.close()
