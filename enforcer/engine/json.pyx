# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Reads JSON text strictly, by RFC 8259, and puts every value on the tape.

It refuses a repeated key, since some consumers keep the first and others the last. Each step
returns the next offset, or FAULT.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from enforcer.engine.tape cimport (
    ASCII, BOOLEAN, FAULT, FRACTION, INTEGER, LIST, NULL_, NUMERAL, OBJECT, SKIPPED, TEXT, Tape,
    Token, byte, check_utf8, hash_of, push,
)

from enforcer.engine.faults import Fault, Undecodable

cdef enum:
    DEPTH = 100
    NUMBER_CHARACTERS = 400
    EXPONENT_DIGITS = 3
    MOST_BYTES = 16 * 1024 * 1024

MAX_DEPTH, MAX_NUMBER_CHARACTERS, MAX_BYTES = DEPTH, NUMBER_CHARACTERS, MOST_BYTES

cdef uint64_t ONES = 0x0101010101010101ULL, HIGH_BITS = 0x8080808080808080ULL


def decode(bytes value not None, int start):
    """The value in Python's types. A number is an int, a float that stands for it, or a Decimal."""
    cdef JsonText text = JsonText()
    if not 0 <= start <= len(value) < 2**30:
        raise ValueError("the datum must start within the value, which must be under 1 GiB")
    text.tape, text.data, text.end = Tape(), value, len(value)
    text.tape.load(value, start, len(value))
    if text.document(start) == FAULT:
        raise Undecodable(*text.fault[:3])
    return text.tape.plain(0)


def envelope_parts(bytes value not None):
    """The first two members of Connect's envelope, or None where this is no such envelope.

    Under "schema" and "payload", it gives where the member's comma or brace is, and where its value
    starts and stops. A payload that follows its schema is not read, so it stops with the record.
    """
    cdef JsonText text = JsonText()
    cdef int end = min(len(value), MOST_BYTES), opening, start, at
    cdef dict parts = {}
    text.tape, text.data, text.end = Tape(), value, end
    text.tape.load(value, 0, end)
    at = past_space(text.data, 0, end)
    for mark in b"{,":
        if at >= end or text.data[at] != mark:
            return None
        opening, text.tape.count = at, 0
        at = text.value(past_space(text.data, at + 1, end), 1)
        if at == FAULT or text.tape.tokens[0].kind != TEXT:
            return None
        name, at = text.tape.plain(0), past_space(text.data, at, end)
        if name not in ("schema", "payload") or name in parts or at >= end or text.data[at] != c":":
            return None
        start = past_space(text.data, at + 1, end)
        at = end if parts and name == "payload" else text.value(start, 1)
        if at == FAULT:
            return None
        parts[name], at = (opening, start, at), past_space(text.data, at, end)
    return parts


cdef class JsonText(Reader):
    """`known_schema` is valid JSON that is passed over as the value of an envelope's `schema`."""

    cdef int document(self, int at) except -1:
        """Returns the index of the value's token."""
        cdef int index = self.tape.count, size = self.end - at
        if size > MOST_BYTES:
            limit = f"at most {MOST_BYTES >> 20} MiB"
            return self.refuse(Fault("limit", limit, f"{self.end:,} bytes"))
        if size == 0:
            return self.fail("no bytes", -1)
        if size >= 3 and memcmp(self.data + at, b"\xef\xbb\xbf", 3) == 0:
            return self.fail("a byte-order mark, which JSON does not allow", -1)
        if at == 0 and self.data[0] == 0:
            why = "byte 0, as a schema id begins; such records need `wire: confluent`"
            return self.fail(why, -1)
        at = self.value(past_space(self.data, at, self.end), 0)
        if at == FAULT:
            return FAULT
        at = past_space(self.data, at, self.end)
        return index if at == self.end else self.fail("more text after the value", at)

    cdef int fail(self, str what, int at) except -1:
        """The message gives a position, and never the text there."""
        if at >= self.end:
            what = "text that is cut short"
        elif at >= 0:
            what = f"{what} (byte {at - self.tape.start})"
        return self.refuse(Fault("malformed", "one JSON value", what))

    @cython.final
    cdef int value(self, int at, int depth) except -1:
        if at >= self.end:
            return self.fail("", at)
        cdef const byte* data = self.data
        cdef byte first = data[at]
        cdef int index = push(self, NULL_, at), left = self.end - at
        if index == FAULT:
            return FAULT
        if first == c'"':
            at = self.string(index, at + 1)
        elif first == c"-" or c"0" <= first <= c"9":
            at = self.number(index, at)
        elif first == c"{" or first == c"[":
            if depth >= DEPTH:
                return self.refuse(Fault("limit", f"at most {DEPTH} levels of nesting", "more"))
            at = past_space(data, at + 1, self.end)
            at = self.members(index, at, depth) if first == c"{" else self.items(index, at, depth)
        elif left >= 4 and memcmp(data + at, b"null", 4) == 0:
            at += 4
        elif left >= 4 and memcmp(data + at, b"true", 4) == 0:
            self.tape.tokens[index].kind, self.tape.tokens[index].integer, at = BOOLEAN, 1, at + 4
        elif left >= 5 and memcmp(data + at, b"false", 5) == 0:
            self.tape.tokens[index].kind, at = BOOLEAN, at + 5
        else:
            return self.fail("an invalid character", at)
        self.tape.tokens[index].stop = at
        return at

    @cython.final
    cdef int members(self, int index, int at, int depth) except -1:
        cdef const byte* data = self.data
        cdef const byte* name
        cdef Token* token
        cdef int end = self.end, count = 0, outer, part, size
        while count or at >= end or data[at] != c"}":
            if at >= end or data[at] != c'"':
                return self.fail("something else than a key", at)
            # The key is read into the token that its value then takes over.
            outer, part = at, push(self, NULL_, at)
            if part == FAULT or (at := self.string(part, at + 1)) == FAULT:
                return FAULT
            name, size = self.tape.tokens[part].text, self.tape.tokens[part].size
            at = past_space(data, at, end)
            if at >= end or data[at] != c":":
                return self.fail("something else than a colon", at)
            at = past_space(data, at + 1, end)
            if depth == 0 and is_known_schema(self, name, size, at):
                token = &self.tape.tokens[part]
                token.kind, token.start = SKIPPED, at
                token.stop = at = at + len(self.known_schema)
            else:
                self.tape.count = part
                if (at := self.value(at, depth + 1)) == FAULT:
                    return FAULT
            token = &self.tape.tokens[part]
            token.name, token.name_size, token.key = name, size, hash_of(name, size)
            token.outer, count = outer, count + 1
            at = past_space(data, at, end)
            if at < end and data[at] == c"}":
                break
            if at >= end or data[at] != c",":
                return self.fail("something else than a comma or }", at)
            at = past_space(data, at + 1, end)
        token = &self.tape.tokens[index]
        token.kind, token.integer, token.next, token.branch = OBJECT, count, self.tape.count, -1
        if count > 1 and self.tape.has_repeated_name(index):
            expected, observed = "each key once in an object", "a key that occurs twice"
            return self.refuse(Fault("malformed", expected, observed))
        return at + 1

    cdef int items(self, int index, int at, int depth) except -1:
        cdef const byte* data = self.data
        cdef Token* token
        cdef int end = self.end, count = 0
        while count or at >= end or data[at] != c"]":
            if (at := self.value(at, depth + 1)) == FAULT:
                return FAULT
            at, count = past_space(data, at, end), count + 1
            if at < end and data[at] == c"]":
                break
            if at >= end or data[at] != c",":
                return self.fail("something else than a comma or ]", at)
            at = past_space(data, at + 1, end)
        token = &self.tape.tokens[index]
        token.kind, token.integer, token.next = LIST, count, self.tape.count
        return at + 1

    @cython.final
    cdef int string(self, int index, int at) except -1:
        """`at` is past the opening quote."""
        cdef const byte* data = self.data
        cdef int first = at, end = self.end
        cdef uint64_t word, seen = 0
        while end - at >= 8:
            memcpy(&word, data + at, 8)
            if ends_plain_text(word):
                break
            seen, at = seen | word, at + 8
        while at < end and data[at] != c'"' and data[at] != c"\\" and data[at] >= c" ":
            seen, at = seen | data[at], at + 1
        if at >= end or data[at] != c'"':
            return self.escaped(index, first, at)
        if seen & HIGH_BITS and check_utf8(data, first, at) == FAULT:
            return self.fail("bytes that are not UTF-8", -1)
        cdef Token* token = &self.tape.tokens[index]
        token.kind, token.text, token.size = TEXT, data + first, at - first
        token.flags = 0 if seen & HIGH_BITS else ASCII
        return at + 1

    cdef int escaped(self, int index, int first, int at) except -1:
        """A string with an escape at `at`. Its token points to a copy without escapes."""
        cdef const byte* data = self.data
        cdef int stop = at, size = 0, code, low
        while stop < self.end and data[stop] != c'"':
            if data[stop] < c" ":
                return self.fail("a control character in a string", stop)
            stop += 2 if data[stop] == c"\\" else 1
        if stop >= self.end:
            return self.fail("", stop)
        if check_utf8(data, first, stop) == FAULT:
            return self.fail("bytes that are not UTF-8", -1)
        # No escape is shorter than the UTF-8 that it stands for.
        cdef bytes kept = PyBytes_FromStringAndSize(NULL, stop - first)
        cdef byte* text = <byte*>PyBytes_AS_STRING(kept)
        at = first
        while at < stop:
            if data[at] != c"\\":
                text[size], size, at = data[at], size + 1, at + 1
                continue
            code = code_unit(data, at, stop) if data[at + 1] == c"u" else unescaped(data[at + 1])
            low = code_unit(data, at + 6, stop) if 0xD800 <= code < 0xDC00 else -1
            if 0xDC00 <= low < 0xE000:
                code, at = 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00, at + 6
            if code < 0 or 0xD800 <= code < 0xE000:
                return self.fail("an invalid escape, or half of a surrogate pair", at)
            size += put_utf8(text + size, code)
            at += 6 if data[at + 1] == c"u" else 2
        self.tape.kept.append(kept)
        cdef Token* token = &self.tape.tokens[index]
        token.kind, token.text, token.size = TEXT, text, size
        return stop + 1

    @cython.final
    cdef int number(self, int index, int at) except -1:
        cdef const byte* data = self.data
        cdef bint is_negative = data[at] == c"-"
        cdef int first = at + is_negative, end = self.end, point, stop, exponent
        cdef uint64_t digits = 0  # it may wrap around, and is then not used
        point = past_digits(data, first, end, &digits)
        if point == first or (data[first] == c"0" and point > first + 1):
            return self.fail("an invalid number", point if point == first else first)
        stop = point
        if point < end and data[point] == c".":
            stop = past_digits(data, point + 1, end, &digits)
            if stop == point + 1:
                return self.fail("an invalid number", stop)
        cdef Token* token = &self.tape.tokens[index]
        cdef int length = stop - first
        exponent = stop
        if stop < end and data[stop] | 32 == c"e":
            exponent = stop + 1 + (stop + 1 < end and data[stop + 1] in (c"+", c"-"))
            stop = past_digits(data, exponent, end, &digits)
            if stop == exponent:
                return self.fail("an invalid number", stop)
        elif length <= 15 or (stop == point and length <= 19 and digits >> 63 == 0):
            token.kind = INTEGER if stop == point else FRACTION
            token.size = 0 if stop == point else stop - point - 1
            token.integer = -<int64_t>digits if is_negative else <int64_t>digits
            return stop
        if length > NUMBER_CHARACTERS or stop - exponent > EXPONENT_DIGITS:
            most = f"{NUMBER_CHARACTERS} digits, and {EXPONENT_DIGITS} in its exponent"
            return self.refuse(Fault("limit", f"a number of at most {most}", "more"))
        token.kind, token.text, token.size = NUMERAL, data + at, stop - at
        return stop


cdef inline bint is_known_schema(JsonText text, const byte* name, int size, int at) noexcept:
    if text.known_schema is None or size != 6 or memcmp(name, b"schema", 6):
        return False
    cdef const byte* known = text.known_schema
    size = len(text.known_schema)
    return size <= text.end - at and memcmp(text.data + at, known, size) == 0


cdef inline int past_digits(const byte* data, int at, int end, uint64_t* digits) noexcept:
    while at < end and c"0" <= data[at] <= c"9":
        digits[0] = digits[0] * 10 + (data[at] - c"0")
        at += 1
    return at


cdef inline bint ends_plain_text(uint64_t word) noexcept:
    """Whether any of the eight bytes is a quote, a backslash or a control character."""
    cdef uint64_t quotes = word ^ (ONES * c'"'), slashes = word ^ (ONES * c"\\")
    cdef uint64_t found = ((quotes - ONES) & ~quotes) | ((slashes - ONES) & ~slashes)
    return (found | ((word - ONES * c" ") & ~word)) & HIGH_BITS != 0


cdef inline int unescaped(byte letter) noexcept:
    if letter in (c'"', c"\\", c"/"):
        return letter
    if letter == c"n" or letter == c"t":
        return 10 if letter == c"n" else 9
    return 13 if letter == c"r" else 8 if letter == c"b" else 12 if letter == c"f" else -1


cdef inline int code_unit(const byte* data, int at, int stop) noexcept:
    """The number of the \\u escape at `at`, or -1."""
    cdef int code = 0, i
    if stop - at < 6 or data[at] != c"\\" or data[at + 1] != c"u":
        return -1
    for i in range(at + 2, at + 6):
        if c"0" <= data[i] <= c"9":
            code = code * 16 + data[i] - c"0"
        elif c"a" <= data[i] | 32 <= c"f":
            code = code * 16 + (data[i] | 32) - c"a" + 10
        else:
            return -1
    return code


cdef inline int put_utf8(byte* text, int code) noexcept:
    cdef int size = 1 if code < 0x80 else 2 if code < 0x800 else 3 if code < 0x10000 else 4, i
    for i in range(size - 1, 0, -1):
        text[i], code = 0x80 | (code & 0x3F), code >> 6
    text[0] = code if size == 1 else <byte>(0xF00 >> size) | code
    return size
