"""The newest records of a topic, read without joining a group or committing anything."""

from collections.abc import Generator
from contextlib import closing

from confluent_kafka import Message

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic


def recent_records(
    cluster: Cluster, topic: str, *, since_ms: int | None = None, limit: int | None = None
) -> Generator[Message, None, None]:
    """Up to `limit` records, shared among the partitions and taken from their ends."""
    marks = cluster.watermarks(topic)
    floors = {partition: first for partition, (first, _) in marks.items()}
    if since_ms is not None:
        floors |= cluster.offsets_at(topic, since_ms)
    ends = {partition: end for partition, (_, end) in marks.items()}
    if limit is None:
        return read_topic(cluster, topic, start=floors, end=ends)
    return newest_between(cluster, topic, floors, ends, limit)


def newest_between(
    cluster: Cluster, topic: str, floors: dict[int, int], ends: dict[int, int], limit: int
) -> Generator[Message, None, None]:
    # Markers, aborts and compaction leave offsets without records, so one pass may fall short.
    reach = 1
    while limit and (spans := {p: ends[p] - floors[p] for p in ends if ends[p] > floors[p]}):
        start = {p: ends[p] - share for p, share in _shares(spans, limit * reach).items()}
        with closing(read_topic(cluster, topic, start=start, end=ends)) as messages:
            for message in messages:
                yield message
                limit -= 1
                if not limit:
                    return
        ends = ends | start
        reach *= 4


def _shares(spans: dict[int, int], budget: int) -> dict[int, int]:
    """Equal shares, with what short partitions can't use passed on to the longer."""
    shares = {}
    for served, partition in enumerate(sorted(spans, key=spans.__getitem__)):
        shares[partition] = min(spans[partition], budget // (len(spans) - served))
        budget -= shares[partition]
    return shares
