"""What the relay must know of an ingress partition when its committed offset is gone.

Kafka drops a group's offset when it expires and when its topic is deleted, and both look like a
partition that was never started. These entries, on `<namespace>.progress`, tell the three apart.
Each is written in the transaction that commits the partition's offset.
"""

from enforcer.journal.entry import Entry


class Progress(Entry):
    topic_id: str | None = None  # None where the broker gives topics no id
    # Empty until the topic is deleted and created again; then the new topic's id. Stream state
    # is keyed by it, so state from before applies to nothing.
    generation: str = ""
    partitions: int  # how many the topic had when its first entry was written
    # The committed offset of a quiet partition. The transaction that moves on clears it.
    offset: int | None = None


def progress_key(topic: str, partition: int) -> str:
    return f"{topic}/{partition}"
