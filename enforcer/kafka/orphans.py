"""Finds and aborts the transactions that Kafka has ended without writing their marker.

Kafka 4.3.0 to 4.4.0 skip the marker of a partition that has no leader just then (KAFKA-20734).
The records stay open there, and the next marker from the same transactional id decides them,
whatever their true outcome was. The only sign is a last stable offset that stops moving.

The client cannot commit on a partition without publishing a record there. It can abort without
a trace, so orphaned records are always aborted, and the caller writes the committed ones again.
"""

import time
from collections.abc import Collection
from contextlib import closing
from typing import TypeAlias

from confluent_kafka import KafkaError, TopicPartition

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import UNANSWERED, KafkaTrouble
from enforcer.kafka.transactions import Outcome, TransactionalProducer, TransactionFailed

Place: TypeAlias = tuple[str, int]

# The key of the record that brings a partition into an abort. It is never committed.
ABORT_KEY = b"enforcer.abort"
# A live relay ends its transaction well within this time. Over a slow link it needs longer, so
# the time grows with that of one look. Taking a live one for an orphan interrupts every writer.
PATIENCE_SECONDS = 2.0
PATIENCE_LOOKS = 10
MOST_PATIENCE_SECONDS = 12.0
NO_LEADER = -1


def find_open(cluster: Cluster, places: Collection[Place]) -> dict[Place, int]:
    """The last stable offset of each partition on which a transaction stays open.

    A partition that does not answer could hide one, and is returned with NO_LEADER.
    """
    deadline, ends = None, None
    silent: dict[Place, int] = {}
    while True:
        asked_at = time.monotonic()
        found = cluster.unstable(places, partial=True)()
        took = time.monotonic() - asked_at
        patience = min(max(PATIENCE_LOOKS * took, PATIENCE_SECONDS), MOST_PATIENCE_SECONDS)
        deadline = deadline or asked_at + patience
        silent |= {place: NO_LEADER for place in places if place not in found}
        # A busy partition always has some transaction open, so only the first end counts.
        ends = ends or {place: end for place, (_, end) in found.items()}
        still = {place: stable for place, (stable, _) in found.items() if stable < ends[place]}
        # One answer proves nothing, since the end is read a moment after the stable offset.
        if not still or asked_at > deadline:
            return still | silent
        places = list(still)
        time.sleep(min(max(took, 0.03), PATIENCE_SECONDS))


def abort_on(cluster: Cluster, producer: TransactionalProducer, places: Collection[Place]) -> None:
    """Aborts what the producer's id has left open there. Other ids' transactions stay open."""
    try:
        producer.begin()
        producer.send_watched([(topic, None, ABORT_KEY, number) for topic, number in places])
        producer.abort()
    except TransactionFailed as failure:
        raise cluster.trouble("abort an orphaned transaction", failure.error) from None


def end_offsets(
    cluster: Cluster, producer: TransactionalProducer, group: str, outcome: Outcome, spare: str
) -> None:
    """Decides the group's offsets that the producer's id has left open.

    A transaction reaches them only with an offset of its own. It takes the end of the topic
    `spare`, which the group must not consume, so that Kafka lets that offset expire.
    """
    offsets = [TopicPartition(spare, 0, cluster.watermarks(spare, committed=False)[0][1])]
    with closing(cluster.consumer(group)) as outsider:
        metadata = outsider.consumer_group_metadata()
    try:
        producer.begin()
        if outcome == "commit":
            producer.commit(offsets, metadata, ())
        else:
            producer.abort(offsets, metadata)
    except TransactionFailed as failure:
        raise cluster.trouble(f"{outcome} orphaned offsets", failure.error) from None


def offsets_hang(cluster: Cluster, group: str, places: Collection[Place]) -> bool:
    """Whether the coordinator answers, but a transaction keeps some of these offsets undecided."""
    for _ in range(2):  # a dead replica's transaction may outlast one wait before it times out
        try:
            cluster.commits(group, places, stable=True)
        except KafkaTrouble as trouble:
            # After an outage, a timeout is reported as the connection error that preceded it.
            if trouble.code not in (*UNANSWERED, KafkaError.UNSTABLE_OFFSET_COMMIT):
                raise
            cluster.commits(group, places, stable=False)
        else:
            return False
    return True
