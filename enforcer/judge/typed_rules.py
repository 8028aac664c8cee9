"""A rule, compiled for each event type that it is for."""

from typing import NamedTuple

from enforcer.contract.model import Rule
from enforcer.rules.cel import CompiledRule, RuleError, compile_rule
from enforcer.schema.embedding import opened
from enforcer.schema.events import type_steps, types_called
from enforcer.schema.model import Schema
from enforcer.schema.paths import join


class TypedRule(NamedTuple):
    step: str  # the event type, as a path names it; "" in a contract without event types
    schema: Schema  # what the rule's names refer to
    compiled: CompiledRule

    @property
    def reads(self) -> tuple[str, ...]:
        """As contract paths."""
        return tuple(join(self.step, path) for path in self.compiled.reads)


def typed_rules(rule: Rule, schema: Schema) -> list[TypedRule]:
    """Raises `RuleError`. A rule without `for` holds for every type."""
    steps = type_steps(schema)
    if not steps:
        return [_compiled(rule, "", schema)]
    if rule.for_ is not None:
        chosen = dict.fromkeys(one for name in rule.for_ for one in types_called(schema, name))
        return [_compiled(rule, steps[one], one) for one in chosen]
    found, failure = [], None
    for one, step in steps.items():
        try:
            found.append(_compiled(rule, step, one))
        except RuleError as error:
            failure = failure or error
    if failure is None:
        return found
    try:
        # As for any union, `message` is the whole value, and has(message.x) tells types apart.
        whole = _compiled(rule, "", schema)
    except RuleError:
        fitting = ", ".join(one.step.strip("[]") for one in found)
        hint = f"; to check only the types that it fits, add `for: [{fitting}]`" if found else ""
        raise RuleError(failure.message + hint, failure.position) from None
    return [whole._replace(step=step) for step in steps.values()]


def _compiled(rule: Rule, step: str, schema: Schema) -> TypedRule:
    seen = opened(schema)
    return TypedRule(step, seen, compile_rule(rule.check, seen))
