"""Makes the one plan by which the walker treats every record of a schema, in any format.

There is a `TypePlan` for each meeting of a type with a watch. Plans are filled from a queue, so
neither a cycle nor a long chain of types recurses. An embedded record has a scanner and a plan of
its own, which the walker enters at the carrier.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from enforcer.engine.checks import Check
from enforcer.engine.faults import Undecodable
from enforcer.engine.hooks import (
    UNBOUNDED,
    Capture,
    InnerWatch,
    Mark,
    Opener,
    Shape,
    Shortcut,
    Span,
    Test,
    Watch,
)
from enforcer.engine.nodes import Captured, FieldPlan, Opening, TypePlan
from enforcer.engine.numbers import POWERS
from enforcer.engine.rewrite import Rewrite
from enforcer.schema.debezium import PLACEHOLDER
from enforcer.schema.kinds import (
    ANY_DECIMAL,
    branches_of,
    is_null,
    item_type,
    logical_of,
    types_holding,
)
from enforcer.schema.model import Array, Field, Map, Primitive, Record, Schema
from enforcer.schema.overlaps import inner_types, overlapping

BYTES_PER_PLAN = 600

# The plans that look at one value. A reader gives the value a token unless there is none.
Interest: TypeAlias = tuple[FieldPlan, ...]
# For each kind of token, the branches that it can be of, each with its test or None.
Candidates: TypeAlias = Mapping[int, Sequence[tuple[Any, int]]]

_ABSENT = Primitive("null")
_WHOLE = Shape()  # for a check or a mask, to which a carrier is only its own value
_KINDS = {Record: "record", Array: "array", Map: "map"}


class Reading:
    """What a format's tokens leave for the plan to work out. Avro's leave nothing."""

    by_name = False  # whether a record's tokens have names, and not their fields' positions
    overlaps = False  # whether a value of one branch of a union can hold the others' fields

    def view(self, node: Schema) -> str:
        """One of `nodes.VIEWS`."""
        return "number" if logical_of(node) is ANY_DECIMAL else "read"

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        """From the token's plain value. It may raise `Undecodable`."""
        return None

    def shortcut(self, node: Schema, shortcut: Shortcut) -> Shortcut:
        """A constraint's quick test, which looks at the token and not at the converted value."""
        return shortcut

    def is_checked(self, node: Schema) -> bool:
        """Whether the walker must visit every such value, watched or not."""
        return False

    def candidates(self, union: Schema) -> Candidates | None:
        """None where each token names its own branch."""
        return None

    def guard(self, nodes: Sequence[Schema]) -> Callable[[str], Undecodable | None] | None:
        """Refuses an undeclared key of an object that may be taken for any of these types."""
        return None

    def fitter(self, part: Field | Map) -> Any:
        """The test of whether a value fits this part of another branch. None leaves it unread."""
        return None


class Plan(NamedTuple):
    root: FieldPlan
    size: int  # about how many bytes it takes


class _Meeting(NamedTuple):
    node: Schema
    declared: Schema | None  # the union that holds the node, where hooks may depend on it
    watch: Any  # a `Shape` if the plan is to build the value
    builds: bool
    group: tuple[Schema, ...]  # every type that a consumer could take the value for, if several


def plan_for(schema: Schema, watch: Watch | None, reading: Reading) -> Plan:
    planner = _Planner(schema, reading, getattr(watch, "opener", None))
    root = planner.field(None, schema, watch, False)
    while planner.unfilled:
        planner.fill(planner.unfilled.pop())
    return Plan(root, BYTES_PER_PLAN * len(planner.plans) + planner.inner_size)


def interests_within(interest: Interest, node: Schema) -> dict[str, Interest]:
    """For a value of that type: the plans that look at each field, and under "*" at its items."""
    plans = [plan for field in interest for plan in field.branches if plan.node is node]
    for plan in list(plans):
        builders = [one.plan for one in plan.captures] + [one.whole for one in plan.checks]
        builders += [plan.opening.carrier] if plan.opening else []
        plans += filter(None, [*builders, getattr(plan.rewrite, "whole", None)])
    found: dict[str, dict[FieldPlan, None]] = {}
    for plan in plans:
        for part in (*plan.parts, *filter(None, [plan.items])):
            found.setdefault(part.name, {})[part] = None
    return {name: tuple(parts) for name, parts in found.items()}


class _Planner:
    def __init__(self, schema: Schema, reading: Reading, opener: Opener | None) -> None:
        self._reading, self._opener = reading, opener
        self._checked = types_holding(
            schema, lambda node: reading.is_checked(node) or (opener and node.embedded)
        )
        self.inner_size = 0  # of the embedded records' scanners
        self.plans: dict[_Meeting, TypePlan] = {}
        self.unfilled: list[_Meeting] = []

    def field(
        self, name: Any, declared: Schema, watch: Any, builds: bool, also: Iterable[Schema] = ()
    ) -> FieldPlan:
        """`also` are the value's types in the other branches of a union above it."""
        nodes = branches_of(declared)
        group = overlapping([declared, *also]) if self._reading.overlaps else ()
        plans = [self._type(node, declared, watch, builds, group) for node in nodes]
        null = self._type(next(filter(is_null, nodes), _ABSENT), declared, watch, builds, ())
        others = [plan for plan in plans if not is_null(plan.node)]
        if len(others) <= 1:
            return FieldPlan(name, plans, null, others[0] if others else null)
        candidates = self._reading.candidates(declared)
        return FieldPlan(name, plans, null, None, candidates, builds and watch.tagged)

    def _type(
        self, node: Schema, declared: Schema, watch: Any, builds: bool, group: tuple[Schema, ...]
    ) -> TypePlan:
        kind = _KINDS.get(type(node), "scalar")
        group = () if kind == "scalar" else group
        meeting = _Meeting(node, None if builds or not watch else declared, watch, builds, group)
        if meeting not in self.plans:
            if self._opener and node.embedded and watch is not _WHOLE:
                kind = "carrier"
            elif builds and watch.misses(node):
                kind = "record" if kind == "map" and group else "missed"
            plan = self.plans[meeting] = TypePlan(node, kind, self._reading.view(node))
            plan.convert, plan.picks = self._reading.converter(node), builds and watch.picks
            if kind != "missed":
                self.unfilled.append(meeting)
        return self.plans[meeting]

    def fill(self, meeting: _Meeting) -> None:
        plan, node = self.plans[meeting], meeting.node
        if self._opener and node.embedded and meeting.watch is not _WHOLE:
            self._open(plan, meeting, self._opener)
            return
        if isinstance(node, Array | Map) and not (meeting.builds and meeting.watch.misses(node)):
            plan.items = self._part(meeting, "*", item_type(node))
        if isinstance(node, Record | Map):
            self._add_parts(plan, meeting)
        if meeting.builds:
            return
        if meeting.declared is not None:
            hooks = meeting.watch.hooks(node, meeting.declared)
            self._add_hooks(plan, meeting, meeting.declared, hooks)
        if not (plan.checks or plan.captures or node in self._checked):
            plan.convert = None

    def _open(self, plan: TypePlan, meeting: _Meeting, opener: Opener) -> None:
        """A constraint tests the carrier itself, and a capture takes the record that it holds."""
        node, declared, watch, builds, _ = meeting
        assert node.embedded is not None
        hooks = watch.hooks(node, declared) if declared else [Capture(0, watch)] * builds
        captures = [hook for hook in hooks if isinstance(hook, Capture)]
        if declared:
            self._add_hooks(plan, meeting, declared, [one for one in hooks if one not in captures])
        inner = InnerWatch(opener, captures, None if builds else watch)
        scanner, unwrap = opener(node.embedded, inner)
        self.inner_size += scanner.size
        # A rule, whose shapes are the tagged ones, must know that Debezium left the record out.
        unavailable = [(slot, PLACEHOLDER) for slot, shape in captures if shape.tagged]
        plan.opening = Opening(
            scanner,
            f"{node.embedded.path}:embeds",
            node.embedded.blanks,
            {PLACEHOLDER.encode(): unavailable},
            self._type(node, node, _WHOLE, True, ()) if unwrap else None,
            unwrap,
        )

    def _part(self, holder: _Meeting, name: str, declared: Schema) -> FieldPlan | None:
        below = holder.watch and holder.watch.child(holder.node, name)
        if below is None and (holder.builds or declared not in self._checked):
            return None
        also = inner_types(holder.group, type(holder.node), name)
        return self.field(name, declared, below, holder.builds, also)

    def _add_parts(self, plan: TypePlan, meeting: _Meeting) -> None:
        node, _, watch, builds, group = meeting
        own = node.fields if isinstance(node, Record) else []
        parts = list(filter(None, (self._part(meeting, one.name, one.schema) for one in own)))
        if watch and group and not (builds and plan.items):  # a map that is built has all its keys
            parts += self._strays(plan, meeting)
        plan.guard = self._reading.guard(group or [node])
        if parts or plan.guard:
            theirs = (one for other in group if isinstance(other, Record) for one in other.fields)
            names = list(dict.fromkeys(one.name for one in (*own, *theirs)))
            plan.set_parts(names, parts, self._reading.by_name)

    def _strays(self, plan: TypePlan, meeting: _Meeting) -> list[FieldPlan]:
        """The watched fields that only other branches declare, which this value may still hold."""
        node, _, watch, builds, group = meeting
        own = {field.name for field in node.fields} if isinstance(node, Record) else ()
        declarations: dict[str, list[tuple[Any, FieldPlan, Schema]]] = {}
        for other in group:
            for field in other.fields if isinstance(other, Record) else ():
                below = None if field.name in own else watch.child(node, field.name)
                if below is not None and (test := self._reading.fitter(field)):
                    also = inner_types(group, Record, field.name)
                    part = self.field(field.name, field.schema, below, builds, also)
                    declarations.setdefault(field.name, []).append((test, part, field.schema))
            if isinstance(other, Map) and isinstance(node, Record) and not builds:
                below = watch.child(node, "*")
                if below is not None and (test := self._reading.fitter(other)):
                    plan.as_maps.append((test, self.field("*", other.values, below, False)))
        strays = [FieldPlan(name, [], plan, plan) for name in declarations]
        for stray in strays:
            stray.strays = declarations[stray.name]
        return strays

    def _add_hooks(
        self, plan: TypePlan, meeting: _Meeting, declared: Schema, hooks: Iterable[Any]
    ) -> None:
        node, group, nodes = meeting.node, meeting.group, branches_of(declared)
        for hook in hooks:
            if isinstance(hook, Test):
                is_whole = hook.shortcut.kind == "whole"
                whole = self._type(node, declared, _WHOLE, True, group) if is_whole else None
                shortcut = self._reading.shortcut(node, _fitted(hook.shortcut, node))
                plan.checks.append(Check(shortcut, hook.check, whole))
            elif isinstance(hook, Mark):
                plan.marks.append((hook.slot, hook.value))
            elif isinstance(hook, Span):
                plan.rewrite = hook.rewrite
                if isinstance(hook.rewrite, Rewrite) and type(node) in _KINDS:
                    hook.rewrite.whole = self._type(node, declared, _WHOLE, True, group)
            elif isinstance(hook, Capture) and not is_null(node):
                is_ambiguous = sum(not is_null(one) for one in nodes) > 1
                tag = nodes.index(node) if is_ambiguous and hook.shape.tagged else None
                builder = self._type(node, declared, hook.shape, True, group)
                plan.captures.append(Captured(hook.slot, builder, tag))


def _fitted(shortcut: Shortcut, node: Schema) -> Shortcut:
    """A number of any scale has its token in its own digits, and its bounds in unscaled ones."""
    if shortcut.kind != "integer" or logical_of(node) is not ANY_DECIMAL:
        return shortcut
    return Shortcut("number", *(_scaled(bound) for bound in shortcut[1:]))


def _scaled(bound: int) -> float:
    if abs(bound) == UNBOUNDED or abs(bound) > POWERS[-1] * 10**300:
        return math.inf if bound > 0 else -math.inf
    return float(Fraction(bound, POWERS[-1]))
