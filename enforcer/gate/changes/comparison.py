"""Two versions of a contract, and the ways in which a clause can move between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.model import Action, ContractSpec
from enforcer.contract.policy import Policy
from enforcer.contract.problems import Keys, dotted
from enforcer.contract.values import format_percent
from enforcer.gate.possible import spelled
from enforcer.gate.rules import Diff
from enforcer.schema.events import type_steps
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import (
    Target,
    find,
    join,
    overlaps,
    split_type,
    steps_of,
    typed_paths,
    walk,
)
from enforcer.schema.resolution import namesake


@dataclass(frozen=True)
class Change:
    rule: Diff
    keys: Keys  # in the new contract; ("schema",) means the schema's own file, at `path`
    message: str
    paths: Sequence[str] = ()  # the fields concerned; none means the whole record
    consumers: Sequence[str] | None = None  # where they aren't those who read `paths`
    mend: str | None = None  # of a breaking change: how to get the same safely
    is_final: bool = False  # true of a change to a schema that even a draft may not correct


@dataclass(frozen=True)
class Comparison:
    old: Contract
    new: Contract
    policy: Policy
    today: date

    @property
    def before(self) -> ContractSpec:
        return self.old.spec

    @property
    def after(self) -> ContractSpec:
        return self.new.spec

    def affected(self, change: Change) -> tuple[str, ...]:
        """Consumers of the old version, also if this very change shortens their `reads`."""
        if change.consumers is not None:
            return tuple(sorted(change.consumers))
        return tuple(sorted({name for path in change.paths or [""] for name in self.readers(path)}))

    def readers(self, path: str) -> set[str]:
        """Leaves out a consumer that joins in this change, or completes its leaving."""
        old, new = self.before.consumers, self.after.consumers
        named = {*self.old.read_by(path), *self.new.read_by(path)} & old.keys()
        return {name for name in named if name in new or not old[name].leaving}

    @cached_property
    def old_targets(self) -> list[Target]:
        return list(walk(self.old.schema.parsed))

    @cached_property
    def old_paths(self) -> list[str]:
        """With those that `fields` names in a recursive type, where the walk doesn't go."""
        schema, named = self.old.schema.parsed, (*self.before.fields, *self.after.fields)
        walked = [target.path for target in self.old_targets]
        typed = [path for written in named for path in typed_paths(schema, written)]
        return [path for path in dict.fromkeys([*walked, *typed]) if find(schema, path)]

    @cached_property
    def type_pairs(self) -> list[tuple[str, Schema, Schema]]:
        """Each event type that both versions have: its old step, the old type and the new.

        Where neither has event types, that is the two schemas.
        """
        old, new = self.old.schema.parsed, self.new.schema.parsed
        if not isinstance(old, Record) and not type_steps(old):
            return [("", old, new)]
        if not type_steps(new) and not (type_steps(old) and isinstance(new, Record)):
            return [("", old, new)]
        steps = type_steps(old) or {one: "" for one in [old] if isinstance(one, Record)}
        return [(step, one, kin) for one, step in steps.items() if (kin := namesake(new, one, old))]

    def new_path(self, old_path: str, *, exact: bool = False) -> str | None:
        """What the new schema calls that value, following aliases. None if it is removed.

        Where only the new schema has event types, an `exact` path starts with the old one's.
        """
        new = self.new.schema.parsed
        record, rest = split_type(self.old.schema.parsed, old_path)
        if record is None and (type_steps(self.old.schema.parsed) or not type_steps(new)):
            return _followed(new, old_path)
        kin = next((now for _, was, now in self.type_pairs if record in (None, was)), None)
        if kin is None or (path := _followed(kin, rest)) is None:
            return None
        step = type_steps(new).get(kin, "") if isinstance(kin, Record) else ""
        return join(step if record or exact else "", path)


def _followed(schema: Schema, old_path: str) -> str | None:
    path = ""
    for step in steps_of(old_path):
        parent = find(schema, path)
        records = [n for n in parent.nodes if isinstance(n, Record)] if parent else []
        aliased = [f.name for record in records for f in record.fields if step in f.aliases]
        candidates = (join(path, name) for name in (step, *aliased))
        if (found := next((c for c in candidates if find(schema, c)), None)) is None:
            return None
        path = found
    return path


def within(path: str, ancestors: Iterable[str]) -> bool:
    return any(len(other) <= len(path) and overlaps(path, other) for other in ancestors)


def moved(keys: Keys, old: Any, new: Any) -> str:
    if old is None or new is None:
        return f"{dotted(keys)} ({_shown(new if old is None else old)}) is " + (
            "added" if old is None else "dropped"
        )
    return f"{dotted(keys)} changes from {_shown(old)} to {_shown(new)}"


def _shown(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) and " " in value else spelled(value)


def altered(rule: Diff, keys: Keys, old: Any, new: Any, *paths: str) -> Iterator[Change]:
    if old != new:
        yield Change(rule, keys, moved(keys, old, new), paths)


def limit_change(
    rules: tuple[Diff, Diff],
    keys: Keys,
    old: Any,
    new: Any,
    *paths: str,
    strongest: Any = min,
    percent: bool = False,
) -> Iterator[Change]:
    """`rules` are for a weaker and a stronger limit. No limit is the weakest of all."""
    if old != new:
        weaker = new is None or (old is not None and strongest(old, new) == old)
        if percent:
            old, new = (format_percent(v) if isinstance(v, Decimal) else v for v in (old, new))
        yield Change(rules[0] if weaker else rules[1], keys, moved(keys, old, new), paths)


def wording_change(keys: Keys, old: str | None, new: str | None, *paths: str) -> Iterator[Change]:
    """For `means` and `grain`. Wrapping a text anew doesn't reword it."""
    if old is None or (new is not None and old.split() == new.split()):
        return altered(Diff.DESCRIBED, keys, old, new, *paths)
    return altered(Diff.MEANING, keys, old, new, *paths)


def action_change(keys: Keys, old: Action, new: Action, *paths: str) -> Iterator[Change]:
    if new == "warn":
        return altered(Diff.ACTION, keys, old, new, *paths)
    return altered(Diff.HALT_SOFTENED if old == "halt" else Diff.TIGHTENED, keys, old, new, *paths)


def own_action_change(
    both: Comparison, keys: Keys, old: Action | None, new: Action | None, *paths: str
) -> Iterator[Change]:
    """For a field's or a rule's `action`, which falls back on `on_violation`."""
    if old != new:
        was, now = old or both.before.on_violation, new or both.after.on_violation
        yield from action_change((*keys, "action"), was, now, *paths)
