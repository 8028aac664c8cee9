"""Avro's logical types. The specification has readers ignore one that is unknown or invalid.

That is easy to do by mistake and hard to see, so a node keeps the reason in `ignored`.
"""

import math
from typing import Any, TypeVar

from enforcer.schema.kinds import branches_of, is_null
from enforcer.schema.model import Field, Fixed, Logical, Primitive

Base = TypeVar("Base", Primitive, Fixed)

_BASES = {
    "date": "int",
    "time-millis": "int",
    "time-micros": "long",
    "timestamp-millis": "long",
    "timestamp-micros": "long",
    "timestamp-nanos": "long",
    "local-timestamp-millis": "long",
    "local-timestamp-micros": "long",
    "local-timestamp-nanos": "long",
    "uuid": "string",
    "big-decimal": "bytes",
}
_FIXED_SIZES = {"uuid": 16, "duration": 12}


def annotate(node: Base, document: dict[str, Any]) -> Base:
    name = document.get("logicalType")
    if not isinstance(name, str):
        return node
    if name == "decimal":
        why = _decimal_fault(node, document)
    elif name in _BASES or name in _FIXED_SIZES:
        why = _base_fault(node, name)
    else:
        # Any other name may be the user's own, unless it is a standard one spelled otherwise.
        meant = name.lower().replace("_", "-")
        if meant == "decimal" or meant in _BASES or meant in _FIXED_SIZES:
            node.ignored = f"its logicalType is ignored, because Avro spells it {meant}"
        return node
    if why:
        node.ignored = f"its logicalType {name} is ignored, because {why}"
    elif name == "decimal":
        node.logical = Logical(name, document["precision"], document.get("scale", 0))
    else:
        node.logical = Logical(name)
    return node


def note_misplaced(field: Field, document: dict[str, Any]) -> None:
    """Beside a field's `type`, a `logicalType` annotates the field, and no reader looks there."""
    name = document.get("logicalType")
    if not isinstance(name, str) or not (name == "decimal" or name in _BASES):
        return
    for node in branches_of(field.schema):
        if isinstance(node, Primitive) and not node.logical and not is_null(node):
            spelling = f'{{"type": "{node.type}", "logicalType": "{name}"}}'
            node.ignored = (
                f"its logicalType is ignored, because it belongs inside `type`: {spelling}"
            )


def _base_fault(node: Primitive | Fixed, name: str) -> str | None:
    if isinstance(node, Fixed) and _FIXED_SIZES.get(name) == node.size:
        return None
    if isinstance(node, Primitive) and _BASES.get(name) == node.type:
        return None
    size = _FIXED_SIZES.get(name)
    bases = [_BASES.get(name), f"a fixed of {size} bytes" if size else None]
    return f"it needs {' or '.join(filter(None, bases))}"


def _decimal_fault(node: Primitive | Fixed, document: dict[str, Any]) -> str | None:
    if isinstance(node, Primitive) and node.type != "bytes":
        return "it needs bytes or fixed"
    precision, scale = document.get("precision"), document.get("scale", 0)
    if type(precision) is not int or not 0 < precision < 2**31:
        return "its precision must be a whole number from 1, without quotes"
    if type(scale) is not int or not 0 <= scale < 2**31:
        return "its scale must be a whole number from 0, without quotes"
    if scale > precision:
        return f"its scale, {scale}, is above its precision, {precision}"
    if isinstance(node, Fixed):
        most = math.floor((8 * node.size - 1) * math.log10(2))
        if precision > most:
            return f"{node.size} bytes hold {max(most, 0)} digits, and its precision is {precision}"
    return None
