from enforcer.judge.framing cimport WriterPlan
from enforcer.judge.header_clauses.checks cimport HeaderChecks
from enforcer.judge.ruling cimport Ruling


cdef class Explainer:
    cdef readonly object read_by
    cdef object contract, enforcement, check_key, operation_slot
    cdef object speller, exposure, tombstones, wording
    cdef HeaderChecks header_checks
    cdef dict fixed_actions, units
    cdef bint is_private

    cdef Ruling conclude(
        self, WriterPlan plan, bad_key, list bad_headers, list broken, bytes value,
        Py_ssize_t start, bytes key, headers, now_ms,
    )
    cdef object unreadable(self, WriterPlan plan, bytes value, bytes key, headers, now_ms)
    cdef object tombstone(self, list bad_headers, list broken, bytes key, headers, now_ms)
    cdef list explained(
        self, list bad_headers, list broken, list slots, bytes identity, bytes key, headers, now_ms
    )
    cdef object published_headers(self, headers, list hidden, bytes key, now_ms, list found)
    cdef int add_exposure(self, exposed, bytes key, now_ms, list found) except -1
    cdef object action(self, str rule, bytes identity, now_ms)
