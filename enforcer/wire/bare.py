"""No framing: every record is of the contract's current schema."""

from enforcer.wire.base import Frame, Headers, Part, SchemaRef, Wire


class Bare(Wire):
    name = "bare"
    uses_registry = has_subjects = False

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame:
        return Frame(None)

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        return body


WIRE = Bare()
