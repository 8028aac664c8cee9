# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""The quick test that spares most records the work of spelling out their masked values.

For each spelling that `spellings` gives, it must look for some part that the spelling always has.
"""

from binascii import b2a_base64
from datetime import date
from decimal import Decimal
from struct import pack
from typing import Any

import cython

from enforcer.schema.varint import encode_long, varint

_EPOCH_DAY = date(1970, 1, 1).toordinal()


def suspects(units: dict[Any, Any], data: bytes, hidden: list[Any]) -> list[Any]:
    """Those of the replaced values of which `data` may hold some spelling.

    `units` is the Speller's.
    """
    found = []
    for one in hidden:
        unit = units.get(one[0])
        if unit is None or _may_hold(data, one[1], unit[0], unit[1]):
            found.append(one)
    return found


def joined(headers: Any) -> bytes:
    parts: list[bytes] = []
    for name, content in headers:
        parts.append(cython.cast(str, name).encode("utf-8", "surrogatepass"))
        if content is not None:
            parts.append(content)
    return b"\0".join(parts)


@cython.cfunc
def _may_hold(data: bytes, clear: Any, tick: Any, scale: Any) -> cython.bint:
    if type(clear) is str:
        return bool(tick or scale) or _may_hold_text(data, clear)
    if type(clear) not in (int, float, Decimal) or not -(2**62) < clear < 2**62:
        return True
    if _may_hold_whole(data, int(clear)) or _has_exponent(data):
        return True
    if type(clear) is not int:
        real = float(clear)
        single, double = pack("<f", real), pack("<d", real)
        forms = (single, single[::-1], double, double[::-1])
        # A float's shortest spelling can differ from its value before the point too.
        return abs(real) >= 2**23 or any(_has(data, one) for one in forms)
    if tick:
        seconds = clear * tick // 1_000_000_000
        if not -60_000_000_000 < seconds < 250_000_000_000:
            return True
        year = date.fromordinal(_EPOCH_DAY + seconds // 86_400).year
        return _has(data, b"%04d-" % year) or _has(data, b"%d" % (abs(seconds) // 10))
    if scale:
        unscaled = clear.to_bytes((clear + (clear < 0)).bit_length() // 8 + 1, signed=True)
        if _has(data, unscaled) or _has(data, b2a_base64(unscaled, newline=False)):
            return True
        whole = abs(clear) // 10**scale
        double = pack("<d", clear / 10**scale)
        if _has(data, double) or _has(data, double[::-1]):
            return True
        return _may_hold_whole(data, whole if clear > 0 else -whole)
    return False


@cython.cfunc
def _may_hold_text(data: bytes, text: str) -> cython.bint:
    if len(text) > len(data):
        return False
    # Every spelling but the plain one has an escape in it, or a plus for a space.
    byte: cython.uchar
    for byte in data:
        if byte in (92, 37, 43):  # \, % and +
            return True
    return _has(data, text.encode("utf-8", "surrogatepass"))


@cython.cfunc
def _may_hold_whole(data: bytes, number: Any) -> cython.bint:
    if _has(data, str(abs(number)).encode()) or _has(data, (number & 0xFFFFFFFF).to_bytes(4)):
        return True
    if data.isascii():  # a varint of several bytes never is
        return False
    return _has(data, encode_long(number)) or _has(data, varint(number % 2**64))


@cython.cfunc
def _has_exponent(data: bytes) -> cython.bint:
    """Whether an e follows digits that no letter precedes, as it does in 1.5e3."""
    in_number: cython.bint = False
    in_word: cython.bint = False
    byte: cython.uchar
    for byte in data:
        if in_number and byte in (69, 101):
            return True
        if 48 <= byte <= 57:
            in_number = not in_word
        else:
            in_number, in_word = False, 65 <= byte <= 90 or 97 <= byte <= 122
    return False


@cython.cfunc
def _has(data: bytes, part: bytes) -> cython.bint:
    # `in` first tries `part` as a number, at the price of an exception.
    return len(part) <= len(data) and data.find(part) >= 0
