"""One place in a JSON Schema: its types in the model, and the annotations that the model lacks."""

from typing import Any, NamedTuple, Self

from enforcer.formats import untyped
from enforcer.formats.json.documents import ScopedSchema
from enforcer.formats.json.parse import types_of
from enforcer.schema.kinds import branches_of, is_null, item_type
from enforcer.schema.model import Array, Field, Map, Schema


class Part(NamedTuple):
    schema: Schema
    subschemas: list[dict[str, Any]]  # all that describe this very value
    may_be_absent: bool = False

    @classmethod
    def of(cls, schema: Schema) -> Self:
        return cls(schema, _subschemas(schema.native))

    @classmethod
    def of_field(cls, field: Field) -> Self:
        return cls(field.schema, _subschemas(field.native), field.has_default)

    @classmethod
    def within(cls, collection: Array | Map) -> Self:
        """An array's items, or a map's values."""
        keyword = "items" if isinstance(collection, Array) else "additionalProperties"
        source, inner = collection.native, cls.of(collection).stated(keyword)
        return cls(item_type(collection), _subschemas(source and source._replace(schema=inner)))

    @property
    def nodes(self) -> list[Schema]:
        """Its types other than null. There are none where the schema leaves its type open."""
        if self.schema is untyped.ANY or branches_of(self.schema) == untyped.ANY.branches:
            return []
        return [node for node in branches_of(self.schema) if not is_null(node)]

    @property
    def is_nullable(self) -> bool:
        """The model can't tell: it gives null to a property that may only be left out, too."""
        return any("type" in one and "null" in types_of(one) for one in self.subschemas)

    def stated(self, keyword: str) -> Any:
        return next((one[keyword] for one in self.subschemas if keyword in one), None)


def _subschemas(source: ScopedSchema | None) -> list[dict[str, Any]]:
    """Loading has refused any `$ref` that leads back to itself, so this ends."""
    found = [source.schema] if source else []
    for one in found:
        if source and isinstance(one, dict):
            found += [source.definitions.target(one)] if "$ref" in one else []
            found += (part for key in ("allOf", "oneOf", "anyOf") for part in one.get(key, ()))
    return [one for one in found if isinstance(one, dict)]
