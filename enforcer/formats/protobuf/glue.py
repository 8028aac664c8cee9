"""Glue's framing for Protobuf: the body starts with its message's index, and is compressed with it.

The index is a plain varint. It counts all of the file's messages in the order of their full names,
with those that are nested, and with the entry message that protoc makes for each map.
"""

from enforcer.formats.base import SchemaError
from enforcer.formats.protobuf.parse import Types
from enforcer.schema.model import Record
from enforcer.schema.varint import read_varint, varint
from enforcer.wire.base import Frame, Headers, Misframed, Part, Rooted, SchemaRef, id_of
from enforcer.wire.glue import Glue


class IndexedGlue(Glue):
    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        frame = super().unframe(data, headers, part)
        if isinstance(frame, Misframed) or frame.ref is None:
            return frame
        index, start = read_varint(data if frame.inflated is None else frame.inflated, frame.start)
        if index < 0:
            return Misframed("the message's index after the schema version id")
        ref = Rooted(id_of(frame.ref), index)
        if frame.inflated is None:
            return Frame(ref, start)
        return Frame(ref, 0, frame.inflated[start:])

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        assert isinstance(ref, Rooted)
        assert isinstance(ref.root, int)
        return super().frame(ref.id, varint(ref.root) + body)


def message_at(types: Types, file: str, index: int) -> Record:
    names = _in_order(types, file)
    if index >= len(names):
        raise SchemaError(f"a schema that has no message at the index {index}")
    return types.record(names[index])


def index_of(record: Record) -> int:
    native = record.native
    return _in_order(native.types, native.descriptor.file.name).index(record.full_name)


def _in_order(types: Types, file: str) -> list[str]:
    declared = types.files[file].descriptor
    messages = [
        (f"{declared.package}.{one.name}".lstrip("."), one) for one in declared.message_type
    ]
    for name, message in messages:
        messages += [(f"{name}.{one.name}", one) for one in message.nested_type]
    return sorted(name for name, _ in messages)
