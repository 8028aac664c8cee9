cimport cython
from libc.stdint cimport int32_t, uint32_t

ctypedef uint32_t (*KeyHash)(const unsigned char *key, size_t size) noexcept


@cython.final
cdef class Partitioner:
    cdef KeyHash hash

    cdef inline int32_t home(self, const char *key, size_t size, int32_t partitions) noexcept:
        """`partitions` must be positive."""
        return self.hash(<const unsigned char *>key, size) % <uint32_t>partitions
