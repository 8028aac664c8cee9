"""A decoded record as values that `Format.encode` takes for another schema.

Values are carried over by what they mean, so a decimal is rescaled and a time changes its unit.
Nothing is rounded or guessed: what has no exact equal is `Unmendable`.
"""

from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

from enforcer.formats.loose import Typed, is_raw, is_undeclared
from enforcer.ops.dlq.mend.assignment import Assignment, Unfitting, Unmendable
from enforcer.ops.dlq.mend.spelling import spell
from enforcer.rules.cel import Context, EvaluationError
from enforcer.rules.cel.stored import converter, type_of
from enforcer.rules.cel.values import NUMBERS, Duration, Kind, Timestamp, kind_of
from enforcer.rules.values import to_single
from enforcer.schema import kinds
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of, describe, is_null, item_type, tick_nanos, untag
from enforcer.schema.model import Array, Field, Map, Named, Primitive, Record, Schema
from enforcer.schema.paths import Target, join, overlaps
from enforcer.schema.resolution import pair_branch, pair_fields
from enforcer.schema.spelled import spelled_kind

# The assignments at or below a value, each with the steps that are left to its path.
_Ahead: TypeAlias = list[tuple[Assignment, Sequence[Target]]]


class Conversion:
    """For one record."""

    def __init__(self, assignments: Sequence[Assignment], written: Typed, context: Context) -> None:
        self.left_out: set[str] = set()  # the writer's fields that the new schema lacks
        self._assignments = assignments
        self._written, self._context = written, context
        self._root = untag(*written)

    def to(self, schema: Schema, edited: Typed | None = None) -> Any:
        """`edited` is converted in the record's place. Expressions still read the record."""
        ahead: _Ahead = [(one, one.steps) for one in self._assignments]
        return self._value(schema, edited or self._written, "", ahead)

    def _value(self, schema: Schema, source: Typed | None, path: str, ahead: _Ahead) -> Any:
        for assignment, steps in ahead:
            if not steps:
                return result_of(assignment, self._root, source, schema, self._context)
        node, stored = untag(*source) if source else (None, None)
        if node is None or stored is None:
            if not _is_nullable(schema):
                raise Unmendable(f"{path} is null; give it a value with --set", path)
            return None
        if is_raw(node):
            raise Unmendable(f"{path} can't be read as {describe(schema)}; --set it", path)
        branch = branch_for(schema, node, path)
        if isinstance(branch, Record) and isinstance(node, Record):
            value = self._record(branch, node, stored, path, ahead)
        elif isinstance(branch, Array | Map) and isinstance(node, Array | Map):
            below = [(one, steps[1:]) for one, steps in ahead if steps[0].stars]
            inner, written, here = item_type(branch), item_type(node), join(path, "*")
            if isinstance(branch, Array):
                value = [self._value(inner, (written, item), here, below) for item in stored]
            else:
                value = {
                    k: self._value(inner, (written, v), here, below) for k, v in stored.items()
                }
        else:
            value = _scalar(branch, node, stored, path)
        return _tagged(schema, branch, value)

    def _record(
        self, record: Record, written: Record, stored: Any, path: str, ahead: _Ahead
    ) -> Any:
        pairs = pair_fields(record, written)
        value: dict[str, Any] = {}
        unfilled: list[Field] = []
        for field, origin in pairs.items():
            below = [(one, steps[1:]) for one, steps in ahead if _leads_to(steps[0], field)]
            if origin is not None and is_undeclared(origin) and not below:
                continue  # the format carries it over as it is
            if origin is None and all(steps for _, steps in below):
                unfilled.append(field)
            else:
                source = (origin.schema, stored.get(origin.name)) if origin else None
                value[field.name] = self._value(field.schema, source, join(path, field.name), below)
        taken = set(pairs.values())
        read = [each for one in self._assignments for each in one.reads]
        for field in written.fields:
            name = join(path, field.name)
            if field in taken or is_undeclared(field) or stored.get(field.name) is None:
                continue
            if any(overlaps(name, each) for each in read):
                continue
            # A default in place of a renamed field's value would be a wrong record that passes.
            for lacking in unfilled:
                if type_of(lacking.schema).may_be(*_akin(field.schema)):
                    setting = f"{join(path, lacking.name)}={name}"
                    raise Unmendable(
                        f"{name} may be renamed: if so, --set '{setting}', and if not, "
                        f"set {lacking.name} to a constant",
                        join(path, lacking.name),
                    )
            self.left_out.add(name)
        return value


def result_of(
    assignment: Assignment, record: Typed, this: Typed | None, wanted: Schema, context: Context
) -> Any:
    """The expression's value for one place in the record, as `Format.encode` takes it."""
    try:
        result = assignment.evaluate(*record, this, wanted, context)
    except EvaluationError as error:
        raise Unmendable(f"--set {assignment.path}: {error}", assignment.path) from None
    except Unfitting:
        # `this + 'Z'` is for the times that lack an offset, and leaves the others as they are.
        if this is None or not _is_time(this[0]) or not assignment.is_for_text(record[0], wanted):
            raise
        result = None if this[1] is None else Timestamp(untag(*this)[1])
    if result is None and assignment.key is None and not _is_nullable(wanted):
        raise Unmendable(f"--set {assignment.path} gives null", assignment.path)
    if isinstance(result, str) and assignment.spells_times and _is_time(wanted):
        return result
    return _from_cel(wanted, result, assignment.path)


def _is_time(schema: Schema) -> bool:
    """Whether JSON has it as text. Connect's times are numbers, and bear the name of their unit."""
    return any(
        isinstance(one, Primitive) and kinds.kind_of(one) == "timestamp" and not one.connect_name
        for one in branches_of(schema)
    )


def _is_nullable(schema: Schema) -> bool:
    return any(map(is_null, branches_of(schema)))


def _leads_to(step: Target, field: Field) -> bool:
    return not step.stars and field in step.fields


def _akin(schema: Schema) -> list[Kind]:
    found = [option.kind for option in type_of(schema).alternatives]
    return [*found, *NUMBERS] if set(found) & set(NUMBERS) else found


@lru_cache(maxsize=4096)  # it is asked for every field of every letter
def branch_for(schema: Schema, written: Schema, path: str) -> Schema:
    """The branch that a reader would take, or else the only one for that sort of value."""
    alike: list[Schema]
    if isinstance(written, Record | Array | Map) and not spelled_kind(written):
        alike = [one for one in branches_of(schema) if type(one) is type(written)]
    else:
        alike = [one for one in branches_of(schema) if type_of(one).kind in _akin(written)]
    paired = pair_branch(schema, written)
    if paired is not None and paired in alike:
        return paired
    if len(alike) == 1 and not event_types(schema):
        return alike[0]
    reason = f"{path or 'the record'} is {describe(written)}, not {describe(schema)}"
    raise Unmendable(reason + "; convert it with --set" * bool(path), path or None)


def _scalar(node: Schema, written: Schema, stored: Any, path: str) -> Any:
    # The encoder takes a decimal by its value, and everything else as it is stored.
    if describe(node) == describe(written) and kinds.kind_of(node) != "decimal":
        return stored
    try:
        convert = converter(written)
        value = convert(stored) if convert else stored
    except EvaluationError as error:
        raise Unmendable(f"{path}: {error}", path) from None
    if isinstance(node, Primitive) and node.type in ("float", "double") and value == value:
        real = float(value) if node.type == "double" else to_single(float(value))
        if real != value and Decimal(repr(real)) != value:
            reason = f"{path} would be rounded as {describe(node)}; convert it with --set"
            raise Unmendable(reason, path)
    return _exact(node, value, path)


def _from_cel(schema: Schema, value: Any, path: str) -> Any:
    if value is None:
        return None
    kind = kind_of(value)
    wanted = (
        (kind, *NUMBERS)
        if kind in NUMBERS
        else (kind, Kind.RECORD)
        if kind is Kind.MAP
        else (kind,)
    )
    options = [one for each in wanted for one in branches_of(schema) if type_of(one).kind is each]
    if not options:
        raise Unmendable(f"--set {path} gives {kind.value}, not {describe(schema)}", path)
    records = [one for one in options if isinstance(one, Record) and kind is Kind.MAP]
    fitting = (one for one in records if value.keys() <= {field.name for field in one.fields})
    branch = next(fitting, options[0])
    if isinstance(branch, Record) and kind is Kind.MAP:
        fields = {field.name: field.schema for field in branch.fields}
        if not value.keys() <= fields.keys():
            raise Unmendable(f"--set {path} gives a field that {describe(branch)} lacks")
        value = {name: _from_cel(fields[name], v, join(path, name)) for name, v in value.items()}
    elif isinstance(branch, Array):
        value = [_from_cel(branch.items, item, join(path, "*")) for item in value]
    elif isinstance(branch, Map):
        value = {key: _from_cel(branch.values, v, join(path, "*")) for key, v in value.items()}
    else:
        value = _exact(branch, value, path)
    return _tagged(schema, branch, value)


def _exact(node: Schema, value: Any, path: str) -> Any:
    if spelled_kind(node):
        try:
            return spell(node, value)
        except ValueError as error:
            raise Unmendable(f"{path} can't be {describe(node)}: {error}", path) from None
    if isinstance(value, Timestamp | Duration):
        ticks, rest = divmod(int(value), tick_nanos(node) or 1)
        if rest:
            reason = f"{path} would be rounded as {describe(node)}; round it with --set"
            raise Unmendable(reason, path)
        return ticks
    if kinds.kind_of(node) == "integer" and isinstance(value, float | Decimal):
        number = Decimal(value)
        if not number.is_finite() or number != number.to_integral_value():
            raise Unmendable(f"{path} has a fraction; cut it off with --set and int(...)", path)
        return int(number)
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _tagged(schema: Schema, branch: Schema, value: Any) -> Any:
    """Names the branch where the value alone might fit another."""
    if sum(not is_null(one) for one in branches_of(schema)) < 2:
        return value
    if isinstance(branch, Named):
        return branch.full_name, value
    return branch.type if isinstance(branch, Primitive) else kinds.kind_of(branch), value
