"""Numbers and clauses as the pages show them."""

from datetime import timedelta
from typing import NamedTuple

from enforcer.contract.values import format_duration
from enforcer.journal.ledger import Breach
from enforcer.text.terminal import printable
from enforcer.text.times import span

MOST_LISTED = 12


def compact(number: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}" if abs(number) >= 1 else f"{number:.2g}"


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return "<0.001%" if 0 < share < 1e-5 else f"{share * 100:.3g}%"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def relative(at: int, now: int) -> str:
    if abs(now - at) < 5_000:
        return "just now"
    distance = span(abs(now - at) if abs(now - at) < 60_000 else abs(now - at) // 60_000 * 60_000)
    return f"{distance} ago" if at < now else f"in {distance}"


class ClauseText(NamedTuple):
    text: str
    more: tuple[str, ...] = ()  # the rest of a long list


def constraint(name: str, value: object) -> ClauseText:
    if value is True:
        return ClauseText(name)
    if isinstance(value, timedelta):
        value = format_duration(value)
    elif isinstance(value, list):
        items = [printable(str(item)) for item in value]
        return ClauseText(f"{name} {', '.join(items[:MOST_LISTED])}", tuple(items[MOST_LISTED:]))
    return ClauseText(f"{name} {value}")


def contrast(breach: Breach) -> str:
    observed = shortened(printable(breach.observed), 90)
    if breach.kind not in ("violation", "halt") or not breach.expected:
        return observed  # these are whole phrases
    return f"Saw {observed}; expected: {shortened(printable(breach.expected), 70)}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
