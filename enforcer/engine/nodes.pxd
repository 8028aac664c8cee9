from libc.string cimport memcmp

from enforcer.engine.tape cimport KINDS, byte

cdef enum:  # what a TypePlan is for
    SCALAR, RECORD, ARRAY, MAP, MISSED, CARRIER

cdef enum:  # what a token means, where its format has no such type of its own
    AS_READ, AS_WHOLE, AS_NUMBER, AS_TIME


cdef struct Entry:
    const byte* name
    int size
    int key
    int index  # -1 in an empty entry


cdef class Names:
    cdef Entry* entries
    cdef int mask
    cdef list spellings


cdef inline int index_in(Names names, const byte* name, int size, int key) noexcept:
    """The position of the name in the list that `names` was made from, or -1."""
    cdef int at = key & names.mask
    cdef Entry* entry = &names.entries[at]
    while entry.index >= 0:
        if entry.key == key and entry.size == size and memcmp(entry.name, name, size) == 0:
            break
        at = (at + 1) & names.mask
        entry = &names.entries[at]
    return entry.index


cdef class FieldPlan
cdef class Opening


cdef class TypePlan:
    cdef readonly object node
    cdef readonly int kind
    cdef int view
    cdef public object convert
    cdef public bint picks
    cdef readonly list parts
    cdef int* part_of
    cdef int width
    cdef Names names
    cdef public FieldPlan items
    cdef public object guard, others, rewrite
    cdef public Opening opening
    cdef readonly list checks, captures, marks, as_maps


cdef class FieldPlan:
    cdef readonly object name
    cdef readonly list branches
    cdef TypePlan null, plain
    cdef list candidates
    cdef int certain[KINDS]  # the branch for each kind of token, or -1 where that takes a test
    cdef bint tagged
    cdef public list strays


cdef class Opening:
    cdef object scanner, unwrap
    cdef str rule
    cdef readonly TypePlan carrier
    cdef tuple blanks
    cdef dict stand_ins


cdef class Captured:
    cdef int slot
    cdef readonly TypePlan plan
    cdef object tag
