"""A schema as the registry holds it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, field_validator

from enforcer import formats
from enforcer.formats.base import Format, SchemaError
from enforcer.schema.model import Schema

# A schema and those that it refers to, as a format's documents; or why it is not of that format.
Answer: TypeAlias = tuple[Any, tuple[Any, ...]] | str

LATEST = -1  # as the version of a reference


class Reference(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    subject: str
    version: int


class Dependency(NamedTuple):
    name: str  # what its user calls it: an Avro type, a JSON Schema `$ref` or a Protobuf import
    text: str


class Registration(BaseModel):
    id: int


class Stored(BaseModel):
    """The body of the registry's answers about one schema."""

    model_config = ConfigDict(frozen=True)

    text: str = Field(alias="schema")
    kind: str = Field("AVRO", alias="schemaType")
    references: tuple[Reference, ...] = ()
    id: int | None = None
    version: int | None = None
    metadata: dict[str, Any] | None = None
    rule_set: dict[str, Any] | None = Field(None, alias="ruleSet")

    @field_validator("kind", "references", mode="before")
    @classmethod
    def _null_is_the_default(cls, value: object, info: Any) -> object:
        return cls.model_fields[info.field_name].default if value is None else value


@dataclass(frozen=True)
class RegisteredSchema:
    """Registering it under another subject copies it verbatim, with its references and rules."""

    text: str
    kind: str = "AVRO"
    references: tuple[Reference, ...] = ()
    id: int | None = None
    dependencies: tuple[Dependency, ...] = ()  # all that it refers to, each before its users
    problem: str | None = None  # why the above is incomplete
    metadata: dict[str, Any] | None = field(default=None, hash=False)
    rule_set: dict[str, Any] | None = field(default=None, hash=False)
    printed: str | None = None  # the registry's own text, where `text` is its compiled form

    @property
    def size(self) -> int:
        return len(self.text) + sum(len(dependency.text) for dependency in self.dependencies)

    @property
    def answer(self) -> Answer:
        """In its own format, to compare with another's."""
        name = self.kind.lower()
        try:
            format = formats.format_named(name if name in formats.NAMES else formats.DEFAULT)
        except formats.MissingExtra:
            format = formats.format_named()  # no contract that loaded is of that format
        return self.answer_in(format)

    @property
    def has_unreadable_source(self) -> bool:
        """Whether it is a whole Protobuf schema that does not compile."""
        if self.kind != "PROTOBUF" or self.problem is not None:
            return False
        try:
            return isinstance(self.parse_in(formats.format_named("protobuf")), str)
        except formats.MissingExtra:
            return False  # no contract that loaded is of that format

    def answer_in(self, format: Format) -> Answer:
        """What `ContractJudge.learn` takes."""
        if self.kind != format.name.upper():
            return f"a {self.kind[:20]} schema"
        if self.problem is not None:
            return self.problem
        try:
            references = tuple(format.reference(one.name, one.text) for one in self.dependencies)
            return format.document(self.text), references
        except SchemaError as error:
            return str(error)

    def parse_in(
        self, format: Format, root: Hashable = None, like: Schema | None = None
    ) -> Schema | str:
        """The schema, or why it is not one of that format."""
        answer = self.answer_in(format)
        parse = format.parse if like is None else partial(format.parse_like, like)
        try:
            return answer if isinstance(answer, str) else parse(*answer, root)
        except SchemaError as error:
            return str(error)

    def request(self) -> dict[str, Any]:
        body: dict[str, Any] = {"schema": self.printed or self.text}
        if self.kind != "AVRO":
            body["schemaType"] = self.kind
        if self.references:
            body["references"] = [reference.model_dump() for reference in self.references]
        if self.metadata is not None:
            body["metadata"] = self.metadata
        if self.rule_set is not None:
            body["ruleSet"] = self.rule_set
        return body
