"""Avro's single-object encoding: a marker, and the schema's fingerprint in little-endian order."""

from enforcer.wire.base import Frame, Headers, Misframed, Part, SchemaRef, Wire

_MARKER = b"\xc3\x01"


class SingleObject(Wire):
    name = "single_object"
    uses_registry = has_subjects = False

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        if len(data) >= 10 and data.startswith(_MARKER):
            return Frame(data[9:1:-1].hex(), 10)
        return Misframed("the bytes C3 01 and an eight-byte schema fingerprint")

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        return _MARKER + bytes.fromhex(str(ref))[::-1] + body


WIRE = SingleObject()
