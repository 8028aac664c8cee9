"""The values that a field can have, given its type and some constraints.

One prover serves `verify` (does an expectation follow?), `diff` (is a constraint looser?) and
`lint` (is any value left?). It may fail to prove what is true, and never proves what is false.
"""

import math
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from enforcer.contract.values import format_duration
from enforcer.rules.formats import FORMATS
from enforcer.rules.regex.patterns import PatternError, compile_pattern
from enforcer.schema.kinds import kind_of, logical_of, unit_of
from enforcer.schema.model import Enum, Fixed, Primitive, Schema
from enforcer.schema.paths import Target
from enforcer.schema.presence import zero_is_unset, zero_value

Constraint: TypeAlias = tuple[str, Any]  # its key and its value, as in a contract
Exact: TypeAlias = int | Fraction  # an int where that will do, as fractions are slow

MAX_ENUMERATED = 1000
_LISTED_VALUES = 8
_REQUIRED: Constraint = ("required", True)
_FORMAT_LENGTHS = {"uuid": (36, 36), "date": (10, 10), "ipv4": (7, 15), "ipv6": (2, 45)}


class _Floor(NamedTuple):
    """A lower bound; the greater of two is the tighter. An upper bound is one on the negation."""

    value: Exact
    strict: bool


class Possible:
    def __init__(self, target: Target, constraints: Iterable[Constraint]) -> None:
        self._nodes = target.nodes
        self._nullable = target.nullable
        self._step = _step(target.nodes)
        self._given = [*constraints, *_implied_by_type(target.nodes)]
        for name in self._values("format"):
            self._given += zip(("min_length", "max_length"), _FORMAT_LENGTHS.get(name, ()))  # noqa: B905
        # What `required` amounts to, where the field is never null and its zero counts as unset.
        self._not_zero = _not_zero(target.nodes[0]) if zero_is_unset(target) else None
        # A float's -0.0 is set although it equals 0, so `required` proves nothing more of one.
        if self._not_zero and _REQUIRED in self._given and kind_of(target.nodes[0]) != "float":
            self._given.append(self._not_zero)

    def proves(self, key: str, expected: Any) -> bool:
        """Whether every possible value meets this constraint."""
        if (key, expected) in self._given:
            return True
        if key == "required":
            if self._not_zero is None:
                return not self._nullable
            is_text = kind_of(self._nodes[0]) == "string"
            return self.proves(*self._not_zero) or (is_text and bool(self.excluded_by("")))
        if key in ("max_age", "max_future"):
            return any(span <= expected for span in self._values(key))
        if (members := self._members()) is not None:
            return all(meets(member, key, expected) for member in members)
        if key in _SIGNS:
            floor = self._floors[_SIGNS[key]]
            return floor is not None and floor >= self._as_floor(key, expected)
        if key == "not_in":
            return all(self.excluded_by(value) for value in expected)
        if key == "min_length":
            return bool(self._lengths()[0] >= expected)
        return key == "max_length" and self._lengths()[1] <= expected

    def excluded_by(self, value: Any) -> Constraint | None:
        """A constraint that this value would break."""
        broken = next((given for given in self._given if not meets(value, *given)), None)
        return _REQUIRED if broken and broken is self._not_zero else broken

    def is_empty(self) -> bool:
        """Whether only null could pass, or nothing."""
        shortest, longest = self._lengths()
        if shortest > longest or self._members() == []:
            return True
        low, high = self._floors[1], self._floors[-1]
        if low is None or high is None:
            return False
        gap = -high.value - low.value
        return gap < 0 or (gap == 0 and (low.strict or high.strict))

    def _values(self, key: str) -> list[Any]:
        return [value for given, value in self._given if given == key]

    def _lengths(self) -> tuple[Any, Any]:
        shortest = max(self._values("min_length"), default=0)
        return shortest, min(self._values("max_length"), default=math.inf)

    def _as_floor(self, key: str, limit: int | Decimal) -> _Floor:
        value, strict = _SIGNS[key] * _exact(limit), key.endswith("_than")
        if self._step is None:
            return _Floor(value, strict)
        steps = value // self._step + 1 if strict else -(-value // self._step)
        return _Floor(steps * self._step, False)

    @cached_property
    def _floors(self) -> dict[int, _Floor | None]:
        """The tightest bound of each sign."""
        found: dict[int, list[_Floor]] = {1: [], -1: []}
        for key, limit in self._given:
            if key in _SIGNS:
                found[_SIGNS[key]].append(self._as_floor(key, limit))
        return {sign: max(floors, default=None) for sign, floors in found.items()}

    def _members(self) -> list[Any] | None:
        """Every possible value, where they are few enough to list."""
        candidates = min(self._values("in"), key=len, default=None)
        if candidates is None:
            low, high = self._floors[1], self._floors[-1]
            if self._step is None or low is None or high is None:
                return None
            count = (-high.value - low.value) // self._step + 1
            if count > MAX_ENUMERATED:
                return None
            candidates = [low.value + index * self._step for index in range(count)]
        others = [given for given in self._given if given[1] is not candidates]
        return [value for value in candidates if all(meets(value, *given) for given in others)]


_SIGNS = {"min": 1, "greater_than": 1, "max": -1, "less_than": -1}


def meets(value: Any, key: str, limit: Any) -> bool:
    """For a value that is not null. A constraint of another type's passes."""
    if key in ("in", "not_in"):
        # Python holds that True == 1, which a union of boolean and int does not.
        listed = any(v == value and isinstance(v, bool) == isinstance(value, bool) for v in limit)
        return listed == (key == "in")
    if key in _SIGNS and not isinstance(value, str):
        margin = _SIGNS[key] * (_exact(value) - _exact(limit))
        return margin > 0 if key.endswith("_than") else margin >= 0
    if not isinstance(value, str):
        return True
    if key == "pattern":
        try:
            return compile_pattern(limit)(value)
        except PatternError:
            return False
    if key == "format":
        return FORMATS[limit].holds(value)
    if key == "min_length":
        return bool(len(value) >= limit)
    return key != "max_length" or bool(len(value) <= limit)


def written(key: str, value: Any) -> str:
    """A clause as a contract spells it."""
    return f"{key}: {spelled(value)}"


def spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        more = ["..."] if len(value) > _LISTED_VALUES else []
        return f"[{', '.join([*map(spelled, value[:_LISTED_VALUES]), *more])}]"
    if isinstance(value, timedelta):
        return format_duration(value)
    if value is None or isinstance(value, bool):
        return "none" if value is None else str(value).lower()
    return str(value)


def _exact(number: Exact | Decimal) -> Exact:
    return number if isinstance(number, int) else Fraction(number)


def _step(nodes: tuple[Schema, ...]) -> Exact | None:
    """The distance between neighbouring values, for whole and decimal numbers."""
    if not nodes or any(kind_of(node) not in ("integer", "decimal") for node in nodes):
        return None
    step = min(map(unit_of, nodes))
    return step if step < 1 else 1


def _not_zero(node: Schema) -> Constraint:
    zero = zero_value(node)
    return ("min_length", 1) if zero in (None, "") else ("not_in", [zero])


def _implied_by_type(nodes: tuple[Schema, ...]) -> list[Constraint]:
    if len(nodes) != 1:
        return []
    [node] = nodes
    kind, logical = kind_of(node), logical_of(node)
    if isinstance(node, Enum):
        return [("in", list(node.symbols))]
    if kind == "boolean":
        return [("in", [False, True])]
    if kind == "integer" and isinstance(node, Primitive):
        limit = 2 ** (31 if node.type == "int" else 63)
        return [("min", -limit), ("max", limit - 1)]
    if kind == "bytes" and isinstance(node, Fixed):
        return [("min_length", node.size), ("max_length", node.size)]
    if kind == "decimal" and logical:
        beyond = Decimal(f"1e{logical.precision - logical.scale}")
        return [("greater_than", -beyond), ("less_than", beyond)]
    return [("format", "uuid")] if kind == "string" and logical and logical.name == "uuid" else []
