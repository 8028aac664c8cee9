"""Decides whether a record may be judged now, or must wait behind an earlier one of its key.

Invariant: a key's pending records have consecutive turns in its queue, in their order on ingress.
A record is judged only if its key has no queue, or if it is the replayed copy whose turn is due.
So it does not matter in which order a replay sends its copies, or what producers write meanwhile.
Anything that comes too early is held again, and keeps its turn.

A partition opens at most `MOST_KEYS` queues, and then halts. The copies that would make room are
behind that halt, so `enforcer resume` opens one more queue, the overflow, for every later record of
the partition. A copy from the overflow counts as a record that has only now arrived.

A queue is honoured until it is empty, even after the contract has dropped `order: strict`.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import KEY_HELD, TOO_MANY_WAITING
from enforcer.journal.events import Halted
from enforcer.journal.layouts import Layout
from enforcer.journal.queues import ANY_KEY, Claim, Queue
from enforcer.judge.dead_letter import Turn
from enforcer.judge.verdict import Ruling, Violation
from enforcer.kafka.record import Record
from enforcer.relay.order.hashing import KeyHashes
from enforcer.relay.order.latecomers import Latecomers
from enforcer.relay.order.queues import PartitionQueues
from enforcer.relay.order.view import QueueView

MOST_KEYS = 10_000
_READING = "reading which keys wait"


class Standing(NamedTuple):
    """Where a record stands. One whose key has no queue, and that is no copy, needs none."""

    ahead: Queue | None  # what it must wait behind, or None if it may be judged
    queue: Queue | None = None  # for a copy: the queue in which it has a turn
    turn: int = 0
    due: bool = False  # nothing is before it in that queue


_FREE = Standing(None)


class KeyOrder:
    """One partition's, from one recovery to the next. No method blocks."""

    def __init__(
        self, view: QueueView, contract: Contract, mask_key: bytes | None, number: int
    ) -> None:
        view.log.apply()
        self.strict = contract.spec.key.order == "strict"
        self.queues = PartitionQueues(view.log, contract.spec.topics.ingress, number)
        self.latecomers = Latecomers()
        self._view, self._number = view, number
        self._hashes = KeyHashes(contract, mask_key)
        self._clears = self.queues.sieve(self._hashes).clears
        self._move: Layout | None = None  # the last one that this partition has reached
        self._read_to: int | None = None  # the last such claim that a reading has covered
        self._awaited: tuple[Hashable, int] | None = None  # why a reading is needed, and its number

    # A record waits until this partition knows all that decides its standing.

    @property
    def why(self) -> str:
        return f"{_READING}: {self._view.error}" if self._view.error else _READING

    def awaited(self) -> bool:
        return self._awaited is not None and not self._view.answered(self._awaited[1])

    def knows_move(self, moved_at: int | None, layouts: Sequence[Layout]) -> bool:
        """After keys have moved, their queues on the other partitions must all be known."""
        if moved_at is not None and (self._move is None or self._move.moved_at != moved_at):
            if not self._has_read(("move", moved_at)):
                return False
            self._move = next(one for one in layouts if one.moved_at == moved_at)
        return True

    def knows_claim(self, claim: Claim) -> bool:
        if claim.read_to > self._view.log.read_to and claim.read_to != self._read_to:
            if not self._has_read(("claim", claim.read_to)):
                return False
            self._read_to = claim.read_to
        return True

    def _has_read(self, reason: Hashable) -> bool:
        if self._awaited is None or self._awaited[0] != reason:
            self._awaited = (reason, self._view.ask())
        return not self.awaited()

    # Where a record stands.

    def standing(self, key: bytes | None, claim: Claim | None) -> Standing | None:
        if key is None:
            self.latecomers.forget()  # it may be a truncate, whose effect only a replay weighs
            return None
        if claim is None and self._clears(key):
            return None
        hashes, unknown = [], None
        for secret in self.queues.secrets():
            if self._hashes.knows(secret):
                hashes.append(self._hashes.of(key, secret))
            else:
                unknown = unknown or self.queues.one_under(secret)
        queue = claim and self.queues.live(claim.queue)
        if claim is None or queue is None or not queue.next <= claim.turn < queue.end:
            ahead = _first(self._overflows()) or unknown or _first(self.queues.of_keys(hashes))
            return None if ahead is None else Standing(ahead)
        if not self.queues.due(queue, claim.turn):
            return Standing(queue, queue, claim.turn)
        if queue.key != ANY_KEY:
            first = self.queues.of_keys([queue.key, *hashes])[0]
            return Standing(None if first.id == queue.id else first, queue, claim.turn, True)
        earlier = [one for one in self._overflows() if one.precedence < queue.precedence]
        if before := _first(earlier) or unknown:
            return Standing(before, queue, claim.turn)
        return Standing(_first(self.queues.of_keys(hashes)), queue, claim.turn, True)

    def _overflows(self) -> list[Queue]:
        """Another partition's overflow counts only if keys may have come here from there."""
        every = self.queues.of_keys([ANY_KEY])
        return [one for one in every if one.partition == self._number or self._precedes_move(one)]

    def _precedes_move(self, queue: Queue) -> bool:
        """A partition that is behind opens queues after a move, for records from before it."""
        if (move := self._move) is None:
            return False
        return queue.since <= (move.moved_at or 0) or queue.offset < move.start_of(queue.partition)

    def held(self, ahead: Queue) -> Ruling:
        partition, offset = ahead.first
        whose = "partition" if self._holds_any_key(ahead) else "key"
        violation = Violation(
            KEY_HELD,
            "",
            f"no earlier record of its {whose} on the dead-letter topic",
            f"it waits behind partition {partition} offset {offset}",
        )
        return Ruling("quarantine", (violation,))

    # What becomes of it.

    def published(self, standing: Standing) -> None:
        if (queue := standing.queue) is not None:
            self.queues.put(queue.model_copy(update={"next": standing.turn + 1}))
            if standing.turn + 1 < queue.end:
                self.latecomers.note_copy(queue.id)
            else:
                self.latecomers.note_closed(queue.id)

    def latecomer(self, claim: Claim) -> tuple[Standing, Record] | None:
        """The next record of the claim's queue, if it is still in memory and may be judged."""
        if (queue := self.queues.live(claim.queue)) is None:
            return None
        turn = self.queues.next_turn(queue)
        if (record := self.latecomers.take(queue.id, turn)) is None:
            return None
        standing = self.standing(record[2], claim._replace(turn=turn))
        return (standing, record) if standing and standing.ahead is None else None

    def halts(
        self, key: bytes, standing: Standing | None, offset: int, time_ms: int, now_ms: int
    ) -> Halted | None:
        """Not None if the record's letter could only go to an overflow that is not open yet."""
        ahead, queue, *_ = standing or _FREE
        if queue is not None or (ahead is not None and ahead.key == ANY_KEY):
            return None
        if ahead is not None and not self._hashes.knows(ahead.secret):
            expected = "the ENFORCER_MASK_KEY under which keys began to wait"
            observed = "another or none, so any key may be one of them"
        elif self._needs_room(key, ahead):
            expected = f"at most {MOST_KEYS:,} keys waiting on one partition"
            observed = "one more; after `enforcer resume`, all its later records wait in one queue"
        else:
            return None
        return Halted(
            rule=TOO_MANY_WAITING,
            offset=offset,
            timestamp=time_ms,
            since=now_ms,
            expected=expected,
            observed=observed,
        )

    def enqueue(
        self,
        key: bytes,
        standing: Standing | None,
        ruling: Ruling,
        offset: int,
        time_ms: int,
        now_ms: int,
    ) -> Turn | None:
        """Gives a dead letter its turn. None if nothing is to wait behind it."""
        ahead, queue, turn, due = standing or _FREE
        cause: dict[str, object] = {}
        if ahead is None:
            rules = tuple(sorted({one.rule for one in ruling.violations if one.action != "warn"}))
            cause = {"first": (self._number, offset), "rules": rules}
        waits_for = None if ahead is None else ahead.first
        if queue is not None:
            if not (due and queue.key == ANY_KEY) or self._needs_room(key, ahead):
                if cause:
                    self.queues.put(queue.model_copy(update=cause | {"next": turn, "failed": turn}))
                return Turn(queue.id, turn, waits_for)
            self.published(Standing(None, queue, turn))  # it leaves the overflow
        if ahead is None and not self.strict:
            return None
        overflows = (ahead is not None and self._holds_any_key(ahead)) or self._needs_room(
            key, ahead
        )
        siblings = self._overflows() if overflows else self._queues_of(key)
        own = self._own_among(siblings)
        if own is None:
            own = Queue.model_validate(
                {
                    "id": f"{self._number}-{offset}-{now_ms}",
                    "key": ANY_KEY if overflows else self._hashes.of(key, self._hashes.secret),
                    "secret": "" if overflows else self._hashes.secret,
                    "rank": max([time_ms, *(sibling.rank + 1 for sibling in siblings)]),
                    "since": now_ms,
                    "offset": offset,
                }
                | (cause | {"failed": 0} if ahead is None else _cause_of(ahead))
            )
        self.queues.put(own.model_copy(update={"end": own.end + 1}))
        return Turn(own.id, own.end, waits_for)

    def _needs_room(self, key: bytes, ahead: Queue | None) -> bool:
        if self.queues.opened < MOST_KEYS or (ahead is None and not self.strict):
            return False
        return self._own_among(self._queues_of(key)) is None

    def _queues_of(self, key: bytes) -> list[Queue]:
        secrets = filter(self._hashes.knows, self.queues.secrets())
        return self.queues.of_keys([self._hashes.of(key, secret) for secret in secrets])

    def _own_among(self, queues: list[Queue]) -> Queue | None:
        """Only the last may grow. A key can come back to a partition, behind another's queue."""
        return queues[-1] if queues and queues[-1].partition == self._number else None

    def _holds_any_key(self, queue: Queue) -> bool:
        return queue.key == ANY_KEY or not self._hashes.knows(queue.secret)


def _first(queues: list[Queue]) -> Queue | None:
    return queues[0] if queues else None


def _cause_of(queue: Queue) -> dict[str, object]:
    return {"first": queue.first, "rules": queue.rules}
