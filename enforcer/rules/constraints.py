"""Field constraints, each compiled for one type into a test of the scanner's raw value."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from enforcer.contract.values import format_duration
from enforcer.engine.automaton import choices_shortcut
from enforcer.engine.hooks import UNBOUNDED, Shortcut
from enforcer.rules.formats import FORMATS
from enforcer.rules.regex.patterns import compile_pattern, shortcut_of
from enforcer.rules.values import counted, shortened, shown, to_single
from enforcer.schema.debezium import is_placeholder
from enforcer.schema.kinds import is_null, kind_of, scale_of, tick_nanos
from enforcer.schema.model import Array, Map, Primitive, Record, Schema
from enforcer.schema.presence import is_set, zero_value
from enforcer.schema.spelled import DAY_NANOS, reader_of, spelled_kind

MAX_CHOICES_SHOWN = 20

Number: TypeAlias = int | Decimal

_MILLISECOND = timedelta(milliseconds=1)
_BOUNDS = {
    "min": ("at least", operator.ge),
    "max": ("at most", operator.le),
    "greater_than": ("more than", operator.gt),
    "less_than": ("less than", operator.lt),
}
_LENGTH_UNITS = {"string": "character", "bytes": "byte", "array": "item", "map": "item"}


@dataclass(frozen=True, slots=True)
class Constraint:
    expected: str
    holds: Callable[[Any, int], bool]  # of the raw value, and the record's time in milliseconds
    shortcut: Shortcut
    observed: Callable[[Any], str]


class _Test(NamedTuple):
    expected: str
    holds: Callable[[Any, int], bool]
    shortcut: Shortcut = Shortcut()


def compile_constraint(
    name: str, setting: Any, node: Schema, *, zero_is_unset: bool = False
) -> Constraint | None:
    """None where every value of this type passes. Loading has checked that the type fits."""
    if name == "required" and zero_is_unset:
        return _not_zero(node)
    if (name == "required") != is_null(node):
        return None
    if name == "required":
        test = _Test("a value", lambda value, now: False)
    elif meant := _of_meaning(name, setting, node):
        test = meant
    elif name in _BOUNDS:
        test = _bound(name, setting, node)
    elif name in ("in", "not_in"):
        test = _choices(setting, node, negated=name == "not_in")
    elif name in ("min_length", "max_length"):
        return _length(name, setting, _LENGTH_UNITS[kind_of(node)])
    elif name in ("max_age", "max_future"):
        test = _timeliness(name, setting, tick_nanos(node) or 1)
    elif name == "pattern":
        test = _text(f"a match for {setting}", compile_pattern(setting), setting)
    else:
        test = _text(*FORMATS[setting])
    return Constraint(*test, shown(node))


def sparing_placeholders(constraint: Constraint, node: Schema) -> Constraint:
    """Lets Debezium's placeholder pass, which says nothing of the value that it stands for."""
    holds, nested = constraint.holds, isinstance(node, Array | Map)
    if not nested and kind_of(node) not in ("string", "bytes"):
        return constraint
    return replace(
        constraint,
        holds=lambda value, now: holds(value, now) or is_placeholder(value),
        shortcut=Shortcut("whole") if nested else constraint.shortcut,
    )


def _not_zero(node: Schema) -> Constraint:
    kind, zero, show = kind_of(node), zero_value(node), shown(node)
    if kind in _LENGTH_UNITS:
        expected, shortcut = "a value that is not empty", Shortcut("length", 1, UNBOUNDED)
    else:
        expected = f"a value other than {show(zero)}, which Protobuf takes for unset"
        shortcut = Shortcut("integer", 1, UNBOUNDED) if kind == "integer" else Shortcut()
    observed = "no value" if kind in _LENGTH_UNITS else show(zero)
    return Constraint(
        expected, lambda value, now: is_set(zero, value), shortcut, lambda value: observed
    )


def _of_meaning(name: str, setting: Any, node: Schema) -> _Test | None:
    """For a time or a decimal that is spelled in another type. A misspelt one fails."""
    kind, read = spelled_kind(node), reader_of(node)
    if kind in ("timestamp", "date") and name in ("max_age", "max_future"):
        tick = DAY_NANOS if kind == "date" else 1
        expected, timely, _ = _timeliness(name, setting, tick)
        test = _Test(expected, lambda nanos, now: timely(nanos // tick, now))
    elif kind == "decimal" and name in _BOUNDS:
        words, within = _BOUNDS[name]
        test = _Test(f"{words} {setting}", lambda value, now: within(value, setting))
    elif kind == "decimal" and name in ("in", "not_in"):
        expected = _choices(setting, node, negated=name == "not_in").expected
        test = _Test(expected, lambda value, now: (value in setting) == (name == "in"))
    else:
        return None

    def holds(value: Any, now: int) -> bool:
        try:
            return test.holds(read(value), now)
        except ValueError:
            return False

    return _Test(test.expected, holds, Shortcut("whole" if isinstance(node, Record) else "ask"))


def _text(expected: str, holds: Callable[[str], bool], certain: str | None) -> _Test:
    shortcut = Shortcut() if certain is None else shortcut_of(certain)
    return _Test(shortened(expected, 300), lambda text, now: holds(text), shortcut)


def _bound(name: str, limit: Number, node: Schema) -> _Test:
    expected = f"{_BOUNDS[name][0]} {limit}"
    from_below, strict = name in ("min", "greater_than"), name.endswith("than")
    edge: int | float
    if kind_of(node) == "float":
        edge = _real(limit, node)
        if strict:
            edge = math.nextafter(edge, math.inf if from_below else -math.inf)
        shortcut = Shortcut("real", *((edge, math.inf) if from_below else (-math.inf, edge)))
    else:
        exact = _unscaled(limit, node)
        edge = math.floor(exact) if from_below == strict else math.ceil(exact)
        edge += strict * (1 if from_below else -1)
        shortcut = Shortcut("integer", *((edge, UNBOUNDED) if from_below else (-UNBOUNDED, edge)))
    if from_below:
        return _Test(expected, lambda value, now: value >= edge, shortcut)
    return _Test(expected, lambda value, now: value <= edge, shortcut)


def _real(number: Number, node: Schema) -> float:
    """Rounded as the field's values were, so that a float written as 0.1 is at most 0.1."""
    real = float(Decimal(number))
    return to_single(real) if isinstance(node, Primitive) and node.type == "float" else real


def _unscaled(number: Number, node: Schema) -> Fraction:
    # No decimal within the scanner's limit is as long as this scale makes any bound.
    return Fraction(number) * Fraction(10) ** min(scale_of(node), 10_000)


def _choices(choices: list[Any], node: Schema, *, negated: bool) -> _Test:
    kind = kind_of(node)
    numbers = [one for one in choices if not isinstance(one, str | bool)]
    raw: frozenset[Any]
    shortcut = Shortcut()
    if kind == "float":
        raw = frozenset(_real(one, node) for one in numbers)
    elif kind in ("integer", "decimal"):
        exact = (_unscaled(one, node) for one in numbers)
        raw = frozenset(one.numerator for one in exact if one.denominator == 1)
    else:
        raw = frozenset(one for one in choices if isinstance(one, str | bool))
        texts = [one for one in choices if isinstance(one, str)]
        if kind in ("string", "enum"):
            shortcut = choices_shortcut(texts, negated=negated)
    listed = ", ".join(
        str(one).lower() if isinstance(one, bool) else shortened(str(one)) or '""'
        for one in choices[:MAX_CHOICES_SHOWN]
    )
    if len(choices) > MAX_CHOICES_SHOWN:
        listed += f" and {len(choices) - MAX_CHOICES_SHOWN} more"
    if negated:
        return _Test(f"none of {listed}", lambda value, now: value not in raw, shortcut)
    return _Test(f"one of {listed}", lambda value, now: value in raw, shortcut)


def _length(name: str, limit: int, unit: str) -> Constraint:
    word, low, high = ("least", limit, UNBOUNDED) if name == "min_length" else ("most", 0, limit)
    return Constraint(
        f"at {word} {counted(limit, unit)}",
        lambda value, now: low <= len(value) <= high,
        Shortcut("length", low, high),
        lambda value: counted(len(value), unit),
    )


def _timeliness(name: str, span: timedelta, tick: int) -> _Test:
    millis, per_milli = span // _MILLISECOND, 10**6 // tick
    if name == "max_future":
        return _Test(
            f"at most {format_duration(span)} after the record's time",
            lambda value, now: value * tick <= (now + millis) * 10**6,
            Shortcut("not_future", millis, per_milli),
        )
    # Up to its last instant, so that today's date is not old at noon.
    return _Test(
        f"at most {format_duration(span)} before the record's time",
        lambda value, now: (value + 1) * tick > (now - millis) * 10**6,
        Shortcut("recent", millis, per_milli),
    )
