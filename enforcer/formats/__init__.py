"""Serialization formats. The rest of enforcer sees only `base.Format` and the model in `schema`.

A format is the package of its name, whose `FORMAT` is a subclass of `Format`. It is imported on
first use, so its libraries can be an extra. It has these jobs:

- **Parse** its schemas into `schema.model`. Paths, constraints, CEL types, `pii`, stream rules
  and drift are compiled against that model alone. What the model lacks, such as a field's number,
  goes in a node's `native`.
- **Compare** two schemas. The defaults resolve by name, with `schema.compatibility`.
- **Scan** a body: lay out the engine's reader for a writer's schema, and tell the plan what the
  format's tokens mean. The reader itself is in `engine`, and no code here runs for a good record.
- **Mask** a body: say which bytes take a masked value's place. The engine splices them in.
- **Encode** a producer's own object, so that `check` and the Python API meet the same scanner.
- **Read** a body that breaks its schema, as `loose` describes, so that it can be shown and mended.

Its rule ids start with its name, as `avro.malformed` does, and can't be waived. No message of
its own may quote a record's content where `private` is set.
"""

from functools import cache
from importlib import import_module

from enforcer.errors import EnforcerError
from enforcer.formats.base import Format, SchemaError
from enforcer.formats.json_text import parse_json

DEFAULT = "avro"
# A registry's `schemaType` is a format's name in capitals. The others' extras have their names.
NAMES = ("avro", "json", "protobuf")
SELF_DESCRIBING = "json"  # the one whose schema can be drafted from its records
# The wires that a format is limited to, and those that are limited to a format.
_REGISTRIES = ("confluent", "apicurio", "apicurio3", "glue")
_WIRES = {"json": (*_REGISTRIES, "bare", "connect"), "protobuf": (*_REGISTRIES, "bare")}
_OWN_WIRES = {"connect": "json"}
_BINARY_SUFFIXES = (".binpb", ".desc", ".pb", ".protoset")  # of Protobuf's descriptor sets
SUFFIXES = (".avsc", ".json", ".proto", *_BINARY_SUFFIXES)
# What tells a JSON Schema from an Avro schema.
_JSON_TYPES, _SHARED_TYPES = ("object", "integer", "number"), ("string", "boolean", "null", "array")
_AVRO_KEYS = {"logicalType", "avro.java.string", "doc"}
_JSON_KEYS = {"$id", "$ref", "$defs", "definitions", "title", "description", "enum", "const"}
_JSON_KEYS |= {"allOf", "anyOf", "oneOf", "not", "if", "format", "pattern", "minLength"}
_JSON_KEYS |= {"maxLength", "minItems", "maxItems", "uniqueItems", "contains", "prefixItems"}
_JSON_KEYS |= {"additionalItems", "contentEncoding", "contentMediaType", "examples", "$comment"}


class MissingExtra(EnforcerError):
    """A format's libraries are not installed."""


@cache
def format_named(name: str = DEFAULT, wire: str = "bare") -> Format:
    module = f"{name}.{wire}.format" if _OWN_WIRES.get(wire) == name else name
    try:
        found: Format = import_module(f"{__name__}.{module}").FORMAT(wire)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("enforcer"):
            raise
        cause = f"format: {name} needs the module {error.name}"
        raise MissingExtra(f"{cause}; install it with: pip install 'enforcer[{name}]'") from None
    return found


def wire_misfit(name: str, wire: str) -> str | None:
    """Why that format can't go on that wire."""
    if _OWN_WIRES.get(wire, name) != name:
        return f"wire: {wire} carries only format: {_OWN_WIRES[wire]}, not {name}"
    if wire not in _WIRES.get(name, (wire,)):
        *others, last = _WIRES[name]
        return f"format: {name} goes on wire: {', '.join(others)} or {last}, not {wire}"
    return None


def is_binary(name: str) -> bool:
    """Such a schema file is carried as base64 wherever a contract's files are text."""
    return name.lower().endswith(_BINARY_SUFFIXES)


def name_for_file(name: str, text: str = "") -> str | None:
    """For a schema that no contract names a format for. Avro, too, is written in .json files.

    None if it could be Avro as well as JSON Schema, as `{"type": "string"}` could.
    """
    if name.lower().endswith(".proto") or is_binary(name):
        return "protobuf"
    if name.lower().endswith((".yaml", ".yml")):
        return "json"
    try:
        document = parse_json(text) if name.lower().endswith(".json") else None
    except SchemaError:
        return None
    if isinstance(document, dict) and isinstance(document.get("file"), list):
        return "protobuf"
    while isinstance(document, dict):
        kind = document.get("type", [])
        if "$schema" in document or isinstance(kind, list) or kind in _JSON_TYPES:
            return "json"
        if kind not in _SHARED_TYPES or not _AVRO_KEYS.isdisjoint(document):
            return DEFAULT
        if not _JSON_KEYS.isdisjoint(document) or (kind == "array" and "items" not in document):
            return "json"
        if kind != "array":
            return None
        document = document["items"]
        if isinstance(document, list) and all(isinstance(one, dict) for one in document):
            document = document[0] if document else None  # Avro's union, or JSON Schema's tuple
    return "json" if isinstance(document, bool) else DEFAULT
