"""Why a record's bytes can't be judged."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

MAX_SHOWN = 120
# What is observed of a key that no schema declares. The judge names the key, where it may.
UNDECLARED = "an undeclared property"


class Fault(NamedTuple):
    """Only `detail` may quote the record. It stands for `observed` unless it may be pii."""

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


class Unchecked(Undecodable):
    """A test could not be made within its bound, so the record is neither valid nor invalid."""


def quoted(text: str) -> str:
    """A record's text, for a fault's `detail`."""
    return json.dumps(text[:MAX_SHOWN], ensure_ascii=False) + "..." * (len(text) > MAX_SHOWN)


def no_time(text: str) -> Fault:
    expected = "a time with its offset, like 2026-01-31T12:00:00Z"
    return Fault("schema", expected, "other text", quoted(text))


def starred_path(trail: Sequence[Any]) -> str:
    """A trail as a contract spells it, such as `lines.*.sku`."""
    return ".".join([step if isinstance(step, str) else "*" for step in reversed(trail)])
