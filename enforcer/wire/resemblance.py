"""Which framing some bytes look like. That only ever words a message: `wire` is never guessed."""

import re

from enforcer.wire import apicurio, confluent, glue
from enforcer.wire.base import Headers, Part

_HEADED = (apicurio.WIRE, confluent.WIRE)
# Every header that can name a schema, under any wire.
ID_HEADERS = (
    *(name for wire in _HEADED for name in (*wire.id_headers("value"), *wire.id_headers("key"))),
    *apicurio.MESSAGE_HEADERS.values(),
)
# Two lengths and a name, as Apicurio writes before a Protobuf message.
_MESSAGE_NAME = re.compile(rb"(.)\n(.)[A-Za-z_]", re.DOTALL)


def resembled(data: bytes, headers: Headers | None, part: Part) -> str | None:
    names = {name for name, _ in headers or ()}
    for wire in _HEADED:
        if not names.isdisjoint(wire.id_headers(part)):
            return wire.name
    # Registries count from 1, so the upper half of an eight-byte id is zero and the lower is not.
    if len(data) >= 9 and not any(data[:5]) and any(data[5:9]):
        return "apicurio"
    if len(data) >= 5 and not any(data[:2]) and any(data[2:5]):
        named = _MESSAGE_NAME.match(data, 5)
        return "apicurio3" if named and named[1][0] == named[2][0] + 2 else "confluent"
    if len(data) >= glue.BODY_START and data.startswith((glue.PLAIN, glue.DEFLATED)):
        return "glue"
    if len(data) >= 10 and data.startswith(b"\xc3\x01"):
        return "single_object"
    return None


def is_foreign(resembles: str | None, configured: str) -> bool:
    """Apicurio 3 has Confluent's prefix or Apicurio 2's headers, so neither speaks against it."""
    alike = ("confluent", "apicurio") if configured == "apicurio3" else ()
    return resembles not in (None, configured, *alike)


def wire_hint(configured: str, data: bytes, headers: Headers | None, part: Part) -> str:
    """To end what a violation observed. It quotes nothing of the record."""
    other = resembled(data, headers, part)
    has_long_id = configured == "apicurio3" and resembled(data, None, part) == "apicurio"
    return (
        f"; it looks like `wire: {other}`" if has_long_id or is_foreign(other, configured) else ""
    )
