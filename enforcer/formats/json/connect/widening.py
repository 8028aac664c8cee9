"""Adds to a JSON Schema the properties of a Connect schema that describes only one event.

That schema was inferred from the event's values. So it shows that a property exists, but not that
one is gone, required or always whole.
"""

from typing import Any

from enforcer.formats.json.connect.conversion import JSON_TYPES, fields_of
from enforcer.formats.json.documents import MAX_DEPTH

# A property that seems to be missing may be declared behind one of these.
_ELSEWHERE = {"$ref", "allOf", "anyOf", "oneOf"}


def add_properties(document: Any, stated: Any, depth: int = 0) -> None:
    """Edits `document`."""
    if type(document) is not dict or type(stated) is not dict or depth > MAX_DEPTH // 4:
        return
    add_properties(document.get("items"), stated.get("items"), depth + 1)
    if "properties" in document and _ELSEWHERE.isdisjoint(document):
        for name, field in fields_of(stated).items():
            own = document["properties"].setdefault(name, _least(field))
            add_properties(own, field, depth + 1)


def _least(stated: Any, depth: int = 0) -> dict[str, Any]:
    kind = str(stated.get("type")) if type(stated) is dict else ""
    # The router calls a null's type "bytes".
    if kind not in JSON_TYPES or kind in ("bytes", "map") or depth > MAX_DEPTH // 4:
        return {}
    own: dict[str, Any] = {"type": [JSON_TYPES[kind].replace("integer", "number"), "null"]}
    if kind == "array":
        own["items"] = _least(stated.get("items"), depth + 1)
    return own | ({"properties": {}} if kind == "struct" else {})
