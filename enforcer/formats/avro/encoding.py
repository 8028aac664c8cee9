"""Writes a value as Avro, so that records held in Python or JSON meet the one scanner.

Values are plain: no union wrappers. It takes what Avro serializers take (`datetime`, `Decimal`,
`UUID`, a `(type name, value)` pair for a union) and their JSON spellings. `wrapped` values
are in Avro's own JSON encoding instead, which has {"int": 4} for a union's 4.
"""

import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from enforcer.engine.avro import LIMITS
from enforcer.formats.avro.faults import LIMIT, LOGICAL_TYPE, MALFORMED
from enforcer.formats.base import MISSING, TYPE_KEY, Misfit
from enforcer.formats.embedded import as_carried
from enforcer.schema.kinds import branches_of, describe, is_null, kind_of, tick_nanos
from enforcer.schema.model import (
    Array,
    Enum,
    Fixed,
    Logical,
    Map,
    Named,
    Primitive,
    Record,
    Schema,
    Union,
)
from enforcer.schema.varint import encode_long
from enforcer.text.rfc3339 import nanoseconds

MAX_UNKNOWN_FIELDS = 100
AVRO_JSON = "avro-json"


_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MAX_DIGITS = 3 * LIMITS["decimal_bytes"]


def encode_bytes(data: bytes) -> bytes:
    return encode_long(len(data)) + data


class Encoder:
    """For one value. `unknown` gathers the keys that no field takes, which serializers drop."""

    def __init__(
        self, *, as_default: bool = False, wrapped: bool = False, unknown: set[str] | None = None
    ) -> None:
        self.unknown = set() if unknown is None else unknown
        self._as_default, self._wrapped = as_default, wrapped
        # Without it, nested unions of similar records take exponential time.
        self._tried: dict[tuple[Schema, int], tuple[Any, bytes | None]] = {}

    def encode(self, schema: Schema, value: Any, depth: int = 0) -> bytes:
        if isinstance(schema, Union):
            return (self._unwrapped if self._wrapped else self._union)(schema, value, depth)
        if isinstance(schema, Record | Array | Map):
            if depth >= LIMITS["depth"]:
                raise Misfit(f"at most {LIMITS['depth']} levels of nesting", value, LIMIT)
            if isinstance(schema, Record):
                return self._record(schema, value, depth + 1)
            return self._collection(schema, value, depth + 1)
        if isinstance(schema, Enum):
            if isinstance(value, str) and value in schema.symbols:
                return encode_long(schema.symbols.index(value))
            more = ", ..." * (len(schema.symbols) > 20)
            raise Misfit(f"one of {', '.join(schema.symbols[:20])}{more}", value, MALFORMED)
        value = as_carried(schema, value) if schema.embedded else value
        # Avro's JSON spells a decimal's bytes as text, and "12" is two of those.
        as_is = self._as_default or (self._wrapped and isinstance(value, str))
        encoded = _scalar(schema, value if as_is else _underlying(schema, value))
        if encoded is None:
            raise Misfit(describe(schema), value, MALFORMED)
        return encoded

    def _record(self, schema: Record, value: Any, depth: int) -> bytes:
        if not isinstance(value, Mapping):
            raise Misfit(describe(schema), value, MALFORMED)
        strangers = _strangers(schema, value)
        if value and len(strangers) == len(value) and not self._as_default:
            # Defaults would stand in for all of it, and pass.
            names = ", ".join(field.name for field in schema.fields[:5]) or "none"
            more = ", ..." * (len(schema.fields) > 5)
            raise Misfit(f"some field of {schema.name} ({names}{more})", value, MALFORMED)
        parts = []
        for field in schema.fields:
            try:
                if field.name in value:
                    parts.append(self.encode(field.schema, value[field.name], depth))
                elif field.has_default:
                    defaults = self if self._as_default else Encoder(as_default=True)
                    parts.append(defaults.encode(field.schema, field.default, depth))
                elif any(map(is_null, branches_of(field.schema))):
                    parts.append(self.encode(field.schema, None, depth))
                else:
                    raise Misfit(describe(field.schema), MISSING, MALFORMED)
            except Misfit as misfit:
                misfit.trail.append(field.name)
                raise
        if len(self.unknown) < MAX_UNKNOWN_FIELDS:
            self.unknown.update(map(str, strangers))
        return b"".join(parts)

    def _collection(self, schema: Array | Map, value: Any, depth: int) -> bytes:
        entries: list[tuple[Any, bytes, Any]]
        if isinstance(schema, Array):
            if not isinstance(value, Sequence) or isinstance(value, str | bytes):
                raise Misfit(describe(schema), value, MALFORMED)
            inner, entries = schema.items, [(i, b"", item) for i, item in enumerate(value)]
        else:
            if not isinstance(value, Mapping) or not all(isinstance(k, str) for k in value):
                raise Misfit(describe(schema), value, MALFORMED)
            inner, entries = schema.values, [((k,), _text(k), v) for k, v in value.items()]
        parts = [encode_long(len(entries))] if entries else []
        for step, key, item in entries:
            try:
                parts += (key, self.encode(inner, item, depth))
            except Misfit as misfit:
                misfit.trail.append(step)
                raise
        return b"".join(parts) + b"\0"

    def _unwrapped(self, schema: Union, value: Any, depth: int) -> bytes:
        pairs = list(value.items()) if isinstance(value, Mapping) else [("null", value)]
        if len(pairs) == 1 and (value is None or isinstance(value, Mapping)):
            [(name, inner)] = pairs
            named = [(i, one) for i, one in enumerate(schema.branches) if name in _names(one)]
            if named:
                index, branch = min(named, key=lambda pair: _names(pair[1]).index(name))
                return encode_long(index) + self.encode(branch, inner, depth)
        raise Misfit(f"{describe(schema)}, in Avro's union wrapper", value, MALFORMED)

    def _union(self, schema: Union, value: Any, depth: int) -> bytes:
        branches = list(enumerate(schema.branches))
        if isinstance(value, Mapping) and TYPE_KEY in value and _has_records(schema):
            name = value[TYPE_KEY]
            branches = [(i, branch) for i, branch in branches if name in _names(branch)]
            if not branches:
                raise Misfit(f"a {TYPE_KEY} that names {describe(schema)}", name, MALFORMED)
            value = {key: part for key, part in value.items() if key != TYPE_KEY}
        elif isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):
            named = [(i, branch) for i, branch in branches if value[0] in _names(branch)]
            if named:
                branches, value = named, value[1]
        if not self._as_default:
            branches.sort(key=lambda branch: _reluctance(branch[1], value))
            # A mistyped record must not pass as a smaller one that drops the field at fault.
            losses = {i: _reluctance(one, value) for i, one in branches if isinstance(one, Record)}
            least = min(losses.values(), default=0)
            branches = [(i, one) for i, one in branches if losses.get(i, least) == least]
        deepest = Misfit(describe(schema), value, MALFORMED)
        for index, branch in branches:
            attempt = (branch, id(value))
            if attempt not in self._tried:
                try:
                    self._tried[attempt] = (value, self.encode(branch, value, depth))
                except Misfit as misfit:
                    if misfit.rule == LIMIT:
                        raise
                    self._tried[attempt] = (value, None)
                    if not deepest.trail and (misfit.trail or misfit.rule != MALFORMED):
                        deepest, misfit.branch = misfit, branch
            if (encoded := self._tried[attempt][1]) is not None:
                return encode_long(index) + encoded
        if _is_wrapped(schema, value):
            expected = f"{describe(schema)}, without Avro's union wrapper around it"
            raise Misfit(expected, value, MALFORMED, AVRO_JSON)
        raise deepest


def _has_records(schema: Union) -> bool:
    return any(isinstance(branch, Record) for branch in schema.branches)


def _is_wrapped(schema: Union, value: Any) -> bool:
    """Avro's own JSON, as console consumers print it, has {"int": 4} for 4."""
    if not isinstance(value, Mapping) or len(value) != 1:
        return False
    if any(isinstance(one, Record) and not _strangers(one, value) for one in schema.branches):
        return False  # a record's own field, which is named like a type
    return any(name in value for branch in schema.branches for name in _names(branch))


def _names(branch: Schema) -> tuple[str, ...]:
    if isinstance(branch, Named):
        return (branch.full_name, branch.name)
    if not isinstance(branch, Primitive):
        return (kind_of(branch),)
    # Go's goavro adds the logical type.
    return (branch.type, *([f"{branch.type}.{branch.logical.name}"] if branch.logical else []))


def _strangers(schema: Record, value: Mapping[Any, Any]) -> set[Any]:
    return set(value) - {field.name for field in schema.fields}


def _reluctance(branch: Schema, value: Any) -> int:
    """Lower for the branch that holds the value with least loss or conversion."""
    kind = kind_of(branch)
    if isinstance(branch, Record) and isinstance(value, Mapping):
        return len(_strangers(branch, value))
    if isinstance(value, str):
        return kind not in ("string", "enum")
    if isinstance(branch, Primitive) and branch.type == "float":
        return 2
    if isinstance(value, Decimal):
        return kind != "decimal"
    if isinstance(value, float):
        return kind != "float"
    return kind in ("float", "decimal")


def _text(text: str) -> bytes:
    # A lone surrogate goes through, for the scanner to refuse.
    return encode_bytes(text.encode("utf-8", "surrogatepass"))


def _is_whole(value: Any) -> bool:
    # JSON has one kind of number, and some writers spell 4 as 4.0. It is read as a Decimal.
    if isinstance(value, Decimal):
        return value.is_finite() and value == value.to_integral_value()
    return isinstance(value, Integral)


def _scalar(schema: Primitive | Fixed, value: Any) -> bytes | None:
    name = schema.type if isinstance(schema, Primitive) else "fixed"
    if name == "null":
        return b"" if value is None else None
    if name == "boolean" or isinstance(value, bool):
        return bytes([value]) if name == "boolean" and isinstance(value, bool) else None
    if name == "string":
        return _text(value) if isinstance(value, str) else None
    if name in ("int", "long"):
        limit = 2**31 if name == "int" else 2**63
        return encode_long(int(value)) if _is_whole(value) and -limit <= value < limit else None
    if name in ("float", "double"):
        spelt = isinstance(value, str) and value in ("NaN", "Infinity", "-Infinity")
        if not spelt and not isinstance(value, Real | Decimal):
            return None
        try:
            return struct.pack("<f" if name == "float" else "<d", float(value))
        except (OverflowError, ValueError):
            return None
    if isinstance(value, str) and max(value, default="") <= "\xff":
        value = value.encode("latin-1")
    if not isinstance(value, bytes | bytearray | memoryview):
        return None
    data = bytes(value)
    if isinstance(schema, Fixed):
        return data if len(data) == schema.size else None
    return encode_bytes(data)


def _underlying(schema: Primitive | Fixed, value: Any) -> Any:
    """The value of the base type that a logical value stands for; any other is left alone."""
    kind = kind_of(schema)
    if kind == "decimal" and schema.logical:
        number = isinstance(value, str | int | float | Decimal) and not isinstance(value, bool)
        return _decimal(schema, schema.logical, value) if number else value
    if kind in ("timestamp", "date", "time"):
        return _ticks(kind, tick_nanos(schema) or 1, value)
    if schema.logical and schema.logical.name == "uuid":
        if isinstance(schema, Primitive):
            return str(value) if isinstance(value, UUID) else value
        try:
            return (UUID(value) if isinstance(value, str) else value).bytes
        except (ValueError, AttributeError):
            return value
    return value


def _decimal(schema: Primitive | Fixed, logical: Logical, value: Any) -> bytes:
    try:
        number = Decimal(repr(value) if isinstance(value, float) else value)
    except InvalidOperation:
        raise Misfit(describe(schema), value, MALFORMED) from None
    misfit = Misfit(describe(schema), value, LOGICAL_TYPE)
    if not number.is_finite():
        raise misfit
    sign, digits, exponent = number.as_tuple()
    shift = int(exponent) + logical.scale
    if max(abs(shift), len(digits)) > _MAX_DIGITS:
        raise misfit
    whole = int(Decimal((sign, digits, 0)))
    unscaled, lost = divmod(whole * 10 ** max(shift, 0), 10 ** max(-shift, 0))
    needed = (unscaled if unscaled >= 0 else ~unscaled).bit_length() // 8 + 1
    size = schema.size if isinstance(schema, Fixed) else needed
    if lost or needed > size:
        raise misfit
    return int(unscaled).to_bytes(size, "big", signed=True)


def _ticks(kind: str, tick: int, value: Any) -> Any:
    moment = value
    if isinstance(value, str):
        # Digits alone are a quoted count or a compact date, and there is no telling which.
        if value.isdigit():
            return value
        if kind == "timestamp" and (nanos := nanoseconds(value)) is not None:
            return nanos // tick
        # What is left is no RFC 3339 time: a date, a time of day, or a time without its offset.
        try:
            parse: Any = {"timestamp": datetime, "date": date, "time": time}[kind]
            moment = parse.fromisoformat(value)
        except ValueError:
            return value
    if kind == "timestamp" and isinstance(moment, datetime):
        elapsed = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    elif kind == "date" and isinstance(moment, date):
        elapsed = timedelta(days=moment.toordinal() - _EPOCH.toordinal())
    elif kind == "time" and isinstance(moment, time):
        elapsed = datetime.combine(_EPOCH.date(), moment, UTC) - _EPOCH
    else:
        return value
    return elapsed // _MICROSECOND * 1000 // tick
