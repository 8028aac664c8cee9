from libc.stdint cimport int64_t

from enforcer.engine.tape cimport (
    ASCII, BYTES, FRACTION, INTEGER, LIST, OBJECT, REAL, TEXT, Token, byte, float_from,
    nearest_double,
)

cdef enum:
    ASK, INTEGER_RANGE, REAL_RANGE, NUMBER_RANGE, LENGTH_RANGE, AUTOMATON, RECENT, NOT_FUTURE


cdef class Check:
    cdef int kind
    cdef int64_t low, high
    cdef double lowest, highest
    cdef bytes automaton
    cdef const byte* rows
    cdef readonly object check, whole


cdef inline bint passes(Check check, const Token* token, int64_t now_ms) noexcept:
    """May only say yes. Where it says no, the constraint's exact test in Python decides."""
    cdef int kind = check.kind, i
    cdef size_t state = 1
    cdef int64_t number = token.integer
    cdef double real
    if kind == INTEGER_RANGE:
        return token.kind == INTEGER and check.low <= number <= check.high
    if kind == AUTOMATON:
        if token.kind != TEXT:
            return False
        for i in range(token.size):
            state = (check.rows + token.text[i])[state << 8]
        return check.rows[(state << 8) + 255] != 0
    if kind == LENGTH_RANGE:
        if token.kind == TEXT or token.kind == BYTES:
            number = token.size
            for i in range(token.size if token.kind == TEXT and not token.flags & ASCII else 0):
                number -= token.text[i] & 0xC0 == 0x80  # the rest of a character
        elif token.kind != LIST and token.kind != OBJECT:
            return False
        return check.low <= number <= check.high
    if kind == REAL_RANGE:
        return token.kind == REAL and check.lowest <= float_from(number, 8) <= check.highest
    if kind == NUMBER_RANGE:
        if token.kind != INTEGER and token.kind != FRACTION:
            return False
        # Rounding keeps order, so a strict inequality of the doubles holds for the exact numbers.
        real = nearest_double(token)
        return check.lowest < real < check.highest
    if kind == ASK or token.kind != INTEGER or number < 0:
        return False
    # `low` is a span in milliseconds, and `high` how many of the value's units make one.
    number //= check.high
    return number >= now_ms - check.low if kind == RECENT else number < now_ms + check.low
