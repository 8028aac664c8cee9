"""Watches for orphaned transactions, and aborts ours before their id can commit again."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing

import structlog

from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import DENIED, KafkaTrouble
from enforcer.kafka.follower import Follower
from enforcer.kafka.orphans import (
    NO_LEADER,
    Place,
    abort_on,
    end_offsets,
    find_open,
    offsets_hang,
)
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.relay.checkpoint import Checkpoint
from enforcer.relay.healing import advice
from enforcer.relay.pipeline.pipeline import Pipeline

log = structlog.get_logger()

WATCH_SECONDS = 5.0
# What outlasts a sweep is probably another producer's, and each sweep interrupts the relay.
SWEEP_AGAIN_SECONDS = 60.0
# Stands for the group's offsets among the suspects, whichever partition has them.
OFFSETS: Place = ("__consumer_offsets", 0)


class Sweeper:
    def __init__(
        self,
        cluster: Cluster,
        group: str,
        tasks: Tasks,
        pipelines: Callable[[], Collection[Pipeline]],
    ) -> None:
        self.round = 0  # rises when every id of ours must sweep
        self._swept: Mapping[Place, int] = {}  # the offset from which each was last swept
        self._cluster = cluster
        self._group = group
        self._tasks = tasks
        self._pipelines = pipelines
        self._names = names = Names.of(cluster)
        self._own = names.relay_tables
        self._suspects: Collection[Place] = ()
        self._swept_at: dict[Place, float] = {}
        self._watched_at = time.monotonic()
        self._seen: dict[Place, int] = {}

    def watch(self) -> None:
        """A skipped commit raises no error, and its partition may since have changed hands."""
        if time.monotonic() - self._watched_at >= WATCH_SECONDS:
            self._watched_at = time.monotonic()
            self._tasks.start(self, self._look, self._looked)

    def suspect(self, found: Mapping[Place, int]) -> None:
        """Takes the last stable offsets of partitions on which a transaction stays open."""
        now = time.monotonic()
        found = {place: offset for place, offset in found.items() if offset != NO_LEADER}
        if any(
            self._swept.get(place) != offset or now - self._swept_at[place] >= SWEEP_AGAIN_SECONDS
            for place, offset in found.items()
        ):
            self.round += 1
            self._swept = {**self._swept, **found}
            self._swept_at |= dict.fromkeys(found, now)
            self._suspects = {*self._suspects, *found}

    def connect(self, checkpoint: Checkpoint, batch_bytes: int, *, sweep: bool) -> None:
        """Blocks. Every transaction writes to our own topics, so those are always swept.

        An output is swept only once it is suspected. Until then recovery keeps its writers away.
        """
        producer, suspects = checkpoint.producer, self._suspects if sweep else ()
        checkpoint.connect(batch_bytes)
        try:
            counts = self._cluster.partition_counts()
            own = [(topic, 0) for topic in self._own if topic in counts]
            orphans = find_open(self._cluster, own)
            if orphans and NO_LEADER not in orphans.values():
                self._abort(producer, orphans)
                orphans = find_open(self._cluster, orphans)
            if silent := [topic for (topic, _), at in orphans.items() if at == NO_LEADER]:
                raise KafkaTrouble(f"cannot start transactions: {silent[0]} has no leader")
        except KafkaTrouble:
            producer.disconnect()
            raise
        others = [
            at
            for at in suspects
            if at[0] not in (*self._own, OFFSETS[0]) and at[1] < counts.get(at[0], 0)
        ]
        try:
            found = find_open(self._cluster, others)
            if places := [place for place, at in found.items() if self._restorable(place, at)]:
                self._abort(producer, places)
            if sweep and (outcome := checkpoint.offers.outcome(self._cluster, self._group)):
                log.info("ending whatever offsets we have left open", outcome=outcome)
                end_offsets(self._cluster, producer, self._group, outcome, self._names.halts)
        except KafkaTrouble as trouble:  # one contract's output must not stop the others
            log.warning("cannot abort an orphaned transaction", why=str(trouble))
            producer.disconnect()
            self.connect(checkpoint, batch_bytes, sweep=False)

    def offsets_obstacle(self) -> str:
        """Blocks. While this is not empty, a commit of any offset could decide the hanging ones."""
        counts = self._cluster.partition_counts()
        places = [(p.source, n) for p in self._pipelines() for n in range(counts.get(p.source, 0))]
        hang = places and offsets_hang(self._cluster, self._group, places)
        return advice.open_offsets(self._group) if hang else ""

    def _restorable(self, place: Place, offset: int) -> bool:
        """An abort would lose a committed orphan that we may not read back."""
        if offset == NO_LEADER:
            return False
        topic, number = place
        reader = Follower(
            self._cluster, topic, {number: offset}, isolation_level="read_uncommitted"
        )
        try:
            with closing(reader):
                next(reader.read_to({number: offset + 1}), None)
        except KafkaTrouble as trouble:
            if trouble.code not in DENIED:
                raise
            log.warning("cannot heal an orphaned transaction", why=advice.unreadable(topic))
            return False
        return True

    def _abort(self, producer: TransactionalProducer, places: Collection[Place]) -> None:
        log.info("aborting whatever we have left open", partitions=sorted(places))
        abort_on(self._cluster, producer, places)

    def _look(self) -> dict[Place, int]:
        counts, topics = self._cluster.partition_counts(), set(self._own)
        for one in self._pipelines():
            if not one.observing:
                topics |= {*one.sink.topics, changelog_topic(self._names, one.contract)}
        places = [(topic, n) for topic in sorted(topics) for n in range(counts.get(topic, 0))]
        found = self._cluster.unstable(places, partial=True)()
        return {place: stable for place, (stable, end) in found.items() if stable < end}

    def _looked(self, found: dict[Place, int] | EnforcerError) -> None:
        if not isinstance(found, EnforcerError):
            self.suspect({place: at for place, at in found.items() if self._seen.get(place) == at})
            self._seen = found
