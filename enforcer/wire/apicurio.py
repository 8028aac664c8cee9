"""Apicurio's framing: an eight-byte global id before the body, or either of its ids in a header."""

from enforcer.errors import EnforcerError
from enforcer.wire.base import Frame, Headers, Misframed, Part, SchemaRef, Wire

CONTENT_ID = "content-"  # starts a ref that is a content id; a plain number is a global id


class Apicurio(Wire):
    name = "apicurio"

    def id_headers(self, part: Part) -> tuple[str, ...]:
        return (f"apicurio.{part}.globalId", f"apicurio.{part}.contentId")

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        by_global, by_content = self.id_headers(part)
        last = dict(headers or ())
        ids = {name: found for name in (by_global, by_content) if (found := last.get(name))}
        if not ids:
            if len(data) >= 9 and data[0] == 0:
                return Frame(_number(data[1:9]), 9)
            return Misframed(f"byte 0 and an eight-byte global id, or the {by_global} header")
        name, header = ids.popitem()
        # With both, a consumer might go by the one that we did not judge.
        if ids or len(header) != 8:
            return Misframed(f"eight bytes in one of {by_global} and {by_content}", header)
        if (encoding := last.get(f"apicurio.{part}.encoding")) not in (None, b"BINARY"):
            return Misframed("the encoding BINARY", encoding)
        return Frame(_number(header) if name == by_global else f"{CONTENT_ID}{_number(header)}")

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        if not isinstance(ref, int):
            raise EnforcerError("only a global id can go before the body under `wire: apicurio`")
        return b"\0" + ref.to_bytes(8, "big", signed=True) + body


def _number(data: bytes) -> int:
    return int.from_bytes(data, "big", signed=True)


WIRE = Apicurio()
