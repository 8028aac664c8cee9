# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""Words a failed constraint or a broken rule. Compiled, as a flood of bad records comes here."""

from collections.abc import Callable
from typing import Any

import cython

from enforcer.contract.contract import Contract
from enforcer.judge.typed_rules import TypedRule
from enforcer.judge.verdict import UNCHECKABLE
from enforcer.rules.constraints import Constraint
from enforcer.rules.values import WITHHELD, quoted, shortened, shown
from enforcer.schema.debezium import holds_placeholder
from enforcer.schema.kinds import item_type, untag
from enforcer.schema.model import Array, Map, Record, Schema
from enforcer.schema.paths import join, resolve, steps_of
from enforcer.violation import Action, Violation

MAX_VALUES_SHOWN = 5
MAX_OBSERVED_CHARACTERS = 600

_new = cython.declare(object, tuple.__new__)  # a NamedTuple's own constructor is a Python function


@cython.final
@cython.cclass
class FieldCheck:
    """One constraint on one type, with all that doesn't vary between its violations."""

    rule = cython.declare(str, visibility="readonly")
    holds = cython.declare(object, visibility="readonly")
    _expected: str
    _read_by: tuple[str, ...]
    _observed: Any  # None where the value is withheld
    _pieces: list[str]
    _hidden_keys: list[Any]

    def __init__(
        self, contract: Contract, written: str, path: str, name: str, constraint: Constraint
    ) -> None:
        """`written` is the contract's own spelling of `path`, which may leave out the type."""
        self.rule = f"{written}:{name}"
        self.holds = constraint.holds
        self._expected = constraint.expected
        self._read_by = contract.read_by(path)
        private = contract.is_pii(path) and name != "required"
        self._observed = None if private else constraint.observed
        steps = steps_of(path)
        self._pieces = path.replace(".*", "*").split("*")
        self._hidden_keys = [
            contract.is_pii(".".join(steps[: i + 1])) for i, step in enumerate(steps) if step == "*"
        ]

    def violation(self, failure: list[Any], action: Action) -> Violation:
        """Fills each `*` from the steps that end the scanner's account of a failure."""
        path: str = self._pieces[0]
        star: cython.Py_ssize_t
        for star in range(1, len(self._pieces)):
            path += subscript(failure[-star], self._hidden_keys[star - 1]) + self._pieces[star]
        observed = WITHHELD if self._observed is None else self._observed(failure[1])
        return _new(Violation, (self.rule, path, self._expected, observed, self._read_by, action))


@cython.ccall
def subscript(step: Any, hidden: cython.bint) -> str:
    """`step` is an array's index, or a map's key in a tuple."""
    if isinstance(step, int):
        return f"[{step}]"
    return "[*]" if hidden else f"[{quoted(step[0])}]"


@cython.final
@cython.cclass
class _Read:
    _label: str
    _private: cython.bint
    _slot: Any
    _schema: Schema
    _steps: list[str]
    _shows: dict[Schema, Callable[[Any], str]]

    def __init__(self, contract: Contract, typed: TypedRule, path: str, first: int) -> None:
        steps, schema, inputs = steps_of(path), typed.schema, typed.compiled.inputs
        self._label = f"{path or 'message'} = "
        self._private = contract.is_pii(join(typed.step, path))
        self._slot = None
        if "" in inputs:
            self._slot, self._schema = first + inputs.index(""), schema
        elif steps:
            self._slot = first + inputs.index(steps[0])
            self._schema = resolve(schema, steps.pop(0)).fields[0].schema
        self._steps = steps
        self._shows = {}

    @cython.cfunc
    def show(self, slots: list[Any]) -> str:
        if self._private or self._slot is None:
            return self._label + (WITHHELD if self._private else "a record")
        return self._label + self._below(self._schema, slots[self._slot], 0)

    @cython.cfunc
    def _below(self, schema: Schema, value: Any, depth: cython.Py_ssize_t) -> str:
        if value is None:
            return "null"
        node, value = untag(schema, value)
        if depth == len(self._steps):
            if node not in self._shows:
                self._shows[node] = shown(node)
            return self._shows[node](value)
        step = self._steps[depth]
        if step == "*" and isinstance(node, Array | Map):
            inner = item_type(node)
            items = value if isinstance(node, Array) else list(value.values())
            texts = [self._below(inner, item, depth + 1) for item in items[:MAX_VALUES_SHOWN]]
            return f"[{', '.join(texts + ['...'] * (len(items) > MAX_VALUES_SHOWN))}]"
        for field in node.fields if isinstance(node, Record) else ():
            if field.name == step:
                return self._below(field.schema, value.get(step), depth + 1)
        return "absent"


@cython.final
@cython.cclass
class RuleCheck:
    """Explains a broken CEL rule by the values that it read."""

    rule = cython.declare(str, visibility="readonly")
    _path: str
    _expected: str
    _read_by: tuple[str, ...]
    _reads: list[_Read]
    _inputs: slice | None  # its slots, where they may hold a placeholder

    def __init__(self, contract: Contract, name: str, typed: TypedRule, first: int) -> None:
        clause, reads = contract.spec.rules[name], typed.reads
        self.rule = name
        self._path = reads[0] if len(reads) == 1 else typed.step
        self._expected = shortened(clause.message or clause.check.strip(), 300)
        self._read_by = tuple(
            sorted({one for path in reads or [typed.step] for one in contract.read_by(path)})
        )
        self._reads = [_Read(contract, typed, path, first) for path in typed.compiled.reads]
        last = first + len(typed.compiled.inputs)
        self._inputs = slice(first, last) if contract.spec.cdc else None

    def reads_placeholder(self, slots: list[Any]) -> bool:
        """Whether Debezium left out a value that it needs. Its slots hold only what it reads."""
        return self._inputs is not None and any(map(holds_placeholder, slots[self._inputs]))

    def violation(self, slots: list[Any], error: str | None, action: Action) -> Violation:
        values = ", ".join([cython.cast(_Read, read).show(slots) for read in self._reads])
        text = (
            values or "false" if error is None else f"{UNCHECKABLE}{error}; {values}".rstrip("; ")
        )
        observed = shortened(text, MAX_OBSERVED_CHARACTERS)
        fields = (self.rule, self._path, self._expected, observed, self._read_by, action)
        return _new(Violation, fields)
