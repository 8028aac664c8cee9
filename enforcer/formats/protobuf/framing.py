"""Confluent's framing for Protobuf: after the schema's id, the indexes that name its message."""

from enforcer.schema.varint import encode_long, read_varint
from enforcer.wire.base import Frame, Headers, Misframed, Part, Rooted, SchemaRef, id_of
from enforcer.wire.confluent import Confluent

MAX_INDEXES = 32
_INDEXES = "message indexes after the schema id, such as byte 0 for the file's first message"


class IndexedConfluent(Confluent):
    """The indexes are a count and that many numbers, all zigzag varints. A count of 0 is [0]."""

    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed:
        frame = super().unframe(data, headers, part)
        if isinstance(frame, Misframed):
            prefix = data if frame.header is None else frame.header
            if super().read_prefix(prefix) is not None and self.read_prefix(prefix) is None:
                return frame._replace(expected=_INDEXES)
        return frame

    def read_prefix(self, data: bytes) -> Frame | None:
        frame = super().read_prefix(data)
        if frame is None or frame.ref is None:
            return None
        count, at = read_number(data, frame.start)
        if not 0 <= count <= MAX_INDEXES:
            return None
        indexes = []
        for _ in range(count):
            index, at = read_number(data, at)
            if index < 0:
                return None
            indexes.append(index)
        return Frame(Rooted(id_of(frame.ref), tuple(indexes) or (0,)), at)

    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        assert ref is not None
        indexes = ref.root if isinstance(ref, Rooted) and isinstance(ref.root, tuple) else (0,)
        numbers = (0,) if indexes == (0,) else (len(indexes), *indexes)
        return super().frame(id_of(ref), b"".join(map(encode_long, numbers)) + body)


def read_number(data: bytes, start: int) -> tuple[int, int]:
    """The number and where it ends. It is negative where there is none that could be an index."""
    bits, end = read_varint(data, start)
    return -1 if bits & 1 else bits >> 1, end
