"""Turns a sampled record's values into the sums of `journal.samples`."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from enforcer.clock import milliseconds
from enforcer.contract.contract import Contract
from enforcer.journal import samples
from enforcer.journal.samples import Sums
from enforcer.schema.kinds import NUMBERS, scale_of, tick_nanos
from enforcer.schema.model import Schema
from enforcer.schema.paths import Target, resolve, typed_paths
from enforcer.schema.presence import is_set, zero_is_unset, zero_value
from enforcer.schema.spelled import DAY_NANOS, meant_kind, reader_of, spelled_kind

MAX_CATEGORY_LENGTH = 64
MAX_BINS = 256
# Of one record's array, a mix looks at this many items, evenly spaced.
MAX_MIXED_ITEMS = 16
# Squares of anything larger overflow, and JSON has no infinity.
LARGEST = 1e100

# (sums, the values at the path, the record's weight, the record's timestamp)
Add = Callable[[Sums, list[Any], float, int], None]


class Measure(NamedTuple):
    name: str
    path: str
    add: Add


def measures_of(contract: Contract) -> list[Measure]:
    service, schema = contract.spec.service, contract.schema.parsed

    def measure(name: str, path: str, adding: Callable[[Schema], Add]) -> None:
        """Each event type is read apart, since it may hold the field in its own unit."""
        for typed in typed_paths(schema, path):
            measures.append(Measure(name, typed, adding(resolve(schema, typed).nodes[0])))

    measures = [
        Measure(samples.null_measure(path), typed, _unset(resolve(schema, typed)))
        for path in service.null_rate
        for typed in typed_paths(schema, path)
    ]
    if (fresh := service.freshness) and fresh.field and fresh.within is not None:
        within = milliseconds(fresh.within)
        late = partial(_late, within_ms=within, tell_age=not contract.is_pii(fresh.field))
        measure(samples.late_measure(fresh.field, within), fresh.field, late)
    # A sum or a mix over few records gives their values away, so loading refuses them on pii.
    for path in dict.fromkeys(service.distribution):
        measure(samples.mix_measure(path), path, _mix)
    for path in dict.fromkeys(each.path for each in service.invariants.values()):
        measure(samples.total_measure(path), path, _total)
    return measures


def _add_weight(sums: Sums, weight: float) -> None:
    # One record's items rise and fall together, so they count as one observation.
    sums[samples.WEIGHT] = sums.get(samples.WEIGHT, 0.0) + weight
    sums[samples.WEIGHT_SQUARED] = sums.get(samples.WEIGHT_SQUARED, 0.0) + weight * weight


def _add_nulls(sums: Sums, values: list[Any], weight: float, _timestamp: int) -> None:
    if values:
        _add_weight(sums, weight * len(values))
        if nulls := values.count(None):
            sums[samples.HITS] = sums.get(samples.HITS, 0.0) + weight * nulls


def _unset(target: Target) -> Add:
    """Counts the values that `required` would refuse."""
    if not zero_is_unset(target):
        return _add_nulls
    zero = zero_value(target.nodes[0])

    def add(sums: Sums, values: list[Any], weight: float, timestamp: int) -> None:
        _add_nulls(sums, [one if is_set(zero, one) else None for one in values], weight, timestamp)

    return add


def _late(node: Schema, within_ms: int, tell_age: bool) -> Add:
    tick_ms = (1 if spelled_kind(node) else tick_nanos(node) or 10**6) / 10**6
    # A date is as fresh as its last moment.
    slack = DAY_NANOS / 10**6 if meant_kind(node) == "date" else 0

    def add(sums: Sums, values: list[Any], weight: float, timestamp: int) -> None:
        if not (times := _numbers(values, tick_ms)):
            return
        _add_weight(sums, weight)
        age = timestamp - max(times) - slack
        if age > within_ms:
            sums[samples.HITS] = sums.get(samples.HITS, 0.0) + weight
            if tell_age:
                sums[samples.AGE] = sums.get(samples.AGE, 0.0) + weight * age

    return _unspelling(node, add)


def _mix(node: Schema) -> Add:
    numeric, unit = meant_kind(node) in NUMBERS, _unit(node)

    def add(sums: Sums, values: list[Any], weight: float, _timestamp: int) -> None:
        if len(values) > MAX_MIXED_ITEMS:
            values = values[:: math.ceil(len(values) / MAX_MIXED_ITEMS)]
        if numeric:
            bins = [str(samples.size_class(number)) for number in _numbers(values, unit)]
        else:
            bins = [_category(value) for value in values if value is not None]
        if not bins:
            return
        _add_weight(sums, weight * len(bins))
        for label in bins:
            name = samples.BIN + label
            sums[name] = sums.get(name, 0.0) + weight
        if len(sums) > MAX_BINS:
            samples.keep_commonest(sums, MAX_BINS // 2)

    return _unspelling(node, add) if numeric else add


def _total(node: Schema) -> Add:
    unit = _unit(node)

    def add(sums: Sums, values: list[Any], weight: float, _timestamp: int) -> None:
        numbers = _numbers(values, unit)
        total, count, error = sum(numbers), len(numbers), weight * (weight - 1)
        if not sums:
            sums.update(dict.fromkeys(_TOTAL_SUMS, 0.0))
        sums[samples.RECORDS] += weight
        sums[samples.COUNT] += weight * count
        sums[samples.TOTAL] += weight * total
        sums[samples.MAGNITUDE] += weight * abs(total)
        sums[samples.ERROR_XX] += error * total * total
        sums[samples.ERROR_XC] += error * total * count
        sums[samples.ERROR_CC] += error * count * count

    return _unspelling(node, add)


def _unspelling(node: Schema, add: Add) -> Add:
    """Gives `add` numbers, where a time or a decimal is spelled in another type."""
    if not spelled_kind(node):
        return add
    read = reader_of(node)

    def add_meant(sums: Sums, values: list[Any], weight: float, timestamp: int) -> None:
        numbers = []
        for value in values:
            # Null, a union's other branches and what is misspelt are left out.
            with suppress(ValueError, TypeError, AttributeError):
                numbers.append(float(read(value)))
        add(sums, numbers, weight, timestamp)

    return add_meant


_TOTAL_SUMS = (
    samples.RECORDS,
    samples.COUNT,
    samples.TOTAL,
    samples.MAGNITUDE,
    samples.ERROR_XX,
    samples.ERROR_XC,
    samples.ERROR_CC,
)


def _unit(node: Schema) -> float:
    """Decimals arrive as unscaled integers."""
    return 10.0 ** -scale_of(node)


def _numbers(values: list[Any], unit: float) -> list[float]:
    """Leaves out null, NaN and a union's other branches."""
    numbers, largest = [], LARGEST / min(max(unit, 1e-200), 1)
    for value in values:
        if isinstance(value, int | float) and value == value:
            if not -largest < value < largest:
                value = largest if value > 0 else -largest
            numbers.append(value * unit)
    return numbers


def _category(value: object) -> str:
    if isinstance(value, str):
        return value[:MAX_CATEGORY_LENGTH]
    if isinstance(value, bool):
        return "true" if value else "false"
    # Never the text of a record or a map, which may hold pii further down.
    return type(value).__name__
