"""`min_per_hour` and `invariants`: a count, sum or mean over a sliding window has bounds.

These bounds are the contract's own numbers, so they are applied to the letter wherever every
record was read. An estimate must lie beyond its bound by more than its sampling error.
"""

import math
from abc import abstractmethod
from typing import Literal

from pydantic import Field

from enforcer.journal import samples
from enforcer.journal.samples import MINUTE, Sums, add_sums
from enforcer.monitor.drift.check import Arrival, DriftCheck, Setting, State, show_number, show_span
from enforcer.monitor.drift.memory import CheckMemory
from enforcer.monitor.drift.timeline import AFTERMATH

SLOTS_PER_WINDOW = 24
MAX_SLOTS = 144
SIGMAS = 4.0
# A count or sum is not found too low while more of its window than this went unseen.
MOST_UNSEEN = 0.05
# A value that hovers at its bound is one incident, not one every few minutes.
CALM_SLOTS_TO_CLEAR = 3
ROUNDING = 1e-9
COUNTED = "counted"


class WindowMemory(CheckMemory):
    slots: dict[int, Sums] = Field(default_factory=dict)
    judged: int = 0  # the slot after the last window judged
    calm_slots: int = 0
    blurred_until: int = 0  # a slot; before it, figures may lie in the wrong one
    latest: str = ""


class Windowed(DriftCheck[WindowMemory]):
    def __init__(self, setting: Setting, rule: str, path: str, window_ms: int) -> None:
        minutes = max(round(window_ms / MINUTE), 1)
        widest = max(minutes // SLOTS_PER_WINDOW, 1)
        self._slot_minutes = next(
            (size for size in range(widest, widest // 4, -1) if minutes % size == 0), widest
        )
        self._slots = minutes // self._slot_minutes
        self._window = show_span(minutes * MINUTE)
        super().__init__(setting, rule, path, WindowMemory, f"{path} by {self._slot_minutes}m")

    def count(self, arrival: Arrival) -> None:
        self._add(arrival.minute, {COUNTED: arrival.records})

    def look(self, now_ms: int) -> None:
        minute, memory = self._timeline.settled_minute, self.memory
        if minute is None or minute // self._slot_minutes <= memory.judged:
            return
        memory.judged = end = minute // self._slot_minutes
        start = end - self._slots
        memory.slots = {slot: sums for slot, sums in memory.slots.items() if slot >= start}
        self._changed()
        slot_ms = self._slot_minutes * MINUTE
        if start < memory.blurred_until or start * slot_ms < self._timeline.began(self.identity):
            return
        sums: Sums = {}
        for slot, more in memory.slots.items():
            if slot < end:
                add_sums(sums, more)
        unseen = self._timeline.unseen(start * slot_ms, end * slot_ms, AFTERMATH)
        self._judge(start * slot_ms, sums, unseen / (self._slots * slot_ms))

    def calm(self) -> tuple[State, str]:
        if self.memory.latest:
            return "ok", self.memory.latest
        return "learning", f"waiting for a full window of {self._window}"

    @abstractmethod
    def _judge(self, start_ms: int, sums: Sums, unseen: float) -> None: ...

    def _conclude(self, broken: bool, start_ms: int, observed: str, count: float) -> None:
        memory = self.memory
        memory.latest = observed
        memory.calm_slots = 0 if broken else min(memory.calm_slots + 1, CALM_SLOTS_TO_CLEAR)
        if broken:
            self._raise(start_ms, self.promise, observed, count)
        elif memory.calm_slots >= CALM_SLOTS_TO_CLEAR:
            self._clear()

    def _add(self, minute: int, sums: Sums) -> None:
        slots = self.memory.slots
        add_sums(slots.setdefault(minute // self._slot_minutes, {}), sums)
        if len(slots) > MAX_SLOTS:
            # The horizon is stuck on one partition while the others flow.
            oldest = min(slots)
            del slots[oldest]
            self.memory.blurred_until = max(self.memory.blurred_until, oldest + 1)
        self._changed()


class Floor(Windowed):
    def __init__(self, setting: Setting, per_hour: float) -> None:
        super().__init__(setting, "service.min_per_hour", "", 60 * MINUTE)
        self._floor = per_hour
        self.promise = f"at least {show_number(per_hour)} records an hour"

    def _judge(self, start_ms: int, sums: Sums, unseen: float) -> None:
        if unseen <= MOST_UNSEEN:
            seen = sums.get(COUNTED, 0)
            broken = seen < self._floor * (1 - unseen)
            self._conclude(broken, start_ms, f"{seen:,.0f} records in an hour", seen)


class InvariantCheck(Windowed):
    kind = "semantic"

    def __init__(
        self,
        setting: Setting,
        name: str,
        statistic: Literal["sum", "mean"],
        path: str,
        window_ms: int,
        bounds: tuple[float | None, float | None],
    ) -> None:
        super().__init__(setting, f"service.invariants.{name}", path, window_ms)
        self.measure = samples.total_measure(path)
        self._statistic = statistic
        self._least, self._most = bounds
        given = zip(("at least", "at most"), bounds, strict=True)
        limits = [f"{word} {show_number(bound)}" for word, bound in given if bound is not None]
        self.promise = f"a {statistic} of {' and '.join(limits)} over {self._window}"

    def observe(self, first: int, last: int, sums: Sums) -> None:
        if last - first > self._slot_minutes:
            blurred = last // self._slot_minutes + 1
            self.memory.blurred_until = max(self.memory.blurred_until, blurred)
        self._add(first, sums)

    def _judge(self, start_ms: int, sums: Sums, unseen: float) -> None:
        estimate = (
            self._sum(start_ms, sums, unseen) if self._statistic == "sum" else self._mean(sums)
        )
        if estimate is None:
            return
        value, margin = estimate
        broken = (self._least is not None and value + margin < self._least) or (
            self._most is not None and value - margin > self._most
        )
        observed = f"a {self._statistic} of {show_number(value)}"
        if sums.get(samples.ERROR_CC):
            observed += f" (sampled, give or take {show_number(margin)})"
        observed += f" over {self._window}"
        self._conclude(broken, start_ms, observed, sums.get(samples.RECORDS, 0))

    def _sum(self, start_ms: int, sums: Sums, unseen: float) -> tuple[float, float] | None:
        records, counted = sums.get(samples.RECORDS, 0.0), sums.get(COUNTED, 0.0)
        # What producers buffered before the window began may arrive within it.
        if self._timeline.unseen(start_ms, start_ms + 1, AFTERMATH) or (counted and not records):
            return None
        magnitude = sums.get(samples.MAGNITUDE, 0.0)
        # A relay that dies takes its last few seconds of figures with it, but not its counts,
        # and one that is unsure of a commit sends them twice.
        missing = abs(counted / records - 1) if records else 0.0
        margin = SIGMAS * math.sqrt(sums.get(samples.ERROR_XX, 0.0))
        margin += magnitude * (missing + unseen + ROUNDING)
        total = sums.get(samples.TOTAL, 0.0)
        if unseen > MOST_UNSEEN and (self._most is None or total - margin <= self._most):
            return None
        return total, margin

    def _mean(self, sums: Sums) -> tuple[float, float] | None:
        if not (count := sums.get(samples.COUNT)):
            return None
        mean = sums[samples.TOTAL] / count
        variance = (
            sums[samples.ERROR_XX]
            - 2 * mean * sums[samples.ERROR_XC]
            + mean * mean * sums[samples.ERROR_CC]
        )
        error = SIGMAS * math.sqrt(max(variance, 0.0)) + sums[samples.MAGNITUDE] * ROUNDING
        return mean, error / count
