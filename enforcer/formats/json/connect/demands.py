"""What Connect's `JsonConverter` needs of a payload in order to read it with its envelope's schema.

The converter fails on a null or missing field that is neither optional nor has a default. It
silently reads an integer that is too wide, or a value of another type, as a different value. A
contract may allow all of these, so a payload is held to this schema as well.
"""

from typing import Any

from enforcer.formats.json.connect.conversion import fields_of

_BITS = {"int8": 8, "int16": 16, "int32": 32, "int64": 64}
_TYPES = {
    **{name: ["integer"] for name in _BITS},
    # The converter writes NaN and the infinities as text, and may write a decimal as a number.
    **{name: ["number", "string"] for name in ("float", "double", "bytes")},
    "boolean": ["boolean"],
    "string": ["string"],
    "array": ["array"],
    "map": ["object", "array"],
    "struct": ["object"],
}


def demanded_by(stated: Any) -> dict[str, Any]:
    """A JSON Schema. Where `stated` is no Connect schema, it allows any value."""
    kind = str(stated.get("type")) if type(stated) is dict else ""
    if kind not in _TYPES:
        return {}
    own: dict[str, Any] = {"type": _TYPES[kind] + ["null"] * _may_be_null(stated)}
    if kind in _BITS:
        limit = 1 << (_BITS[kind] - 1)
        own |= {"minimum": -limit, "maximum": limit - 1}
    elif kind == "array":
        own["items"] = demanded_by(stated.get("items"))
    elif kind == "map":
        own["additionalProperties"] = demanded_by(stated.get("values"))
    elif kind == "struct":
        fields = fields_of(stated)
        own["properties"] = {name: demanded_by(one) for name, one in fields.items()}
        own["required"] = [name for name, one in fields.items() if not _may_be_null(one)]
    return own


def _may_be_null(stated: dict[str, Any]) -> bool:
    return bool(stated.get("optional")) or "default" in stated
