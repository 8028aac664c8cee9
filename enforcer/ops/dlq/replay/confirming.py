"""Turns a replay's attempts into marks, for the copies that committed readers really get.

Kafka can skip a transaction's marker on one partition, and the same id's next marker then decides
the records there, whatever the true outcome was. So a commit proves nothing about the copies.
Whoever holds the replay's id first aborts what the id has left open. After that the copies' fate
cannot change any more, and reading them back tells it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from confluent_kafka import KafkaError

from enforcer.journal.audit import AuditRecord
from enforcer.journal.names import Names
from enforcer.journal.replays import Attempt, ReplayMark
from enforcer.journal.table import Row, encoded
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.orphans import NO_LEADER, Place, abort_on, find_open
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.ops.dlq.cleared import Share, cleared_details, cleared_in


def abort_orphans(
    cluster: Cluster, producer: TransactionalProducer, places: Collection[Place]
) -> set[Place]:
    """Returns the partitions on which a transaction stayed open. It may be another producer's."""
    hanging = find_open(cluster, places)
    for (topic, number), stable in hanging.items():
        if stable == NO_LEADER:
            raise KafkaTrouble(f"partition {number} of {topic} has no leader; wait until it has")
    if hanging:
        abort_on(cluster, producer, hanging)
    return set(hanging)


def places_of(cluster: Cluster, attempts: Sequence[Attempt]) -> set[Place]:
    """The partitions that hold their copies, leaving out topics that have been deleted."""
    marks = _on_living_topics(cluster, attempts)
    return {(mark.target, partition) for mark in marks for partition in mark.landed}


def confirm(cluster: Cluster, producer: TransactionalProducer, attempts: Sequence[Attempt]) -> int:
    """Call it after `abort_orphans`. Returns how many of the letters stay pending."""
    if not attempts:
        return 0
    names, committed = Names.of(cluster), _committed(cluster, attempts)
    rows: list[Row] = []
    audits: dict[str, AuditRecord] = {}  # each replay's latest
    uncleared: dict[str, Counter[Share]] = defaultdict(Counter)
    missing: Counter[str] = Counter()
    for attempt in attempts:
        mark, partitions = attempt.mark, committed[attempt.key]
        audits[mark.replay] = attempt.audit
        for partition, contract, rule, hour, letters in attempt.clears:
            if partition not in partitions:
                uncleared[mark.replay][contract, rule, hour] += letters
        missing[mark.replay] += sum(partition not in partitions for partition in mark.landed)
        if partitions:
            kept = mark.only_on(partitions)
            rows.append((names.replays, kept.key, kept))
        rows.append((names.replays, attempt.key, None))
    rows += [_corrected(audits[one], uncleared[one], missing[one]).row(names) for one in audits]
    producer.write(encoded(rows), "confirm the replayed records")
    return missing.total()


def _corrected(record: AuditRecord, uncleared: Counter[Share], missing: int) -> AuditRecord:
    cleared = cleared_in(record.details)
    cleared.subtract(uncleared)  # keeps a count of zero, which replaces the monitor's
    details = record.details | cleared_details(cleared)
    summary = record.summary
    if missing:
        details["sent"] = record.details["sent"] - missing
        summary += f", of which {missing:,} did not arrive"
    return record.model_copy(update={"details": details, "summary": summary})


def _on_living_topics(cluster: Cluster, attempts: Sequence[Attempt]) -> list[ReplayMark]:
    ids: dict[str, str | None] = {}
    for topic in {attempt.mark.target for attempt in attempts}:
        try:
            cluster.partitions(topic)  # a topic that we may not see must not pass for deleted
        except KafkaTrouble as trouble:
            if trouble.code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
        else:
            ids[topic] = cluster.topic_ids([topic]).get(topic)
    marks = [attempt.mark for attempt in attempts if attempt.mark.target in ids]
    return [m for m in marks if not (m.ingress_id and ids[m.target] not in (None, m.ingress_id))]


def _committed(cluster: Cluster, attempts: Sequence[Attempt]) -> dict[str, set[int]]:
    """By the attempt's key, the partitions on which its copies are committed.

    One marker decides all of a transaction's records on a partition, so one copy speaks for all.
    """
    found: dict[str, set[int]] = {attempt.key: set() for attempt in attempts}
    keys = {attempt.mark.key: attempt.key for attempt in attempts}
    wanted: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    for mark in _on_living_topics(cluster, attempts):
        for copy, partition in zip(mark.copies, mark.landed, strict=True):
            wanted[mark.target][partition, copy.new_offset] = keys[mark.key]
    for topic, copies in wanted.items():
        start = dict(sorted(copies, reverse=True))
        end = {partition: offset + 1 for partition, offset in sorted(copies)}
        # This waits for other producers' open transactions, which hide our copies too.
        for message in read_topic(cluster, topic, start=start, end=end, settled=True):
            if key := copies.get(place := place_of(message)):
                found[key].add(place[0])
    return found
