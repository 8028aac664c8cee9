"""Finds records on a published topic that the relay did not put there.

A forwarded record carries no mark of ours, and the client hides who wrote a batch. But each has
a twin on the same partition of ingress, before the relay's committed offset and in the same
order. A recent published record without one was written directly.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import Message

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.cluster.recent import newest_between
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.findings import at_clause
from enforcer.text.times import iso

MAX_PUBLISHED = 20_000
MAX_INGRESS = 200_000  # more, since dead letters leave no twin


class _Written(NamedTuple):
    timestamp: int
    partition: int
    offset: int
    likeness: bytes


@dataclass
class DirectWriteWatch:
    """Made when `doctor` starts. All that arrives later is examined, however old its timestamp."""

    cluster: Cluster
    contract: Contract
    topics: TopicFacts
    since_ms: int

    def __post_init__(self) -> None:
        names = self.contract.spec.topics
        kept_ms = int(self.topics.configs.get(names.ingress, {}).get("retention.ms", -1))
        if kept_ms >= 0:  # an older record's twin may have expired
            self.since_ms = max(self.since_ms, now_ms() - kept_ms)
        self._floors = self.cluster.offsets_at(names.published, self.since_ms)
        config = self.topics.configs.get(names.published, {})
        self._keeps_time = config.get("message.timestamp.type") == "CreateTime"

    def findings(self) -> Iterator[Finding]:
        spec = self.contract.spec
        published, ingress = spec.topics.published, spec.topics.ingress
        visible = self.cluster.watermarks(published)
        ends = {partition: end for partition, (_, end) in visible.items()}
        floors = {partition: self._floors.get(partition, 0) for partition in ends}
        recent = [
            _Written(message.timestamp()[1], *place_of(message), self._likeness(message))
            for message in newest_between(self.cluster, published, floors, ends, MAX_PUBLISHED)
        ]
        direct, doubtful = self._without_twins(recent) if recent else ([], 0)
        if direct:
            last = max(direct)
            seen = (
                f"{len(direct):,} of the last {len(recent):,} records on {published} did not come "
                f"through the relay, the latest at {iso(last.timestamp)} "
                f"(partition {last.partition} offset {last.offset})."
            )
            if self.contract.view:
                advice = "They are neither judged nor masked. Take away that producer's WRITE here."
                yield self._finding("producer.direct", "error", f"{seen} {advice}")
            elif spec.mode == "observe":
                advice = f"That is right under `observe`. Pause before producers move to {ingress}."
                yield self._finding("producer.direct", "notice", f"{seen} {advice}")
            else:
                wait = " Stay `paused` until this check passes." if spec.mode == "paused" else ""
                advice = f"Point that producer at {ingress}, and take away its WRITE here.{wait}"
                yield self._finding("producer.direct", "error", f"{seen} {advice}")
        elif doubtful:
            message = (
                f"can't tell whether {doubtful:,} records on {published} came through the relay: "
                f"their twins would lie too far back on {ingress}. Try a later --since."
            )
            yield self._finding("doctor.unchecked", "warning", message)
        elif spec.mode == "paused" and not self.contract.view:
            yield self._cut_over(ends)

    def _cut_over(self, ends: dict[int, int]) -> Finding:
        published = self.contract.spec.topics.published
        written = self.cluster.watermarks(published, committed=False)
        if any(end > ends.get(partition, 0) for partition, (_, end) in written.items()):
            message = (
                f"a producer is writing to {published}, or has a transaction open on it. "
                "Stay `paused` until this check passes."
            )
            return self._finding("producer.direct", "error", message)
        message = (
            f"direct writes to {published} have stopped: none since {iso(self.since_ms)}. "
            "If every producer has written in that time, it is safe to set `mode: enforce`."
        )
        return self._finding("producer.stopped", "notice", message)

    def _without_twins(self, recent: list[_Written]) -> tuple[list[_Written], int]:
        """Those written directly, and how many more we can't be sure of."""
        ingress = self.contract.spec.topics.ingress
        if ingress not in self.topics.counts:
            return recent, 0
        # Read after the published end, so it covers every record that we saw there.
        done = self.cluster.committed(self.topics.names.relay_group, ingress, stable=True)
        if self._keeps_time:
            floors = self.cluster.offsets_at(ingress, min(recent).timestamp)
        else:
            floors = {p: first for p, (first, _) in self.cluster.watermarks(ingress).items()}
        by_partition = defaultdict(list)
        for written in sorted(recent, key=lambda written: written.offset):
            by_partition[written.partition].append(written)
        reach = max(MAX_INGRESS // len(by_partition), 1)
        start = {p: max(floors[p], done[p] - reach) for p in by_partition if p in done}
        twins = Counter(
            (place_of(message)[0], self._likeness(message))
            for message in read_topic(self.cluster, ingress, start=start, end=done)
        )
        direct, doubtful = [], 0
        for partition, records in by_partition.items():
            # After one twin is found, every later record's lies within what we read.
            certain = partition not in start or start[partition] == floors[partition]
            for written in records:
                if twins[partition, written.likeness]:
                    twins[partition, written.likeness] -= 1
                    certain = True
                elif certain:
                    direct.append(written)
                else:
                    doubtful += 1
        return direct, doubtful

    def _likeness(self, message: Message) -> bytes:
        """All that the relay leaves as it was."""
        timestamp = message.timestamp()[1] if self._keeps_time else None
        likeness = hashlib.blake2b(repr((message.key(), timestamp)).encode(), digest_size=12)
        # A view that unmasks every field still lacks those that the contract doesn't know.
        if not (self.contract.masks or (self.contract.viewed or self.contract).masks):
            likeness.update(message.value() or b"")
        return likeness.digest()

    def _finding(self, rule: str, severity: Severity, message: str) -> Finding:
        return at_clause(self.contract, "topics.published", rule, severity, message)
