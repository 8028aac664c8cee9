# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The one parser of RFC 3339 times. A leap second counts as the second after it."""


def nanoseconds(str text not None):
    """Since 1970, or None if the text is no such time. Digits past the ninth are dropped."""
    cdef int64_t seconds
    cdef int nanos
    if not text.isascii() or len(text) >= 2**31:
        return None
    cdef bytes data = text.encode()
    if not parse_time(data, len(data), &seconds, &nanos):
        return None
    return <object>seconds * 1_000_000_000 + nanos


cdef bint parse_time(const byte* text, int size, int64_t* seconds, int* nanos) noexcept:
    if size < 20 or text[4] != c"-" or text[7] != c"-" or text[10] | 32 != c"t" or text[16] != c":":
        return False
    cdef int century = pair(text, 99), years = pair(text + 2, 99), month = pair(text + 5, 12)
    cdef int day = pair(text + 8, 31), minutes = clock(text + 11), second = pair(text + 17, 60)
    cdef int year = century * 100 + years, at = 19, worth = 100_000_000, offset = 0
    if min(century, years, minutes, second) < 0 or month < 1:
        return False
    if not 1 <= day <= days_in(year, month):
        return False
    nanos[0] = 0
    if text[at] == c"." and at + 1 < size and c"0" <= text[at + 1] <= c"9":
        at += 1
        while at < size and c"0" <= text[at] <= c"9":
            nanos[0] += worth * (text[at] - c"0")
            worth //= 10
            at += 1
    if size - at == 6 and (text[at] == c"+" or text[at] == c"-"):
        offset = clock(text + at + 1)
        if offset < 0:
            return False
        minutes += offset if text[at] == c"-" else -offset
    elif size - at != 1 or text[at] | 32 != c"z":
        return False
    # Years start in March, which puts the leap day last, and 400 are added to stay above zero.
    year += 400 - (month < 3)
    day += (153 * ((month + 9) % 12) + 2) // 5 + year * 365 + year // 4 - year // 100 + year // 400
    seconds[0] = <int64_t>(day - 865_566) * 86_400 + minutes * 60 + second
    return True


cdef inline int pair(const byte* text, int most) noexcept:
    """Two digits, or -1."""
    if not (c"0" <= text[0] <= c"9" and c"0" <= text[1] <= c"9"):
        return -1
    cdef int number = (text[0] - c"0") * 10 + text[1] - c"0"
    return number if number <= most else -1


cdef inline int clock(const byte* text) noexcept:
    """HH:MM in minutes, or -1."""
    cdef int hours = pair(text, 23), minutes = pair(text + 3, 59)
    return hours * 60 + minutes if text[2] == c":" and hours >= 0 and minutes >= 0 else -1


cdef inline int days_in(int year, int month) noexcept:
    if month == 2:
        return 29 if year % 4 == 0 and (year % 100 != 0 or year % 400 == 0) else 28
    return 30 if month in (4, 6, 9, 11) else 31
