"""A first JSON Schema for records that have none: from their values.

It accepts every sampled value, and says only what enough of them show, so that it accepts the
next one too. No value is copied into it, and no key that looks like data.
"""

import re
from collections.abc import Sequence
from typing import Any

from enforcer.formats.base import Role
from enforcer.formats.json import connect
from enforcer.formats.json.documents import DRAFT_7
from enforcer.schema.debezium import ENVELOPE_FIELDS, OUTBOX_PAYLOAD, ROWS
from enforcer.text.rfc3339 import nanoseconds

MAX_PROPERTIES = 300
MAX_DEPTH = 20
# Fewer values than this do not show that a property is always there, never null, or rare.
MIN_EVIDENCE = 20

_NAME = re.compile(r"[@$]?[^\W\d][\w -]{0,60}")
_DATA = re.compile(r"\d{4}|[0-9a-f]{8}-")
# JavaScript and Go write 10.0 as 10, so only its name tells that a number is always whole.
_WHOLE = re.compile(
    r"(^|[ _-]|(?<=[a-z])(?=[A-Z]))"
    r"(?i:ids?|key|no|number|code|count|index|seq|sequence|version|year|at|ts|timestamp|[mun]s)$"
)
_TYPES = {type(None): "null", bool: "boolean", int: "integer", str: "string", list: "array"}


def of_documents(values: Sequence[Any], title: str, role: Role) -> tuple[Any, str] | None:
    """A schema and its wire, unless most are no records. None stands for what isn't JSON."""
    envelopes = list(filter(connect.is_envelope, values))
    if 2 * len(envelopes) > len(values):
        payloads = [one["payload"] for one in envelopes if one["payload"] is not None]
        return _of_envelopes(envelopes[-1]["schema"], payloads, title, role), "connect"
    objects = [value for value in values if isinstance(value, dict)]
    # Connect's converter writes a key, or an outbox's payload, as a JSON string.
    texts = [v for v in values if isinstance(v, str) and (role == "key" or v.lstrip()[:1] == "{")]
    most: Sequence[Any] = texts if len(texts) > len(objects) else objects
    if 2 * len(most) <= len(values):
        return None
    return inferred(most, title, role), "bare"


def _of_envelopes(newest: Any, payloads: list[Any], title: str, role: Role) -> Any:
    stated = connect.from_connect(newest)
    if stated is None:
        schema = inferred(payloads, title, role)
        is_optional = isinstance(newest, dict) and newest.get("optional")
        can_be_null = is_optional and isinstance(schema.get("type"), str)
        return schema | ({"type": [schema["type"], "null"]} if can_be_null else {})
    # An expanded payload's schema is derived from that one event, and says nothing of the others.
    if role == "events" and newest.get("name") == OUTBOX_PAYLOAD:
        return inferred(payloads, title, role)
    parts = [one.get(OUTBOX_PAYLOAD) for one in payloads if isinstance(one, dict)]
    if role == "events" and any(isinstance(part, dict) for part in parts):
        stated["properties"][OUTBOX_PAYLOAD] = _schema(parts, OUTBOX_PAYLOAD, 1, role)
    return stated


def inferred(values: Sequence[Any], title: str, role: Role = "records") -> dict[str, Any]:
    """Objects stay open, so that a new property breaks nothing."""
    head = {"$schema": DRAFT_7, "title": title}
    objects = [value for value in values if isinstance(value, dict)]
    if role != "table" or not objects:
        return head | _schema(values, "", 0, role)
    if not any(one.keys() >= ENVELOPE_FIELDS for one in objects):
        return head | _row(objects)
    return head | _change_event(objects)


def _change_event(events: list[dict[str, Any]]) -> dict[str, Any]:
    """Inserts alone never fill `before`, which a delete does, with a row like any other."""
    schema = _row(events)
    schema["required"] = ["source", "op"]
    rows = [event[side] for event in events for side in ROWS if event.get(side) is not None]
    if rows and all(isinstance(row, dict) for row in rows):
        # One definition for both, so that a mask on a column covers both.
        row = {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Row"}]}
        schema["definitions"] = {"Row": _row(rows)}
    else:
        row = _schema(rows, "", 1, "table")  # MongoDB's documents are text
    schema["properties"] |= dict.fromkeys(ROWS, row)
    return schema


def _row(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """A column's name is never data, however odd it looks."""
    columns = {name: _schema(values, name, 1, "table") for name, values in _members(rows).items()}
    return {"type": "object", "properties": columns}


def _is_shown(values: Sequence[Any], role: Role) -> bool:
    """Whether what all of these have in common can be expected of the next.

    A delete leaves a row's columns null or empty, and an outbox's next event may be of a new type.
    """
    return role == "key" or (role == "records" and len(values) >= MIN_EVIDENCE)


def _schema(values: Sequence[Any], name: str, depth: int, role: Role) -> dict[str, Any]:
    by_type: dict[str, list[Any]] = {}
    for value in values:
        kind = "object" if type(value) is dict else _TYPES.get(type(value), "number")
        by_type.setdefault(kind, []).append(value)
    if by_type.keys() <= {"null"} or depth > MAX_DEPTH:
        return {}
    kinds = set(by_type) | ({"null"} if depth and not _is_shown(values, role) else set())
    if "number" in kinds or ("integer" in kinds and role != "key" and not _WHOLE.search(name)):
        kinds = kinds - {"integer"} | {"number"}
    types = sorted(kinds, key=lambda kind: (kind == "null", kind))
    schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    # A database's time may be `infinity`, and a text column may hold times only so far.
    is_time = "string" in by_type and None not in map(nanoseconds, by_type["string"])
    if is_time and role not in ("table", "key"):
        schema["format"] = "date-time"
    if "array" in by_type:
        items = [item for one in by_type["array"] for item in one]
        schema["items"] = _schema(items, name, depth + 1, role)
    return schema | (_object(by_type["object"], depth, role) if "object" in by_type else {})


def _object(objects: list[dict[str, Any]], depth: int, role: Role) -> dict[str, Any]:
    members = _members(objects)
    odd = [key for key in members if not _NAME.fullmatch(key) or _DATA.search(key)]
    once = sum(len(values) == 1 for values in members.values())
    is_scattered = len(objects) >= MIN_EVIDENCE and 2 * once > len(members) >= MIN_EVIDENCE
    if not members or len(members) > MAX_PROPERTIES or 2 * len(odd) > len(members) or is_scattered:
        every = [value for values in members.values() for value in values]
        return {"additionalProperties": _schema(every, "", depth + 1, role)}
    named = {key: values for key, values in members.items() if key not in odd}
    schema: dict[str, Any] = {
        "properties": {key: _schema(values, key, depth + 1, role) for key, values in named.items()}
    }
    if _is_shown(objects, role):
        schema["required"] = [key for key, values in named.items() if len(values) == len(objects)]
    return schema


def _members(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    members: dict[str, list[Any]] = {}
    for key, value in (member for one in objects for member in one.items()):
        members.setdefault(key, []).append(value)
    return members
