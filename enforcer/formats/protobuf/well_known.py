"""The values of Protobuf's well-known types, and their ranges.

The library parses any numbers into them, and only a consumer's conversion would then fail.
"""

import json
import math
from datetime import date
from decimal import Decimal
from typing import Any

from enforcer.engine.faults import Undecodable
from enforcer.engine.numbers import unscaled
from enforcer.formats.protobuf.library import parsed

EPOCH_DAY = date(1970, 1, 1).toordinal()
MAX_DECIMAL_BYTES = 160

_NANOS = 1_000_000_000
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999
_LONGEST_SECONDS = 315_576_000_000  # 10,000 years
_LEAP_YEAR = 2000


def timestamp_nanos(seconds: int, nanos: int) -> int:
    if not (_FIRST_SECOND <= seconds <= _LAST_SECOND and 0 <= nanos < _NANOS):
        expected = "a Timestamp in the years 1 to 9999, with nanos from 0 to 999,999,999"
        raise _out_of_range(expected, f"seconds {seconds} and nanos {nanos}")
    return seconds * _NANOS + nanos


def duration_nanos(seconds: int, nanos: int) -> int:
    if abs(seconds) > _LONGEST_SECONDS or abs(nanos) >= _NANOS or seconds * nanos < 0:
        expected = "a Duration within 10,000 years, with nanos under a second and of the same sign"
        raise _out_of_range(expected, f"seconds {seconds} and nanos {nanos}")
    return seconds * _NANOS + nanos


def check_date(year: int, month: int, day: int) -> None:
    """The type also allows a year alone, a year and a month, and a month and a day."""
    whole = (year or _LEAP_YEAR, month, day) if day else (year, month or 1, 1)
    try:
        date(*whole)
    except ValueError:
        detail = f"year {year}, month {month} and day {day}"
        raise _out_of_range("a Date that the calendar has", detail) from None


def epoch_days(year: int, month: int, day: int) -> int:
    """For a check, which can't be made on a partial date."""
    check_date(year, month, day)
    if not year or not day:
        raise Undecodable("malformed", "a whole date", "a partial or impossible one")
    return date(year, month, day).toordinal() - EPOCH_DAY


def decimal(value: bytes, precision: int, scale: int) -> Decimal:
    if len(value) > MAX_DECIMAL_BYTES or abs(scale) > 400:
        raise Undecodable("limit", f"a decimal of at most {MAX_DECIMAL_BYTES} bytes", "a vast one")
    return Decimal(f"{int.from_bytes(value, signed=True)}e{-scale}")


def decimal_unscaled(value: bytes, precision: int, scale: int) -> int:
    return unscaled(decimal(value, precision, scale))


def json_text(message_class: Any, is_masker: bool, body: bytes) -> bytes:
    """Of a `Struct`, a `ListValue` or a `Value`.

    A masker gets {} for a null, which it would take for an absent field, and for a number that
    JSON can't hold, which must not keep it from seeing the other values.
    """
    return json.dumps(_json(parsed(message_class, body), is_masker)).encode()


def _json(message: Any, is_masker: bool) -> Any:
    if message.DESCRIPTOR.name == "Struct":
        return {key: _json(item, is_masker) for key, item in message.fields.items()}
    if message.DESCRIPTOR.name == "ListValue":
        return [_json(item, is_masker) for item in message.values]
    kind = message.WhichOneof("kind")
    if kind in ("struct_value", "list_value"):
        return _json(getattr(message, kind), is_masker)
    if kind in (None, "null_value"):
        return {} if is_masker else None
    if math.isfinite(message.number_value):
        return getattr(message, kind)
    if is_masker:
        return {}
    raise Undecodable("malformed", "a number that JSON can hold", "NaN or an infinity")


def _out_of_range(expected: str, detail: str) -> Undecodable:
    return Undecodable("malformed", expected, "one out of range", (), detail)
