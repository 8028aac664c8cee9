"""Changes under `headers` and `type_header`. Every consumer gets the headers."""

from collections.abc import Iterator

from enforcer.contract.headers.event_types import TypeHeaderValues
from enforcer.contract.model import ValueSpec, header_path
from enforcer.gate.changes.comparison import (
    Change,
    Comparison,
    altered,
    own_action_change,
    wording_change,
)
from enforcer.gate.changes.fields import constraint_moved
from enforcer.gate.header_facts import PossibleHeader
from enforcer.gate.rules import Diff
from enforcer.schema.events import event_types, type_steps


def header_changes(both: Comparison) -> Iterator[Change]:
    before, after = both.before.headers, both.after.headers
    for name in {**before, **after}:
        old, new = before.get(name, ValueSpec()), after.get(name, ValueSpec())
        keys, path = ("headers", name), header_path(name)
        yield from _constraint_changes(name, old, new)
        yield from wording_change((*keys, "means"), old.means, new.means)
        if old.constraints() and new.constraints():
            yield from own_action_change(both, keys, old.action, new.action)
        was_pii, is_pii = (one.is_personal for one in (old, new))
        if was_pii and not is_pii:
            message = f"{path} is no longer pii, so its values can reach reports and logs"
            yield Change(Diff.PII, (*keys, "pii"), message)
        elif is_pii and not was_pii:
            yield Change(Diff.STRENGTHENED, (*keys, "pii"), f"{path} is now pii")
    yield from _type_header_changes(both)


def _constraint_changes(name: str, old: ValueSpec, new: ValueSpec) -> Iterator[Change]:
    was, now = old.constraints(), new.constraints()
    for rule, claims, given in ((Diff.LOOSENED, was, now), (Diff.TIGHTENED, now, was)):
        possible = PossibleHeader(given.items())
        for key, value in claims.items():
            if not possible.proves(key, value):
                message = constraint_moved(header_path(name), key, was.get(key), now.get(key))
                yield Change(rule, ("headers", name, key), message)


def _type_header_changes(both: Comparison) -> Iterator[Change]:
    old, new, keys = both.old.type_header, both.new.type_header, ("type_header",)
    if old and new:
        yield from altered(Diff.WIRE, (*keys, "name"), old.name, new.name)
        yield from _value_changes(both, old, new)
    elif new:
        yield Change(Diff.TIGHTENED, keys, f"every record must name its type in {new.name}")
        if both.new.format.keyed_by_name and event_types(both.old.schema.parsed):
            message = (
                f"a record that fits several types is now judged only as the one in {new.name}, "
                "so consumers must go by that header"
            )
            yield Change(Diff.ACTION, keys, message)
    elif old:
        message = f"`type_header` is dropped, so {old.name} may be missing or name another type"
        yield Change(Diff.LOOSENED, keys, message)


def _value_changes(
    both: Comparison, old: TypeHeaderValues, new: TypeHeaderValues
) -> Iterator[Change]:
    keys, steps = ("type_header", "types"), type_steps(both.new.schema.parsed)
    successors = {was: now for _, was, now in both.type_pairs}
    for value, record in new.types.items():
        said, paths = f"{new.name}: {value}", [steps.get(record, "")]
        earlier = old.type_of(value.encode())
        if earlier is not None and successors.get(earlier) is not record:
            message = f"{said} now stands for {record.name}, and no longer for {earlier.name}"
            yield Change(Diff.WIRE, (*keys, value), message)
        elif earlier is None and record in successors.values():
            message = f"{said} is a new value for {record.name}, which its readers must know"
            yield Change(Diff.TYPE_ADDED, (*keys, value), message, paths)
        elif earlier is None:  # the new type has a finding of its own
            message = f"{said} stands for the new type {record.name}"
            yield Change(Diff.DESCRIBED, (*keys, value), message, paths, consumers=())
    for value in old.types:
        if new.type_of(value.encode()) is None:
            yield Change(Diff.TIGHTENED, keys, f"{old.name}: {value} is no longer accepted")
