"""One partition that this relay holds, as a state machine with no I/O.

Events come in as method calls, and `commands` says what to do about them.

Invariant: committed <= next_offset <= the buffered records < fetch_offset, with no record missing
in between. While the partition is fetching, the consumer delivers what follows `fetch_offset`.
Whatever breaks that chain stops the fetching, and deliveries are dropped until the next `Seek`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from enforcer.journal.events import Halted, HoldReason, Position, Waiting
from enforcer.journal.halts import Resume
from enforcer.journal.progress import Progress
from enforcer.journal.spans import Span
from enforcer.kafka.record import Delivery, Record
from enforcer.relay.buffer import Buffer
from enforcer.relay.commands import (
    Command,
    Commit,
    Pause,
    Recovered,
    ReportCommit,
    ReportHold,
    ReportLoss,
    ReportTruncation,
    Seek,
)
from enforcer.relay.pipeline.guard import BREAKER_RULE, Guard

if TYPE_CHECKING:
    from enforcer.kafka.limits import Refusal
    from enforcer.relay.order.key_order import KeyOrder
    from enforcer.relay.pipeline.pipeline import Pipeline
    from enforcer.relay.state import PartitionState
    from enforcer.relay.state.refused_keys import EarlierRefusals

# These pauses usually end within moments, so records are buffered rather than fetched again.
BRIEF_PAUSES = frozenset({"registry", "reference", "rebuild", "broker"})
# Once nobody subscribes to a topic, each offset expires counting from its own last commit.
REFRESH_OFFSET_MS = 30_000
MOST_SHRINKS = 8
_IDLE = {"paused": "the contract is paused", "observe": "the contract only observes"}


class State(Enum):
    RECOVERING = "recovering"  # its offset must be read from the broker
    RUNNING = "running"  # in the shared transaction
    PAUSED = "paused"  # until the reason in `hold` is gone
    HALTED = "halted"  # at a record, by the contract's own policy
    ISOLATED = "isolated"  # in its contract's own transactions, after a failure


class Partition:
    def __init__(self, pipeline: Pipeline, number: int) -> None:
        self.pipeline = pipeline
        self.topic = pipeline.source
        self.number = number
        # Where its commits since the last recovery wrote, by output partition.
        self.spans: dict[tuple[str, int], Span] = {}
        self._recovered = False
        self._epoch = 0  # tells a stale answer about the offsets from a current one
        self._hold: HoldReason | None = "starting"
        self._why = ""
        self._reported: tuple[HoldReason | None, Halted | None] = ("starting", None)
        self._fetching = False
        self._consumer_paused = True
        self._buffer = Buffer()
        self._reports: list[Command] = []
        self._stream: PartitionState | None = None
        self._earlier: EarlierRefusals | None = None
        self._order: KeyOrder | None = None
        self._waiting: Waiting | None = None  # outlasts a rewind, so that reports don't flicker
        self._progress: Progress | None = None
        self._progress_stored = True
        self._halted: Halted | None = None
        self._stored_halt: Halted | None = None
        self._halt_missing = False
        self._forget_topic()

    def _forget_topic(self) -> None:
        """Resets all that is true of one topic only, and not of the next under its name."""
        self._committed = -1
        self._committed_ms = 0
        self._held_at = -1  # the group's offset, while a hanging transaction prevents recovery
        self._hanging = ""  # the advice, while a transaction keeps it from recovering
        self._next_offset = self._fetch_offset = 0
        self._in_doubt: tuple[int, Any] | None = None
        self._isolated_until = 0
        self._contract_isolated = False  # for a while after its own transaction has failed
        self._refused: dict[int, Refusal] = {}  # by the published topic, by offset
        self._shrinks: dict[int, int] = {}  # how often its dead letter was refused, by offset
        self._guard = Guard(self.pipeline)
        self._log_end: int | None = None
        self._stable_end: tuple[int, int] | None = None  # behind an open transaction, and since
        self._open_since: int | None = None
        self._ends: list[tuple[int, int]] = []  # the log's end at a time, not yet reached
        self._through: int | None = None
        self._close_stream()

    # What others may read.

    @property
    def state(self) -> State:
        if not self._recovered:
            return State.RECOVERING
        if self._halted is not None:
            return State.HALTED
        if self._hold is not None:
            return State.PAUSED
        return State.ISOLATED if self.isolated else State.RUNNING

    @property
    def isolated(self) -> bool:
        """Whether it stays out of the shared transaction, also while it cannot run at all."""
        return self._contract_isolated or 0 <= self._committed < self._isolated_until

    @property
    def suspect_offsets(self) -> int:
        """How many of the offsets ahead were in a transaction that failed."""
        return self._isolated_until - self._committed

    @property
    def hold(self) -> HoldReason | None:
        return self._hold

    @property
    def why(self) -> str:
        return self._why

    @property
    def epoch(self) -> int:
        return self._epoch

    @property
    def next_offset(self) -> int:
        return self._next_offset

    @property
    def committed_offset(self) -> int:
        """The last one that the broker has confirmed, or -1."""
        return self._committed

    @property
    def through(self) -> int | None:
        """All that arrived before this time is judged and committed."""
        return self._through

    @property
    def topic_id(self) -> str | None:
        return None if self._progress is None else self._progress.topic_id

    @property
    def stream(self) -> PartitionState | None:
        return self._stream

    @property
    def earlier_refusals(self) -> EarlierRefusals | None:
        return self._earlier

    @property
    def key_order(self) -> KeyOrder | None:
        return self._order

    @property
    def guard(self) -> Guard:
        return self._guard

    @property
    def halt_stored(self) -> bool:
        return self._stored_halt is not None and not self._halt_missing

    @property
    def buffered_bytes(self) -> int:
        return self._buffer.size

    @property
    def hungry(self) -> bool:
        """Whether it has judged all that the consumer has delivered, and wants more."""
        return self._fetching and self._hold is None and not self._buffer

    @property
    def before_markers(self) -> bool:
        """Whether only offsets that are never delivered may lie between it and the log's end."""
        return self.hungry and self._next_offset < (self._log_end or 0)

    @property
    def has_refusals(self) -> bool:
        return bool(self._refused)

    def refusal(self, offset: int) -> Refusal | None:
        return self._refused.get(offset)

    def shrinks(self, offset: int) -> int:
        return self._shrinks.get(offset, 0)

    def head(self) -> tuple[Sequence[Record], int]:
        return self._buffer.head()

    def buffered(self) -> Iterator[Record]:
        return iter(self._buffer)

    def position(self) -> Position:
        """Safe from any thread."""
        pipeline, end = self.pipeline, self._log_end
        committed = self._committed if self._recovered else max(self._committed, self._held_at)
        return Position(
            contract=pipeline.name,
            version=str(pipeline.contract.spec.version),
            digest=pipeline.contract.digest,
            topic=self.topic,
            partition=self.number,
            partitions=max(pipeline.partitions, self.number + 1),
            lag=max(end - committed, 0) if end and committed >= 0 else 0,
            through=self._through,
            hold=self._hold,
            why=self._why,
            halted=self._halted,
            open_transaction_since=self._open_since,
            waiting=self._waiting,
        )

    def reports(self) -> list[Command]:
        """The commands that must not wait until after a commit, which would hide their cause."""
        reports, self._reports = self._reports, []
        return reports

    def commands(self, room: int) -> list[Command]:
        """`room` is how many bytes it may buffer."""
        commands = self.reports()
        if not self._fetching:
            if self._hold is None and self._buffer.size <= room // 2:
                commands.append(Seek(self._fetch_offset))
            elif not self._consumer_paused:
                self._consumer_paused = True
                commands.append(Pause())
        if (self._hold, self._halted) != self._reported and self._hold != "reference":
            commands.append(ReportHold(self._reported[0]))
            self._reported = (self._hold, self._halted)
        return commands

    # Recovery.

    def rewind(self) -> None:
        """Forgets where it stands. Nothing flows until the broker has told it again."""
        self._drop_buffer()
        self._recovered, self._halted = False, None
        self._hold, self._why = "starting", ""
        self._epoch += 1
        self._order = None
        self.keep_earlier_refusals(None)

    def recovery_stalled(self, why: str, *, needs_choice: bool = False) -> None:
        self._hold, self._why = "start" if needs_choice else "starting", why
        self._hanging = ""

    def transaction_hangs(self, why: str, offset: int, log_end: int) -> None:
        self._hold, self._why, self._hanging = "transaction", why, why
        self._held_at, self._log_end = offset, log_end

    def recovered(self, found: Recovered) -> None:
        self.spans, self._held_at, self._hanging = {}, -1, ""
        if found.progress and self._progress and found.progress.topic_id != self.topic_id:
            self._forget_topic()
        in_doubt, self._in_doubt = self._in_doubt, None
        if in_doubt is not None and self._committed < found.offset == in_doubt[0]:
            self._reports.append(ReportCommit(in_doubt[1]))
        elif found.offset == self._committed:
            self._guard.rollback()
            if self._stream is not None:
                self._stream.rollback()
        else:  # another relay has been here, so what we remember is out of date
            self._guard.rollback()
            self._close_stream()
        self._recovered = True
        self._hold, self._why = "starting", ""
        self._progress, self._progress_stored = found.progress, found.progress_stored
        self._next_offset = self._fetch_offset = found.offset
        self._settle(found.offset)
        if found.offset < found.log_start:
            self._skip_lost(found.log_start)
        elif found.offset > found.log_end:
            # Resetting to the earliest offset would publish every retained record again.
            self._reports.append(ReportTruncation(found.log_end, found.offset))
            self._next_offset = self._fetch_offset = found.log_end
            self._isolated_until = 0
        self._stored_halt = halt = found.halt
        self._halt_missing = False
        # A rule halts again by itself at the same record, but a breaker has lost its window.
        breaker_holds = halt and halt.rule == BREAKER_RULE and halt.offset == self._next_offset
        if halt and breaker_holds and found.halt_digest == self.pipeline.contract.digest:
            self.halt(halt)
        self.ordered(found.resume)

    def keep_stream(self, stream: PartitionState | None) -> None:
        self._stream = stream

    def keep_key_order(self, order: KeyOrder) -> None:
        self._order = order

    def tend_key_order(self) -> bool:
        """Returns whether there is news of its waiting keys."""
        if self._order is None:
            return False
        self._order.latecomers.expire()
        before, self._waiting = self._waiting, self._order.queues.tend()
        return self._waiting != before

    def keep_earlier_refusals(self, earlier: EarlierRefusals | None) -> None:
        if self._earlier is not None:
            self._earlier.close()
        self._earlier = earlier

    def successor(self, pipeline: Pipeline) -> Partition:
        """Closes this partition, and hands its stream state to the next version's."""
        successor = Partition(pipeline, self.number)
        successor._waiting = self._waiting
        settled = self._recovered and self._committed == self._next_offset
        stream = self._stream
        version = (pipeline.contract, pipeline.catalog, pipeline.judge)
        if settled and stream is not None and not pipeline.idle and stream.adopt(*version):
            successor._stream, self._stream = stream, None
            successor._committed, successor._progress = self._committed, self._progress
        self.close()
        return successor

    def close(self) -> None:
        self.rewind()
        self._close_stream()

    # Fetching.

    def sought(self) -> None:
        self._fetching, self._consumer_paused = True, False

    def fetch_interrupted(self) -> None:
        """The consumer may have dropped records, so what it delivers next proves nothing."""
        self._fetching = False

    def delivered(self, delivery: Delivery, room: int) -> None:
        if not self._fetching:
            return
        if delivery.first < self._fetch_offset:  # the log was truncated, or the topic replaced
            self.rewind()
        elif self._buffer and self._buffer.size + delivery.size > room:
            self._fetching = False
        else:
            for start, end in ((self._fetch_offset, delivery.first), *delivery.gaps):
                self._check_gap(start, end, delivery.log_start)
            self._buffer.append(delivery)
            self._fetch_offset = delivery.end

    def passed_markers(self, position: int, log_start: int) -> None:
        """Transaction markers are never delivered, yet they must not count as lag for ever."""
        if self.hungry and position > self._fetch_offset:
            self._check_gap(self._fetch_offset, position, log_start)
            self._next_offset = self._fetch_offset = position

    def probed(self, log_start: int, stable_end: int, end: int, at_ms: int, stood_at: int) -> None:
        """The log's watermarks at a time when the next offset was `stood_at`."""
        self._log_end = end
        # The oldest end stays, or a relay that is always a little behind would reach none.
        self._ends = [*self._ends[:1], (end, at_ms)]
        self._reach_ends()
        # A busy producer always has a transaction open, but not the same one twice.
        if stable_end >= end:
            self._stable_end = self._open_since = None
        elif self._stable_end is not None and self._stable_end[0] == stable_end:
            self._open_since = self._stable_end[1]
        else:
            self._stable_end, self._open_since = (stable_end, at_ms), None
        # A partition that is moving may still have the deleted records in its fetch queue.
        still = self._committed == self._next_offset == stood_at and not self._buffer
        if self._recovered and still and log_start > stood_at:
            self._skip_lost(log_start)

    # Judging.

    def judged(self, records: int, next_offset: int) -> int:
        """The first records of the buffer are in a transaction. Returns their size."""
        self._next_offset = next_offset
        if not self._buffer:  # a halt has dropped it
            self._fetch_offset = next_offset
            return 0
        return self._buffer.take(records)

    def pause(self, reason: HoldReason, why: str) -> None:
        self._hold, self._why = reason, why
        if reason not in BRIEF_PAUSES:
            self._drop_buffer()

    def review(self, outage: str, output: tuple[HoldReason, str] | None, registry: str) -> None:
        """Pauses or runs, given what stands in the way outside the partition."""
        idle = self.pipeline.idle
        if self._recovered and idle:
            self.pause(idle, _IDLE[idle])
        elif self._halted is not None:
            return
        elif outage:
            self.pause("broker", outage)
        elif self._hanging:  # an attempt to heal rewinds, which must not put off the page
            self._hold, self._why = "transaction", self._hanging
        elif not self._recovered:
            self._hold = "start" if self._hold == "start" else "starting"
        elif output is not None:
            self.pause(*output)
        elif self._stream is not None and not self._stream.ready():
            self.pause("rebuild", self._stream.why)
        elif self._earlier is not None and self._earlier.awaited():
            self.pause("rebuild", self._earlier.why)
        elif self._order is not None and self._order.awaited():
            self.pause("rebuild", self._order.why)
        elif registry:
            self.pause("registry", registry)
        elif (
            self._stream is not None
            and (late := self._stream.overdue())
            and not self._guard.skips(self._next_offset)
        ):
            self.pause("parent", late)
        else:
            self._hold, self._why = None, ""

    def halt(self, halted: Halted) -> None:
        stored = self._stored_halt
        if stored is not None and stored.offset == halted.offset:
            halted = halted.model_copy(update={"since": stored.since})
        self._halted = halted
        reason: HoldReason = "breaker" if halted.rule == BREAKER_RULE else "halt"
        self.pause(reason, f"offset {halted.offset} breaks {halted.rule}")

    def ordered(self, resume: Resume | None) -> None:
        self._guard.obey(resume)
        if self._halted is not None and self._guard.excuses(self._halted.offset):
            self._halted = None

    def halt_missing(self) -> None:
        """The halts topic seems to lack the halt, without which `enforcer resume` cannot end it.

        It may only be late in coming back, so it must still be deleted when it ends.
        """
        self._halt_missing = True

    # Committing.

    def needs_commit(self, now_ms: int) -> bool:
        """Whether it has something to store, though it may have judged no record."""
        if not self._recovered:
            return False
        commit = self.prepare(now_ms, quiet=True)
        stale = now_ms - self._committed_ms >= REFRESH_OFFSET_MS
        moved = commit.offset != self._committed
        queued = self._order is not None and self._order.queues.changed
        return stale or moved or queued or commit.halt_changed or commit.progress is not None

    def prepare(self, now_ms: int, *, quiet: bool) -> Commit:
        """What to store. The progress entry holds the offset only while no record is judged."""
        progress, offset = self._progress, self._next_offset
        wanted = offset if quiet else None
        if progress is not None and (progress.offset != wanted or not self._progress_stored):
            progress = progress.model_copy(update={"offset": wanted})
        else:
            progress = None
        halted, stored = self._halted, self._stored_halt
        if halted is not None:
            changed = halted != stored or self._halt_missing
        else:  # after `resume`, the stored halt stands until the partition has really moved on
            changed = stored is not None and stored.offset != offset
        return Commit(offset, now_ms, progress, changed and self._recovered, halted)

    def committed(self, commit: Commit) -> None:
        self._committed_ms = commit.at_ms
        if commit.progress is not None:
            self._progress, self._progress_stored = commit.progress, True
        if commit.halt_changed:
            self._stored_halt, self._halt_missing = commit.halt, False
        self._settle(commit.offset)

    def aborted(self, receipt: Any, *, isolate: bool) -> None:
        """The transaction may have committed even so. The stable offset will tell."""
        self._in_doubt = (self._next_offset, receipt)
        if isolate:
            self.isolate(self._next_offset)
        self.rewind()

    def isolate(self, until_offset: int) -> None:
        # An observer writes no output that could have failed.
        if not self.pipeline.observing:
            self._isolated_until = max(self._isolated_until, until_offset)

    def share_isolation(self, contract_isolated: bool) -> None:
        """Call it only while the partition is in no transaction."""
        self._contract_isolated = contract_isolated

    def refused(self, offset: int, refusal: Refusal) -> None:
        self._refused[offset] = refusal

    def dead_letter_refused(self, offset: int) -> bool:
        """Returns whether a smaller letter is left to try."""
        self._shrinks[offset] = min(self.shrinks(offset) + 1, MOST_SHRINKS)
        return self._shrinks[offset] < MOST_SHRINKS

    def _settle(self, offset: int) -> None:
        self._committed = offset
        self._guard.commit()
        if self._stream is not None:
            self._stream.commit()
        if self._refused or self._shrinks:
            self._refused = {at: why for at, why in self._refused.items() if at >= offset}
            self._shrinks = {at: count for at, count in self._shrinks.items() if at >= offset}
        self._reach_ends()

    def _reach_ends(self) -> None:
        while self._ends and self._ends[0][0] <= self._committed:
            self._through = self._ends.pop(0)[1]

    def _check_gap(self, start: int, end: int, log_start: int) -> None:
        if start < min(end, log_start):
            self._reports.append(ReportLoss(start, min(end, log_start)))

    def _skip_lost(self, log_start: int) -> None:
        self._reports.append(ReportLoss(self._next_offset, log_start))
        self._next_offset, self._halted = log_start, None
        self._drop_buffer()

    def _drop_buffer(self) -> None:
        self._buffer, self._fetch_offset, self._fetching = Buffer(), self._next_offset, False

    def _close_stream(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None
