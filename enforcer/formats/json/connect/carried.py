"""Marks a writer's schema with the envelope that it came from."""

from dataclasses import replace

from enforcer.formats.json.connect.wire import NO_SCHEMA
from enforcer.formats.json.documents import ScopedSchema
from enforcer.schema.events import event_types
from enforcer.schema.model import Schema, Union


class _Carried(ScopedSchema):
    text = NO_SCHEMA
    is_converted = False
    demands: Schema | None = None


def marked(schema: Schema, text: bytes, demands: Schema, *, is_converted: bool) -> Schema:
    """A copy of the top node. Unless `is_converted`, it is a listed schema that `text` matches."""
    native = _Carried(*schema.native)
    native.text, native.demands, native.is_converted = text, demands, is_converted
    if isinstance(schema, Union) and (types := event_types(schema)):
        # A record may be judged and masked as one of these alone, and still has its envelope.
        branches = (
            marked(one, text, demands, is_converted=is_converted) if one in types else one
            for one in schema.branches
        )
        schema = replace(schema, branches=tuple(branches))
    return replace(schema, native=native)


def text_of(schema: Schema) -> bytes:
    """What the envelopes of this writer's records have under "schema"."""
    return schema.native.text if isinstance(schema.native, _Carried) else NO_SCHEMA


def is_converted(schema: Schema) -> bool:
    """Whether it is made from an envelope's schema, and so says nothing but names and types."""
    return isinstance(schema.native, _Carried) and schema.native.is_converted


def demands_of(schema: Schema) -> Schema | None:
    """What a payload must meet for Connect to read it with this writer's envelope."""
    return schema.native.demands if isinstance(schema.native, _Carried) else None
