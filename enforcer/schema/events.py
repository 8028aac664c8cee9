"""Event types: the records of a union at a schema's top level, and what paths call them."""

from collections import Counter
from functools import lru_cache

from enforcer.schema.model import Record, Schema, Union


def event_types(schema: Schema) -> tuple[Record, ...]:
    """Empty unless the schema is a union of nothing but records."""
    return tuple(type_steps(schema))


@lru_cache(maxsize=256)
def _union_steps(union: Union) -> dict[Record, str]:
    records = [branch for branch in union.branches if isinstance(branch, Record)]
    if len(records) < len(union.branches):
        return {}
    # A bare name in a path means a field before it means a type.
    uses = Counter(record.name for record in records)
    uses.update(field.name for record in records for field in record.fields)
    return {one: one.name if uses[one.name] == 1 else bracketed(one) for one in records}


def type_steps(schema: Schema) -> dict[Record, str]:
    """Each event type's step in a path: `Placed`, or `[shop.Placed]` where the name clashes."""
    return _union_steps(schema) if isinstance(schema, Union) else {}


def bracketed(record: Record) -> str:
    return f"[{record.full_name}]"


def type_at(schema: Schema, step: str) -> Record | None:
    """The event type that a path's first step names."""
    steps = type_steps(schema)
    return next((one for one, own in steps.items() if step in (own, bracketed(one))), None)


def types_called(schema: Schema, name: str) -> list[Record]:
    """For a clause that takes a type's name, short or full. Several are an ambiguity."""
    types, name = event_types(schema), name.removeprefix("[").removesuffix("]")
    exact = [one for one in types if one.full_name == name]
    return exact or [one for one in types if one.name == name]
