"""Constraints that every sampled value keeps, and that are likely to be meant."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from enforcer.contract.validation.field_types import is_all
from enforcer.gate.draft.names import words
from enforcer.rules.formats import FORMATS
from enforcer.schema.kinds import NUMBERS, logical_of
from enforcer.schema.paths import Target, steps_of
from enforcer.schema.presence import zero_is_unset, zero_value

MIN_VALUES = 20
MAX_CHOICES = 12

_FORMATS = ("email", "uuid", "ipv4", "ipv6", "date", "date-time", "uri")
_CATEGORIES = frozenset(
    {
        *("status", "state", "type", "kind", "category", "currency", "country", "channel"),
        *("level", "method", "unit", "region", "locale", "language", "op", "event", "platform"),
    }
)
_TOKEN = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,31}")


def values_at(records: Sequence[Any], path: str) -> list[Any]:
    """With nulls, which an absent property is too, but without those under a null ancestor."""
    values = list(records)
    for step in steps_of(path):
        if step == "*":
            inner = (value.values() if isinstance(value, dict) else value for value in values)
            values = [item for items in inner if _is_collection(items) for item in items]
        else:
            values = [value.get(step) for value in values if isinstance(value, dict)]
    return values


def _is_collection(value: Any) -> bool:
    return isinstance(value, list | type({}.values()))


def suggest(target: Target, values: Sequence[Any], *, private: bool) -> dict[str, Any]:
    """Nothing suggested for a `private` field says more of its values than their format."""
    present = [value for value in values if value is not None]
    if len(present) < MIN_VALUES:
        return {}
    found: dict[str, Any] = {}
    if target.nullable and len(present) == len(values):
        found["required"] = True
    # An enum's zero usually means "unspecified". A number's or a boolean's is a real value, and
    # text and arrays get `min_length` below.
    elif zero_is_unset(target) and is_all(target, frozenset({"enum"})) and not private:
        found |= {} if zero_value(target.nodes[0]) in present else {"required": True}
    if is_all(target, frozenset({"string"})) and not any(map(logical_of, target.nodes)):
        # Under a union, `*` also reaches the members of a branch that is a record.
        texts = Counter(value for value in present if isinstance(value, str))
        found |= _of_text(target, texts, private) if texts.total() >= MIN_VALUES else {}
    elif private:
        return found
    elif is_all(target, NUMBERS):
        if all(isinstance(value, int | float | Decimal) and value >= 0 for value in present):
            found["min"] = 0
    elif is_all(target, frozenset({"array"})) and all(present):
        found["min_length"] = 1
    return found


def _of_text(target: Target, counts: Counter[str], private: bool) -> dict[str, Any]:
    # "a:b" is a URI too, but whoever writes it seldom means one.
    formats = [name for name in _FORMATS if name != "uri" or all("://" in t for t in counts)]
    if name := next((name for name in formats if all(map(FORMATS[name].holds, counts))), None):
        return {"format": name}
    # Values are copied only where the field's name says that they are a vocabulary, since
    # a short list of users or surnames looks the same.
    is_category = bool(target.fields) and not _CATEGORIES.isdisjoint(
        words(target.fields[0].name)[-2:]
    )
    few = 1 < len(counts) <= MAX_CHOICES and min(counts.values()) > 1
    if is_category and few and not private and all(map(_TOKEN.fullmatch, counts)):
        return {"in": sorted(counts)}
    return {"min_length": 1} if "" not in counts else {}
