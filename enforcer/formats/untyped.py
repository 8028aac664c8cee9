"""JSON that no schema describes: a property without a type, or Protobuf's `Struct`."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from enforcer.engine.plan import Candidates
from enforcer.engine.tape import TOKEN_KINDS
from enforcer.schema.kinds import ANY_DECIMAL, branches_of, kind_of
from enforcer.schema.model import Array, Map, Primitive, Schema, Union

LEVELS = 4  # of arrays and objects; one that lies deeper is seen as its JSON text

NULL, BOOLEAN = Primitive("null"), Primitive("boolean")
NUMBER, TEXT = Primitive("bytes", ANY_DECIMAL), Primitive("string")
_DEEPEST = Primitive("string", native="deepest")

NUMBERS = {int, float, Decimal}
# Among a union's branches, the kinds that can stand for a value of each Python type.
_NUMBERS = ("decimal", "integer")
KINDS: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: _NUMBERS,
    float: _NUMBERS,
    Decimal: _NUMBERS,
    str: ("string", "enum", "timestamp"),
    list: ("array",),
    dict: ("record", "map"),
}


def _any(levels: int) -> Union:
    """The model allows a cycle only through a record, so this one ends."""
    if levels == 0:
        return Union((NULL, BOOLEAN, NUMBER, _DEEPEST))
    inner = _any(levels - 1)
    return Union((NULL, BOOLEAN, NUMBER, TEXT, Array(inner), Map(inner)))


ANY = _any(LEVELS)


def is_deepest(node: Schema) -> bool:
    """Whether it is the text that also stands for an array or an object."""
    return bool(node.native == _DEEPEST.native)


def candidates(union: Schema) -> Candidates:
    """For a union of untyped JSON, in which a value's own type picks the branch."""
    return {TOKEN_KINDS[held]: [(None, branch_holding(union, held))] for held in KINDS}


def branch_holding(union: Schema, held: type) -> int:
    kinds = [kind_of(branch) for branch in branches_of(union)]
    return next((i for i, kind in enumerate(kinds) if kind in KINDS[held]), len(kinds) - 1)


def converter(node: Schema) -> Callable[[Any], Any] | None:
    return _text if is_deepest(node) else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=float)
