"""Apicurio 2's framing: an eight-byte global id before the body, or either id in a header."""

from enforcer.errors import EnforcerError
from enforcer.wire.base import Frame, Headers, Misframed, Part, SchemaRef, Wire

CONTENT_ID = "content-"  # starts a ref that is a content id; a plain number is a global id
# The headers that name a Protobuf message.
MESSAGE_HEADERS = {"value": "apicurio.protobuf.type", "key": "apicurio.protobuf.type.key"}


class Apicurio(Wire):
    name = "apicurio"
    prefix = "byte 0 and an eight-byte global id"

    def id_headers(self, part: Part) -> tuple[str, ...]:
        return (f"apicurio.{part}.globalId", f"apicurio.{part}.contentId")

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        by_global, by_content, *_ = self.id_headers(part)
        last = dict(headers or ())
        ids = {name: found for name in (by_global, by_content) if (found := last.get(name))}
        if not ids:
            return self.read_prefix(data) or Misframed(f"{self.prefix}, or the {by_global} header")
        name, header = ids.popitem()
        # With both, a consumer might go by the one that we did not judge.
        if ids or len(header) != 8:
            return Misframed(f"eight bytes in one of {by_global} and {by_content}", header)
        if (encoding := last.get(f"apicurio.{part}.encoding")) not in (None, b"BINARY"):
            return Misframed("the encoding BINARY", encoding)
        return Frame(_number(header) if name == by_global else f"{CONTENT_ID}{_number(header)}")

    def read_prefix(self, data: bytes) -> Frame | None:
        return Frame(_number(data[1:9]), 9) if len(data) >= 9 and data[0] == 0 else None

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        if not isinstance(ref, int):
            raise EnforcerError("only a global id can go before the body under `wire: apicurio`")
        return b"\0" + ref.to_bytes(8, "big", signed=True) + body


def _number(data: bytes) -> int:
    return int.from_bytes(data, "big", signed=True)


WIRE = Apicurio()
