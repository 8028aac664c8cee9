"""The parts of a registered schema that make it a data contract, as Confluent's API gives them."""

from typing import Any

from pydantic import BaseModel, Field, model_validator

from enforcer.schema.model import Record
from enforcer.schema.paths import Target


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

    def tags_of(self, target: Target) -> list[str]:
        """Those in the schema, and those given here."""
        given = (tags for glob, tags in self.tags.items() if _matches(glob, full_name(target)))
        inline = (field.tags for field in target.fields)
        return sorted({tag for tags in (*inline, *given) for tag in tags})


def full_name(target: Target) -> str:
    """Of the field that holds the value: its record's full name, then its own."""
    holder = list(target.lineage())[target.stars + 1]
    field = target.fields[0]
    record = next(one for one in holder.nodes if isinstance(one, Record) and field in one.fields)
    return f"{record.full_name}.{field.name}"


def _matches(glob: str, name: str) -> bool:
    """`**` stands for anything, `*` for anything but a dot, and `?` for one character of that."""
    reached = {0}
    for step in _steps(glob):
        if step in ("*", "**"):
            ends = (
                (at, len(name) if step == "**" else f"{name}.".index(".", at)) for at in reached
            )
            reached = {at for start, end in ends for at in range(start, end + 1)}
        else:
            inside = (at for at in reached if at < len(name))
            reached = {
                at + 1 for at in inside if name[at] == step or (step == "?" and name[at] != ".")
            }
    return len(name) in reached


def _steps(glob: str) -> list[str]:
    return ["**" if step == "\0" else step for step in glob.replace("**", "\0")]
