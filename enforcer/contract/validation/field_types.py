"""Whether a constraint or a mask can apply to a value of the field's type."""

from collections.abc import Iterator
from decimal import Decimal

from enforcer.contract.model import Constraints, Mask
from enforcer.contract.values import shown
from enforcer.formats.masks import fits
from enforcer.schema.kinds import NUMBERS, Kind, kind_of
from enforcer.schema.model import Enum, Schema
from enforcer.schema.paths import Target
from enforcer.schema.spelled import meant_kind
from enforcer.text.spelling import suggestion

LISTABLE: frozenset[Kind] = NUMBERS | {"string", "enum", "boolean"}
MOMENTS: frozenset[Kind] = frozenset({"timestamp", "date"})

_NEEDS: dict[str, tuple[frozenset[Kind], str]] = {
    **dict.fromkeys(("min", "max", "greater_than", "less_than"), (NUMBERS, "a number")),
    **dict.fromkeys(("in", "not_in"), (LISTABLE, "a string, enum, number or boolean")),
    **dict.fromkeys(("pattern", "format"), (frozenset({"string"}), "a string")),
    **dict.fromkeys(
        ("min_length", "max_length"),
        (frozenset({"string", "bytes", "array", "map"}), "a string, bytes, an array or a map"),
    ),
    **dict.fromkeys(("max_age", "max_future"), (MOMENTS, "a timestamp or a date")),
}


def is_all(target: Target, kinds: frozenset[Kind]) -> bool:
    """Every branch must fit: a producer could otherwise dodge a check by choosing another."""
    return bool(target.nodes) and all(kind_of(node) in kinds for node in target.nodes)


def means_all(target: Target, kinds: frozenset[Kind]) -> bool:
    """Like `is_all`, and also takes a time or a decimal that is spelled in another type."""
    return is_all(target, kinds) or (
        bool(target.nodes) and all(meant_kind(node) in kinds for node in target.nodes)
    )


def constraint_misfits(target: Target, clause: Constraints) -> Iterator[tuple[str, str]]:
    """Yields a constraint's key, and why it doesn't fit."""
    for key, value in clause.constraints().items():
        if key == "required":
            continue
        kinds, wanted = _NEEDS[key]
        if not means_all(target, kinds):
            yield (
                key,
                f"needs {wanted}, but {target.path} is {target.describe()}{_way(target, key)}",
            )
        elif key in ("in", "not_in"):
            yield from ((key, why) for item in value if (why := value_misfit(target, item)))


def _way(target: Target, key: str) -> str:
    if target.ignored:
        return f"; {target.ignored}"
    kinds = {meant_kind(node) for node in target.nodes}
    if len(kinds) != 1:
        return "; use a rule for a union of several types" if kinds else ""
    if key in ("min", "max") and kinds <= _NEEDS["min_length"][0]:
        return f"; did you mean {key}_length?"
    if kinds <= {"array", "map"}:
        return f"; its items are {target.path}.*"
    return "; use max_age, max_future or a rule" if kinds <= MOMENTS else ""


def value_misfit(target: Target, value: str | bool | int | Decimal) -> str | None:
    """Why the field could never hold this value."""
    if any(_can_hold(node, value) for node in target.nodes):
        return None
    symbols = [symbol for node in target.nodes if isinstance(node, Enum) for symbol in node.symbols]
    if symbols and isinstance(value, str):
        return f"{shown(value)} is not a symbol of {target.describe()}{suggestion(value, symbols)}"
    textual = is_all(target, frozenset({"string", "enum"}))
    hint = "; put it in quotes" if textual else ""
    return f"{target.path} is {target.describe()}, and can never be {shown(value)}{hint}"


def _can_hold(node: Schema, value: str | bool | int | Decimal) -> bool:
    kind = kind_of(node)
    if isinstance(value, bool):
        return kind == "boolean"
    if isinstance(value, str):
        return value in node.symbols if isinstance(node, Enum) else kind == "string"
    return value == int(value) if kind == "integer" else meant_kind(node) in NUMBERS


def mask_misfit(target: Target, mask: Mask) -> str | None:
    """A masked record must stay valid under its writer schema."""
    if mask == "remove":
        if target.nullable:
            return None
        return f"remove writes null, but {target.path} is {target.describe()} and never null"
    if target.nodes and all(fits(mask, node) for node in target.nodes):
        return None
    ways = ["redact"] * all(fits("redact", n) for n in target.nodes) + ["remove"] * target.nullable
    way = f"use {' or '.join(ways)}" if ways else "only remove fits, once the field is nullable"
    writes = "plain text" if mask == "hash" else "one plain value"
    return f"{mask} writes {writes}, but {target.path} is {target.describe()}; {way}"
