"""The parts of a registered schema that make it a data contract, as Confluent's API gives them."""

from typing import Any

from pydantic import BaseModel, Field, model_validator


class _Part(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return (
            {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given
        )


class ConfluentRule(_Part):
    name: str = "unnamed"
    doc: str = ""
    kind: str = ""
    mode: str = ""
    type: str = ""
    tags: list[str] = []
    expr: str = ""
    on_failure: str = Field("ERROR", alias="onFailure")  # for WRITEREAD, two with a comma
    disabled: bool = False


class RuleSet(_Part):
    domain: list[ConfluentRule] = Field([], alias="domainRules")
    migration: list[ConfluentRule] = Field([], alias="migrationRules")
    encoding: list[ConfluentRule] = Field([], alias="encodingRules")


class SubjectMetadata(_Part):
    tags: dict[str, list[str]] = {}  # by a field's full name, which may have wildcards
    properties: dict[str, str] = {}
    sensitive: list[str] = []  # the properties that must not be shown
