# cython: language_level=3
"""Words a failed constraint or a broken rule. Compiled, as a flood of bad records comes here."""

cimport cython

from contextlib import suppress

from enforcer.judge.verdict import UNCHECKABLE
from enforcer.rules.cel import EvaluationError
from enforcer.rules.cel.context import WatchedHeaders, context_calls
from enforcer.rules.cel.syntax import parse
from enforcer.rules.values import WITHHELD, quoted, shortened, shown
from enforcer.schema.debezium import holds_placeholder
from enforcer.schema.kinds import item_type, untag
from enforcer.schema.model import Array, Map, Record
from enforcer.schema.paths import join, resolve, steps_of
from enforcer.violation import Violation

MAX_VALUES_SHOWN = 5
MAX_OBSERVED_CHARACTERS = 600

cdef object new = tuple.__new__  # a NamedTuple's own constructor is a Python function


@cython.final
cdef class FieldCheck:
    """One constraint on one type, with all that doesn't vary between its violations."""

    def __cinit__(self, contract, str written, str path, str name, constraint):
        """`written` is the contract's own spelling of `path`, which may leave out the type."""
        self.rule = f"{written}:{name}"
        self.holds = constraint.holds
        self.expected = constraint.expected
        self.read_by = contract.read_by(path)
        private = contract.is_pii(path) and name != "required"
        self.observed = None if private else constraint.observed
        steps = steps_of(path)
        self.pieces = path.replace(".*", "*").split("*")
        self.hidden_keys = [
            contract.is_pii(".".join(steps[: i + 1])) for i, step in enumerate(steps) if step == "*"
        ]

    cdef object violation(self, list failure, action):
        """Fills each `*` from the steps that end the scanner's account of a failure."""
        cdef str path = self.pieces[0]
        cdef Py_ssize_t star
        for star in range(1, len(self.pieces)):
            path += subscript(failure[-star], self.hidden_keys[star - 1]) + self.pieces[star]
        observed = WITHHELD if self.observed is None else self.observed(failure[1])
        return new(Violation, (self.rule, path, self.expected, observed, self.read_by, action))


cdef str subscript(step, bint is_hidden):
    """`step` is an array's index, or a map's key in a tuple."""
    if isinstance(step, int):
        return f"[{step}]"
    return "[*]" if is_hidden else f"[{quoted(step[0])}]"


@cython.final
cdef class Read:
    """A value that a rule reads, as its violation shows it."""

    cdef str label
    cdef bint private
    cdef object slot, schema
    cdef list steps
    cdef dict shows

    def __cinit__(self, contract, typed, str path, first):
        steps, schema, inputs = steps_of(path), typed.schema, typed.compiled.inputs
        self.label = f"{path or 'message'} = "
        self.private = contract.is_pii(join(typed.step, path))
        self.slot = None
        if "" in inputs:
            self.slot, self.schema = first + inputs.index(""), schema
        elif steps:
            self.slot = first + inputs.index(steps[0])
            self.schema = resolve(schema, steps.pop(0)).fields[0].schema
        self.steps = steps
        self.shows = {}

    cdef str show(self, list slots):
        if self.private or self.slot is None:
            return self.label + (WITHHELD if self.private else "a record")
        return self.label + self.below(self.schema, slots[self.slot], 0)

    cdef str below(self, schema, value, Py_ssize_t depth):
        if value is None:
            return "null"
        node, value = untag(schema, value)
        if depth == len(self.steps):
            if node not in self.shows:
                self.shows[node] = shown(node)
            return self.shows[node](value)
        step = self.steps[depth]
        if step == "*" and isinstance(node, Array | Map):
            inner = item_type(node)
            items = value if isinstance(node, Array) else list(value.values())
            texts = [self.below(inner, item, depth + 1) for item in items[:MAX_VALUES_SHOWN]]
            return f"[{', '.join(texts + ['...'] * (len(items) > MAX_VALUES_SHOWN))}]"
        for field in node.fields if isinstance(node, Record) else ():
            if field.name == step:
                return self.below(field.schema, value.get(step), depth + 1)
        return "absent"


@cython.final
cdef class RuleCheck:
    """Explains a broken CEL rule by the values that it read."""

    def __cinit__(self, contract, str name, typed, first):
        clause, reads = contract.spec.rules[name], typed.reads
        self.rule = name
        self.path = reads[0] if len(reads) == 1 else typed.step
        self.expected = shortened(clause.message or clause.check.strip(), 300)
        self.read_by = tuple(
            sorted({one for path in reads or [typed.step] for one in contract.read_by(path)})
        )
        self.reads = [Read(contract, typed, path, first) for path in typed.compiled.reads]
        last = first + len(typed.compiled.inputs)
        self.inputs = slice(first, last) if contract.spec.cdc else None
        self.evaluate, self.arguments = typed.compiled.evaluate, slice(first, last)
        self.text = clause.check if "header" in context_calls(parse(clause.check)) else None

    cdef list lacking_headers(self, list slots, key, headers, now_ms):
        """Runs the rule again, and words each header that it looks for in vain."""
        if self.text is None:
            return None
        watched = WatchedHeaders(headers or ())
        with suppress(EvaluationError):
            self.evaluate(*slots[self.arguments], (now_ms, key, watched))
        given = dict(watched)
        # A name that the rule doesn't spell came out of the record, and may be personal.
        return [
            f"the header {name} is {'null' if name in given else 'missing'}"
            for name in watched.asked
            if name and given.get(name) is None and name in self.text
        ]

    cdef bint reads_placeholder(self, list slots) except -1:
        """Whether Debezium left out a value that it needs. Its slots hold only what it reads."""
        return self.inputs is not None and any(map(holds_placeholder, slots[self.inputs]))

    cdef object violation(self, list slots, error, action, list notes):
        parts = [(<Read>read).show(slots) for read in self.reads]
        values = ", ".join(notes + parts if notes else parts)
        text = (
            values or "false" if error is None else f"{UNCHECKABLE}{error}; {values}".rstrip("; ")
        )
        observed = shortened(text, MAX_OBSERVED_CHARACTERS)
        fields = (self.rule, self.path, self.expected, observed, self.read_by, action)
        return new(Violation, fields)
