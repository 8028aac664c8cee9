# cython: language_level=3
"""The `headers` clause: each listed header's constraints and its mask.

Kafka lets a name repeat, and consumers differ in which occurrence they take. Some, such as
CloudEvents' SDKs, also ignore a name's case. So an entry holds for every occurrence of its name in
any case. Only `required` asks for the exact spelling, which is the one that all consumers find.
"""

cimport cython

from enforcer.engine.checks cimport Check, passes
from enforcer.engine.tape cimport ASCII, INTEGER, TEXT, Token, byte
from enforcer.text.rfc3339 cimport parse_time

from enforcer.contract.headers.values import TEXT as TEXT_HEADER
from enforcer.contract.headers.values import header_type
from enforcer.contract.model import header_path
from enforcer.engine.hasher import Hasher
from enforcer.engine.hooks import MAX_FAILURES_PER_CHECK
from enforcer.rules.header_constraints import compile_header_constraint
from enforcer.rules.values import WITHHELD, shown_bytes
from enforcer.schema.model import Field
from enforcer.violation import Violation

cdef enum:
    MOST_REMEMBERED_NAMES = 1_000
    LONGEST_REMEMBERED_NAME = 200

cdef object UNSEEN = object()


@cython.final
cdef class Test:
    """One constraint. As for a field, the quick test may only say yes."""

    cdef str rule
    cdef Check quick
    cdef object unmet, measure
    cdef bint reads_time
    cdef int failures  # in the record at hand

    def __cinit__(self, str rule, constraint):
        self.rule, self.quick = rule, Check(constraint.shortcut)
        self.unmet, self.measure = constraint.unmet, constraint.measure
        self.reads_time = constraint.reads_time

    cdef inline bint passes_quickly(self, bytes content, int64_t now_ms) except -1:
        cdef Token token
        cdef int64_t seconds
        cdef int nanos, at
        cdef byte seen = 0
        if len(content) >= 1 << 30:
            return False
        token.text, token.size, token.integer = content, len(content), 0
        token.kind, token.flags = TEXT, ASCII
        if self.reads_time:
            if not parse_time(token.text, token.size, &seconds, &nanos):
                return False
            if not 0 <= seconds < 9_000_000_000LL:
                return False
            token.kind, token.integer = INTEGER, seconds * 1_000_000_000LL + nanos
        else:
            for at in range(token.size):
                seen |= token.text[at]
        return seen < 128 and passes(self.quick, &token, now_ms)


@cython.final
cdef class Entry:
    """One header of the contract."""

    cdef str name, path, mask
    cdef list tests
    cdef object hashed, place
    cdef bytes redacted
    cdef bint is_required
    cdef bint has_value, has_null, has_other_case  # in the record at hand

    def __cinit__(self, str name, clause, bytes mask_key):
        self.name, self.path, self.is_required = name, header_path(name), clause.required
        self.tests = [
            Test(f"{self.path}:{key}", compile_header_constraint(key, setting))
            for key, setting in clause.constraints().items()
            if key != "required"
        ]
        self.mask, self.redacted = clause.mask, header_type(clause).redacted
        if self.mask == "hash" and mask_key:
            self.hashed = Hasher(mask_key, None, as_uuid=False).hashed
        self.place = (Field(name, TEXT_HEADER.node), 0)

    cdef str lack(self):
        """Why `required` fails."""
        if self.has_null:
            return "null"
        return "only a header with its name in another case" if self.has_other_case else "no header"


@cython.final
cdef class HeaderChecks:
    def __cinit__(self, contract, privacy, bytes mask_key):
        listed = contract.spec.headers
        self.entries = [Entry(name, clause, mask_key) for name, clause in listed.items()]
        self.required = [one for one in self.entries if (<Entry>one).is_required]
        self.by_folded_name = {(<Entry>one).name.lower(): one for one in self.entries}
        self.by_name = {}
        self.privacy, self.everyone = privacy, contract.read_by("")
        self.has_masks = bool(contract.spec.header_masks)

    cdef object entry_for(self, name):
        entry = self.by_name.get(name, UNSEEN)
        if entry is UNSEEN:
            entry = self.by_folded_name.get(name.lower())
            if len(self.by_name) >= MOST_REMEMBERED_NAMES:
                self.by_name.clear()
            if len(name) <= LONGEST_REMEMBERED_NAME:
                self.by_name[name] = entry
        return entry

    cdef list violations(self, headers, int64_t now_ms):
        """None if there is none. Their actions are yet to be settled."""
        cdef Entry entry
        cdef Test test
        cdef bytes content
        cdef list found = None
        for entry in self.required:
            entry.has_value = entry.has_null = entry.has_other_case = False
        for name, content in headers or ():
            if (entry := <Entry>self.entry_for(name)) is None:
                continue
            if content is None:
                entry.has_null = True
                continue
            if entry.is_required and name == entry.name:
                entry.has_value = True
            else:
                entry.has_other_case = True
            for test in entry.tests:
                if test.passes_quickly(content, now_ms):
                    continue
                if (expected := test.unmet(content, now_ms)) is None:
                    continue
                if found is None:
                    found = []
                    forget_failures(self.entries)
                test.failures += 1
                if test.failures <= <int>MAX_FAILURES_PER_CHECK:
                    is_shown = self.privacy.shows_value(name, content, headers)
                    seen = observed(test, content) if is_shown else WITHHELD
                    found.append(Violation(test.rule, entry.path, expected, seen, self.everyone))
        for entry in self.required:
            if entry.has_null or not entry.has_value:
                found, rule = found or [], f"{entry.path}:required"
                found.append(Violation(rule, entry.path, "a value", entry.lack(), self.everyone))
        return found

    cdef list masked(self, headers, list hidden):
        """All of the headers, or None if none changes. Adds what it replaced, as a masker does."""
        cdef Entry entry
        cdef bytes content, published
        cdef list kept = []
        cdef bint is_changed = False
        for header in headers:
            name, content = header
            entry = <Entry>self.entry_for(name)
            if entry is None or entry.mask is None or (content is None and entry.mask != "remove"):
                kept.append(header)
                continue
            is_changed, published = True, None
            # The header goes altogether, since CloudEvents' Python SDK fails on a null value.
            if entry.mask != "remove":
                published = entry.redacted if entry.hashed is None else entry.hashed(content)
                kept.append((name, published))
            if content:
                hidden.append(hidden_value(entry, content, published))
        return kept if is_changed else None

    def is_masked(self, name):
        cdef Entry entry = <Entry>self.entry_for(name)
        return entry is not None and entry.mask is not None


cdef forget_failures(list entries):
    for entry in entries:
        for test in (<Entry>entry).tests:
            (<Test>test).failures = 0


cdef str observed(Test test, bytes content):
    if test.measure is not None:
        try:
            return test.measure(content.decode())
        except UnicodeDecodeError:
            pass
    return shown_bytes(content, private=False)


cdef tuple hidden_value(Entry entry, bytes content, bytes published):
    try:
        return entry.place, content.decode(), None if published is None else published.decode()
    except UnicodeDecodeError:
        return entry.place, content, published
