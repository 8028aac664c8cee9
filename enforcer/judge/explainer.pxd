from enforcer.judge.framing cimport WriterPlan
from enforcer.judge.ruling cimport Ruling


cdef class Explainer:
    cdef readonly object read_by
    cdef object contract, enforcement, check_key, operation_slot
    cdef object speller, exposure, tombstones, wording
    cdef dict fixed_actions, units
    cdef bint is_private

    cdef Ruling conclude(
        self, WriterPlan plan, bad_key, list broken, bytes value, Py_ssize_t start, bytes key,
        headers, now_ms,
    )
    cdef object unreadable(self, WriterPlan plan, bytes value, bytes key, headers, now_ms)
    cdef object tombstone(self, bytes key, headers, now_ms)
    cdef object action(self, str rule, bytes identity, now_ms)
