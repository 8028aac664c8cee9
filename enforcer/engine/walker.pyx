# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Walks a tape along a plan: runs the checks, and builds the values that rules read.

A built record or map is a dict, and an array a list. An enum is its symbol, a decimal its unscaled
int, and a time its count of ticks. Readers bound a tape's depth, and so the recursion here.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Realloc

from enforcer.engine.checks cimport passes
from enforcer.engine.nodes cimport (
    ARRAY, AS_NUMBER, AS_READ, AS_TIME, AS_WHOLE, CARRIER, MISSED, RECORD, SCALAR, Captured,
    Opening, index_in,
)
from enforcer.engine.tape cimport (
    ABSENT, BYTES, FAULT, FRACTION, INTEGER, LIST, NULL_, NUMERAL, OBJECT, SKIPPED, TEXT, Token,
    borrow_tape, byte, return_tape, too_many_values,
)
from enforcer.text.rfc3339 cimport parse_time

from enforcer.engine.faults import Unchecked, Undecodable, no_time
from enforcer.engine.hooks import MAX_FAILURES_PER_CHECK, STRAYS
from enforcer.engine.numbers import POWERS, unscaled

cdef list powers = POWERS
cdef int64_t FAR_MS = 1LL << 56  # beyond any real clock, and small enough to add a span to


cdef class Scanner:
    """One reader and one plan. What `scan` found stays in the attributes until the next call."""

    def __cinit__(self, Reader reader not None, FieldPlan root, int slots, size, *more):
        """`size` is about how many bytes the reader's and the walker's plans take.

        Without a `root`, it only reads.
        """
        self.reader, self.root, self.size = reader, root, size
        self.slots, self.failures, self.counts = [None] * slots, [], {}

    def __dealloc__(self):
        PyMem_Free(self.found)

    @property
    def fault(self):
        return self.reader.fault

    @property
    def trail(self):
        return self.reader.trail

    def scan(self, value, Py_ssize_t start, int64_t now_ms):
        """Returns how many checks failed, or -1 if the bytes are not exactly one datum."""
        return -1 if self.run(value, start, now_ms) == FAULT else len(self.failures)

    cdef int run(self, object value, Py_ssize_t start, int64_t now_ms) except -1:
        cdef Py_ssize_t slot
        cdef list slots = self.slots
        for slot in range(len(slots)):
            if slots[slot] is not None:
                slots[slot] = None
        if self.failures:
            self.failures, self.counts = [], {}
        self.now_ms = max(-FAR_MS, min(now_ms, FAR_MS))
        return self.walk(value, start)

    @cython.final
    cdef int walk(self, object value, Py_ssize_t start) except -1:
        cdef Py_buffer buffer
        cdef int root
        cdef Tape tape
        cdef Reader reader = self.reader
        self.used = 0
        PyObject_GetBuffer(value, &buffer, PyBUF_SIMPLE)
        tape = self.tape = reader.tape = borrow_tape()
        try:
            if not 0 <= start <= buffer.len < 2**30:
                raise ValueError("the datum must start within the value, which must be under 1 GiB")
            reader.data, reader.end = <const byte*>buffer.buf, <int>buffer.len
            is_there = tape.value is value and tape.head == start and type(value) is bytes
            if is_there and reader.resumes is not None and reader.resumes is tape.read_as:
                root = tape.root
            else:
                tape.value, tape.head = value if type(value) is bytes else None, <int>start
                tape.load(reader.data, <int>start, reader.end)
                root = tape.root = reader.read()
            return self.finish(root)
        except Unchecked as refusal:
            reader.adopt(refusal)
            return self.finish(FAULT)
        finally:
            self.tape = reader.tape = self.built = None
            return_tape(tape)
            PyBuffer_Release(&buffer)

    cdef int finish(self, int root) except -1:
        cdef int branch
        if self.root is None:
            return root
        if root != FAULT:
            return self.visit(self.root, root)
        # A reader may have found the event type before the fault, and the verdict should name it.
        if self.tape.count and self.root.candidates is None and self.tape.tokens[0].kind == OBJECT:
            branch = self.tape.tokens[0].branch
            if 0 <= branch < len(self.root.branches):
                for slot, mark in (<TypePlan?>self.root.branches[branch]).marks:
                    self.slots[<Py_ssize_t>slot] = mark
        return FAULT

    cdef int rewrite(self, TypePlan plan, int at) except -1:
        raise NotImplementedError

    @cython.final
    cdef int enter(self, TypePlan plan, int at, list slots) except -1:
        """Walks the record that a carrier holds. Its captures go to `slots`."""
        cdef Opening opening = plan.opening
        cdef Scanner inner = <Scanner?>opening.scanner
        cdef Token* token = &self.tape.tokens[at]
        if opening.carrier is not None:
            if self.build_anew(opening.carrier, at) == FAULT:
                return FAULT
            try:
                body = opening.unwrap(self.built)
            except Undecodable as refusal:
                return self.reader.refuse(refusal.fault._replace(rule=opening.rule))
        elif token.kind == TEXT or token.kind == BYTES:
            body = token.text[:token.size]
        else:
            raise AssertionError("a carrier is neither text nor bytes")
        if body in opening.blanks:
            for slot, stand_in in opening.stand_ins.get(body, ()):
                with cython.boundscheck(True):
                    slots[<Py_ssize_t>slot] = stand_in
            return 0
        inner.slots, inner.failures, inner.counts = slots, self.failures, self.counts
        inner.now_ms = self.now_ms
        if inner.walk(body, 0) != FAULT:
            return 0
        fault = inner.reader.fault
        # A carrier further in has named its own rule, and a check that could not be made is no
        # fault of the record's.
        if ":" not in fault.rule and fault.rule != "unchecked":
            fault = fault._replace(rule=opening.rule)
        self.reader.fault, self.reader.trail = fault, inner.reader.trail
        return FAULT

    @cython.final
    cdef int branch(self, FieldPlan field, int at) except -1:
        """Of a value that is not null, among several types."""
        cdef int index = self.tape.tokens[at].branch
        if field.candidates is not None:
            index = field.certain[self.tape.tokens[at].kind]
        if index < 0 and field.candidates is not None:
            for test, candidate in <list>field.candidates[self.tape.tokens[at].kind]:
                if test is None or self.reader.fits(test, at):
                    index = candidate
                    break
        if not 0 <= index < len(field.branches):
            raise AssertionError("a valid value is of no branch of its union")
        return index

    @cython.final
    cdef int visit(self, FieldPlan field, int at) except -1:
        """Parts come before the whole, and in the order of the contract's schema."""
        cdef TypePlan plan = field.plain
        cdef Captured capture
        cdef Token time
        cdef Token* token = NULL if at == ABSENT else &self.tape.tokens[at]
        cdef int64_t seconds
        cdef int nanos
        cdef Py_ssize_t i
        if token == NULL or token.kind == NULL_:
            plan = field.null
        elif token.kind == SKIPPED:
            return 0
        elif plan is None:
            plan = <TypePlan>field.branches[self.branch(field, at)]
        if plan.rewrite is not None:
            return 0 if token == NULL else self.rewrite(plan, at)
        if plan.kind != SCALAR and token != NULL:
            if self.visit_parts(plan, at) == FAULT:
                return FAULT
        elif plan.view == AS_TIME and token != NULL and token.kind == TEXT:
            if not parse_time(token.text, token.size, &seconds, &nanos):
                return self.reader.refuse(no_time(token.text[:token.size].decode()))
            if -9_000_000_000LL < seconds < 9_000_000_000LL:
                time = token[0]
                time.kind, time.integer = INTEGER, seconds * 1_000_000_000LL + nanos
                token = &time
        elif plan.convert is not None and self.build_scalar(plan, at) == FAULT:
            return FAULT
        for i in range(len(plan.checks)):
            if token == NULL or not passes(<Check>plan.checks[i], token, self.now_ms):
                if self.ask(<Check>plan.checks[i], plan, at) == FAULT:
                    return FAULT
        for i in range(len(plan.captures)):
            capture = <Captured>plan.captures[i]
            if self.build_anew(capture.plan, at) == FAULT:
                return FAULT
            if capture.tag is not None and self.built is not None:
                self.built = (capture.tag, self.built)
            with cython.boundscheck(True):
                self.slots[capture.slot] = self.built
        return 0

    @cython.final
    cdef int visit_parts(self, TypePlan plan, int at) except -1:
        cdef FieldPlan part
        cdef int base, i, found
        cdef bint has_others = plan.others is not None
        if plan.kind == CARRIER:
            return self.enter(plan, at, self.slots)
        if plan.marks:
            for slot, mark in plan.marks:
                self.slots[<Py_ssize_t>slot] = mark
        if plan.part_of != NULL:
            base = self.match(plan, at)
            if base == FAULT:
                return FAULT
            has_others = has_others and self.undeclared
            for i in range(len(plan.parts)):
                part, found = <FieldPlan>plan.parts[i], self.found[base + i]
                if part.strays is not None:
                    if found == ABSENT or self.tape.tokens[found].kind == NULL_:
                        continue
                    if (fitting := self.declaration(part, found)) is None:
                        return FAULT
                    part = fitting[1]
                if self.visit(part, found) == FAULT:
                    self.reader.trail.append(part.name)
                    return FAULT
            self.used = base
        if plan.items is not None and self.visit_items(plan.items, None, at) == FAULT:
            return FAULT
        if has_others and self.visit_items(None, plan, at) == FAULT:
            return FAULT
        if plan.as_maps:
            for test, part in plan.as_maps:
                if self.reader.fits(test, at) and self.visit_items(part, None, at) == FAULT:
                    return FAULT
        return 0

    @cython.final
    cdef int visit_items(self, FieldPlan items, TypePlan chooser, int at) except -1:
        """With a `chooser`, it visits the items that it doesn't declare, by the plans it gives."""
        cdef Token* tokens = self.tape.tokens
        cdef Token* item
        cdef int part = at + 1, index = 0
        cdef Py_ssize_t failed
        while part < tokens[at].next:
            item = &tokens[part]
            if chooser is not None and tokens[at].kind == LIST:
                items = chooser.others(index)
            elif chooser is not None:
                is_declared = chooser.names is not None and (
                    index_in(chooser.names, item.name, item.name_size, item.key) >= 0
                )
                items = None if is_declared else chooser.others(item.name[:item.name_size].decode())
            failed = len(self.failures)
            if items is not None and self.visit(items, part) == FAULT:
                self.reader.trail.append(self.step(at, part, index))
                return FAULT
            if len(self.failures) > failed:
                for failure in self.failures[failed:]:
                    failure.append(self.step(at, part, index))
            part, index = item.next, index + 1
        return 0

    @cython.final
    cdef int match(self, TypePlan plan, int at) except -1:
        """Finds the token of each of the plan's parts. Returns where they start in `found`."""
        cdef Token* tokens = self.tape.tokens
        cdef Token* token
        cdef int base = self.used, count = len(plan.parts), part = at + 1, key
        cdef void* found
        if base + count > self.capacity:
            found = PyMem_Realloc(self.found, 2 * (base + count) * sizeof(int))
            if found == NULL:
                raise MemoryError
            self.found, self.capacity = <int*>found, 2 * (base + count)
        for key in range(count):
            self.found[base + key] = ABSENT
        self.used, self.undeclared = base + count, 0
        while part < tokens[at].next:
            token = &tokens[part]
            key = token.key
            if plan.names is not None:
                key = index_in(plan.names, token.name, token.name_size, key)
            if 0 <= key < plan.width:
                if plan.part_of[key] >= 0:
                    self.found[base + plan.part_of[key]] = part
            else:
                self.undeclared += 1
                if plan.guard is not None:
                    if refusal := plan.guard(token.name[:token.name_size].decode()):
                        return self.reader.adopt(refusal)
            part = token.next
        return base

    @cython.final
    cdef object declaration(self, FieldPlan stray, int at):
        """The first of a stray field's declarations that its value fits, or None on a fault."""
        for declared in stray.strays:
            if self.reader.fits(declared[0], at):
                return declared
        expected = "a value that fits the branch which declares this checked property"
        observed = "one that doesn't, in a branch that doesn't declare it"
        self.reader.adopt(Undecodable("schema", expected, observed, [stray.name]))
        return None

    @cython.final
    cdef object step(self, int holder, int at, int index):
        """An item's step in a trail."""
        cdef Token* item = &self.tape.tokens[at]
        if self.tape.tokens[holder].kind == LIST:
            return index
        return (item.name[:item.name_size].decode(),)

    @cython.final
    cdef int ask(self, Check check, TypePlan plan, int at) except -1:
        if self.failures and self.counts.get(check.check) == MAX_FAILURES_PER_CHECK:
            return 0
        if check.whole is not None:
            if self.build_anew(check.whole, at) == FAULT:
                return FAULT
        elif plan.kind != SCALAR and plan.kind != CARRIER:  # the check looks only at the length
            self.built = range(self.tape.tokens[at].integer)
        elif self.build_scalar(plan, at) == FAULT:
            return FAULT
        value = self.built
        if not check.check.holds(value, self.now_ms):
            self.counts[check.check] = self.counts.get(check.check, 0) + 1
            self.failures.append([check.check, value])
        return 0

    @cython.final
    cdef int build_anew(self, TypePlan plan, int at) except -1:
        self.budget = self.tape.limit
        return self.build(plan, at)

    @cython.final
    cdef int build(self, TypePlan plan, int at) except -1:
        """Leaves the value in `built`."""
        cdef Token* tokens = self.tape.tokens
        cdef int part = at + 1, index = 0
        if plan.kind == SCALAR:
            return self.build_scalar(plan, at)
        if plan.kind == MISSED or at == ABSENT:
            self.built = None
            return 0
        if plan.kind == RECORD:
            return self.build_record(plan, at)
        if plan.kind == CARRIER:
            slots = [None]
            if self.enter(plan, at, slots) == FAULT:
                return FAULT
            self.built = slots[0]
            return 0
        items = [] if plan.kind == ARRAY else {}
        while part < tokens[at].next and plan.items is not None:
            if self.build_field(plan.items, part) == FAULT:
                self.reader.trail.append(self.step(at, part, index))
                return FAULT
            if plan.kind == ARRAY:
                (<list>items).append(self.built)
            else:
                items[tokens[part].name[:tokens[part].name_size].decode()] = self.built
            part, index = tokens[part].next, index + 1
        self.built = list(items.values()) if plan.picks and plan.kind != ARRAY else items
        return 0

    @cython.final
    cdef int build_field(self, FieldPlan field, int at) except -1:
        cdef int index
        self.budget -= 1
        if self.budget < 0:
            return self.reader.refuse(too_many_values())
        if at == ABSENT or self.tape.tokens[at].kind in (NULL_, SKIPPED):
            self.built = None
            return 0
        if field.plain is not None:
            return self.build(field.plain, at)
        index = self.branch(field, at)
        if self.build(<TypePlan>field.branches[index], at) == FAULT:
            return FAULT
        if field.tagged and self.built is not None:
            self.built = (index, self.built)
        return 0

    @cython.final
    cdef int build_record(self, TypePlan plan, int at) except -1:
        cdef dict record = None if plan.picks else {}
        cdef FieldPlan part
        cdef int base = self.match(plan, at) if plan.part_of != NULL else self.used, i, found
        if base == FAULT:
            return FAULT
        self.built = None
        for i in range(len(plan.parts)):
            part, found, fitting = <FieldPlan>plan.parts[i], self.found[base + i], None
            if part.strays is not None:
                if found == ABSENT or self.tape.tokens[found].kind == NULL_:
                    continue
                if (fitting := self.declaration(part, found)) is None:
                    return FAULT
                part = fitting[1]
            if self.build_field(part, found) == FAULT:
                self.reader.trail.append(part.name)
                return FAULT
            if record is not None and fitting is None:
                record[part.name] = self.built
            elif record is not None:
                record.setdefault(STRAYS, {})[part.name] = fitting[2], self.built
        self.used = base
        if record is not None:
            self.built = record
        return 0

    @cython.final
    cdef int build_scalar(self, TypePlan plan, int at) except -1:
        cdef Token* token = NULL if at == ABSENT else &self.tape.tokens[at]
        cdef int64_t seconds
        cdef int nanos
        if token == NULL:
            self.built = None
        elif plan.view == AS_NUMBER and token.kind in (INTEGER, FRACTION):
            self.built = token.integer * powers[len(powers) - 1 - token.size]
        elif plan.view == AS_TIME and token.kind == TEXT:
            if not parse_time(token.text, token.size, &seconds, &nanos):
                return self.reader.refuse(no_time(token.text[:token.size].decode()))
            if -9_000_000_000LL < seconds < 9_000_000_000LL:
                self.built = seconds * 1_000_000_000LL + nanos
            else:
                self.built = <object>seconds * 1_000_000_000 + nanos
        else:
            self.built = self.tape.plain(at)
            if plan.view == AS_READ and plan.convert is None:
                return 0
            try:
                if plan.convert is not None:
                    self.built = plan.convert(self.built)
                elif plan.view == AS_WHOLE:  # JSON has one kind of number, so 4.0 is an integer
                    self.built = int(self.built)
                elif plan.view == AS_NUMBER and token.kind == NUMERAL:
                    self.built = unscaled(self.built)
            except Undecodable as refusal:
                return self.reader.adopt(refusal)
        return 0
