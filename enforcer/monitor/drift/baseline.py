"""The usual mix of a field, for each hour of a weekday and of a weekend day."""

from collections.abc import Mapping
from statistics import median

from pydantic import Field

from enforcer.journal.samples import BIN, WEIGHT, Sums, add_sums, keep_commonest, sample_size
from enforcer.monitor.drift.memory import Cell, DriftMemory

DAY_MINUTES = 1440
DAYS_TO_LEARN = 7
RECORDS_TO_LEARN = 200
HALF_LIFE_DAYS = 14
# An hour with few records of its own leans on all hours together, as if on this many records.
POOLED_RECORDS = 40
# However busy, five minutes are only so much evidence about other weeks.
MOST_PER_CELL = 500
PLENTY = 5_000
# How far an hour that has never been seen may differ from the others, as a variance.
UNSEEN_VARIANCE = 0.04
MAX_BINS = 64
WOBBLE_DAYS = 14


def season_of(cell: Cell) -> int:
    day, minute = divmod((cell.first + cell.last) // 2, DAY_MINUTES)
    weekend = (day + 3) % 7 >= 5  # the epoch was a Thursday
    return minute // 60 + 24 * weekend


class Baseline(DriftMemory):
    version: str = ""  # the contract's major and minor version when it was last in order
    last: int = 0  # the newest minute learned
    days: int = 0  # only those with records count
    seasons: dict[int, Sums] = Field(default_factory=dict)
    pooled: Sums = Field(default_factory=dict)
    # By day, the largest shift that sampling error did not explain.
    wobble: dict[int, float] = Field(default_factory=dict)

    @property
    def records(self) -> float:
        return self.pooled.get(WEIGHT, 0.0)

    @property
    def ready(self) -> bool:
        return self.days >= DAYS_TO_LEARN and self.records >= RECORDS_TO_LEARN

    def learn(self, cell: Cell) -> None:
        if not self.pooled:
            self.last = cell.first
        if cell.last // DAY_MINUTES > self.last // DAY_MINUTES:
            self.days += 1
            if self.records > PLENTY:
                self._fade(0.5 ** (1 / HALF_LIFE_DAYS))
        self.last = max(self.last, cell.last)
        scale = min(sample_size(cell.sums), MOST_PER_CELL) / cell.sums[WEIGHT]
        mix = {
            name: weight for name, weight in cell.sums.items() if name[0] == BIN or name == WEIGHT
        }
        for sums in (self.pooled, self.seasons.setdefault(season_of(cell), {})):
            for name, weight in mix.items():
                sums[name] = round(sums.get(name, 0.0) + weight * scale, 2)
            if len(sums) > 2 * MAX_BINS:
                keep_commonest(sums, MAX_BINS)

    def expect(self, seasons: Mapping[int, float]) -> tuple[Sums, float]:
        """The usual mix for records spread so over the seasons, and the variance of its shifts."""
        total = sum(seasons.values())
        expected: Sums = {}
        leaning = variance = 0.0
        for season, weight in seasons.items():
            own = self.seasons.get(season, {})
            records = own.get(WEIGHT, 0.0)
            part = weight / total / (records + POOLED_RECORDS)
            add_sums(expected, own, part)
            leaning += part * POOLED_RECORDS
            variance += part * part * records
            if not own and self.records > PLENTY:
                variance += weight / total * UNSEEN_VARIANCE
        add_sums(expected, self.pooled, leaning / self.records)
        return expected, variance + leaning * (2 - leaning) / self.records

    def note_wobble(self, minute: int, size: float) -> None:
        day = minute // DAY_MINUTES
        self.wobble[day] = max(self.wobble.get(day, 0.0), round(size, 3))
        if len(self.wobble) > WOBBLE_DAYS:
            del self.wobble[min(self.wobble)]

    def usual_wobble(self) -> float:
        return median(self.wobble.values()) if self.wobble else 0.0

    def forget(self) -> None:
        self.seasons, self.pooled, self.wobble = {}, {}, {}
        self.days = self.last = 0

    def _fade(self, factor: float) -> None:
        for sums in (self.pooled, *self.seasons.values()):
            for name, weight in list(sums.items()):
                if weight < 0.1 and name != WEIGHT:
                    del sums[name]
                else:
                    sums[name] = round(weight * factor, 2)
