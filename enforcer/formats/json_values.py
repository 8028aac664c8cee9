# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""What a JSON library leaves undone: repeated keys, limits, exact numbers and timestamps.

One source runs compiled and interpreted. Compiled, indexing is unchecked, so every index is
compared with the length first; and no division has a negative operand.
"""

from decimal import Decimal
from typing import Any

import cython

from enforcer.formats.decoded import Undecodable
from enforcer.schema.kinds import ANY_DECIMAL

COMPILED = cython.compiled

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_NUMBER_CHARACTERS = 400
MAX_EXPONENT_DIGITS = 3

_POWERS = cython.declare(list, [10**n for n in range(ANY_DECIMAL.scale + 1)])
_SCALE = cython.declare(cython.int, ANY_DECIMAL.scale)
_BILLION = cython.declare(object, 10**9)


@cython.final
@cython.cclass
class StrictDecoder:
    """`quick` reads fractions as floats, and `exact` as Decimals.

    A float stands for the one decimal of at most 15 digits that rounds to it. So `quick` is
    exact too, and is used, unless the text has a longer number or an exponent.
    """

    quick: Any
    exact: Any
    members: cython.Py_ssize_t
    is_short: cython.bint
    max_bytes: cython.Py_ssize_t
    max_depth: cython.Py_ssize_t

    def __init__(self, quick: Any, exact: Any) -> None:
        self.quick, self.exact = quick, exact
        self.max_bytes, self.max_depth = MAX_BYTES, MAX_DEPTH

    def decode(self, value: bytes, start: cython.Py_ssize_t) -> Any:
        if len(value) - start > self.max_bytes:
            raise Undecodable("limit", f"at most {MAX_BYTES >> 20} MiB", f"{len(value):,} bytes")
        self.survey(value, start)
        try:
            datum = self.quick(value[start:]) if self.is_short else self.exact(value[start:])
        except ValueError as error:
            raise _malformed(value, start, str(error)) from None
        # Of two equal keys the library keeps the last, and other readers keep the first.
        if _members(datum) != self.members:
            raise Undecodable("malformed", "each key once in an object", "a key that occurs twice")
        return datum

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def survey(self, value: bytes, start: cython.Py_ssize_t) -> cython.int:
        """Counts the objects' members, and bounds what would be costly to decode."""
        data: cython.p_const_uchar = value
        end: cython.Py_ssize_t = len(value)
        at: cython.Py_ssize_t = max(start, 0)
        depth: cython.Py_ssize_t = 0
        members: cython.Py_ssize_t = 0
        first: cython.Py_ssize_t
        byte: cython.uchar
        self.is_short = True
        while at < end:
            byte = data[at]
            at += 1
            if byte == 34:  # a string, in which a backslash hides the next byte
                while at < end and data[at] != 34:
                    if data[at] == 92:
                        at += 1
                    at += 1
                at += 1
            elif byte == 58:
                members += 1
            elif 48 <= byte <= 57:
                first = at - 1
                while at < end and (48 <= data[at] <= 57 or data[at] == 46):
                    at += 1
                if at - first > 15 or (at < end and data[at] | 32 == 101):
                    self.long_number(value[first : at + 6], at - first)
            elif byte | 32 == 123:  # { or [
                depth += 1
                if depth > self.max_depth:
                    raise Undecodable("limit", f"at most {MAX_DEPTH} levels of nesting", "more")
            elif byte | 32 == 125:
                depth -= 1
        self.members = members
        return 0

    def long_number(self, text: bytes, size: int) -> None:
        """`text` has `size` digits and points, and then what follows them."""
        has_exponent = text[size : size + 1] in (b"e", b"E")
        exponent = text[size + 1 :].lstrip(b"+-")[: MAX_EXPONENT_DIGITS + 1]
        is_vast = has_exponent and len(exponent) > MAX_EXPONENT_DIGITS and exponent.isdigit()
        if size > MAX_NUMBER_CHARACTERS or is_vast:
            most = f"{MAX_NUMBER_CHARACTERS} digits, and {MAX_EXPONENT_DIGITS} in its exponent"
            raise Undecodable("limit", f"a number of at most {most}", "more")
        if has_exponent or b"." in text[:size]:
            self.is_short = False


def _malformed(value: bytes, start: int, why: str) -> Undecodable:
    """msgspec's messages give a position, and never the text there."""
    why = why.removeprefix("JSON is malformed: ")
    if len(value) == start:
        why = "no bytes"
    elif value.startswith(b"\xef\xbb\xbf", start):
        why = "a byte-order mark, which JSON does not allow"
    elif value[start] == 0 and start == 0:
        why = "byte 0, as a schema id begins; such records need `wire: confluent`"
    elif "codec" in why:
        why = "bytes that are not UTF-8"
    return Undecodable("malformed", "one JSON value", why[0].lower() + why[1:])


@cython.cfunc
@cython.exceptval(-1, check=False)
def _members(value: Any) -> cython.Py_ssize_t:
    count: cython.Py_ssize_t = 0
    if type(value) is dict:
        count = len(cython.cast(dict, value))
        for item in cython.cast(dict, value).values():
            if type(item) is dict or type(item) is list:
                count += _members(item)
    elif type(value) is list:
        for item in cython.cast(list, value):
            if type(item) is dict or type(item) is list:
                count += _members(item)
    return count


def whole(number: Any) -> Any:
    """JSON has one kind of number, so 4.0 is an integer."""
    return number if type(number) is int else int(number)


def unscaled(number: Any) -> Any:
    """An int, a Decimal or a finite float, as a value of `ANY_DECIMAL`."""
    real: cython.double
    power: cython.double = 1.0
    digits: cython.longlong
    places: cython.int
    if type(number) is int:
        return number * _POWERS[_SCALE]
    if type(number) is float:
        real = number
        for places in range(16):
            if not -1e15 < real * power < 1e15:
                break
            digits = cython.cast(cython.longlong, real * power + (0.5 if real > 0 else -0.5))
            if digits / power == real:
                return digits * _POWERS[_SCALE - places]
            power *= 10.0
        number = Decimal(repr(number))
    numerator, denominator = number.as_integer_ratio()
    factor, rest = divmod(_POWERS[_SCALE], denominator)
    if rest:
        expected = f"at most {_SCALE} decimal places, in a number that the contract reads"
        raise Undecodable("limit", expected, "more")
    return numerator * factor


def nanoseconds(text: str) -> Any:
    """An RFC 3339 time, since 1970. Digits past the ninth are dropped."""
    encoded: bytes = text.encode("utf-8")  # the decoder lets no lone surrogate through
    data: cython.p_const_uchar = encoded
    end: cython.Py_ssize_t = len(encoded)
    if end < 20 or data[4] != 45 or data[7] != 45 or data[10] | 32 != 116:
        raise _no_time()
    century: cython.longlong = _pair(data, 0, 99)
    year: cython.longlong = century * 100 + _pair(data, 2, 99)
    month: cython.longlong = _pair(data, 5, 12)
    day: cython.longlong = _pair(data, 8, 31)
    seconds: cython.longlong = _minutes(data, 11) * 60 + _pair(data, 17, 60)
    if data[16] != 58 or month == 0 or not 1 <= day <= _days_in(year, month):
        raise _no_time()
    at: cython.Py_ssize_t = 19
    nanos: cython.longlong = 0
    worth: cython.longlong = 100_000_000
    if data[at] == 46 and at + 1 < end and 48 <= data[at + 1] <= 57:
        at += 1
        while at < end and 48 <= data[at] <= 57:
            nanos += worth * (data[at] - 48)
            worth //= 10
            at += 1
    if end - at == 6 and (data[at] == 43 or data[at] == 45):
        seconds += _minutes(data, at + 1) * (60 if data[at] == 45 else -60)
    elif end - at != 1 or data[at] | 32 != 122:
        raise _no_time()
    # Years start in March, which puts the leap day last, and 400 are added to stay above zero.
    year += 400 - (month < 3)
    day += (153 * ((month + 9) % 12) + 2) // 5 + year * 365 + year // 4 - year // 100 + year // 400
    seconds += (day - 865_566) * 86_400
    if -9_000_000_000 < seconds < 9_000_000_000:
        return seconds * 1_000_000_000 + nanos
    return _BILLION * seconds + nanos


@cython.cfunc
@cython.exceptval(-1, check=False)
def _pair(data: cython.p_const_uchar, at: cython.Py_ssize_t, most: cython.int) -> cython.int:
    number: cython.int = data[at] * 10 + data[at + 1] - 11 * 48
    if not (48 <= data[at] <= 57 and 48 <= data[at + 1] <= 57) or number > most:
        raise _no_time()
    return number


@cython.cfunc
@cython.exceptval(-1, check=False)
def _minutes(data: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.int:
    if data[at + 2] != 58:
        raise _no_time()
    return _pair(data, at, 23) * 60 + _pair(data, at + 3, 59)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _days_in(year: cython.longlong, month: cython.longlong) -> cython.int:
    if month == 2:
        return 29 if year % 4 == 0 and (year % 100 != 0 or year % 400 == 0) else 28
    return 30 if month in (4, 6, 9, 11) else 31


def _no_time() -> Undecodable:
    return Undecodable("schema", "a time with its offset, like 2026-01-31T12:00:00Z", "other text")
