"""What a header's bytes are to each constraint.

A header has no schema. Its bytes are UTF-8 text, and a constraint that needs a number, a time or
a boolean reads that text as CloudEvents spells such a value.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from enforcer.contract.model import Constraints
from enforcer.engine.faults import Undecodable
from enforcer.engine.numbers import unscaled
from enforcer.schema.kinds import ANY_DECIMAL
from enforcer.schema.model import Logical, Primitive, Schema
from enforcer.text.rfc3339 import nanoseconds

# As in JSON. Consumers would disagree about a leading zero, which some take for octal.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,3})?")


class HeaderType(NamedTuple):
    name: str
    wanted: str  # as a violation words it
    node: Schema  # the type of a field with such values, whose constraints a header shares
    read: Callable[[str], Any]  # gives that field's raw value, or None for text that spells none
    redacted: bytes


def _number(text: str) -> int | None:
    try:
        return unscaled(Decimal(text)) if _NUMBER.fullmatch(text) else None
    except Undecodable:
        return None


TEXT = HeaderType("string", "text in UTF-8", Primitive("string"), str, b"[redacted]")
NUMBER = HeaderType(
    "number", "a number such as 42 or -1.5", Primitive("bytes", ANY_DECIMAL), _number, b"0"
)
BOOLEAN = HeaderType(
    "boolean", "true or false", Primitive("boolean"), {"true": True, "false": False}.get, b"false"
)
TIME = HeaderType(
    "timestamp",
    "a time such as 2026-01-31T12:00:00Z",
    Primitive("long", Logical("timestamp-nanos")),
    nanoseconds,
    b"1970-01-01T00:00:00Z",
)


def type_of_choice(choice: object) -> HeaderType:
    return TEXT if isinstance(choice, str) else BOOLEAN if isinstance(choice, bool) else NUMBER


def type_read_by(constraint: str, setting: Any) -> HeaderType:
    if constraint in ("min", "max", "greater_than", "less_than"):
        return NUMBER
    if constraint in ("in", "not_in"):
        return type_of_choice(setting[0])  # loading has checked that all are of one type
    return TIME if constraint in ("max_age", "max_future") else TEXT


def header_type(clause: Constraints) -> HeaderType:
    """What the header holds, as far as its constraints tell."""
    types = (type_read_by(*one) for one in clause.constraints().items())
    spelled = TIME if clause.format == "date-time" else TEXT
    return next((one for one in types if one is not TEXT), spelled)


def header_bytes(value: str | bytes | bool | int | float | Decimal) -> bytes:
    """The way back, for a value that a person gives for a header."""
    if isinstance(value, bytes):
        return value
    text = str(value).lower() if isinstance(value, bool) else str(value)
    try:
        return text.encode(errors="surrogateescape")  # the bytes of a file that were not UTF-8
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")
