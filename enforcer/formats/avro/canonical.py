"""Nodes back to JSON: the canonical form and its fingerprint, an identity, a whole schema."""

import hashlib
import json
from typing import Any, Literal

from enforcer.formats.avro.defaults import DefaultChecker
from enforcer.formats.avro.parse import MAX_DEPTH
from enforcer.formats.base import SchemaError
from enforcer.schema.model import Array, Enum, Field, Fixed, Map, Primitive, Record, Schema, Union


def canonical_form(schema: Schema) -> str:
    """The specification's Parsing Canonical Form: only what decides the binary layout."""
    return json.dumps(_Writer("layout").write(schema), separators=(",", ":"), ensure_ascii=False)


def fingerprint(schema: Schema) -> int:
    """CRC-64-AVRO of the canonical form, unsigned. It is blind to logical types."""
    import fastavro  # slow to import, and most wires name no schema by its fingerprint

    digits = fastavro.schema.fingerprint(canonical_form(schema), "CRC-64-AVRO")
    return int.from_bytes(bytes.fromhex(digits), "little")


def identity(schema: Schema) -> str:
    """Equal for schemas with the same canonical form, defaults and logical types."""
    return hashlib.sha256(json.dumps(_Writer("meaning").write(schema)).encode()).hexdigest()


def to_json(schema: Schema) -> Any:
    """A document that needs no references, without any default that doesn't fit its type."""
    return _Writer("all").write(schema)


class _Writer:
    def __init__(self, detail: Literal["layout", "meaning", "all"]) -> None:
        self._detail = detail
        self._defaults = DefaultChecker()
        self._written: set[Schema] = set()

    def write(self, node: Schema, namespace: str = "", depth: int = 0) -> Any:
        # Each document is shallow, but a chain of references nests when written as one.
        if depth > 2 * MAX_DEPTH:
            raise SchemaError(f"types and their references nest more than {2 * MAX_DEPTH} deep")
        if isinstance(node, Union):
            return [self.write(branch, namespace, depth + 1) for branch in node.branches]
        if isinstance(node, Array):
            return {"type": "array", "items": self.write(node.items, namespace, depth + 1)}
        if isinstance(node, Map):
            return {"type": "map", "values": self.write(node.values, namespace, depth + 1)}
        if isinstance(node, Primitive):
            annotations = self._annotations(node)
            return {"type": node.type, **annotations} if annotations else node.type
        if node in self._written:
            return node.full_name
        self._written.add(node)
        return self._definition(node, namespace, depth)

    def _definition(self, node: Record | Enum | Fixed, enclosing: str, depth: int) -> Any:
        document: dict[str, Any] = {"name": node.full_name}
        namespace = node.full_name.rpartition(".")[0]
        if self._detail == "all" and enclosing and not namespace:
            document["namespace"] = ""
        if isinstance(node, Record):
            fields = [self._field(field, namespace, depth) for field in node.fields]
            document |= {"type": "record", "fields": fields}
        elif isinstance(node, Enum):
            document |= {"type": "enum", "symbols": list(node.symbols)}
            if node.default is not None and self._detail != "layout":
                document["default"] = node.default
        else:
            document |= {"type": "fixed", "size": node.size}
        return document | self._annotations(node) | self._remarks(node)

    def _field(self, field: Field, namespace: str, depth: int) -> Any:
        document = {"name": field.name, "type": self.write(field.schema, namespace, depth + 1)}
        if field.has_default and self._detail == "meaning":
            document["default"] = _normalised(field.default)
        elif field.has_default and self._detail == "all":
            fits = self._defaults.fits(field.schema, field.default)
            document |= {"default": field.default} if fits else {}
        return document | self._remarks(field)

    def _annotations(self, node: Primitive | Record | Enum | Fixed) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self._detail == "layout":
            return found
        if isinstance(node, Primitive | Fixed) and node.logical:
            found["logicalType"] = node.logical.name
            if node.logical.name == "decimal":
                found |= {"precision": node.logical.precision, "scale": node.logical.scale}
        if node.connect_name:
            found["connect.name"] = node.connect_name
        return found

    def _remarks(self, node: Field | Record | Enum | Fixed) -> dict[str, Any]:
        if self._detail != "all":
            return {}
        remarks = {"aliases": list(node.aliases), "doc": node.doc}
        return {key: value for key, value in remarks.items() if value}


def _normalised(default: Any, depth: int = 0) -> Any:
    """Java rewrites a double's default of 0 as 0.0, and may reorder an object's keys."""
    if depth > MAX_DEPTH:
        return None
    if isinstance(default, float) and default.is_integer():
        return int(default)
    if isinstance(default, list):
        return [_normalised(item, depth + 1) for item in default]
    if isinstance(default, dict):
        return {key: _normalised(default[key], depth + 1) for key in sorted(default)}
    return default
