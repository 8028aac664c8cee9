"""A first JSON Schema for records that have none: from their values.

No value is copied into it, and no key that looks like data.
"""

import re
from collections.abc import Sequence
from typing import Any

from enforcer.formats.json.documents import DRAFT_7
from enforcer.text.rfc3339 import nanoseconds

MAX_PROPERTIES = 300
MAX_DEPTH = 20
MIN_FOR_RARITY = 20

_NAME = re.compile(r"[@$]?[^\W\d][\w -]{0,60}")
_DATA = re.compile(r"\d{4}|[0-9a-f]{8}-")
_TYPES = {type(None): "null", bool: "boolean", int: "integer", str: "string", list: "array"}


def inferred(values: Sequence[Any], title: str) -> dict[str, Any]:
    """It accepts every one of them. Objects stay open, so that a new property breaks nothing."""
    return {"$schema": DRAFT_7, "title": title, **_schema(values, 0)}


def _schema(values: Sequence[Any], depth: int) -> dict[str, Any]:
    by_type: dict[str, list[Any]] = {}
    for value in values:
        kind = "object" if type(value) is dict else _TYPES.get(type(value), "number")
        by_type.setdefault(kind, []).append(value)
    if "number" in by_type:
        by_type.pop("integer", None)
    types = sorted(by_type, key=lambda kind: (kind == "null", kind))
    if types in ([], ["null"]) or depth > MAX_DEPTH:
        return {}
    schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    if "string" in by_type and None not in map(nanoseconds, by_type["string"]):
        schema["format"] = "date-time"
    if "array" in by_type:
        schema["items"] = _schema([item for one in by_type["array"] for item in one], depth + 1)
    return schema | (_object(by_type["object"], depth) if "object" in by_type else {})


def _object(objects: list[dict[str, Any]], depth: int) -> dict[str, Any]:
    members: dict[str, list[Any]] = {}
    for key, value in (member for one in objects for member in one.items()):
        members.setdefault(key, []).append(value)
    odd = [key for key in members if not _NAME.fullmatch(key) or _DATA.search(key)]
    once = sum(len(values) == 1 for values in members.values())
    is_scattered = len(objects) >= MIN_FOR_RARITY and 2 * once > len(members) >= MIN_FOR_RARITY
    if not members or len(members) > MAX_PROPERTIES or 2 * len(odd) > len(members) or is_scattered:
        every = [value for values in members.values() for value in values]
        return {"additionalProperties": _schema(every, depth + 1)}
    named = {key: values for key, values in members.items() if key not in odd}
    return {
        "properties": {key: _schema(values, depth + 1) for key, values in named.items()},
        "required": [key for key, values in named.items() if len(values) == len(objects)],
    }
