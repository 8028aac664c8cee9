"""Where the keys of each ingress topic belong, on `<namespace>.layouts`.

A topic's layouts are numbered from 0. Replicas may race to write the next one, and the first
entry with each number is the one that counts, so all of them come to read the same.
"""

import math
import secrets
import threading
import time

from enforcer.journal.entry import Entry
from enforcer.journal.names import COMPACTED, Names
from enforcer.journal.table import write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.partitioners import partition_of
from enforcer.kafka.reading import read_topic
from enforcer.kafka.topics import TopicPlan

# One process writes under one transactional id, so two writes at once would fence each other.
_WRITING = threading.Lock()


class Layout(Entry):
    topic: str
    topic_id: str | None = None
    number: int = 0
    partitioner: str | None = None  # None until it is learnt
    partitions: int
    # By partition, the first offset to which it applies. Earlier ones keep the layout before.
    starts: list[int] = []  # noqa: RUF012
    moved_at: int | None = None  # when keys last changed partitions, if they ever did

    def start_of(self, partition: int) -> int:
        return self.starts[partition] if partition < len(self.starts) else 0

    def partition_of(self, key: bytes) -> int | None:
        return partition_of(self.partitioner, key, self.partitions)


def layouts_topic(names: Names) -> TopicPlan:
    return TopicPlan(names.own("layouts"), 1, COMPACTED)


class LayoutLog:
    """The layouts of every topic. Safe from any thread, and callers share one reading."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._stored = layouts_topic(Names.of(cluster)).name
        self._layouts: dict[tuple[str, str | None], list[Layout]] = {}
        self._end = 0
        self._read_at = -math.inf
        self._lock = threading.Lock()

    def read(
        self, topic: str, topic_id: str | None, since: float = math.inf
    ) -> tuple[list[Layout], float]:
        """Returns them with the monotonic time when they were current, which may be `since`."""
        with self._lock:
            if self._read_at < since:
                began = time.monotonic()
                end = self._cluster.watermarks(self._stored, committed=False)[0][1]
                if end != self._end:
                    self._layouts, self._end = self._read_all(), end
                self._read_at = began
            return self._layouts.get((topic, topic_id), []), self._read_at

    def _read_all(self) -> dict[tuple[str, str | None], list[Layout]]:
        found: dict[tuple[str, str | None], list[Layout]] = {}
        # A rival's write may be earlier than ours and still open.
        for message in read_topic(self._cluster, self._stored, start={0: 0}, settled=True):
            if layout := Layout.read(message):
                layouts = found.setdefault((layout.topic, layout.topic_id), [])
                if layout.number == len(layouts):
                    layouts.append(layout)
        return found


def propose_layout(cluster: Cluster, layout: Layout) -> None:
    # Each has a key of its own, or compaction would remove the first.
    key = f"{layout.topic}/{layout.number}/{secrets.token_hex(8)}"
    with _WRITING:
        write_rows(cluster, [(layouts_topic(Names.of(cluster)).name, key, layout)], "layout")
