"""Where the keys of each ingress topic belong, on `<namespace>.layouts`.

A topic's layouts are numbered from 0. Replicas may race to write the next one, and the first
entry with each number is the one that counts, so all of them come to read the same.
"""

import secrets
import threading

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


def read_layouts(cluster: Cluster, topic: str, topic_id: str | None) -> list[Layout]:
    layouts: list[Layout] = []
    stored, prefix = layouts_topic(Names.of(cluster)).name, f"{topic}/".encode()
    # A rival's write may be earlier than ours and still open.
    for message in read_topic(cluster, stored, start={0: 0}, settled=True):
        layout = Layout.read(message) if (message.key() or b"").startswith(prefix) else None
        if layout and (layout.topic_id, layout.number) == (topic_id, len(layouts)):
            layouts.append(layout)
    return layouts


def propose_layout(cluster: Cluster, layout: Layout) -> None:
    # Each has a key of its own, or compaction would remove the first.
    key = f"{layout.topic}/{layout.number}/{secrets.token_hex(8)}"
    with _WRITING:
        write_rows(cluster, [(layouts_topic(Names.of(cluster)).name, key, layout)], "layout")
