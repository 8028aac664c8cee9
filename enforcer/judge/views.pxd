from enforcer.judge.framing cimport WriterPlan
from enforcer.judge.ruling cimport Ruling


cdef class Views:
    cdef list explainers

    cdef Ruling of_record(
        self, Ruling ruling, WriterPlan plan, bytes value, Py_ssize_t start, bytes key, headers,
        now_ms,
    )
    cdef Ruling of_tombstone(self, Ruling ruling, bytes key, headers, now_ms)
