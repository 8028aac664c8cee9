# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Tests JSON on the tape against a JSON Schema's common keywords.

The library decides a subschema that has any other keyword, and explains every refusal.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from enforcer.engine.checks cimport Check, passes
from enforcer.engine.json cimport JsonText, past_space
from enforcer.engine.nodes cimport Names, index_in
from enforcer.engine.tape cimport (
    BOOLEAN, FAULT, FRACTION, INTEGER, LIMITED, LIST, NULL_, NUMERAL, OBJECT, TEXT, Token, hash_of,
)
from enforcer.engine.walker cimport Scanner

from enforcer.engine.faults import Fault, Unchecked
from enforcer.engine.json import MAX_BYTES

cdef enum:
    FITS = 1  # a test returns this, 0 or UNDECIDED
    UNDECIDED = 2  # the test has taken too long, as recursive branches can
    MAX_NESTING = 500

cdef int MOST_BYTES = MAX_BYTES

# "number" stands for those with a fraction.
cdef dict TYPE_BITS = {
    "null": 1 << NULL_, "boolean": 1 << BOOLEAN, "integer": 1 << INTEGER,
    "number": 1 << FRACTION | 1 << NUMERAL, "string": 1 << TEXT, "array": 1 << LIST,
    "object": 1 << OBJECT,
}


@cython.final
cdef class Validator:
    """One subschema. In its lists of parts, None accepts anything.

    `library` tests a Python value against all of it. That is asked if `delegates` is set, or where
    one of the quick checks on text or on numbers says no. `is_layout` is set if no change of a
    scalar to another of its type can make a value invalid. `by_key`, if it is set, gives the
    validators of an object's member by its key, in place of `others`.
    """

    cdef int types, required
    cdef Names names, choices
    cdef list members
    cdef bytes is_required
    cdef public Validator others, items
    cdef public list all_of, any_of, one_of, text_checks, number_checks
    cdef public int64_t min_items, max_items
    cdef public bint delegates, is_layout, wants_plain_integer
    cdef public object by_key
    cdef object library

    def __cinit__(self, types, library):
        self.types, self.library = sum(TYPE_BITS[name] for name in types), library
        self.max_items = 1LL << 62

    def set_members(self, dict members, required):
        self.names, self.members = Names(members), list(members.values())
        self.is_required = bytes(name in required for name in members)
        self.required = sum(self.is_required)

    def set_choices(self, texts):
        self.choices = Names(set(texts))


@cython.final
cdef class JsonReader(JsonText):
    """Each schema is given as its validator and a function that words the refusal of a datum.

    `readers` has the contract's schema, for each of the writer's event types or for all records:
    the test of that type or None, its branch in the contract or -1, and the schema or None.

    `envelope` is None without Connect's envelope, and otherwise the text of the schema that is
    expected in it. A scan that starts past 0 starts at the payload, since the framing has already
    read what precedes it. `demands` may be set to what the envelope's schema asks of the payload,
    in the form of `writer`.
    """

    cdef tuple writer
    cdef public tuple demands
    cdef list readers
    cdef object schema
    cdef bint has_types
    cdef int64_t budget

    def __cinit__(
        self, schema, tuple writer, list readers, bint has_types, bytes envelope, bint resumes
    ):
        """With `resumes`, it keeps a tape that already holds this record as valid for `schema`."""
        self.schema, self.writer, self.readers, self.has_types = schema, writer, readers, has_types
        self.known_schema, self.resumes = envelope, schema if resumes else None

    cdef int read(self) except -1:
        cdef int branch
        cdef int root = self.payload() if self.known_schema else self.document(self.tape.start)
        if root == FAULT or self.require(self.writer, root) == FAULT:
            return FAULT
        for test, branch, reader in self.readers:
            if test is None or self.fits(test, root):
                if branch < 0 or (self.has_types and self.tape.tokens[root].kind != OBJECT):
                    expected = "one of the contract's event types"
                    return self.refuse(Fault("schema", expected, "a record of another type"))
                if reader is not None and self.require(reader, root) == FAULT:
                    return FAULT
                self.tape.tokens[root].branch = branch
                break
        if self.demands is not None and self.require(self.demands, root) == FAULT:
            return FAULT
        self.tape.read_as = self.schema
        return root

    cdef int require(self, tuple schema, int at) except -1:
        if self.fits(schema[0], at):
            return 0
        return self.adopt(schema[1](self.tape.plain(at)))

    cdef int payload(self) except -1:
        """Connect's converter refuses an envelope with any other key, and so does this."""
        cdef int at = self.tape.start, schema = 1, payload
        cdef Token* tokens
        if at and self.end <= MOST_BYTES:
            if (at := self.value(past_space(self.data, at, self.end), 1)) == FAULT:
                return FAULT
            at = past_space(self.data, at, self.end)
            if at < self.end and self.data[at] == c"}":
                if past_space(self.data, at + 1, self.end) == self.end:
                    return 0
        # If something is wrong after the payload, reading all of the record finds out what.
        self.tape.load(self.data, 0, self.end)
        if self.document(0) == FAULT:
            return FAULT
        tokens = self.tape.tokens
        if tokens[0].kind == OBJECT and tokens[0].integer == 2:
            payload = tokens[1].next
            if tokens[1].name_size == 7:
                schema, payload = payload, schema
            if is_named(&tokens[schema], b"schema") and is_named(&tokens[payload], b"payload"):
                return payload
        expected = 'Kafka Connect\'s {"schema", "payload"} envelope'
        return self.refuse(Fault("malformed", expected, "other JSON, which is `wire: bare`"))

    cdef int fits(self, object test, int at) except -1:
        self.budget = 10_000 + 64 * <int64_t>(self.tape.tokens[at].next - at)
        cdef int verdict = self.test(<Validator?>test, at, 0)
        return self.ask(test, at) if verdict == UNDECIDED else verdict

    cdef int ask(self, Validator schema, int at) except -1:
        self.tape.tokens[at].flags |= LIMITED
        return bool(schema.library(self.tape.plain(at)))

    cdef inline int test(self, Validator schema, int at, int depth) except -1:
        if schema is None:
            return True
        cdef Token* token = &self.tape.tokens[at]
        if not schema.types >> token.kind & 1 and not self.is_integer(schema, at):
            return False
        if schema.is_layout and token.kind < LIST and schema.all_of is None:
            return True
        return self.test_keywords(schema, at, depth + 1)

    cdef bint is_integer(self, Validator schema, int at) except -1:
        """Whether the schema takes integers, and this is one that is spelled like 4.0 or 1e2."""
        cdef int kind = self.tape.tokens[at].kind
        if not schema.types >> INTEGER & 1 or (kind != FRACTION and kind != NUMERAL):
            return False
        number = self.tape.plain(at)
        return type(number) is int or (not schema.wants_plain_integer and number == int(number))

    cdef int test_keywords(self, Validator schema, int at, int depth) except -1:
        cdef Token* token = &self.tape.tokens[at]
        cdef int verdict = True, kind = token.kind
        cdef list checks = None
        self.budget -= 1
        if self.budget < 0 or depth > MAX_NESTING:
            return UNDECIDED
        if not schema.is_layout:
            token.flags |= LIMITED
        if schema.delegates:
            return self.ask(schema, at)
        if kind == OBJECT:
            verdict = self.test_members(schema, at, depth)
        elif kind == LIST:
            verdict = self.test_items(schema, at, depth)
        elif kind == TEXT:
            checks = schema.text_checks
            if schema.choices is not None:
                key = hash_of(token.text, token.size)
                verdict = index_in(schema.choices, token.text, token.size, key) >= 0
        elif INTEGER <= kind <= NUMERAL:
            checks = schema.number_checks
        if verdict != FITS:
            return verdict
        if checks is not None:
            for check in checks:
                if not passes(<Check?>check, token, 0):
                    return self.ask(schema, at)
        return True if schema.all_of is None else self.test_branches(schema, at, depth)

    cdef int test_branches(self, Validator schema, int at, int depth) except -1:
        """`all_of` is a list, if an empty one, wherever any of the three is."""
        cdef int verdict, met = 0
        cdef Validator branch
        for branch in schema.all_of:
            if (verdict := self.test(branch, at, depth)) != FITS:
                return verdict
        if schema.any_of is not None:
            for branch in schema.any_of:
                if (verdict := self.test(branch, at, depth)) == UNDECIDED:
                    return UNDECIDED
                if verdict:
                    break
            else:
                return False
        if schema.one_of is None:
            return True
        for branch in schema.one_of:
            if (verdict := self.test(branch, at, depth)) == UNDECIDED:
                return UNDECIDED
            met += verdict
        return met == 1

    cdef int test_members(self, Validator schema, int at, int depth) except -1:
        cdef Token* tokens = self.tape.tokens
        cdef int part = at + 1, required = 0, index = -1, verdict
        if schema.names is None and schema.others is None and schema.by_key is None:
            return True
        while part < tokens[at].next:
            if schema.names is not None:
                index = index_in(
                    schema.names, tokens[part].name, tokens[part].name_size, tokens[part].key
                )
            if index < 0:
                verdict = self.test(schema.others, part, depth)
            else:
                verdict = self.test(<Validator>schema.members[index], part, depth)
                required += (<const char*>schema.is_required)[index]
            if schema.by_key is not None:
                verdict = self.test_by_key(schema, part, depth)
            if verdict != FITS:
                return verdict
            part = tokens[part].next
        return required == schema.required

    cdef int test_by_key(self, Validator holder, int at, int depth) except -1:
        cdef Token* token = &self.tape.tokens[at]
        cdef Validator schema
        cdef int verdict
        for schema in holder.by_key(token.name[:token.name_size].decode()):
            if (verdict := self.test(schema, at, depth)) != FITS:
                return verdict
        return True

    cdef int test_items(self, Validator schema, int at, int depth) except -1:
        cdef Token* tokens = self.tape.tokens
        cdef int part = at + 1, verdict
        if not schema.min_items <= tokens[at].integer <= schema.max_items:
            return False
        while part < tokens[at].next and schema.items is not None:
            if (verdict := self.test(schema.items, part, depth)) != FITS:
                return verdict
            part = tokens[part].next
        return True


cdef inline bint is_named(Token* token, bytes name) noexcept:
    return token.name_size == len(name) and memcmp(token.name, <const char*>name, len(name)) == 0


@cython.final
cdef class Branches(Scanner):
    """Tells which event types a valid record fits."""

    cdef dict tests
    cdef list fitting

    def __cinit__(self, reader, root, slots, size, dict tests):
        self.tests = tests

    def after_the_first(self, value, Py_ssize_t start):
        self.fitting = []
        self.run(value, start, 0)
        return self.fitting[1:]

    cdef int finish(self, int root) except -1:
        if root != FAULT:
            self.fitting = [one for one, test in self.tests.items() if self.may_fit(test, root)]
        return root

    cdef bint may_fit(self, test, int root) except -1:
        """Where that can't be told, the record is judged as that type too, and is refused there."""
        try:
            return self.reader.fits(test, root)
        except Unchecked:
            return True
