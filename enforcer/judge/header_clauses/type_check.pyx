# cython: language_level=3
"""The `type_header` clause: a record is judged as the event type that its header names.

Where nothing else names a type, the header chooses the plan that reads the body. Where the framing
or the body names one too, the record is read as that type, and then the two must agree.
"""

cimport cython

from enforcer.contract.headers.event_types import records_of
from enforcer.judge.header_clauses.type_refusals import TypeRefusals
from enforcer.schema.events import type_steps

cdef enum:
    MOST_REMEMBERED_VALUES = 1_000
    LONGEST_REMEMBERED_VALUE = 500


@cython.final
cdef class TypeCheck:
    def __cinit__(self, contract, action):
        schema = contract.schema.parsed
        self.values, self.refusals = contract.type_header, TypeRefusals(contract, action)
        self.name, self.is_sole_sign = self.values.name, self.values.is_sole_sign
        self.steps = type_steps(schema) or dict.fromkeys(records_of(schema), "")
        self.known_steps, self.by_content = set(self.steps.values()), {}

    cpdef str step_in(self, headers):
        """The type as a path names it, which is "" for a contract's only type. None for no type."""
        cdef Py_ssize_t count = 0, length = len(self.name)
        content = None
        for name, data in headers or ():
            if len(name) != length:
                continue
            if name == self.name:
                content, count = data, count + 1
            elif name.lower() == self.name.lower():
                count += 1
        if count == 1 and (step := self.by_content.get(content)) is not None:
            return step
        step = self.steps.get(self.values.type_in(headers))
        if step is not None and len(content) <= LONGEST_REMEMBERED_VALUE:
            if len(self.by_content) >= MOST_REMEMBERED_VALUES:
                self.by_content.clear()
            self.by_content[content] = step
        return step

    cpdef WriterPlan select(self, WriterPlan plan, headers):
        """The plan by which to read the body again, given the one that its framing leads to."""
        if plan.by_type is None or not self.is_sole_sign:
            return plan
        return self.plan_as(plan, self.step_in(headers), headers)

    cpdef Ruling confirmed(self, Ruling ruling, headers):
        """The ruling on a record that was read as its own bytes say, or else a refusal."""
        return self.confirmed_as(ruling, self.step_in(headers), headers)

    cdef WriterPlan plan_as(self, WriterPlan plan, str step, headers):
        if plan.by_type is None or not self.is_sole_sign:
            return plan
        cdef WriterPlan branch = None if step is None else plan.by_type.get(step)
        if branch is None:
            return WriterPlan(self.refusals.of(plan.ruling, headers))
        return branch if branch.scanner is None else plan.alone[branch.writer.schema]

    cdef Ruling confirmed_as(self, Ruling ruling, str step, headers):
        # A type that the contract lacks has been refused already, in more helpful words.
        if step is None or (ruling.type != step and ruling.type in self.known_steps):
            return self.refusals.of(ruling, headers)
        return ruling
