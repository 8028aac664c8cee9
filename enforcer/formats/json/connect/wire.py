"""Finds the schema that an envelope carries."""

import hashlib
from typing import Any

from enforcer.engine.json import envelope_parts
from enforcer.wire.base import Carried, Frame, Headers, Located, Part, SchemaRef, Wire

NO_SCHEMA = b"null"
ID_DIGITS = 32  # of a SHA-256. With fewer, a producer could find two schemas that share an id.

_KEYS = frozenset({"schema", "payload"})


def is_envelope(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == _KEYS


class Connect(Wire):
    """The envelope is itself JSON, so a body is the whole record, and the scanner checks it.

    A record without a schema, or without an envelope, is judged by the contract's own schema.
    """

    name = "connect"
    uses_registry = has_subjects = False
    carries_schema = True

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame:
        return Frame(self.locate(data).ref)

    def locate(self, data: bytes) -> Located:
        if (parts := envelope_parts(data)) is None:
            return Located(None, 0, b"")
        opening, start, stop = parts["schema"]
        text, payload = data[start:stop], parts["payload"][1]
        id = hashlib.sha256(text).hexdigest()[:ID_DIGITS]
        ref = None if text == NO_SCHEMA else Carried(id, text)
        if payload > start:
            return Located(ref, payload, data[:payload])
        return Located(ref, 0, data[opening:] if data[stop:].strip() == b"}" else b"")

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        return body
