"""Writes a time or a decimal in the types that `schema.spelled` reads."""

from decimal import Decimal
from typing import Any

from enforcer.schema.model import Record, Schema
from enforcer.schema.spelled import DAY_NANOS, spelled_kind
from enforcer.schema.varint import encode_long
from enforcer.text.times import iso_nanos


def spell(node: Schema, value: Any) -> Any:
    """Takes a number, or nanoseconds since 1970. Raises ValueError where it has no exact form."""
    kind = spelled_kind(node)
    if kind == "decimal":
        return _decimal(node, Decimal(repr(value) if isinstance(value, float) else value))
    try:
        text = iso_nanos(int(value))
    except OverflowError:
        raise ValueError("its year is out of range") from None
    if kind == "timestamp":
        return text
    if value % DAY_NANOS:
        raise ValueError("it has a time of day")
    return text.partition("T")[0] + "Z"


def _decimal(node: Schema, number: Decimal) -> Any:
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        raise ValueError("it is not finite")
    unscaled = int(Decimal((sign, digits, 0)))
    data = unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)
    if isinstance(node, Record):
        return {"scale": -exponent, "value": data}
    return encode_long(len(data)) + data + encode_long(-exponent)
