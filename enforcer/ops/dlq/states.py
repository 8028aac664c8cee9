"""What became of each dead letter: replayed, dismissed, superseded, or nothing yet."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.journal.replays import Reason
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.letters import Choice, DeadLetter, DeadLetterTopic
from enforcer.ops.dlq.replay.later import LaterRecords, Overtaken
from enforcer.ops.dlq.replay.marks import Marks, original_offset
from enforcer.ops.dlq.replay.meaning import Meanings, order_of
from enforcer.ops.dlq.replay.staleness import find_later
from enforcer.ops.dlq.story import in_order
from enforcer.registry.client import Registry


class LetterState(NamedTuple):
    replayed_as: int | None = None  # the offset of its copy
    replayed_to: str | None = None  # the successor's ingress, if the copy went there
    dismissed: Reason | None = None
    overtaken: Overtaken | None = None  # it is pending, and this is what later records make of it

    @property
    def superseded(self) -> bool:
        """A later published record replaces it whole, so dismissing it loses nothing."""
        return self.overtaken == "stale"

    @property
    def pending(self) -> bool:
        return self.replayed_as is None and self.dismissed is None


class History(NamedTuple):
    copy_of: int | None = None  # it is a replayed copy's letter, and the record was at this offset
    mended: tuple[str, ...] = ()  # the paths that were set when it was replayed


class States:
    def __init__(
        self, database: sqlite3.Connection, cluster: Cluster, contract: Contract, *, settled: bool
    ) -> None:
        self._cluster, self._contract = cluster, contract
        self._ingress = contract.spec.topics.ingress
        self._marks = Marks(database, cluster, contract.spec.topics, settled=settled)
        self._database = database
        self._later: LaterRecords | None = None

    def find_superseded(self, choice: Choice, on_read: Callable[[int], None] | None = None) -> None:
        """Reads ingress from the first chosen letter that is pending."""
        # Taken first: a record that is dead-lettered meanwhile must not pass for published.
        judged = self._cluster.committed(Names.of(self._cluster).relay_group, self._ingress)
        meanings = Meanings(self._contract, Registry.if_configured(self._cluster.settings))
        later = LaterRecords(self._database, meanings, order_of(self._cluster, self._contract))
        marks = self._marks
        for source in marks.erased_sources():
            later.note_dead(source)
        # Unchosen letters matter too: a later record that is a dead letter supersedes nothing.
        for letter in DeadLetterTopic(self._cluster, self._contract).read():
            if letter.source_topic != self._ingress:
                continue
            if marks.is_unpublished(letter):
                later.note_dead(letter.source)
            if choice.takes(letter) and self.of(letter).pending:
                later.watch(letter, marks.origin(letter))
        find_later(self._cluster, self._contract.spec.topics, later, on_read, judged)
        self._later = later

    def in_order(self, letters: Iterable[DeadLetter]) -> Iterator[DeadLetter]:
        return in_order(self._database, letters, self._marks.origin)

    def history(self, letter: DeadLetter) -> History:
        if letter.source_topic != self._ingress:
            return History()
        offset = original_offset(self._marks.origin(letter))
        mended = self._marks.mends_of(letter) if self._marks.copy_of(letter) else ()
        return History(None if offset == letter.source.offset else offset, tuple(mended))

    def of(self, letter: DeadLetter) -> LetterState:
        if copy := self._marks.copy_of(letter):
            return LetterState(*copy)
        if reason := self._marks.dismissal(letter):
            return LetterState(dismissed=reason)
        if self._later is None or letter.source_topic != self._ingress:
            return LetterState()
        watched = self._later.describe(letter, self._marks.origin(letter))
        return LetterState(overtaken=self._later.overtaken(watched))
