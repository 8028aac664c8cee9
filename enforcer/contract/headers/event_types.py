"""`type_header`: which event type a record's headers name."""

import re

from enforcer.contract.model import TypeHeader
from enforcer.formats.base import SchemaFile
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record, Schema
from enforcer.wire.base import Headers

ANY_PACKAGE = "*."

_CLASS_NAME = re.compile(rb"(?:\w+[.$])+(\w+)")


class TypeHeaderValues:
    """The one place that turns the header into a type, so that every reader sees the same."""

    def __init__(self, clause: TypeHeader, schema: SchemaFile) -> None:
        self.name = clause.name
        self._has_own_names = not clause.types
        records = records_of(schema.parsed)
        names = clause.types or {n: n for one in records for n in (one.full_name, one.name)}
        found = {value: records_called(schema.parsed, name) for value, name in names.items()}
        self.types = {value: called[0] for value, called in found.items() if len(called) == 1}
        if self._has_own_names:
            # Spring writes a class's full name, and a JSON Schema's title seldom has the package.
            self.types |= {ANY_PACKAGE + r.name: r for r in records if r.name == r.full_name}
        self._by_bytes = {value.encode(): record for value, record in self.types.items()}
        # True if nothing else tells a union's types apart. With no framing there is no writer's
        # schema to say that the producer wrote an index, so the body is the type's own datum.
        self.is_sole_sign = not schema.format.has_union_index or schema.format.wire.name == "bare"

    def type_of(self, content: bytes | None) -> Record | None:
        if content is None or content in self._by_bytes:
            return self._by_bytes.get(content or b"")
        if self._has_own_names and (match := _CLASS_NAME.fullmatch(content)):
            return self._by_bytes.get(ANY_PACKAGE.encode() + match[1])
        return None

    def names_a_type(self, name: str, content: bytes | None) -> bool:
        return name.lower() == self.name.lower() and self.type_of(content) is not None

    def contents_in(self, headers: Headers | None) -> list[bytes | None]:
        """Of every header that a consumer could take for this one. Some ignore a name's case."""
        folded = self.name.lower()
        return [content for name, content in headers or () if name.lower() == folded]

    def is_in(self, headers: Headers | None) -> bool:
        return any(name == self.name for name, _ in headers or ())

    def type_in(self, headers: Headers | None) -> Record | None:
        """None unless the header is there, and each of its occurrences names the same type."""
        types = set(map(self.type_of, self.contents_in(headers)))
        return types.pop() if len(types) == 1 and self.is_in(headers) else None

    def header_for(self, record: Record) -> tuple[str, bytes]:
        return self.name, next(value for value, one in self._by_bytes.items() if one is record)


def records_of(schema: Schema) -> list[Record]:
    """The event types, or the one type of a contract that has no others yet."""
    return [one for one in branches_of(schema) if isinstance(one, Record)]


def records_called(schema: Schema, name: str) -> list[Record]:
    """By a full name, or else by a short one. Several are an ambiguity."""
    records, name = records_of(schema), name.removeprefix("[").removesuffix("]")
    exact = [one for one in records if one.full_name == name]
    return exact or [one for one in records if one.name == name]
