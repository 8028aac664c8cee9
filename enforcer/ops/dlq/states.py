"""What became of each dead letter: replayed, dismissed, superseded, or nothing yet."""

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.journal.replays import Reason
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.letters import Choice, DeadLetter, DeadLetterTopic
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.queue import ReplayQueue
from enforcer.ops.dlq.replay.staleness import note_published_since


class LetterState(NamedTuple):
    replayed_as: int | None = None  # the offset of its copy
    replayed_to: str | None = None  # the successor's ingress, if the copy went there
    dismissed: Reason | None = None
    superseded: bool = False  # it is pending, and its key has a later published record

    @property
    def pending(self) -> bool:
        return self.replayed_as is None and self.dismissed is None


class States:
    def __init__(
        self, database: sqlite3.Connection, cluster: Cluster, contract: Contract, *, settled: bool
    ) -> None:
        self._cluster, self._contract = cluster, contract
        self._ingress = contract.spec.topics.ingress
        self._marks = Marks(database, cluster, contract.spec.topics, settled=settled)
        self._queue = ReplayQueue(database, change_events=contract.has_envelope)
        self._compared = False

    def find_superseded(self, choice: Choice, on_read: Callable[[int], None] | None = None) -> None:
        """Reads ingress from the first chosen letter that is pending."""
        # Taken first: a record that is dead-lettered meanwhile must not pass for published.
        judged = self._cluster.committed(Names.of(self._cluster).relay_group, self._ingress)
        marks = self._marks
        for letter in DeadLetterTopic(self._cluster, self._contract).read(
            Choice(since=choice.since)
        ):
            if letter.source_topic != self._ingress:
                continue
            if not marks.is_earlier(letter.source_topic_id):
                self._queue.note_dead(letter.source)
            if choice.takes(letter) and self.of(letter).pending:
                self._queue.watch(letter, marks.origin(letter))
        note_published_since(self._cluster, self._ingress, self._queue, judged, on_read)
        self._compared = True

    def of(self, letter: DeadLetter) -> LetterState:
        if copy := self._marks.copy_of(letter):
            return LetterState(*copy)
        if reason := self._marks.dismissal(letter):
            return LetterState(dismissed=reason)
        if not self._compared or letter.source_topic != self._ingress:
            return LetterState()
        origin = self._marks.origin(letter)
        return LetterState(
            superseded=self._queue.is_overtaken(letter.source.partition, letter.key, origin)
        )
