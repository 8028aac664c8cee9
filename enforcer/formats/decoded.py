# cython: language_level=3, boundscheck=False, wraparound=False
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""The scanner of a format whose library decodes a body into Python values.

It visits only the watched paths, and the types that its `Reading` says must be checked. The
decoder bounds a datum's depth, and so the recursion here. One source runs compiled and
interpreted, with the same results.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cython

from enforcer.formats.hooks import (
    MAX_FAILURES_PER_CHECK,
    STRAYS,
    UNBOUNDED,
    Capture,
    Mark,
    Shape,
    Test,
)
from enforcer.schema.kinds import branches_of, is_null, item_type, types_holding
from enforcer.schema.model import Array, Field, Map, Primitive, Record, Schema
from enforcer.schema.overlaps import inner_types, overlapping

if cython.compiled:
    from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize

COMPILED = cython.compiled

# An absent field takes no bytes, so a small record could otherwise build a vast value.
BUILT_PER_RECORD = 100_000
BUILT_PER_BYTE = 32
BYTES_PER_STEP = 400

SCALAR = cython.declare(cython.const[cython.int], 0)
RECORD = cython.declare(cython.const[cython.int], 1)
ARRAY = cython.declare(cython.const[cython.int], 2)
MAP = cython.declare(cython.const[cython.int], 3)
MISSED = cython.declare(cython.const[cython.int], 4)  # a branch that lacks the part to be picked

ASK = cython.declare(cython.const[cython.int], 0)
INTEGER = cython.declare(cython.const[cython.int], 1)
LENGTH = cython.declare(cython.const[cython.int], 2)
AUTOMATON = cython.declare(cython.const[cython.int], 3)
REAL = cython.declare(cython.const[cython.int], 4)

_ABSENT = Primitive("null")
_WHOLE = Shape()


class Undecodable(Exception):
    """A decoder's refusal: the rule's last word, and what was expected and observed.

    None of them quotes the record. `detail` may, and stands for `observed` where nothing is pii.
    """

    def __init__(
        self, rule: str, expected: str, observed: str, trail: Iterable[Any] = (), detail: str = ""
    ) -> None:
        self.fault, self.trail = (rule, expected, observed, detail), list(trail)


class Reading:
    """How to get from a library's values to the scanner's.

    The scanner's are these: a record or a map is a dict, and an array a list; an enum is its
    symbol, a decimal its unscaled int, and a time its count of ticks.
    """

    # Whether a value of one branch of a union can also hold the fields of the other branches.
    overlaps = False

    def guard(self, nodes: Sequence[Schema]) -> Callable[[Any], Any] | None:
        """The converter of an object that readers may take for any of these types."""
        return None

    def fitter(self, part: Field | Map) -> Callable[[Any], bool] | None:
        """Tests whether a value fits this part of another branch. None leaves that part unread."""
        return None

    def is_attribute(self, field: Field) -> bool:
        """Otherwise it is an item of a dict, and null where it is absent."""
        return False

    def has_presence(self, field: Field) -> bool:
        """Whether an attribute is null unless its record's `HasField` says that it is set."""
        return False

    def picker(self, union: Schema) -> Callable[[Any], tuple[int, Any]] | None:
        """Gives (branch index, value), among several types. None if values come that way."""
        return None

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        """It converts one level only, and may raise `Undecodable`."""
        return None

    def is_checked(self, node: Schema) -> bool:
        """Whether the converter must see every such value, watched or not."""
        return False


@cython.final
@cython.cclass
class Check:
    check: Any
    holds: Any
    builder: Any  # the `Step` that builds the value, where the check needs all of it
    kind: cython.int
    low: Any
    high: Any

    def __init__(self, test: Any, builder: Any) -> None:
        self.check, self.holds, self.builder = test.check, test.check.holds, builder
        name, self.low, self.high = test.shortcut
        kinds = {"integer": INTEGER, "length": LENGTH, "automaton": AUTOMATON, "real": REAL}
        self.kind = kinds.get(name, ASK)
        if self.kind == INTEGER:  # an unscaled decimal can lie beyond any 64-bit bound
            self.low = None if self.low == -UNBOUNDED else self.low
            self.high = None if self.high == UNBOUNDED else self.high

    @cython.cfunc
    @cython.inline
    def passes(self, value: Any) -> cython.bint:
        """A shortcut that may only say yes. On no, the check's own `holds` decides."""
        if self.kind == AUTOMATON:
            return cython.compiled and _accepts(self.low, value)
        if self.kind == INTEGER:
            if self.low is None:
                return self.high is not None and value <= self.high
            return self.low <= value and (self.high is None or value <= self.high)
        if self.kind == REAL:
            return self.low <= value <= self.high
        return self.kind == LENGTH and self.low <= len(value) <= self.high


@cython.cfunc
def _accepts(automaton: bytes, text: str) -> cython.bint:
    """Each state is a row of 256 next states; its last cell says whether it accepts."""
    rows: cython.p_const_uchar = automaton
    size: cython.Py_ssize_t = 0
    data: cython.p_const_char = PyUnicode_AsUTF8AndSize(text, cython.address(size))
    state: cython.Py_ssize_t = 1
    i: cython.Py_ssize_t
    for i in range(size):
        state = rows[state * 256 + cython.cast(cython.uchar, data[i])]
    return rows[state * 256 + 255] != 0


@cython.final
@cython.cclass
class Step:
    """What to do with a value of one type, at one place."""

    kind: cython.int
    convert: Any
    parts: list[Any]  # a record's `Place`s, or the one of a collection's items
    checks: list[Any]
    captures: list[Any]  # each a slot, the `Step` that builds its value, and a tag or None
    marks: list[Any]
    picks: cython.bint
    # The watched fields that only other branches declare. For each name, every declaration's
    # test, `Place` and type.
    strays: dict[str, list[Any]]
    as_maps: list[Any]  # the test and the items' `Place` of each watched branch that is a map

    def __init__(self, kind: int, convert: Any, picks: bool) -> None:
        self.kind, self.convert, self.picks = kind, convert, picks
        self.strays, self.as_maps = {}, []
        self.parts, self.checks, self.captures, self.marks = [], [], [], []


@cython.final
@cython.cclass
class Place:
    """A field, a collection's items or the datum itself, with a `Step` for each of its types."""

    name: Any
    is_attribute: cython.bint
    has_presence: cython.bint
    null: Step
    plain: Step  # None where there are several
    branches: list[Any]
    pick: Any
    tagged: cython.bint

    @cython.cfunc
    @cython.inline
    def of(self, record: Any) -> Any:
        if not self.is_attribute:
            return cython.cast(dict, record, typecheck=True).get(self.name)
        if self.has_presence and not record.HasField(self.name):
            return None
        return getattr(record, self.name)


class _Planner:
    """Steps are filled from a queue, so neither a cycle nor a long chain of types recurses."""

    def __init__(self, reader: Schema, reading: Reading) -> None:
        self._reading = reading
        self.steps: dict[Any, Any] = {}
        self.names: set[str] = set()  # of the fields that are read
        self._unfilled: list[Any] = []
        self._checked = types_holding(reader, reading.is_checked)

    def plan(self, reader: Schema, watch: Any) -> Any:
        root = self._place(reader, watch, False, None)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return root

    def _place(self, declared: Any, watch: Any, building: bool, field: Any, also: Any = ()) -> Any:
        """`watch` is a shape when `building`. `also` are the value's types in other branches."""
        place: Place = Place()
        nodes = branches_of(declared)
        group = overlapping([declared, *also]) if self._reading.overlaps else ()
        place.branches = [self._step(node, declared, watch, building, group) for node in nodes]
        place.null = self._step(next(filter(is_null, nodes), _ABSENT), declared, watch, building)
        others = [index for index, node in enumerate(nodes) if not is_null(node)]
        if len(others) > 1:
            place.plain, place.pick = None, self._reading.picker(declared)  # type: ignore[assignment]
        else:
            place.plain = place.branches[others[0]] if others else place.null
        place.tagged = building and watch.tagged
        place.name = field and field.name
        place.is_attribute = field is not None and self._reading.is_attribute(field)
        place.has_presence = field is not None and self._reading.has_presence(field)
        return place

    def _step(self, node: Any, declared: Any, watch: Any, building: bool, group: Any = ()) -> Any:
        """`group` has every type that a reader could take the value for, where they differ."""
        kind = {Record: RECORD, Array: ARRAY, Map: MAP}.get(type(node), SCALAR)
        group = () if kind == SCALAR else group
        key = (node, None if building or watch is None else declared, id(watch), building, group)
        if key not in self.steps:
            convert = self._reading.converter(node)
            if kind in (RECORD, MAP):
                convert = convert or self._reading.guard(group or [node])
            if building and watch.misses(node):
                kind = RECORD if kind == MAP and group else MISSED
            step = Step(kind, convert, building and watch.picks)
            self.steps[key] = step, watch  # held, so that its id stays its own
            self._unfilled.append((step, node, declared, watch, building, group))
        return self.steps[key][0]

    def _add_strays(self, step: Step, node: Any, watch: Any, building: bool, group: Any) -> None:
        own = {field.name for field in node.fields} if isinstance(node, Record) else ()
        for other in group:
            for field in other.fields if isinstance(other, Record) else ():
                below = None if field.name in own else watch.child(node, field.name)
                if below is not None and (fits := self._reading.fitter(field)):
                    also = inner_types(group, Record, field.name)
                    place = self._place(field.schema, below, building, field, also)
                    step.strays.setdefault(field.name, []).append((fits, place, field.schema))
            if isinstance(other, Map) and isinstance(node, Record) and not building:
                below = watch.child(node, "*")
                if below is not None and (fits := self._reading.fitter(other)):
                    step.as_maps.append((fits, self._place(other.values, below, False, None)))

    def _fill(
        self, step: Step, node: Any, declared: Any, watch: Any, building: bool, group: Any
    ) -> None:
        parts: list[Any] = []
        if step.kind == RECORD and isinstance(node, Record):
            parts = [(field.name, field.schema, field) for field in node.fields]
        elif step.kind in (ARRAY, MAP):
            parts = [("*", item_type(node), None)]
        for name, inner, field in parts:
            below = None if watch is None else watch.child(node, name)
            if below is not None or (not building and inner in self._checked):
                self.names.add(name)
                also = inner_types(group, type(node), name)
                step.parts.append(self._place(inner, below, building, field, also))
        if watch is not None and (step.kind == RECORD or (step.kind == MAP and not building)):
            self._add_strays(step, node, watch, building, group)
        if building:
            return
        nodes = branches_of(declared)
        ambiguous = len([one for one in nodes if not is_null(one)]) > 1
        for hook in () if watch is None else watch.hooks(node, node, declared):
            if isinstance(hook, Test):
                is_whole = hook.shortcut.kind == "whole"
                builder = self._step(node, declared, _WHOLE, True, group) if is_whole else None
                step.checks.append(Check(hook, builder))
            elif isinstance(hook, Mark):
                step.marks.append((hook.slot, hook.value))
            elif isinstance(hook, Capture) and not is_null(node):
                tag = nodes.index(node) if ambiguous and hook.shape.tagged else None
                builder = self._step(node, declared, hook.shape, True, group)
                step.captures.append((hook.slot, builder, tag))
        if not (step.parts or step.checks or step.captures or group or node in self._checked):
            step.convert = None


def _fitting(name: str, value: Any, declarations: list[Any]) -> Any:
    """The `Place` and type of the first declaration that the value of a stray field fits."""
    for fits, place, schema in declarations:
        if fits(value):
            return place, schema
    expected = "a value that fits the branch which declares this checked property"
    raise Undecodable("schema", expected, "another, in a branch that doesn't declare it", [name])


@cython.final
@cython.cclass
class DecodedScanner:
    """A `hooks.Scanner`. `decode(value, start)` gives the datum, or raises `Undecodable`."""

    slots = cython.declare(list, visibility="readonly")
    failures = cython.declare(list, visibility="readonly")
    fault = cython.declare(object, visibility="readonly")
    trail = cython.declare(list, visibility="readonly")
    size = cython.declare(cython.Py_ssize_t, visibility="readonly")

    decode: Any
    root: Place
    skims: list[tuple[Any, ...]]  # each a quicker `decode`, and the `Place` for what it gives
    counts: dict[int, int]
    now_ms: Any
    budget: cython.Py_ssize_t
    allowance: cython.Py_ssize_t
    per_byte: cython.Py_ssize_t

    def __init__(self, decode: Any, reading: Any, reader: Any, watch: Any, slots: int) -> None:
        planner = _Planner(reader, reading)
        self.root = planner.plan(reader, watch)
        self.size = BYTES_PER_STEP * len(planner.steps)
        self.decode, self.skims = decode, []
        self.slots, self.failures, self.trail = [None] * slots, [], []
        self.fault, self.counts = None, {}
        self.allowance, self.per_byte = BUILT_PER_RECORD, BUILT_PER_BYTE

    def try_first(self, skimmer: Any, reading: Any, reader: Any, watch: Any) -> None:
        """`skimmer(names)` makes a quicker `decode`, which need build only fields of those names.

        That gives None for any body that it is not sure is valid.
        """
        planner = _Planner(reader, reading)
        root = planner.plan(reader, watch)
        if (skim := skimmer(planner.names)) is not None:
            self.skims.insert(0, (skim, root))
            self.size += 2 * BYTES_PER_STEP * len(planner.steps)

    def scan(self, value: bytes, start: int, now_ms: Any) -> int:
        i: cython.Py_ssize_t
        for i in range(len(self.slots)):
            self.slots[i] = None
        if self.failures:
            self.failures, self.counts = [], {}
        self.now_ms = now_ms
        self.budget = self.allowance + self.per_byte * len(value)
        try:
            for skim, root in self.skims:
                if (datum := skim(value, start)) is not None:
                    self.visit(root, datum)
                    break
            else:
                self.visit(self.root, self.decode(value, start))
        except Undecodable as refusal:
            self.fault, self.trail = refusal.fault, refusal.trail
            return -1
        return len(self.failures)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def visit(self, place: Place, value: Any) -> cython.int:
        """Parts come before the whole, so that failures are in the same order in every format."""
        step: Step = place.plain
        part: Place
        check: Check
        if value is None:
            step = place.null
        elif step is None:
            index, value = value if place.pick is None else place.pick(value)
            step = place.branches[index]
        if step.convert is not None:
            value = step.convert(value)
        if step.kind == RECORD:
            for slot, mark in step.marks:
                self.slots[slot] = mark
            for part in step.parts:
                try:
                    self.visit(part, part.of(value))
                except Undecodable as refusal:
                    refusal.trail.append(part.name)
                    raise
        elif step.kind == ARRAY and step.parts:
            at: cython.Py_ssize_t
            for at in range(len(value)):
                self.visit_item(step.parts[0], value[at], at)
        elif step.kind == MAP and step.parts:
            for key, item in value.items():
                self.visit_item(step.parts[0], item, (key,))
        if step.strays or step.as_maps:
            self.visit_strays(step, value)
        for check in step.checks:
            if not check.passes(value):
                seen = value if check.builder is None else self.built(check.builder, value)
                if not check.holds(seen, self.now_ms):
                    self.fail(check.check, seen)
        for slot, builder, tag in step.captures:
            built = self.built(builder, value)
            self.slots[slot] = built if tag is None or built is None else (tag, built)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def visit_item(self, place: Place, item: Any, at: Any) -> cython.int:
        failed: cython.Py_ssize_t = len(self.failures)
        try:
            self.visit(place, item)
        except Undecodable as refusal:
            refusal.trail.append(at)
            raise
        if len(self.failures) > failed:
            for failure in self.failures[failed:]:
                failure.append(at)
        return 0

    def visit_strays(self, step: Step, value: Any) -> None:
        for name, item in value.items():
            if item is not None and name in step.strays:
                place = _fitting(name, item, step.strays[name])[0]
                try:
                    self.visit(place, item)
                except Undecodable as refusal:
                    refusal.trail.append(name)
                    raise
        for fits, place in step.as_maps:
            for key, item in value.items() if fits(value) else ():
                self.visit_item(place, item, (key,))

    def build_strays(self, step: Step, value: Any) -> dict[str, Any]:
        strays = {}
        for name, item in value.items():
            if item is not None and name in step.strays:
                place, schema = _fitting(name, item, step.strays[name])
                strays[name] = schema, self.build(place, item, name)
        return strays

    def fail(self, check: Any, value: Any) -> None:
        count = self.counts[id(check)] = self.counts.get(id(check), 0) + 1
        if count <= MAX_FAILURES_PER_CHECK:
            self.failures.append([check, value])

    @cython.cfunc
    def built(self, step: Step, value: Any) -> Any:
        """`value` is already converted."""
        part: Place
        if step.kind == SCALAR:
            return value
        if step.kind == MISSED:
            return None
        if step.kind == RECORD:
            record = {}
            for part in step.parts:
                record[part.name] = self.build(part, part.of(value), part.name)
            if step.strays and (strays := self.build_strays(step, value)):
                record[STRAYS] = next(iter(strays.values()))[1] if step.picks else strays
            return next(iter(record.values()), None) if step.picks else record
        if step.kind == ARRAY:
            return [self.build(step.parts[0], item, at) for at, item in enumerate(value)]
        entries = {key: self.build(step.parts[0], item, (key,)) for key, item in value.items()}
        return list(entries.values()) if step.picks else entries

    @cython.cfunc
    def build(self, place: Place, value: Any, at: Any) -> Any:
        step: Step = place.plain
        index: Any = None
        self.budget -= 1
        if self.budget < 0:
            most = (
                f"{self.allowance:,} values for rules to read, plus {self.per_byte} for each byte"
            )
            raise Undecodable("limit", f"at most {most}", "more")
        if value is None:
            return None
        try:
            if step is None:
                index, value = value if place.pick is None else place.pick(value)
                step = place.branches[index]
            built = self.built(step, value if step.convert is None else step.convert(value))
        except Undecodable as refusal:
            refusal.trail.append(at)
            raise
        return (index, built) if place.tagged and index is not None and built is not None else built
