# cython: language_level=3
"""Finds the plan for a key or a value, from the schema that it names or carries."""

cimport cython
from libc.string cimport memcmp

from enforcer.judge.verdict import SchemaNeeded
from enforcer.wire.base import Misframed, id_of

MAX_REMEMBERED_FRAMES = 2_000
MAX_REMEMBERED_BYTES = 64  # of each
MAX_REMEMBERED_ENVELOPES = 16
MAX_ENVELOPE_BYTES = 1 << 20  # of each

cdef object UNSEEN = object()


@cython.final
cdef class WriterPlan:
    """How to treat the records of one writer schema, or of one fault in the framing.

    `ruling` is for a record that shows nothing else. Without a scanner, that is every record.
    Where the writer has event types, the scan leaves a key of `by_type` in its first slot. That
    type's plan shares the scanner, and has its own `calls`. Where a record can fit several types,
    `alone` has a plan for each that a scan of the union would pass over. `views` has the same
    writer's plan under each view's masks.
    """

    def __cinit__(
        self, Ruling ruling not None, writer=None, dict by_type=None, dict alone=None,
        list views=None,
    ):
        self.ruling, self.writer, self.by_type, self.alone = ruling, writer, by_type, alone
        self.views = views
        if writer is not None:
            self.scanner, self.calls = writer.scanner, writer.calls
            self.mask, self.findings = writer.mask, writer.findings
            self.is_plain = self.mask is None and not self.findings


@cython.final
cdef class Envelope:
    """The bytes that carry a schema. They open a record, or close it if `start` is 0."""

    cdef bytes text
    cdef Py_ssize_t start
    cdef object id

    def __cinit__(self, bytes text not None, Py_ssize_t start, id):
        self.text, self.start, self.id = text, start, id

    cdef inline bint is_in(self, bytes data):
        cdef Py_ssize_t size = len(self.text), rest = len(data) - size
        cdef const char* first = data
        if rest < 0:
            return False
        return memcmp(first + (0 if self.start else rest), <const char*>self.text, size) == 0


@cython.final
cdef class Framing:
    """After `find`, the record's body is `inflated`, or begins at `start`.

    The wire is asked once about each prefix and each header, which keeps Python off this path.
    """

    def __cinit__(self, wire, part, dict plans not None, missing, misframed):
        """`missing` gives a plan or None for a ref not in `plans`; `misframed` a refusal."""
        names = wire.id_headers(part)
        self.wire, self.part, self.plans = wire, part, plans
        self.missing, self.misframed = missing, misframed
        self.header = names[0] if len(names) == 1 else None
        self.other_headers = names if len(names) > 1 else ()
        self.prefix, self.prefix_ref = b"", UNSEEN  # the latest that was met
        self.recent_prefixes, self.recent_refs = [b""] * 256, [UNSEEN] * 256  # by their last byte
        self.by_prefix, self.by_header = {}, {}
        self.envelopes = [] if wire.carries_schema else None  # the latest first

    def buffer(self, bytes data):
        """What to scan from `start`, for the data last given to `find`."""
        return data if self.inflated is None else self.inflated

    cpdef WriterPlan find(self, bytes data, headers):
        if self.envelopes is not None:
            return self.find_carried(data, headers)
        cdef bint is_memorable = True
        ref, header, self.inflated = UNSEEN, None, None
        if headers is not None and self.header is not None:
            for name, content in headers:
                if name == self.header and content is not None:
                    header = content
        elif headers is not None and self.other_headers:
            for name, _ in headers:
                is_memorable = is_memorable and name not in self.other_headers
        if header is not None:
            self.start, ref = 0, self.by_header.get(header, UNSEEN)
        elif is_memorable:
            ref = self.known_ref(data)
        if ref is UNSEEN:
            frame = self.wire.unframe(data, headers, self.part)
            if type(frame) is Misframed:
                return self.misframed(frame, data, headers)
            ref, self.start, self.inflated = frame
            if is_memorable and self.inflated is None:
                self.remember(ref, data, header)
        return self.plan_of(ref, ref, data, headers)

    cdef WriterPlan find_carried(self, bytes data, headers):
        """A table's records all repeat one schema, so comparing bytes spares reading it again."""
        cdef Envelope known
        cdef Py_ssize_t index
        for index in range(len(self.envelopes)):
            known = <Envelope>self.envelopes[index]
            if known.is_in(data):
                if (plan := self.plans.get(known.id)) is None:  # it is evicted, or still to come
                    del self.envelopes[index]
                    break
                if index:
                    self.envelopes.insert(0, self.envelopes.pop(index))
                self.start = known.start
                return plan
        ref, self.start, text = self.wire.locate(data)
        name = None if ref is None else id_of(ref)
        if 0 < len(text) <= MAX_ENVELOPE_BYTES:
            self.envelopes.insert(0, Envelope(text, self.start, name))
            del self.envelopes[MAX_REMEMBERED_ENVELOPES:]
        return self.plan_of(ref, name, data, headers)

    cdef WriterPlan plan_of(self, ref, name, bytes data, headers):
        plan = self.plans.get(name)
        if plan is None and (plan := self.missing(ref, data, headers)) is None:
            raise SchemaNeeded(self.part, ref)
        return plan

    cdef object known_ref(self, bytes data):
        self.start = len(self.prefix)
        if data.startswith(self.prefix):
            return self.prefix_ref
        if len(data) < self.start:
            return UNSEEN
        # Event types take turns, and their ids nearly always differ in the last byte.
        cdef Py_ssize_t last = data[self.start - 1]
        cdef bytes recent = self.recent_prefixes[last]
        if len(recent) == self.start and data.startswith(recent):
            return self.recent_refs[last]
        return self.by_prefix.get(self.prefix_key(data), UNSEEN)

    cdef object prefix_key(self, bytes data):
        """Stands for the bytes before `start`. A number is far cheaper to make and to hash."""
        if self.start > 7 or self.start > len(data):
            return data[:self.start]
        cdef const unsigned char* view = data
        cdef long long number = 1
        for i in range(self.start):
            number = number * 256 + view[i]
        return number

    cdef remember(self, ref, bytes data, header):
        if len(self.by_prefix) + len(self.by_header) >= MAX_REMEMBERED_FRAMES:
            self.by_prefix.clear()
            self.by_header.clear()
        if header is None and self.start <= MAX_REMEMBERED_BYTES:
            self.prefix = data[:self.start]
            self.prefix_ref = self.by_prefix[self.prefix_key(data)] = ref
            if self.prefix:
                self.recent_prefixes[self.prefix[-1]] = self.prefix
                self.recent_refs[self.prefix[-1]] = ref
        elif header is not None and self.start == 0 and len(header) <= MAX_REMEMBERED_BYTES:
            self.by_header[header] = ref
