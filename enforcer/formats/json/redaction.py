"""What `redact` writes into a JSON string that stands for another type.

JSON has no type for a date, a UUID or bytes, so its schemas mark a string as one. A consumer's
generated class parses that string, and would fail on `[redacted]`.
"""

from base64 import b64encode
from typing import Any
from uuid import UUID

from enforcer.formats.json.connect.parts import Part
from enforcer.formats.json.encoding import spelled
from enforcer.formats.json.parse import is_base64
from enforcer.formats.masks import REDACTED, redacted
from enforcer.formats.reach import Place
from enforcer.schema.model import Array, Map, Schema

_BYTES = b64encode(REDACTED).decode()
_BY_FORMAT = {
    "date": "1970-01-01",
    **dict.fromkeys(("uuid", "guid"), str(UUID(int=0))),
    **dict.fromkeys(("byte", "base64"), _BYTES),
}


def redacted_json(place: Place, nodes: list[Schema], before: Any = None) -> Any:
    """`nodes` are the types that the value at this place could be of, the likeliest first."""
    published = spelled(nodes[0], redacted(nodes[0]), before)
    if published != REDACTED.decode():
        return published
    if any(map(is_base64, nodes)):
        return _BYTES
    if (part := _part_at(place)) is None:
        return published
    if part.stated("contentEncoding") == "base64":
        return _BYTES
    return _BY_FORMAT.get(str(part.stated("format")), published)


def _part_at(place: Place) -> Part | None:
    field, stars = place
    part = None if field is None else Part.of_field(field)
    for _ in range(stars):
        holders = [node for node in (part.nodes if part else ()) if isinstance(node, Array | Map)]
        part = Part.within(holders[0]) if len(holders) == 1 else None
    return part
