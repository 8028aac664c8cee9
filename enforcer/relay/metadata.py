"""Keeps the sinks' knowledge of their topics current, and our own topics in being."""

import time
from collections.abc import Collection
from functools import partial

import structlog

from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.compression import USUAL, Compression
from enforcer.kafka.limits import SinkLimits
from enforcer.kafka.topics import message_limit
from enforcer.relay.pipeline.pipeline import Pipeline

log = structlog.get_logger()

CALM_SECONDS = 60.0
TROUBLED_SECONDS = 2.0
MOST_BATCH_BYTES = 900_000
BATCH_SHARE = 0.9  # compression makes what it cannot shrink a little larger

_Findings = tuple[dict[str, int], dict[str, dict[str, str]]]


class Metadata:
    def __init__(self, cluster: Cluster, tasks: Tasks) -> None:
        self.counts: dict[str, int] = {}
        self.batch_bytes = MOST_BATCH_BYTES
        # Rises when producers must be replaced: they learn of new partitions too late.
        self.epoch = 0
        self._cluster = cluster
        self._tasks = tasks
        self._invalidations = 1
        self._refreshed = 0
        self._started = float("-inf")

    @property
    def current(self) -> bool:
        """Whether the topics were looked at since the last `invalidate`."""
        return self._invalidations == self._refreshed

    def invalidate(self) -> None:
        self._invalidations += 1

    def refresh(self, pipelines: Collection[Pipeline], troubled: bool) -> None:
        pause = 0.2 if not self.current else TROUBLED_SECONDS if troubled else CALM_SECONDS
        if self not in self._tasks and time.monotonic() - self._started >= pause:
            self._started = time.monotonic()
            pipelines = list(pipelines)
            self._tasks.start(
                self,
                partial(self._look, pipelines),
                partial(self._apply, pipelines, self._invalidations),
            )

    def _look(self, pipelines: list[Pipeline]) -> _Findings:
        counts = self._cluster.partition_counts()
        own = Names.of(self._cluster).topics()
        if any(plan.name not in counts for plan in own):
            self._cluster.create_topics(own)
        outputs = {topic for one in pipelines for topic in one.sink.topics if topic in counts}
        ours = outputs | {pipeline.source for pipeline in pipelines}
        return {t: counts[t] for t in ours if t in counts}, self._cluster.topic_configs(outputs)

    def _apply(
        self, pipelines: list[Pipeline], invalidations: int, found: _Findings | EnforcerError
    ) -> None:
        if isinstance(found, EnforcerError):
            log.warning("cannot look at the topics", why=str(found))
            return
        counts, configs = found
        codec = Compression.configured(self._cluster.settings.kafka, USUAL)
        for pipeline in pipelines:
            pipeline.partitions = counts.get(pipeline.source, pipeline.partitions)
            if pipeline.sink.topics:
                pipeline.sink.learn(SinkLimits.of(pipeline.contract, counts, configs, codec))
        limits = [int(message_limit(config) * BATCH_SHARE) for config in configs.values()]
        batch_bytes = min([MOST_BATCH_BYTES, *limits])
        moved = any(counts.get(topic, count) != count for topic, count in self.counts.items())
        if moved or batch_bytes != self.batch_bytes:
            self.epoch += 1
        self.counts, self.batch_bytes, self._refreshed = counts, batch_bytes, invalidations
