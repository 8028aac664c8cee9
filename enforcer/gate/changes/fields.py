"""Changes under `fields`: constraints, meanings, privacy and actions."""

from collections.abc import Iterable, Iterator
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.model import FieldSpec
from enforcer.contract.validation.field_types import constraint_misfits
from enforcer.gate.changes.comparison import (
    Change,
    Comparison,
    altered,
    moved,
    own_action_change,
    within,
    wording_change,
)
from enforcer.gate.possible import Possible, spelled
from enforcer.gate.rules import Diff
from enforcer.schema.paths import find, resolve, typed_paths


def field_changes(both: Comparison) -> Iterator[Change]:
    blank = FieldSpec()
    # A removed field's clauses go with it, and the removal is classified with the schema.
    kept = {now: was for was in both.before.fields if (now := _new_key(both, was)) is not None}
    for path in sorted(both.before.fields.keys() - kept.values()):
        message = f"the clauses of {path} go with the field"
        yield Change(Diff.DESCRIBED, ("fields",), message, [path])
    for path in dict.fromkeys([*kept, *both.after.fields]):
        old_path = kept.get(path, path)
        old, new = both.before.fields.get(old_path, blank), both.after.fields.get(path, blank)
        if old == new:
            continue
        keys = ("fields", path)
        paths = list(dict.fromkeys([path, old_path]))
        if new.is_personal and not find(both.old.schema.parsed, old_path):
            yield Change(Diff.STRENGTHENED, keys, f"the new field {path} is pii", paths)
        yield from _constraint_changes(both, old_path, path, old, new)
        rule = Diff.LOOSENED if old.references else Diff.TIGHTENED
        yield from altered(rule, (*keys, "references"), old.references, new.references, *paths)
        yield from wording_change((*keys, "means"), old.means, new.means, *paths)
        if all(one.constraints() or one.references or one.embeds for one in (old, new)):
            yield from own_action_change(both, keys, old.action, new.action, *paths)
    yield from _privacy_changes(both)


def _new_key(both: Comparison, old_path: str) -> str | None:
    """Where `fields` speaks of that value now. A path may gain or lose its event type."""
    path = both.new_path(old_path)
    if path is None or path in both.after.fields:
        return path
    reached, schema = set(_moves(both, old_path).values()), both.new.schema.parsed
    respelled = (key for key in both.after.fields if key not in both.before.fields)
    return next((key for key in respelled if set(typed_paths(schema, key)) == reached), path)


def _moves(both: Comparison, old_path: str) -> dict[str, str]:
    """The path in each old event type that has it, and what the new schema calls that."""
    old = both.old.schema.parsed
    found = {was: both.new_path(was, exact=True) for was in typed_paths(old, old_path)}
    return {was: now for was, now in found.items() if now is not None and find(old, was)}


def _constraint_changes(
    both: Comparison, old_path: str, path: str, old: FieldSpec, new: FieldSpec
) -> Iterator[Change]:
    """Compared by what they let through, so `min: 1` for `greater_than: 0` loosens no integer."""
    paths = list(dict.fromkeys([path, old_path]))
    was, now = old.constraints(), new.constraints()
    moves = _moves(both, old_path)
    loosened = _unproved(old, both.new, moves.values(), new)
    tightened = _unproved(new, both.old, moves, old) if moves else list(now)
    for rule, keys in ((Diff.LOOSENED, loosened), (Diff.TIGHTENED, tightened)):
        for key in keys:
            message = constraint_moved(path, key, was.get(key), now.get(key))
            yield Change(rule, ("fields", path, key), message, paths)
    if was != now and not loosened and not tightened:
        message = f"the constraints of {path} are restated, to the same effect"
        yield Change(Diff.DESCRIBED, ("fields", path), message, paths)


def _unproved(
    claims: FieldSpec, contract: Contract, paths: Iterable[str], given: FieldSpec
) -> list[str]:
    found = []
    for path in paths:
        target = resolve(contract.schema.parsed, path)
        # With event types, another entry of `fields` may say the same of this value.
        others = (one for one in contract.clauses_at(path).values() if one.action != "warn")
        stated = [item for clause in (given, *others) for item in clause.constraints().items()]
        possible = Possible(target, stated)
        misfits = dict(constraint_misfits(target, claims))
        found += [
            key
            for key, value in claims.constraints().items()
            if key in misfits or not possible.proves(key, value)
        ]
    return list(dict.fromkeys(found))


def constraint_moved(path: str, key: str, old: Any, new: Any) -> str:
    if not isinstance(old, list) or not isinstance(new, list):
        return moved((f"{path}:{key}",), old, new)
    sides = {"gains": [v for v in new if v not in old], "loses": [v for v in old if v not in new]}
    moves = [f"{verb} {spelled(values)}" for verb, values in sides.items() if values]
    return f"{path}:{key} {' and '.join(moves)}"


def _privacy_changes(both: Comparison) -> Iterator[Change]:
    """By effect, on every path: marking one field covers its parts and its type's other uses."""
    old, new = both.old, both.new
    if not old.has_pii and not new.has_pii:
        return
    reported: dict[Diff, list[str]] = {Diff.PII: [], Diff.STRENGTHENED: []}
    for old_path in both.old_paths:
        path = both.new_path(old_path, exact=True)
        if path is None:
            continue
        for rule, key, message in _privacy_of(old, old_path, new, path):
            if not within(path, reported[rule]):
                reported[rule].append(path)
                yield Change(rule, ("fields", path, key), message, [path, old_path])


def _privacy_of(
    old: Contract, old_path: str, new: Contract, path: str
) -> Iterator[tuple[Diff, str, str]]:
    if old.is_pii(old_path) and not new.is_pii(path):
        yield Diff.PII, "pii", f"{path} is no longer pii, so its values can reach reports and logs"
    elif new.is_pii(path) and not old.is_pii(old_path):
        yield Diff.STRENGTHENED, "pii", f"{path} is now pii"
