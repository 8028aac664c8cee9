"""The messages that are owed, and when each may next be tried.

A notice is stored in the transaction that records its breach, is sent only after that commits,
and is deleted only after it is delivered. So a crash can repeat a message but never lose one.

A ticket must not repeat, and Jira has no idempotency key. So `ticket_asked_at` is stored before
Jira is asked, and whoever finds it set without a ticket searches instead of asking again.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from enforcer.backoff import Backoff
from enforcer.contract.contract import Contract
from enforcer.journal.ledger import (
    DAY_MS,
    MINUTE_MS,
    NOTICES,
    SEVERITIES,
    Breach,
    ChannelKind,
    Notice,
)
from enforcer.monitor.breaches.lifecycle import BreachChange, Breaches
from enforcer.monitor.breaches.scrubbing import scrub
from enforcer.monitor.breaches.signals import Signal
from enforcer.monitor.delivery.routing import recipients
from enforcer.text.phrases import listing

MAX_NOTICES = 10_000
GIVE_UP_MS = 3 * DAY_MS
FAILING_MS = 10 * MINUTE_MS  # after which the platform team is told
MAX_BACKOFF_MS = 5 * MINUTE_MS
INDEXING_MS = 5 * MINUTE_MS  # Jira's search may lag its writes by minutes
# A monitor that stalled for longer may have been replaced by one that will open the ticket.
TICKET_PERMIT_MS = MINUTE_MS
SPACING_MS: dict[ChannelKind, int] = {"slack": 1000}

Address: TypeAlias = tuple[str, ChannelKind, int]


@dataclass(frozen=True)
class PendingNotice:
    notice: Notice
    task: Literal["send", "create_ticket", "find_ticket"] = "send"
    ticket: str | None = None
    asked_at: int = 0


@dataclass(frozen=True)
class SendResult:
    error: str | None = None  # never holds an address or a secret
    ticket: str | None = None
    retry_after_ms: int = 0
    maybe_arrived: bool = False
    channel_works: bool = False  # it refused this message, and may take others


def _backoff() -> Backoff:
    return Backoff(1000, MAX_BACKOFF_MS)


@dataclass
class _Queue:
    """One channel. It carries one message at a time, and a breach's messages in order."""

    notices: dict[str, Notice] = field(default_factory=dict)
    retry: Backoff = field(default_factory=_backoff)
    busy: bool = False
    error: str | None = None
    failed: set[str] = field(default_factory=set)  # notices tried since the channel last worked


class Outbox:
    def __init__(self, saved: Mapping[str, bytes]) -> None:
        self.dropped = 0
        self._queues: dict[Address, _Queue] = {}
        self._retries: dict[str, Backoff] = {}
        self._unsaved: dict[str, Notice | None] = {}
        self._may_create: set[str] = set()
        self._sequence = 0
        notices = [Notice.decode(saved[key]) for key in saved if key.startswith(NOTICES)]
        for notice in sorted(notices, key=lambda notice: notice.sequence):
            self._queue_of(notice).notices[notice.id] = notice
            self._sequence = notice.sequence

    def __len__(self) -> int:
        return sum(len(queue.notices) for queue in self._queues.values())

    @property
    def unsaved(self) -> bool:
        return bool(self._unsaved)

    def breach_ids(self) -> set[str]:
        return {n.breach.id for queue in self._queues.values() for n in queue.notices.values()}

    def post(self, change: BreachChange, breaches: Breaches, now: int) -> None:
        breach = change.breach
        for team, role, channel, nth in recipients(change, breaches.directory):
            self._sequence += 1
            identity = f"{breach.id}/{change.what}/{now}/{self._sequence}"
            notice = Notice(
                id=hashlib.sha256(identity.encode()).hexdigest()[:24],
                at=now,
                sequence=self._sequence,
                what=change.what,
                breach=breach,
                was=change.was,
                team=team,
                role=role,
                channel=channel,
                nth=nth,
            )
            queue = self._queue_of(notice)
            if change.what != "firing":
                self._unsaved[notice.id] = queue.notices[notice.id] = notice
            elif all(waiting.breach.id != breach.id for waiting in queue.notices.values()):
                queue.notices[notice.id] = notice
        if len(self) > MAX_NOTICES:
            longest = max(self._queues.values(), key=lambda queue: len(queue.notices))
            for notice in list(longest.notices.values())[: len(self) - MAX_NOTICES]:
                self._drop(notice)

    def scrub(self, contracts: Mapping[str, Contract]) -> None:
        """Withholds from the waiting notices what has been marked pii since they were posted."""
        for queue in self._queues.values():
            for notice in queue.notices.values():
                breach = notice.breach.model_copy()  # the notices of one change share theirs
                if scrub(breach, contracts.get(breach.contract)):
                    queue.notices[notice.id] = clean = notice.model_copy(update={"breach": breach})
                    if notice.what != "firing":
                        self._unsaved[notice.id] = clean

    def changes(self) -> dict[str, Notice | None]:
        """The caller stores these before it asks for deliveries again."""
        unsaved, self._unsaved = self._unsaved, {}
        return {NOTICES + notice_id: notice for notice_id, notice in unsaved.items()}

    def deliveries(self, breaches: Breaches, now: int) -> Iterator[PendingNotice]:
        """What may start now. Each must be answered with `settle`."""
        for queue in self._queues.values():
            if queue.busy or not queue.retry.due(now):
                continue
            notice = self._next_in(queue, now)
            if notice is None:
                continue
            delivery: PendingNotice | None = PendingNotice(notice)
            if notice.channel == "jira":
                delivery = self._ticket_delivery(notice, breaches, now)
            if delivery is not None:
                queue.busy = True
                yield delivery

    def settle(
        self, delivery: PendingNotice, outcome: SendResult, breaches: Breaches, now: int
    ) -> None:
        notice, queue = delivery.notice, self._queue_of(delivery.notice)
        queue.busy, queue.error = False, outcome.error
        if outcome.error is None or outcome.channel_works:
            queue.retry.reset()
            queue.retry.retry_at = now + SPACING_MS.get(notice.channel, 0)
            queue.failed.clear()
        else:
            queue.retry.failed(now)
            queue.failed.add(notice.id)
        queue.retry.retry_at = max(queue.retry.retry_at, now + outcome.retry_after_ms)
        if notice.id not in queue.notices:
            queue.failed.discard(notice.id)
            return
        done = outcome.error is None
        breach = breaches.by_id.get(notice.breach.id)
        if delivery.task != "send" and breach is not None and breach.team == notice.team:
            self._note_ticket(delivery, outcome, breach, now)
            breaches.touch(breach)
            if done and delivery.task == "find_ticket":
                if outcome.ticket is None:
                    self._retries.setdefault(notice.id, _backoff()).failed(now)
                done = outcome.ticket is not None and notice.what in ("opened", "reassigned")
        if done or notice.what == "firing":
            self._remove(notice)
        elif now - notice.at >= GIVE_UP_MS:
            self._drop(notice)
        elif outcome.channel_works:
            self._retries.setdefault(notice.id, _backoff()).failed(now)

    def withdraw(self, delivery: PendingNotice) -> None:
        self._queue_of(delivery.notice).busy = False
        self._drop(delivery.notice)

    def failing(self, now: int, *, already_open: bool) -> Iterator[Signal]:
        stuck = {
            f"{channel} of {team}": queue.error or "waiting to retry"
            for (team, channel, _), queue in self._queues.items()
            # After a takeover a queue has no error until it has been tried again.
            if (queue.error or already_open)
            and any(now - notice.at >= FAILING_MS for notice in queue.notices.values())
        }
        if stuck:
            observed = listing(f"{name}: {error}" for name, error in sorted(stuck.items()))
            expected = "every channel takes its messages"
            yield Signal("", "outage.delivery", "outage", "alert", expected, observed, now)

    def _queue_of(self, notice: Notice) -> _Queue:
        return self._queues.setdefault((notice.team, notice.channel, notice.nth), _Queue())

    def _next_in(self, queue: _Queue, now: int) -> Notice | None:
        """The most severe of the notices that are first in line for their breach.

        While a channel fails they take turns, since the fault may lie with one message alone.
        """
        firsts: dict[str, Notice] = {}
        for notice in queue.notices.values():
            firsts.setdefault(notice.breach.id, notice)
        ready = [
            notice
            for notice in firsts.values()
            if notice.id not in self._unsaved
            and ((retry := self._retries.get(notice.id)) is None or retry.due(now))
        ]
        if all(notice.id in queue.failed for notice in ready if notice.what != "firing"):
            queue.failed.difference_update(notice.id for notice in ready)
        return max((n for n in ready if n.id not in queue.failed), key=_urgency, default=None)

    def _ticket_delivery(
        self, notice: Notice, breaches: Breaches, now: int
    ) -> PendingNotice | None:
        breach = breaches.by_id[notice.breach.id]
        if breach.team != notice.team:
            # A former owner is told in the ticket that it has, and gets no new one.
            if notice.breach.ticket is not None:
                return PendingNotice(notice, ticket=notice.breach.ticket)
            self._remove(notice)
            return None
        if breach.ticket is not None:
            return PendingNotice(notice, ticket=breach.ticket)
        # A mark that we have not acted on is renewed if it grew old while it waited its turn.
        if breach.ticket_asked_at is None or (
            notice.id in self._may_create and now - breach.ticket_asked_at > TICKET_PERMIT_MS // 2
        ):
            breach.ticket_asked_at = now
            breaches.touch(breach)
            self._may_create.add(notice.id)
            self._unsaved[notice.id] = notice  # holds it back until the mark is stored
            return None
        if notice.id in self._may_create:
            self._may_create.remove(notice.id)
            return PendingNotice(notice, "create_ticket", asked_at=breach.ticket_asked_at)
        return PendingNotice(notice, "find_ticket", asked_at=breach.ticket_asked_at)

    @staticmethod
    def _note_ticket(
        delivery: PendingNotice, outcome: SendResult, breach: Breach, now: int
    ) -> None:
        if outcome.ticket is not None:
            breach.ticket = outcome.ticket
        elif delivery.task == "create_ticket":
            if not outcome.maybe_arrived:
                breach.ticket_asked_at = None
        elif outcome.error is None and now - delivery.asked_at >= INDEXING_MS:
            breach.ticket_asked_at = None

    def _drop(self, notice: Notice) -> None:
        self.dropped += notice.what != "firing"
        self._remove(notice)

    def _remove(self, notice: Notice) -> None:
        queue = self._queue_of(notice)
        del queue.notices[notice.id]
        queue.failed.discard(notice.id)
        self._retries.pop(notice.id, None)
        self._may_create.discard(notice.id)
        if notice.what != "firing":
            self._unsaved[notice.id] = None


def _urgency(notice: Notice) -> tuple[bool, int]:
    return notice.what != "firing", SEVERITIES.index(notice.breach.severity)
