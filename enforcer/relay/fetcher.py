"""Brings each partition its records, within a bound on memory.

librdkafka limits a fetch by its compressed size and inflates all of it at once, so a megabyte of
zstd can become gigabytes. The group's consumer therefore fetches only a few kilobytes at a time.
That is too slow for a backlog, so a partition that is far behind, and whose records have proved
ordinary, moves to a second consumer with large fetches until it has caught up. This also keeps
backlogs out of the queue in which quiet partitions' records wait.

Small fetches carry one round trip's worth, so a distant broker starves even a modest topic. Such a
partition moves too, and stays while it is busy, since it would fall behind again.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import cramjam
import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.receiver import Receiver
from enforcer.kafka.record import Delivery

log = structlog.get_logger()

Place: TypeAlias = tuple[str, int]

# The broker still returns one whole batch where it is larger.
SMALL_FETCHES = {"fetch_max_bytes": 8192, "message_max_bytes": 1000}
_BULK_DEFAULTS = {
    "fetch.max.bytes": 2 * 1024 * 1024,
    "fetch.wait.max.ms": 50,
    # This counts values alone. Small records take four times as much.
    "queued.max.messages.kbytes": 3072,
}
# Records per call. A few hundred stay in the processor's cache between consuming and producing.
GROUP_RECORDS = 64
BULK_RECORDS = 512
CALL_BYTES = 1024 * 1024

BACKLOG_BYTES = 1024 * 1024
PROOF_BYTES = 256 * 1024
# More than a bulk fetch and its queue hold, so a process that died of one gets past it next time.
WARM_UP_BYTES = 32 * 1024 * 1024
LARGE_RECORD_BYTES = 32 * 1024
SAMPLE_BYTES = 128 * 1024
MOST_INFLATION = 50
CAUGHT_UP_SECONDS = 1.0  # to deliver less than PROOF_BYTES
# A record has waited this long for a small fetch. A restart thus makes headway before it moves.
STARVED_SECONDS = 3.0
STARVED_STAY_SECONDS = 600.0
QUIET_SECONDS = 5.0  # ends that stay, since `positions` can't see a partition in bulk pass markers
ERROR_SECONDS = 1.0


@dataclass(frozen=True)
class Interruption:
    """The consumer may have skipped records. Without a place, it may have on any partition."""

    place: Place | None


@dataclass(slots=True)
class _Track:
    bulk: bool = False
    fetching: bool = False
    delivered: int = 0  # bytes, since it was last reviewed
    delivered_at: float = 0.0
    retry_at: float = 0.0
    awaited: tuple[int, float] = (0, 0.0)  # an end of the log, and when it was seen
    stay_until: float = 0.0

    def waited(self, end: int, log_end: int) -> float:
        """At least how long the record after a delivery that ends at `end` has been on the log."""
        if end >= self.awaited[0]:
            self.awaited = (log_end, self.delivered_at)
        return self.delivered_at - self.awaited[1]

    def needs_bulk(self, now: float) -> bool:
        stays = now < min(self.stay_until, self.delivered_at + QUIET_SECONDS)
        return stays or self.delivered >= PROOF_BYTES


class Fetcher:
    def __init__(
        self, cluster: Cluster, consumer: Consumer, complain: Callable[[KafkaError], None]
    ) -> None:
        """`consumer` is the group's, and has SMALL_FETCHES. `close` closes it."""
        self.drained = True  # whether the last poll emptied the consumers' queues
        self.group_backlog = False  # whether it left records in the queue of the group's consumer
        self._cluster = cluster
        self._group = Receiver(consumer)
        self._bulk: Receiver | None = None
        self._complain = complain
        self._tracks: dict[Place, _Track] = {}
        self._in_bulk: set[Place] = set()  # assigned to the bulk consumer just now
        self._delivered = 0
        self._record_bytes = 1  # the largest mean of the last call
        self._reviewed_at = 0.0

    @property
    def small_records(self) -> bool:
        return self._record_bytes < LARGE_RECORD_BYTES

    def is_bulk(self, place: Place) -> bool:
        return place in self._in_bulk

    def poll(self, timeout: float, *, group: bool, bulk: bool) -> list[Delivery | Interruption]:
        """Polls the chosen consumers. The group's also serves its rebalances here."""
        events: list[Delivery | Interruption] = []
        self.drained = True
        if bulk and self._bulk is not None and self._in_bulk:
            wait = 0 if group and self.group_backlog else timeout
            self.drained = self._consume(self._bulk, BULK_RECORDS, wait, events)
            timeout = 0
        if group:
            self.group_backlog = not self._consume(self._group, GROUP_RECORDS, timeout, events)
            self.drained &= not self.group_backlog
        if bulk and time.monotonic() - self._reviewed_at >= CAUGHT_UP_SECONDS:
            self._reviewed_at = time.monotonic()
            for place in list(self._in_bulk):
                if self.drained and not self._tracks[place].needs_bulk(self._reviewed_at):
                    self._move(place, events, bulk=False)
                self._tracks[place].delivered = 0
        return events

    def seek(self, place: Place, offset: int) -> bool:
        """Returns whether the partition's next delivery will follow `offset`."""
        track = self._tracks.setdefault(place, _Track())
        if time.monotonic() < track.retry_at:
            return False
        track.awaited = (0, 0.0)  # a pause is not the fetches' fault
        if track.bulk:
            self.pause(place)
            if self._bulk is None:
                name = f"{self._cluster.settings.namespace}.reader"
                self._bulk = Receiver(
                    self._cluster.consumer(name, defaults=_BULK_DEFAULTS, message_max_bytes=1000)
                )
            self._bulk.expect(*place)
            self._bulk.consumer.incremental_assign([TopicPartition(*place, offset)])
            self._in_bulk.add(place)
            track.delivered = PROOF_BYTES  # or it could be sent back before its first fetch
            return True
        self._group.expect(*place)
        # In this order, since resuming also moves the position.
        if not track.fetching:
            self._group.consumer.resume([TopicPartition(*place)])
            track.fetching = True
        try:
            self._group.consumer.seek(TopicPartition(*place, offset))
        except KafkaException as error:
            log.debug("cannot seek yet", why=error.args[0].str())
            self.pause(place)
            return False
        return True

    def pause(self, place: Place) -> None:
        track = self._tracks.get(place)
        if track is not None and track.fetching:
            track.fetching = False
            self._group.consumer.pause([TopicPartition(*place)])
        if self._bulk is not None and place in self._in_bulk:
            self._in_bulk.discard(place)
            self._bulk.consumer.incremental_unassign([TopicPartition(*place)])

    def release(self, place: Place) -> None:
        self.pause(place)
        self._tracks.pop(place, None)

    def positions(self, places: list[Place]) -> dict[Place, tuple[int, int]]:
        """The group consumer's position, which passes transaction markers, and the log's start."""
        ours = [TopicPartition(*place) for place in places if place not in self._in_bulk]
        group = self._group.consumer
        found = {(at.topic, at.partition): at.offset for at in group.position(ours)}
        return {place: (at, _watermarks(group, place)[0]) for place, at in found.items()}

    def close(self) -> None:
        self._group.close()
        if self._bulk is not None:
            self._in_bulk.clear()
            self._bulk.close()

    def _consume(self, receiver: Receiver, most: int, timeout: float, events: list[Any]) -> bool:
        """Returns whether it emptied the consumer's queue."""
        count = max(min(CALL_BYTES // self._record_bytes, most), 1)
        try:
            parts = receiver.receive(count, timeout)
        except KafkaException as error:
            # It may have dequeued records first, and their gap would look like markers.
            self._complain(error.args[0])
            events.append(Interruption(None))
            return True
        if not parts:
            return True
        self._record_bytes = 1
        for part in parts:
            if isinstance(part, Delivery):
                events.append(part)
                self._note(receiver.consumer, part, events)
                count -= len(part.records)
                continue
            count -= 1
            self._complain(part.error)
            place: Any = (part.topic, part.partition)
            if place in self._tracks:
                # librdkafka goes on after a batch that it could not read.
                self._tracks[place].retry_at = time.monotonic() + ERROR_SECONDS
                self.pause(place)
                events.append(Interruption(place))
        return count > 0

    def _note(self, consumer: Consumer, delivery: Delivery, events: list[Any]) -> None:
        place = (delivery.topic, delivery.partition)
        record_bytes = delivery.size // len(delivery.records)
        self._record_bytes = max(self._record_bytes, record_bytes)
        delivery.log_start, log_end = _watermarks(consumer, place)
        if (track := self._tracks.get(place)) is None:
            return
        track.delivered += delivery.size
        track.delivered_at = time.monotonic()
        if track.bulk:
            if record_bytes >= LARGE_RECORD_BYTES and _inflates(delivery):
                self._move(place, events, bulk=False)
            return
        # With records left in the queue, it is the judge that they wait for.
        starved = track.waited(delivery.end, log_end) >= STARVED_SECONDS and not self.group_backlog
        if not starved and track.delivered < PROOF_BYTES:
            return
        proof, track.delivered = track.delivered, 0
        if _inflates(delivery):
            track.awaited = (0, 0.0)
            return
        self._delivered += proof
        behind = (log_end - delivery.end) * record_bytes >= BACKLOG_BYTES
        if starved or (behind and self._delivered >= WARM_UP_BYTES):
            track.stay_until = track.delivered_at + STARVED_STAY_SECONDS * starved
            self._move(place, events, bulk=True)

    def _move(self, place: Place, events: list[Any], *, bulk: bool) -> None:
        self.pause(place)
        self._tracks[place].bulk = bulk
        log.debug("changing consumers", topic=place[0], partition=place[1], bulk=bulk)
        events.append(Interruption(place))


def _watermarks(consumer: Consumer, place: Place) -> tuple[int, int]:
    """The log's start and end at the last fetch; negative where they are unknown."""
    with suppress(KafkaException):
        return consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
    return -1, -1


def _inflates(delivery: Delivery) -> bool:
    """Whether its records compress so well that a large fetch of their like would be a danger."""
    sample = bytearray()
    for _, _, _, value, _ in delivery.records:
        sample += (value or b"")[:SAMPLE_BYTES]
        if len(sample) >= SAMPLE_BYTES:
            break
    return len(sample) > MOST_INFLATION * len(cramjam.lz4.compress_block(bytes(sample)))
