"""A record as people may see it: decoded, ready for JSON, and with pii withheld."""

from functools import cache
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.judge.header_clauses.privacy import HeaderPrivacy
from enforcer.judge.header_clauses.type_check import TypeCheck
from enforcer.judge.verdict import Headers, SchemaNeeded
from enforcer.judge.writers import Writers
from enforcer.rules.values import WITHHELD, counted, plain
from enforcer.schema.debezium import ROWS
from enforcer.schema.kinds import untag
from enforcer.schema.model import Array, Field, Map, Record, Schema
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
        if self._type_check and writers is self._values:
            chosen = self._type_check.select(plan, headers)
            # JSON spells out its own fields, so it is worth showing even without a type.
            is_untyped = chosen.writer is None and writers.format.keyed_by_name
            plan = plan if is_untyped else chosen
        if (writer := plan.writer) is None:
            return self._raw(data), False
        scanner = writers.decoder(writer, tagged=True)
        if scanner.scan(framing.buffer(data), framing.start, 0) < 0:
            return self._raw(data), False
        reader = self._contract.schema.parsed if self._private else None
        return _Walk(self._contract).value(writer.schema, scanner.slots[0], reader, None, 0), True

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

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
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
        if self._private and reader is None:
            return _size(value)
        if isinstance(node, Record):
            fed = pair_fields(reader, node) if isinstance(reader, Record) else {}
            takers = {source: taker for taker, source in fed.items()}
            fields = {}
            for field in node.fields:
                taker = takers.get(field)
                seen_as = taker.schema if taker else None
                shown = self.value(field.schema, value[field.name], seen_as, taker, 0)
                if holder is None and shown is WITHHELD and field.name in ROWS:
                    shown = self._untyped_row(field, value[field.name])
                fields[field.name] = shown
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
