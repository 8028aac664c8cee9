"""Comparing one mix of categories, or of size classes, with another."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.journal.samples import BIN, WEIGHT, Sums, class_value
from enforcer.monitor.drift.check import show_number, show_share

# Rarer categories are judged together, as their figures may have been dropped on the way.
RAREST_CATEGORY = 0.02
REST = "rest"


class Shift(NamedTuple):
    """Of one category's share, or of the share up to and including one size class."""

    size: float  # Cohen's h, whose sampling error is the same for every share
    feature: str
    expected: float
    observed: float


def shifts(expected: Sums, observed: Sums, numeric: bool) -> Iterator[Shift]:
    pairs = _cumulative(expected, observed) if numeric else _categories(expected, observed)
    for feature, usual, seen in pairs:
        usual, seen = min(usual, 1.0), min(seen, 1.0)
        size = 2 * abs(math.asin(math.sqrt(seen)) - math.asin(math.sqrt(usual)))
        if abs(seen - 0.5) > abs(usual - 0.5):
            # Cohen's h makes too much of a small sample that happens to lack something.
            size = min(size, math.sqrt(2 * max(divergence(seen, usual), 0.0)))
        yield Shift(size, feature, usual, seen)


def size_at(shifts: list[Shift], feature: str, numeric: bool) -> float:
    if numeric:
        below = [shift for shift in shifts if int(shift.feature) <= int(feature)]
        return below[-1].size if below else 0.0
    return next((shift.size for shift in shifts if shift.feature == feature), 0.0)


def divergence(seen: float, assumed: float) -> float:
    """The evidence that each record gives against `assumed` (Kullback and Leibler)."""
    total = 0.0
    for one, other in ((seen, assumed), (1 - seen, 1 - assumed)):
        if one > 0:
            total += one * math.log(one / other) if other > 0 else math.inf
    return total


def median_of(sums: Sums) -> float:
    missing = sum(weight for name, weight in sums.items() if name[0] == BIN) / 2
    for rank in _ranks(sums):
        weight = sums[f"{BIN}{rank}"]
        if weight >= missing:
            return class_value(rank, missing / weight if weight else 0.5)
        missing -= weight
    return 0.0


def describe(shift: Shift, expected: Sums, observed: Sums, numeric: bool) -> tuple[str, str]:
    """What was expected and what was observed, in words."""
    if numeric:
        edge = _rounded(class_value(int(shift.feature), 1))
        usual, seen = (
            f"a median near {_rounded(median_of(sums))}, with {_percent(1 - below)} above {edge}"
            for sums, below in ((expected, shift.expected), (observed, shift.observed))
        )
        return usual, seen
    subject = f'"{shift.feature[1:]}"'
    if shift.feature == REST:
        subject = "rare or new values"
        new = [name for name in observed if name[0] == BIN and not _is_common(expected, name)]
        commonest = max(new, key=observed.__getitem__, default=None)
        if commonest and _is_common(observed, commonest):
            led_by = f', led by "{commonest[1:]}"'
            return (
                f"{subject} in about {_percent(shift.expected)}",
                f"{subject} in {_percent(shift.observed)}{led_by}",
            )
    return (
        f"{subject} in about {_percent(shift.expected)}",
        f"{subject} in {_percent(shift.observed)}",
    )


def _ranks(*mixes: Sums) -> list[int]:
    return sorted({int(name[1:]) for sums in mixes for name in sums if name[0] == BIN})


def _cumulative(expected: Sums, observed: Sums) -> Iterator[tuple[str, float, float]]:
    usual = seen = 0.0
    for rank in _ranks(expected, observed):
        name = f"{BIN}{rank}"
        usual += expected.get(name, 0.0)
        seen += observed.get(name, 0.0)
        yield str(rank), usual / expected[WEIGHT], seen / observed[WEIGHT]


def _categories(expected: Sums, observed: Sums) -> Iterator[tuple[str, float, float]]:
    usual_rest = seen_rest = 1.0
    for name, weight in expected.items():
        if name[0] == BIN and _is_common(expected, name):
            usual, seen = weight / expected[WEIGHT], observed.get(name, 0.0) / observed[WEIGHT]
            usual_rest, seen_rest = usual_rest - usual, seen_rest - seen
            yield name, usual, seen
    yield REST, max(usual_rest, 0.0), max(seen_rest, 0.0)


def _is_common(sums: Sums, name: str) -> bool:
    return sums.get(name, 0.0) >= RAREST_CATEGORY * sums[WEIGHT]


def _rounded(number: float) -> str:
    return show_number(float(f"{number:.2g}"))


def _percent(share: float) -> str:
    return show_share(round(min(max(share, 0.0), 1.0), 2))
