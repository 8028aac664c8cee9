cdef class FieldCheck:
    cdef readonly str rule
    cdef readonly object holds
    cdef str expected
    cdef tuple read_by
    cdef object observed  # None where the value is withheld
    cdef list pieces, hidden_keys

    cdef object violation(self, list failure, action)


cdef class RuleCheck:
    cdef readonly str rule
    cdef str path, expected
    cdef tuple read_by
    cdef list reads
    cdef object inputs  # the slice of its slots, where they may hold a placeholder
    cdef object evaluate, arguments  # the slice of its slots
    cdef str text  # of its check, if that reads a header

    cdef list lacking_headers(self, list slots, key, headers, now_ms)
    cdef bint reads_placeholder(self, list slots) except -1
    cdef object violation(self, list slots, error, action, list notes)


cdef str subscript(step, bint is_hidden)
