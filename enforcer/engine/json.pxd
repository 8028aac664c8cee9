cimport cython

from enforcer.engine.tape cimport Reader, byte


cdef class JsonText(Reader):
    cdef bytes known_schema

    cdef int document(self, int at) except -1
    cdef int items(self, int index, int at, int depth) except -1
    cdef int escaped(self, int index, int first, int at) except -1
    cdef int fail(self, str what, int at) except -1

    @cython.final
    cdef int value(self, int at, int depth) except -1

    @cython.final
    cdef int members(self, int index, int at, int depth) except -1

    @cython.final
    cdef int string(self, int index, int at) except -1

    @cython.final
    cdef int number(self, int index, int at) except -1


cdef inline int past_space(const byte* data, int at, int end) noexcept:
    while at < end and data[at] <= c" " and data[at] in (c" ", c"\n", c"\r", c"\t"):
        at += 1
    return at
