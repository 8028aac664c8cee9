"""Sends a letter to its key's partition, where the relay would refuse it on any other."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.journal.layouts import Layout, LayoutLog, layouts_topic
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.ops.dlq.replay.queue import ReplayQueue


class Routing:
    def __init__(self, cluster: Cluster, contract: Contract, topic_id: str | None) -> None:
        self._cluster, self._spec = cluster, contract.spec
        self._layouts: Sequence[Layout] = ()
        stored = layouts_topic(Names.of(cluster)).name
        if contract.spec.keeps_state_by_key and stored in cluster.partition_counts():
            self._layouts, _ = LayoutLog(cluster).read(contract.spec.topics.ingress, topic_id)
        self._layout = self._layouts[-1] if self._layouts else None

    def partition_of(self, key: bytes | None, source: int) -> int:
        home = None if self._layout is None or key is None else self._layout.partition_of(key)
        return source if home is None else home

    def is_astray(self, key: bytes | None, source: int) -> bool:
        """Whether that partition was never the key's, even before partitions were added."""
        if key is None or self.partition_of(key, source) == source:
            return False
        return all(layout.partition_of(key) != source for layout in self._layouts)

    def find_doubtful(self, queue: ReplayQueue) -> None:
        """Holds a letter whose new partition has a record of its key that times cannot clear.

        Either that record has no timestamp, or `unique` has forgotten it, so that the relay would
        pass its duplicate. `LaterRecords` finds the records that are plainly later.
        """
        if self._layout is None:
            return
        moving: dict[int, set[int]] = defaultdict(set)  # by partition, those that send to it
        for source, key in queue.queued_keys():
            if (home := self.partition_of(key, source)) != source:
                moving[home].add(source)
        unique = self._spec.stream.unique
        window_ms = clock.milliseconds(unique.within) if unique else 0
        for home, sources in moving.items():
            for key, at_ms in self._keys_on(home):
                if at_ms == math.inf or (unique and at_ms + window_ms < clock.now_ms()):
                    for source in sources:
                        queue.doubt(source, key, at_ms + window_ms)

    def _keys_on(self, partition: int) -> Iterator[tuple[bytes, float]]:
        cluster, topics = self._cluster, self._spec.topics
        expired = cluster.watermarks(topics.ingress)[partition][0] > 0
        for topic in (topics.ingress, topics.published) if expired else (topics.ingress,):
            for message in read_topic(cluster, topic, start={partition: 0}, settled=True):
                if (key := message.key()) is not None:
                    at_ms = message.timestamp()[1]
                    yield key, at_ms if at_ms >= 0 else math.inf
