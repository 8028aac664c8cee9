"""A parsed schema of any format: a graph of nodes, cyclic where a record refers to itself.

Nodes compare by identity, and every use of a named type is the same node.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

PrimitiveName: TypeAlias = Literal[
    "null", "boolean", "int", "long", "float", "double", "bytes", "string"
]
PERSONAL_TAGS = frozenset({"PII", "PCI", "PHI", "PRIVATE", "SENSITIVE"})


class Logical(NamedTuple):
    """A logical type that is valid for its base type; the parser drops the others."""

    name: str
    precision: int = 0
    scale: int = 0


class Embedded(NamedTuple):
    """The record that a carrier holds. See `embedding`."""

    schema: Schema
    format: str  # the name of the format that it is written in
    path: str  # the entry of a contract's `fields` that says so
    blanks: tuple[bytes, ...] = ()  # what stands for no record, such as Debezium's placeholder


@dataclass(eq=False)
class Node:
    # What its format knows beyond this model, such as a field's number. Nothing else reads it.
    native: Any = field(default=None, kw_only=True, repr=False)
    # Why an annotation that its author wrote, such as a logical type, has no effect.
    ignored: str | None = field(default=None, kw_only=True, repr=False)
    # Only in a contract's current schema, where `embeds` has made this type a carrier.
    embedded: Embedded | None = field(default=None, kw_only=True, repr=False)


@dataclass(eq=False)
class Primitive(Node):
    type: PrimitiveName
    logical: Logical | None = None
    connect_name: str | None = None
    allowed: str | None = None  # Connect's parameter of that name: a database enum's values


@dataclass(eq=False)
class Named(Node):
    full_name: str
    aliases: tuple[str, ...] = field(default=(), kw_only=True)  # full names
    doc: str | None = field(default=None, kw_only=True)
    connect_name: str | None = field(default=None, kw_only=True)
    # Otherwise, as in JSON Schema, the name is only a label, unless it chooses among branches.
    nominal: bool = field(default=True, kw_only=True)

    @property
    def name(self) -> str:
        return self.full_name.rpartition(".")[2]


@dataclass(eq=False)
class Fixed(Named):
    size: int
    logical: Logical | None = None


@dataclass(eq=False)
class Enum(Named):
    symbols: tuple[str, ...]
    default: str | None = None


@dataclass(eq=False)
class Field(Node):
    name: str
    schema: Schema
    has_default: bool = False
    default: Any = None  # as written in the schema's JSON
    aliases: tuple[str, ...] = ()
    doc: str | None = None
    tags: tuple[str, ...] = field(default=(), kw_only=True)  # its `confluent:tags`
    # In a format without named types, each object of the schema's text that declares it, by id,
    # with its name there. Fields that share one of these are uses of the same declaration.
    declared: frozenset[tuple[int, str]] = field(default=frozenset(), kw_only=True, repr=False)
    # True if it is never null, and counts as unset when it is its zero. See `presence`.
    implicit_presence: bool = field(default=False, kw_only=True)
    # True if its bytes are an encoded record of any type, as in Protobuf's `Any`.
    opaque: bool = field(default=False, kw_only=True)

    @property
    def personal_tag(self) -> str | None:
        return next((tag for tag in self.tags if tag.upper() in PERSONAL_TAGS), None)


@dataclass(eq=False)
class Record(Named):
    fields: list[Field] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Array(Node):
    items: Schema


@dataclass(eq=False)
class Map(Node):
    values: Schema


@dataclass(eq=False)
class Union(Node):
    branches: tuple[Schema, ...]


Schema: TypeAlias = Primitive | Fixed | Enum | Record | Array | Map | Union
