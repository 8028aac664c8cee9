cimport cython
from libc.stdint cimport int64_t

from enforcer.engine.checks cimport Check
from enforcer.engine.nodes cimport FieldPlan, TypePlan
from enforcer.engine.tape cimport Reader, Tape


cdef class Scanner:
    cdef readonly list slots, failures
    cdef readonly Py_ssize_t size
    cdef Reader reader
    cdef FieldPlan root
    cdef Tape tape
    cdef int64_t now_ms, budget
    cdef dict counts
    cdef object built
    cdef int* found
    cdef int used, capacity, undeclared

    cdef int run(self, object value, Py_ssize_t start, int64_t now_ms) except -1
    cdef int finish(self, int root) except -1
    cdef int rewrite(self, TypePlan plan, int at) except -1

    @cython.final
    cdef int walk(self, object value, Py_ssize_t start) except -1

    @cython.final
    cdef int enter(self, TypePlan plan, int at, list slots) except -1

    @cython.final
    cdef int visit(self, FieldPlan field, int at) except -1

    @cython.final
    cdef int branch(self, FieldPlan field, int at) except -1

    @cython.final
    cdef int visit_parts(self, TypePlan plan, int at) except -1

    @cython.final
    cdef int visit_items(self, FieldPlan items, TypePlan chooser, int at) except -1

    @cython.final
    cdef int match(self, TypePlan plan, int at) except -1

    @cython.final
    cdef object declaration(self, FieldPlan stray, int at)

    @cython.final
    cdef object step(self, int holder, int at, int index)

    @cython.final
    cdef int ask(self, Check check, TypePlan plan, int at) except -1

    @cython.final
    cdef int build_anew(self, TypePlan plan, int at) except -1

    @cython.final
    cdef int build(self, TypePlan plan, int at) except -1

    @cython.final
    cdef int build_field(self, FieldPlan field, int at) except -1

    @cython.final
    cdef int build_record(self, TypePlan plan, int at) except -1

    @cython.final
    cdef int build_scalar(self, TypePlan plan, int at) except -1
