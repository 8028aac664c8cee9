"""Which framing some bytes look like. That only ever words a message: `wire` is never guessed."""

from enforcer.wire import apicurio, confluent, glue
from enforcer.wire.base import Headers, Part

_HEADED = (apicurio.WIRE, confluent.WIRE)
# Every header that can name a schema, under any wire.
ID_HEADERS = tuple(name for w in _HEADED for name in (*w.id_headers("value"), *w.id_headers("key")))


def resembled(data: bytes, headers: Headers | None, part: Part) -> str | None:
    names = {name for name, _ in headers or ()}
    for wire in _HEADED:
        if not names.isdisjoint(wire.id_headers(part)):
            return wire.name
    # Registries count from 1, so the upper half of an eight-byte id is zero and the lower is not.
    if len(data) >= 9 and not any(data[:5]) and any(data[5:9]):
        return "apicurio"
    if len(data) >= 5 and not any(data[:2]) and any(data[2:5]):
        return "confluent"
    if len(data) >= glue.BODY_START and data.startswith((glue.PLAIN, glue.DEFLATED)):
        return "glue"
    if len(data) >= 10 and data.startswith(b"\xc3\x01"):
        return "single_object"
    return None


def wire_hint(configured: str, data: bytes, headers: Headers | None, part: Part) -> str:
    """To end what a violation observed. It quotes nothing of the record."""
    other = resembled(data, headers, part)
    return "" if other in (None, configured) else f"; it looks like `wire: {other}`"
