"""Plans what a replay sends for the keys that wait, one round at a time.

A chosen letter brings the records behind it along. A queue is sent in the order of its turns, up to
the first letter that can't go. Producers go on writing meanwhile, so once the relay has judged a
round, the next one sends what was held since.

The relay checks every turn again. A mistake here can delay a record, but never reorder one.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from enforcer.journal.queues import ANY_KEY, MOST_RUNS, Claim, Queue, Runs, first_uncleared
from enforcer.journal.replays import ReplayMark
from enforcer.ops.dlq.cleared import shares_of
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.queues.backlog import Backlog, Entry, State
from enforcer.ops.dlq.queues.outbox import Outbox, Outgoing
from enforcer.ops.dlq.queues.state import KeyQueues
from enforcer.ops.dlq.replay.later import LaterRecords, Overtaken, Watched
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.outcome import Reason, ReplayOutcome, ReplayRequest
from enforcer.ops.dlq.replay.preparing import Preparer
from enforcer.ops.dlq.replay.queue import Queued
from enforcer.ops.dlq.replay.routing import Routing


class Release:
    def __init__(
        self,
        database: sqlite3.Connection,
        request: ReplayRequest,
        queues: KeyQueues,
        marks: Marks,
        later: LaterRecords,
        preparer: Preparer,
        routing: Routing,
    ) -> None:
        self.outbox = Outbox(database)
        self.cleared: dict[str, Runs] = {}  # to store before the outbox is sent
        self._backlog = Backlog(database)
        self._request, self._queues, self._marks = request, queues, marks
        self._later, self._preparer, self._routing = later, preparer, routing
        self._chosen: set[str] = set()  # the keys, as `_name_of` gives them
        self._sent_from: dict[str, int] = {}  # by queue, its `next` when it was last sent
        self._forwarded: dict[str, list[tuple[int, int]]] = {}  # the turns that a successor has
        self._lost: set[str] = set()
        self._limited: set[str] = set()
        # A key's second queue outlasts the one of the letter that it began to wait behind.
        self._followers: dict[tuple[int, int], list[str]] = {}
        for queue in queues.live():
            if queue.failed is None and queue.key != ANY_KEY:
                self._followers.setdefault(queue.first, []).append(queue.key)

    def takes(self, letter: DeadLetter) -> bool:
        """Notes a letter that was there at the start. False if it has no turn to come."""
        queue = self._queues.of(letter)
        followers = self._followers.get(letter.source[:2], ())
        chosen = bool(queue or followers) and self._request.choice.takes(letter)
        if chosen:
            self._chosen.update(followers)
        if queue is None:
            return False
        if chosen:
            self._chosen.add(_name_of(queue))
        if letter.report.turn < queue.next:
            return False
        state: State = "pending"
        if self._marks.is_erased(*letter[:3]):
            state = "cleared"
        elif self._marks.copy_of(letter):
            state = "cleared" if self._marks.went_to_successor(letter) else "copied"
        elif self._marks.dismissal(letter):
            state = "revived" if chosen and self._request.dismissed else "cleared"
        origin, watched = self._marks.origin(letter), None
        if state != "cleared":
            watched = self._watch(letter, origin)
        self._backlog.add(letter, state, origin, watched, chosen=chosen or letter.is_held)
        return True

    def note_new(self, letter: DeadLetter, outcome: ReplayOutcome) -> None:
        """Notes a letter that was written during the replay. Only a held one may be sent."""
        queue = self._queues.of(letter)
        # A copy from an overflow moves on to its key's queue, or to none without `order: strict`.
        ours = self._backlog.leaves_overflow(letter)
        if ours and queue is not None:
            self._chosen.add(_name_of(queue))
        elif ours and letter.report.queue is None:
            outcome.chosen += 1
            outcome.hold(letter.source, *self._preparer.why_it_failed(letter))
        if queue is not None and _name_of(queue) in self._chosen:
            origin = letter.source.offset  # a turn that had a letter before keeps its origin
            objection = None if letter.is_held else self._preparer.why_it_failed(letter)
            chosen = letter.is_held or ours or queue.id in self._sent_from
            watched = self._watch(letter, origin)
            self._backlog.add(
                letter, "pending", origin, watched, chosen=chosen, objection=objection
            )

    def plan(self, room: int | None) -> None:
        """Fills the outbox with at most `room` copies."""
        self.outbox.clear()
        self.cleared = {}
        blocked: set[str] = set()
        for queue in sorted(self._chosen_queues(), key=lambda one: one.precedence):
            # A key that has moved may have two queues. The relay must finish the first one first.
            stuck = self._sent_from.get(queue.id) == queue.next
            if _name_of(queue) in blocked or queue.id in self._queues.in_flight or stuck:
                blocked.add(_name_of(queue))
                continue
            self.cleared[queue.id] = []
            if not self._request.dry_run:
                blocked.add(_name_of(queue))
        for queue in sorted(self._chosen_queues(), key=lambda one: (one.partition, one.rank)):
            if queue.id in self.cleared:
                self.cleared[queue.id] = self._plan(queue, room)

    def _plan(self, queue: Queue, room: int | None) -> Runs:
        """Adds the queue's copies to the outbox, and returns the turns that are cleared."""
        cleared: list[tuple[int, int]] = []
        known, expected, sending = self._queues.cleared(queue.id), queue.next, True

        def skip(first: int, end: int) -> None:
            if cleared and cleared[-1][1] == first:
                first = cleared.pop()[0]
            cleared.append((first, end))

        end = self._queues.lettered(queue)
        for entry in self._entries(queue, end):
            turn = end if entry is None else entry.turn
            if expected < turn:  # these letters were trimmed after they were cleared, or are lost
                for first, stop in known:
                    if first < turn and stop > expected:
                        skip(max(first, expected), min(stop, turn))
                if first_uncleared(expected, known) < turn and sending:
                    self._lost.add(queue.id)
                    sending = False
            if entry is None:
                break
            expected = turn + 1
            if sending and entry.state != "cleared":
                if room is not None and len(self.outbox) >= room:
                    self._limited.add(queue.id)
                    sending = False
                elif len(cleared) < MOST_RUNS and (copy := self._copy_of(queue, entry)):
                    self.outbox.add(copy)
                    self._sent_from[queue.id] = queue.next
                    # A failing record stops its key, but the overflow passes it on to that key.
                    sending = copy.record.passes or queue.key == ANY_KEY
                    continue
                else:
                    sending = entry.state == "revived" and len(cleared) < MOST_RUNS
            if entry.state in ("cleared", "revived"):
                skip(turn, turn + 1)
        if sending:
            self.outbox.end_queue(queue.id)
        return cleared

    def _entries(self, queue: Queue, end: int) -> Iterator[Entry | None]:
        """None follows the last."""
        for entry in self._backlog.entries(queue.id, queue.next):
            if entry.turn >= end:
                break
            yield entry
        yield None

    def _copy_of(self, queue: Queue, entry: Entry) -> Outgoing | None:
        if entry.objection or not entry.chosen:
            return None
        letter = entry.letter
        objection: Any = None
        if overtaken := self._overtaken(entry.watched):
            objection = (overtaken, ())
        else:
            prepared = self._preparer.prepare_in_turn(letter, entry.origin, self._marks)
            objection = prepared.objection
        if objection:
            self._backlog.object_to(queue.id, entry.turn, objection)
            return None
        ready = prepared.letter
        record = Queued(
            ready.source,
            entry.origin,
            ready.key,
            ready.value,
            ready.headers,
            None,
            ready.source_topic_id,
            shares_of(letter) if entry.state == "pending" else [],
            mended=prepared.mended,
            passes=prepared.passes,
            keeps_partition=queue.key == ANY_KEY and not self._preparer.to,
        )
        return Outgoing(record, queue.id, entry.turn, entry.watched)

    def records_of(self, batch: Sequence[Outgoing]) -> list[Queued]:
        """To a successor, the copies are records like any other."""
        if self._preparer.to:
            return [copy.record for copy in batch]
        read_to = self._queues.read_to
        return [
            record._replace(headers=[*record.headers, Claim(queue, turn, read_to, last).header()])
            for record, queue, turn, _, last in batch
        ]

    def is_fresh(self, batch: Sequence[Outgoing]) -> bool:
        """False if a record has arrived since the plan that overtakes one of these."""
        return not any(self._overtaken(copy.watched) for copy in batch)

    def note_marked(self, batch: Sequence[Outgoing], mark: ReplayMark) -> None:
        self._queues.note_sent(mark)
        for copy, sent, partition in zip(batch, mark.copies, mark.landed, strict=True):
            if copy.record.keeps_partition:
                self._backlog.note_overflowed(partition, sent.new_offset, copy.queue, copy.turn)

    def note_sent(self, batch: Sequence[Outgoing]) -> None:
        self._backlog.note_sent([(copy.queue, copy.turn) for copy in batch])
        for copy in batch if self._preparer.to else ():
            self._forwarded.setdefault(copy.queue, []).append((copy.turn, copy.turn + 1))

    def replan(self) -> None:
        """The rest of the outbox was not sent, so a queue that has not moved is not stuck."""
        self._sent_from = dict.fromkeys(self._sent_from, -1)

    def take_forwarded(self) -> dict[str, Runs]:
        """The cleared turns of the queues that were sent to a successor."""
        forwarded, self._forwarded = self._forwarded, {}
        return {name: [*self._queues.cleared(name), *runs] for name, runs in forwarded.items()}

    def account(self, outcome: ReplayOutcome) -> None:
        """Adds what became of the chosen keys' pending letters."""
        sent = self._backlog.count_sent()
        outcome.sent, outcome.chosen = outcome.sent + sent, outcome.chosen + sent
        waiting = set()
        queues = self._chosen_queues()
        # A key's second queue waits for the relay too, and not for anyone to act.
        in_flight = {_name_of(queue) for queue in queues if queue.id in self._queues.in_flight}
        for queue in queues:
            behind: Reason | None = "waiting"
            if _name_of(queue) in in_flight:
                behind, outcome.unjudged = "in_flight", True
            elif queue.id in self._lost:
                behind = "behind_lost"
            elif queue.id in self._limited:
                behind = None
            for entry in self._backlog.entries(queue.id, queue.next):
                if entry.state != "pending" and entry.state != "revived":
                    continue
                waiting.add(_name_of(queue))
                outcome.chosen += entry.chosen
                if entry.chosen and (why := entry.objection or (behind and (behind, ()))):
                    outcome.hold(entry.source, *why)
        outcome.keys_waiting = len(waiting)
        outcome.keys_released = len(self._chosen - waiting)

    def _chosen_queues(self) -> list[Queue]:
        return [queue for queue in self._queues.live() if _name_of(queue) in self._chosen]

    def _watch(self, letter: DeadLetter, origin: int) -> Watched | None:
        # The key's own partition learns of a stray letter's queue a moment late, and may go on.
        if self._preparer.to or self._routing.is_astray(letter.key, letter.source.partition):
            return self._later.watch(letter, origin)
        return self._later.watch_in_turn(letter, origin)

    def _overtaken(self, watched: Watched | None) -> Overtaken | None:
        if watched is None or self._request.allow_stale:
            return None
        return self._later.overtaken(watched)


def _name_of(queue: Queue) -> str:
    """A key's queues share a name. So do the overflows of one partition."""
    return str(queue.partition) if queue.key == ANY_KEY else queue.key
