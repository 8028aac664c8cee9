"""Reads the records that may come after the watched letters, published or waiting on ingress.

Published records don't say where they came from, so ingress is the witness: whatever follows a
record there, and is no dead letter itself, has been published or will be.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing

from confluent_kafka import Message

from enforcer.contract.model import Topics
from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import BATCH, Follower
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.dlq.replay.later import LaterRecords, Seen

# Where brokers stamp the records, a later one on another partition may bear an earlier time.
CLOCK_SKEW_MS = 60_000


def find_later(
    cluster: Cluster,
    topics: Topics,
    later: LaterRecords,
    on_read: Callable[[int], None] | None,
    judged: Mapping[int, int] | None = None,
) -> dict[int, int]:
    """Returns how far each partition of ingress has been looked at.

    Given the relay's `judged` offsets, it leaves out what waits, since that may yet be rejected.
    """
    if not later.starts:
        return {}
    watermarks = cluster.watermarks(topics.ingress, committed=False)
    ends = {p: end if judged is None else judged.get(p, 0) for p, (_, end) in watermarks.items()}
    # A letter of a deleted ingress topic comes before all that the present one holds.
    replaced = min(later.starts.values()) < 0
    since = 0 if replaced else max(later.since - CLOCK_SKEW_MS, 0)
    by_time = cluster.offsets_at(topics.ingress, since) if since else {}
    starts = {p: min(by_time.get(p, 0), later.starts.get(p, end)) for p, end in ends.items()}
    messages = read_topic(cluster, topics.ingress, start=starts, end=ends, settled=judged is None)
    later.note_ingress(_seen(messages, on_read))

    # What retention has taken from ingress may still be on the published topic.
    unplaced = later.unplaced() if judged is None else []
    cut = [p for p, (first, _) in watermarks.items() if replaced or starts[p] <= first != 0]
    if not (unplaced or cut):
        return ends
    if unplaced:
        # In this order, a record that the relay forwards meanwhile is seen on one of the topics.
        done = cluster.committed(Names.of(cluster).relay_group, topics.ingress)
        starts = {partition: done.get(partition, 0) for partition in unplaced}
        later.note_waiting(_seen(read_topic(cluster, topics.ingress, start=starts, settled=True)))
    by_time = cluster.offsets_at(topics.published, since) if since else {}
    starts = {p: by_time.get(p, 0) for p in cut} | dict.fromkeys(unplaced, 0)
    published = read_topic(cluster, topics.published, start=starts, settled=judged is None)
    later.note_published(_seen(published))
    for partition in unplaced:
        later.note_published_whole(partition, _whole_since(cluster, topics.published, partition))
    return ends


def find_contested(
    cluster: Cluster, successor: Topics, later: LaterRecords, on_read: Callable[[int], None]
) -> dict[int, int]:
    """Offsets of two topics have no order, so any record of the key that we didn't send may be
    later. Returns how far each partition of the successor's ingress has been looked at.
    """
    if not later.starts:
        return {}
    watermarks = cluster.watermarks(successor.ingress, committed=False)
    ends = {partition: end for partition, (_, end) in watermarks.items()}
    messages = read_topic(cluster, successor.ingress, end=ends, settled=True)
    later.note_successor(successor.ingress, _seen(messages, on_read))
    if expired := {partition: 0 for partition in ends if watermarks[partition][0] > 0}:
        published = read_topic(cluster, successor.published, start=expired, settled=True)
        later.note_successor(successor.published, _seen(published, on_read))
    return ends


def _whole_since(cluster: Cluster, topic: str, partition: int) -> float:
    """The time from which the partition still has every record."""
    if cluster.watermarks(topic).get(partition, (0, 0))[0] == 0:
        return -math.inf
    with closing(read_topic(cluster, topic, start={partition: 0})) as messages:
        return next((message.timestamp()[1] for message in messages), math.inf)


class IngressWatch:
    """Follows a topic while a replay writes to it, for records that arrive meanwhile."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        topic_id: str | None,
        start: Mapping[int, int],
        note: Callable[[Iterable[Seen]], None],
    ) -> None:
        self._note = note
        self._follower = Follower(
            cluster,
            topic,
            start,
            topic_id=topic_id,
            on_replaced=self._give_up,
            # Our own open transaction would hide all that follows from a read_committed reader.
            isolation_level="read_uncommitted",
            fetch_wait_max_ms=50,
        )

    def catch_up(self) -> None:
        self._note(_seen(self._follower.read_to(self._follower.refresh())))

    def read_past(self, ours: Mapping[int, set[int]]) -> None:
        """Notes all that came before the offsets that we have just written, on any partition."""
        ends = self._follower.refresh() | {p: max(offsets) + 1 for p, offsets in ours.items()}
        records = _seen(self._follower.read_to(ends))
        self._note(one for one in records if one.offset not in ours.get(one.partition, ()))

    def close(self) -> None:
        self._follower.close()

    def _give_up(self) -> None:
        raise EnforcerError(f"{self._follower.topic} was deleted and created again meanwhile")


def _seen(
    messages: Iterable[Message], on_read: Callable[[int], None] | None = None
) -> Iterator[Seen]:
    for count, message in enumerate(messages, 1):
        try:
            headers = headers_of(message)
        except UnreadableHeaders:
            headers = []
        timestamp = message.timestamp()[1]
        yield Seen(*place_of(message), timestamp, message.key(), message.value(), headers)
        if on_read and count % BATCH == 0:
            on_read(count)
