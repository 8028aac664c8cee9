"""The geometry of the console's charts. Templates turn it into SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from enforcer.console.wording import compact
from enforcer.journal.ledger import DAY_MS, HOUR_MS, MINUTE_MS
from enforcer.monitor.query.status import Rate
from enforcer.text.times import span, utc_time, when

MOST_BARS = 96
MOST_LABELS = 7
# Three bad records beside a million good ones must still show.
THINNEST = 2.0
_LABEL_STEPS = (10 * MINUTE_MS, HOUR_MS, 4 * HOUR_MS, DAY_MS, 7 * DAY_MS)


class Column(NamedTuple):
    label: str  # empty for most
    tip: str
    parts: dict[str, float]  # by CSS class, from the bottom up


class Block(NamedTuple):
    kind: str
    y: float
    height: float


class Bar(NamedTuple):
    x: float
    label: str
    tip: str
    blocks: list[Block]


@dataclass(frozen=True)
class Chart:
    width: int
    height: int
    left: int
    top: int
    bottom: int
    bar_width: float
    bars: list[Bar]
    grid: list[tuple[float, str]]
    unit: str = ""

    @property
    def empty(self) -> bool:
        return not any(bar.blocks for bar in self.bars)

    def has(self, kind: str) -> bool:
        return any(block.kind == kind for bar in self.bars for block in bar.blocks)


def bar_chart(
    columns: Sequence[Column],
    width: int,
    height: int,
    *,
    show: Callable[[float], str] | None = compact,
    whole: bool = True,
    unit: str = "",
) -> Chart:
    """Without `show` there are no axes. `whole` keeps the grid on whole numbers."""
    left, top, bottom = (46, 10, height - 24) if show else (0, 2 * int(THINNEST), height)
    ceiling = max((sum(column.parts.values()) for column in columns), default=0) or 1
    grid = []
    if show:
        step = max(_round_up(ceiling / 4), 1 if whole else 0)
        lines = math.ceil(ceiling / step - 1e-9)
        ceiling = step * lines
        grid = [(bottom - (bottom - top) * n / lines, show(step * n)) for n in range(lines + 1)]
    pitch = (width - left) / max(len(columns), 1)
    bar_width = min(pitch * 0.72, 30)
    bars = []
    for index, column in enumerate(columns):
        y, blocks = float(bottom), []
        for kind, amount in column.parts.items():
            if amount > 0:
                tall = max(amount / ceiling * (bottom - top), THINNEST)
                y -= tall
                blocks.append(Block(kind, round(y, 1), round(tall, 1)))
        x = round(left + (index + 0.5) * pitch - bar_width / 2, 1)
        bars.append(Bar(x, column.label, column.tip, blocks))
    return Chart(width, height, left, top, bottom, round(bar_width, 1), bars, grid, unit)


def rate_chart(rates: Sequence[Rate], width: int = 1080, height: int = 220) -> Chart:
    merged, bar_ms = _merged(rates, MOST_BARS)
    length = bar_ms * len(merged)
    every = next((ms for ms in _LABEL_STEPS if length <= ms * MOST_LABELS), _LABEL_STEPS[-1])
    pattern = "%H:%M" if every < DAY_MS else "%d %b"
    columns = [
        Column(
            f"{utc_time(rate.at):{pattern}}" if rate.at % every < bar_ms else "",
            f"{when(rate.at)}: {rate.forwarded:,} forwarded, {rate.warned:,} of them with a "
            f"warning; {rate.quarantined:,} quarantined"
            + f"; {rate.would_quarantine:,} would have been" * bool(rate.would_quarantine)
            + f"; {rate.held:,} held" * bool(rate.held),
            _parts(rate),
        )
        for rate in merged
    ]
    return bar_chart(columns, width, height, unit=f"records per {span(bar_ms)}")


def small_rate_chart(rates: Sequence[Rate]) -> Chart:
    columns = [Column("", "", _parts(rate)) for rate in _merged(rates, 31)[0]]
    return bar_chart(columns, 155, 32, show=None)


def _parts(rate: Rate) -> dict[str, float]:
    return {
        "good": rate.forwarded - rate.warned,
        "warn": rate.warned,
        "would": rate.would_quarantine,
        "held": rate.held,
        "bad": rate.quarantined,
    }


def summed(rates: Iterable[Rate], step_ms: int = MINUTE_MS) -> list[Rate]:
    sums: dict[int, list[int]] = {}
    for rate in rates:
        counts = sums.setdefault(rate.at - rate.at % step_ms, [0, 0, 0, 0, 0])
        for index, count in enumerate(
            (rate.forwarded, rate.quarantined, rate.warned, rate.would_quarantine, rate.held)
        ):
            counts[index] += count
    return [Rate(at, *counts) for at, counts in sorted(sums.items())]


def _merged(rates: Sequence[Rate], most: int) -> tuple[list[Rate], int]:
    step = rates[1].at - rates[0].at if len(rates) > 1 else MINUTE_MS
    sizes = (1, 2, 3, 4, 6, 12, 20, 30, 60)
    bar_ms = step * next((size for size in sizes if len(rates) <= size * most), sizes[-1])
    # A first bar that covers only part of its span would look like a dip.
    return [rate for rate in summed(rates, bar_ms) if rate.at >= rates[0].at], bar_ms


def _round_up(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(number))
    return next(factor * power for factor in (1, 2, 5, 10) if number <= factor * power)
