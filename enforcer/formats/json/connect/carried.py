"""Marks a writer's schema with the envelope that it came from."""

from dataclasses import replace

from enforcer.formats.json.connect.wire import NO_SCHEMA
from enforcer.formats.json.documents import ScopedSchema
from enforcer.schema.model import Schema


class _Carried(ScopedSchema):
    text = NO_SCHEMA
    is_converted = False


def marked(schema: Schema, text: bytes, *, is_converted: bool) -> Schema:
    """A copy of the top node. Unless `is_converted`, it is a listed schema that `text` matches."""
    native = _Carried(*schema.native)
    native.text, native.is_converted = text, is_converted
    return replace(schema, native=native)


def text_of(schema: Schema) -> bytes:
    """What the envelopes of this writer's records have under "schema"."""
    return schema.native.text if isinstance(schema.native, _Carried) else NO_SCHEMA


def is_converted(schema: Schema) -> bool:
    """Whether it is made from an envelope's schema, and so says nothing but names and types."""
    return isinstance(schema.native, _Carried) and schema.native.is_converted
