"""Checks, off the loop, that a recovering partition's outputs agree with its committed offset."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import structlog

from enforcer.journal.halts import halt_key
from enforcer.journal.names import Names
from enforcer.journal.progress import progress_key
from enforcer.journal.queues import rows_of
from enforcer.journal.replays import BY_RELAY
from enforcer.journal.spans import Span
from enforcer.judge.headers import MOVED, SOURCE_PARTITION, SOURCE_TOPIC
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import DENIED, KafkaTrouble
from enforcer.kafka.follower import Follower
from enforcer.kafka.orphans import ABORT_KEY, Place, find_open
from enforcer.kafka.transactions import Output
from enforcer.relay.healing import advice
from enforcer.relay.healing.spans import outputs_of
from enforcer.relay.partition import Partition

log = structlog.get_logger()


@dataclass
class Findings:
    open: dict[Place, int] = field(default_factory=dict)  # with the last stable offset
    held: dict[Partition, str] = field(default_factory=dict)  # with the reason
    aborted: dict[Partition, list[Output]] = field(default_factory=dict)  # though committed


def audit(
    cluster: Cluster,
    spans: Mapping[Partition, Collection[Span]],
    counts: Mapping[str, int],
) -> Findings:
    """`counts` has every topic's number of partitions."""
    names = Names.of(cluster)
    needs = {}
    for partition in spans:
        valid, letters = outputs_of(partition, names, counts)
        tables = (
            () if partition.pipeline.observing else (names.progress, names.halts, names.waiting)
        )
        needs[partition] = [*valid, *letters, *((one, 0) for one in tables if one in counts)]
    unread = (names.events, names.replays)
    counted = {s.place for each in spans.values() for s in each if s.topic in unread}
    watched = {place for each in (*needs.values(), counted) for place in each}
    found = Findings(find_open(cluster, [place for place in watched if place[0] in counts]))
    for partition, places in needs.items():
        # Recovery reads neither of those topics, so only its own orphan there holds a partition.
        places += [s.place for s in spans[partition] if s.start == found.open.get(s.place)]
        if blocked := [place for place in places if place in found.open]:
            found.held[partition] = advice.open_output(*blocked[0], found.open[blocked[0]])
    owed = [(one, span) for one in spans if one not in found.held for span in spans[one]]
    ids = cluster.topic_ids({span.topic for _, span in owed}) if owed else {}
    owed = [(p, s) for p, s in owed if s.topic in counts and ids.get(s.topic) == s.topic_id]
    for topic in sorted({span.topic for _, span in owed}):
        here = [(partition, span) for partition, span in owed if span.topic == topic]
        try:
            dropped = _dropped(cluster, topic, here)
        except KafkaTrouble as trouble:
            if trouble.code not in DENIED:
                raise
            log.warning("cannot check the last commit", why=advice.unreadable(topic))
            continue
        for partition, outputs in dropped.items():
            found.aborted.setdefault(partition, []).extend(outputs)
    return found


def _dropped(
    cluster: Cluster, topic: str, owed: list[tuple[Partition, Span]]
) -> dict[Partition, list[Output]]:
    """The records of each partition's commit that committed readers do not get."""
    # Readers cannot pass an open transaction, which `events` may still have.
    bounds, names = cluster.watermarks(topic), Names.of(cluster)
    spans, by_number = {}, defaultdict(list)
    for partition, span in owed:
        first, stable = bounds.get(span.partition, (0, 0))
        if first < span.end <= stable:
            spans[partition, span.partition] = span._replace(start=max(span.start, first))
            by_number[span.partition].append(partition)

    def owners(record: Any) -> Iterator[tuple[Partition, int]]:
        for partition in by_number[number := record.partition()]:
            span = spans.get((partition, number))
            if span and _within(record, span) and _belongs(record, partition, names):
                yield partition, number

    # Committed records are read first, so that one compacted meanwhile does not seem aborted.
    seen, committed = set(), Counter[tuple[Partition, int]]()
    for record in _read(cluster, topic, list(spans.values()), "read_committed"):
        seen.add((record.partition(), record.offset()))
        committed.update(one for one in owners(record) if record.offset() >= spans[one].own_start)
    spans = {
        owner: span
        for owner, span in spans.items()
        if not span.stands(committed[owner])
        and any((span.partition, offset) not in seen for offset in range(span.start, span.end))
    }
    dropped = defaultdict(list)
    for record in _read(cluster, topic, list(spans.values()), "read_uncommitted"):
        if (record.partition(), record.offset()) not in seen and record.key() != ABORT_KEY:
            for partition, _ in owners(record):
                dropped[partition].append(_output(record))
    return dropped


def _read(cluster: Cluster, topic: str, spans: list[Span], isolation: str) -> Iterator[Any]:
    """A partition is read once for each span on it, since spans may lie far apart."""
    while spans:
        turn = {span.partition: span for span in spans}
        spans = [span for span in spans if turn[span.partition] != span]
        start = {number: span.start for number, span in turn.items()}
        follower = Follower(cluster, topic, start, isolation_level=isolation, fetch_wait_max_ms=10)
        with closing(follower):
            record: Any
            for record in follower.read_to({number: span.end for number, span in turn.items()}):
                left = any(_within(record, span) for span in spans)
                if _within(record, turn[record.partition()]) and not left:
                    yield record


def _within(record: Any, span: Span) -> bool:
    return bool(record.partition() == span.partition and span.start <= record.offset() < span.end)


def _belongs(record: Any, partition: Partition, names: Names) -> bool:
    """Other partitions write to the same dead-letter partition, and to the same tables."""
    if record.topic() == partition.pipeline.dead_letter:
        headers = dict(record.headers() or ())
        source = headers.get(SOURCE_TOPIC), headers.get(SOURCE_PARTITION)
        # A moved letter is the work of `erase`, and of no commit of ours.
        ours = (partition.topic.encode(), b"%d" % partition.number)
        return source == ours and MOVED not in headers
    own = rows_of(partition.topic, partition.number).encode()
    if record.topic() == names.waiting:
        return bool(record.key().startswith(own))
    if record.topic() == names.replays:
        return bool(record.key().startswith(own) and f"/{BY_RELAY}".encode() in record.key())
    for topic, key in ((names.progress, progress_key), (names.halts, halt_key)):
        if record.topic() == topic:
            return bool(record.key() == key(partition.topic, partition.number).encode())
    return True


def _output(record: Any) -> Output:
    place = (record.topic(), record.value(), record.key(), record.partition())
    return *place, None, None, record.timestamp()[1], record.headers()
