"""Watches for orphaned transactions, and aborts ours before their id can commit again."""

import time
from collections.abc import Callable, Collection, Mapping

import structlog

from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.orphans import Place, abort_on, find_open, offsets_hang
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.relay.healing import advice
from enforcer.relay.pipeline.pipeline import Pipeline

log = structlog.get_logger()

WATCH_SECONDS = 5.0
# What outlasts a sweep is probably another producer's, and each sweep interrupts the relay.
SWEEP_AGAIN_SECONDS = 60.0


class Sweeper:
    def __init__(
        self,
        cluster: Cluster,
        group: str,
        tasks: Tasks,
        pipelines: Callable[[], Collection[Pipeline]],
    ) -> None:
        self.round = 0  # rises when every id of ours must sweep
        self.swept: Mapping[Place, int] = {}  # the offset from which each was last swept
        self._cluster = cluster
        self._group = group
        self._tasks = tasks
        self._pipelines = pipelines
        self._names = names = Names.of(cluster)
        self._own = (names.events, names.progress, names.halts)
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
        if any(
            self.swept.get(place) != offset or now - self._swept_at[place] >= SWEEP_AGAIN_SECONDS
            for place, offset in found.items()
        ):
            self.round += 1
            self.swept = {**self.swept, **found}
            self._swept_at |= dict.fromkeys(found, now)
            self._suspects = {*self._suspects, *found}

    def connect(self, producer: TransactionalProducer, batch_bytes: int, *, sweep: bool) -> None:
        """Blocks. Every transaction writes to our own topics, so those are always swept.

        An output is swept only once it is suspected. Until then recovery keeps its writers away.
        """
        suspects = self._suspects if sweep else ()
        producer.connect(batch_bytes)
        try:
            counts = self._cluster.partition_counts()
            own = [(topic, 0) for topic in self._own if topic in counts]
            orphans = find_open(self._cluster, own)
            if orphans:
                abort_on(self._cluster, producer, orphans)
                find_open(self._cluster, orphans)  # without a leader, this marker is skipped too
        except KafkaTrouble:
            producer.disconnect()
            raise
        others = [at for at in suspects if at[0] not in self._own and at[1] < counts.get(at[0], 0)]
        try:
            if others and (orphans := find_open(self._cluster, others)):
                log.warning("aborting our orphaned transactions", partitions=sorted(orphans))
                abort_on(self._cluster, producer, orphans)
        except KafkaTrouble as trouble:  # one contract's output must not stop the others
            log.warning("cannot abort an orphaned transaction", why=str(trouble))
            producer.disconnect()
            self.connect(producer, batch_bytes, sweep=False)

    def offsets_obstacle(self) -> str:
        """Blocks. While this is not empty, a commit of any offset could decide the hanging ones."""
        counts = self._cluster.partition_counts()
        places = [(p.source, n) for p in self._pipelines() for n in range(counts.get(p.source, 0))]
        hang = places and offsets_hang(self._cluster, self._group, places)
        return advice.open_offsets(self._group) if hang else ""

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
