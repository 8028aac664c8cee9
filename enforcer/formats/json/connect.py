"""Kafka Connect's `{"schema", "payload"}` envelope, as its `JsonConverter` writes it.

The contract's JSON Schema describes the payload. A payload doesn't show its units, so where the
contract states one, the envelope's own schema must state the same.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from enforcer.engine.faults import Undecodable
from enforcer.engine.json import decode
from enforcer.formats.json.documents import DRAFT_7
from enforcer.schema.kinds import branches_of, logical_of, scale_of
from enforcer.schema.model import Array, Primitive, Record, Schema

MAX_DEPTH = 8

_KEYS = frozenset({"schema", "payload"})
_CONNECT_TYPES = {"boolean": "boolean", "string": "string", "bytes": "string", "array": "array"}


class _Units(NamedTuple):
    name: str | None
    scale: str | None
    parts: dict[str, "_Units"]  # by field, or under "*"; only those that hold a unit


def is_envelope(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == _KEYS


def units_checker(reader: Schema) -> Callable[[bytes], None]:
    """Takes the text of an envelope's schema, and raises `Undecodable`."""
    units = _units(reader, ())
    return lambda text: None if units is None else _compare(units, decode(text, 0), [])


def _units(declared: Schema, above: tuple[Schema, ...]) -> _Units | None:
    node = branches_of(declared)[-1]
    if isinstance(node, Primitive):
        if node.connect_name is None or logical_of(node) is None:
            return None
        return _Units(node.connect_name, str(scale_of(node)) if node.logical else None, {})
    if node in above or len(above) > MAX_DEPTH:
        return None
    inner = {"*": node.items} if isinstance(node, Array) else {}
    inner |= {one.name: one.schema for one in node.fields} if isinstance(node, Record) else {}
    parts = {name: part for name, one in inner.items() if (part := _units(one, (*above, node)))}
    return _Units(None, None, parts) if parts else None


def _compare(units: _Units, stated: Any, trail: list[Any]) -> None:
    if type(stated) is not dict:
        return
    if units.name is not None:
        parameters = stated.get("parameters")
        scale = str(parameters.get("scale")) if type(parameters) is dict else None
        if stated.get("name") != units.name or units.scale not in (None, scale):
            expected = units.name + (f" with scale {units.scale}" if units.scale else "")
            observed = "another unit or scale in the envelope's schema, so it would be misread"
            raise Undecodable("schema", expected, observed, trail)
    if "*" in units.parts:
        _compare(units.parts["*"], stated.get("items"), [0, *trail])
    fields = stated.get("fields")
    for field in fields if type(fields) is list else ():
        name = field.get("field") if type(field) is dict else None
        if type(name) is str and name in units.parts:
            _compare(units.parts[name], field, [name, *trail])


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
