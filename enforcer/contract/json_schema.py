"""The JSON Schema of a contract file, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from enforcer.contract.model import ContractSpec


class _AsWritten(GenerateJsonSchema):
    """An optional key is left out of a file, never written as null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") in (None, "", [], {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def contract_json_schema() -> dict[str, Any]:
    schema = ContractSpec.model_json_schema(schema_generator=_AsWritten)
    # A contract that extends another file may inherit all but its name and version.
    whole, schema["required"] = schema["required"], ["contract", "version"]
    schema |= {"if": {"required": ["extends"]}, "else": {"required": whole}}
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "enforcer contract"}
