from libc.stdint cimport int64_t

from enforcer.engine.tape cimport byte


cdef bint parse_time(const byte* text, int size, int64_t* seconds, int* nanos) noexcept
