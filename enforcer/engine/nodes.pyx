# cython: language_level=3, boundscheck=False, wraparound=False
"""The nodes of a plan. `plan.py` makes them, and the walker follows them."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from enforcer.engine.tape cimport KINDS, hash_of

PLAN_KINDS = {
    "scalar": SCALAR, "record": RECORD, "array": ARRAY, "map": MAP, "missed": MISSED,
    "carrier": CARRIER,
}
VIEWS = {"read": AS_READ, "whole": AS_WHOLE, "number": AS_NUMBER, "time": AS_TIME}


cdef void* allocate(size_t size) except NULL:
    cdef void* memory = PyMem_Malloc(size + 1)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
cdef class Names:
    """A hash table of distinct names, which is searched without making a Python string."""

    def __cinit__(self, names):
        cdef bytes name
        cdef int index, at, key
        self.spellings = [one.encode() for one in names]
        self.mask = (4 << len(self.spellings).bit_length()) - 1
        self.entries = <Entry*>allocate((self.mask + 1) * sizeof(Entry))
        for at in range(self.mask + 1):
            self.entries[at].index = -1
        for index, name in enumerate(self.spellings):
            key = hash_of(name, len(name))
            at = key & self.mask
            while self.entries[at].index >= 0:
                at = (at + 1) & self.mask
            self.entries[at] = Entry(name, len(name), key, index)

    def __dealloc__(self):
        PyMem_Free(self.entries)


@cython.final
cdef class TypePlan:
    """What to do with a value of one type, at one place.

    - `parts` are the fields to visit, and `items` the plan for every item of a list or a map.
    - `guard` is called with each key that the object's type doesn't declare. It may refuse it.
    - `others` gives the plan, or None, for such a key or for an item's index.
    - `as_maps` pairs a test with a plan for the items of an object that passes that test.
    - `rewrite` replaces the value, under a mask.
    - `opening` goes on inside a carrier: a value that holds a record in an encoding of its own.
    - With `picks`, a record is built as its one part, and a map as the list of its values.
    """

    def __cinit__(self, node, str kind, str view="read"):
        self.node, self.kind, self.view = node, PLAN_KINDS[kind], VIEWS[view]
        self.parts, self.checks, self.captures, self.marks, self.as_maps = [], [], [], [], []

    def __dealloc__(self):
        PyMem_Free(self.part_of)

    def set_parts(self, list names, list parts, bint by_name):
        """`names` has every declared field. Unless `by_name`, a token's key is its position."""
        cdef FieldPlan part
        positions = {part.name: index for index, part in enumerate(parts)}
        cdef int* part_of = <int*>allocate(len(names) * sizeof(int))
        for index, name in enumerate(names):
            part_of[index] = positions.get(name, -1)
        PyMem_Free(self.part_of)
        self.part_of, self.width, self.parts = part_of, len(names), parts
        self.names = Names(names) if by_name else None


@cython.final
cdef class FieldPlan:
    """A field, a collection's items or the whole datum, with a plan for each of its types.

    `strays` is for a field that only other branches of a union declare. It lists each
    declaration's test, plan and type.
    """

    def __cinit__(
        self, name, list branches, TypePlan null not None, TypePlan plain, candidates=None,
        bint tagged=False,
    ):
        """`plain` is None where there are several types besides null.

        A token then names its branch. Otherwise `candidates` has, for each kind of token, the
        branches that it can be of, each with its test or None.
        """
        self.name, self.branches, self.null, self.plain = name, branches, null, plain
        self.tagged = tagged
        if candidates is not None:
            self.candidates = [list(candidates.get(kind, ())) for kind in range(KINDS)]
            for kind, able in enumerate(self.candidates):
                self.certain[kind] = able[0][1] if able and able[0][0] is None else -1


@cython.final
cdef class Opening:
    """How the walk goes on inside a carrier, with the scanner of the record that it holds.

    - `rule` is the rule of every fault that is found there.
    - The record's bytes are the carrier's own, or what `unwrap` makes of the value that the plan
      `carrier` builds. That may raise `Undecodable`.
    - `blanks` are the bytes that stand for no record. For each, `stand_ins` may list slots and the
      value that they then get.
    """

    def __cinit__(
        self, scanner not None, str rule, tuple blanks not None, dict stand_ins not None,
        TypePlan carrier, unwrap,
    ):
        self.scanner, self.rule, self.blanks, self.stand_ins = scanner, rule, blanks, stand_ins
        self.carrier, self.unwrap = carrier, unwrap


@cython.final
cdef class Captured:
    """A value to put in a slot, with its branch's index if the slot is to have that."""

    def __cinit__(self, int slot, TypePlan plan not None, tag):
        self.slot, self.plan, self.tag = slot, plan, tag
