# cython: language_level=3
"""The quick test that spares most records the work of spelling out their masked values.

For each spelling that `spellings` gives, it must look for some part that the spelling always has.
"""

from binascii import b2a_base64
from datetime import date
from decimal import Decimal
from struct import pack

from enforcer.schema.varint import encode_long, varint

_EPOCH_DAY = date(1970, 1, 1).toordinal()


cpdef list suspects(dict units, bytes data, list hidden):
    """Those of the replaced values of which `data` may hold some spelling, or None for none.

    `units` is the Speller's.
    """
    cdef list found = None
    cdef tuple one, unit
    for one in hidden:
        unit = units.get(one[0])
        if unit is None or _may_hold(data, one[1], unit[0], unit[1]):
            found = found or []
            found.append(one)
    return found


cdef list suspects_in_headers(dict units, headers, list hidden):
    cdef list parts = []
    for name, content in headers:
        parts.append((<str?>name).encode("utf-8", "surrogatepass"))
        if content is not None:
            parts.append(content)
    return suspects(units, b"\0".join(parts), hidden)


cdef bint _may_hold(bytes data, clear, tick, scale) except -1:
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
        return abs(real) >= 2**23 or True in [_has(data, one) for one in forms]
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


cdef bint _may_hold_text(bytes data, str text) except -1:
    if len(text) > len(data):
        return False
    # Every spelling but the plain one has an escape in it, or a plus for a space.
    cdef unsigned char byte
    for byte in data:
        if byte in (92, 37, 43):  # \, % and +
            return True
    return _has(data, text.encode("utf-8", "surrogatepass"))


cdef bint _may_hold_whole(bytes data, number) except -1:
    if _has(data, str(abs(number)).encode()) or _has(data, (number & 0xFFFFFFFF).to_bytes(4)):
        return True
    if data.isascii():  # a varint of several bytes never is
        return False
    return _has(data, encode_long(number)) or _has(data, varint(number % 2**64))


cdef bint _has_exponent(bytes data) noexcept:
    """Whether an e follows digits that no letter precedes, as it does in 1.5e3."""
    cdef bint in_number = False, in_word = False
    cdef unsigned char byte
    for byte in data:
        if in_number and byte in (69, 101):
            return True
        if 48 <= byte <= 57:
            in_number = not in_word
        else:
            in_number, in_word = False, 65 <= byte <= 90 or 97 <= byte <= 122
    return False


cdef bint _has(bytes data, bytes part) except -1:
    # `in` first tries `part` as a number, at the price of an exception.
    return len(part) <= len(data) and data.find(part) >= 0
