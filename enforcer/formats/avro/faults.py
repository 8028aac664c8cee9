"""Puts the Avro reader's refusals into words."""

from decimal import Decimal
from typing import NamedTuple

from enforcer.engine.avro import LIMITS
from enforcer.engine.faults import MAX_SHOWN, Fault, quoted

MALFORMED = "avro.malformed"
LOGICAL_TYPE = "avro.logical_type"
LIMIT = "avro.limit"
TRAILING = "avro.trailing_bytes"


class _Wording(NamedTuple):
    rule: str
    expected: str
    observed: str  # safe to show for any record
    in_detail: str = ""  # takes the scanner's number, which is made of the record's bytes


FAULTS = {
    "truncated": _Wording(MALFORMED, "a complete value", "the end of the record"),
    "long": _Wording(MALFORMED, "a number of at most 64 bits", "a longer one"),
    "int": _Wording(MALFORMED, "an int of at most 32 bits, in 5 bytes", "a longer one", "{}"),
    "boolean": _Wording(MALFORMED, "a boolean byte, 0 or 1", "another byte", "{}"),
    "length": _Wording(MALFORMED, "a length within the record", "another length", "length {}"),
    "count": _Wording(MALFORMED, "an item count within the record", "more items", "{} items"),
    "block": _Wording(MALFORMED, "a block size equal to its items'", "another size", "size {}"),
    "branch": _Wording(MALFORMED, "the index of a union's branch", "another index", "index {}"),
    "symbol": _Wording(MALFORMED, "the index of an enum's symbol", "another index", "index {}"),
    "utf8": _Wording(MALFORMED, "UTF-8 text", "other bytes"),
    "uuid": _Wording(LOGICAL_TYPE, "a UUID", "other text", "{value}"),
    "time": _Wording(LOGICAL_TYPE, "a time of day", "a value outside the day", "{}"),
    "empty_decimal": _Wording(LOGICAL_TYPE, "a decimal of at least one byte", "no bytes"),
    "precision": _Wording(LOGICAL_TYPE, "a decimal of at most {} digits", "more digits", "{value}"),
    "trailing": _Wording(TRAILING, "the end of the record", "{} more bytes"),
    "depth": _Wording(LIMIT, f"at most {LIMITS['depth']} levels of nesting", "more"),
    "items": _Wording(LIMIT, f"at most {LIMITS['items']:,} items in a record", "more"),
    "empty_items": _Wording(
        LIMIT, f"at most {LIMITS['empty_items']:,} items that take no bytes", "more"
    ),
    "decimal_bytes": _Wording(
        LIMIT, f"a decimal of at most {LIMITS['decimal_bytes']} bytes", "{} bytes"
    ),
}


def fault_for(reason: str, number: int, value: str | Decimal = "") -> Fault:
    shown = quoted(value) if isinstance(value, str) else f"{value:f}"[:MAX_SHOWN]
    rule, *texts = FAULTS[reason]
    expected, observed, detail = (text.format(number, value=shown) for text in texts)
    return Fault(rule.removeprefix("avro."), expected, observed, detail, number)
