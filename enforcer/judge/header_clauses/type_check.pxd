from enforcer.judge.framing cimport WriterPlan
from enforcer.judge.ruling cimport Ruling


cdef class TypeCheck:
    cdef object values, refusals
    cdef str name
    cdef dict steps, by_content
    cdef set known_steps
    cdef bint is_sole_sign

    cpdef str step_in(self, headers)
    cpdef WriterPlan select(self, WriterPlan plan, headers)
    cpdef Ruling confirmed(self, Ruling ruling, headers)
    cdef WriterPlan plan_as(self, WriterPlan plan, str step, headers)
    cdef Ruling confirmed_as(self, Ruling ruling, str step, headers)
