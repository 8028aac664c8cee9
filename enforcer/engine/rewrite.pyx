# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Splices masked values into a copy of a record, and leaves all its other bytes as they were.

The walker notes an edit for each token whose plan has a `Rewrite`. The copy then has each edit in
place of its token's bytes, and a new length in front of whatever holds one.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memmove

from enforcer.engine.json cimport past_space
from enforcer.engine.nodes cimport FieldPlan, TypePlan
from enforcer.engine.tape cimport FAULT, LIMITED, PACKED, Prefix, Token, byte
from enforcer.engine.walker cimport Scanner

import re

from enforcer.engine.faults import Undecodable

cdef object DIGEST = re.compile("[0-9a-f-]{36,64}")

cdef enum:
    MOST_KEPT_BYTES = 65_536  # a larger buffer is freed after its record


cdef struct Edit:
    int token
    int start  # of the bytes that it replaces. They stop where the token does.
    Py_ssize_t offset, size  # of its own bytes, among those of all the edits
    bint drops


cdef int by_token(const void* one, const void* other) noexcept nogil:
    return (<const Edit*>one).token - (<const Edit*>other).token


@cython.final
cdef class Buffer:
    cdef byte* data
    cdef Py_ssize_t size, capacity

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef inline int write(self, const void* data, Py_ssize_t size) except -1:
        cdef void* larger
        if self.size + size >= self.capacity:
            larger = PyMem_Realloc(self.data, 2 * (self.size + size) + 64)
            if larger == NULL:
                raise MemoryError
            self.data, self.capacity = <byte*>larger, 2 * (self.size + size) + 64
        memcpy(self.data + self.size, data, size)
        self.size += size
        return 0

    cdef void clear(self) noexcept:
        self.size = 0
        if self.capacity > MOST_KEPT_BYTES:
            PyMem_Free(self.data)
            self.data, self.capacity = NULL, 0


@cython.final
cdef class Rewrite:
    """What takes the place of a value. Each format says only how it encodes one.

    - `place` is reported with each replaced value, unless it is None.
    - `hashed` gives what is published for a value. Without it, that is `published`.
    - `within` masks the record that a carrier holds. It takes the carrier's value and the hidden
      values, gives the new value or None, and may raise `Undecodable`.
    - With `outer`, the value's tag, key or union index is replaced too.
    - `packed` is what is written instead for an item of a packed list.
    - `drops` is for a JSON member that goes altogether, with one of its commas.
    - `reshapes` says that the value changes its type, which its schema might not allow.
    - `whole` is the plan that builds a record or a collection whose tokens have no names.
    """

    cdef object place, published, hashed, within, encode
    cdef bytes constant, before, after, packed
    cdef int lead, digits
    cdef bint outer, drops, reshapes
    cdef public TypePlan whole

    def __init__(
        self, place, encode, published=None, *, hashed=None, bint outer=False, bytes packed=None,
        bint drops=False, bint reshapes=False, within=None,
    ):
        self.place, self.published, self.hashed, self.packed = place, published, hashed, packed
        self.outer, self.drops, self.reshapes = outer or drops, drops, reshapes or drops
        self.within, self.encode = within, encode
        if within is not None:
            return
        if hashed is None:
            self.constant = encode(published)
            return
        # Every hash is as long as any other, so all but its digits can be encoded once.
        sample = hashed(published)
        digest = DIGEST.search(sample if type(sample) is str else sample.decode())
        self.lead, self.digits = digest.start(), len(digest[0])
        self.before, self.after = encode(sample).split(digest[0].encode())


@cython.final
cdef class Splicer(Scanner):
    """A plan's `rewrite` may also be a function of the value's bytes and the hidden values.

    That gives the bytes to put in their place, or None to keep them. It may raise `Undecodable`.
    """

    cdef object refusal, recheck
    cdef frozenset kept
    cdef list hidden
    cdef Buffer edits, texts, copy
    cdef bytes masked
    cdef int at, edit, edit_count, prefix
    cdef bint is_doubtful

    def __cinit__(self, reader, FieldPlan root not None, slots, size, kept, refusal, recheck):
        """`kept` are the texts that are never masked. `refusal` makes an exception of a fault.

        `recheck` is called with a masked record that its schema might no longer accept.
        """
        self.kept, self.refusal, self.recheck = frozenset(kept), refusal, recheck
        self.edits, self.texts, self.copy = Buffer(), Buffer(), Buffer()

    def mask(self, bytes value not None, Py_ssize_t start, list hidden not None):
        self.hidden, self.masked, self.is_doubtful = hidden, None, False
        try:
            if self.run(value, start, 0) == FAULT:
                raise self.refusal(self.reader.fault, self.reader.trail)
            if self.masked is not None and self.is_doubtful and self.recheck is not None:
                self.recheck(self.masked, start)
            return self.masked
        finally:
            self.masked = self.hidden = None
            self.edits.clear()
            self.texts.clear()
            self.copy.clear()

    cdef int rewrite(self, TypePlan plan, int at) except -1:
        cdef Token* token = &self.tape.tokens[at]
        cdef Edit edit = Edit(at, token.outer, self.texts.size, 0, False)
        cdef bytes data
        if type(plan.rewrite) is Rewrite:
            return self.replace(<Rewrite>plan.rewrite, edit)
        try:
            data = plan.rewrite(self.tape.data[token.outer:token.stop], self.hidden)
        except Undecodable as refusal:
            return self.reader.adopt(refusal)
        return 0 if data is None else self.note(edit, data)

    cdef int replace(self, Rewrite rewrite, Edit edit) except -1:
        cdef Token* token = &self.tape.tokens[edit.token]
        cdef bytes data = rewrite.packed if token.flags & PACKED else rewrite.constant
        if rewrite.within is not None:
            try:
                masked = rewrite.within(self.tape.plain(edit.token), self.hidden)
            except Undecodable as refusal:
                return self.reader.adopt(refusal)
            if masked is None:
                return 0
            data = rewrite.encode(masked)
        elif rewrite.place is not None:
            if rewrite.whole is not None and self.build_anew(rewrite.whole, edit.token) == FAULT:
                return FAULT
            clear = self.tape.plain(edit.token) if rewrite.whole is None else self.built
            if self.kept and (type(clear) is str or type(clear) is bytes) and clear in self.kept:
                return 0
            published = rewrite.published
            if rewrite.hashed is not None:
                published, data = rewrite.hashed(clear), rewrite.after
                self.texts.write(<const char*>rewrite.before, len(rewrite.before))
                self.texts.write(text_of(published) + rewrite.lead, rewrite.digits)
            self.hidden.append((rewrite.place, clear, published))
        self.is_doubtful |= rewrite.reshapes
        edit.start, edit.drops = token.outer if rewrite.outer else token.start, rewrite.drops
        return self.note(edit, data)

    cdef int note(self, Edit edit, bytes last_bytes) except -1:
        """An edit that would change nothing is left out."""
        self.texts.write(<const char*>last_bytes, len(last_bytes))
        edit.size = self.texts.size - edit.offset
        if edit.size == self.tape.tokens[edit.token].stop - edit.start:
            if memcmp(self.texts.data + edit.offset, self.tape.data + edit.start, edit.size) == 0:
                return 0
        return self.edits.write(&edit, sizeof(Edit))

    cdef int finish(self, int root) except -1:
        if root == FAULT or self.visit(self.root, root) == FAULT:
            return FAULT
        self.edit_count = self.edits.size // sizeof(Edit)
        # A message that the library has rewritten may have held an earlier value of a masked field.
        if not self.edit_count and self.tape.data == self.reader.data:
            return 0
        if self.edit_count > 1:
            qsort(self.edits.data, self.edit_count, sizeof(Edit), by_token)
        if self.recheck is not None and not self.is_doubtful:
            self.is_doubtful = self.is_any_limited(root)
        self.copy.write(self.reader.data, self.tape.head)
        self.at, self.edit, self.prefix = self.tape.start, 0, 0
        self.splice(self.tape.count, self.tape.end)
        self.masked = self.copy.data[:self.copy.size]
        return 0

    cdef bint is_any_limited(self, int at) noexcept:
        """Whether the schema limits an edited value, or anything that holds one."""
        cdef Token* tokens = self.tape.tokens
        cdef int edited, i
        for i in range(self.edit_count):
            edited = (<Edit*>self.edits.data)[i].token
            while at <= edited:
                if tokens[at].next <= edited:
                    at = tokens[at].next
                elif tokens[at].flags & LIMITED:
                    return True
                else:
                    at += 1
        return False

    cdef int splice(self, int next, int stop) except -1:
        """Copies up to the offset `stop`, with the edits of the tokens before `next`."""
        cdef Prefix* prefixes = self.tape.prefixes
        cdef int count = self.tape.prefix_count
        cdef Edit edit
        while self.edit < self.edit_count:
            edit = (<Edit*>self.edits.data)[self.edit]
            if edit.token >= next:
                break
            while self.prefix < count and prefixes[self.prefix].next <= edit.token:
                self.prefix += 1
            if self.prefix < count and prefixes[self.prefix].first <= edit.token:
                self.prefix += 1
                self.splice_within(prefixes[self.prefix - 1])
                continue
            self.copy_to(edit.start)
            self.copy.write(self.texts.data + edit.offset, edit.size)
            self.at, self.edit = self.tape.tokens[edit.token].stop, self.edit + 1
            if edit.drops:
                self.drop_comma()
        return self.copy_to(stop)

    cdef int splice_within(self, Prefix prefix) except -1:
        """Copies what a length counts, and then puts the new length in front of it."""
        self.copy_to(prefix.start)
        cdef Py_ssize_t body = self.copy.size
        self.at = prefix.body
        self.splice(prefix.next, prefix.stop)
        cdef Py_ssize_t size = self.copy.size - body
        cdef bytes length = self.reader.length_prefix(size)
        self.copy.write(<const char*>length, len(length))  # makes the room
        memmove(self.copy.data + body + len(length), self.copy.data + body, size)
        memcpy(self.copy.data + body, <const char*>length, len(length))
        return 0

    cdef void drop_comma(self) noexcept:
        """The comma after the member; or, if it was the last, the one that is already copied."""
        cdef Py_ssize_t at = past_space(self.tape.data, self.at, self.tape.end)
        if at < self.tape.end and self.tape.data[at] == c",":
            self.at = past_space(self.tape.data, at + 1, self.tape.end)
            return
        at = self.copy.size
        while at and self.copy.data[at - 1] <= c" ":
            at -= 1
        if at and self.copy.data[at - 1] == c",":
            self.copy.size = at - 1

    cdef int copy_to(self, int stop) except -1:
        if not self.at <= stop <= self.tape.end:
            raise AssertionError("two edits overlap")
        self.copy.write(self.tape.data + self.at, stop - self.at)
        self.at = stop
        return 0


cdef inline const char* text_of(hashed) except NULL:
    if type(hashed) is str:
        return PyUnicode_AsUTF8AndSize(hashed, NULL)
    return <bytes?>hashed
