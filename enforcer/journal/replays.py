"""Which dead letters were sent back or dismissed, on `<namespace>.replays`.

A mark is written in the transaction that sends its records, so it exists exactly when they do.
"""

from collections.abc import Iterator
from typing import NamedTuple

from enforcer.journal.entry import Entry, EntryPart
from enforcer.journal.names import Names
from enforcer.journal.table import read_own
from enforcer.kafka.cluster import Cluster


class Copy(NamedTuple):
    """One record's two places on ingress.

    Where a topic's id is unknown, the timestamps tell it from a stranger at the same offset.
    """

    offset: int
    timestamp: int
    new_offset: int
    new_timestamp: int
    # Where its producer wrote it, which differs from `offset` on a second replay. It is negative
    # for a record from an earlier topic of the same name.
    origin: int


class ReplayMark(Entry):
    ingress: str
    partition: int
    replay: str  # the id of the audit record
    copies: list[Copy]
    source_id: str | None = None  # of the topic that held the originals
    ingress_id: str | None = None  # of the topic that took the copies
    to: str | None = None  # that topic, where it is a successor's ingress
    mended: list[str] | None = None  # the paths that `--set` changed in the copies
    new_partitions: list[int] | None = None  # of each copy, where any went to another partition
    # The tombstones that were sent after deletes: each one's offset, timestamp and origin.
    tombstones: list[tuple[int, int, int]] | None = None

    @property
    def key(self) -> str:
        key = f"{self.ingress}/{self.partition}/{self.copies[0].new_offset}/{self.replay}"
        return f"{key}/{self.new_partitions[0]}" if self.new_partitions else key


class Reason(EntryPart):
    why: str
    by: str
    at: int


class Dismissal(Entry):
    topic: str  # of the dead letters
    id: str  # of the audit record
    reason: Reason
    letters: list[tuple[int, int, int]]  # each one's partition, offset and timestamp there

    @property
    def key(self) -> str:
        partition, offset, _ = self.letters[0]
        return f"{_dismissals_of(self.topic)}{partition}/{offset}/{self.id}"


def _dismissals_of(topic: str) -> str:
    return f"dismissed:{topic}/"  # no topic's name has a colon, so no mark's key starts so


def read_marks(
    cluster: Cluster, ingress: str, dead_letter: str, *, settled: bool
) -> Iterator[ReplayMark | Dismissal]:
    marks, dismissals = f"{ingress}/".encode(), _dismissals_of(dead_letter).encode()
    for message in read_own(cluster, Names.of(cluster).replays, settled=settled):
        key = message.key() or b""
        if key.startswith(marks) and (mark := ReplayMark.read(message)):
            yield mark
        elif key.startswith(dismissals) and (dismissal := Dismissal.read(message)):
            yield dismissal
