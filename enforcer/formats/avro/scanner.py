# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""Walks one Avro datum along a table of nodes, strictly, and builds only what hooks ask for.

One source runs compiled and interpreted, with the same results. It stays one file so that the C
compiler sees the whole loop. Compiled, indexing is unchecked, and memory safety rests on these:

- `0 <= at <= end` always, and `data[i]` is read only once `i < end` is known, also by words;
- an index taken from the data is compared with its node's size before it is used;
- tables come from `scanner_table` alone.

Containers are the only recursion, and `MAX_DEPTH` bounds it. No arithmetic may overflow 64 bits,
because C and Python would then disagree. Each step returns the next offset, or `FAULT`.
"""

import struct
from typing import Any

import cython

if cython.compiled:
    from cython.cimports.cpython.unicode import PyUnicode_DecodeUTF8
    from cython.cimports.libc.string import memcpy

COMPILED = cython.compiled

MAX_DEPTH = cython.declare(cython.const[cython.int], 200)
MAX_ITEMS = cython.declare(cython.const[cython.int], 5_000_000)
MAX_EMPTY_ITEMS = cython.declare(cython.const[cython.int], 10_000)
MAX_DECIMAL_BYTES = cython.declare(cython.const[cython.int], 512)
MAX_FAILURES_PER_CHECK = cython.declare(cython.const[cython.int], 10)
# Defaults and nulls take no bytes, so a small record could otherwise build a vast value.
BUILT_PER_RECORD = cython.declare(cython.const[cython.int], 100_000)
BUILT_PER_BYTE = cython.declare(cython.const[cython.int], 32)

FAULT = cython.declare(cython.const[cython.int], -2)

ASCII_BITS = cython.declare(cython.const[cython.ulonglong], 0x7F7F7F7F7F7F7F7F)
FIRST_BYTES = cython.declare(bytes, b"\xff" * 8 + b"\0" * 8)

# A node is these cells, followed by its children. Its own operation is in cell 0.
VIEW = cython.declare(cython.const[cython.int], 1)  # what a reader makes of it
SIZE = cython.declare(cython.const[cython.int], 2)  # children, symbols or fixed bytes
BOUND = cython.declare(cython.const[cython.int], 3)  # of a logical type; 1 for empty items
HOOKS = cython.declare(cython.const[cython.int], 4)
DETAIL = cython.declare(cython.const[cython.int], 5)  # index into `objects`
TAG = cython.declare(cython.const[cython.int], 6)  # likewise; built values are paired with it
CHILDREN = cython.declare(cython.const[cython.int], 7)

OP_NULL = cython.declare(cython.const[cython.int], 0)
OP_BOOLEAN = cython.declare(cython.const[cython.int], 1)
OP_INT = cython.declare(cython.const[cython.int], 2)
OP_LONG = cython.declare(cython.const[cython.int], 3)
OP_ENUM = cython.declare(cython.const[cython.int], 4)
OP_FLOAT = cython.declare(cython.const[cython.int], 5)
OP_DOUBLE = cython.declare(cython.const[cython.int], 6)
OP_BYTES = cython.declare(cython.const[cython.int], 7)
OP_FIXED = cython.declare(cython.const[cython.int], 8)
OP_REST = cython.declare(cython.const[cython.int], 9)  # bytes with no length, up to the end
OP_RECORD = cython.declare(cython.const[cython.int], 10)
OP_ARRAY = cython.declare(cython.const[cython.int], 11)
OP_MAP = cython.declare(cython.const[cython.int], 12)
OP_UNION = cython.declare(cython.const[cython.int], 13)
OP_DEFAULT = cython.declare(cython.const[cython.int], 14)  # its child reads the default's bytes
OP_MARK = cython.declare(cython.const[cython.int], 15)  # puts its detail in the slot of its size

AS_WRITTEN = cython.declare(cython.const[cython.int], 0)
AS_FLOAT = cython.declare(cython.const[cython.int], 1)
AS_DOUBLE = cython.declare(cython.const[cython.int], 2)
AS_TEXT = cython.declare(cython.const[cython.int], 3)
AS_UUID = cython.declare(cython.const[cython.int], 4)
AS_DECIMAL = cython.declare(cython.const[cython.int], 5)
AS_UTF8_BYTES = cython.declare(cython.const[cython.int], 6)
AS_PICKED = cython.declare(cython.const[cython.int], 7)  # a record's one field; a map's values

# A hook is four cells: its kind, two numbers and an index into `objects`. Kind 0 ends the list.
HOOK_INTEGER = cython.declare(cython.const[cython.int], 1)
HOOK_REAL = cython.declare(cython.const[cython.int], 2)
HOOK_LENGTH = cython.declare(cython.const[cython.int], 3)
HOOK_AUTOMATON = cython.declare(cython.const[cython.int], 4)
HOOK_SYMBOL = cython.declare(cython.const[cython.int], 5)
HOOK_RECENT = cython.declare(cython.const[cython.int], 6)
HOOK_NOT_FUTURE = cython.declare(cython.const[cython.int], 7)
HOOK_ASK = cython.declare(cython.const[cython.int], 8)
HOOK_CAPTURE = cython.declare(cython.const[cython.int], 9)
HOOK_SPAN = cython.declare(cython.const[cython.int], 10)
HOOK_WHOLE = cython.declare(cython.const[cython.int], 20)  # asks about the value once it is built

# C constants are invisible to Python, so the table's builder finds them here.
OPS = {
    "null": OP_NULL, "boolean": OP_BOOLEAN, "int": OP_INT, "long": OP_LONG, "enum": OP_ENUM,
    "float": OP_FLOAT, "double": OP_DOUBLE, "bytes": OP_BYTES, "string": OP_BYTES,
    "fixed": OP_FIXED, "rest": OP_REST, "record": OP_RECORD, "array": OP_ARRAY, "map": OP_MAP,
    "union": OP_UNION, "default": OP_DEFAULT, "mark": OP_MARK,
}  # fmt: skip
VIEWS = {
    "written": AS_WRITTEN, "float": AS_FLOAT, "double": AS_DOUBLE, "text": AS_TEXT,
    "uuid": AS_UUID, "decimal": AS_DECIMAL, "utf8_bytes": AS_UTF8_BYTES, "picked": AS_PICKED,
}  # fmt: skip
HOOK_KINDS = {
    "integer": HOOK_INTEGER, "real": HOOK_REAL, "length": HOOK_LENGTH,
    "automaton": HOOK_AUTOMATON, "symbol": HOOK_SYMBOL, "recent": HOOK_RECENT,
    "not_future": HOOK_NOT_FUTURE, "ask": HOOK_ASK, "capture": HOOK_CAPTURE, "span": HOOK_SPAN,
    "whole": HOOK_WHOLE,
}  # fmt: skip
LIMITS = {
    "depth": MAX_DEPTH, "items": MAX_ITEMS, "empty_items": MAX_EMPTY_ITEMS,
    "decimal_bytes": MAX_DECIMAL_BYTES, "failures_per_check": MAX_FAILURES_PER_CHECK,
    "built_per_record": BUILT_PER_RECORD, "built_per_byte": BUILT_PER_BYTE,
}  # fmt: skip


@cython.final
@cython.cclass
class Scanner:
    """Single-threaded: what `scan` found stays in the public attributes until the next call."""

    # The values of the capture hooks; None where no value was reached.
    slots = cython.declare(list, visibility="readonly")
    # Why the bytes are no datum, as (reason, number), and the steps to there, innermost first.
    fault = cython.declare(tuple, visibility="readonly")
    trail = cython.declare(list, visibility="readonly")
    # [check, value, *array indexes and map keys, innermost first] for each failed check.
    failures = cython.declare(list, visibility="readonly")
    # (span, value, start with the union index, start, end) for each span hook, and
    # (None, count, start, start, end) for the header of each sized block that holds one.
    spans = cython.declare(list, visibility="readonly")
    size = cython.declare(cython.Py_ssize_t, visibility="readonly")

    table: cython.longlong[::1]
    reals: cython.double[::1]
    objects: list[Any]
    root: cython.Py_ssize_t
    counts: dict[int, int]
    failed: cython.Py_ssize_t
    now_ms: cython.longlong
    data: cython.p_const_uchar
    end: cython.Py_ssize_t
    items: cython.longlong
    empty_items: cython.longlong
    allowance: cython.longlong
    budget: cython.longlong
    # The last scalar: its number, or where its bytes begin and how long it is (text in characters).
    integer: cython.longlong
    begin: cython.Py_ssize_t
    length: cython.longlong
    built: object

    def __init__(self, table: Any, reals: Any, objects: list[Any], root: int, slots: int) -> None:
        self.table = table
        self.reals = reals
        self.objects = objects
        self.root = root
        self.size = 8 * (len(table) + len(reals) + len(objects))
        self.slots = [None] * slots
        self.fault = ()
        self.trail = []
        self.failures = []
        self.spans = []
        self.counts = {}
        self.failed = 0
        self.begin = 0

    def scan(self, value: bytes, start: cython.Py_ssize_t, now_ms: cython.longlong) -> int:
        """Returns how many checks failed, or -1 if the bytes are not exactly one datum."""
        i: cython.Py_ssize_t
        if value is None or self.objects is None or not 0 <= start <= len(value):
            raise ValueError("the datum must start within the value")
        for i in range(len(self.slots)):
            self.slots[i] = None
        if self.failed:
            self.failures = []
            self.counts = {}
            self.failed = 0
        if self.spans:
            self.spans = []
        self.data = value
        self.end = len(value)
        # Far beyond any real clock, and small enough for `passes` to add to.
        self.now_ms = max(-0x100000000000000, min(now_ms, 0x100000000000000))
        self.items = self.empty_items = 0
        self.allowance = BUILT_PER_RECORD + BUILT_PER_BYTE * self.end
        at: cython.Py_ssize_t = self.walk(self.root, start, 0)
        if at == self.end:
            return self.failed
        if at != FAULT:
            self.refuse("trailing", self.end - at)
        return -1

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def refuse(self, reason: str, number: cython.longlong) -> cython.Py_ssize_t:
        self.fault = (reason, number)
        self.trail = []
        return FAULT

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def walk(
        self, node: cython.Py_ssize_t, at: cython.Py_ssize_t, depth: cython.int
    ) -> cython.Py_ssize_t:
        i: cython.Py_ssize_t
        outer: cython.Py_ssize_t = at
        if self.table[node] == OP_UNION:
            at = self.index(node, at)
            if at == FAULT:
                return FAULT
            node = self.table[node + CHILDREN + self.integer]
        start: cython.Py_ssize_t = at
        op: cython.longlong = self.table[node]
        if op < OP_RECORD:
            at = self.scalar(node, at)
        elif op == OP_DEFAULT:
            return self.default(node, at, depth, False)
        elif op == OP_MARK:
            self.slots[self.table[node + SIZE]] = self.objects[self.table[node + DETAIL]]
            return at
        elif depth >= MAX_DEPTH:
            return self.refuse("depth", 0)
        elif op == OP_RECORD:
            for i in range(self.table[node + SIZE]):
                at = self.walk(self.table[node + CHILDREN + i], at, depth + 1)
                if at == FAULT:
                    self.trail.append(self.objects[self.table[node + DETAIL]][i])
                    return FAULT
        else:
            at = self.blocks(node, at, depth + 1, None)
        if at != FAULT and self.table[node + HOOKS]:
            return self.hooks(node, outer, start, at, depth)
        return at

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def varint(self, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        bits: cython.ulonglong = 0
        byte: cython.ulonglong
        shift: cython.int = 0
        while at < self.end:
            byte = self.data[at]
            at += 1
            if shift == 63 and byte > 1:
                return self.refuse("long", 0)
            bits |= (byte & 0x7F) << shift
            if byte < 0x80:
                half: cython.longlong = bits >> 1
                self.integer = ~half if bits & 1 else half
                return at
            shift += 7
        return self.refuse("truncated", 0)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def index(self, node: cython.Py_ssize_t, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        after: cython.Py_ssize_t = self.varint(at)
        if after == FAULT:
            return FAULT
        if not 0 <= self.integer < self.table[node + SIZE] or after - at > 5:
            return self.refuse("symbol" if self.table[node] == OP_ENUM else "branch", self.integer)
        return after

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def scalar(self, node: cython.Py_ssize_t, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        op: cython.longlong = self.table[node]
        size: cython.longlong
        after: cython.Py_ssize_t
        if op == OP_BYTES:
            at = self.varint(at)
            if at == FAULT:
                return FAULT
            size = self.integer
            if size < 0 or size > self.end - at:
                return self.refuse("length", size)
        elif op in (OP_LONG, OP_INT):
            after = self.varint(at)
            if after == FAULT:
                return FAULT
            if op == OP_INT and (after - at > 5 or not -1 <= self.integer >> 31 <= 0):
                return self.refuse("int", self.integer)
            if self.table[node + BOUND] and not 0 <= self.integer < self.table[node + BOUND]:
                return self.refuse("time", self.integer)
            return after
        elif op == OP_NULL:
            return at
        elif op == OP_ENUM:
            return self.index(node, at)
        else:
            size = self.end - at if op == OP_REST else self.table[node + SIZE]
            if size > self.end - at:
                return self.refuse("truncated", 0)
            if op == OP_BOOLEAN and self.data[at] > 1:
                return self.refuse("boolean", self.data[at])
        self.begin = at
        self.length = size
        view: cython.longlong = self.table[node + VIEW]
        if view == AS_TEXT:
            return self.text(at, at + size)
        if view == AS_UUID:
            return self.uuid(at, at + size)
        if view == AS_DECIMAL:
            return self.decimal(node, at, at + size)
        if view == AS_UTF8_BYTES:
            after = self.text(at, at + size)
            self.length = size
            return after
        return at + size

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def text(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.Py_ssize_t:
        i: cython.Py_ssize_t
        seen: cython.ulonglong = 0
        word: cython.ulonglong = 0
        mask: cython.ulonglong = 0
        if cython.compiled and self.end - stop >= 8:
            # By words, the last of them masked, since branches on a length defeat prediction.
            i = at
            while stop - i > 8:
                memcpy(cython.address(word), self.data + i, 8)
                seen |= word
                i += 8
            memcpy(cython.address(word), self.data + i, 8)
            first_bytes: cython.p_const_uchar = FIRST_BYTES
            memcpy(cython.address(mask), first_bytes + (8 - (stop - i)), 8)
            seen |= word & mask
        else:
            for i in range(at, stop):
                seen |= self.data[i]
        return self.unicode(at, stop) if seen & ~ASCII_BITS else stop

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def unicode(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Accepts UTF-8 without overlong forms, surrogates or code points past U+10FFFF."""
        lead: cython.int
        more: cython.int
        i: cython.int
        self.length = 0
        while at < stop:
            lead = self.data[at]
            at += 1
            self.length += 1
            if lead < 0x80:
                continue
            more = 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
            if not 0xC2 <= lead <= 0xF4 or more > stop - at:
                return self.refuse("utf8", 0)
            low: cython.int = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
            high: cython.int = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
            for i in range(more):
                if not low <= self.data[at + i] <= high:
                    return self.refuse("utf8", 0)
                low, high = 0x80, 0xBF
            at += more
        return stop

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def uuid(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.Py_ssize_t:
        i: cython.Py_ssize_t
        byte: cython.int
        digits: cython.int = 0
        if stop - at == 36:
            # Counted without branches: the mix of digits and letters defeats prediction.
            for i in range(at, stop):
                byte = self.data[i]
                digits += (((byte - 0x30) & 0xFF) < 10) | ((((byte | 0x20) - 0x61) & 0xFF) < 6)
            for i in range(8, 24, 5):
                digits += 100 * (self.data[at + i] == 0x2D)
        if digits == 432:
            return stop
        return FAULT if self.text(at, stop) == FAULT else self.refuse("uuid", stop - at)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def decimal(
        self, node: cython.Py_ssize_t, at: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        i: cython.Py_ssize_t
        if stop == at:
            return self.refuse("empty_decimal", 0)
        if stop - at > MAX_DECIMAL_BYTES:
            return self.refuse("decimal_bytes", stop - at)
        if stop - at > 8:
            precision, most = self.objects[self.table[node + DETAIL]]
            return stop if abs(self.wide(at, stop)) <= most else self.refuse("precision", precision)
        number: cython.longlong = self.data[at]
        if number >= 0x80:
            number -= 0x100
        for i in range(at + 1, stop):
            number = number * 0x100 + self.data[i]
        self.integer = number
        bound: cython.longlong = self.table[node + BOUND]
        if bound and not -bound <= number <= bound:
            return self.refuse("precision", self.objects[self.table[node + DETAIL]][0])
        return stop

    @cython.cfunc
    def wide(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> Any:
        return int.from_bytes(self.data[at:stop], "big", signed=True)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def blocks(
        self, node: cython.Py_ssize_t, at: cython.Py_ssize_t, depth: cython.int, into: Any
    ) -> cython.Py_ssize_t:
        """Walks an array or a map, or builds it into `into`; `length` is left as its count."""
        child: cython.Py_ssize_t = self.table[node + CHILDREN]
        keyed: cython.bint = self.table[node] == OP_MAP
        total: cython.longlong = 0
        i: cython.longlong
        key_at: cython.Py_ssize_t = 0
        key_end: cython.Py_ssize_t = 0
        while True:
            header: cython.Py_ssize_t = at
            at = self.varint(at)
            if at == FAULT or self.integer == 0:
                self.length = total
                return at
            count: cython.longlong = self.integer
            size: cython.longlong = -1
            if count < 0:
                count = -max(count, -MAX_ITEMS - 1)
                at = self.varint(at)
                if at == FAULT:
                    return FAULT
                size = self.integer
                if size < 0 or size > self.end - at:
                    return self.refuse("block", size)
            if self.count(node, count, self.end - at) == FAULT:
                return FAULT
            first: cython.Py_ssize_t = at
            spans: cython.Py_ssize_t = len(self.spans)
            # Items that take no bytes and have no hooks are left out of the table.
            for i in range(total, total + count if child else total):
                if keyed:
                    key_at = self.varint(at)
                    if key_at == FAULT:
                        return FAULT
                    if self.integer < 0 or self.integer > self.end - key_at:
                        return self.refuse("length", self.integer)
                    at = key_end = self.text(key_at, key_at + self.integer)
                    if at == FAULT:
                        return FAULT
                failed: cython.Py_ssize_t = self.failed
                at = self.walk(child, at, depth) if into is None else self.build(child, at, depth)
                if at == FAULT or self.failed != failed:
                    step = (self.string(key_at, key_end),) if keyed else i
                    if at == FAULT:
                        self.trail.append(step)
                        return FAULT
                    for failure in self.failures[failed:]:
                        failure.append(step)
                elif into is not None and keyed:
                    into[self.string(key_at, key_end)] = self.built
                elif into is not None:
                    into.append(self.built)
            if size >= 0 and at - first != size:
                return self.refuse("block", size)
            if size >= 0 and len(self.spans) != spans:
                self.spans.append((None, count, header, header, first))
            total += count

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def count(
        self, node: cython.Py_ssize_t, count: cython.longlong, left: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        if self.table[node + BOUND]:
            if count > MAX_EMPTY_ITEMS - self.empty_items:
                return self.refuse("empty_items", count)
            self.empty_items += count
        elif count > MAX_ITEMS - self.items:
            return self.refuse("items", count)
        elif count > left:
            return self.refuse("count", count)
        else:
            self.items += count
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def default(
        self, node: cython.Py_ssize_t, at: cython.Py_ssize_t, depth: cython.int, build: cython.bint
    ) -> cython.Py_ssize_t:
        encoded: bytes = self.objects[self.table[node + DETAIL]]
        data: cython.p_const_uchar = self.data
        end: cython.Py_ssize_t = self.end
        child: cython.Py_ssize_t = self.table[node + CHILDREN]
        self.data = encoded
        self.end = len(encoded)
        after: cython.Py_ssize_t = (
            self.build(child, 0, depth + 1) if build else self.walk(child, 0, depth + 1)
        )
        self.data = data
        self.end = end
        return FAULT if after == FAULT else at

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def hooks(
        self,
        node: cython.Py_ssize_t,
        outer: cython.Py_ssize_t,
        start: cython.Py_ssize_t,
        stop: cython.Py_ssize_t,
        depth: cython.int,
    ) -> cython.Py_ssize_t:
        """Runs the hooks of the node just walked. Those that build come last in the list."""
        hook: cython.Py_ssize_t = self.table[node + HOOKS]
        while self.table[hook]:
            kind: cython.longlong = self.table[hook]
            if kind == HOOK_CAPTURE:
                if not self.table[hook + 2]:
                    self.slots[self.table[hook + 1]] = self.value(node, stop)
                elif self.rebuild(self.table[hook + 2], start, depth) == FAULT:
                    return FAULT
                else:
                    self.slots[self.table[hook + 1]] = self.built
            elif kind == HOOK_SPAN:
                span = self.objects[self.table[hook + 3]]
                self.spans.append((span, self.value(node, stop), outer, start, stop))
            elif kind == HOOK_WHOLE:
                if self.rebuild(self.table[hook + 2], start, depth) == FAULT:
                    return FAULT
                self.ask(node, hook, stop)
            elif not self.passes(node, hook, stop):
                self.ask(node, hook, stop)
            hook += 4
        return stop

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def passes(
        self, node: cython.Py_ssize_t, hook: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.bint:
        """A shortcut that may only say yes. On no, the check's own `holds` decides."""
        kind: cython.longlong = self.table[hook]
        low: cython.longlong = self.table[hook + 1]
        high: cython.longlong = self.table[hook + 2]
        if kind == HOOK_INTEGER:
            if self.table[node + VIEW] == AS_DECIMAL and stop - self.begin > 8:
                return False
            return low <= self.integer <= high
        if kind == HOOK_AUTOMATON:
            return self.accepts(self.objects[low], stop)
        if kind == HOOK_LENGTH:
            return low <= self.length <= high
        if kind == HOOK_REAL:
            real: cython.double = self.real(node)
            return self.reals[low] <= real <= self.reals[high]
        if kind == HOOK_SYMBOL:
            allowed: bytes = self.objects[low]
            return allowed[self.integer] != 0
        if kind == HOOK_ASK:
            return False
        # `low` is a span in milliseconds, and `high` how many of the value's units make one.
        moment: cython.longlong = self.integer // high
        if kind == HOOK_RECENT:
            return moment >= self.now_ms - low
        return moment < self.now_ms + low

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def accepts(self, automaton: bytes, stop: cython.Py_ssize_t) -> cython.bint:
        """Each state is a row of 256 next states; its last cell says whether it accepts."""
        rows: cython.p_const_uchar = automaton
        state: cython.Py_ssize_t = 1
        i: cython.Py_ssize_t
        for i in range(self.begin, stop):
            # Valid UTF-8 never holds 0xFF, and elsewhere that cell is still a state: 0 or 1.
            state = rows[state * 256 + self.data[i]]
        return rows[state * 256 + 255] != 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def ask(
        self, node: cython.Py_ssize_t, hook: cython.Py_ssize_t, stop: cython.Py_ssize_t
    ) -> cython.int:
        place = self.table[hook + 3]
        if self.failed and self.counts.get(place) == MAX_FAILURES_PER_CHECK:
            return 0
        check = self.objects[place]
        value = self.built if self.table[hook] == HOOK_WHOLE else self.value(node, stop)
        if not check.holds(value, self.now_ms):
            self.counts[place] = self.counts.get(place, 0) + 1
            self.failures.append([check, value])
            self.failed += 1
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def real(self, node: cython.Py_ssize_t) -> cython.double:
        op: cython.longlong = self.table[node]
        single: cython.float = 0
        real: cython.double = 0
        if op in (OP_INT, OP_LONG):
            real = cython.cast(cython.double, self.integer)
            if self.table[node + VIEW] == AS_DOUBLE:
                return real
            if not cython.compiled:
                return float(struct.unpack("<f", struct.pack("<f", real))[0])
            return cython.cast(cython.float, real)
        if not cython.compiled:
            return struct.unpack_from("<f" if op == OP_FLOAT else "<d", self.data, self.begin)[0]
        bits: cython.ulonglong = 0
        i: cython.int
        for i in range(4 if op == OP_FLOAT else 8):
            bits |= cython.cast(cython.ulonglong, self.data[self.begin + i]) << (8 * i)
        if op == OP_FLOAT:
            half: cython.uint = bits
            memcpy(cython.address(single), cython.address(half), 4)
            return single
        memcpy(cython.address(real), cython.address(bits), 8)
        return real

    @cython.cfunc
    def string(self, at: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> Any:
        if not cython.compiled:
            return self.data[at:stop].decode()
        text: cython.p_const_char = cython.cast(cython.p_const_char, self.data + at)
        return PyUnicode_DecodeUTF8(text, stop - at, cython.NULL)

    @cython.cfunc
    def value(self, node: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> Any:
        """The scalar just walked. An array or a map stands in as a range of its length."""
        op: cython.longlong = self.table[node]
        view: cython.longlong = self.table[node + VIEW]
        if view in (AS_TEXT, AS_UUID):
            return self.string(self.begin, stop)
        if view in (AS_FLOAT, AS_DOUBLE):
            return self.real(node)
        if view == AS_DECIMAL and stop - self.begin > 8:
            return self.wide(self.begin, stop)
        if view == AS_DECIMAL or op in (OP_LONG, OP_INT):
            return self.integer
        if op == OP_NULL:
            return None
        if op == OP_ENUM:
            return self.objects[self.table[node + DETAIL]][self.integer]
        if op == OP_BOOLEAN:
            return self.data[self.begin] == 1
        if op >= OP_RECORD:
            return range(0 if op == OP_RECORD else self.length)
        return self.data[self.begin : stop]

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def rebuild(
        self, node: cython.Py_ssize_t, at: cython.Py_ssize_t, depth: cython.int
    ) -> cython.Py_ssize_t:
        """Builds what was just walked, without counting its items twice."""
        items: cython.longlong = self.items
        empty_items: cython.longlong = self.empty_items
        self.items = self.empty_items = 0
        self.budget = self.allowance
        at = self.build(node, at, depth)
        self.items = items
        self.empty_items = empty_items
        return at

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def build(
        self, node: cython.Py_ssize_t, at: cython.Py_ssize_t, depth: cython.int
    ) -> cython.Py_ssize_t:
        """Like `walk`, and leaves the value in `built`."""
        i: cython.Py_ssize_t
        value: Any = None
        self.budget -= 1
        if self.budget < 0:
            return self.refuse("built", 0)
        if self.table[node] == OP_UNION:
            at = self.index(node, at)
            if at == FAULT:
                return FAULT
            node = self.table[node + CHILDREN + self.integer]
        op: cython.longlong = self.table[node]
        picked: cython.bint = self.table[node + VIEW] == AS_PICKED
        if op < OP_RECORD:
            at = self.scalar(node, at)
            if at != FAULT:
                value = self.value(node, at)
        elif op == OP_DEFAULT:
            return self.default(node, at, depth, True)
        elif depth >= MAX_DEPTH:
            return self.refuse("depth", 0)
        elif op == OP_RECORD:
            names: tuple[Any, ...] = self.objects[self.table[node + DETAIL]]
            value = None if picked else {}
            for i in range(self.table[node + SIZE]):
                child: cython.Py_ssize_t = self.table[node + CHILDREN + i]
                name = names[i]
                if name is None:
                    at = self.walk(child, at, depth + 1)
                else:
                    at = self.build(child, at, depth + 1)
                if at == FAULT:
                    return FAULT
                if name is not None and picked:
                    value = self.built
                elif name is not None:
                    value[name] = self.built
        else:
            value = {} if op == OP_MAP else []
            at = self.blocks(node, at, depth + 1, value)
            if picked:
                value = list(value.values())
        tag: cython.Py_ssize_t = self.table[node + TAG]
        self.built = (self.objects[tag], value) if tag else value
        return at
