cpdef list suspects(dict units, bytes data, list hidden)
cdef list suspects_in_headers(dict units, headers, list hidden)
