"""Which dead letters were sent back or dismissed, on `<namespace>.replays`.

The transaction that sends records stores an attempt. A mark takes its place once the records have
been read back as committed, and only a mark makes a letter count as replayed.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

from confluent_kafka import Message

from enforcer.journal.audit import AuditRecord
from enforcer.journal.entry import Entry, EntryPart
from enforcer.journal.names import Names
from enforcer.journal.table import read_own
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic

_ATTEMPTS = "attempt:"  # no topic's name has a colon, so no mark's key starts so
# Begins the `replay` of a mark for held records that the relay has published itself. Each is its
# own copy, and no audit record has that id.
BY_RELAY = "relay-"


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
    unmended: list[int] | None = None  # the origins of the copies that it left as they were
    new_partitions: list[int] | None = None  # of each copy, where any went to another partition
    # The tombstones that were sent after deletes: each one's offset, timestamp and origin.
    tombstones: list[tuple[int, int, int]] | None = None
    queues: list[str] | None = None  # in which the copies have turns

    @property
    def key(self) -> str:
        key = f"{self.ingress}/{self.partition}/{self.copies[0].new_offset}/{self.replay}"
        return f"{key}/{self.new_partitions[0]}" if self.new_partitions else key

    @property
    def target(self) -> str:
        return self.to or self.ingress

    @property
    def landed(self) -> list[int]:
        """The partition of each copy."""
        return self.new_partitions or [self.partition] * len(self.copies)

    def only_on(self, partitions: Container[int]) -> "ReplayMark":
        kept = [(c, p) for c, p in zip(self.copies, self.landed, strict=True) if p in partitions]
        origins = {copy.origin for copy, _ in kept}
        return self.model_copy(
            update={
                "copies": [copy for copy, _ in kept],
                "new_partitions": self.new_partitions and [partition for _, partition in kept],
                "tombstones": [one for one in self.tombstones or () if one[2] in origins] or None,
            }
        )


class Attempt(Entry):
    mark: ReplayMark
    audit: AuditRecord  # its `cleared` counts only the letters that were confirmed before
    # What the copies would clear: their partition, a contract, a rule, an hour, and how many.
    clears: list[tuple[int, str, str, int, int]]

    @property
    def key(self) -> str:
        return _ATTEMPTS + self.mark.key


class Reason(EntryPart):
    why: str
    by: str
    at: int


class Erased(EntryPart):
    """The letters go, but their records on ingress must not come to pass for published."""

    ingress: str
    ingress_id: str | None = None
    unpublished: list[tuple[int, int, int]]  # each one's partition, offset and timestamp there


class Dismissal(Entry):
    topic: str  # of the dead letters
    id: str  # of the audit record
    reason: Reason
    letters: list[tuple[int, int, int]]  # each one's partition, offset and timestamp there
    erased: Erased | None = None  # the letters can never be replayed

    @property
    def key(self) -> str:
        partition, offset, _ = self.letters[0]
        return f"{_dismissals_of(self.topic)}{partition}/{offset}/{self.id}"


def _dismissals_of(topic: str) -> str:
    return f"dismissed:{topic}/"  # no topic's name has a colon, so no mark's key starts so


def read_marks(
    cluster: Cluster, ingress: str, dead_letter: str, *, settled: bool
) -> Iterator[ReplayMark | Dismissal | Attempt]:
    prefix = f"{_ATTEMPTS}{ingress}/".encode()
    attempts: dict[bytes, Message] = {}
    marks, dismissals = f"{ingress}/".encode(), _dismissals_of(dead_letter).encode()
    for message in read_own(cluster, Names.of(cluster).replays, settled=settled):
        key = message.key() or b""
        if key.startswith(marks) and (mark := ReplayMark.read(message)):
            yield mark
        elif key.startswith(dismissals) and (dismissal := Dismissal.read(message)):
            yield dismissal
        elif key.startswith(prefix):
            attempts[key] = message
    yield from filter(None, map(Attempt.read, attempts.values()))


def read_attempts(cluster: Cluster, ingress: str) -> list[Attempt]:
    """Those that nobody has confirmed or withdrawn, oldest first.

    Aborted ones count too, since Kafka may have committed their copies and skipped their marker.
    """
    topic, prefix = Names.of(cluster).replays, f"{_ATTEMPTS}{ingress}/".encode()
    done = {m.key() for m in read_topic(cluster, topic, settled=True) if m.value() is None}
    everything = read_topic(cluster, topic, uncommitted=True)
    left = (m for m in everything if (m.key() or b"").startswith(prefix) and m.key() not in done)
    return list(filter(None, map(Attempt.read, left)))
