from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

ctypedef unsigned char byte

cdef enum:
    FAULT = -2  # returned in place of an offset or an index; -1 is for a Python exception
    ABSENT = -3  # the index of a field that has no token

cdef enum:  # a token's kind
    NULL_
    BOOLEAN
    INTEGER
    FRACTION  # a short JSON number: `integer` has its digits, and `size` its decimal places
    NUMERAL  # any other JSON number, as its text
    REAL  # `integer` has a double's bits
    TEXT
    BYTES
    LIST  # `integer` counts the items. Those that a plan wants follow it.
    OBJECT  # a record or a map, likewise
    PYTHON  # `integer` points to a Python value, such as a very large number
    SKIPPED  # a value that the contract's schema has no type for
    KINDS

cdef enum:  # a token's flags
    ASCII = 1
    INTERNED = 2  # `integer` points to the text as a Python string
    PACKED = 4  # an item of Protobuf's packed list, which has no tag of its own
    LIMITED = 8  # JSON Schema says more about this value than its type


cdef struct Token:
    const byte* text
    const byte* name  # its key in a map or a JSON object
    int64_t integer
    int size  # of `text`
    int name_size
    int key  # the position of its field in the contract's record, or the hash of `name`
    int next  # the index of the first token that is not part of this value
    int outer  # where its bytes start, if its tag, key or union index is counted
    int start
    int stop
    int branch  # in the contract's union
    uint8_t kind
    uint8_t flags


cdef struct Prefix:  # a length that must be written anew if a mask changes what it counts
    int start
    int body
    int stop
    int first  # the tokens within it
    int next


cdef class Tape:
    cdef Token* tokens
    cdef int count, capacity, limit
    cdef Prefix* prefixes
    cdef int prefix_count, prefix_capacity
    cdef list kept  # the Python objects that tokens point into
    cdef const byte* data  # the bytes that the tokens' offsets are in
    cdef int start, end
    cdef int head  # how many bytes of the record come before its body
    cdef object value, read_as  # the record, and the schema that it was last found valid for
    cdef int root
    cdef Tape next_spare

    cdef int load(self, const byte* data, int start, int end) except -1
    cdef int grow(self) except -1
    cdef int open_prefix(self, int start, int body, int stop) except -1
    cdef int keep(self, int at, object value) except -1
    cdef int has_repeated_name(self, int at) except -1
    cdef object plain(self, int at)


cdef class Reader:
    cdef Tape tape
    cdef const byte* data
    cdef int end
    cdef readonly object fault
    cdef readonly list trail
    cdef object resumes

    cdef int read(self) except -1
    cdef int fits(self, object test, int at) except -1
    cdef bytes length_prefix(self, int size)
    cdef int refuse(self, object fault) except -1
    cdef int adopt(self, object refusal) except -1


cdef Tape borrow_tape()
cdef void return_tape(Tape tape) noexcept


cdef inline int push(Reader reader, int kind, int start) except -1:
    """Adds a token without parts, and returns its index."""
    cdef int at = reader.tape.count
    if at >= reader.tape.capacity or at >= reader.tape.limit:
        if reader.tape.grow() == FAULT:
            return reader.refuse(too_many_values())
    cdef Token* token = &reader.tape.tokens[at]
    reader.tape.count = token.next = at + 1
    token.kind = kind
    token.outer = token.start = token.stop = start
    token.flags = token.key = token.branch = token.size = token.name_size = token.integer = 0
    token.text = token.name = reader.data
    return at


cdef object too_many_values()
cdef int check_utf8(const byte* data, int at, int stop) noexcept


cdef inline int text_flags(const byte* data, int at, int stop, int end) noexcept:
    """ASCII, 0 for any other UTF-8, or FAULT. It may read the bytes up to `end`."""
    cdef uint64_t seen = 0, word, mask
    cdef int i = at
    cdef const char* leading_ones = b"\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\0"
    if end - stop >= 8:
        # It reads whole words and masks the last, since branches on a length defeat prediction.
        while stop - i > 8:
            memcpy(&word, data + i, 8)
            seen |= word
            i += 8
        memcpy(&word, data + i, 8)
        memcpy(&mask, leading_ones + 8 - (stop - i), 8)
        seen |= word & mask
    else:
        for i in range(at, stop):
            seen |= data[i]
    return check_utf8(data, at, stop) if seen & 0x8080808080808080ULL else ASCII


cdef inline int hash_of(const byte* text, int size) noexcept:
    cdef uint64_t mixed = size, word = 0
    cdef int i
    if size >= 8:
        for i in range(0, size - 8, 8):
            memcpy(&word, text + i, 8)
            mixed = (mixed ^ word) * 0x9E3779B97F4A7C15ULL
            mixed ^= mixed >> 32
        memcpy(&word, text + size - 8, 8)
    else:
        for i in range(size):
            word = word << 8 | text[i]
    return <int>(((mixed ^ word ^ (word >> 29)) * 0x9E3779B97F4A7C15ULL) >> 33)


cdef inline uint64_t little_endian(const byte* data, int size) noexcept:
    cdef uint64_t bits = 0
    cdef int i
    for i in range(size):
        bits |= <uint64_t>data[i] << (8 * i)
    return bits


cdef inline double float_from(uint64_t bits, int size) noexcept:
    cdef unsigned int half = <unsigned int>bits
    cdef float single
    cdef double real
    if size == 4:
        memcpy(&single, &half, 4)
        return single
    memcpy(&real, &bits, 8)
    return real


cdef inline void set_real(Token* token, double real) noexcept:
    token.kind = REAL
    memcpy(&token.integer, &real, 8)


cdef inline void set_symbol(Token* token, bytes spelling, str symbol) noexcept:
    """Both belong to a reader's plan, which outlives the walk."""
    token.kind, token.flags = TEXT, token.flags | INTERNED
    token.text, token.size = spelling, len(spelling)
    token.integer = <int64_t><size_t><PyObject*>symbol


cdef inline double nearest_double(const Token* token) noexcept:
    """Of an INTEGER or a FRACTION. Both operands are exact, so the result is correctly rounded."""
    cdef double divisor = 1
    for _ in range(token.size if token.kind == FRACTION else 0):
        divisor *= 10
    return <double>token.integer / divisor
