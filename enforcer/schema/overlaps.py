"""Unions whose branches overlap, as those of JSON Schema can: one value may fit several."""

from collections.abc import Iterable

from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Array, Map, Record, Schema


def overlapping(types: Iterable[Schema]) -> tuple[Schema, ...]:
    """The objects and arrays among the types, unless each value can be only one of them."""
    nodes = dict.fromkeys(node for one in types for node in branches_of(one))
    objects = [node for node in nodes if isinstance(node, Record | Map)]
    arrays = [node for node in nodes if isinstance(node, Array)]
    return (*objects, *arrays) if len(objects) > 1 or len(arrays) > 1 else ()


def inner_types(group: Iterable[Schema], kind: type, step: str) -> list[Schema]:
    """The types that `group` gives the part at that step of a value of that kind."""
    if kind is Array:
        return [node.items for node in group if isinstance(node, Array)]
    records = (node for node in group if isinstance(node, Record))
    named = [field.schema for node in records for field in node.fields if field.name == step]
    return named + [node.values for node in group if isinstance(node, Map)]
