"""A contract's constraints and rules, compiled once and hung on the paths that they read."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

from enforcer.contract.checked import checked_fields
from enforcer.contract.contract import Contract
from enforcer.engine.hooks import Capture, Mark, Shape, Test, watch_for
from enforcer.formats.embedded import opener
from enforcer.judge.dispatch import RuleCall
from enforcer.judge.failures import FieldCheck, RuleCheck
from enforcer.judge.typed_rules import TypedRule, typed_rules
from enforcer.rules.cel.context import context_calls
from enforcer.rules.cel.syntax import parse
from enforcer.rules.constraints import compile_constraint, sparing_placeholders
from enforcer.rules.values import WITHHELD
from enforcer.schema.events import type_steps
from enforcer.schema.model import Schema
from enforcer.schema.paths import find, join, split_type, steps_of, typed_paths
from enforcer.schema.presence import zero_is_unset


class Checks:
    """`watch` and `slots` are what a scanner needs; `calls` read the slots that it fills.

    With event types, the first slot holds the record's type, and each type has its own calls.
    """

    def __init__(self, contract: Contract) -> None:
        spec, schema = contract.spec, contract.schema.parsed
        self.watch = watch_for(schema)
        self.rule_reads: list[tuple[str, str]] = []  # a rule's name, and a path that it reads
        self.uses_context = False  # whether any rule reads the time, the key or a header
        for written, clause in spec.fields.items():
            for path in _paths_in_each_type(schema, written):
                for name, setting in clause.constraints().items():
                    factory = cache(partial(_field_test, contract, written, path, name, setting))
                    self.watch.add(steps_of(path), factory)
        steps = type_steps(schema).values()
        rules: dict[str, list[tuple[str, TypedRule]]] = {step: [] for step in steps or [""]}
        for name, rule in spec.rules.items():
            for typed in typed_rules(rule, schema):
                rules[typed.step].append((name, typed))
        for step in steps:
            self.watch.mark(step, Mark(0, step))
        self.calls_by_type: dict[str, list[RuleCall]] = {}
        most = 0
        for step, own in rules.items():
            # A record has one type, so the types' rules take turns in the same slots.
            self.slots = 1 if steps else 0
            self.calls_by_type[step] = [self._call(contract, *one) for one in own]
            most = max(most, self.slots)
        self.slots = most
        self.calls = self.calls_by_type.pop("", [])
        self.tombstone_calls = self._tombstone_calls(contract, rules)
        self.fields = checked_fields(contract, (path for _, path in self.rule_reads))
        self.watch.opener = opener(self.fields) if contract.schema.embedded else None

    def capture(self, path: str, shape: Shape, only: Schema | None = None) -> int:
        """The slot for the value at `path`; with `only`, for those of that one type."""
        hook = Capture(self.slots, shape)
        self.watch.add(steps_of(path), lambda reader: hook if only in (None, reader) else None)
        self.slots += 1
        return self.slots - 1

    def _tombstone_calls(
        self, contract: Contract, rules: dict[str, list[tuple[str, TypedRule]]]
    ) -> dict[str | None, list[RuleCall]]:
        """The rules that read only the key or headers, by the type that a `type_header` names.

        A rule with `for` is left out under None, which is for a tombstone of no known type.
        """
        written = contract.spec.rules
        outside = {name for name, rule in written.items() if context_calls(parse(rule.check))}
        calls: dict[str | None, list[RuleCall]] = {}
        for_all: dict[str, RuleCall] = {}
        for step, own in rules.items():
            calls[step] = []
            for name, typed in own:
                if name in outside and not typed.compiled.inputs:
                    calls[step].append(self._call(contract, name, typed))
                    if written[name].for_ is None and name not in for_all:
                        for_all[name] = self._call(contract, name, typed._replace(step=""))
        calls[None] = list(for_all.values())
        return calls

    def _call(self, contract: Contract, name: str, typed: TypedRule) -> RuleCall:
        compiled, first = typed.compiled, self.slots
        for field, shape in zip(compiled.inputs, compiled.shapes, strict=True):
            self.capture(join(typed.step, field), shape)
        self.rule_reads += ((name, path) for path in typed.reads)
        self.uses_context |= compiled.uses_context
        rule = RuleCheck(contract, name, typed, first)
        count = len(compiled.inputs)
        return RuleCall(rule, compiled.evaluate, first, count, compiled.uses_context)


def _paths_in_each_type(schema: Schema, written: str) -> list[str]:
    """A JSON record can hold a property that its own event type doesn't declare."""
    steps = type_steps(schema).values()
    if steps and split_type(schema, written)[0] is None:
        return [join(step, written) for step in steps]
    return typed_paths(schema, written)


def _field_test(
    contract: Contract, written: str, path: str, name: str, setting: Any, reader: Schema
) -> Test | None:
    target = find(contract.schema.parsed, path)
    implicit = target is not None and zero_is_unset(target)
    constraint = compile_constraint(name, setting, reader, zero_is_unset=implicit)
    if constraint is None:
        return None
    if reader.embedded and contract.has_pii and not name.endswith("_length"):
        constraint = replace(constraint, observed=lambda value: WITHHELD)
    if contract.spec.cdc:
        constraint = sparing_placeholders(constraint, reader)
    return Test(FieldCheck(contract, written, path, name, constraint), constraint.shortcut)
