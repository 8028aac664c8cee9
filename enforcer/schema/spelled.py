"""Times and decimals that are spelled in another type: as text, as bytes or as a record.

`kind_of` gives the type that holds them, so a `pattern` on such text, or a path into such a
record, is valid too. This module gives what they mean.
"""

import base64
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from enforcer.schema.kinds import Kind, branches_of, copies_within, holders_within, is_null, kind_of
from enforcer.schema.model import Primitive, Record, Schema
from enforcer.text.rfc3339 import nanoseconds

DAY_NANOS = 86_400 * 10**9
MAX_DECIMAL_BYTES = 512
MAX_SCALE = 20_000

_TEXTS: dict[str | None, Kind] = {
    "io.debezium.time.ZonedTimestamp": "timestamp",
    "io.debezium.time.IsoTimestamp": "timestamp",
    "io.debezium.time.IsoDate": "date",
}
_VARIABLE_SCALE = "io.debezium.data.VariableScaleDecimal"
# Java's ISO 8601 goes beyond RFC 3339: a year may be long or signed, and later parts left out.
_MOMENT = re.compile(
    r"([+-]?\d{4,9})(-\d\d-\d\d)(?:(T\d\d:\d\d)(:\d\d)?)?(\.\d+)?(Z|[+-]\d\d:\d\d)?", re.ASCII
)
_INFINITIES = {"infinity": 2**100, "-infinity": -(2**100)}  # PostgreSQL has them
_CYCLE_NANOS = 146_097 * DAY_NANOS  # the calendar repeats every 400 years


def spelled_kind(node: Schema) -> Kind | None:
    """A timestamp, a date or a decimal for the types of this module, and None for any other."""
    if isinstance(node, Primitive):
        if node.logical is not None:
            return "decimal" if node.logical.name == "big-decimal" else None
        return _TEXTS.get(node.connect_name) if node.type == "string" else None
    if isinstance(node, Record) and node.connect_name == _VARIABLE_SCALE:
        parts = {field.name: _kinds(field.schema) for field in node.fields}
        has_bytes = parts.pop("value", None) in (["bytes"], ["string"])  # JSON's are in base64
        return "decimal" if has_bytes and parts == {"scale": ["integer"]} else None
    return None


def _kinds(declared: Schema) -> list[Kind]:
    return [kind_of(node) for node in branches_of(declared) if not is_null(node)]


def meant_kind(node: Schema) -> Kind:
    return spelled_kind(node) or kind_of(node)


def reader_of(node: Schema) -> Callable[[Any], Any]:
    """Gives a time's nanoseconds since 1970, or a `Decimal`. That raises `ValueError`."""
    if isinstance(node, Record):
        return lambda parts: _decimal(parts.get("value"), parts.get("scale"))
    return _big_decimal if spelled_kind(node) == "decimal" else _nanos


def zero_of(node: Schema) -> Any:
    """The spelling of 0, or of the start of 1970."""
    if isinstance(node, Record):
        is_text = any(_kinds(field.schema) == ["string"] for field in node.fields)
        return {"scale": 0, "value": "AA==" if is_text else b"\0"}
    zeros = {"decimal": b"\x02\0\0", "date": "1970-01-01Z", "timestamp": "1970-01-01T00:00:00Z"}
    return zeros[meant_kind(node)]


def unspelled(schema: Schema) -> Schema:
    """The schema with each of these types as the plain text, bytes or record that holds it."""
    if not any(map(spelled_kind, holders_within(schema))):
        return schema
    twins = copies_within(schema)
    for node, twin in twins.items():
        if isinstance(twin, Primitive) and spelled_kind(node):
            twin.logical = twin.connect_name = None
        elif isinstance(twin, Record):
            twin.connect_name = None
    return twins[schema]


def _nanos(text: str) -> int:
    if (nanos := nanoseconds(text)) is not None:
        return nanos
    if text in _INFINITIES:
        return _INFINITIES[text]
    if parts := _MOMENT.fullmatch(text):
        year, day, time, second, fraction, zone = parts.groups("")
        cycles, within = divmod(int(year) - 2000, 400)
        clock = f"{time or 'T00:00'}{second or ':00'}{fraction}{zone or 'Z'}"
        if (nanos := nanoseconds(f"{2000 + within}{day}{clock}")) is not None:
            return cycles * _CYCLE_NANOS + nanos
    raise ValueError("not an ISO 8601 time")


def _decimal(unscaled: bytes | str | None, scale: int | None) -> Decimal:
    if isinstance(unscaled, str):  # JSON has its bytes in base64
        unscaled = base64.b64decode(unscaled, validate=True)
    if not unscaled or scale is None or len(unscaled) > MAX_DECIMAL_BYTES or abs(scale) > MAX_SCALE:
        raise ValueError("not a decimal within the limits")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def _big_decimal(data: bytes) -> Decimal:
    """Avro's own encoding, once more: the unscaled number as bytes, then the scale as an int."""
    length, start = _varint(data, 0)
    scale, end = _varint(data, start + max(length, 0))
    if end != len(data):
        raise ValueError("bytes follow the scale")
    return _decimal(data[start : start + max(length, 0)], scale)


def _varint(data: bytes, start: int) -> tuple[int, int]:
    number = 0
    for index, byte in enumerate(data[start : start + 5]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), start + index + 1
    raise ValueError("a number is cut short")
