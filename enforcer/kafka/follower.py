"""Follows a topic from given offsets, without joining a group or committing anything.

A topic that is deleted and created again keeps its name and reuses its offsets. The follower
knows it by its id, and reads the new one from its first record.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from enforcer.backoff import Backoff
from enforcer.executor import Executor
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import UNKNOWN_TOPIC, KafkaTrouble

BATCH = 500
PATIENCE_SECONDS = 30.0
ID_CHECK_SECONDS = 3.0

# Each follower has at most one look-up under way, and one consumer to close per replacement.
_background = Executor("follower", 2)


class Follower:
    """Use it from one thread at a time. Only `refresh` and `read_to` wait for the brokers."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        start: Mapping[int, int] | None = None,
        *,
        topic_id: str | None = None,
        on_replaced: Callable[[], None] = lambda: None,
        **properties: Any,
    ) -> None:
        """Follows the partitions in `start`; by default, all that `refresh` finds.

        `topic_id` is the topic to which `start` belongs, if the offsets were stored.
        `on_replaced` is called before a new topic is read from its start, and may raise.
        Other keywords are the consumer's properties.
        """
        self.topic = topic
        self.topic_id = topic_id
        self.positions: dict[int, int] = {}  # the next offset of each partition
        self.at_end = False  # the last `poll` met the end of a partition
        self._cluster = cluster
        self._follows_all = start is None
        self._on_replaced = on_replaced
        self._properties = properties
        self._consumer: Consumer | None = None
        self._id_check: Future[str | None] | None = None
        self._id_check_at = 0.0
        self._reopening = Backoff(0.5, 5.0)
        self._assign(start or {})

    def refresh(self) -> dict[int, int]:
        """Notices a new topic and new partitions. Returns the ends, past open transactions."""
        self._id_check = None  # its answer would be older than this one
        self._identify(self._look_up_id())
        watermarks = self._cluster.watermarks(self.topic, committed=False)
        # Where brokers give topics no id, an end before our position is the only sign.
        if self.topic_id is None and any(
            at > watermarks.get(partition, (0, 0))[1] for partition, at in self.positions.items()
        ):
            self._restart()
        if self._follows_all:
            self._assign({p: 0 for p in watermarks if p not in self.positions})
        for partition in self.positions.keys() & watermarks:
            self.positions[partition] = max(self.positions[partition], watermarks[partition][0])
        return {p: end for p, (_, end) in watermarks.items() if p in self.positions}

    def reached(self, ends: Mapping[int, int]) -> bool:
        return all(self.positions.get(partition, 0) >= end for partition, end in ends.items())

    def poll(self, timeout: float = 0) -> list[Message]:
        """The records that have arrived. It checks the topic's id in the background."""
        if self._id_check is not None and self._id_check.done():
            check, self._id_check = self._id_check, None
            if check.exception() is None:
                self._identify(check.result())
        if self._id_check is None and time.monotonic() >= self._id_check_at:
            self._id_check_at = time.monotonic() + ID_CHECK_SECONDS
            self._id_check = _background.submit(self._look_up_id)
        if self._consumer is None and not self._reopening.due(time.monotonic()):
            time.sleep(timeout)
            return []
        try:
            return self._consume(timeout)
        except KafkaTrouble as trouble:
            self._reopening.failed(time.monotonic())
            if trouble.code not in UNKNOWN_TOPIC:
                raise
            return []  # `refresh` reports it, and the id tells when it is back

    def read_to(self, ends: Mapping[int, int]) -> Iterator[Message]:
        """Yields all that arrives until each partition has reached its end, and maybe more."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        if self._consumer is None and not self.reached(ends):
            self._open(waits=True)
        while not self.reached(ends):
            if records := self._consume(0.02):
                yield from records
                deadline = time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise KafkaTrouble(
                    f"cannot read {self.topic}: nothing came for {PATIENCE_SECONDS:.0f} seconds. "
                    "A broker is away, or a transaction on the topic is still open",
                    KafkaError._TIMED_OUT,
                )

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            consumer.close()

    def _consume(self, timeout: float) -> list[Message]:
        consumer = self._consumer or self._open()
        try:
            messages: list[Any] = consumer.consume(BATCH, timeout)
        except KafkaException as failure:
            self._discard()  # it may have dequeued records first
            raise self._cluster.trouble(f"read {self.topic}", failure.args[0]) from None
        records, positions, self.at_end = [], dict(self.positions), False
        for message in messages:
            if (error := message.error()) is None:
                records.append(message)
                positions[message.partition()] = message.offset() + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                positions[message.partition()], self.at_end = message.offset(), True
            else:
                # The records beside the error are dequeued, so a new consumer must fetch them.
                self._discard()
                raise self._cluster.trouble(f"read {self.topic}", error)
        if not messages:
            # Transaction markers move the position but are never delivered.
            for at in consumer.position([TopicPartition(self.topic, p) for p in positions]):
                positions[at.partition] = max(positions[at.partition], at.offset)
        self.positions = positions
        return records

    def _open(self, *, waits: bool = False) -> Consumer:
        # The client wants a group's name even when it is only assigned partitions.
        group = f"{self._cluster.settings.namespace}.reader"
        self._consumer = self._cluster.consumer(
            group, enable_partition_eof=True, **self._properties
        )
        if waits:
            # A client that is assigned a partition before it knows the leader idles for 500 ms.
            with suppress(KafkaException):
                self._consumer.list_topics(self.topic, timeout=1)
        self._assign(self.positions)
        return self._consumer

    def _assign(self, start: Mapping[int, int]) -> None:
        self.positions.update(start)
        if self._consumer is not None and start:
            self._consumer.incremental_assign(
                [TopicPartition(self.topic, p, at or OFFSET_BEGINNING) for p, at in start.items()]
            )

    def _look_up_id(self) -> str | None:
        return self._cluster.topic_ids([self.topic]).get(self.topic)

    def _identify(self, found: str | None) -> None:
        if found is not None and self.topic_id not in (None, found):
            self._restart()
        self.topic_id = found or self.topic_id

    def _restart(self) -> None:
        self._on_replaced()
        self._reopening.reset()
        self._discard()  # it holds the old topic's id, leader epochs and prefetched records
        # Every topic has partition 0, and `refresh` finds the others.
        self.positions = dict.fromkeys([0] if self._follows_all else self.positions, 0)

    def _discard(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            _background.submit(consumer.close)
