from libc.stdint cimport int64_t


cdef class HeaderChecks:
    cdef list entries, required
    cdef dict by_name, by_folded_name
    cdef object privacy
    cdef tuple everyone
    cdef readonly bint has_masks

    cdef list violations(self, headers, int64_t now_ms)
    cdef list masked(self, headers, list hidden)
    cdef object entry_for(self, name)
