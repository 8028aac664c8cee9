"""`volume` against the same hour and weekday (in UTC) of the last four weeks.

The alarm needs two things: the contract's bound is crossed, and the difference is too large for
the topic's own noise. An hour of a sparse topic can't show that, so its window grows.
"""

import math
from itertools import pairwise
from statistics import median

from pydantic import Field

from enforcer.journal.samples import MINUTE
from enforcer.monitor.drift.check import (
    Arrival,
    DriftCheck,
    Setting,
    State,
    show_number,
    show_share,
)
from enforcer.monitor.drift.memory import CheckMemory, DriftMemory
from enforcer.monitor.drift.timeline import AFTERMATH

HOUR = 60 * MINUTE
WEEK_HOURS = 168
PAST_WEEKS = 4
FEWEST_WEEKS = 2
WINDOW_HOURS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
KEPT_HOURS = PAST_WEEKS * WEEK_HOURS + WINDOW_HOURS[-1]
# A window in which this many records are usual is long enough.
ENOUGH_RECORDS = 400
SIGMAS_TO_RAISE = 4.7
SIGMAS_TO_CLEAR = 2.5
# An hour of which more went unseen is neither judged nor learned.
MOST_UNSEEN = 3 * MINUTE


class History(DriftMemory):
    end: int = 0  # the hour after the last of `counts`
    counts: list[int | None] = Field(default_factory=list)


class VolumeMemory(CheckMemory):
    open_hours: dict[int, int] = Field(default_factory=dict)
    cleared_at: int = 0  # an hour; what came before it has been answered for
    ratio: float = 1.0  # of the volume that raised the alarm to the usual


class VolumeCheck(DriftCheck[VolumeMemory]):
    def __init__(self, setting: Setting, least: float | None, most: float | None) -> None:
        super().__init__(setting, "service.volume", "", VolumeMemory, "hours")
        self._history = setting.store.open("service.volume/history", History, "hours")
        self._least = least or 0.0
        self._most = math.inf if most is None else most
        if most is None:
            self._bounds = f"at least {show_share(self._least)}"
        else:
            start = f"{show_share(least)} to" if least else "at most"
            self._bounds = f"{start} {show_share(most)}"
        self.promise = f"{self._bounds} of the records usual at that time of the week"
        self._noise: tuple[int, float] | None = None

    def count(self, arrival: Arrival) -> None:
        hours = self.memory.open_hours
        hours[arrival.minute // 60] = hours.get(arrival.minute // 60, 0) + arrival.records
        if len(hours) > KEPT_HOURS:
            del hours[min(hours)]
        self._changed()

    def look(self, now_ms: int) -> None:
        minute, history = self._timeline.settled_minute, self._history
        if minute is None or minute // 60 <= history.end:
            return
        end, hours = minute // 60, self.memory.open_hours
        began = self._timeline.began(self.identity)
        for hour in range(max(history.end or end, end - KEPT_HOURS), end):
            unseen = self._timeline.unseen(hour * HOUR, (hour + 1) * HOUR, AFTERMATH)
            whole = unseen <= MOST_UNSEEN and hour * HOUR >= began
            history.counts.append(hours.get(hour, 0) if whole else None)
        del history.counts[:-KEPT_HOURS]
        history.end = end
        self.memory.open_hours = {hour: count for hour, count in hours.items() if hour >= end}
        self._store.touch(history)
        self._changed()
        if self._usual(end - 1) is not None:
            self._judge(end)

    def calm(self) -> tuple[State, str]:
        days = len(self._history.counts) // 24
        if len(self._history.counts) <= FEWEST_WEEKS * WEEK_HOURS:
            return "learning", f"{days} of {FEWEST_WEEKS * 7} days seen"
        last = self._history.end - 1
        past = self._usual(last)
        if past is None:
            return "learning", "the relays saw too little of this hour, now or in past weeks"
        seen, usual = self._at(last) or 0, show_number(round(median(past)))
        return "ok", f"{seen:,} records in the last full hour, where {usual} are usual"

    def _judge(self, end: int) -> None:
        seen, hours = 0, 0
        # A sum per past week, so that their median sets aside a week with an incident.
        weeks = [0.0] * PAST_WEEKS
        known = PAST_WEEKS
        for length in range(1, min(WINDOW_HOURS[-1], end - self.memory.cleared_at) + 1):
            hour = end - length
            if (past := self._usual(hour)) is not None:
                seen, hours = seen + (self._at(hour) or 0), hours + 1
                known, typical = min(known, len(past)), median(past)
                for week in range(PAST_WEEKS):
                    count = self._at(hour - (week + 1) * WEEK_HOURS)
                    weeks[week] += typical if count is None else count
            if length in WINDOW_HOURS:
                usual = median(weeks)
                if self._weigh(end, length, hours, seen, usual, known):
                    return

    def _weigh(
        self, end: int, length: int, hours: int, seen: int, usual: float, weeks: int
    ) -> bool:
        """Whether this window settles the matter."""
        spread = math.sqrt(self._dispersion(end) * (1 + 1.2 / weeks))
        within = self._least * usual <= seen and (
            self._most == math.inf or seen <= self._most * usual
        )
        enough = usual >= ENOUGH_RECORDS or length == WINDOW_HOURS[-1]
        if not within and abs(_distance(seen, usual)) > SIGMAS_TO_RAISE * spread:
            self.memory.ratio = seen / max(usual, 1)
            span = "the last full hour" if length == 1 else f"{hours} hours"
            share = f", {show_share(seen / usual)} of the usual" if usual else ""
            observed = f"{seen:,} records in {span}{share}"
            expected = f"{self._bounds} of the {usual:,.0f} records usual at this time of the week"
            self._raise((end - length) * HOUR, expected, observed, seen)
            return True
        if self.memory.alarm and within:
            # Against the level of the fault, which is a given here: only the count is noisy.
            unlike = abs(_distance(seen, usual * self.memory.ratio)) > SIGMAS_TO_CLEAR * spread
            if unlike or enough:
                self.memory.cleared_at = end - length
                self._clear()
                return True
        return enough

    def _at(self, hour: int) -> int | None:
        index = len(self._history.counts) - (self._history.end - hour)
        return self._history.counts[index] if index >= 0 else None

    def _usual(self, hour: int) -> list[int] | None:
        """That hour's counts in past weeks, if it can be judged."""
        if self._at(hour) is None:
            return None
        counts = (self._at(hour - week * WEEK_HOURS) for week in range(1, PAST_WEEKS + 1))
        past = [count for count in counts if count is not None]
        return past if len(past) >= FEWEST_WEEKS else None

    def _dispersion(self, end: int) -> float:
        """The variance from week to week, as a multiple of that of independent arrivals."""
        if self._noise is None or self._noise[0] != end // 24:
            counts = self._history.counts
            squares = sorted(
                _distance(one, other) ** 2 / 2
                for hour in range(WEEK_HOURS)
                for one, other in pairwise(counts[hour::WEEK_HOURS])
                if one is not None and other is not None and one + other
            )
            # The largest tenth may be incidents. The rest of a chi-square has a mean of 0.62.
            kept = squares[: len(squares) * 9 // 10]
            self._noise = end // 24, max(sum(kept) / len(kept) / 0.62, 1.0) if kept else 1.0
        return self._noise[1]


def _distance(one: float, other: float) -> float:
    """In standard deviations of a Poisson count, of any size (Anscombe)."""
    return 2 * (math.sqrt(one + 0.375) - math.sqrt(other + 0.375))
