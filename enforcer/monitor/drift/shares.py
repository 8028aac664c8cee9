"""`null_rate` and `freshness`: the share of records that are null, or late, has a limit.

Windows of several lengths end at the newest record, so a gross fault shows in a few records and
a slight one in many. A window raises the alarm when chance can't explain its excess.
"""

from collections.abc import Iterator

from pydantic import Field

from enforcer.journal.samples import (
    AGE,
    HITS,
    MINUTE,
    WEIGHT,
    WEIGHT_SQUARED,
    Sums,
    add_sums,
    late_measure,
    null_measure,
    sample_size,
)
from enforcer.monitor.drift.check import Arrival, DriftCheck, Setting, State, show_share, show_span
from enforcer.monitor.drift.memory import Cell, CheckMemory
from enforcer.monitor.drift.mixes import divergence
from enforcer.monitor.drift.timeline import AFTERMATH

# A freshness promise is one about the 95th percentile: stragglers are a fact of life.
LATE_SHARE = 0.05
# Log-likelihood ratios. A topic that sits at its limit passes the first once in e**8 windows.
EVIDENCE_TO_RAISE = 8.0
EVIDENCE_TO_CLEAR = 5.0
SHORTEST_WINDOW_MINUTES = 5
LONGEST_WINDOW_MINUTES = 14 * 1440
MAX_CELLS = 18
# No window needs more records than would hold this many hits at the limit.
ENOUGH_HITS = 100
MEAN_AGE = ", those being "


class ShareMemory(CheckMemory):
    cells: list[Cell] = Field(default_factory=list)  # oldest first; the older, the wider
    broken: Sums = Field(default_factory=dict)  # everything since the alarm's onset


class Share(DriftCheck[ShareMemory]):
    def __init__(
        self, setting: Setting, rule: str, path: str, measure: str, limit: float, what: str
    ) -> None:
        super().__init__(setting, rule, path, ShareMemory, measure)
        self.measure = measure
        self._limit = limit
        self._what = what
        self.promise = f"at most {show_share(limit)} {what}"
        self._enough = ENOUGH_HITS / limit if limit else ENOUGH_HITS
        self._news = True

    @classmethod
    def of_nulls(cls, setting: Setting, path: str, limit: float) -> "Share":
        return cls(setting, f"{path}:null_rate", path, null_measure(path), limit, "null")

    @classmethod
    def of_late(cls, setting: Setting, path: str, within_ms: int) -> "Share":
        what = f"older than {show_span(within_ms)} when written"
        measure = late_measure(path, within_ms)
        return cls(setting, "service.freshness", path, measure, LATE_SHARE, what)

    def observe(self, first: int, last: int, sums: Sums) -> None:
        cells = self.memory.cells
        if not cells or last > cells[-1].last:
            cells.append(Cell(first=first, last=last))
            self._thin()
        add_sums(cells[-1].sums, sums)
        if self.memory.alarm:
            add_sums(self.memory.broken, sums)
        self._news = True
        self._changed()

    def look(self, now_ms: int) -> None:
        if not self._news:
            return
        self._news = False
        if self.memory.alarm is None:
            self._seek_excess()
        elif not self._seek_recovery():
            self._report(self.memory.alarm.since)

    def calm(self) -> tuple[State, str]:
        if not self.memory.cells:
            return "learning", "no record yet"
        *_, (_, sums) = self._windows()
        return "ok", f"{show_share(_share(sums))} {self._what}"

    def _seek_excess(self) -> None:
        best = EVIDENCE_TO_RAISE
        found: tuple[int, Sums] | None = None
        for index, sums in self._windows():
            if (share := _share(sums)) > self._limit:
                evidence = sample_size(sums) * divergence(share, self._limit)
                if evidence > best:
                    best, found = evidence, (index, dict(sums))
        if found:
            index, self.memory.broken = found
            del self.memory.cells[:index]
            onset = next(cell for cell in self.memory.cells if cell.sums.get(HITS))
            self._report(onset.first * MINUTE)

    def _seek_recovery(self) -> bool:
        broken = _share(self.memory.broken)
        for index, sums in self._windows():
            share, size = _share(sums), sample_size(sums)
            unlike = size * divergence(share, broken) > EVIDENCE_TO_CLEAR
            # Three records are unlike "all null", but too few to say that the fault is mended.
            if share <= self._limit and ((unlike and size >= 20) or index == 0):
                # The old evidence would raise the alarm again.
                del self.memory.cells[:index]
                self.memory.broken = {}
                self._clear()
                return True
        return False

    def _report(self, since: int) -> None:
        broken = self.memory.broken
        observed = f"{show_share(_share(broken))} {self._what}"
        if AGE in broken:
            observed += f"{MEAN_AGE}{show_span(broken[AGE] / broken[HITS])} old on average"
        self._raise(since, self.promise, observed, broken.get(HITS, 0))

    def _windows(self) -> Iterator[tuple[int, Sums]]:
        """The index of each window's first cell, and its sums; shortest first."""
        cells = self.memory.cells
        sums: Sums = {}
        for index in reversed(range(len(cells))):
            add_sums(sums, cells[index].sums)
            if index == 0 or cells[index - 1].last < cells[-1].last - SHORTEST_WINDOW_MINUTES:
                yield index, sums

    def _thin(self) -> None:
        """Keep the cells few, and the windows' sizes near a geometric series."""
        cells = self.memory.cells
        while len(cells) > 1 and cells[0].last < cells[-1].last - LONGEST_WINDOW_MINUTES:
            del cells[0]
        if len(cells) <= MAX_CELLS:
            return
        sizes = [sample_size(cell.sums) for cell in cells]
        newer = sum(sizes[1:])
        if newer >= self._enough:
            del cells[0]
            return
        costs = []
        for index in range(len(cells) - SHORTEST_WINDOW_MINUTES - 2):
            newer -= sizes[index + 1]
            costs.append(((sizes[index] + sizes[index + 1]) / max(newer, 1), index))
        index = min(costs)[1]
        absorbed = cells.pop(index + 1)
        add_sums(cells[index].sums, absorbed.sums)
        cells[index].last = absorbed.last


class LateStamps(Share):
    """`freshness` without a field: the age of a record's Kafka timestamp when it arrives."""

    def __init__(self, setting: Setting, within_ms: int) -> None:
        what = f"stamped over {show_span(within_ms)} before they arrived"
        super().__init__(setting, "service.freshness", "", f"stamps:{within_ms}", LATE_SHARE, what)
        self._within = within_ms

    def count(self, arrival: Arrival) -> None:
        horizon = self._timeline.horizon
        if horizon is None or self._timeline.unseen(horizon - 1, horizon, AFTERMATH):
            return
        # They arrived after the horizon, however long they then waited for a relay.
        late = horizon - (arrival.stamped + 1) * MINUTE > self._within
        records = float(arrival.records)
        sums = {WEIGHT: records, WEIGHT_SQUARED: records, HITS: records * late}
        self.observe(arrival.minute, arrival.minute, sums)


def _share(sums: Sums) -> float:
    weight = sums.get(WEIGHT, 0.0)
    return min(sums.get(HITS, 0.0) / weight, 1.0) if weight else 0.0
