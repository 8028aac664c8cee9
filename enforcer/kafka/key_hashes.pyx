# cython: language_level=3, cdivision=True
"""The hashes of the stock partitioners, in C, since the relay may check every record's place."""

cimport cython


@cython.final
cdef class Partitioner:
    def __init__(self):
        raise TypeError("use one of this module's partitioners")

    def __call__(self, bytes key not None, int32_t partitions):
        if partitions < 1:
            raise ValueError(f"a topic can't have {partitions} partitions")
        return self.home(key, len(key), partitions)


cdef inline uint32_t _word(const unsigned char *at) noexcept:
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef uint32_t _murmur2(const unsigned char *key, size_t size) noexcept:
    """With Kafka's seed, and without the sign bit."""
    cdef uint32_t factor = 0x5BD1E995, state = 0x9747B28CU ^ <uint32_t>size, word
    cdef size_t at, whole = size - size % 4
    for at in range(0, whole, 4):
        word = _word(key + at) * factor
        state = state * factor ^ (word ^ word >> 24) * factor
    if whole < size:
        for at in range(whole, size):
            state ^= <uint32_t>key[at] << 8 * (at - whole)
        state *= factor
    state = (state ^ state >> 13) * factor
    return (state ^ state >> 15) & 0x7FFFFFFF


# Row n holds the remainder of each byte when n zero bytes follow it, so a step takes four bytes.
cdef uint32_t _REMAINDERS[4][256]


cdef void _fill_remainders() noexcept:
    cdef uint32_t byte, state
    cdef int row, _bit
    for byte in range(256):
        state = byte
        for row in range(4):
            for _bit in range(8):
                state = state >> 1 ^ (0xEDB88320U if state & 1 else 0)
            _REMAINDERS[row][byte] = state


cdef uint32_t _crc32(const unsigned char *key, size_t size) noexcept:
    cdef uint32_t state = 0xFFFFFFFFU
    cdef size_t at, whole = size - size % 4
    for at in range(0, whole, 4):
        state ^= _word(key + at)
        state = (
            _REMAINDERS[3][state & 255]
            ^ _REMAINDERS[2][state >> 8 & 255]
            ^ _REMAINDERS[1][state >> 16 & 255]
            ^ _REMAINDERS[0][state >> 24]
        )
    for at in range(whole, size):
        state = state >> 8 ^ _REMAINDERS[0][(state ^ key[at]) & 255]
    return ~state


cdef uint32_t _fnv1a(const unsigned char *key, size_t size) noexcept:
    """sarama reads the hash as a signed number, and takes its magnitude."""
    cdef uint32_t state = 0x811C9DC5U
    cdef size_t at
    for at in range(size):
        state = (state ^ key[at]) * 0x01000193U
    return ~state + 1 if state >> 31 else state


cdef Partitioner _partitioner(KeyHash hash):
    cdef Partitioner partitioner = Partitioner.__new__(Partitioner)
    partitioner.hash = hash
    return partitioner


_fill_remainders()
murmur2 = _partitioner(_murmur2)
crc32 = _partitioner(_crc32)
fnv1a = _partitioner(_fnv1a)
