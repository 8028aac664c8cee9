"""The ranges of `Timestamp`, `Duration` and `google.type.Date`.

The library parses any numbers into them, and only a consumer's conversion would then fail.
`skim.pyx` tests the same rules for nanos, and leaves seconds near these limits to this module.
"""

from datetime import date
from typing import Any

from enforcer.formats.decoded import Undecodable

EPOCH_DAY = date(1970, 1, 1).toordinal()

_NANOS = 1_000_000_000
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999
_LONGEST_SECONDS = 315_576_000_000  # 10,000 years
_LEAP_YEAR = 2000


def timestamp_nanos(time: Any) -> int:
    seconds: int = time.seconds
    nanos: int = time.nanos
    if not (_FIRST_SECOND <= seconds <= _LAST_SECOND and 0 <= nanos < _NANOS):
        expected = "a Timestamp in the years 1 to 9999, with nanos from 0 to 999,999,999"
        raise _out_of_range(expected, f"seconds {seconds} and nanos {nanos}")
    return seconds * _NANOS + nanos


def duration_nanos(span: Any) -> int:
    seconds: int = span.seconds
    nanos: int = span.nanos
    if abs(seconds) > _LONGEST_SECONDS or abs(nanos) >= _NANOS or seconds * nanos < 0:
        expected = "a Duration within 10,000 years, with nanos under a second and of the same sign"
        raise _out_of_range(expected, f"seconds {seconds} and nanos {nanos}")
    return seconds * _NANOS + nanos


def check_date(day: Any) -> None:
    """The type also allows a year alone, a year and a month, and a month and a day."""
    parts = (day.year, day.month, day.day)
    match parts:
        case (year, 0, 0):
            whole = (year, 1, 1)
        case (year, month, 0):
            whole = (year, month, 1)
        case (year, month, number):
            whole = (year or _LEAP_YEAR, month, number)
    try:
        date(*whole)
    except ValueError:
        detail = "year {}, month {} and day {}".format(*parts)
        raise _out_of_range("a Date that the calendar has", detail) from None


def epoch_days(day: Any) -> int:
    """For a check, which can't be made on a partial date."""
    try:
        return date(day.year, day.month, day.day).toordinal() - EPOCH_DAY
    except ValueError:
        raise Undecodable("malformed", "a whole date", "a partial or impossible one") from None


def _out_of_range(expected: str, detail: str) -> Undecodable:
    return Undecodable("malformed", expected, "one out of range", (), detail)
