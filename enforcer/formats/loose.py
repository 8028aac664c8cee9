"""A record as it stands: one that parses, whether or not it meets its schema.

Such a record is given with a schema made for it. That is the writer's schema wherever a value
fits. A value that doesn't fit has the type that it really has, and what the writer doesn't declare
is one more field. So rules and viewers read it as they read any record.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

from enforcer.formats import untyped
from enforcer.schema.kinds import branches_of, is_null, item_type, untag
from enforcer.schema.model import Array, Field, Map, Primitive, Record, Schema, Union

Typed: TypeAlias = tuple[Schema, Any]  # a value in the scanner's form, with its unions tagged
# The way to one value of a record: fields' names, maps' keys and arrays' indexes.
Location: TypeAlias = tuple[str | int, ...]

# Expressions are compiled for each schema, so records of the same shape must share one.
MOST_SHAPES = 4096

_MISFIT, _UNDECLARED = "misfit", "undeclared"
# Bytes or a number that can't be told to be this field's value at all.
RAW_BYTES, RAW_NUMBER = Primitive("bytes", native="raw"), Primitive("long", native="raw")
# The text of a number that has more decimal places than the model holds. It is not a string.
RAW_DIGITS = Primitive("string", native="raw")


class Editor(ABC):
    """Changes single values of a record, and keeps all the rest. Its methods raise `Misfit`."""

    @abstractmethod
    def put(self, location: Location, wanted: Schema, value: Any) -> None:
        """`value` is as `Format.reencode` takes it for the type `wanted`."""

    @abstractmethod
    def remove(self, location: Location, field: Field | None) -> None:
        """Makes an optional field null, or takes out a value for which there is no `field`."""

    def rename(self, location: Location, name: str) -> None:
        """Only a format whose records spell out their own keys is asked to."""
        raise NotImplementedError

    @abstractmethod
    def body(self) -> bytes: ...

    @abstractmethod
    def carry_into(self, schema: Schema, datum: bytes, undeclared: Sequence[Location]) -> bytes:
        """Adds those of its values to `datum`, which is this record written in another schema."""


def misfit(node: Schema, value: Any) -> Typed:
    """A value that is not of its declared type, but of `node`, which may be a tagged union."""
    return _misfit(node), value


def is_misfit(schema: Schema) -> bool:
    return schema.native is _MISFIT


def is_raw(node: Schema) -> bool:
    return node is RAW_BYTES or node is RAW_NUMBER or node is RAW_DIGITS


def is_undeclared(field: Field) -> bool:
    return field.native is _UNDECLARED


def within(declared: Schema, branch: Schema, part: Typed) -> Typed:
    """A value that was read as that branch. If all of it fitted, it keeps the declared type."""
    if part[0] is not branch:
        return part
    if sum(not is_null(one) for one in branches_of(declared)) < 2:
        return declared, part[1]
    return declared, (branches_of(declared).index(branch), part[1])


def absent(declared: Schema) -> Typed:
    return _nullable(declared), None


def record_of(declared: Record, parts: Mapping[str, Typed]) -> Typed:
    """`parts` has every declared field, and whatever else the record holds."""
    shape = tuple((name, schema) for name, (schema, _) in parts.items())
    return _record(declared, shape), {name: value for name, (_, value) in parts.items()}


def collection_of(declared: Array | Map, parts: Mapping[Any, Typed]) -> Typed:
    """`parts` are by key, or by index."""
    schema: Schema = declared
    values = [value for _, value in parts.values()]
    if any(own is not item_type(declared) for own, _ in parts.values()):
        plain = [_branch(*part) for part in parts.values()]
        nodes = tuple(dict.fromkeys(node for node, value in plain if value is not None))
        tags = {node: tag for tag, node in enumerate(nodes, 1)}
        schema = _collection(isinstance(declared, Map), nodes)
        values = [
            (tags[node], value) if value is not None and len(nodes) > 1 else value
            for node, value in plain
        ]
    return schema, values if isinstance(declared, Array) else dict(zip(parts, values, strict=True))


def parts_of(whole: Typed) -> Iterator[tuple[str | int, Field | None, Typed]]:
    """The step to each value that it holds directly, the field if that is one, and the value."""
    node, value = untag(*whole)
    if value is None:
        return
    if isinstance(node, Record):
        yield from ((one.name, one, (one.schema, value.get(one.name))) for one in node.fields)
    elif isinstance(node, Array | Map):
        items = value.items() if isinstance(node, Map) else enumerate(value)
        yield from ((step, None, (item_type(node), item)) for step, item in items)


def undeclared_in(whole: Typed, path: str = "") -> Iterator[tuple[Location, str]]:
    """Where each undeclared value is, and the path of its holder as a contract spells it."""
    for step, field, part in parts_of(whole):
        if field is not None and is_undeclared(field):
            yield (step,), path
        else:
            below = f"{path}.{step if field else '*'}".removeprefix(".")
            yield from (((step, *rest), holder) for rest, holder in undeclared_in(part, below))


def _branch(schema: Schema, value: Any) -> Typed:
    node, value = untag(schema, value)
    return (_marked(node) if is_misfit(schema) and not is_raw(node) else node), value


@lru_cache(MOST_SHAPES)
def _marked(node: Schema) -> Schema:
    """A union can't hold another, so among a collection's items the branch bears the mark."""
    return replace(node, native=_MISFIT)


@lru_cache(MOST_SHAPES)
def _misfit(node: Schema) -> Schema:
    return replace(_nullable(node), native=_MISFIT)


@lru_cache(MOST_SHAPES)
def _nullable(declared: Schema) -> Schema:
    branches = branches_of(declared)
    return declared if any(map(is_null, branches)) else Union((untyped.NULL, *branches))


@lru_cache(MOST_SHAPES)
def _record(declared: Record, shape: tuple[tuple[str, Schema], ...]) -> Record:
    if shape == tuple((field.name, field.schema) for field in declared.fields):
        return declared
    own = {field.name: field for field in declared.fields}
    fields = [
        Field(name, schema, native=_UNDECLARED)
        if name not in own
        else own[name]
        if own[name].schema is schema
        else replace(own[name], schema=schema, implicit_presence=False)
        for name, schema in shape
    ]
    # Without Connect's name, nothing takes a damaged record for the decimal that it should spell.
    return replace(declared, fields=fields, connect_name=None)


@lru_cache(MOST_SHAPES)
def _collection(is_map: bool, nodes: tuple[Schema, ...]) -> Schema:
    return (Map if is_map else Array)(Union((untyped.NULL, *nodes)))
