# cython: language_level=3
"""A constraint's quick test of a token. `passes`, in checks.pxd, has the test of each kind."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize

cdef object INT64_MAX = 2**63 - 1


@cython.final
cdef class Check:
    def __init__(self, shortcut, check=None, whole=None):
        """`whole` is the plan that builds the value, where the check needs all of it."""
        name, low, high = shortcut
        self.check, self.whole, self.kind = check, whole, ASK
        if name in ("integer", "length"):
            low, high = max(low, -INT64_MAX), min(high, INT64_MAX)
            if low <= high:
                self.kind = INTEGER_RANGE if name == "integer" else LENGTH_RANGE
                self.low, self.high = low, high
        elif name in ("real", "number"):
            self.kind = REAL_RANGE if name == "real" else NUMBER_RANGE
            self.lowest, self.highest = low, high
        elif name == "automaton":
            if len(low) < 256 * (max(max(low), 1) + 1):
                raise ValueError("the automaton leads to a state that it lacks")
            self.kind, self.automaton = AUTOMATON, low
            self.rows = self.automaton
        elif name in ("recent", "not_future") and high >= 1 and abs(low) < 2**56:
            self.kind, self.low, self.high = RECENT if name == "recent" else NOT_FUTURE, low, high

    def passes_text(self, str text not None):
        """The quick test, for a text that is already a `str`. It says no to all but ASCII."""
        cdef Token token
        cdef Py_ssize_t size
        if not text.isascii() or len(text) >= 2**31:
            return False
        token.text = <const byte*>PyUnicode_AsUTF8AndSize(text, &size)
        token.kind, token.flags, token.size, token.integer = TEXT, ASCII, size, 0
        return passes(self, &token, 0)
