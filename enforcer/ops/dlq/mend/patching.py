"""Applies `--set` to a record in its writer's own schema, so that all else stays as it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from enforcer.formats.base import Misfit
from enforcer.formats.loose import Editor, Location, Typed, is_undeclared, parts_of
from enforcer.ops.dlq.mend.assignment import Assignment, Unmendable
from enforcer.ops.dlq.mend.conversion import branch_for, result_of
from enforcer.rules.cel import Context
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of, item_type, untag
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.paths import Target
from enforcer.schema.resolution import pair_branch


class _Spot(NamedTuple):
    """One value that a path names."""

    location: Location
    wanted: Schema  # the contract's type for it
    field: Field | None
    value: Typed | None
    holder: Typed | None = None


class Patch:
    """For one record. `schema` is the contract's."""

    def __init__(self, editor: Editor, schema: Schema, written: Typed, context: Context) -> None:
        # The values that the contract lacks and that are gone, each with its holder's path.
        self.removed: dict[Location, str] = {}
        self._editor, self._written, self._context = editor, untag(*written), context
        self._schema = branch_for(schema, self._written[0], "") if event_types(schema) else schema

    def reaches(self, assignment: Assignment) -> bool:
        """Whether the writer's schema has a place for the value."""
        return all(spot.value is not None or assignment.key for spot in self._spots(assignment))

    def rename(self, assignment: Assignment) -> bool:
        """Where the field is absent, `this` is to be the value under its key in the wrong case.

        After a renaming, the record must be read anew.
        """
        renamed = False
        for spot in self._spots(assignment) if assignment.reads_this and not assignment.key else ():
            if spot.holder and spot.value and spot.value[1] is None:
                *above, name = spot.location
                if key := lookalike(spot.holder, str(name)):
                    self._editor.rename((*above, key), str(name))
                    renamed = True
        return renamed

    def apply(self, assignment: Assignment) -> None:
        for spot in self._spots(assignment):
            try:
                if assignment.key is None:
                    self._set(assignment, spot)
                else:
                    self._set_key(assignment, assignment.key, spot)
            except Misfit as misfit:
                reason = f"{assignment.path} does not fit {misfit.expected}; change it with --set"
                raise Unmendable(reason, assignment.path) from None

    def _set(self, assignment: Assignment, spot: _Spot) -> None:
        value = result_of(assignment, self._written, spot.value, spot.wanted, self._context)
        if value is None and spot.field is not None and spot.field.has_default:
            self._editor.remove(spot.location, spot.field)
        else:
            self._editor.put(spot.location, spot.wanted, value)

    def _set_key(self, assignment: Assignment, key: str, holder: _Spot) -> None:
        """The path ends in an undeclared property, or in one key of a map."""
        node, stored = untag(*holder.value) if holder.value else (None, None)
        if stored is None or not isinstance(node, Record | Map):
            return
        declared = {
            field.name
            for one in branches_of(holder.wanted)
            if isinstance(one, Record)
            for field in one.fields
        }
        found: dict[str | int, Typed | None] = {
            step: part
            for step, field, part in parts_of((node, stored))
            if step == key or (key == "*" and field and step not in declared)
            if field is None or is_undeclared(field) or part[1] is not None
        }
        if not found and key != "*" and not assignment.removes:
            if isinstance(node, Record):  # most likely a slip of the keyboard
                raise Unmendable(f"--set {assignment.path}: {assignment.unknown}")
            found[key] = None
        for step, part in found.items():
            wanted = assignment.type_at_key
            value = result_of(assignment, self._written, part, wanted, self._context)
            if value is None:
                self._editor.remove((*holder.location, step), None)
                if isinstance(node, Record):
                    self.removed[*holder.location, step] = assignment.place.path
            else:
                self._editor.put((*holder.location, step), wanted, value)

    def _spots(self, assignment: Assignment) -> Iterator[_Spot]:
        return _spots(_Spot((), self._schema, None, self._written), assignment.steps)


def lookalike(record: Typed, name: str) -> str | None:
    """The one undeclared key that differs from that name only by case."""
    found = [
        field.name
        for _, field, _ in parts_of(record)
        if field and is_undeclared(field) and field.name.casefold() == name.casefold()
    ]
    return found[0] if len(found) == 1 else None


def _spots(above: _Spot, steps: Sequence[Target]) -> Iterator[_Spot]:
    if not steps or above.value is None:
        yield above
        return
    node = untag(*above.value)[0]
    parts = {step: part for step, _, part in parts_of(above.value)}
    if not parts and not (isinstance(node, Record) and above.value[1] is not None):
        return
    alike = [one for one in branches_of(above.wanted) if type(one) is type(node)]
    holder = pair_branch(above.wanted, node) or next(iter(alike), None)
    if steps[0].stars and isinstance(holder, Array | Map):
        for step, part in parts.items():
            spot = _Spot((*above.location, step), item_type(holder), None, part)
            yield from _spots(spot, steps[1:])
    elif not steps[0].stars and isinstance(holder, Record):
        for field in (one for one in holder.fields if one in steps[0].fields):
            location = (*above.location, field.name)
            spot = _Spot(location, field.schema, field, parts.get(field.name), above.value)
            yield from _spots(spot, steps[1:])
