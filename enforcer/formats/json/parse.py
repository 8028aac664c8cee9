"""The model of a JSON Schema: types that cover every value which it accepts, and maybe more.

The validator alone decides what is valid. So a keyword that only narrows, such as `not` or `if`,
is left out here, and a property that only such a keyword mentions is not declared.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from enforcer.formats import untyped
from enforcer.formats.base import SchemaError
from enforcer.formats.json.documents import (
    DRAFT_7,
    Definitions,
    ScopedSchema,
    Subschema,
    asserted,
    name_in,
)
from enforcer.schema.kinds import branches_of, is_null, kind_of
from enforcer.schema.model import Array, Enum, Field, Logical, Map, Primitive, Record, Schema, Union

MAX_TYPES = 20_000

# "number" stands for those with a fraction, so that sets of types can be intersected.
TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
TIMESTAMP = Primitive("long", Logical("timestamp-nanos"))

_SHAPING = {"type", "properties", "$ref", "allOf", "anyOf", "oneOf", "enum", "const", "items"}
_CONNECT_NAME = re.compile(r"(io\.debezium|org\.apache\.kafka\.connect)\.[\w.]+")
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_BASE64 = ScopedSchema(Definitions(DRAFT_7), {"type": "string", "connect.type": "bytes"})
_TYPE_OF = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}


def types_of(schema: dict[str, Any]) -> frozenset[str]:
    """What its own `type`, `enum` and `const` allow."""
    named = schema.get("type", TYPES)
    found = frozenset([named] if isinstance(named, str) else named)
    found |= {"integer"} if "number" in found else set()
    for values in choices_of(schema):
        found &= {_TYPE_OF.get(type(v)) or ("number" if v % 1 else "integer") for v in values}
    return found


def possible_types(definitions: Definitions, schema: Subschema) -> frozenset[str]:
    """All that it might accept."""
    if not isinstance(schema, dict):
        return TYPES if schema else frozenset()
    found = types_of(schema)
    referred = [definitions.target(schema)] if "$ref" in schema else []
    for part in (*referred, *schema.get("allOf", ())):
        found &= possible_types(definitions, part)
    for branches in filter(None, map(schema.get, ("anyOf", "oneOf"))):
        found &= frozenset().union(*(possible_types(definitions, branch) for branch in branches))
    return found


def connect_name(schema: Subschema) -> str | None:
    """Confluent's converter puts a Kafka Connect type's name, and so its unit, in `title`."""
    name = schema.get("connect.name", schema.get("title")) if isinstance(schema, dict) else None
    return name if isinstance(name, str) and _CONNECT_NAME.fullmatch(name) else None


def connect_scale(schema: Subschema) -> str | None:
    """Of Connect's decimal, whose unscaled bytes are written in base64."""
    given = schema.get("connect.parameters") if connect_name(schema) == CONNECT_DECIMAL else None
    scale = str(given.get("scale")) if isinstance(given, dict) else ""
    return scale if re.fullmatch("[0-9]{1,3}", scale) else None


def is_base64_decimal(node: Schema) -> bool:
    is_bytes = isinstance(node, Primitive) and node.type == "bytes"
    return is_bytes and getattr(node, "connect_name", None) == CONNECT_DECIMAL


def is_base64(node: Schema) -> bool:
    """Whether it is the text in which Connect writes bytes."""
    return isinstance(node, Primitive) and node.native is _BASE64


def is_integer(node: Schema) -> bool:
    """In JSON, whatever it means."""
    return isinstance(node, Primitive) and node.type in ("int", "long") and not node.logical


def is_timestamp(node: Schema) -> bool:
    return isinstance(node, Primitive) and node.logical is TIMESTAMP.logical


def choices_of(schema: dict[str, Any]) -> Iterator[list[Any]]:
    """Each list that a value must be in."""
    if "enum" in schema:
        yield schema["enum"]
    if "const" in schema:
        yield [schema["const"]]


class Modeller:
    def __init__(self, definitions: Definitions) -> None:
        self.written: dict[Field, Subschema] = {}  # each field's own subschema
        self._definitions = definitions
        self._nodes: dict[Any, Schema] = {}
        self._unfilled: list[tuple[Record, list[dict[str, Any]]]] = []

    def model(self, schema: Subschema, name: str) -> Schema:
        """The node's `native` is all of `schema`, and not only what its type shows."""
        node = self._node([schema], name)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        source = ScopedSchema(self._definitions, self._definitions.followed(schema))
        is_own = node.native is not None and node.native.schema is source.schema
        return node if is_own else replace(node, native=source)

    def _node(self, every: Sequence[Subschema], name: str, chosen: Any = frozenset()) -> Schema:
        """For values that meet `every` one. `chosen` are the lists of branches already decided."""
        if len(every) == 1 and isinstance(every[0], dict) and "$ref" in every[0]:
            name = name_in(every[0])
        every = [self._definitions.followed(one) for one in every]
        key = (*map(id, every), chosen)
        if key not in self._nodes:
            if len(self._nodes) > MAX_TYPES:
                raise SchemaError(f"it describes more than {MAX_TYPES:,} types")
            self._nodes[key] = untyped.ANY  # where an array or a map holds itself
            self._nodes[key] = self._made(every, name, chosen)
        return self._nodes[key]

    def _made(self, every: list[Subschema], name: str, chosen: Any) -> Schema:
        parts = list({id(part): part for one in every for part in self._conjuncts(one)}.values())
        if any(part is False for part in parts):
            return untyped.NULL
        parts = [part for part in parts if part is not True]
        name = next((_name(part["title"]) for part in parts if part.get("title")), "") or name
        for part in parts:
            for branches in filter(None, (part.get("oneOf"), part.get("anyOf"))):
                if id(branches) not in chosen and any(
                    _SHAPING & set(asserted(b)) for b in branches
                ):
                    # What only lists the branches adds nothing to one of them.
                    rest = [one for one in every if list(asserted(one).values()) != [branches]]
                    decided = chosen | {id(branches)} if rest else frozenset()
                    return _union(
                        [
                            self._node([branch, *rest], f"{name}{number}", decided)
                            for number, branch in enumerate(branches, 1)
                        ]
                    )
        if not any(_SHAPING & part.keys() or "additionalProperties" in part for part in parts):
            return untyped.ANY
        types = TYPES.intersection(*map(types_of, parts))
        if "string" in types and any(map(connect_scale, parts)):
            types -= {"number", "integer"}  # the one decimal type stands for both its spellings
        source = ScopedSchema(self._definitions, every[0] if len(every) == 1 else {"allOf": every})
        return _union([self._typed(one, parts, name, source) for one in sorted(types)])

    def _conjuncts(self, schema: Subschema) -> Iterator[Subschema]:
        yield schema
        if isinstance(schema, dict):
            referred = [self._definitions.target(schema)] if "$ref" in schema else []
            for part in (*referred, *schema.get("allOf", ())):
                yield from self._conjuncts(part)

    def _typed(
        self, kind: str, parts: list[dict[str, Any]], name: str, source: ScopedSchema
    ) -> Schema:
        unit = next(filter(None, map(connect_name, parts)), None)
        if kind == "integer":
            is_int = unit is not None and unit.endswith((".Date", ".Time"))
            return Primitive("int" if is_int else "long", connect_name=unit)
        if kind == "string":
            if listed := [values for part in parts for values in choices_of(part)]:
                symbols = [v for v in listed[0] if type(v) is str and all(v in o for o in listed)]
                return Enum(name, tuple(dict.fromkeys(symbols)), nominal=False)
            if scale := next(filter(None, map(connect_scale, parts)), None):
                return Primitive("bytes", Logical("decimal", 1000, int(scale)), CONNECT_DECIMAL)
            is_time = any(part.get("format") == "date-time" for part in parts)
            return TIMESTAMP if is_time else _text(unit, parts)
        if kind == "array":
            uniform = (part for part in parts if "prefixItems" not in part)
            items = [p["items"] for p in uniform if not isinstance(p.get("items", []), list)]
            return Array(self._node(items, name), native=source)
        if kind != "object":
            return {"null": untyped.NULL, "boolean": untyped.BOOLEAN}.get(kind, untyped.NUMBER)
        uniform = (part for part in parts if "patternProperties" not in part)
        values = [p["additionalProperties"] for p in uniform if "additionalProperties" in p]
        if not any("properties" in part for part in parts) and False not in values:
            return Map(self._node(values, name), native=source)
        doc = next((part["description"] for part in parts if "description" in part), None)
        titles = (part.get("connect.name", part.get("title")) for part in parts)
        known_as = next((title for title in titles if isinstance(title, str)), None)
        record = Record(name, doc=doc, connect_name=known_as, nominal=False, native=source)
        self._unfilled.append((record, parts))
        return record

    def _fill(self, record: Record, parts: list[dict[str, Any]]) -> None:
        required = {name for part in parts for name in part.get("required", ())}
        declared: dict[str, list[Subschema]] = {}
        for part in parts:
            for name, schema in part.get("properties", {}).items():
                declared.setdefault(name, []).append(schema)
        for name, every in declared.items():
            node = self._node(every, _name(name.title()) or "Value")
            optional = name not in required
            doc = every[0].get("description") if isinstance(every[0], dict) else None
            field = Field(
                name,
                _union([untyped.NULL, node]) if optional else node,
                has_default=optional,
                doc=doc,
                tags=_tags(every[0]),
                declared=frozenset((id(p), name) for p in parts if name in p.get("properties", ())),
                native=ScopedSchema(self._definitions, {"allOf": every}),
            )
            self.written[field] = every[0]
            record.fields.append(field)


def _text(unit: str | None, parts: list[dict[str, Any]]) -> Primitive:
    given = (part.get("connect.parameters") for part in parts)
    allowed = next((str(p["allowed"]) for p in given if type(p) is dict and "allowed" in p), None)
    is_bytes = any(part.get("connect.type") == "bytes" for part in parts)
    return Primitive("string", None, unit, allowed, native=_BASE64 if is_bytes else None)


def _tags(schema: Subschema) -> tuple[str, ...]:
    tags = schema.get("confluent:tags") if isinstance(schema, dict) else None
    return tuple(
        one for one in (tags if isinstance(tags, list) else [tags]) if isinstance(one, str)
    )


def _name(title: str) -> str:
    return re.sub(r"[^\w.]", "", title).strip(".")


def _union(nodes: Sequence[Schema]) -> Schema:
    """It has at most one type for numbers and one for text, so a value's own type picks these."""
    if untyped.ANY in nodes:
        return untyped.ANY
    branches = list(dict.fromkeys(branch for node in nodes for branch in branches_of(node)))
    texts = [b for b in branches if b is TIMESTAMP or kind_of(b) in ("string", "enum")]
    texts += filter(is_base64_decimal, branches)
    numbers = [b for b in branches if is_integer(b) or b is untyped.NUMBER]
    merged: dict[Schema, Schema] = {}
    if len(texts) > 1:
        enums = [one for one in texts if isinstance(one, Enum)]
        symbols = tuple(dict.fromkeys(symbol for one in enums for symbol in one.symbols))
        text = replace(enums[0], symbols=symbols) if enums == texts else untyped.TEXT
        merged |= dict.fromkeys(texts, text)
    if len(numbers) > 1:
        whole = Primitive("long")
        merged |= dict.fromkeys(numbers, untyped.NUMBER if untyped.NUMBER in numbers else whole)
    kept = sorted(dict.fromkeys(merged.get(b, b) for b in branches), key=is_null, reverse=True)
    return Union(tuple(kept)) if len(kept) > 1 else next(iter(kept), untyped.NULL)
