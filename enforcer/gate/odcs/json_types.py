"""A JSON Schema for an ODCS object that brings none."""

from typing import Any

from enforcer.gate.odcs.model import Element

_BY_LOGICAL: dict[str, dict[str, Any]] = {
    **{name: {"type": name} for name in ("string", "integer", "number", "boolean", "object")},
    **{name: {"type": "string"} for name in ("date", "time")},
    "timestamp": {"type": "string", "format": "date-time"},
}


def json_schema_of(element: Element) -> dict[str, Any]:
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, "title": element.name, **_object(element)}


def _object(element: Element) -> dict[str, Any]:
    demanded = element.logical_type_options.get("required")
    properties, required = {}, []
    for member in element.properties:
        name, own = member.physical_name or member.name, _type(member)
        if member.required or (isinstance(demanded, list) and member.name in demanded):
            required.append(name)
        elif own:
            own = own | {"type": [own["type"], "null"]}
        properties[name] = own
    return {"type": "object", "properties": properties, "required": [*dict.fromkeys(required)]}


def _type(element: Element) -> dict[str, Any]:
    """Without a logical type, any value will do."""
    if element.properties:
        return _object(element)
    if element.logical_type == "array":
        return {"type": "array", "items": _type(element.items) if element.items else {}}
    return _BY_LOGICAL.get(element.logical_type, {})
