cimport cython

cdef enum:
    DIGEST_SIZE = 16
    SHARDS = 256


@cython.final
cdef class DigestTable:
    cdef readonly Py_ssize_t value_bytes
    cdef Py_ssize_t width  # of an entry
    cdef Py_ssize_t count
    cdef list _shards
    cdef Py_ssize_t _counts[SHARDS]
    cdef Py_ssize_t _swept_shard, _swept_slot

    cpdef bytes get(self, bytes digest)
    cpdef bytes put(self, bytes digest, bytes value)
    cpdef bytes next_entries(self)
    cdef Py_ssize_t _slots(self, bytearray shard) noexcept
    cdef Py_ssize_t _find(self, bytearray shard, const unsigned char* digest) noexcept
    cdef bytes _value(self, bytearray shard, Py_ssize_t slot)
    cdef void _remove(self, bytearray shard, Py_ssize_t hole) noexcept
    cdef bytearray _resize(self, Py_ssize_t number)
