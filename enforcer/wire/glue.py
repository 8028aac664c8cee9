"""AWS Glue's framing: byte 3, a compression byte, and the schema version's UUID."""

import zlib
from uuid import UUID

from enforcer.wire.base import Frame, Headers, Misframed, Part, SchemaRef, Wire

MAX_INFLATED_BYTES = 8 * 1024 * 1024
PLAIN, DEFLATED = b"\x03\x00", b"\x03\x05"
BODY_START = 18


class Glue(Wire):
    name = "glue"
    has_subjects = False

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        if len(data) < BODY_START or not data.startswith((PLAIN, DEFLATED)):
            return Misframed("byte 3, byte 0 or 5, and a 16-byte schema version id")
        ref = str(UUID(bytes=data[2:BODY_START]))
        if data.startswith(PLAIN):
            return Frame(ref, BODY_START)
        inflater = zlib.decompressobj()
        try:
            body = inflater.decompress(memoryview(data)[BODY_START:], MAX_INFLATED_BYTES + 1)
        except zlib.error:
            body = b""
        if len(body) > MAX_INFLATED_BYTES:
            return Misframed(f"a body that inflates to at most {MAX_INFLATED_BYTES >> 20} MB")
        # Bytes after the stream would be published without having been judged.
        if not inflater.eof or inflater.unused_data:
            return Misframed("one whole zlib stream after the schema version id")
        return Frame(ref, 0, body)

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        return PLAIN + UUID(str(ref)).bytes + body


WIRE = Glue()
