"""Carries what a contract's author wrote over to the JSON Schema that `pull` makes."""

from typing import Any

from enforcer.formats.json.connect.parts import Part
from enforcer.formats.json.documents import ASSERTIONS, name_in, parts_of
from enforcer.formats.json.parse import CONNECT_DECIMAL, types_of
from enforcer.schema.model import Array, Map, Record

_CONVERTED = {"type", "title", "default", "required", "$ref", "connect.type", "connect.parameters"}


def keep_remarks(document: dict[str, Any], old: Part) -> None:
    """Edits `document`, which `conversion` has made."""
    _keep(document, old, document.get("definitions", {}))


def _keep(new: dict[str, Any], old: Part, definitions: dict[str, Any]) -> None:
    new = new["oneOf"][-1] if "oneOf" in new else new
    new = definitions[name_in(new)] if "$ref" in new else new
    was = {kind for one in old.subschemas if "type" in one for kind in types_of(one)} - {"null"}
    is_decimal = new.get("title") == CONNECT_DECIMAL and types_of(new) >= {"string", "number"}
    if is_decimal and was in ({"string"}, {"number", "integer"}):
        # To allow the other `decimal.format` too would be a breaking change that nobody made.
        unused = "number" if "string" in was else "string"
        types = [kind for kind in new["type"] if kind != unused]
        new["type"] = types[0] if len(types) == 1 else types
    is_same_type = not was or was == types_of(new) - {"null"}
    for key, value in (entry for one in old.subschemas for entry in one.items()):
        is_limit = key in ASSERTIONS or key == "format"
        holds_schemas = any(type(part) is dict for _, part in parts_of({key: value}))
        if key not in _CONVERTED and not holds_schemas and (is_same_type or not is_limit):
            new.setdefault(key, value)
    for node in old.nodes:
        if isinstance(node, Record) and "properties" in new:
            _keep_fields(new, node, definitions)
        elif isinstance(node, Array | Map):
            inner = new.get("items" if isinstance(node, Array) else "additionalProperties")
            if type(inner) is dict:
                _keep(inner, Part.within(node), definitions)


def _keep_fields(new: dict[str, Any], old: Record, definitions: dict[str, Any]) -> None:
    required = set(new["required"])
    for field in (field for field in old.fields if field.name in new["properties"]):
        own, part = new["properties"][field.name], Part.of_field(field)
        is_nullable = "oneOf" in own or ("$ref" not in own and "null" in types_of(own))
        if not is_nullable and not part.is_nullable:
            # A default that comes or goes changes no record, so it must not count as a break.
            (required.discard if part.may_be_absent else required.add)(field.name)
        _keep(own, part, definitions)
    new["required"] = [name for name in new["properties"] if name in required]
