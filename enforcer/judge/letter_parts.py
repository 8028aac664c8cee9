"""A record that is too large for one dead letter follows that letter in parts.

The letter comes first, so whatever deletes a partition's oldest records takes the letter before
any of its parts. It still says `enforcer.truncated`, which keeps a reader that knows nothing of
parts from taking it for the whole record.

The parts' values, joined, are a run of fields: the key, the value, then each header's name and
value. A field is its length in four big-endian bytes, or -1 for null, and then its bytes.
"""

import re
import struct
from collections.abc import Iterator

from enforcer.judge import headers as names
from enforcer.judge.verdict import Headers, Letter

_LENGTH = struct.Struct(">i")
_COUNT = re.compile(rb"[0-9]{1,9}")


def letter_id(headers: Headers) -> bytes:
    """What a letter's parts call it: its record's topic, partition and offset on ingress."""
    ours = dict(headers)
    place = (names.SOURCE_TOPIC, names.SOURCE_PARTITION, names.SOURCE_OFFSET)
    return b"/".join(ours.get(name) or b"" for name in place)


def in_parts(letter: Letter, record: Letter, part_bytes: int) -> list[Letter]:
    """The letter, which lacks some of the record, and then the parts that hold all of it."""
    key, value, headers = record
    fields = [key, value, *(field for name, data in headers for field in (name.encode(), data))]
    packed = b"".join(_LENGTH.pack(-1 if f is None else len(f)) + (f or b"") for f in fields)
    mark: Headers = [(names.PART_OF, letter_id(letter[2]))]
    parts: list[Letter] = [
        (None, packed[start : start + part_bytes], mark)
        for start in range(0, len(packed), part_bytes)
    ]
    return [(letter[0], letter[1], [*letter[2], (names.PARTS, b"%d" % len(parts))]), *parts]


def parts_after(headers: Headers) -> int:
    """How many parts follow this letter. We write that header last."""
    name, count = headers[-1] if headers else ("", None)
    return int(count) if name == names.PARTS and count and _COUNT.fullmatch(count) else 0


def part_of(headers: Headers) -> bytes | None:
    """The id of the letter that this record is a part of, if it is a part."""
    return headers[0][1] if len(headers) == 1 and headers[0][0] == names.PART_OF else None


def joined(parts: list[bytes]) -> Letter | None:
    """The record's key, value and headers, or None if these are not the parts of a record."""
    try:
        key, value, *rest = _fields(b"".join(parts))
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return key, value, [((name or b"").decode(), data) for name, data in pairs]
    except (ValueError, struct.error):
        return None


def _fields(packed: bytes) -> Iterator[bytes | None]:
    end = 0
    while end < len(packed):
        [length] = _LENGTH.unpack_from(packed, end)
        start = end + _LENGTH.size
        end = start + max(length, 0)
        if end > len(packed):
            raise ValueError("the last field is cut short")
        yield None if length < 0 else packed[start:end]
