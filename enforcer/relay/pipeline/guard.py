"""Decides whether a bad record halts its partition: by its rule, or by the contract's breaker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from enforcer.journal.events import Halted
from enforcer.journal.halts import Resume
from enforcer.journal.ledger import PLATFORM_RULES
from enforcer.judge.verdict import Ruling
from enforcer.kafka.record import record_time
from enforcer.relay.pipeline.breaker import CircuitBreaker

if TYPE_CHECKING:
    from enforcer.relay.pipeline.pipeline import Pipeline

BREAKER_RULE = "breaker"


def _producers_fault(ruling: Ruling) -> str | None:
    """The first rule that stops the record and for which its producer answers."""
    for violation in ruling.violations:
        if violation.action != "warn" and violation.rule not in PLATFORM_RULES:
            return violation.rule
    return None


class Guard:
    """Each partition has one, which commits and rolls back with the partition's offset."""

    def __init__(self, pipeline: Pipeline) -> None:
        limits = pipeline.contract.spec.service.breaker
        self._observing = pipeline.observing
        self._breaker: CircuitBreaker | None = None
        if limits is not None and not pipeline.observing:
            self._breaker = CircuitBreaker(limits.violations, limits.window, limits.min_records)
        self._order: Resume | None = None
        self._skip: Resume | None = None
        self._resumed_at: int | None = None  # the partition's time once it was past the order

    @property
    def has_breaker(self) -> bool:
        return self._breaker is not None

    def obey(self, order: Resume | None) -> None:
        self._skip = order if order is not None and order.skip else None
        if self._skip and not self._skip.also_resumes:
            order = None
        if order != self._order:
            self._order, self._resumed_at = order, None

    def skips(self, offset: int) -> bool:
        """Whether the record is to be set aside rather than wait."""
        order = self._skip
        return order is not None and order.halt_offset <= offset < order.until_offset

    def excuses(self, offset: int) -> bool:
        order = self._order
        return order is not None and order.halt_offset <= offset < order.until_offset

    def forwarded(self, offset: int, timestamp: int, now_ms: int, records: int) -> None:
        """Counts records of about one time, the last of them at `offset`."""
        if self._breaker is not None:
            self._suspended(self._breaker, offset, timestamp, now_ms)
            self._breaker.count(timestamp, now_ms, records)

    def halts(self, ruling: Ruling, offset: int, timestamp: int, now_ms: int) -> Halted | None:
        """None lets the record be quarantined, and counts it."""
        if self._observing or self.excuses(offset):
            return None
        breaker = self._breaker
        if ruling.action == "halt":
            cause = next(v for v in ruling.violations if v.action == "halt")
            rule, path, expected, observed = cause.rule, cause.path, cause.expected, cause.observed
        elif breaker is None or (last := _producers_fault(ruling)) is None:
            return None
        elif self._suspended(breaker, offset, timestamp, now_ms):
            breaker.count(timestamp, now_ms, 1)
            return None
        elif (excess := breaker.excess(timestamp, now_ms)) is None:
            breaker.count(timestamp, now_ms, 1, 1)
            return None
        else:
            rule, path = BREAKER_RULE, ""
            expected = f"at most {float(breaker.share * 100):g}% quarantined"
            observed = f"{excess[0]} of {excess[1]} records, the last for {last}"
        return Halted(
            rule=rule,
            offset=offset,
            timestamp=record_time(timestamp, now_ms),
            since=now_ms,
            path=path,
            expected=expected,
            observed=observed,
        )

    def commit(self) -> None:
        if self._breaker is not None:
            self._breaker.commit()

    def rollback(self) -> None:
        if self._breaker is not None:
            self._breaker.rollback()

    def _suspended(self, breaker: CircuitBreaker, offset: int, timestamp: int, now_ms: int) -> bool:
        """An order suspends the breaker for one window: the clock's, or sooner the records'."""
        order = self._order
        if order is None or now_ms >= order.at + breaker.window_ms:
            return False
        if self._resumed_at is None and offset >= order.until_offset:
            self._resumed_at = max(record_time(timestamp, now_ms), breaker.time)
        return self._resumed_at is None or breaker.time < self._resumed_at + breaker.window_ms
