"""Apicurio's framings for Protobuf, which name the message without its package.

Where the schema's id comes before the body, the name follows it, as a message with one string
field, preceded by its length. Where the id is in a header, Apicurio 2 puts the name in one too.
Apicurio 3 writes that header as well, but still puts the name before the body, and reads it there.
"""

import re
from collections.abc import Hashable

from enforcer.formats.base import SchemaError
from enforcer.formats.protobuf.parse import Types
from enforcer.schema.model import Record
from enforcer.schema.varint import read_varint, varint
from enforcer.wire.apicurio import MESSAGE_HEADERS, Apicurio
from enforcer.wire.apicurio3 import Apicurio3
from enforcer.wire.base import Frame, Headers, Misframed, Part, Rooted, SchemaRef, id_of

_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_]{0,511}")


class NamingApicurio(Apicurio):
    always_prefixes = False

    def id_headers(self, part: Part) -> tuple[str, ...]:
        return (*super().id_headers(part), MESSAGE_HEADERS[part])

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        frame = super().unframe(data, headers, part)
        if isinstance(frame, Misframed) or frame.ref is None:
            return frame
        if frame.start or self.always_prefixes:
            name, start = _read_name(data, frame.start)
            fault = Misframed("the message's name before the body, as Apicurio writes it")
        else:
            name, start = dict(headers or ()).get(MESSAGE_HEADERS[part]), 0
            fault = Misframed(f"the message's name in the {MESSAGE_HEADERS[part]} header", name)
        if name is None or not _NAME.fullmatch(name):
            return fault
        return Frame(Rooted(id_of(frame.ref), name.decode()), start)

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        assert isinstance(ref, Rooted)
        return super().frame(ref.id, _wrapped(str(ref.root).encode()) + body)

    def lead_in(self, root: Hashable) -> bytes:
        return _wrapped(str(root).encode()) if self.always_prefixes else b""


class NamingApicurio3(NamingApicurio, Apicurio3):
    always_prefixes = True


def message_named(types: Types, file: str, name: str) -> Record:
    """Apicurio's deserializer looks among the outermost messages, so those come first."""
    for nested in (False, True):
        found = [one for one in types.messages_in(file, nested=nested) if one.name == name]
        if len(found) == 1:
            return found[0]
    # The name is part of a record, so it is not quoted.
    raise SchemaError("a schema that lacks the message which the record names, or has several")


def _wrapped(name: bytes) -> bytes:
    field = b"\n" + varint(len(name)) + name
    return varint(len(field)) + field


def _read_name(data: bytes, start: int) -> tuple[bytes | None, int]:
    """Only in the form that serializers write, so no consumer can find another name there."""
    _, at = read_varint(data, start)
    length, at = read_varint(data, at + 1)
    name = data[at : at + min(max(length, 0), 1024)]
    return (name, at + length) if data.startswith(_wrapped(name), start) else (None, start)
