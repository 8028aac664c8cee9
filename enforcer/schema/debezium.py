"""What Debezium's change events look like, in any format."""

import hashlib
import re
from collections.abc import Collection
from typing import Any, TypeGuard
from uuid import UUID

from enforcer.schema.kinds import branches_of, kind_of
from enforcer.schema.model import Field, Primitive, Record, Schema

# Stands for a large (TOASTed) value that an update left alone, and that the log therefore lacks.
PLACEHOLDER = "__debezium_unavailable_value"
KEYLESS_OPERATIONS = ("t", "m")  # a truncate, and a logical decoding message
ENVELOPE_FIELDS = frozenset({"before", "after", "source", "op"})
ROWS = ("before", "after")
# Text that repeats a row's values: the SQL of MySQL, MariaDB and Oracle, what a MongoDB update
# set, and the SQL again as the unwrap transform's `add.fields` names it.
STATEMENTS = (
    "source.query",
    "source.redo_sql",
    "updateDescription.updatedFields",
    "__query",
    "__source_query",
)

# What the outbox event router calls the event itself, and the header of the event's id.
OUTBOX_PAYLOAD, OUTBOX_ID = "payload", "id"

# What the unwrap transform adds to a row, or to its headers, under its default prefix.
_ADDED = re.compile(r"__(deleted|op|table|db|schema|lsn|txId|ts_[mun]s|(source|transaction)_\w+)")
_CONTEXT_HEADER = "__debezium.context."
_JSON = "io.debezium.data.Json"
_ENUM = "io.debezium.data.Enum"
_BYTES = PLACEHOLDER.encode()
PLACEHOLDERS = (
    PLACEHOLDER,
    _BYTES,
    f'{{"{PLACEHOLDER}":"{PLACEHOLDER}"}}',  # of an hstore, as JSON
    str(UUID(bytes=hashlib.md5(_BYTES, usedforsecurity=False).digest(), version=3)),  # in uuid[]
)
_COLLECTIONS = (*([one] for one in PLACEHOLDERS), list(_BYTES), {PLACEHOLDER: PLACEHOLDER})


def is_envelope(schema: Schema | None) -> TypeGuard[Record]:
    return _field_names(schema) >= ENVELOPE_FIELDS


def is_unwrapped(schema: Schema, headers: Collection[str]) -> bool:
    """Whether it is a table's row, as ExtractNewRecordState takes it out of its change event."""
    if not isinstance(schema, Record):
        return False
    is_named_so = re.fullmatch(r".+\..+\.Value", schema.connect_name or "") is not None
    has_additions = any(map(_ADDED.fullmatch, (*_field_names(schema), *headers)))
    return is_named_so or has_additions or _has_context(headers)


def is_addition(path: str) -> bool:
    """Whether the unwrap transform has added this field to a row."""
    return _ADDED.fullmatch(path) is not None


def is_outbox(schema: Schema, topic: str, headers: Collection[str]) -> bool:
    """Whether the outbox event router wrote it. A file's records may come without headers."""
    names = {getattr(one, "connect_name", None) for one in branches_of(schema)}
    if topic.startswith("outbox.event.") or names & {OUTBOX_PAYLOAD, _JSON}:
        return True
    is_text = any(kind_of(one) == "string" for one in branches_of(schema))
    has_payload = is_text or OUTBOX_PAYLOAD in _field_names(schema)
    return OUTBOX_ID in headers and (has_payload or _has_context(headers) or "eventType" in headers)


def _has_context(headers: Collection[str]) -> bool:
    return any(name.startswith(_CONTEXT_HEADER) for name in headers)


def _field_names(schema: Schema | None) -> set[str]:
    return {field.name for field in schema.fields} if isinstance(schema, Record) else set()


def rows_of(root: Schema) -> list[Field]:
    """The fields of a change event that hold the row, as it was and as it is."""
    return [one for one in root.fields if one.name in ROWS] if isinstance(root, Record) else []


def is_metadata(path: str) -> bool:
    """Whether the path names what Debezium says about a change, and not the table's data."""
    first = path.partition(".")[0]
    return first in ("source", "transaction") or first.startswith("ts_")


def allowed_values(schema: Schema) -> dict[str, list[str]]:
    """The values of each column whose type is one of the database's enums, by its path."""
    members = schema.fields if is_envelope(schema) else []
    rows = [row for one in members if one.name == "after" for row in branches_of(one.schema)]
    columns = [column for row in rows if isinstance(row, Record) for column in row.fields]
    return {
        f"after.{column.name}": [v.replace("\\,", ",") for v in re.split(r"(?<!\\),", node.allowed)]
        for column in columns
        for node in branches_of(column.schema)
        if isinstance(node, Primitive) and node.connect_name == _ENUM and node.allowed
    }


def is_placeholder(value: Any) -> bool:
    """For a value as a scanner builds it. Each column type has its own spelling."""
    return value in (_COLLECTIONS if isinstance(value, list | dict) else PLACEHOLDERS)


def holds_placeholder(value: Any) -> bool:
    if is_placeholder(value):
        return True
    parts = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list | tuple) and any(map(holds_placeholder, parts))
