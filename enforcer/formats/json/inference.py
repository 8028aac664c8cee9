"""A first JSON Schema for records that have none: from their values, or Connect's envelope.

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
_CONNECT_TYPES = {"boolean": "boolean", "string": "string", "bytes": "string", "array": "array"}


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


def from_connect(schema: Any) -> dict[str, Any] | None:
    """With the annotations of Confluent's converter. None unless it is a Connect struct."""
    definitions: dict[str, Any] = {}
    try:
        top = _connect(schema | {"optional": False}, definitions, is_top=True)
    except (KeyError, TypeError, AttributeError):
        return None
    shared = {"definitions": definitions} if definitions else {}
    return {"$schema": DRAFT_7, **top, **shared} if "properties" in top else None


def _connect(schema: Any, definitions: dict[str, Any], *, is_top: bool = False) -> dict[str, Any]:
    kind = schema["type"]
    own: dict[str, Any] = {"title": str(schema["name"])} if "name" in schema else {}
    own["type"] = _CONNECT_TYPES.get(kind, "integer" if kind.startswith("int") else "number")
    if "parameters" in schema:
        own["connect.parameters"] = schema["parameters"]
    if kind == "bytes":
        own["connect.type"] = kind
    elif kind == "array":
        own["items"] = _connect(schema["items"], definitions)
    elif kind == "map" and schema["keys"]["type"] == "string":
        own |= {"type": "object", "additionalProperties": _connect(schema["values"], definitions)}
    elif kind == "map":
        own["type"] = "array"  # of pairs
    elif kind == "struct":
        fields = {str(one["field"]): one for one in schema["fields"]}
        own["type"] = "object"
        own["properties"] = {name: _connect(one, definitions) for name, one in fields.items()}
        own["required"] = [name for name, one in fields.items() if not one.get("optional")]
        # One definition for `before` and `after`, so that a mask on a column covers both.
        name = re.sub(r"[^A-Za-z0-9]", "_", own.get("title", ""))
        if name and not is_top and definitions.setdefault(name, own) == own:
            ref = {"$ref": f"#/definitions/{name}"}
            return {"oneOf": [{"type": "null"}, ref]} if schema.get("optional") else ref
    return own | ({"type": [own["type"], "null"]} if schema.get("optional") else {})
