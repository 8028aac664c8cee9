"""Apicurio 3's framing: a four-byte content id before the body, or the headers of Apicurio 2."""

from enforcer.errors import EnforcerError
from enforcer.wire.apicurio import CONTENT_ID, Apicurio
from enforcer.wire.base import Frame, SchemaRef


class Apicurio3(Apicurio):
    name = "apicurio3"
    prefix = "byte 0 and a four-byte content id"

    def read_prefix(self, data: bytes) -> Frame | None:
        if len(data) < 5 or data[0] != 0:
            return None
        return Frame(f"{CONTENT_ID}{int.from_bytes(data[1:5], 'big', signed=True)}", 5)

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        if not (isinstance(ref, str) and ref.startswith(CONTENT_ID)):
            raise EnforcerError("only a content id can go before the body under `wire: apicurio3`")
        return b"\0" + int(ref.removeprefix(CONTENT_ID)).to_bytes(4, "big", signed=True) + body


WIRE = Apicurio3()
