cimport cython


@cython.final
cdef class Ruling:
    cdef public object action
    cdef public tuple violations
    cdef public object schema_id
    cdef public bint listed
    cdef public bint readable
    cdef public bytes warnings
    cdef public bytes value
    cdef public str type
    cdef public object headers
    cdef public list copies

    cpdef Ruling masked(self, bytes value)
    cdef Ruling duplicate(self)


cdef inline bint passes(Ruling ruling) except -1:
    """Whether the contract lets the record through, with a warning or without."""
    return <str>ruling.action == "forward" or <str>ruling.action == "warn"
