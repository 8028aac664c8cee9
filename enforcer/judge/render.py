"""A record as people may see it: decoded, ready for JSON, and with pii withheld."""

from contextlib import suppress
from functools import cache
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.engine.faults import Undecodable
from enforcer.formats import format_named
from enforcer.formats.base import Format
from enforcer.formats.embedded import EmbeddedRecords, json_as_it_stands
from enforcer.formats.loose import Typed, is_misfit, is_raw, is_undeclared
from enforcer.judge.fault_wording import is_name
from enforcer.judge.header_clauses.privacy import HeaderPrivacy
from enforcer.judge.header_clauses.type_check import TypeCheck
from enforcer.judge.verdict import Headers, SchemaNeeded
from enforcer.judge.writers import Writers
from enforcer.rules.values import WITHHELD, counted, plain
from enforcer.schema.debezium import ROWS
from enforcer.schema.kinds import branches_of, untag
from enforcer.schema.model import Array, Embedded, Field, Map, Record, Schema
from enforcer.schema.paths import find
from enforcer.schema.resolution import pair_branch, pair_fields

MAX_RAW_BYTES_SHOWN = 2_000


class RecordViewer:
    def __init__(
        self,
        contract: Contract,
        values: Writers,
        keys: Writers | None,
        type_check: TypeCheck | None,
        privacy: HeaderPrivacy,
    ) -> None:
        self._contract, self._values, self._keys = contract, values, keys
        self._type_check, self._privacy = type_check, privacy
        self._private = contract.has_pii
        self._records = EmbeddedRecords()

    def show(
        self, value: bytes | None, key: bytes | None, headers: Headers | None
    ) -> dict[str, Any]:
        keys = None if self._private else self._keys
        return {
            "key": self._part(keys, key, headers)[0],
            "headers": [self._header(*one, headers or []) for one in headers or ()],
            **dict(
                zip(("value", "decoded"), self._part(self._values, value, headers), strict=True)
            ),
        }

    def _header(self, name: str, data: bytes | None, headers: Headers) -> list[str | None]:
        is_shown = data is not None and self._privacy.shows_value(name, data, headers)
        return [
            name if self._privacy.shows_name(name) else f"({counted(len(name), 'character')})",
            self._raw(data, is_shown=is_shown),
        ]

    def _part(
        self, writers: Writers | None, data: bytes | None, headers: Headers | None
    ) -> tuple[Any, bool]:
        if writers is None or data is None:
            return self._raw(data), False
        framing = writers.framing
        try:
            plan = framing.find(data, headers)
        except SchemaNeeded:
            return self._raw(data), False
        is_typed_by_header = False
        if self._type_check and writers is self._values:
            chosen = self._type_check.select(plan, headers)
            # JSON spells out its own fields, so it is worth showing even without a type.
            is_untyped = chosen.writer is None and writers.format.keyed_by_name
            is_typed_by_header = chosen is not plan and not writers.format.keyed_by_name
            plan = plan if is_untyped else chosen
        if (writer := plan.writer) is None:
            return self._raw(data), False
        scanner = writers.decoder(writer, tagged=True)
        buffer, format = framing.buffer(data), writers.format
        is_sound = scanner.scan(buffer, framing.start, 0) >= 0
        if self._private and is_typed_by_header and not is_sound:
            return self._raw(data), False  # it may be of another type, whose pii lies elsewhere
        written: Typed | None = writer.schema, scanner.slots[0]
        if not is_sound or format.keyed_by_name:  # a scanner leaves out what is undeclared
            start = 0 if format.wire.carries_schema else framing.start  # an envelope stays whole
            written = format.as_it_stands(writer.schema, buffer[start:])
        if written is None:
            return self._raw(data), False
        is_paired = writers is self._values and (self._private or self._contract.schema.embedded)
        reader = self._contract.schema.parsed if is_paired else None
        walk = _Walk(self._contract, self._records, format)
        return walk.value(*written, reader, None, 0), True

    def _raw(self, data: bytes | None, *, is_shown: bool = False) -> str | None:
        if data is None or (self._private and not is_shown):
            return None if data is None else f"({counted(len(data), 'byte')})"
        more = f"... ({len(data)} bytes)" * (len(data) > MAX_RAW_BYTES_SHOWN)
        try:
            return data.decode()[:MAX_RAW_BYTES_SHOWN] + more
        except UnicodeDecodeError:
            return f"0x{data[:MAX_RAW_BYTES_SHOWN].hex()}{more}"


class _Walk:
    """Follows the writer's schema, since a refused record is worth seeing too."""

    def __init__(self, contract: Contract, records: EmbeddedRecords, format: Format) -> None:
        self._contract, self._records, self._format = contract, records, format
        self._private = contract.has_pii
        self._places = contract.pii_places
        self._plain = cache(plain)

    def value(
        self, schema: Schema, value: Any, declared: Schema | None, holder: Field | None, stars: int
    ) -> Any:
        """`declared` is the contract's type here, and `holder` the contract's field above it."""
        if (holder, stars) in self._places:
            return WITHHELD
        if value is None:
            return None
        node, value = untag(schema, value)
        reader = None if declared is None else pair_branch(declared, node)
        if self._private and (is_misfit(schema) or is_misfit(node) or is_raw(node)):
            # In place of a record or a list, or as one of those, a value could be anything. So
            # could one whose bytes don't say which field they are of.
            kinds = (node, *branches_of(declared)) if declared else (node,)
            if declared is None or is_raw(node) or any(isinstance(k, Array | Map) for k in kinds):
                return _size(value)
            if (
                any(isinstance(one, Record) for one in kinds[1:])
                or not self._format.marks_its_fields
            ):
                return _size(value)
            return value if isinstance(node, Record) else self._plain(node)(value)
        if self._private and reader is None:
            return _size(value)
        if reader is not None and (embedded := reader.embedded):
            inside = _Walk(self._contract, self._records, format_named(embedded.format))
            if held := self._held(embedded, value):
                return inside.value(*held, embedded.schema, holder, stars)
            if self._private and not isinstance(node, Record):  # an Any's bytes are pii anyway
                return _size(value)
        if isinstance(node, Record):
            fed = pair_fields(reader, node) if isinstance(reader, Record) else {}
            takers = {source: taker for taker, source in fed.items()}
            fields: dict[str, Any] = {}
            for field in node.fields:
                taker = takers.get(field)
                seen_as = taker.schema if taker else None
                shown = self.value(field.schema, value[field.name], seen_as, taker, 0)
                if holder is None and shown is WITHHELD and field.name in ROWS:
                    shown = self._untyped_row(field, value[field.name])
                fields[self._name(field, taker, len(fields))] = shown
            return fields
        if isinstance(node, Array):
            inner = reader.items if isinstance(reader, Array) else None
            return [self.value(node.items, item, inner, holder, stars + 1) for item in value]
        if isinstance(node, Map):
            if (holder, stars + 1) in self._places:
                return WITHHELD
            inner = reader.values if isinstance(reader, Map) else None
            return {
                name: self.value(node.values, item, inner, holder, stars + 1)
                for name, item in value.items()
            }
        return self._plain(node)(value)

    def _held(self, embedded: Embedded, value: Any) -> Typed | None:
        """Text is read as it stands, so that what breaks its schema or is undeclared shows too."""
        if isinstance(value, str | bytes):
            return json_as_it_stands(embedded, value)
        with suppress(Undecodable):
            return embedded.schema, self._records.read(embedded, value)
        return None

    def _name(self, field: Field, taker: Field | None, position: int) -> str:
        """An undeclared key is the record's own text, and may be personal like any value."""
        if self._private and taker is None and is_undeclared(field):
            return field.name if is_name(self._format, field.name) else f"(key {position + 1})"
        return field.name

    def _untyped_row(self, row: Field, value: Any) -> Any:
        """A row without a type of its own shows the columns that the other row shows."""
        node, columns = untag(row.schema, value)
        [other] = set(ROWS) - {row.name}
        contract = self._contract
        clause = contract.clause_at(row.name)
        if (
            clause.pii
            or clause.mask
            or contract.is_pii(other)
            or not (value is None or isinstance(node, Map))
        ):
            return WITHHELD
        if not isinstance(node, Map):
            return None
        shown: dict[str, Any] = {}
        for name, item in columns.items():
            if contract.holds_pii(path := f"{other}.{name}"):
                shown |= {name: WITHHELD} if find(contract.schema.parsed, path) else {}
            elif isinstance(inner := untag(node.values, item)[1], list | dict):
                shown[name] = _size(inner)
            else:
                shown[name] = self.value(node.values, item, node.values, row, 1)
        return shown


def _size(value: Any) -> str:
    for kind, unit in ((str, "character"), (bytes, "byte"), (list, "item"), (dict, "item")):
        if isinstance(value, kind):
            return f"({counted(len(value), unit)})"
    return WITHHELD
