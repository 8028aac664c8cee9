cimport cython
from libc.stdint cimport int64_t

from enforcer.rules.stream.table cimport DigestTable


@cython.final
cdef class Memory:
    cdef public dict windows_ms  # by the tags of the rules in force
    cdef public Memory inherited  # it is only read, and is None until keys have moved
    cdef int64_t _time_ms, _committed_time_ms
    cdef dict _tables  # by tag
    cdef list _undo  # a table, a digest and its old value, over and over
    cdef int _until_sweep

    cpdef bint is_full(self, bytes tag) except -1
    cpdef tuple recall(self, bytes tag, bytes digest)
    cpdef accept(self, list changes, int64_t time_ms, produce, topic, partition)
    cdef list _sweep(self)
    cdef bint _forget(self, bytes tag, bytes digest) except -1
    cdef _note(self, DigestTable table, bytes digest, bytes old)
    cdef DigestTable _table(self, bytes tag, Py_ssize_t value_bytes)
