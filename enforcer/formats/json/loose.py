"""Reads a JSON value as it stands. `formats.loose` says what that gives."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from enforcer.engine.faults import Undecodable
from enforcer.engine.numbers import unscaled
from enforcer.formats import loose, untyped
from enforcer.formats.json.parse import is_base64_decimal, is_integer, is_timestamp
from enforcer.formats.json.scanning import holders, unscaled_decimal
from enforcer.formats.loose import Typed
from enforcer.schema.kinds import branches_of, is_null, item_type, scale_of
from enforcer.schema.model import Array, Enum, Map, Record, Schema
from enforcer.text.rfc3339 import nanoseconds

_LIST, _OBJECT = Array(untyped.ANY), Map(untyped.ANY)


def read(declared: Schema, value: Any) -> Typed:
    if value is None:
        return loose.absent(declared)
    able = [one for one in branches_of(declared) if type(value) in holders(one)]
    if not able:
        return loose.misfit(*_untyped(value))
    node = able[0] if len(able) == 1 else max(able, key=lambda one: _likeness(one, value))
    if isinstance(node, Record):
        parts = {field.name: read(field.schema, value.get(field.name)) for field in node.fields}
        others = {name: _untyped(item) for name, item in value.items() if name not in parts}
        return loose.within(declared, node, loose.record_of(node, parts | others))
    if isinstance(node, Array | Map):
        return loose.within(declared, node, _collection(node, value))
    if (stored := _scalar(node, value)) is None:
        return loose.misfit(*_untyped(value))
    return loose.within(declared, node, (node, stored))


def _collection(node: Array | Map, value: Any) -> Typed:
    items = value.items() if isinstance(node, Map) else enumerate(value)
    return loose.collection_of(node, {step: read(item_type(node), item) for step, item in items})


def _untyped(value: Any) -> Typed:
    if isinstance(value, list | dict):
        return _collection(_LIST if isinstance(value, list) else _OBJECT, value)
    if value is None:
        return untyped.ANY, None
    node = next(one for one in untyped.ANY.branches if type(value) in holders(one))
    if (stored := _scalar(node, value)) is None:  # a number with too many decimal places
        return loose.RAW_DIGITS, str(value)
    return loose.within(untyped.ANY, node, (node, stored))


def _scalar(node: Schema, value: Any) -> Any:
    """None where it is not of that type after all."""
    if is_timestamp(node):
        return nanoseconds(value)
    if isinstance(node, Enum):
        return value if value in node.symbols else None
    if is_integer(node):
        return int(value) if value == int(value) else None
    with suppress(Undecodable):
        if is_base64_decimal(node):
            return unscaled_decimal(scale_of(node), value)
        return unscaled(Decimal(str(value))) if type(value) in untyped.NUMBERS else value
    return None


def _likeness(node: Schema, value: Any) -> tuple[bool, int, int]:
    """Highest for a branch that accepts it, or else for the one that it was likely meant for."""
    is_valid = node.native is None or _test(node)(value)
    if is_valid or not isinstance(node, Record):
        return is_valid, 0, 0
    given = [field for field in node.fields if field.name in value]
    # A property that names the type is an enum, or a constant.
    refuting = sum(
        isinstance(one, Enum) and value[field.name] not in one.symbols
        for field in given
        for one in branches_of(field.schema)
        if not is_null(one)
    )
    return False, -refuting, len(given)


@lru_cache(256)
def _test(node: Schema) -> Callable[[Any], bool]:
    test: Callable[[Any], bool] = node.native.validator().is_valid
    return test
