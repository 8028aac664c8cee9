"""Writes a producer's own object as JSON. The scanner then says whether it fits the schema."""

import base64
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import repeat
from numbers import Integral
from typing import Any
from uuid import UUID

import msgspec

from enforcer.engine.json import MAX_DEPTH, MAX_NUMBER_CHARACTERS
from enforcer.formats.base import Misfit
from enforcer.formats.embedded import as_carried
from enforcer.formats.json.parse import is_base64, is_base64_decimal, is_timestamp
from enforcer.schema.embedding import leading_to_carriers
from enforcer.schema.kinds import branches_of, describe, is_null, item_type, kind_of, scale_of
from enforcer.schema.model import Array, Field, Map, Primitive, Record, Schema
from enforcer.text.rfc3339 import nanoseconds
from enforcer.text.times import iso_nanos

dumps = msgspec.json.Encoder(decimal_format="number").encode


def encode(value: Any) -> bytes:
    try:
        return dumps(_plain(value, 0))
    except UnicodeEncodeError:
        raise Misfit("text that UTF-8 can hold", {}, "json.malformed") from None


def carried(schema: Schema, value: Any) -> Any:
    """The value, in which each embedded record that is given as an object has become its text."""
    leading = leading_to_carriers(schema)

    def of(types: list[Schema], value: Any, depth: int) -> Any:
        if leading.isdisjoint(types) or depth > MAX_DEPTH:
            return value
        nodes = [node for one in types for node in branches_of(one)]
        if not any(isinstance(node, Record | Array | Map) for node in nodes):
            return as_carried(next(node for node in nodes if node.embedded), value)
        items = [item_type(node) for node in nodes if isinstance(node, Array | Map)]
        if isinstance(value, list):
            return [of(items, item, depth + 1) for item in value]
        if not isinstance(value, Mapping):
            return value
        fields = [field for node in nodes if isinstance(node, Record) for field in node.fields]
        return {
            key: of([one.schema for one in fields if one.name == key] or items, item, depth + 1)
            for key, item in value.items()
        }

    return of([schema], value, 0)


def _plain(value: Any, depth: int) -> Any:
    """msgspec alone would write NaN as null and bytes as base64, without a word."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, bool | date | time | UUID):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral):
        if abs(int(value)) >= 10**MAX_NUMBER_CHARACTERS:
            raise Misfit(f"at most {MAX_NUMBER_CHARACTERS} digits", value, "json.limit")
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, Decimal) and value.is_finite():
        return value
    is_object = isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
    if not is_object and not isinstance(value, list | tuple):
        raise Misfit("a value that JSON can hold", value, "json.malformed")
    if depth >= MAX_DEPTH:
        raise Misfit(f"at most {MAX_DEPTH} levels of nesting", value, "json.limit")
    parts = {}
    for step, item in value.items() if is_object else enumerate(value):
        try:
            parts[step] = _plain(item, depth + 1)
        except Misfit as misfit:
            misfit.trail.append(step)
            raise
    return parts if is_object else list(parts.values())


def spelled(declared: Schema, value: Any, before: Any = None) -> Any:
    """A scanner's value as JSON has it. What is unchanged keeps its spelling from `before`."""
    branches = [one for one in branches_of(declared) if not is_null(one)]
    if type(value) is tuple:  # a branch's index or name, and its value
        tag, value = value
        named = (one for one in branches if tag in (kind_of(one), getattr(one, "full_name", None)))
        primitive = (one for one in branches if isinstance(one, Primitive) and one.type == tag)
        is_index = isinstance(tag, int)
        branches = [branches_of(declared)[tag]] if is_index else [*named, *primitive]
    node = next(iter(branches), None)
    if node is not None and is_timestamp(node) and type(value) is int:
        is_same = isinstance(before, str) and nanoseconds(before) == value
        return before if is_same else _rfc_3339(value)
    if node is not None and is_base64_decimal(node) and isinstance(value, int | Decimal):
        unscaled = Fraction(value) * 10 ** scale_of(node)
        if unscaled.denominator != 1:
            raise Misfit(describe(node), value, "json.schema")
        if type(before) in (int, float, Decimal):  # as under `decimal.format=NUMERIC`
            return Decimal(f"{unscaled.numerator}e-{scale_of(node)}")
        size = unscaled.numerator.bit_length() // 8 + 1
        return base64.b64encode(unscaled.numerator.to_bytes(size, signed=True)).decode()
    if node is not None and is_base64(node) and isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(node, Array) and isinstance(value, list):
        olds = before if isinstance(before, list) and len(before) == len(value) else repeat(None)
        return [spelled(node.items, item, old) for item, old in zip(value, olds, strict=False)]
    old = before if isinstance(before, dict) else {}
    if isinstance(node, Map) and isinstance(value, dict):
        return {key: spelled(node.values, item, old.get(key)) for key, item in value.items()}
    if isinstance(node, Record) and isinstance(value, dict):
        return {
            field.name: spelled(field.schema, value[field.name], old.get(field.name))
            for field in node.fields
            if field.name in value and not _is_absent(field, value[field.name], old)
        }
    if isinstance(value, Decimal) and value.is_finite():
        is_same = type(before) in (int, float, Decimal) and Decimal(str(before)) == value
        text = f"{value:f}"
        return before if is_same else Decimal(text.rstrip("0").rstrip(".") if "." in text else text)
    return value


def _is_absent(field: Field, value: Any, before: dict[str, Any]) -> bool:
    """A scanner gives null for both."""
    return value is None and field.has_default and before.get(field.name, ...) is not None


def _rfc_3339(nanos: int) -> str:
    try:
        return iso_nanos(nanos)
    except OverflowError:
        raise Misfit("a time in the years 1 to 9999", nanos, "json.schema") from None
