# cython: language_level=3, boundscheck=False, wraparound=False
"""Reads an Avro datum strictly, along nodes that mirror the writer's schema.

fastavro is not the validator, since it accepts many invalid records and hangs on some. Each step
returns the next offset, or FAULT.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from enforcer.engine.tape cimport (
    BOOLEAN, BYTES, FAULT, INTEGER, LIST, NULL_, OBJECT, SKIPPED, TEXT, Reader, Token, byte,
    float_from, little_endian, push, set_real, set_symbol, text_flags,
)

from decimal import Decimal

from enforcer.schema.varint import encode_long

cdef enum:
    MAX_DEPTH = 200
    MAX_ITEMS = 5_000_000
    MAX_EMPTY_ITEMS = 10_000
    MAX_DECIMAL_BYTES = 512

cdef enum:  # how the writer lays a value out
    OP_NULL, OP_INT, OP_LONG, OP_ENUM, OP_BYTES, OP_BOOLEAN, OP_FLOAT, OP_FIXED
    OP_REST  # bytes with no length, up to the end
    OP_RECORD, OP_ARRAY, OP_MAP, OP_UNION
    OP_DEFAULT  # its child reads the bytes of the field's default

cdef enum:  # what the contract's schema makes of it
    AS_WRITTEN, AS_FLOAT, AS_DOUBLE, AS_TEXT, AS_UUID, AS_DECIMAL, AS_UTF8_BYTES

OPS = {
    "null": OP_NULL, "boolean": OP_BOOLEAN, "int": OP_INT, "long": OP_LONG, "enum": OP_ENUM,
    "float": OP_FLOAT, "double": OP_FLOAT, "bytes": OP_BYTES, "string": OP_BYTES,
    "fixed": OP_FIXED, "rest": OP_REST, "record": OP_RECORD, "array": OP_ARRAY, "map": OP_MAP,
    "union": OP_UNION, "default": OP_DEFAULT,
}
VIEWS = {
    "written": AS_WRITTEN, "float": AS_FLOAT, "double": AS_DOUBLE, "text": AS_TEXT,
    "uuid": AS_UUID, "decimal": AS_DECIMAL, "utf8_bytes": AS_UTF8_BYTES,
}
LIMITS = {
    "depth": MAX_DEPTH, "items": MAX_ITEMS, "empty_items": MAX_EMPTY_ITEMS,
    "decimal_bytes": MAX_DECIMAL_BYTES,
}


@cython.final
cdef class Node:
    """One of the writer's types, as the contract's schema sees it at one place."""

    cdef int op, view, key, branch
    cdef bint emits  # whether it gets a token
    cdef int64_t size  # its bytes, symbols or branches
    cdef int64_t bound  # of a logical type; 1 for an array whose items take no bytes
    cdef object detail  # a record's names, an enum's symbols, a decimal's limits or a default
    cdef list spellings
    cdef readonly list children

    def __cinit__(self, str op, str view="written", size=0, bound=0, detail=None):
        self.op, self.view, self.size, self.bound = OPS[op], VIEWS[view], size, bound
        self.detail, self.children = detail, []
        if self.op == OP_ENUM:
            self.detail, self.size = list(detail), len(detail)
            self.spellings = [symbol and symbol.encode() for symbol in detail]

    def emit(self, int key, int branch):
        """With a negative `branch`, the contract has no type for it."""
        self.emits, self.key, self.branch = True, key, branch


@cython.final
cdef class AvroReader(Reader):
    cdef Node root
    cdef object fault_for
    cdef int64_t integer  # the last number that was read
    cdef int64_t items, empty_items

    def __cinit__(self, Node root not None, fault_for):
        """`fault_for` words a reason and its number."""
        self.root, self.fault_for = Node("record"), fault_for  # only a parent for the datum
        self.root.children.append(root)

    cdef int read(self) except -1:
        self.items = self.empty_items = 0
        cdef int at = self.child(self.root, 0, self.tape.start, 0)
        if at == FAULT:
            return FAULT
        if at != self.end:
            return self.fail("trailing", self.end - at)
        return 0 if self.tape.count else push(self, SKIPPED, 0)

    cdef bytes length_prefix(self, int size):
        return encode_long(size)

    cdef int fail(self, str reason, int64_t number) except -1:
        return self.refuse(self.fault_for(reason, number))

    cdef inline int varint(self, int at) except -1:
        cdef uint64_t bits = 0, part
        cdef int shift = 0
        if at < self.end and self.data[at] < 0x80:
            self.integer = (self.data[at] >> 1) ^ -(self.data[at] & 1)
            return at + 1
        while at < self.end:
            part = self.data[at]
            at += 1
            if shift == 63 and part > 1:
                return self.fail("long", 0)
            bits |= (part & 0x7F) << shift
            if part < 0x80:
                self.integer = <int64_t>((bits >> 1) ^ (0 - (bits & 1)))
                return at
            shift += 7
        return self.fail("truncated", 0)

    cdef inline int index(self, Node node, int at, int64_t count) except -1:
        cdef int after = self.varint(at)
        if after != FAULT and (not 0 <= self.integer < count or after - at > 5):
            return self.fail("symbol" if node.op == OP_ENUM else "branch", self.integer)
        return after

    cdef inline int child(self, Node parent, Py_ssize_t number, int at, int depth) except -1:
        # It borrows the node, since counting references would take a tenth of the reader's time.
        cdef PyObject* node = PyList_GET_ITEM(parent.children, number)
        cdef int outer = at
        if (<Node>node).op == OP_UNION:
            if (at := self.index(<Node>node, at, len((<Node>node).children))) == FAULT:
                return FAULT
            node = PyList_GET_ITEM((<Node>node).children, self.integer)
        return self.plain_value(<Node>node, outer, at, depth)

    cdef inline int plain_value(self, Node node, int outer, int at, int depth) except -1:
        cdef Token unwanted
        cdef Token* token = &unwanted
        cdef int index = -1
        if node.op == OP_DEFAULT:
            return self.default(node, at, depth)
        if node.emits:
            index = push(self, NULL_, at)
            if index == FAULT:
                return FAULT
            token = &self.tape.tokens[index]
            token.outer, token.key, token.branch = outer, node.key, node.branch
        if node.op < OP_RECORD:
            at = self.scalar(node, at, token, index)
        else:
            token.kind = LIST if node.op == OP_ARRAY else OBJECT
            at = self.container(node, at, depth + 1)
            token = &self.tape.tokens[index] if node.emits else token
            token.integer, token.next = self.integer, self.tape.count
        token.stop = at
        if node.branch < 0:
            token.kind = SKIPPED
        return at

    cdef inline int scalar(self, Node node, int at, Token* token, int index) except -1:
        cdef int op = node.op, stop
        cdef int64_t size = node.size
        if op == OP_BYTES:
            at = self.sized(at)
            if at == FAULT:
                return FAULT
            size = self.integer
        elif op == OP_LONG or op == OP_INT:
            return self.whole_number(node, at, token)
        elif op == OP_NULL:
            return at
        elif op == OP_ENUM:
            at = self.index(node, at, size)
            if at != FAULT and index >= 0 and node.spellings[self.integer] is not None:
                set_symbol(token, node.spellings[self.integer], (<list>node.detail)[self.integer])
            return at
        elif op == OP_REST:
            size = self.end - at
        elif size > self.end - at:
            return self.fail("truncated", 0)
        elif op == OP_BOOLEAN:
            token.kind, token.integer = BOOLEAN, self.data[at]
            return at + 1 if token.integer < 2 else self.fail("boolean", token.integer)
        elif op == OP_FLOAT:
            set_real(token, float_from(little_endian(self.data + at, <int>size), <int>size))
            return at + <int>size
        stop = at + <int>size
        token.kind, token.text, token.size = BYTES, self.data + at, <int>size
        if node.view == AS_DECIMAL:
            return self.decimal(node, at, stop, token, index)
        if node.view == AS_TEXT or node.view == AS_UUID or node.view == AS_UTF8_BYTES:
            op = text_flags(self.data, at, stop, self.end)
            if op == FAULT:
                return self.fail("utf8", 0)
            token.kind, token.flags = BYTES if node.view == AS_UTF8_BYTES else TEXT, op
            if node.view == AS_UUID and not is_uuid(self.data + at, stop - at):
                return self.refuse(self.fault_for("uuid", size, self.data[at:stop].decode()))
        return stop

    cdef inline int sized(self, int at) except -1:
        """Reads a length into `integer`, and returns where that many bytes start."""
        at = self.varint(at)
        if at != FAULT and not 0 <= self.integer <= self.end - at:
            return self.fail("length", self.integer)
        return at

    cdef inline int whole_number(self, Node node, int at, Token* token) except -1:
        cdef int after = self.varint(at)
        if after == FAULT:
            return FAULT
        if node.op == OP_INT and (after - at > 5 or not -1 <= self.integer >> 31 <= 0):
            return self.fail("int", self.integer)
        if node.bound and not 0 <= self.integer < node.bound:
            return self.fail("time", self.integer)
        token.kind, token.integer = INTEGER, self.integer
        if node.view == AS_DOUBLE:
            set_real(token, <double>self.integer)
        elif node.view == AS_FLOAT:
            set_real(token, <float><double>self.integer)
        return after

    cdef int decimal(self, Node node, int at, int stop, Token* token, int index) except -1:
        cdef int64_t number
        cdef int i
        if stop == at:
            return self.fail("empty_decimal", 0)
        if stop - at > MAX_DECIMAL_BYTES:
            return self.fail("decimal_bytes", stop - at)
        if stop - at > 8:
            wide = int.from_bytes(self.data[at:stop], "big", signed=True)
            if index >= 0:
                self.tape.keep(index, wide)
            return stop if abs(wide) <= node.detail[1] else self.too_long(node, wide)
        number = <signed char>self.data[at]
        for i in range(at + 1, stop):
            number = number * 0x100 + self.data[i]
        token.kind, token.integer, token.size = INTEGER, number, 0
        if node.bound and not -node.bound <= number <= node.bound:
            return self.too_long(node, number)
        return stop

    cdef int too_long(self, Node node, unscaled) except -1:
        value = Decimal(f"{unscaled}e-{min(node.detail[2], 1000)}")
        return self.refuse(self.fault_for("precision", node.detail[0], value))

    cdef int container(self, Node node, int at, int depth) except -1:
        """Leaves the count of a collection's items in `integer`."""
        cdef Py_ssize_t i
        if depth > MAX_DEPTH:
            return self.fail("depth", 0)
        if node.op != OP_RECORD:
            return self.blocks(node, at, depth)
        for i in range(len(node.children)):
            at = self.child(node, i, at, depth)
            if at == FAULT:
                self.trail.append(node.detail[i])
                return FAULT
        self.integer = 0
        return at

    cdef int blocks(self, Node node, int at, int depth) except -1:
        cdef int64_t total = 0, count, size, i
        cdef int first, prefix
        while True:
            at = self.varint(at)
            if at == FAULT or self.integer == 0:
                self.integer = total
                return at
            count, size, prefix = self.integer, -1, -1
            if count < 0:  # the block also states its size in bytes
                count, first = -max(count, -MAX_ITEMS - 1), at
                at = self.varint(at)
                if at == FAULT:
                    return FAULT
                size = self.integer
                if size < 0 or size > self.end - at:
                    return self.fail("block", size)
                if node.emits:
                    prefix = self.tape.open_prefix(first, at, at + <int>size)
            if self.count(node, count, self.end - at) == FAULT:
                return FAULT
            first = at
            # An array has no child if its items take no bytes and nothing looks at them.
            for i in range(total, total + count if node.children else total):
                if node.op == OP_MAP:
                    at = self.entry(node, at, depth)
                elif (at := self.child(node, 0, at, depth)) == FAULT:
                    self.trail.append(i)
                if at == FAULT:
                    return FAULT
            if size >= 0 and at - first != size:
                return self.fail("block", size)
            if prefix >= 0:
                self.tape.prefixes[prefix].next = self.tape.count
            total += count

    cdef int entry(self, Node node, int at, int depth) except -1:
        cdef int key = self.sized(at), size = <int>self.integer, index = self.tape.count
        if key == FAULT:
            return FAULT
        if text_flags(self.data, key, key + size, self.end) == FAULT:
            return self.fail("utf8", 0)
        at = self.child(node, 0, key + size, depth)
        if at == FAULT:
            self.trail.append((self.data[key:key + size].decode(),))
        elif self.tape.count > index:
            self.tape.tokens[index].name, self.tape.tokens[index].name_size = self.data + key, size
        return at

    cdef inline int count(self, Node node, int64_t count, int left) except -1:
        """A claimed count is compared with the limits before any work is done."""
        if node.bound:
            if count > MAX_EMPTY_ITEMS - self.empty_items:
                return self.fail("empty_items", count)
            self.empty_items += count
        elif count > MAX_ITEMS - self.items:
            return self.fail("items", count)
        elif count > left:
            return self.fail("count", count)
        else:
            self.items += count
        return 0

    cdef int default(self, Node node, int at, int depth) except -1:
        cdef const byte* data = self.data
        cdef int end = self.end, after
        self.data, self.end = <bytes?>node.detail, len(node.detail)
        try:
            after = self.child(node, 0, 0, depth + 1)
        finally:
            self.data, self.end = data, end
        return FAULT if after == FAULT else at


cdef inline bint is_uuid(const byte* text, int size) noexcept:
    cdef int digits = 0, i
    if size != 36:
        return False
    for i in range(36):  # counted without branches, since a mix of digits and letters defeats them
        digits += (<byte>(text[i] - c"0") < 10) | (<byte>((text[i] | 0x20) - c"a") < 6)
    return digits == 32 and text[8] == text[13] == text[18] == text[23] == c"-"
