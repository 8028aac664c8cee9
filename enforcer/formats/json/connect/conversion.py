"""From a Connect schema to a JSON Schema, with the annotations of Confluent's converter, and back.

`connect.type` keeps what JSON's own types don't show, such as an integer's width. On an object it
is "struct", which says that the properties are exactly a Connect struct's fields.
"""

import re
from typing import Any

from enforcer.formats.json.connect.parts import Part
from enforcer.formats.json.documents import DRAFT_7, MAX_DEPTH
from enforcer.formats.json.parse import CONNECT_DECIMAL, is_base64_decimal, is_integer, is_timestamp
from enforcer.schema.kinds import kind_of
from enforcer.schema.model import Array, Map, Primitive, Record, Schema

JSON_TYPES = {
    **dict.fromkeys(("int8", "int16", "int32", "int64"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    "boolean": "boolean",
    "string": "string",
    "bytes": "string",
    "array": "array",
    "map": "object",
    "struct": "object",
}
_ANNOTATED = {"float": "float32", "double": "float64"}  # Confluent's names for these
_UNANNOTATED = {annotated: name for name, annotated in _ANNOTATED.items()}
_BY_KIND = {"boolean": "boolean", "string": "string", "decimal": "double"}


def from_connect(schema: Any) -> dict[str, Any] | None:
    """None unless it is a Connect struct."""
    document = json_schema_of(schema)
    return document if "properties" in document else None


def json_schema_of(schema: Any) -> dict[str, Any]:
    """For a Connect schema of any type. What Connect itself can't read allows any value."""
    definitions: dict[str, Any] = {}
    if type(schema) is dict and schema.get("type") == "struct":
        schema = schema | {"optional": False}
    top = _converted(schema, definitions, is_top=True)
    return {"$schema": DRAFT_7, **top} | ({"definitions": definitions} if definitions else {})


def fields_of(struct: dict[str, Any]) -> dict[str, Any]:
    """A Connect struct's fields, by name."""
    listed = struct["fields"] if type(struct.get("fields")) is list else []
    return {str(one["field"]): one for one in listed if type(one) is dict and "field" in one}


def _converted(schema: Any, definitions: dict[str, Any], *, is_top: bool = False) -> dict[str, Any]:
    kind = str(schema.get("type")) if type(schema) is dict else ""
    if kind not in JSON_TYPES or (kind == "struct" and type(schema.get("fields")) is not list):
        return {}
    own: dict[str, Any] = {"title": str(schema["name"])} if "name" in schema else {}
    types = [own.setdefault("type", JSON_TYPES[kind])]
    if kind not in ("boolean", "string", "array"):
        own["connect.type"] = _ANNOTATED.get(kind, kind)
    if "parameters" in schema:
        own["connect.parameters"] = schema["parameters"]
    if kind == "bytes" and own.get("title") == CONNECT_DECIMAL:
        types.append("number")  # the schema is the same under either `decimal.format`
    elif kind == "array":
        own["items"] = _converted(schema.get("items"), definitions)
    elif (
        kind == "map" and type(keys := schema.get("keys")) is dict and keys.get("type") == "string"
    ):
        own["additionalProperties"] = _converted(schema.get("values"), definitions)
    elif kind == "map":
        types = ["array"]  # of pairs, since its keys are not text
    elif kind == "struct":
        fields = fields_of(schema)
        own["properties"] = {name: _converted(one, definitions) for name, one in fields.items()}
        # As in Avro, a column with a default can be added or dropped without a break.
        own["required"] = [
            name for name, one in fields.items() if not one.get("optional") and "default" not in one
        ]
        # One definition for `before` and `after`, so that a mask on a column covers both.
        name = re.sub(r"[^A-Za-z0-9]", "_", own.get("title", ""))
        if name and not is_top and definitions.setdefault(name, own) == own:
            ref = {"$ref": f"#/definitions/{name}"}
            return {"oneOf": [{"type": "null"}, ref]} if schema.get("optional") else ref
    types += ["null"] if schema.get("optional") else []
    default = {"default": schema["default"]} if "default" in schema else {}
    return own | {"type": types if len(types) > 1 else types[0]} | default


def to_connect(schema: Schema) -> dict[str, Any] | None:
    """None where Connect has no such schema, as for a property that can be of several types."""
    try:
        return _unconverted(Part.of(schema), 0)
    except LookupError:
        return None


def _unconverted(part: Part, depth: int) -> dict[str, Any]:
    if len(part.nodes) != 1 or depth > MAX_DEPTH // 4:
        raise LookupError
    [node] = part.nodes
    kind = _connect_type(node, part.stated("connect.type"))
    own: dict[str, Any] = {"type": kind}
    if isinstance(node, Record):
        fields = ((one.name, Part.of_field(one)) for one in node.fields)
        own["fields"] = [_unconverted(one, depth + 1) | {"field": name} for name, one in fields]
    elif isinstance(node, Array):
        own["items"] = _unconverted(Part.within(node), depth + 1)
    elif isinstance(node, Map):
        own["keys"] = {"type": "string", "optional": False}
        own["values"] = _unconverted(Part.within(node), depth + 1)
    default = part.stated("default")
    own["optional"] = part.is_nullable or (part.may_be_absent and default is None)
    named = {"name": part.stated("title"), "parameters": part.stated("connect.parameters")}
    return own | {k: v for k, v in (named | {"default": default}).items() if v is not None}


def _connect_type(node: Schema, stated: Any) -> str:
    if not isinstance(node, Primitive):
        return {"record": "struct", "enum": "string"}.get(kind_of(node), kind_of(node))
    if (stated := _UNANNOTATED.get(str(stated), str(stated))) in JSON_TYPES:
        return str(stated)
    if is_integer(node):
        return "int32" if node.type == "int" else "int64"
    if is_base64_decimal(node) or node.connect_name == CONNECT_DECIMAL:
        return "bytes"
    return "string" if is_timestamp(node) else _BY_KIND[kind_of(node)]
