"""Values as the scanner hands them over ("stored"), and what they are in CEL.

A stored decimal is its unscaled int and a stored time a count of its unit. A union with several
branches besides null is `(branch index, value)`. All else already has its CEL form.
"""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

from enforcer.engine.hooks import STRAYS
from enforcer.rules.cel.numbers import EXACT, as_decimal, from_unscaled
from enforcer.rules.cel.types import DYN, STRING, Type, common_type
from enforcer.rules.cel.values import Duration, Kind, Timestamp, fail
from enforcer.schema import kinds
from enforcer.schema.embedding import opened
from enforcer.schema.kinds import is_null, kind_of, tick_nanos
from enforcer.schema.model import Array, Enum, Map, Record, Schema, Union
from enforcer.schema.spelled import meant_kind, reader_of, spelled_kind

Converter = Callable[[Any], Any]

# A date is its first instant in UTC, and a time of day the duration since midnight.
_SCALARS = {
    "null": Kind.NULL,
    "boolean": Kind.BOOL,
    "integer": Kind.INT,
    "float": Kind.DOUBLE,
    "decimal": Kind.DECIMAL,
    "bytes": Kind.BYTES,
    "string": Kind.STRING,
    "timestamp": Kind.TIMESTAMP,
    "date": Kind.TIMESTAMP,
    "time": Kind.DURATION,
}


def without_null(schema: Schema) -> Schema:
    """The one branch of an optional value; any other schema as it is."""
    if not isinstance(schema, Union):
        return schema
    others = [branch for branch in schema.branches if not is_null(branch)]
    return others[0] if len(others) == 1 else schema


def type_of(schema: Schema) -> Type:
    match schema:
        case Enum():
            return Type(Kind.STRING, enum=schema)
        case Record() if not spelled_kind(schema):
            return Type(Kind.RECORD, record=schema)
        case Array():
            return Type(Kind.LIST, items=type_of(schema.items))
        case Map():
            return Type(Kind.MAP, items=type_of(schema.values), keys=STRING)
        case Union():
            return common_type(map(type_of, schema.branches)) or DYN
    return Type(_SCALARS[meant_kind(schema)], nullable=is_null(schema))


def unit_of(schema: Schema) -> Fraction | None:
    """What a stored 1 is worth, where a decimal or a time is stored as an int."""
    schema = without_null(schema)
    return kinds.unit_of(schema) if kind_of(schema) == "decimal" or tick_nanos(schema) else None


def converter(schema: Schema, records: dict[Record, Converter] | None = None) -> Converter | None:
    """From the stored form to CEL's, or None where they are the same."""
    records = {} if records is None else records
    if kinds.logical_of(schema) is kinds.ANY_DECIMAL:
        return _shortest
    if kind_of(schema) == "decimal":
        return partial(from_unscaled, scale=kinds.scale_of(schema))
    if unit := tick_nanos(schema):
        wrap = Duration if kind_of(schema) == "time" else Timestamp
        return lambda count: wrap(count * unit)
    if spelled := spelled_kind(schema):
        return partial(_unspell, reader_of(schema), spelled)
    match schema:
        case Array():
            each = converter(schema.items, records)
            return None if each is None else partial(_convert_items, each)
        case Map():
            each = converter(schema.values, records)
            return None if each is None else partial(_convert_values, each)
        case Record():
            return records.get(schema) or _record_converter(schema, records)
        case Union():
            return _union_converter(schema, records)
    return None


@lru_cache(256)
def _stray_converter(schema: Schema) -> Converter | None:
    return converter(opened(schema))


def _unspell(read: Converter, kind: str, stored: Any) -> Any:
    try:
        return as_decimal(read(stored)) if kind == "decimal" else Timestamp(read(stored))
    except ValueError:
        fail(f"a value is not a valid {kind}")


def _shortest(unscaled: int) -> Decimal:
    number = from_unscaled(unscaled, kinds.ANY_DECIMAL.scale)
    whole = number.to_integral_value()
    return whole if whole == number else EXACT.normalize(number)


def _convert_items(convert: Converter, items: list[Any]) -> list[Any]:
    return list(map(convert, items))


def _convert_values(convert: Converter, entries: dict[str, Any]) -> dict[str, Any]:
    return {key: convert(value) for key, value in entries.items()}


def _record_converter(record: Record, records: dict[Record, Converter]) -> Converter:
    # Filled on first use, so that neither a cycle nor a long chain of records recurses here.
    fields: list[tuple[str, Converter | None]] = []

    def convert(stored: dict[str, Any]) -> dict[str, Any]:
        if not fields:
            fields[:] = [(field.name, converter(field.schema, records)) for field in record.fields]
        value = {name: each(stored[name]) if each else stored[name] for name, each in fields}
        for name, (schema, stray) in stored[STRAYS].items() if STRAYS in stored else ():
            value[name] = each(stray) if (each := _stray_converter(schema)) else stray
        return value

    records[record] = convert
    return convert


def _union_converter(union: Union, records: dict[Record, Converter]) -> Converter | None:
    branch = without_null(union)
    if branch is not union:
        only = converter(branch, records)
        return only and (lambda stored: None if stored is None else only(stored))
    converters = [converter(branch, records) for branch in union.branches]

    def convert(stored: tuple[int, Any] | None) -> Any:
        if stored is None:
            return None
        chosen = converters[stored[0]]
        return chosen(stored[1]) if chosen else stored[1]

    return convert
