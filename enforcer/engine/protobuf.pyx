# cython: language_level=3, boundscheck=False, wraparound=False
"""Reads a Protobuf message, along nodes that mirror its descriptor.

It reads what serializers write. Anything else is *odd*: a field that occurs twice, a list in
several pieces, an unknown field or damage. The library then refuses the message, or writes it in
its plain form to be read again. Each step returns the next offset, or FAULT.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from enforcer.engine.json cimport JsonText
from enforcer.engine.tape cimport (
    BOOLEAN, BYTES, FAULT, INTEGER, LIST, OBJECT, PACKED, TEXT, Reader, Token, byte, float_from,
    hash_of, little_endian, push, set_real, set_symbol, text_flags,
)

from enforcer.engine.faults import Fault, Undecodable
from enforcer.schema.varint import varint

cdef enum:
    # By wire type: varints, four bytes, eight bytes, and those with a length.
    INT32, INT64, UINT32, UINT64, SINT32, SINT64, BOOL, ENUM
    FIXED32, SFIXED32, FLOAT
    FIXED64, SFIXED64, DOUBLE
    STRING, RAW, MESSAGE, ENTRY
    WRAPPER  # it stands for its one field
    TIME, COMBINED  # it stands for a function of its fields
    STRUCT  # it stands for JSON text

cdef enum:
    DENSE_NUMBERS = 1024
    PLAIN_DEPTH = 90  # deeper, the library decides, so that its limit of 100 is the only one
    MAX_DEPTH = 110

KINDS = {
    "int32": INT32, "int64": INT64, "uint32": UINT32, "uint64": UINT64, "sint32": SINT32,
    "sint64": SINT64, "bool": BOOL, "enum": ENUM, "fixed32": FIXED32, "sfixed32": SFIXED32,
    "float": FLOAT, "fixed64": FIXED64, "sfixed64": SFIXED64, "double": DOUBLE, "string": STRING,
    "bytes": RAW, "message": MESSAGE, "entry": ENTRY, "wrapper": WRAPPER, "time": TIME,
    "combined": COMBINED, "struct": STRUCT,
}
MAX_BYTES = 16 * 1024 * 1024

cdef int most_bytes = MAX_BYTES
cdef object ODD = Fault("malformed", "one message", "bytes that are cut short or corrupt")
cdef object NO_TEXT = Fault("malformed", "UTF-8 text", "other bytes")


@cython.final
cdef class Message:
    cdef list by_number, implicit
    cdef dict by_high_number
    cdef int slots, required
    cdef bint skips_unknown

    def __cinit__(self, bint skips_unknown):
        self.by_number, self.implicit, self.by_high_number = [], [], {}
        self.skips_unknown = skips_unknown

    def new_slot(self):
        """A place in which to note that a field, or any field of a oneof, has been seen."""
        self.slots += 1
        return self.slots - 1

    def add(self, Field field not None, int slot, bint is_required, bint is_implicit):
        """A field that `is_implicit` has its zero where it is absent."""
        assert 0 <= slot < self.slots
        field.slot, field.is_required = slot, is_required
        self.required += is_required
        if field.number < DENSE_NUMBERS:
            self.by_number += [None] * (field.number + 1 - len(self.by_number))
            self.by_number[field.number] = field
        else:
            self.by_high_number[field.number] = field
        if is_implicit and (field.emits_list if field.is_repeated else field.emits):
            self.implicit.append(field)


@cython.final
cdef class Field:
    """`emits` is for each value, and `emits_list` for a repeated field as a whole.

    `convert` gives a well-known type's value, or the symbol for a number that its enum lacks.
    With `takes_any_text`, text that is not UTF-8 is given as bytes. A message of any kind, even a
    well-known one, can be a group, which ends at a tag and has no length.
    """

    cdef object name
    cdef int number, kind, wire_type, slot
    cdef bint is_repeated, is_required
    cdef public int key
    cdef public bint emits, emits_list, takes_any_text
    cdef public Message message
    cdef public Field map_key, map_value
    cdef public dict symbols  # by number, each as bytes and as text
    cdef public object convert

    def __cinit__(self, name, int number, str kind, bint is_repeated, bint is_group):
        self.name, self.number, self.kind, self.is_repeated = name, number, KINDS[kind], is_repeated
        self.wire_type = (
            0 if self.kind <= ENUM else 5 if self.kind <= FLOAT else 1 if self.kind <= DOUBLE
            else 3 if is_group else 2
        )


cdef Message UNKNOWN = Message(True)


@cython.final
cdef class ProtobufReader(Reader):
    """Each root is a branch of the contract's schema, and a list of passes over the body.

    A pass is a message, and a function that gives a body's plain form or raises `Undecodable`.
    Only the last pass keeps its tokens. With several roots, a number before the body picks one.
    """

    cdef list roots
    cdef bint is_numbered
    cdef JsonText json
    cdef uint64_t bits  # the last number that was read
    cdef int fields_end  # of the last message that was read, before a group's last tag
    cdef byte* seen
    cdef int used, capacity, most_depth

    def __cinit__(self, list roots, bint is_numbered):
        self.roots, self.is_numbered, self.json = roots, is_numbered, JsonText()

    def __dealloc__(self):
        PyMem_Free(self.seen)

    cdef bytes length_prefix(self, int size):
        return varint(size)

    cdef int read(self) except -1:
        cdef const byte* data = self.data
        cdef int start = self.tape.start, end = self.end, number = 0, branch, result = 0
        if end - start > most_bytes:
            return self.refuse(Fault("limit", f"at most {MAX_BYTES >> 20} MiB", f"{end:,} bytes"))
        if self.is_numbered:
            start = self.tape.head = self.long_varint(start, end)
            if start == FAULT or self.bits & 1 or self.bits >> 1 >= <uint64_t>len(self.roots):
                expected = "a record that names its event type"
                return self.refuse(Fault("malformed", expected, "one that doesn't"))
            number = <int>(self.bits >> 1)
        branch, passes = <tuple>self.roots[number]
        for message, normalise in <list>passes:
            result = self.body(message, data, start, end, branch, PLAIN_DEPTH)
            if result == FAULT:
                result = self.retry(message, normalise, data[start:end], branch)
            self.data, self.end = data, end
            if result == FAULT:
                break
        return result

    cdef int retry(self, Message message, normalise, bytes body, int branch) except -1:
        cdef bytes plain
        try:
            plain = normalise(body)
        except Undecodable as refusal:
            self.tape.count = 0
            return self.adopt(refusal)
        if plain == body and self.fault is not ODD:
            return FAULT
        result = self.body(message, plain, 0, len(plain), branch, MAX_DEPTH)
        self.tape.kept.append(plain)
        return result

    cdef int body(
        self, Message message, const byte* data, int start, int end, int branch, int most_depth
    ) except -1:
        self.data, self.end, self.used, self.most_depth = data, end, 0, most_depth
        self.tape.load(data, start, end)
        push(self, OBJECT, start)
        self.tape.tokens[0].branch, self.tape.tokens[0].stop = branch, end
        if self.fields(message, start, end, 0, 0) == FAULT:
            return FAULT
        self.tape.tokens[0].next = self.tape.count
        return 0

    cdef inline int long_varint(self, int at, int end) except -1:
        cdef int shift = 0
        cdef byte part
        self.bits = 0
        while at < end:
            part, at = self.data[at], at + 1
            if shift == 63 and part > 1:
                break
            self.bits |= <uint64_t>(part & 127) << shift
            if part < 128:
                return at
            shift += 7
        return self.refuse(ODD)

    cdef inline int short_varint(self, int at, int end) except -1:
        """A tag or a length."""
        cdef int after = self.long_varint(at, end)
        return self.refuse(ODD) if after - at > 5 or self.bits >> 32 else after

    cdef inline int sized(self, int at, int end) except -1:
        """Reads a length into `bits`, and returns where that many bytes start."""
        at = self.short_varint(at, end)
        return self.refuse(ODD) if at != FAULT and self.bits > <uint64_t>(end - at) else at

    cdef int fields(self, Message message, int at, int end, int depth, int group) except -1:
        """Reads up to `end`; or, for the field number `group`, up to that group's last tag."""
        cdef int base = self.note_slots(message.slots), required = 0, outer = at, number, wire_type
        cdef Field field
        if depth > self.most_depth:
            return self.refuse(ODD)
        while at < end or group:
            outer, at = at, self.short_varint(at, end)
            if at == FAULT:
                return FAULT
            number, wire_type = <int>(self.bits >> 3), self.bits & 7
            if wire_type == 4 and group and number == group:
                break
            if number < len(message.by_number):
                field = <Field>message.by_number[number]
            else:
                field = message.by_high_number.get(number)
            if field is None or not takes(field, wire_type):
                # Unless the library has had its say, another wire type may hide a masked value.
                is_skipped = field is None or self.most_depth == MAX_DEPTH
                if not (message.skips_unknown and is_skipped and number):
                    return self.refuse(ODD)
                at = self.skip(number, wire_type, at, end, depth)
            elif self.seen[base + field.slot]:
                return self.refuse(ODD)
            else:
                self.seen[base + field.slot], required = True, required + field.is_required
                if field.is_repeated:
                    at = self.repeated(field, wire_type, outer, at, end, depth)
                else:
                    at = self.value(field, outer, at, end, depth)
                if at == FAULT and field.name is not None:
                    self.trail.append(field.name)
            if at == FAULT:
                return FAULT
        if required < message.required:
            return self.refuse(ODD)
        self.fields_end = outer if group else at
        for field in message.implicit:
            if not self.seen[base + field.slot] and self.zero(field, self.fields_end) == FAULT:
                return FAULT
        self.used = base
        return at

    cdef inline int note_slots(self, int slots) except -1:
        cdef int base = self.used
        cdef void* seen
        if base + slots >= self.capacity:
            seen = PyMem_Realloc(self.seen, 2 * (base + slots) + 64)
            if seen == NULL:
                raise MemoryError
            self.seen, self.capacity = <byte*>seen, 2 * (base + slots) + 64
        memset(self.seen + base, 0, slots)
        self.used = base + slots
        return base

    cdef int skip(self, int number, int wire_type, int at, int end, int depth) except -1:
        cdef int size = 8 if wire_type == 1 else 4
        if wire_type == 0:
            return self.long_varint(at, end)
        if wire_type == 2:
            at = self.sized(at, end)
            return FAULT if at == FAULT else at + <int>self.bits
        if wire_type == 3:
            return self.fields(UNKNOWN, at, end, depth + 1, number)
        return at + size if wire_type in (1, 5) and size <= end - at else self.refuse(ODD)

    cdef int repeated(
        self, Field field, int wire_type, int outer, int at, int end, int depth
    ) except -1:
        """Reads this occurrence of the field, and all that directly follow it."""
        cdef int index = -1, count = 0, after, number
        cdef Token* token
        if field.emits_list:
            index = push(self, OBJECT if field.kind == ENTRY else LIST, outer)
            if index == FAULT:
                return FAULT
        while True:
            if field.kind == ENTRY:
                at, count = self.entry(field, at, end, depth + 1), count + 1
            elif wire_type != field.wire_type:
                at = self.packed(field, at, end, &count)
            elif (at := self.value(field, outer, at, end, depth)) == FAULT:
                self.trail.append(count)
            else:
                count += 1
            if at == FAULT:
                return FAULT
            outer, after = at, self.short_varint(at, end) if at < end else FAULT
            number, wire_type = <int>(self.bits >> 3), self.bits & 7
            if after == FAULT or number != field.number or not takes(field, wire_type):
                break
            at = after
        if index >= 0:
            token = &self.tape.tokens[index]
            token.key, token.integer, token.stop, token.next = field.key, count, at, self.tape.count
            if field.kind == ENTRY and count > 1 and self.tape.has_repeated_name(index):
                return self.refuse(ODD)
        return at

    cdef int packed(self, Field field, int start, int end, int* count) except -1:
        cdef int at = self.sized(start, end), stop = at + <int>self.bits, prefix = -1
        if at == FAULT:
            return FAULT
        if field.emits:
            prefix = self.tape.open_prefix(start, at, stop)
        while at < stop:
            if (at := self.value(field, at, at, stop, 0)) == FAULT:
                self.trail.append(count[0])
                return FAULT
            count[0] += 1
            if field.emits:
                self.tape.tokens[self.tape.count - 1].flags |= PACKED
        if field.emits:
            self.tape.prefixes[prefix].next = self.tape.count
        return at

    cdef int entry(self, Field field, int start, int end, int depth) except -1:
        """A map's entry is its key and then its value, and either may be absent."""
        cdef int at = self.sized(start, end), stop = at + <int>self.bits, prefix = -1
        cdef int index = self.tape.count
        cdef Field key = field.map_key, value = field.map_value
        cdef Token name
        cdef bytes spelling
        if at == FAULT:
            return FAULT
        if value.emits:
            prefix = self.tape.open_prefix(start, at, stop)
        if at < stop and self.data[at] == 8 | key.wire_type:
            at = self.value(key, at, at + 1, stop, depth)
        elif self.zero(key, at) == FAULT:
            return FAULT
        if at == FAULT:
            return FAULT
        name = self.tape.tokens[index]
        if name.kind == BYTES:
            return self.refuse(NO_TEXT)
        if name.kind != TEXT:
            spelling = str(self.tape.plain(index)).lower().encode()
            self.tape.kept.append(spelling)
            name.text, name.size = spelling, len(spelling)
        self.tape.count = index
        if at < stop and self.data[at] == 16 | value.wire_type:
            at = self.value(value, at, at + 1, stop, depth)
        elif at == stop and value.kind >= MESSAGE:
            return self.refuse(ODD)  # its plain form has a length, within which a mask can write
        elif at == stop and self.zero(value, at) == FAULT:
            at = FAULT
        if at == FAULT:
            self.trail.append((name.text[:name.size].decode(),))
            return FAULT
        if at != stop:
            return self.refuse(ODD)
        if value.emits:
            self.tape.tokens[index].name, self.tape.tokens[index].name_size = name.text, name.size
            self.tape.tokens[index].key = hash_of(name.text, name.size)
            self.tape.prefixes[prefix].next = self.tape.count
        return at

    cdef int zero(self, Field field, int at) except -1:
        """Adds the token of a field that is absent. It takes no bytes, at the offset `at`."""
        cdef int index = self.tape.count, result
        if field.is_repeated:
            result = push(self, OBJECT if field.kind == ENTRY else LIST, at)
        else:
            self.bits = 0
            result = self.scalar(field, at, at, at, at)
        if result != FAULT and self.tape.count > index:
            self.tape.tokens[index].key = field.key
        return result

    cdef inline int value(self, Field field, int outer, int at, int end, int depth) except -1:
        cdef int body = at, stop, size
        if field.wire_type == 0:
            stop = self.long_varint(at, end)
        elif field.wire_type == 2:
            body = self.sized(at, end)
            stop = FAULT if body == FAULT else body + <int>self.bits
        elif field.wire_type == 3:
            stop = end
        else:
            size = 4 if field.wire_type == 5 else 8
            if end - at < size:
                return self.refuse(ODD)
            self.bits, stop = little_endian(self.data + at, size), at + size
        if stop == FAULT:
            return FAULT
        if field.kind >= MESSAGE:
            return self.nested(field, outer, at, body, stop, depth + 1)
        return self.scalar(field, outer, at, body, stop)

    cdef inline int scalar(self, Field field, int outer, int start, int body, int stop) except -1:
        cdef int kind = field.kind, flags = 0, index
        cdef uint64_t bits = self.bits
        cdef Token* token
        if kind == STRING:
            flags = text_flags(self.data, body, stop, self.end)
            if flags == FAULT and not field.takes_any_text:
                return self.refuse(NO_TEXT)
        elif kind == ENUM:
            symbol = field.symbols.get(<int32_t>bits)
            if symbol is None and (symbol := self.converted(field, (<int32_t>bits,))) is self:
                return FAULT
        if not field.emits:
            return stop
        if (index := push(self, INTEGER, start)) == FAULT:
            return FAULT
        token = &self.tape.tokens[index]
        token.outer, token.stop, token.key = outer, stop, field.key
        if kind == STRING or kind == RAW:
            token.kind = BYTES if kind == RAW or flags == FAULT else TEXT
            token.text, token.size, token.flags = self.data + body, stop - body, max(flags, 0)
        elif kind == ENUM and type(symbol) is tuple:
            set_symbol(token, (<tuple>symbol)[0], (<tuple>symbol)[1])
        elif kind == ENUM:
            self.tape.keep(index, symbol)
        elif kind == FLOAT or kind == DOUBLE:
            set_real(token, float_from(bits, 4 if kind == FLOAT else 8))
        elif kind == BOOL:
            token.kind, token.integer = BOOLEAN, bits != 0
        elif (kind == UINT64 or kind == FIXED64) and bits >> 63:
            self.tape.keep(index, bits)
        else:
            token.integer = whole_number(kind, bits)
        return stop

    cdef object converted(self, Field field, tuple arguments):
        """Returns this reader itself on a fault."""
        try:
            return field.convert(*arguments)
        except Undecodable as refusal:
            self.adopt(refusal)
            return self

    cdef int nested(
        self, Field field, int outer, int start, int body, int stop, int depth
    ) except -1:
        cdef int index = self.tape.count, prefix = -1
        cdef int group = field.number if field.wire_type == 3 else 0
        cdef Token* token
        if field.kind == MESSAGE and field.emits:
            if push(self, OBJECT, start) == FAULT:
                return FAULT
            if not group:
                prefix = self.tape.open_prefix(start, body, stop)
        if (stop := self.fields(field.message, body, stop, depth, group)) == FAULT:
            return FAULT
        if prefix >= 0:
            self.tape.prefixes[prefix].next = self.tape.count
        if field.kind == STRUCT and field.emits:
            if self.as_json(field, self.data[body:self.fields_end]) == FAULT:
                return FAULT
        elif field.convert is not None and field.kind != STRUCT:
            if self.combine(field, index) == FAULT:
                return FAULT
        if not field.emits:
            self.tape.count = index
            return stop
        token = &self.tape.tokens[index]
        token.outer, token.start, token.stop, token.key = outer, start, stop, field.key
        token.next = self.tape.count
        return stop

    cdef int combine(self, Field field, int index) except -1:
        """Makes one token of those from `index` on, which are the fields of a well-known type."""
        cdef Token* tokens = self.tape.tokens
        cdef int64_t seconds = 0, nanos = 0
        cdef int count = self.tape.count - index, part
        self.tape.count = index + 1
        if field.kind == TIME and count == 2:
            part = tokens[index].key
            seconds, nanos = tokens[index + part].integer, tokens[index + 1 - part].integer
            # Any Timestamp or Duration allows these.
            if 0 <= seconds < 9_000_000_000LL and 0 <= nanos < 1_000_000_000LL:
                tokens[index].integer = seconds * 1_000_000_000LL + nanos
                return 0
        parts = sorted([(tokens[i].key, self.tape.plain(i)) for i in range(index, index + count)])
        if (value := self.converted(field, tuple([one for _, one in parts]))) is self:
            return FAULT
        tokens[index].flags = 0
        return self.tape.keep(index, value)

    cdef int as_json(self, Field field, bytes body) except -1:
        if (text := self.converted(field, (body,))) is self:
            return FAULT
        self.tape.kept.append(text)
        self.json.tape, self.json.data, self.json.end = self.tape, <bytes?>text, len(text)
        cdef int result = self.json.document(0)
        self.json.tape = None
        return self.refuse(self.json.fault) if result == FAULT else 0


cdef inline bint takes(Field field, int wire_type) noexcept:
    """A list of numbers may be packed or not, whatever its schema says."""
    return wire_type == field.wire_type or (
        wire_type == 2 and field.is_repeated and field.kind <= DOUBLE
    )


cdef inline int64_t whole_number(int kind, uint64_t bits) noexcept:
    cdef uint32_t low = <uint32_t>bits
    if kind == INT32 or kind == SFIXED32:
        return <int32_t>low
    if kind == UINT32 or kind == FIXED32:
        return low
    if kind == SINT32:
        return <int32_t>((low >> 1) ^ (0 - (low & 1)))
    if kind == SINT64:
        return <int64_t>((bits >> 1) ^ (0 - (bits & 1)))
    return <int64_t>bits
