from enforcer.engine.walker cimport Scanner
from enforcer.judge.ruling cimport Ruling


cdef class WriterPlan:
    cdef readonly Ruling ruling
    cdef readonly object writer
    cdef object mask
    cdef tuple findings
    cdef readonly Scanner scanner
    cdef bint is_plain
    cdef list calls, views
    cdef dict by_type, alone


cdef class Framing:
    cdef readonly Py_ssize_t start
    cdef readonly bytes inflated
    cdef readonly object wire
    cdef dict plans, by_prefix, by_header
    cdef object part, header, prefix_ref, missing, misframed
    cdef tuple other_headers
    cdef bytes prefix
    cdef list recent_prefixes, recent_refs, envelopes

    cpdef WriterPlan find(self, bytes data, headers)
    cdef WriterPlan find_carried(self, bytes data, headers)
    cdef WriterPlan plan_of(self, ref, name, bytes data, headers)
    cdef object known_ref(self, bytes data)
    cdef object prefix_key(self, bytes data)
    cdef remember(self, ref, bytes data, header)
