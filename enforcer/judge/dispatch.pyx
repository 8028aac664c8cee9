# cython: language_level=3
"""The path of a conforming record: its framing, the scan, its key, its headers and the rules.

It makes no Python object for a good record beyond the values that rules read. Whatever has failed
is handed to the `Explainer`.
"""

cimport cython
from libc.stdint cimport int64_t

from enforcer.engine.tape cimport FAULT
from enforcer.engine.walker cimport Scanner
from enforcer.judge.explainer cimport Explainer
from enforcer.judge.framing cimport Framing, WriterPlan
from enforcer.judge.header_clauses.checks cimport HeaderChecks
from enforcer.judge.header_clauses.type_check cimport TypeCheck
from enforcer.judge.ruling cimport Ruling
from enforcer.judge.views cimport Views

from enforcer.judge.verdict import SEVERITY
from enforcer.rules.cel import EvaluationError

cdef list NO_SLOTS = []


@cython.final
cdef class RuleCall:
    """A compiled rule, whose inputs are `count` of the scanner's slots from `first`."""

    cdef object rule, evaluate
    cdef Py_ssize_t first, count
    cdef bint uses_context

    def __cinit__(self, rule, evaluate, Py_ssize_t first, Py_ssize_t count, bint uses_context):
        self.rule, self.evaluate, self.uses_context = rule, evaluate, uses_context
        self.first, self.count = first, count

    cdef object holds(self, list slots, context):
        cdef Py_ssize_t first = self.first
        if self.count == 1:
            return self.evaluate(slots[first], context)
        if self.count == 2:
            return self.evaluate(slots[first], slots[first + 1], context)
        if self.count == 3:
            return self.evaluate(slots[first], slots[first + 1], slots[first + 2], context)
        return self.evaluate(*slots[first:first + self.count], context)


cdef inline list broken_rules(list calls, list slots, bytes key, headers, now_ms):
    """Each rule that fails, with its error if it had one. None if all hold."""
    cdef RuleCall call
    cdef list broken = None
    for call in calls:
        error = None
        try:
            if call.holds(slots, (now_ms, key, headers) if call.uses_context else None):
                continue
        except EvaluationError as raised:
            error = str(raised)
        broken = broken or []
        broken.append((call.rule, error))
    return broken


@cython.final
cdef class Dispatcher:
    cdef Framing framing
    cdef list calls
    cdef dict tombstone_calls
    cdef object check_key
    cdef TypeCheck type_check
    cdef HeaderChecks header_checks
    cdef Explainer explainer
    cdef Views views

    def __cinit__(
        self, Framing framing not None, checks, check_key, TypeCheck type_check,
        Explainer explainer not None, Views views,
    ):
        self.framing, self.calls, self.views = framing, checks.calls, views
        self.tombstone_calls = checks.tombstone_calls
        self.check_key, self.type_check, self.explainer = check_key, type_check, explainer
        self.header_checks = explainer.header_checks

    def judge(self, bytes value, bytes key, headers, now_ms):
        if value is None:
            return self.judge_tombstone(key, headers, now_ms)
        cdef WriterPlan plan = self.framing.find(value, headers)
        if self.framing.inflated is None:
            return self.judge_body(plan, value, self.framing.start, key, headers, now_ms)
        ruling = self.judge_body(plan, self.framing.inflated, 0, key, headers, now_ms)
        for one in (ruling, *(ruling.copies or ())):
            if one.value is not None:  # a masked body, in a ruling that is not shared
                one.value = self.framing.wire.reframe(value, one.value)
        return ruling

    cdef judge_tombstone(self, bytes key, headers, now_ms):
        step = None if self.type_check is None else self.type_check.step_in(headers)
        broken = broken_rules(self.tombstone_calls[step], NO_SLOTS, key, headers, now_ms)
        bad_headers = self.bad_headers(headers, now_ms)
        ruling = self.explainer.tombstone(bad_headers, broken, key, headers, now_ms)
        if self.views is None:
            return ruling
        return self.views.of_tombstone(ruling, key, headers, now_ms)

    cdef inline list bad_headers(self, headers, now_ms):
        if self.header_checks is None:
            return None
        return self.header_checks.violations(headers, <int64_t>now_ms)

    cdef inline Ruling judge_body(
        self, WriterPlan plan, bytes value, Py_ssize_t start, bytes key, headers, now_ms
    ):
        if self.type_check is None or plan.scanner is None:
            return self.judge_datum(plan, value, start, key, headers, now_ms)
        cdef str step = self.type_check.step_in(headers)
        plan = self.type_check.plan_as(plan, step, headers)
        ruling = self.judge_as(plan, value, start, key, headers, now_ms)
        return self.type_check.confirmed_as(ruling, step, headers)

    cpdef Ruling judge_datum(
        self, WriterPlan plan, bytes value, Py_ssize_t start, bytes key, headers, now_ms
    ):
        """Judges it as the type that its own bytes show, whatever a `type_header` says."""
        ruling = self.judge_as(plan, value, start, key, headers, now_ms)
        if plan.alone is None or not ruling.readable or plan.writer.other_types is None:
            return ruling
        # A consumer may take the record for any type that it fits, so the gravest ruling stands.
        for schema in plan.writer.other_types(value, start):
            if schema in plan.alone:
                other = self.judge_as(plan.alone[schema], value, start, key, headers, now_ms)
                ruling = other if SEVERITY[other.action] > SEVERITY[ruling.action] else ruling
        return ruling

    cdef inline Ruling judge_as(
        self, WriterPlan plan, bytes value, Py_ssize_t start, bytes key, headers, now_ms
    ):
        cdef Scanner scanner = plan.scanner
        if scanner is None:
            return plan.ruling
        cdef bint is_unreadable = scanner.run(value, start, <int64_t>now_ms) == FAULT
        if plan.by_type is not None:
            plan = plan.by_type[scanner.slots[0]]
            if plan.scanner is None:
                return plan.ruling
        if is_unreadable:
            return self.explainer.unreadable(plan, value, key, headers, now_ms)
        bad_key = None if self.check_key is None else self.check_key(key, headers, scanner.slots)
        cdef list calls = self.calls if plan.calls is None else plan.calls
        cdef list broken = broken_rules(calls, scanner.slots, key, headers, now_ms)
        cdef list bad_headers = self.bad_headers(headers, now_ms)
        cdef Ruling ruling = plan.ruling
        cdef bint plain = plan.is_plain and not scanner.failures
        if plain and self.header_checks is not None:
            plain = not (bad_headers or self.header_checks.has_masks)
        if not (plain and broken is None and bad_key is None):
            ruling = self.explainer.conclude(
                plan, bad_key, bad_headers, broken, value, start, key, headers, now_ms
            )
        if self.views is None:
            return ruling
        return self.views.of_record(ruling, plan, value, start, key, headers, now_ms)


@cython.final
cdef class PathReader:
    """See `ContractJudge.reader`. Each writer keeps the scanner that `build` gives under `name`.

    `nested` lists the slots whose paths have several `*`, each with how many.
    """

    cdef Framing framing
    cdef TypeCheck type_check
    cdef object name, build, writer
    cdef list nested
    cdef Scanner scanner  # that of `writer`, the latest that was met

    def __cinit__(
        self, Framing framing not None, TypeCheck type_check, name, build, list nested not None
    ):
        self.framing, self.type_check = framing, type_check
        self.name, self.build, self.nested = name, build, nested

    def read(self, bytes value not None, headers):
        cdef WriterPlan plan = self.framing.find(value, headers)
        if self.type_check is not None:
            plan = self.type_check.select(plan, headers)
        if self.scanner is None or plan.writer is not self.writer:
            if self.name not in plan.writer.readers:
                plan.writer.readers[self.name] = self.build(plan.writer.schema)
            self.writer, self.scanner = plan.writer, plan.writer.readers[self.name]
        cdef list slots = self.scanner.slots
        body = value if self.framing.inflated is None else self.framing.inflated
        if self.scanner.run(body, self.framing.start, 0) == FAULT:
            return (None,) * len(slots)  # too many values to build
        for slot, stars in self.nested:
            for _ in range(stars - 1 if slots[slot] else 0):
                slots[slot] = [item for items in slots[slot] for item in items or ()]
        return tuple(slots)
