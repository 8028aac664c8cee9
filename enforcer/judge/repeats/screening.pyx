# cython: language_level=3
"""The quick test that spares most records the work of spelling out their masked values.

For each spelling that `spellings` gives, it must look for some part that the spelling always has.
"""

from libc.string cimport memchr, memcmp

from binascii import b2a_base64
from datetime import date
from decimal import Decimal
from struct import pack

from enforcer.schema.varint import encode_long, varint

cdef enum:
    SHORT_BYTES = 1024

_EPOCH_DAY = date(1970, 1, 1).toordinal()


cpdef list suspects(dict units, bytes data, list hidden):
    """Those of the replaced values of which `data` may hold some spelling, or None for none.

    `units` is the Speller's.
    """
    cdef list found = None
    cdef tuple one, unit, last = None
    cdef bint is_suspect = False
    for one in hidden:
        # A change event has most values twice, in `before` and in `after`.
        if last is None or last[0] is not one[0] or type(one[1]) is not str or last[1] != one[1]:
            unit, last = units.get(one[0]), one
            is_suspect = unit is None or _may_hold(data, one[1], unit[0], unit[1])
        if is_suspect:
            found = found or []
            found.append(one)
    return found


cdef list suspects_in_headers(dict units, headers, list hidden):
    cdef list parts = []
    for name, content in headers:
        parts.append(_utf8(name))
        if content is not None:
            parts.append(content)
    return suspects(units, b"\0".join(parts), hidden)


cdef bint _may_hold(bytes data, clear, tick, scale) except -1:
    if type(clear) is str:
        return tick or scale or _may_hold_text(data, clear)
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


cdef inline bytes _utf8(str text):
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


cdef bint _may_hold_text(bytes data, str text) except -1:
    if len(text) > len(data):
        return False
    # No escaping touches a letter or a digit, so every spelling has their longest run.
    cdef bytes plain = _utf8(text)
    cdef const char* own = plain
    cdef Py_ssize_t at, run = 0, longest = 0, stop = 0
    for at in range(len(plain)):
        run = run + 1 if c"0" <= own[at] <= c"9" or c"a" <= own[at] | 32 <= c"z" else 0
        if run > longest:
            longest, stop = run, at + 1
    if not _has_bytes(data, own + stop - longest, longest):
        return False
    # Every spelling but the plain one has an escape in it, or a plus for a space.
    return _has(data, plain) or _has(data, b"\\") or _has(data, b"%") or _has(data, b"+")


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


cdef inline bint _has(bytes data, bytes part) except -1:
    return _has_bytes(data, part, len(part))


cdef bint _has_bytes(bytes data, const char* part, Py_ssize_t size) except -1:
    if len(data) > SHORT_BYTES:  # Python's search is linear for any input, but slow to start
        return data.find(part[:size]) >= 0
    cdef const char* at = data
    cdef const char* last = at + len(data) - min(size, len(data))
    while 0 < size <= len(data) and at <= last:
        at = <const char*>memchr(at, part[0], last - at + 1)
        if at == NULL or memcmp(at, part, size) == 0:
            return at != NULL
        at += 1
    return size == 0
