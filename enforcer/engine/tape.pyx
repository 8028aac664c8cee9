# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The tape: a record's values as a flat list of tokens, each container before its parts.

A token points into the record's own bytes, so reading makes no Python object. Indexing is
unchecked throughout the engine, and memory safety rests on three rules:

- A reader looks at `data[at]` only once it knows that `at < end`. Nothing needs to follow the end.
- An index that comes from the record is compared with its table's size before it is used.
- `push` may move the tokens, so no pointer to one is held across a call that can push.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memcmp

from decimal import Decimal

from enforcer.engine.faults import Fault

# Defaults and empty records take no bytes, so a small record could otherwise hold a vast value.
VALUES_PER_RECORD = 100_000
VALUES_PER_BYTE = 32
MAX_VALUES = 9_000_000

TOKEN_KINDS = {
    type(None): NULL_,
    bool: BOOLEAN,
    int: INTEGER,
    float: FRACTION,
    Decimal: NUMERAL,
    str: TEXT,
    list: LIST,
    dict: OBJECT,
}

cdef enum:
    MOST_KEPT_TOKENS = 262_144  # a larger tape is freed after its record
    FEW_NAMES = 32

cdef int per_record = VALUES_PER_RECORD, per_byte = VALUES_PER_BYTE, most_values = MAX_VALUES
cdef Tape spare = None


cdef Tape borrow_tape():
    """All scanners share a stack of tapes, which the GIL makes safe.

    It holds no more than have been in use at once: one for each thread and level of embedding.
    """
    global spare
    cdef Tape tape = spare
    if tape is None:
        return Tape()
    spare, tape.next_spare = tape.next_spare, None
    return tape


cdef void return_tape(Tape tape) noexcept:
    global spare
    if tape.capacity <= MOST_KEPT_TOKENS:
        tape.next_spare, spare = spare, tape


cdef object too_many_values():
    most = f"{VALUES_PER_RECORD:,} values for rules to read, plus {VALUES_PER_BYTE} for each byte"
    return Fault("limit", f"at most {most}", "more")


cdef int check_utf8(const byte* data, int at, int stop) noexcept:
    """Refuses overlong forms, surrogates and code points past U+10FFFF."""
    cdef byte lead, low, high
    cdef int more, i
    while at < stop:
        lead = data[at]
        at += 1
        if lead < 0x80:
            continue
        if lead < 0xC2 or lead > 0xF4:
            return FAULT
        more = 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        if stop - at < more or not low <= data[at] <= high:
            return FAULT
        for i in range(1, more):
            if data[at + i] & 0xC0 != 0x80:
                return FAULT
        at += more
    return 0


@cython.final
cdef class Tape:
    def __cinit__(self):
        self.kept = []

    def __dealloc__(self):
        PyMem_Free(self.tokens)
        PyMem_Free(self.prefixes)

    cdef int load(self, const byte* data, int start, int end) except -1:
        """Empties the tape for a body."""
        self.data, self.start, self.end = data, start, end
        self.count = self.prefix_count = 0
        self.limit = <int>min(per_record + <int64_t>per_byte * end, most_values)
        self.read_as = None
        if self.kept:
            self.kept = []
        return 0

    cdef int grow(self) except -1:
        if self.count >= self.limit:
            return FAULT
        cdef int capacity = min(2 * self.capacity + 256, self.limit)
        cdef void* tokens = PyMem_Realloc(self.tokens, capacity * sizeof(Token))
        if tokens == NULL:
            raise MemoryError
        self.tokens, self.capacity = <Token*>tokens, capacity
        return 0

    cdef int open_prefix(self, int start, int body, int stop) except -1:
        """Returns its index. The reader sets its `next` once it has read the body."""
        cdef void* prefixes
        if self.prefix_count == self.prefix_capacity:
            prefixes = PyMem_Realloc(self.prefixes, (2 * self.prefix_count + 16) * sizeof(Prefix))
            if prefixes == NULL:
                raise MemoryError
            self.prefixes, self.prefix_capacity = <Prefix*>prefixes, 2 * self.prefix_count + 16
        self.prefixes[self.prefix_count] = Prefix(start, body, stop, self.count, self.count)
        self.prefix_count += 1
        return self.prefix_count - 1

    cdef int keep(self, int at, object value) except -1:
        """Makes the token stand for a Python value."""
        self.kept.append(value)
        self.tokens[at].kind = PYTHON
        self.tokens[at].integer = <int64_t><size_t><PyObject*>value
        return 0

    cdef int has_repeated_name(self, int at) except -1:
        """For an OBJECT whose parts have names, and their hashes as keys."""
        cdef Token* tokens = self.tokens
        cdef Token* one
        cdef int part = at + 1, earlier
        cdef uint64_t seen = 0, bit
        cdef set names
        if tokens[at].integer > FEW_NAMES:  # Python's keyed hash can't be made to collide
            names = set()
            while part < tokens[at].next:
                names.add(tokens[part].name[:tokens[part].name_size])
                part = tokens[part].next
            return len(names) < tokens[at].integer
        while part < tokens[at].next:
            one = &tokens[part]
            bit = 1ULL << (one.key & 63)
            earlier = at + 1 if seen & bit else part
            while earlier < part:
                if tokens[earlier].key == one.key and tokens[earlier].name_size == one.name_size:
                    if memcmp(tokens[earlier].name, one.name, one.name_size) == 0:
                        return True
                earlier = tokens[earlier].next
            seen |= bit
            part = one.next
        return False

    cdef object plain(self, int at):
        """The token's value in Python's types, without any plan."""
        cdef Token* token = &self.tokens[at]
        cdef int kind = token.kind, part = at + 1
        if kind == PYTHON or token.flags & INTERNED:
            return <object><PyObject*><size_t>token.integer
        if kind == TEXT:
            return PyUnicode_DecodeUTF8(<const char*>token.text, token.size, NULL)
        if kind == INTEGER:
            return token.integer
        if kind == BOOLEAN:
            return token.integer != 0
        if kind == REAL:
            return float_from(token.integer, 8)
        if kind == FRACTION:  # of at most 15 digits, so the float stands for only this decimal
            return nearest_double(token)
        if kind == BYTES:
            return token.text[:token.size]
        if kind == NUMERAL:
            digits = token.text[:token.size].decode()
            return int(digits) if digits.lstrip("-").isdigit() else Decimal(digits)
        if kind != LIST and kind != OBJECT:
            return None
        parts = [] if kind == LIST else {}
        while part < token.next:
            if kind == LIST:
                (<list>parts).append(self.plain(part))
            else:
                name = self.tokens[part].name[:self.tokens[part].name_size].decode()
                parts[name] = self.plain(part)
            part = self.tokens[part].next
        return parts


cdef class Reader:
    """Checks a body against its writer's schema, and puts its values on the tape.

    A method that finds the body invalid calls `refuse` and returns FAULT. Each caller then adds
    its own step to the trail, and returns FAULT too.
    """

    cdef int read(self) except -1:
        """Reads the body that the tape was loaded with. Returns the index of its token."""
        raise NotImplementedError

    cdef int fits(self, object test, int at) except -1:
        """Whether the value is of some branch of a union. Only JSON must work that out."""
        raise NotImplementedError

    cdef bytes length_prefix(self, int size):
        raise NotImplementedError

    cdef int refuse(self, object fault) except -1:
        self.fault, self.trail = fault, []
        return FAULT

    cdef int adopt(self, object refusal) except -1:
        """As `refuse`, for an `Undecodable`."""
        self.fault, self.trail = refusal.fault, refusal.trail
        return FAULT
