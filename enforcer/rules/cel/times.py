"""Timestamps and durations: their text forms and calendar fields, in any year."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from functools import lru_cache
from zoneinfo import ZoneInfo

from enforcer.rules.cel.values import INT_MAX, INT_MIN, Duration, Timestamp, fail
from enforcer.text.rfc3339 import nanoseconds

MICROSECOND = 10**3
MILLISECOND = 10**6
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST = -62_135_596_800 * SECOND  # the year 1
_END = 253_402_300_800 * SECOND  # the year 10000
_CYCLE = 146_097 * DAY  # the calendar, weekdays included, repeats every 400 years

_DURATION_PART = re.compile(r"(\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(ns|us|µs|ms|s|m|h)", re.ASCII)
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern}){{1,12}})", re.ASCII)
_UNITS = {
    "ns": 1,
    "us": MICROSECOND,
    "µs": MICROSECOND,
    "ms": MILLISECOND,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
}
_OFFSET = re.compile(r"([+-]?)([01]\d|2[0-3]):([0-5]\d)", re.ASCII)
_NO_ZONE = "a time zone is neither an IANA name nor an offset such as +05:30"

CALENDAR_FIELDS: dict[str, Callable[[datetime], int]] = {
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}


def within_range(value: object) -> object:
    """Holds a constant to CEL's limits. Values from a record have none, as in Avro."""
    if type(value) is Timestamp and not _FIRST <= value < _END:
        fail("a timestamp is outside the years 1 to 9999")
    if type(value) is Duration and not INT_MIN <= value <= INT_MAX:
        fail("a duration is longer than 292 years")
    return value


def parse_timestamp(text: str) -> Timestamp:
    nanos = nanoseconds(text)
    if nanos is None:
        fail("a timestamp is not written like 2024-05-01T12:00:00Z")
    return Timestamp(nanos)


def parse_duration(text: str) -> Duration:
    if not _DURATION.fullmatch(text):
        fail("a duration is not written like 1h30m (units: h, m, s, ms, us, ns)")
    nanos = sum(int(Fraction(count) * _UNITS[unit]) for count, unit in _DURATION_PART.findall(text))
    return Duration(-nanos if text.startswith("-") else nanos)


def format_timestamp(nanos: int) -> str:
    moment, year = calendar(nanos)
    return f"{year:04}-{moment:%m-%dT%H:%M:%S}{_fraction(nanos % SECOND)}Z"


def format_duration(nanos: int) -> str:
    seconds, rest = divmod(abs(nanos), SECOND)
    return f"{'-' if nanos < 0 else ''}{seconds}{_fraction(rest)}s"


def calendar(nanos: int, zone: str = "UTC") -> tuple[datetime, int]:
    """The local time, moved by whole cycles if `datetime` lacks its year, and the true year."""
    cycles = 0
    if nanos < _FIRST + _CYCLE:
        cycles = (nanos - _FIRST) // _CYCLE - 1
    elif nanos >= _END - _CYCLE:
        cycles = (nanos - _END) // _CYCLE + 2
    since_epoch = timedelta(microseconds=(nanos - cycles * _CYCLE) // MICROSECOND)
    moment = (_EPOCH + since_epoch).astimezone(time_zone(zone))
    return moment, moment.year + 400 * cycles


def time_zone(name: str) -> tzinfo:
    return (_find_zone(name) if len(name) <= 64 else None) or fail(_NO_ZONE)


@lru_cache(maxsize=1024)
def _find_zone(name: str) -> tzinfo | None:
    if name == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-span if offset[1] == "-" else span)
    # "localtime" is the machine's own zone, on which replicas may disagree.
    if not re.fullmatch(r"[A-Z][\w+/-]*", name, re.ASCII):
        return None
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _fraction(nanos: int) -> str:
    return f".{nanos:09}".rstrip("0") if nanos else ""
