"""Sampled records as they lie on a topic, and what they show of who wrote them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from enforcer.schema import debezium
from enforcer.schema.model import Schema
from enforcer.wire.base import Headers

# What Debezium makes of a database: change events, rows that were unwrapped from those, or the
# events of an outbox table.
Capture: TypeAlias = Literal["changes", "rows", "outbox"]
TABLES = ("changes", "rows")


class Sampled(NamedTuple):
    value: bytes | None  # None is a tombstone
    key: bytes | None = None
    headers: Headers = []  # noqa: RUF012 - nothing changes it
    at: int = 0

    def header(self, name: str) -> bytes | None:
        """The last of that name, as Kafka's clients read it."""
        return dict(self.headers).get(name)


def capture_of(schema: Schema, topic: str, sample: Sequence[Sampled]) -> Capture | None:
    if debezium.is_envelope(schema):
        return "changes"
    names = [{name for name, _ in one.headers} for one in sample if one.value is not None]
    # Only its newest records have them where the connector was upgraded lately.
    headers = names[-1] if names else set()
    if debezium.is_outbox(schema, topic, headers):
        return "outbox"
    return "rows" if debezium.is_unwrapped(schema, headers) else None
