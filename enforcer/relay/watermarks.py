"""Asks, off the loop, where partitions' logs begin and end, and whether their topics live on."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from enforcer.clock import now_ms
from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.kafka.cluster import Cluster
from enforcer.relay.partition import Partition

PROBE_SECONDS = 5.0
SOON_SECONDS = 0.5

_Watermarks: TypeAlias = dict[tuple[str, int], tuple[int, int]]
_Found: TypeAlias = tuple[_Watermarks, _Watermarks, dict[str, str]]


class Watermarks:
    def __init__(self, cluster: Cluster, tasks: Tasks, on_news: Callable[[], None]) -> None:
        self.interval_seconds = PROBE_SECONDS
        self._cluster = cluster
        self._tasks = tasks
        self._on_news = on_news
        self._probed_at = 0.0

    def probe_soon(self) -> None:
        soon = time.monotonic() - self.interval_seconds + SOON_SECONDS
        self._probed_at = min(self._probed_at, soon)

    def probe(self, partitions: Iterable[Partition]) -> None:
        if time.monotonic() - self._probed_at < self.interval_seconds or self in self._tasks:
            return
        self._probed_at = time.monotonic()
        before = {partition: (partition.epoch, partition.next_offset) for partition in partitions}
        if before:
            look = partial(self._look, [(one.topic, one.number) for one in before])
            self._tasks.start(self, look, partial(self._apply, before, now_ms()))

    def _look(self, places: list[tuple[str, int]]) -> _Found:
        stable = self._cluster.watermarks_of(places)
        whole = self._cluster.watermarks_of(places, committed=False)
        return stable, whole, self._cluster.topic_ids(topic for topic, _ in places)

    def _apply(
        self, before: dict[Partition, tuple[int, int]], at_ms: int, found: _Found | EnforcerError
    ) -> None:
        if isinstance(found, EnforcerError):
            return
        stable, whole, topic_ids = found
        for partition, (epoch, stood_at) in before.items():
            place = (partition.topic, partition.number)
            if partition.epoch != epoch:
                continue
            if partition.topic_id not in (None, topic_ids.get(partition.topic)):
                partition.rewind()
            elif place in stable and place in whole:
                partition.probed(*stable[place], whole[place][1], at_ms, stood_at)
        self._on_news()
