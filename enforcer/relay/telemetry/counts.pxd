cimport cython
from libc.stdint cimport int64_t

from enforcer.judge.ruling cimport Ruling


@cython.final
cdef class Counts:
    cdef readonly int64_t forwarded, quarantined, held, warned, replayed
    # By a rule and its action: how many records broke it, and the first that did.
    cdef readonly dict broken, examples
    cdef int64_t oldest
    cdef dict minutes
    cdef tuple schemas  # two dicts by schema id: the unlisted schemas, and the listed ones
    # Neighbouring records mostly share a minute and a schema, so those are counted here first.
    cdef int64_t minute, in_minute, in_schema
    cdef object schema_id
    cdef bint listed

    cdef int arrived(self, Ruling ruling, int64_t time) except -1
    cdef int violated(self, Ruling ruling, int partition, int64_t offset, int64_t time) except -1
    cdef int store_minute(self) except -1
    cdef int store_schema(self) except -1
