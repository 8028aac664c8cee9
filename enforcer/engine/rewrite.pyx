# cython: language_level=3, boundscheck=False, wraparound=False
"""Splices masked values into a copy of a record, and leaves all its other bytes as they were.

The walker notes an edit for each token whose plan has a `Rewrite`. The copy then has each edit in
place of its token's bytes, and a new length in front of whatever holds one.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.string cimport memcpy

from enforcer.engine.json cimport past_space
from enforcer.engine.nodes cimport FieldPlan, TypePlan
from enforcer.engine.tape cimport FAULT, LIMITED, PACKED, Prefix, Reader, Token, byte
from enforcer.engine.walker cimport Scanner

import re

from enforcer.engine.faults import Undecodable

cdef object DIGEST = re.compile("[0-9a-f-]{36,64}")


@cython.final
cdef class Rewrite:
    """What takes the place of a value. Each format says only how it encodes one.

    - `place` is reported with each replaced value, unless it is None.
    - `hashed` gives what is published for a value. Without it, that is `published`.
    - With `outer`, the value's tag, key or union index is replaced too.
    - `packed` is what is written instead for an item of a packed list.
    - `drops` is for a JSON member that goes altogether, with one of its commas.
    - `reshapes` says that the value changes its type, which its schema might not allow.
    - `whole` is the plan that builds a record or a collection whose tokens have no names.
    """

    cdef object place, published, hashed
    cdef bytes constant, before, after, packed
    cdef int lead, digits
    cdef bint outer, drops, reshapes
    cdef public TypePlan whole

    def __init__(
        self, place, encode, published=None, *, hashed=None, bint outer=False, bytes packed=None,
        bint drops=False, bint reshapes=False,
    ):
        self.place, self.published, self.hashed, self.packed = place, published, hashed, packed
        self.outer, self.drops, self.reshapes = outer or drops, drops, reshapes or drops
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

    cdef object keeps, refusal, recheck
    cdef list hidden, edits
    cdef bytearray copy
    cdef bytes masked
    cdef int at, edit, prefix
    cdef bint is_doubtful

    def __cinit__(self, reader, FieldPlan root not None, slots, size, keeps, refusal, recheck):
        """`keeps` tells the values that are never masked. `refusal` makes an exception of a fault.

        `recheck` is called with a masked record that its schema might no longer accept.
        """
        self.keeps, self.refusal, self.recheck = keeps, refusal, recheck

    def mask(self, value, Py_ssize_t start, list hidden not None):
        self.hidden, self.edits, self.masked, self.is_doubtful = hidden, [], None, False
        cdef int result = self.run(value, start, 0)
        masked, self.masked, self.hidden, self.edits = self.masked, None, None, None
        if result == FAULT:
            raise self.refusal(self.reader.fault, self.reader.trail)
        if masked is None or masked == value:
            return None
        if self.is_doubtful and self.recheck is not None:
            self.recheck(masked, start)
        return masked

    cdef int rewrite(self, TypePlan plan, int at) except -1:
        cdef Token* token = &self.tape.tokens[at]
        cdef Rewrite rewrite
        cdef bytes data
        if type(plan.rewrite) is not Rewrite:
            try:
                data = plan.rewrite(self.tape.data[token.outer:token.stop], self.hidden)
            except Undecodable as refusal:
                return self.reader.adopt(refusal)
            if data is not None:
                self.edits.append((at, token.outer, data, False))
            return 0
        rewrite = <Rewrite>plan.rewrite
        data = rewrite.constant
        if rewrite.place is not None:
            if rewrite.whole is not None and self.build_anew(rewrite.whole, at) == FAULT:
                return FAULT
            clear = self.tape.plain(at) if rewrite.whole is None else self.built
            if self.keeps is not None and self.keeps(clear):
                return 0
            published = rewrite.published
            if rewrite.hashed is not None:
                published = rewrite.hashed(clear)
                data = (<str>published).encode() if type(published) is str else published
                data = rewrite.before + data[rewrite.lead:rewrite.lead + rewrite.digits]
                data += rewrite.after
            self.hidden.append((rewrite.place, clear, published))
        if token.flags & PACKED:
            data = rewrite.packed
        self.is_doubtful |= rewrite.reshapes
        self.edits.append((at, token.outer if rewrite.outer else token.start, data, rewrite.drops))
        return 0

    cdef int finish(self, int root) except -1:
        if root == FAULT or self.visit(self.root, root) == FAULT:
            return FAULT
        if not self.edits and self.tape.data == self.reader.data:
            return 0
        if len(self.edits) > 1:
            self.edits.sort()
        if self.recheck is not None and not self.is_doubtful:
            self.is_doubtful = self.is_any_limited(root)
        self.copy = bytearray()
        self.write(self.reader.data, self.tape.head)
        self.at, self.edit, self.prefix = self.tape.start, 0, 0
        self.splice(self.tape.count, self.tape.end)
        self.masked, self.copy = bytes(self.copy), None
        return 0

    cdef bint is_any_limited(self, int at) except -1:
        """Whether the schema limits an edited value, or anything that holds one."""
        cdef Token* tokens = self.tape.tokens
        cdef int edited
        for edit in self.edits:
            edited = edit[0]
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
        cdef Prefix prefix
        cdef int token, start, body
        cdef bytes data
        cdef bint drops
        while self.edit < len(self.edits):
            token, start, data, drops = <tuple>self.edits[self.edit]
            if token >= next:
                break
            while self.prefix < self.tape.prefix_count and prefixes[self.prefix].next <= token:
                self.prefix += 1
            if self.prefix < self.tape.prefix_count and prefixes[self.prefix].first <= token:
                prefix = prefixes[self.prefix]
                self.prefix += 1
                self.copy_to(prefix.start)
                body, self.at = len(self.copy), prefix.body
                self.splice(prefix.next, prefix.stop)
                self.copy[body:body] = self.reader.length_prefix(len(self.copy) - body)
                continue
            self.copy_to(start)
            self.write(data, len(data))
            self.at, self.edit = self.tape.tokens[token].stop, self.edit + 1
            if drops:
                self.drop_comma()
        return self.copy_to(stop)

    cdef int drop_comma(self) except -1:
        """The comma after the member; or, if it was the last, the one that is already copied."""
        cdef int at = past_space(self.tape.data, self.at, self.tape.end)
        if at < self.tape.end and self.tape.data[at] == c",":
            self.at = past_space(self.tape.data, at + 1, self.tape.end)
            return 0
        at = len(self.copy)
        while at and self.copy[at - 1] <= c" ":
            at -= 1
        if at and self.copy[at - 1] == c",":
            PyByteArray_Resize(self.copy, at - 1)
        return 0

    cdef int copy_to(self, int stop) except -1:
        if not self.at <= stop <= self.tape.end:
            raise AssertionError("two edits overlap")
        self.write(self.tape.data + self.at, stop - self.at)
        self.at = stop
        return 0

    cdef inline int write(self, const byte* data, int size) except -1:
        cdef Py_ssize_t used = len(self.copy)
        if size:
            PyByteArray_Resize(self.copy, used + size)
            memcpy(PyByteArray_AS_STRING(self.copy) + used, data, size)
        return 0
