"""Finds the queued records whose key has a later record, published or waiting on ingress.

Published records don't say where they came from, so ingress is the witness: whatever follows a
record there, and is no dead letter itself, has been published or will be.
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice

from confluent_kafka import Message

from enforcer.contract.model import Topics
from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import BATCH, Follower
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.dlq.replay.queue import Keyed, ReplayQueue


def find_overtaken(
    cluster: Cluster, topics: Topics, queue: ReplayQueue, on_read: Callable[[int], None]
) -> dict[int, int]:
    """Returns how far each partition of ingress has been looked at, if it has keyed records."""
    starts = queue.starts
    watermarks = cluster.watermarks(topics.ingress, committed=False)
    ends = {partition: watermarks[partition][1] for partition in starts.keys() & watermarks}
    messages = read_topic(cluster, topics.ingress, start=starts, end=ends, settled=True)
    _note(queue.note_ingress, _keyed(messages), on_read)
    for partition in queue.unplaced():
        _look_without_ingress(cluster, topics, queue, partition)
    return ends


def note_published_since(
    cluster: Cluster,
    ingress: str,
    queue: ReplayQueue,
    judged: Mapping[int, int],
    on_read: Callable[[int], None] | None,
) -> None:
    """Leaves out what waits beyond the relay's `judged` offsets, since it may yet be rejected."""
    if starts := {p: start for p, start in queue.starts.items() if p in judged}:
        messages = read_topic(cluster, ingress, start=starts, end=judged)
        _note(queue.note_ingress, _keyed(messages), on_read)


def find_contested(
    cluster: Cluster, successor: Topics, queue: ReplayQueue, on_read: Callable[[int], None]
) -> dict[int, int]:
    """Offsets of two topics have no order, so any record of the key that we didn't send may be
    later. Returns how far each partition of the successor's ingress has been looked at.
    """
    watermarks = cluster.watermarks(successor.ingress, committed=False)
    ends = {partition: watermarks[partition][1] for partition in queue.starts.keys() & watermarks}
    note = partial(queue.note_successor, successor.ingress)
    starts = dict.fromkeys(ends, 0)
    messages = read_topic(cluster, successor.ingress, start=starts, end=ends, settled=True)
    _note(note, _keyed(messages), on_read)
    if expired := {partition: 0 for partition in ends if watermarks[partition][0] > 0}:
        published = read_topic(cluster, successor.published, start=expired, settled=True)
        _note(partial(queue.note_successor, successor.published), _keyed(published), on_read)
    return ends


def _look_without_ingress(
    cluster: Cluster, topics: Topics, queue: ReplayQueue, partition: int
) -> None:
    """Ingress lost the original, so order is unknown and any record of the key may be later."""
    # In this order, a record that the relay forwards meanwhile is seen on one topic or the other.
    done = cluster.committed(Names.of(cluster).relay_group, topics.ingress).get(partition, 0)
    waiting = read_topic(cluster, topics.ingress, start={partition: done}, settled=True)
    queue.note_waiting(_keyed(waiting))

    since = -math.inf
    if cluster.watermarks(topics.published).get(partition, (0, 0))[0] > 0:
        with closing(read_topic(cluster, topics.published, start={partition: 0})) as messages:
            since = next((message.timestamp()[1] for message in messages), math.inf)
    published = read_topic(cluster, topics.published, start={partition: 0}, settled=True)
    queue.note_published(partition, (record[3] for record in _keyed(published)), since)


class IngressWatch:
    """Follows one partition while a replay writes to it, for records that arrive meanwhile."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        topic_id: str | None,
        partition: int,
        start: int,
        note: Callable[[list[Keyed]], None],
    ) -> None:
        self._partition = partition
        self._noted = note
        self._follower = Follower(
            cluster,
            topic,
            {partition: start},
            topic_id=topic_id,
            on_replaced=self._give_up,
            # Our own open transaction would hide all that follows from a read_committed reader.
            isolation_level="read_uncommitted",
            fetch_wait_max_ms=50,
        )

    def catch_up(self) -> None:
        self.read_to(self._follower.refresh()[self._partition], ours=())

    def read_to(self, end: int, ours: Container[int]) -> None:
        messages = self._follower.read_to({self._partition: end})
        _note(self._noted, (record for record in _keyed(messages) if record[1] not in ours))

    def close(self) -> None:
        self._follower.close()

    def _give_up(self) -> None:
        raise EnforcerError(f"{self._follower.topic} was deleted and created again meanwhile")


def _keyed(messages: Iterable[Message]) -> Iterator[Keyed]:
    for message in messages:
        if (key := message.key()) is not None:
            yield *place_of(message), message.timestamp()[1], key, message.value() is None


def _note(
    note: Callable[[list[Keyed]], None],
    records: Iterator[Keyed],
    on_read: Callable[[int], None] | None = None,
) -> None:
    count = 0
    while batch := list(islice(records, BATCH)):
        note(batch)
        count += len(batch)
        if on_read:
            on_read(count)
