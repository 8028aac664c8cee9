from libc.stdint cimport int64_t

ctypedef unsigned char byte


cdef bint parse_time(const byte* text, int size, int64_t* seconds, int* nanos) noexcept
