"""Turns the scanner's raw values into what a person would write."""

import math
import struct
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from json.encoder import encode_basestring
from typing import Any
from uuid import UUID

from enforcer.schema.kinds import ANY_DECIMAL, kind_of, logical_of, tick_nanos
from enforcer.schema.model import Primitive, Schema
from enforcer.schema.spelled import reader_of, spelled_kind

MAX_SHOWN_CHARACTERS = 120
WITHHELD = "(withheld)"
QUOTING_RULES = ("key.equals", "stream.transitions")  # what they expect is a record's value

_EPOCH = datetime(1970, 1, 1)
_TIME_SPECS = {10**6: "milliseconds", 10**3: "microseconds", 1: "microseconds"}


def plain(node: Schema) -> Callable[[Any], Any]:
    """Makes a scalar of this type ready for JSON. Decimals become text, to stay exact."""
    kind, logical = kind_of(node), logical_of(node)
    if logical is ANY_DECIMAL:
        return lambda unscaled: _decimal(unscaled, ANY_DECIMAL.scale).rstrip("0").rstrip(".")
    if kind == "decimal" and logical:
        return lambda unscaled: _decimal(unscaled, logical.scale)
    if kind in ("timestamp", "date", "time") and logical:
        tick = tick_nanos(node) or 1
        zone = "" if logical.name.startswith("local") else "Z"
        return lambda ticks: _moment(ticks, tick, kind, zone)
    if kind == "bytes":
        is_uuid = logical is not None and logical.name == "uuid"
        return lambda data: str(UUID(bytes=data)) if is_uuid else "0x" + data.hex()
    if isinstance(node, Primitive) and kind == "float":
        return lambda real: _real(real, single=node.type == "float")
    return lambda value: value


def shown(node: Schema) -> Callable[[Any], str]:
    """Makes a value of this type a short text for a report. Containers give only their size."""
    kind, convert = kind_of(node), plain(node)
    if kind == "string":
        return quoted
    if spelled_kind(node) == "decimal":
        return partial(_spelled_decimal, reader_of(node))
    if kind in ("array", "map"):
        return lambda items: counted(len(items), "item")
    if kind == "boolean":
        return lambda value: "true" if value else "false"
    if kind in ("null", "record"):
        return lambda _: "null" if kind == "null" else "a record"
    if kind == "integer":
        return str
    return lambda value: shortened(str(convert(value)))


def _spelled_decimal(read: Callable[[Any], Any], value: Any) -> str:
    try:
        return shortened(f"{read(value):f}")
    except ValueError:
        return "an unreadable decimal"


def quoted(text: str) -> str:
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return encode_basestring(text)
    return f"{encode_basestring(text[:MAX_SHOWN_CHARACTERS])}... ({len(text)} characters)"


def shortened(text: str, most: int = MAX_SHOWN_CHARACTERS) -> str:
    return text if len(text) <= most else text[:most] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def shown_bytes(data: bytes, *, private: bool) -> str:
    """For keys, headers and whatever can't be decoded."""
    if private:
        return f"({counted(len(data), 'byte')})"
    try:
        return quoted(data.decode())
    except UnicodeDecodeError:
        return shortened("0x" + data[:MAX_SHOWN_CHARACTERS].hex())


def to_single(real: float) -> float:
    """The nearest value of Avro's 32-bit float."""
    try:
        return float(struct.unpack("<f", struct.pack("<f", real))[0])
    except OverflowError:
        return math.copysign(math.inf, real)


def _decimal(unscaled: int, scale: int) -> str:
    if not 0 < scale <= 2_000:
        return f"{unscaled}e-{scale}" if scale else str(unscaled)
    digits = str(abs(unscaled)).zfill(scale + 1)
    return f"{'-' if unscaled < 0 else ''}{digits[:-scale]}.{digits[-scale:]}"


def _real(real: float, *, single: bool) -> float | str:
    if not math.isfinite(real):
        return "NaN" if math.isnan(real) else "Infinity" if real > 0 else "-Infinity"
    if single:
        shorter = (float(f"{real:.{digits}g}") for digits in (6, 7, 8))
        return next((one for one in shorter if to_single(one) == real), real)
    return real


def _moment(ticks: int, tick: int, kind: str, zone: str) -> str | int:
    if kind == "time":
        return _clock_time(ticks, tick)
    microseconds, nanoseconds = divmod(ticks * tick, 1000)
    try:
        moment = _EPOCH + timedelta(0, 0, microseconds)
    except OverflowError:
        return ticks  # legal in Avro, but past the years 1 to 9999
    if kind == "date":
        return moment.date().isoformat()
    text = moment.isoformat("T", _TIME_SPECS[tick]) + (f"{nanoseconds:03}" if tick == 1 else "")
    return text + zone


def _clock_time(ticks: int, tick: int) -> str:
    """MySQL's TIME is also a span, from -838 to 838 hours, so the hours must not wrap."""
    per_second = 10**9 // tick
    seconds, fraction = divmod(abs(ticks), per_second)
    hours, minutes = divmod(seconds // 60, 60)
    digits = str(per_second + fraction)[1:]
    return f"{'-' * (ticks < 0)}{hours:02}:{minutes:02}:{seconds % 60:02}.{digits}"
