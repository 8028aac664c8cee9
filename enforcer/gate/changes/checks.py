"""Changes to CEL rules and stream rules."""

from collections.abc import Iterator
from decimal import Decimal

from enforcer.contract.contract import Contract
from enforcer.contract.model import Rule, Transitions, Unique
from enforcer.gate.changes.comparison import (
    Change,
    Comparison,
    altered,
    limit_change,
    moved,
    own_action_change,
)
from enforcer.gate.possible import spelled
from enforcer.gate.rules import Diff
from enforcer.judge.typed_rules import TypedRule, typed_rules
from enforcer.rules.cel import RuleError
from enforcer.rules.cel.context import context_calls
from enforcer.rules.cel.syntax import SyntaxNode, parse

_STREAM = (Diff.STREAM, Diff.TIGHTENED)


def check_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before.stream, both.after.stream
    yield from _rule_changes(both)
    yield from _unique_changes(old.unique, new.unique)
    yield from _transition_changes(old.transitions, new.transitions)
    # It decides only when a wait is reported as an outage, and no verdict.
    keys = ("stream", "reference_wait")
    yield from altered(Diff.DESCRIBED, keys, old.reference_wait, new.reference_wait)


def _rule_changes(both: Comparison) -> Iterator[Change]:
    before, after = both.before.rules, both.after.rules
    added = {name: rule for name, rule in after.items() if name not in before}
    for name, old in before.items():
        new_name = name
        if name not in after:
            twins = (n for n, rule in added.items() if _terms(rule.check) == _terms(old.check))
            new_name = next(twins, name)
        if new_name != name:
            del added[new_name]
            message = f"the rule {name} is renamed to {new_name}"
            yield Change(Diff.DESCRIBED, ("rules", new_name), message, consumers=())
        if new_name not in after:
            message = f"the rule {name} ({old.check.strip()}) is dropped"
            yield Change(Diff.RULE, ("rules", name), message, _reads(both.old, old))
        elif old != after[new_name]:
            yield from _edits(both, new_name, old, after[new_name])
    for name, new in added.items():
        message = f"the rule {name} ({new.check.strip()}) is added"
        yield Change(Diff.TIGHTENED, ("rules", name), message, _reads(both.new, new))


def _edits(both: Comparison, name: str, old: Rule, new: Rule) -> Iterator[Change]:
    keys, paths = ("rules", name), _reads(both.old, old)
    was, now = _terms(old.check), _terms(new.check)
    message = moved((*keys, "check"), old.check.strip(), new.check.strip())
    if was - now:
        yield Change(Diff.RULE, (*keys, "check"), message, paths)
    if now - was:
        yield Change(Diff.TIGHTENED, (*keys, "check"), message, _reads(both.new, new))
    if old.for_ != new.for_:
        yield from _scope_changes(both, name, old, new)
    yield from altered(Diff.DESCRIBED, (*keys, "message"), old.message, new.message, *paths)
    yield from own_action_change(both, keys, old.action, new.action, *paths)
    shares = [Decimal(1) if rule.rollout is None else rule.rollout for rule in (old, new)]
    rules = (Diff.RULE, Diff.TIGHTENED)
    yield from limit_change(
        rules, (*keys, "rollout"), shares[0], shares[1], *paths, strongest=max, percent=True
    )


def _scope_changes(both: Comparison, name: str, old: Rule, new: Rule) -> Iterator[Change]:
    keys = ("rules", name, "for")
    was = {both.new_path(one.step, exact=True): one for one in _compiled(both.old, old)}
    now = {one.step: one for one in _compiled(both.new, new)}
    for step, one in was.items():
        if step is not None and step not in now:
            message = f"the rule {name} is no longer for {step}"
            yield Change(Diff.RULE, keys, message, _concerned(old, one))
    for step, one in now.items():
        if step not in was:
            message = f"the rule {name} is now also for {step}"
            yield Change(Diff.TIGHTENED, keys, message, _concerned(new, one))


def _terms(check: str) -> set[object]:
    """The parts joined by `&&`, blind to layout and comments. Adding one only tightens."""
    try:
        root = parse(check)
    except RuleError:
        return {check}
    is_conjunction = (root.kind, root.text) == ("logic", "&&")
    return {_shape(term) for term in (root.children if is_conjunction else (root,))}


def _shape(node: SyntaxNode) -> object:
    return node.kind, node.text, tuple(map(_shape, node.children))


def _reads(contract: Contract, rule: Rule) -> tuple[str, ...]:
    return tuple(path for one in _compiled(contract, rule) for path in _concerned(rule, one))


def _concerned(rule: Rule, typed: TypedRule) -> tuple[str, ...]:
    """Every consumer of a record gets its key and headers, whichever fields it reads."""
    is_whole = context_calls(parse(rule.check)) or not typed.reads
    return (*typed.reads, typed.step) if is_whole else typed.reads


def _compiled(contract: Contract, rule: Rule) -> list[TypedRule]:
    try:
        return typed_rules(rule, contract.schema.parsed)
    except RuleError:
        return []  # so it concerns every consumer


def _unique_changes(old: Unique | None, new: Unique | None) -> Iterator[Change]:
    keys = ("stream", "unique")
    if old is None or new is None:
        rule = Diff.TIGHTENED if new else Diff.STREAM
        yield from altered(rule, keys, old and old.fields, new and new.fields)
        return
    # Fewer fields make more records alike, so fewer pass. Duplicates hurt every consumer.
    message = moved((*keys, "fields"), old.fields, new.fields)
    if set(new.fields) - set(old.fields):
        yield Change(Diff.STREAM, (*keys, "fields"), message)
    if set(old.fields) - set(new.fields):
        yield Change(Diff.TIGHTENED, (*keys, "fields"), message)
    yield from limit_change(_STREAM, (*keys, "within"), old.within, new.within, strongest=max)


def _transition_changes(old: Transitions | None, new: Transitions | None) -> Iterator[Change]:
    keys = ("stream", "transitions")
    if old is None or new is None or old.field != new.field:
        if old is not None:
            yield Change(Diff.STREAM, keys, f"{old.field} may change in any way", [old.field])
        if new is not None:
            yield Change(Diff.TIGHTENED, keys, f"{new.field} has transitions", [new.field])
        return
    was, now = ({f"{a} to {b}" for a, ends in t.allow.items() for b in ends} for t in (old, new))
    for rule, steps, verb in (
        (Diff.STREAM, now - was, "now"),
        (Diff.TIGHTENED, was - now, "no longer"),
    ):
        if steps:
            message = f"{old.field} may {verb} go from {spelled(sorted(steps))}"
            yield Change(rule, (*keys, "allow"), message, [old.field])
    yield from limit_change(
        _STREAM, (*keys, "within"), old.within, new.within, old.field, strongest=max
    )
