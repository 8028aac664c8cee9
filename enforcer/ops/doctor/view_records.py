"""Which of the published topic's records a view lacks.

A release records where a view starts at the earliest. Each relay begins to write it as it reloads,
and a partition can move to one that has not, so only the records tell from where it is complete.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from confluent_kafka import Message

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.journal.releases import ViewStart
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import has_records, place_of, read_topic
from enforcer.kafka.topics import is_compacted, retention_ms
from enforcer.ops.cluster.recent import newest_between
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.cluster.views import offsets_phrase
from enforcer.ops.findings import at_clause
from enforcer.text.times import iso

MAX_PUBLISHED = 20_000
MAX_VIEW = 200_000
SPARE_OFFSETS = 1_000  # the two topics need not have the same markers and aborted records


class _Seen(NamedTuple):
    partition: int
    offset: int
    key: int  # a hash, since keys may be large
    timestamp: int
    is_tombstone: bool


class ViewRecords:
    def __init__(self, cluster: Cluster, topics: TopicFacts, view: Contract) -> None:
        assert view.viewed is not None
        self._cluster, self._view = cluster, view
        self._topic, self._published = view.spec.topics.published, view.viewed.spec.topics.published
        configs = [topics.configs.get(topic, {}) for topic in (self._topic, self._published)]
        self._compacted = is_compacted(configs[0])
        self._keeps_time = all(one.get("message.timestamp.type") == "CreateTime" for one in configs)
        kept = (
            retention_ms(configs[0]) if "delete" in configs[0].get("cleanup.policy", "") else None
        )
        self._expired_before = -1 if kept is None else now_ms() - kept

    def findings(self, start: ViewStart | None) -> Iterator[Finding]:
        marks = self._cluster.watermarks(self._published)
        offsets = start.offsets if start else {}
        floors = {p: max(first, offsets.get(p, 0)) for p, (first, _) in marks.items()}
        ends = {partition: end for partition, (_, end) in marks.items()}
        if start is None and any(ends.values()):
            message = (
                f"did not check where {self._topic} starts, as no release has recorded it. "
                "Run `enforcer publish`."
            )
            yield self._finding("doctor.unchecked", "warning", message)
        elif start is not None and self._retains_before(offsets):
            yield self._late_start(start)
        newest = newest_between(self._cluster, self._published, floors, ends, MAX_PUBLISHED)
        recent = sorted(one for one in map(_seen, newest) if one.timestamp > self._expired_before)
        if (missing := self._missing(recent, ends)) is None:
            message = (
                f"did not compare {self._topic} with {self._published}: it has far more records."
            )
            yield self._finding("doctor.unchecked", "warning", message)
        elif missing:
            yield self._incomplete(recent, missing)

    def _retains_before(self, offsets: dict[int, int]) -> bool:
        return has_records(self._cluster, self._published, dict.fromkeys(offsets, 0), offsets)

    def _late_start(self, start: ViewStart) -> Finding:
        lacks = "may lack" if start.written_before else "lacks"
        message = (
            f"{self._topic} was released at {iso(start.at)}, and {lacks} the records of "
            f"{self._published} before {offsets_phrase(start.offsets)}."
        )
        if self._compacted:
            message += (
                " A table that is built from it has no key that was last written before then. "
                "Have the producer write every key again."
            )
        return self._finding("view.start", "warning" if self._compacted else "notice", message)

    def _missing(self, recent: list[_Seen], ends: dict[int, int]) -> list[_Seen] | None:
        """None if the view has too many records to tell."""
        cluster, firsts = self._cluster, {one.partition: one.offset for one in reversed(recent)}
        if not recent:
            return []
        # The view's end is read first, so all that it has gained is within the published span.
        theirs = cluster.watermarks(self._topic, committed=False)
        ours = cluster.watermarks(self._published, committed=False)
        start = {
            p: theirs[p][1] - 2 * (ours[p][1] - first) - SPARE_OFFSETS
            for p, first in firsts.items()
            if p in theirs
        }
        # A commit's marker can reach the view later than the published topic.
        with closing(read_topic(cluster, self._topic, start=start, settled=True)) as messages:
            copies = list(map(_seen, islice(messages, MAX_VIEW)))
        if len(copies) == MAX_VIEW:
            return None
        if self._compacted:
            # Compaction may have taken from the view all but each key's last record, and that too
            # if it is a tombstone.
            last = {(one.partition, one.key): one for one in recent}
            with closing(read_topic(cluster, self._published, start=ends, settled=True)) as later:
                for one in map(_seen, later):
                    last.pop((one.partition, one.key), None)
            keys = {(one.partition, one.key) for one in copies}
            recent = sorted(one for key, one in last.items() if key in keys or not one.is_tombstone)
        twins, missing = Counter(map(self._likeness, copies)), []
        for one in reversed(recent):
            twins[self._likeness(one)] -= 1
            if twins[self._likeness(one)] < 0:
                missing.append(one)
        return missing

    def _likeness(self, one: _Seen) -> tuple[int, ...]:
        return one.partition, one.key, one.is_tombstone, one.timestamp * self._keeps_time

    def _incomplete(self, recent: list[_Seen], missing: list[_Seen]) -> Finding:
        complete = {one.partition: one.offset + 1 for one in sorted(missing)}
        newest = {one.partition: one.offset + 1 for one in recent}
        message = (
            f"{self._topic} lacks {len(missing):,} of the last {len(recent):,} records of "
            f"{self._published}. It is complete only from {offsets_phrase(complete)} there."
        )
        if newest.items() & complete.items():
            message += (
                " A partition's newest record is among them, so check with `enforcer status` that "
                "every relay runs this version."
            )
        return self._finding("view.incomplete", "warning", message)

    def _finding(self, rule: str, severity: Severity, message: str) -> Finding:
        consumers = tuple(sorted(self._view.audience))
        return at_clause(self._view, "topics.published", rule, severity, message, consumers)


def _seen(message: Message) -> _Seen:
    key, timestamp = hash(message.key()), message.timestamp()[1]
    return _Seen(*place_of(message), key, timestamp, message.value() is None)
