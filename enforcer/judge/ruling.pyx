# cython: language_level=3
"""A verdict with all that the relay needs. Compiled, as a flood of bad records makes one each."""

cimport cython

SEVERITY = {"forward": 0, "warn": 1, "quarantine": 2, "halt": 3}
MAX_VIOLATIONS = 50


@cython.final
cdef class Ruling:
    """Rulings are shared between records, so never change one that you have not just made."""

    def __init__(
        self,
        str action not None,
        tuple violations not None=(),
        schema_id=None,
        bint listed=False,
        bint readable=False,  # the value is one valid datum of an admitted schema
        bytes warnings=None,  # the `enforcer.warnings` header
        bytes value=None,  # to publish in place of the original, under a mask
        str type=None,  # the event type, as a path names it
        headers=None,  # to publish in place of the original ones, if they repeat a masked value
        list copies=None,  # for each view, a ruling with the `value` and `headers` to publish there
    ):
        self.action, self.violations, self.schema_id = action, violations, schema_id
        self.listed, self.readable, self.warnings = listed, readable, warnings
        self.value, self.type, self.headers, self.copies = value, type, headers, copies

    def __repr__(self):
        return f"Ruling({self.action!r}, {self.violations!r}, schema_id={self.schema_id!r})"

    cpdef Ruling masked(self, bytes value):
        """The same ruling with a masked value to publish. None leaves the record as it is."""
        if value is None:
            return self
        cdef Ruling ruling = self.duplicate()
        ruling.value = value
        return ruling

    cdef Ruling duplicate(self):
        cdef Ruling ruling = _like(self, self.action, self.violations, self.readable)
        ruling.warnings, ruling.value, ruling.headers = self.warnings, self.value, self.headers
        return ruling


cdef Ruling _like(Ruling like, action, tuple violations, bint readable):
    """Skips the constructor, which spends most of its time parsing its arguments."""
    cdef Ruling ruling = Ruling.__new__(Ruling)
    ruling.action, ruling.violations, ruling.readable = action, violations, readable
    ruling.schema_id, ruling.listed, ruling.type = like.schema_id, like.listed, like.type
    return ruling


def ruling_of(violations, Ruling like not None, *, bint readable, bytes value=None):
    """The gravest action wins. `like` gives the type, the schema's id and whether it is listed."""
    cdef tuple found = tuple(violations)
    action = "forward"
    for violation in found:
        if action == "forward" or SEVERITY[violation.action] > SEVERITY[action]:
            action = violation.action
    kept = found if len(found) <= MAX_VIOLATIONS else _foremost(found)
    cdef Ruling ruling = _like(like, action, kept, readable)
    ruling.value = value
    if action == "warn":
        ruling.warnings = ",".join(sorted({violation.rule for violation in found})).encode()
    return ruling


cdef tuple _foremost(tuple violations):
    """Each rule once before any rule twice, and the gravest first; kept in their own order."""
    seen, ranks = {}, []
    for place, violation in enumerate(violations):
        seen[violation.rule] = seen.get(violation.rule, 0) + 1
        ranks.append((seen[violation.rule], -SEVERITY[violation.action], place))
    kept = sorted([rank[2] for rank in sorted(ranks)[:MAX_VIOLATIONS]])
    return tuple([violations[place] for place in kept])
