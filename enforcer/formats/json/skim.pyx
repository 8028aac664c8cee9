# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""One pass over a plainly written record, which builds only what the contract reads.

It only ever vouches. Whatever is wrong or merely unusual, such as a `\\u` escape or an exponent,
gives None and goes to the libraries, which alone refuse. `data[at]` is read only for
`at <= end`: a bytes object ends in a NUL, which nothing here accepts.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memcmp

cdef enum:
    NULL_ = 1
    BOOLEAN = 2
    INTEGER = 4
    NUMBER = 8
    STRING = 16
    ARRAY = 32
    OBJECT = 64
    MAX_DEPTH = 50

TYPE_BITS = {
    "null": NULL_, "boolean": BOOLEAN, "integer": INTEGER, "number": NUMBER, "string": STRING,
    "array": ARRAY, "object": OBJECT,
}
MAX_PROPERTIES = 64

cdef object UNSURE = object()


@cython.final
cdef class Node:
    cdef public int types
    cdef public object accepts  # the library's test of a scalar's other keywords
    cdef public Node items, others
    cdef public Py_ssize_t min_items, max_items
    cdef public list members  # None where the object is a map
    cdef public object resembles  # tests whether another key differs from a member only by case
    cdef public unsigned long long required
    cdef public long long low, high  # of an integer
    cdef public list automata  # which a string must satisfy; see `hooks.Shortcut`

    def __init__(self):
        self.low, self.high = -(1LL << 62), 1LL << 62


@cython.final
cdef class Member:
    cdef bytes spelling  # with its closing quote
    cdef object name
    cdef Node node
    cdef bint wanted

    def __init__(self, str name, Node node not None, bint wanted):
        self.spelling, self.name, self.node, self.wanted = name.encode() + b'"', name, node, wanted


@cython.final
cdef class Skimmer:
    cdef Node root
    cdef const unsigned char* data
    cdef Py_ssize_t at, end, max_bytes

    def __init__(self, Node root not None, Py_ssize_t max_bytes):
        self.root, self.max_bytes = root, max_bytes

    def skim(self, bytes value not None, Py_ssize_t start):
        self.data, self.at, self.end = value, start, len(value)
        if not 0 <= start <= self.end or self.end - start > self.max_bytes:
            return None
        datum = self.value(self.root, True, 0)
        self.peek()
        return None if datum is UNSURE or self.at != self.end else datum

    cdef inline unsigned char peek(self) noexcept:
        cdef unsigned char byte = self.data[self.at]
        while byte <= 32 and (byte == 32 or byte == 10 or byte == 13 or byte == 9):
            self.at += 1
            byte = self.data[self.at]
        return byte

    cdef inline bint skip(self, unsigned char byte) noexcept:
        if self.peek() != byte:
            return False
        self.at += 1
        return True

    cdef inline bint word(self, const char* text, Py_ssize_t size) noexcept:
        if self.end - self.at < size or memcmp(self.data + self.at, text, size):
            return False
        self.at += size
        return True

    cdef object value(self, Node node, bint wanted, int depth):
        cdef unsigned char byte = self.peek()
        cdef Py_ssize_t first
        if byte == b"{" or byte == b"[":
            if depth >= MAX_DEPTH or not node.types & (OBJECT if byte == b"{" else ARRAY):
                return UNSURE
            self.at += 1
            if byte == b"{":
                return self.members(node, wanted, depth + 1)
            return self.array(node, wanted, depth + 1)
        wanted = wanted or node.accepts is not None
        if byte == b'"' and node.types & STRING:
            first = self.at = self.at + 1
            found = self.text(wanted)
            if node.automata is not None and found is not UNSURE and not self.matches(node, first):
                return UNSURE
        elif byte == b"-" or 48 <= byte <= 57:
            found = self.number(node, wanted)
        elif node.types & NULL_ and self.word(b"null", 4):
            found = None
        elif node.types & BOOLEAN and self.word(b"true", 4):
            found = True
        elif node.types & BOOLEAN and self.word(b"false", 5):
            found = False
        else:
            return UNSURE
        if node.accepts is not None and found is not UNSURE and not node.accepts(found):
            return UNSURE
        return found

    cdef object text(self, bint wanted):
        cdef const unsigned char* data = self.data
        cdef Py_ssize_t first = self.at, at = self.at
        cdef unsigned char byte = data[at], seen = 0
        while byte != b'"':
            if byte < 32:
                return UNSURE
            if byte == b"\\":
                at += 1
                if wanted or data[at] not in b'"\\/bfnrt':
                    return UNSURE
            seen |= byte
            at += 1
            byte = data[at]
        self.at = at + 1
        if not wanted and seen < 128:
            return None
        try:
            return PyUnicode_DecodeUTF8(<const char*>data + first, at - first, NULL)
        except UnicodeDecodeError:
            return UNSURE

    cdef bint matches(self, Node node, Py_ssize_t first) except -1:
        """For the string just passed. One with an escape is not the text that it spells."""
        cdef bytes automaton
        cdef const unsigned char* rows
        cdef Py_ssize_t at, state
        for automaton in node.automata:
            rows, state = automaton, 1
            for at in range(first, self.at - 1):
                if self.data[at] == b"\\":
                    return False
                state = rows[state * 256 + self.data[at]]
            if not rows[state * 256 + 255]:
                return False
        return True

    cdef object number(self, Node node, bint wanted):
        """Of at most 15 characters, so that a float holds it as `json_values` expects."""
        cdef bint negative = self.data[self.at] == b"-"
        cdef Py_ssize_t first = self.at + negative, at = first, point = -1
        cdef long long digits = 0
        cdef double divisor = 1
        cdef unsigned char byte = self.data[at]
        while at - first < 15 and (48 <= byte <= 57 or (byte == b"." and point < 0)):
            if byte == b".":
                point = at
            else:
                digits = digits * 10 + (byte - 48)
                divisor *= 1 if point < 0 else 10
            at += 1
            byte = self.data[at]
        self.at = at  # a digit or an exponent that is left fails where a comma is expected
        if at == first or point == first or point == at - 1:
            return UNSURE
        if self.data[first] == b"0" and at > first + 1 and point != first + 1:
            return UNSURE
        if not node.types & (INTEGER if point < 0 else NUMBER):
            return UNSURE
        if point < 0 and not node.low <= (-digits if negative else digits) <= node.high:
            return UNSURE
        if not wanted:
            return None
        if point < 0:
            return -digits if negative else digits
        return (-1.0 if negative else 1.0) * (digits / divisor)

    cdef object array(self, Node node, bint wanted, int depth):
        cdef list items = [] if wanted else None
        cdef Py_ssize_t count = 0
        while not self.skip(b"]"):
            if node.items is None or (count and not self.skip(b",")):
                return UNSURE
            item = self.value(node.items, wanted, depth)
            if item is UNSURE:
                return UNSURE
            count += 1
            if wanted:
                items.append(item)
        return items if node.min_items <= count <= node.max_items else UNSURE

    cdef object members(self, Node node, bint wanted, int depth):
        cdef dict built = {} if wanted else None
        cdef set strangers = None
        cdef unsigned long long seen = 0
        cdef Py_ssize_t count = 0 if node.members is None else len(node.members)
        cdef Py_ssize_t index = -1, tried
        cdef bint is_first = True, is_kept
        cdef Member member
        cdef Node inner
        while not self.skip(b"}"):
            if not (is_first or self.skip(b",")) or not self.skip(b'"'):
                return UNSURE
            is_first, inner = False, None
            for tried in range(count):  # from the next one, as producers keep an order
                index = 0 if index + 1 >= count else index + 1
                member = <Member>node.members[index]
                if self.word(member.spelling, len(member.spelling)):
                    if seen >> index & 1:
                        return UNSURE
                    seen |= 1ULL << index
                    key, inner, is_kept = member.name, member.node, wanted and member.wanted
                    break
            if inner is None:
                key, inner, is_kept = self.text(True), node.others, wanted and node.members is None
                if strangers is None:
                    strangers = set()
                if key is UNSURE or inner is None or key in strangers:
                    return UNSURE
                if node.resembles is not None and node.resembles(key):
                    return UNSURE
                strangers.add(key)
            item = self.value(inner, is_kept, depth) if self.skip(b":") else UNSURE
            if item is UNSURE:
                return UNSURE
            if is_kept:
                built[key] = item
        return built if seen & node.required == node.required else UNSURE
