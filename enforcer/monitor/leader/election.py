"""Which replica's monitor is active: the one to which the group gives the ledger's partition.

Two may believe so for a moment. What keeps them apart is the transactional id that they share.
"""

from confluent_kafka import Consumer, KafkaError, TopicPartition

from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster

_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
}


class Election:
    def __init__(self, cluster: Cluster) -> None:
        self.won = False
        self.decided = False  # the group has spoken since we last lost touch with it
        self._cluster = cluster
        names = Names.of(cluster)
        self._consumer = cluster.consumer(
            names.monitor_group,
            defaults=_DEFAULTS,
            # A replica that joins must not unseat the active one.
            partition_assignment_strategy="cooperative-sticky",
        )
        self._consumer.subscribe(
            [names.ledger], on_assign=self._gain, on_revoke=self._lose, on_lost=self._lose
        )

    def poll(self, timeout: float) -> bool:
        message = self._consumer.poll(timeout)
        error = message.error() if message is not None else None
        if error is not None and error.code() != KafkaError._MAX_POLL_EXCEEDED:
            raise self._cluster.trouble("join the monitors' group", error)
        return self.won

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)
        self.won, self.decided = self.won or bool(partitions), True

    def _lose(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.won, self.decided = self.won and not partitions, False
