from libc.stdint cimport int64_t

from enforcer.rules.stream.memory cimport Memory


cdef class RememberingRule:
    cdef readonly str rule
    cdef readonly list fields
    cdef readonly int64_t window_ms
    cdef readonly bytes tag
    cdef readonly bint private
    cdef object _new_hasher

    cpdef tuple check(self, Memory memory, tuple values, bytes key, int64_t time_ms)
    cpdef bytes hashed(self, list parts)
    cdef tuple _first_seen(self, Memory memory, bytes digest, int64_t time_ms, bytes state)
