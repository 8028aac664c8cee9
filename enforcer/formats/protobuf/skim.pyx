# cython: language_level=3, boundscheck=False, wraparound=False
"""One pass over a plainly written message, which builds only what the contract reads.

It only ever vouches. Whatever is wrong or merely unusual, such as a field that occurs twice, gives
None and goes to the library, which alone refuses. `data[at]` is read only once `at < end` is known.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    # By wire type: varints, four bytes, eight bytes, and those with a length.
    INT32, INT64, UINT32, UINT64, SINT32, SINT64, BOOL
    FIXED32, SFIXED32, FLOAT
    FIXED64, SFIXED64, DOUBLE
    STRING, BYTES, MESSAGE, TIMESTAMP, DURATION, ENTRY

cdef enum:
    MAX_DEPTH = 40

KINDS = {
    "int32": INT32, "enum": INT32, "int64": INT64, "uint32": UINT32, "uint64": UINT64,
    "sint32": SINT32, "sint64": SINT64, "bool": BOOL, "fixed32": FIXED32, "sfixed32": SFIXED32,
    "float": FLOAT, "fixed64": FIXED64, "sfixed64": SFIXED64, "double": DOUBLE, "string": STRING,
    "bytes": BYTES, "message": MESSAGE, "timestamp": TIMESTAMP, "duration": DURATION,
    "entry": ENTRY,
}
MAX_FIELDS = 64

cdef object UNSURE = object()


@cython.final
cdef class Message:
    cdef public list fields  # by number; None for one that is left to the library
    cdef public dict blank  # the wanted fields' values while they are unset

    def __init__(self):
        self.fields, self.blank = [], {}


@cython.final
cdef class Field:
    cdef object name
    cdef int kind, wire_type
    cdef uint64_t bit  # shared by the fields of a oneof
    cdef bint repeated, wanted
    cdef Message message

    def __init__(self, name, int kind, int place, bint repeated, bint wanted, Message message):
        assert 0 <= place < 64 and (message is not None or kind not in (MESSAGE, ENTRY))
        self.name, self.kind, self.bit, self.message = name, kind, 1ULL << place, message
        self.repeated, self.wanted = repeated, wanted
        self.wire_type = 0 if kind <= BOOL else 5 if kind <= FLOAT else 1 if kind <= DOUBLE else 2


@cython.final
cdef class Skimmer:
    cdef Message root
    cdef object tag
    cdef const unsigned char* data
    cdef Py_ssize_t at, max_bytes
    cdef uint64_t bits

    def __init__(self, Message root not None, Py_ssize_t max_bytes, tag):
        """With a `tag`, a datum is (tag, value)."""
        self.root, self.max_bytes, self.tag = root, max_bytes, tag

    def skim(self, bytes value not None, Py_ssize_t start):
        if not 0 <= start <= len(value) or len(value) - start > self.max_bytes:
            return None
        self.data, self.at = value, start
        datum = self.message(self.root, len(value), True, 0)
        return None if datum is UNSURE else datum if self.tag is None else (self.tag, datum)

    cdef inline bint varint(self, Py_ssize_t end, int most_bytes) noexcept:
        cdef unsigned char byte
        cdef int count
        self.bits = 0
        for count in range(most_bytes):
            if self.at >= end:
                return False
            byte = self.data[self.at]
            self.at += 1
            self.bits |= <uint64_t>(byte & 127) << 7 * count
            if byte < 128:
                return count < 9 or byte < 2
        return False

    cdef inline Py_ssize_t end_of_value(self, Py_ssize_t end) noexcept:
        """After reading its length. Negative if it doesn't fit."""
        if not self.varint(end, 4) or <Py_ssize_t>self.bits > end - self.at:
            return -1
        return self.at + <Py_ssize_t>self.bits

    cdef object message(self, Message message, Py_ssize_t end, bint wanted, int depth):
        cdef dict built = message.blank.copy() if wanted else None
        cdef uint64_t seen = 0
        cdef Py_ssize_t stop
        cdef bint is_kept, is_packed
        cdef Field field
        if depth > MAX_DEPTH:
            return UNSURE
        while self.at < end:
            if not self.varint(end, 2) or <Py_ssize_t>(self.bits >> 3) >= len(message.fields):
                return UNSURE
            field = <Field>message.fields[self.bits >> 3]
            if field is None or (seen & field.bit and not field.repeated):
                return UNSURE
            is_kept, is_packed = wanted and field.wanted, <int>(self.bits & 7) != field.wire_type
            if is_packed and not (field.repeated and self.bits & 7 == 2):
                return UNSURE
            if is_kept and field.repeated and not seen & field.bit:
                built[field.name] = {} if field.kind == ENTRY else []
            seen |= field.bit
            stop = self.end_of_value(end) if is_packed else end
            if stop < 0:
                return UNSURE
            while self.at < stop or not is_packed:
                item = self.value(field, stop, is_kept, depth)
                if item is UNSURE:
                    return UNSURE
                if is_kept and field.kind == ENTRY:
                    if "value" not in item:  # an unset message, which the library makes empty
                        return UNSURE
                    built[field.name][item["key"]] = item["value"]
                elif is_kept and field.repeated:
                    (<list>built[field.name]).append(item)
                elif is_kept:
                    built[field.name] = item
                if not is_packed:
                    break
        return built

    cdef object value(self, Field field, Py_ssize_t end, bint wanted, int depth):
        cdef int kind = field.kind
        cdef Py_ssize_t first, size, stop
        cdef unsigned char seen = 0
        if field.wire_type == 0:
            if not self.varint(end, 10):
                return UNSURE
            return _number(kind, self.bits) if wanted else None
        if field.wire_type != 2:
            size = 4 if field.wire_type == 5 else 8
            if end - self.at < size:
                return UNSURE
            self.bits = 0
            for first in range(size):
                self.bits |= <uint64_t>self.data[self.at + first] << 8 * first
            self.at += size
            return _number(kind, self.bits) if wanted else None
        stop = self.end_of_value(end)
        if stop < 0:
            return UNSURE
        if kind == TIMESTAMP or kind == DURATION:
            return self.time(stop, kind == DURATION)
        if kind >= MESSAGE:
            return self.message(field.message, stop, wanted, depth + 1)
        first, self.at = self.at, stop
        if kind == BYTES:
            return self.data[first:stop] if wanted else None
        if not wanted:
            for size in range(first, stop):
                seen |= self.data[size]
            if seen < 128:
                return None
        try:
            return PyUnicode_DecodeUTF8(<const char*>self.data + first, stop - first, NULL)
        except UnicodeDecodeError:
            return UNSURE

    cdef object time(self, Py_ssize_t end, bint is_duration):
        """A `Timestamp` or a `Duration`, in nanoseconds."""
        cdef int64_t seconds = 0, nanos = 0
        cdef unsigned char tag
        while self.at < end:
            tag = self.data[self.at]
            self.at += 1
            if (tag != 8 and tag != 16) or not self.varint(end, 10):
                return UNSURE
            if tag == 8:
                seconds = <int64_t>self.bits
            else:
                nanos = <int32_t>self.bits
        if not -9_000_000_000LL < seconds < 9_000_000_000LL:
            return UNSURE
        if not -1_000_000_000LL < nanos < 1_000_000_000LL:
            return UNSURE
        # A timestamp's nanos are never negative, and a duration's have the sign of its seconds.
        if nanos < 0 and (not is_duration or seconds > 0):
            return UNSURE
        if nanos > 0 and is_duration and seconds < 0:
            return UNSURE
        return seconds * 1_000_000_000LL + nanos


cdef object _number(int kind, uint64_t bits):
    cdef uint32_t low = <uint32_t>bits
    cdef float single
    cdef double real
    if kind == INT32 or kind == SFIXED32:
        return <int32_t>low
    if kind == INT64 or kind == SFIXED64:
        return <int64_t>bits
    if kind == UINT32 or kind == FIXED32:
        return low
    if kind == SINT32:
        return <int32_t>(low >> 1) ^ -<int32_t>(low & 1)
    if kind == SINT64:
        return <int64_t>(bits >> 1) ^ -<int64_t>(bits & 1)
    if kind == BOOL:
        return bits != 0
    if kind == FLOAT:
        memcpy(&single, &low, 4)
        return single
    if kind == DOUBLE:
        memcpy(&real, &bits, 8)
        return real
    return bits
