"""Keeps one process's view of a topic's layouts current, and proposes the next one.

When keys move, because partitions were added or the partitioner changed, the new layout names
the offset on each partition from which it applies. Records before those offsets are judged as
before. Records from there on wait until every partition has reached its offset, and are then
judged with the state of all the partitions, so a key finds its state wherever it was.

A replica that has not heard of the move could still add state on a key's old partition. So a
view that is older than `LEASE_SECONDS` judges nothing, and the state is read only after that long.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial

import structlog

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.executor import Executor
from enforcer.journal.layouts import Layout, LayoutLog, layouts_topic, propose_layout
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.partitioners import CUSTOM, MOST_KEYS, PARTITIONERS, Evidence, partition_of
from enforcer.kafka.reading import place_of, read_topic

log = structlog.get_logger()

REFRESH_SECONDS = 2.0
LEASE_SECONDS = 5.0
RETRY_SECONDS = 1.0
MAX_SKEW_MS = 70_000
# By default, producers take up to five minutes to learn of added partitions.
TRANSITION_MS = 600_000
SAMPLED_OFFSETS = 200  # of each partition, on either side of where the relay stands


class TopicLayouts:
    """Shared by a topic's partitions on one loop. Only `open` blocks.

    An observer writes nothing, so its layouts are its own, and its state does not move.
    """

    def __init__(
        self, cluster: Cluster, contract: Contract, stored: LayoutLog, executor: Executor
    ) -> None:
        topics, names = contract.spec.topics, Names.of(cluster)
        self._observing = contract.spec.mode == "observe"
        self.topic = topics.published if self._observing else topics.ingress
        self.layouts: list[Layout] = []
        self.evidence = Evidence(1)
        # Where each partition ended, at a time when the topic had no more partitions than these.
        self.ends: dict[int, int] = {}
        self.partitions = 0
        self.error = ""
        self.heard_at = 0.0  # of the last layout
        self._cluster, self._log, self._executor = cluster, stored, executor
        self._group, self._stored = names.relay_group, layouts_topic(names)
        self._changelog = changelog_topic(names, contract)
        self._declared: str | None = contract.spec.key.partitioner
        self._obeyed = False  # whether a layout has had the declared partitioner
        self._topic_id: str | None = None
        self._opening = threading.Lock()
        self._told_exhausted = False
        self._read_at = self._retry_at = 0.0
        self._job: Future[None] | None = None
        self._evidence_of = -1

    def open(self) -> None:
        """Call it before the changelog grows, whose size tells how the state is laid out."""
        with self._opening:
            if not self.layouts:
                self._open()

    def _open(self) -> None:
        cluster = self._cluster
        self._topic_id = cluster.topic_ids([self.topic]).get(self.topic)
        if not self._observing:
            cluster.create_topics([self._stored])
        self._read()
        if not self.layouts:
            count = len(cluster.partitions(self.topic))
            if not self._observing:
                count = min(count, cluster.partition_counts().get(self._changelog, count))
            partitioner = self._declared or self._followed_so_far(count)
            self._agree(
                Layout(
                    topic=self.topic,
                    topic_id=self._topic_id,
                    partitioner=partitioner,
                    partitions=count,
                )
            )

    def declare(self, partitioner: str | None) -> None:
        if partitioner != self._declared:
            self._declared, self._obeyed = partitioner, False

    def tend(self) -> bool:
        """Starts what is due, and returns whether records may be judged by `layouts`."""
        now, last = time.monotonic(), self.layouts[-1]
        wanted = self._declared or (None if last.partitioner == CUSTOM else last.partitioner)
        # Only once, or replicas with two versions of the contract would take turns for ever.
        self._obeyed = self._obeyed or wanted == last.partitioner
        if not self._obeyed:
            self._start(partial(self._change, last, wanted, moves=wanted in PARTITIONERS))
        elif learnt := self.evidence_on(last).partitioner:
            # Keys that were accepted elsewhere meanwhile have left their state there.
            self._start(partial(self._change, last, learnt, moves=not self.evidence.unanimous))
        elif now - self._read_at >= REFRESH_SECONDS:
            self._start(partial(self._read, REFRESH_SECONDS / 2))
        return self._obeyed and now - self._read_at < LEASE_SECONDS

    def evidence_on(self, layout: Layout) -> Evidence:
        """What the keys have shown since this layout became the last."""
        if self._evidence_of != layout.number:
            self.evidence, self._evidence_of = Evidence(layout.partitions), layout.number
        return self.evidence

    def why_unknown(self) -> str:
        """Why no record may be judged, once the keys have turned out to follow no partitioner."""
        last = self.layouts[-1]
        if not self.evidence_on(last).exhausted:
            return ""
        if last.moved_at is not None and clock.now_ms() < last.moved_at + TRANSITION_MS:
            self.evidence = Evidence(last.partitions)
            return ""
        why = (
            f"{MOST_KEYS:,} keys of {self.topic} follow no known partitioner, so stream rules "
            "could miss a key's other records. If producers always send a key to the same "
            "partition, set key.partitioner to custom; otherwise set it to the one they should use"
        )
        if not self._told_exhausted:
            self._told_exhausted = True
            log.error("holding a topic", topic=self.topic, why=why)
        return why

    def recount(self) -> None:
        """Asks for `ends` and `partitions` to be brought up to date."""
        self._start(self._recount)

    def grow(self, last: Layout) -> None:
        """Asks for the layout after `last`, since a producer is using added partitions."""
        self._start(partial(self._change, last, last.partitioner, moves=True))

    def _start(self, work: Callable[[], None]) -> None:
        if (self._job is None or self._job.done()) and time.monotonic() >= self._retry_at:
            self._job = self._executor.submit(partial(self._attempt, work))

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
            self.error = ""
        except Exception as error:
            # The text of an error that isn't ours might quote a record.
            self.error = str(error) if isinstance(error, EnforcerError) else type(error).__name__
            self._retry_at = time.monotonic() + RETRY_SECONDS
            log.warning("cannot tell where keys belong", topic=self.topic, why=self.error)

    def _read(self, stale_seconds: float = 0) -> None:
        if self._observing:
            self._read_at = time.monotonic()
            return
        if self.error:
            self._cluster.create_topics([self._stored])  # it may have been deleted
        found, read_at = self._log.read(
            self.topic, self._topic_id, time.monotonic() - stale_seconds
        )
        for lost in self.layouts[len(found) :]:
            propose_layout(self._cluster, lost)
        if len(found) > len(self.layouts):
            # A move from long ago needs no wait, even by a clock that is a minute off.
            recent = clock.now_ms() - (found[-1].moved_at or 0) < MAX_SKEW_MS
            self.heard_at = time.monotonic() if recent or self.layouts else -math.inf
            self.layouts = found
        self._read_at = read_at

    def _recount(self) -> None:
        marks = self._cluster.watermarks(self.topic, committed=False)
        # In this order, no record before these ends was placed among more partitions.
        self.partitions = len(self._cluster.partitions(self.topic))
        self.ends = {partition: end for partition, (_, end) in marks.items()}
        if time.monotonic() - self._read_at >= REFRESH_SECONDS:
            self._read()

    def _change(self, last: Layout, partitioner: str | None, *, moves: bool) -> None:
        self._read()
        if self.layouts[-1].number != last.number:
            return  # another replica was first
        layout = last.model_copy(update={"number": last.number + 1, "partitioner": partitioner})
        if moves:
            count = len(self._cluster.partitions(self.topic))
            if partitioner == last.partitioner and count <= last.partitions:
                raise EnforcerError(f"the new partitions of {self.topic} can't be seen yet")
            # Producers learn of added partitions late, so only their records show when to follow.
            if partitioner == last.partitioner:
                layout = layout.model_copy(update={"partitions": self._next_count(last, count)})
            if not self._observing:
                starts = self._starts(last, layout, count)
                layout = layout.model_copy(update={"starts": starts, "moved_at": clock.now_ms()})
        self._agree(layout)

    def _agree(self, layout: Layout) -> None:
        if self._observing:
            self.layouts = [*self.layouts, layout]
        else:
            propose_layout(self._cluster, layout)
            self._read()
        if len(self.layouts) <= layout.number:
            raise EnforcerError(f"cannot write to {self._stored.name}; check the topic's ACLs")
        agreed = self.layouts[-1]
        known = {"partitioner": agreed.partitioner, "partitions": agreed.partitions}
        log.info("placing keys", topic=self.topic, **known)

    def positions(self) -> dict[int, int]:
        """The next offset that the relays will judge, by partition."""
        marks = self._cluster.watermarks(self.topic)
        if self._observing:
            return {partition: end for partition, (_, end) in marks.items()}
        done = self._cluster.committed(self._group, self.topic, marks)
        return {p: max(done.get(p, first), first) for p, (first, _) in marks.items()}

    def _waiting(self, partition: int, start: int) -> Iterator[tuple[int, bytes | None]]:
        """The offset and key of each record from `start` on."""
        with closing(read_topic(self._cluster, self.topic, start={partition: start})) as waiting:
            yield from ((place_of(message)[1], message.key()) for message in waiting)

    def _next_count(self, last: Layout, count: int) -> int:
        """`count`, unless partitions were added twice and records from between still wait."""
        home = partial(partition_of, last.partitioner)
        between, chosen = list(range(last.partitions + 1, count)), count
        for partition, start in self.positions().items() if between else ():
            for _, key in self._waiting(partition, max(start, last.start_of(partition))):
                if key is None or last.partition_of(key) in (None, partition):
                    continue
                fitting = [one for one in between if home(key, one) == partition]
                if home(key, count) != partition and fitting:
                    between, chosen = fitting, fitting[0]
                elif not fitting:
                    break
        return chosen

    def _starts(self, old: Layout, new: Layout, count: int) -> list[int]:
        """On each partition, just past the waiting records that were placed the old way.

        That is the offset after a record, which the relay commits even if markers follow it.
        """
        done = self.positions()
        starts = [
            max(done[partition], old.start_of(partition)) for partition in range(old.partitions)
        ]
        if old.partitioner is None and new.partitioner is not None:
            return starts  # the waiting records have followed no other partitioner
        counts = {new.partitions, count if new.partitioner == old.partitioner else new.partitions}
        for partition, start in enumerate(starts):
            for offset, key in self._waiting(partition, start):
                if key is not None and old.partition_of(key) not in (None, partition):
                    homes = (partition_of(new.partitioner, key, n) for n in counts)
                    if partition in homes:
                        break
                starts[partition] = offset + 1
        return starts

    def _followed_so_far(self, partitions: int) -> str | None:
        if partitions == 1:
            return None
        done = self.positions()
        start = {partition: max(at - SAMPLED_OFFSETS, 0) for partition, at in done.items()}
        end = {partition: at + SAMPLED_OFFSETS for partition, at in done.items()}
        keyed = [
            (message.timestamp()[1], key, place_of(message)[0])
            for message in read_topic(self._cluster, self.topic, start=start, end=end)
            if (key := message.key()) is not None
        ]
        evidence = Evidence(partitions)
        for _, key, partition in sorted(keyed):
            evidence.add(key, partition)
        return evidence.partitioner
