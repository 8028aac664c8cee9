"""Halts a partition rather than divert most of it. Time is the records', as in every rule."""

from datetime import timedelta
from decimal import Decimal

from enforcer.clock import milliseconds
from enforcer.rules.stream.time import StreamTime

SLICES = 10


class CircuitBreaker:
    """Takes Kafka's timestamps as they are, with -1 for none."""

    def __init__(self, share: Decimal, window: timedelta, min_records: int) -> None:
        self.window_ms = milliseconds(window)
        self.share = share
        self._min_records = min_records
        self._slice_ms = max(self.window_ms // SLICES, 1)
        self._time = StreamTime()
        # Records and quarantined records, by slice of the window.
        self._slices: dict[int, tuple[int, int]] = {}
        self._committed: dict[int, tuple[int, int]] = {}

    @property
    def time(self) -> int:
        """The partition's time, which one wrong timestamp cannot move."""
        return int(self._time.latest)

    def count(self, timestamp: int, now_ms: int, records: int, quarantined: int = 0) -> None:
        own, before = self._slice_of(timestamp, now_ms), self.time // self._slice_ms
        for _ in range(min(records, 2)):
            self._time.advance(timestamp if timestamp >= 0 else None, now_ms)
        if (newest := self.time // self._slice_ms) > before:
            self._slices = {n: c for n, c in self._slices.items() if n > newest - SLICES}
        if own not in self._slices and len(self._slices) >= 2 * SLICES:  # scattered timestamps
            own = newest
        seen, bad = self._slices.get(own, (0, 0))
        self._slices[own] = (seen + records, bad + quarantined)

    def excess(self, timestamp: int, now_ms: int) -> tuple[int, int] | None:
        """Quarantined and all records in the window, if one more quarantined is too many."""
        oldest = self._slice_of(timestamp, now_ms) - SLICES
        window = [counts for number, counts in self._slices.items() if number > oldest]
        records = 1 + sum(seen for seen, _ in window)
        quarantined = 1 + sum(bad for _, bad in window)
        tripped = records >= self._min_records and quarantined > self.share * records
        return (quarantined, records) if tripped else None

    def commit(self) -> None:
        self._committed = dict(self._slices)
        self._time.commit()

    def rollback(self) -> None:
        self._slices = dict(self._committed)
        self._time.rollback()

    def _slice_of(self, timestamp: int, now_ms: int) -> int:
        # A late record counts in the newest slice, so that no timestamp can hide it.
        own = self._time.time_of(timestamp if timestamp >= 0 else None, now_ms)
        return max(own, self.time) // self._slice_ms
