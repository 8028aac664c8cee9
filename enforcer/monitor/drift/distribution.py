"""`distribution`: a field's recent mix against what is usual at this time of day.

Records join the baseline only when they leave the longest window without having raised the alarm,
so a fault is never learned as normal. A new minor or major version accepts a shift.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from enforcer.journal.samples import (
    MINUTE,
    WEIGHT,
    Sums,
    add_sums,
    keep_commonest,
    mix_measure,
    sample_size,
)
from enforcer.monitor.drift import mixes
from enforcer.monitor.drift.baseline import (
    DAYS_TO_LEARN,
    MAX_BINS,
    RECORDS_TO_LEARN,
    Baseline,
    season_of,
)
from enforcer.monitor.drift.check import DriftCheck, Setting, State
from enforcer.monitor.drift.memory import Cell, CheckMemory
from enforcer.monitor.drift.mixes import Shift

CELL_MINUTES = 5
CELL_RECORDS = 25
WINDOW_CELLS = (1, 2, 4, 6, 9, 13, 18, 24)
CELLS_WHILE_LEARNING = 6
SHORTEST_WINDOW_MINUTES = 15
FEWEST_RECORDS = 12
ENOUGH_RECORDS = 2_000
LOOK_EVERY_MS = 30_000

SIGMAS = 4.6
# In Cohen's h. A share that goes from 10% to 20% moves by 0.28.
SMALLEST_SHIFT = 0.1
SMALLEST_DIFFERENCE = 0.03
WOBBLE_MARGIN = 1.5
# Before the rhythm of the week is known, only a change of unit is certain.
GROSS_SHIFT = 1.0
GROSS_RATIO = 10


class MixMemory(CheckMemory):
    cells: list[Cell] = Field(default_factory=list)  # oldest first
    feature: str = ""  # the one that raised the alarm
    shift: float = 0.0
    records: float = 0.0  # since the alarm's onset


class Window(NamedTuple):
    start: int  # the index of its first cell
    observed: Sums
    expected: Sums
    error: float
    shifts: list[Shift]

    def largest(self) -> Shift | None:
        telling = (s for s in self.shifts if abs(s.observed - s.expected) >= SMALLEST_DIFFERENCE)
        return max(telling, default=None)


class Distribution(DriftCheck[MixMemory]):
    kind = "semantic"

    def __init__(self, setting: Setting, path: str, numeric: bool, version: str) -> None:
        rule, basis = f"{path}:distribution", "sizes" if numeric else "categories"
        super().__init__(setting, rule, path, MixMemory, basis)
        self.measure = mix_measure(path)
        self._numeric = numeric
        self.promise = f"the {'amounts' if numeric else 'mix'} usual at that time of day"
        self._baseline = setting.store.open(f"{rule}/baseline", Baseline, basis)
        self._news = True
        self._looked_at = 0
        self._follow_version(".".join(version.split(".")[:2]))

    def observe(self, first: int, last: int, sums: Sums) -> None:
        if self._numeric and not all(_is_size_class(name) for name in sums):
            return  # from a relay whose version of the contract gives the field another type
        cells = self.memory.cells
        if not cells or (
            last >= cells[-1].first + CELL_MINUTES and sample_size(cells[-1].sums) >= CELL_RECORDS
        ):
            cells.append(Cell(first=first, last=last))
            self._retire_cells()
        cell = cells[-1]
        cell.last = max(cell.last, last)
        add_sums(cell.sums, sums)
        if len(cell.sums) > 2 * MAX_BINS:
            keep_commonest(cell.sums, MAX_BINS)
        if self.memory.alarm:
            self.memory.records += sums[WEIGHT]
        self._news = True
        self._changed()

    def look(self, now_ms: int) -> None:
        if not self._news or 0 <= now_ms - self._looked_at < LOOK_EVERY_MS:
            return
        self._news, self._looked_at = False, now_ms
        if self._baseline.records < RECORDS_TO_LEARN:
            return
        tolerance = max(SMALLEST_SHIFT, WOBBLE_MARGIN * self._baseline.usual_wobble())
        best: tuple[float, Window, Shift] | None = None
        wobble = 0.0
        for window in self._windows():
            shift = window.largest()
            excess = shift.size - SIGMAS * window.error if shift else 0.0
            wobble = max(wobble, excess)
            if shift and excess > tolerance and self._is_certain(window, excess):
                if best is None or excess > best[0]:
                    best = excess, window, shift
            elif best is None and self.memory.alarm and self._has_recovered(window):
                del self.memory.cells[: window.start]
                self._clear()
                return
        if best:
            self._report(*best[1:])
        elif not self.memory.alarm and self._baseline.days >= 1:
            self._baseline.note_wobble(self.memory.cells[-1].last, wobble)

    def calm(self) -> tuple[State, str]:
        baseline = self._baseline
        if baseline.ready:
            return "ok", f"as usual, by a baseline of {baseline.days} days"
        if baseline.records < RECORDS_TO_LEARN:
            return "learning", f"{baseline.records:.0f} of {RECORDS_TO_LEARN} records learned"
        early = "; a tenfold jump is already caught" if self._numeric else ""
        return "learning", f"{baseline.days} of {DAYS_TO_LEARN} days seen{early}"

    def _follow_version(self, version: str) -> None:
        if version == self._baseline.version:
            return
        self._baseline.version = version
        self._store.touch(self._baseline)
        if self.memory.alarm:
            self._baseline.forget()
            self.memory.cells.clear()
            self._clear()

    def _retire_cells(self) -> None:
        cells, baseline = self.memory.cells, self._baseline
        while len(cells) > (WINDOW_CELLS[-1] if baseline.ready else CELLS_WHILE_LEARNING):
            cell, before = cells.pop(0), baseline.last
            if not self.memory.alarm:
                baseline.learn(cell)
                # It is large, and losing an hour of it does no harm.
                if baseline.last // 60 != before // 60 or not baseline.ready:
                    self._store.touch(baseline)

    def _windows(self) -> Iterator[Window]:
        """Shortest first."""
        cells = self.memory.cells
        observed: Sums = {}
        seasons: dict[int, float] = {}
        for length, cell in enumerate(reversed(cells), 1):
            add_sums(observed, cell.sums)
            season = season_of(cell)
            seasons[season] = seasons.get(season, 0.0) + cell.sums[WEIGHT]
            start, size = len(cells) - length, sample_size(observed)
            long_enough = cells[-1].last - cell.first >= SHORTEST_WINDOW_MINUTES - 1
            if size >= FEWEST_RECORDS and long_enough and (length in WINDOW_CELLS or not start):
                expected, variance = self._baseline.expect(seasons)
                shifts = list(mixes.shifts(expected, observed, self._numeric))
                yield Window(
                    start, dict(observed), expected, math.sqrt(1 / size + variance), shifts
                )
                if size >= ENOUGH_RECORDS:
                    return

    def _is_certain(self, window: Window, excess: float) -> bool:
        if self._baseline.ready:
            return True
        if not self._numeric or excess < GROSS_SHIFT:
            return False
        medians = [abs(mixes.median_of(sums)) for sums in (window.expected, window.observed)]
        return max(medians) >= GROSS_RATIO * min(medians) > 0

    def _has_recovered(self, window: Window) -> bool:
        """Whether the feature that raised the alarm is clearly nearer to usual than to that."""
        size = mixes.size_at(window.shifts, self.memory.feature, self._numeric)
        was = self.memory.shift
        exhausted = window.start == 0 or sample_size(window.observed) >= ENOUGH_RECORDS
        return size < was / 3 and (exhausted or was - size > SIGMAS * window.error)

    def _report(self, window: Window, shift: Shift) -> None:
        memory = self.memory
        if not memory.alarm:
            memory.records = window.observed[WEIGHT]
        memory.feature, memory.shift = shift.feature, shift.size
        expected, observed = mixes.describe(shift, window.expected, window.observed, self._numeric)
        self._raise(memory.cells[window.start].first * MINUTE, expected, observed, memory.records)


def _is_size_class(name: str) -> bool:
    digits = name[1:].removeprefix("-")
    return name[0] != "=" or (digits.isascii() and digits.isdigit() and len(digits) <= 3)
