"""Whether a field's default, as written in JSON, is a value of the field's type."""

from typing import Any

from enforcer.schema.model import Array, Enum, Fixed, Map, Record, Schema, Union

MAX_STEPS = 500_000

_MAX_DEPTH = 100
_NON_FINITE = ("NaN", "Infinity", "-Infinity")


class DefaultChecker:
    """Checks one schema's defaults within one budget, past which none fits.

    Nested unions of similar records would otherwise take exponential time, and many defaults
    of one wide record quadratic time.
    """

    def __init__(self) -> None:
        self._steps = 0

    @property
    def exhausted(self) -> bool:
        return self._steps > MAX_STEPS

    def fits(self, node: Schema, value: Any, depth: int = 0) -> bool:
        self._steps += 1
        depth += 1
        if self.exhausted or depth > _MAX_DEPTH:
            return False
        if isinstance(node, Union):
            # Since Avro 1.12, the default may be of any branch.
            return any(self.fits(branch, value, depth) for branch in node.branches)
        if isinstance(node, Record):
            return isinstance(value, dict) and all(
                (field.name in value or field.has_default)
                and self.fits(field.schema, value.get(field.name, field.default), depth)
                for field in node.fields
            )
        if isinstance(node, Array):
            return isinstance(value, list) and all(self.fits(node.items, v, depth) for v in value)
        if isinstance(node, Map):
            return isinstance(value, dict) and all(
                self.fits(node.values, v, depth) for v in value.values()
            )
        self._steps += len(value) // 16 if isinstance(value, str) else 0
        if isinstance(node, Enum):
            self._steps += len(node.symbols) // 16
            return value in node.symbols
        if isinstance(node, Fixed):
            return _is_bytes(value) and len(value) == node.size
        return _fits_primitive(node.type, value)


def _is_bytes(value: Any) -> bool:
    return isinstance(value, str) and max(value, default="") <= "\xff"


def _fits_primitive(name: str, value: Any) -> bool:
    if name in ("int", "long"):
        limit = 2**31 if name == "int" else 2**63
        return type(value) is int and -limit <= value < limit
    if name in ("float", "double"):
        return type(value) is float or value in _NON_FINITE or _is_float_sized_int(value)
    if name == "bytes":
        return _is_bytes(value)
    return type(value) is {"null": type(None), "boolean": bool, "string": str}[name]


def _is_float_sized_int(value: Any) -> bool:
    return type(value) is int and value.bit_length() < 1024
