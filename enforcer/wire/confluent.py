"""Confluent's framing: an id or a GUID, before the body or in a header."""

from uuid import UUID

from enforcer.wire.base import Frame, Headers, Misframed, Part, SchemaRef, Wire


class Confluent(Wire):
    name = "confluent"

    def id_headers(self, part: Part) -> tuple[str, ...]:
        return (f"__{part}_schema_id",)

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        [own] = self.id_headers(part)
        header = None
        for name, content in headers or ():
            if name == own and content is not None:
                header = content
        frame = self.read_prefix(data if header is None else header)
        if frame is not None and header is None:
            return frame
        if frame is not None and frame.start == len(header or b""):
            return Frame(frame.ref)
        return Misframed(f"byte 0 and a four-byte schema id, or the {own} header", header)

    def read_prefix(self, data: bytes) -> Frame | None:
        """A format that writes more after the id, as Protobuf does, extends this."""
        if len(data) >= 5 and data[0] == 0:
            return Frame(int.from_bytes(data[1:5], "big", signed=True), 5)
        if len(data) >= 17 and data[0] == 1:
            return Frame(str(UUID(bytes=data[1:17])), 17)
        return None

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        if isinstance(ref, int):
            return b"\0" + ref.to_bytes(4, "big", signed=True) + body
        return b"\1" + UUID(str(ref)).bytes + body


WIRE = Confluent()
