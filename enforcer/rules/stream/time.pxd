cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class StreamTime:
    cdef readonly int64_t latest  # the latest time that two records in a row have reached
    cdef int64_t _previous
    cdef bint _trusted  # whether any record has been
    cdef int64_t _lag_ms  # of the last trusted record, behind the wall clock
    cdef int _guesses
    cdef tuple _committed

    cpdef int64_t time_of(self, record_time, int64_t now_ms)
    cpdef int64_t advance(self, record_time, int64_t now_ms)
