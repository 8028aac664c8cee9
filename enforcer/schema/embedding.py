"""Carriers: values that hold a record in an encoding of its own, as text can hold JSON.

To its format a carrier is still a string, bytes or an Any. So what is registered, admitted and
compared is the outer schema alone, and `holders_within` ends at a carrier. Paths go on inside it,
and rules see it as the record that it holds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from enforcer.schema.kinds import (
    branches_of,
    copies_within,
    holders_within,
    is_null,
    item_type,
    types_holding,
)
from enforcer.schema.model import Array, Embedded, Field, Map, Primitive, Record, Schema, Union

_NULL = Primitive("null")


def is_any(node: Schema) -> bool:
    """Whether it holds an encoded record of any type, as Protobuf's `Any` does."""
    return isinstance(node, Record) and any(field.opaque for field in node.fields)


def inner_branches(declared: Schema) -> tuple[Schema, ...]:
    """Its branches, with each carrier replaced by those of the record that it holds."""
    return tuple(
        inner
        for node in branches_of(declared)
        for inner in (inner_branches(node.embedded.schema) if node.embedded else [node])
    )


def schemas_within(schema: Schema) -> list[Schema]:
    """The schema, and then each one that is embedded in it at any depth."""
    found = [schema]
    for one in found:
        held = (node.embedded.schema for node in holders_within(one) if node.embedded)
        found += [inner for inner in dict.fromkeys(held) if inner not in found]
    return found


@lru_cache(maxsize=256)
def leading_to_carriers(schema: Schema) -> frozenset[Schema]:
    """Its carriers, and the types that hold one. Only for a schema that has finished loading."""
    return frozenset(types_holding(schema, lambda node: node.embedded))


def carriers_in(schema: Schema) -> Iterator[tuple[Field | None, int, Embedded]]:
    """Each of its own carriers: the field, how many `*` steps lie beneath it, and what is held."""
    holding = types_holding(schema, lambda node: node.embedded)
    records = (node for node in holders_within(schema) if isinstance(node, Record))
    pending: list[tuple[Field | None, int, Schema]] = [(None, 0, schema)]
    pending += ((field, 0, field.schema) for record in records for field in record.fields)
    for field, stars, declared in pending:
        for node in branches_of(declared) if declared in holding else ():
            if node.embedded:
                yield field, stars, node.embedded
            elif isinstance(node, Array | Map):
                pending.append((field, stars + 1, item_type(node)))


def carrying(declared: Schema, stars: int, embedded: Embedded) -> Schema:
    """A copy of the type in which the value beneath so many `*` steps is a carrier.

    Nothing is changed in place, because a format may use one node for all its strings.
    """
    if isinstance(declared, Union):
        branches = (carrying(branch, stars, embedded) for branch in declared.branches)
        return replace(declared, branches=tuple(branches))
    if not stars:
        return declared if is_null(declared) else replace(declared, embedded=embedded)
    if held := declared.embedded:
        inner = carrying(held.schema, stars, embedded)
        return replace(declared, embedded=held._replace(schema=inner))
    if isinstance(declared, Array):
        return replace(declared, items=carrying(declared.items, stars - 1, embedded))
    if isinstance(declared, Map):
        return replace(declared, values=carrying(declared.values, stars - 1, embedded))
    return declared


@lru_cache(maxsize=256)
def opened(schema: Schema) -> Schema:
    """The type of what the walker builds for a rule: each carrier is the record that it holds."""
    if not leading_to_carriers(schema):
        return schema
    twins = copies_within(schema)
    for twin in twins.values():
        if isinstance(twin, Record):
            for field in twin.fields:
                field.schema = _held_by(field.schema)
        elif isinstance(twin, Array):
            twin.items = _held_by(twin.items)
        elif isinstance(twin, Map):
            twin.values = _held_by(twin.values)
    return _held_by(twins[schema])


def _held_by(declared: Schema) -> Schema:
    """A carrier's only other branch is null. It goes last, so the record's own keep their tags."""
    embedded = next((node.embedded for node in branches_of(declared) if node.embedded), None)
    if embedded is None:
        return declared
    inner = opened(embedded.schema)
    is_optional = b"" in embedded.blanks or any(map(is_null, branches_of(declared)))
    if not is_optional or any(map(is_null, branches_of(inner))):
        return inner
    return Union((*branches_of(inner), _NULL))
