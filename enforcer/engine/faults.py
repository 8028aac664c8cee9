"""Why a record's bytes can't be judged."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Fault(NamedTuple):
    """Only `detail` may quote the record. It stands for `observed` where nothing is pii."""

    rule: str  # the suffix of the rule's id, such as "malformed"; or all of `PATH:embeds`
    expected: str
    observed: str
    detail: str = ""
    number: int = 0  # from the record's bytes, such as how many are left over


class Undecodable(Exception):
    """A fault that Python code has found. The trail lists the steps to it, innermost first."""

    def __init__(
        self, rule: str, expected: str, observed: str, trail: Iterable[Any] = (), detail: str = ""
    ) -> None:
        self.fault, self.trail = Fault(rule, expected, observed, detail), list(trail)


def starred_path(trail: Sequence[Any]) -> str:
    """A trail as a contract spells it, such as `lines.*.sku`."""
    return ".".join([step if isinstance(step, str) else "*" for step in reversed(trail)])
