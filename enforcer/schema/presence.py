"""Protobuf's implicit presence: a field that is never null, and is unset when it is its zero.

That is a proto3 scalar without `optional`, a repeated field and a map. `required`, `has()` and
`null_rate` all ask here, so that they agree.
"""

import math
from typing import Any

from enforcer.schema.kinds import kind_of
from enforcer.schema.model import Enum, Schema
from enforcer.schema.paths import Target

_ZEROS = {"string": "", "boolean": False, "integer": 0, "float": 0}


def zero_is_unset(target: Target) -> bool:
    """An item of a collection is always set, whatever its value."""
    fields = () if target.stars else target.fields
    return any(field.implicit_presence for field in fields)


def zero_value(node: Schema) -> Any:
    """As a contract spells it. None for bytes and collections, whose zero is to be empty."""
    return node.symbols[0] if isinstance(node, Enum) else _ZEROS.get(kind_of(node))


def is_set(zero: Any, value: Any) -> bool:
    """`zero` is the type's `zero_value`. Protobuf writes -0.0, so that counts as set."""
    if not value:
        return type(value) is float and math.copysign(1, value) < 0
    return bool(value != zero)
