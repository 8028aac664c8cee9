"""Reads committed records without joining a group or committing anything."""

from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any, cast

from confluent_kafka import Message

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import Follower

# The client's bound on prefetching counts only values, and a dead letter is mostly headers. That
# bound also limits a fetch, whose compressed bytes can hold ten times as much.
_PREFETCH: dict[str, Any] = {
    "queued_min_messages": 2000,
    "queued_max_messages_kbytes": 1024,
    "fetch_wait_max_ms": 50,
}
# The client inflates a whole fetch at once, and letters that are alike shrink a hundredfold.
# The broker still returns one whole batch where it is larger.
_DENSE_FETCHES: dict[str, Any] = {"fetch_max_bytes": 65_536, "message_max_bytes": 1000}


def place_of(message: Message) -> tuple[int, int]:
    """The partition and offset of a consumed message."""
    return cast(int, message.partition()), cast(int, message.offset())


def read_topic(
    cluster: Cluster,
    topic: str,
    *,
    start: Mapping[int, int] | None = None,
    end: Mapping[int, int] | None = None,
    settled: bool = False,
    uncommitted: bool = False,
    dense: bool = False,
) -> Generator[Message, None, None]:
    """Streams the records from `start` up to `end`, in order within each partition.

    Only the partitions in `start` are read; by default, all from their first record. The
    default end is the present one. `settled` also waits out the transactions now open, and
    `uncommitted` also gives their records and the aborted ones. `dense` is for dead letters.
    """
    watermarks = cluster.watermarks(topic, committed=not (settled or uncommitted))
    first = {
        p: max(watermarks[p][0], start[p] if start else 0)
        for p in watermarks
        if p in (start or watermarks)
    }
    ends = {p: min(watermarks[p][1], (end or {}).get(p, watermarks[p][1])) for p in first}
    ends = {partition: ends[partition] for partition in first if first[partition] < ends[partition]}
    if not ends or start == {}:
        return
    start = {partition: first[partition] for partition in ends}
    isolation: dict[str, Any] = {"isolation_level": "read_uncommitted"} if uncommitted else {}
    fetches = _PREFETCH | _DENSE_FETCHES if dense else _PREFETCH
    with closing(Follower(cluster, topic, start, **fetches, **isolation)) as follower:
        message: Any
        for message in follower.read_to(ends):
            if message.offset() < ends[message.partition()]:
                yield message


def has_records(
    cluster: Cluster, topic: str, start: Mapping[int, int], end: Mapping[int, int] | None = None
) -> bool:
    """It reads, since the offsets between may be only markers and aborted records."""
    with closing(read_topic(cluster, topic, start=start, end=end)) as messages:
        return next(messages, None) is not None
