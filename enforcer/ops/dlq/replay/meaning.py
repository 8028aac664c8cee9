"""What a record says about its key: which key that is, and whether it replaces what came before."""

import base64
import json
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import KEY_WIDTHS, Order
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import is_compacted
from enforcer.ops.dlq.decoding import Decoded, Decoder
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.subjects import subjects_of
from enforcer.rules.values import plain
from enforcer.schema.debezium import PLACEHOLDER, holds_placeholder
from enforcer.schema.kinds import kind_of, untag
from enforcer.schema.model import Record, Schema

# A `partial` record lacks a column that Debezium could not read, or could not be read itself.
Kind: TypeAlias = Literal["whole", "partial", "delete", "tombstone", "truncate", "message"]

MOST_FALSE_FRAMES = 64

_OPERATIONS: dict[str, Kind] = {"d": "delete", "t": "truncate", "m": "message"}
_NANOSECONDS = {"ts_ns": 1, "ts_us": 1000, "ts_ms": 1_000_000}
_BYTES_IN_JSON = base64.b64encode(PLACEHOLDER.encode())
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"


class Change(NamedTuple):
    kind: Kind
    processed: int | None = None  # when the connector handled it, in nanoseconds
    table: str = ""  # a router may bring several tables to one topic


def order_of(cluster: Cluster, contract: Contract) -> Order | None:
    """What a later record makes of a letter. None where neither contract nor topic tells.

    Under `strict` only a letter outside its key's queue has one, so the other signs decide.
    """
    if (order := contract.spec.key_order) and order != "strict":
        return order
    if contract.spec.cdc:
        return "latest"
    published = contract.spec.topics.published
    return "latest" if is_compacted(cluster.topic_configs([published]).get(published)) else None


class Meanings:
    def __init__(self, contract: Contract, registry: Registry | None) -> None:
        self.has_envelope = contract.has_envelope
        self._cdc = bool(contract.spec.cdc)
        self._format = contract.spec.key.format
        # Whether two keys that name the same thing may have different bytes.
        self.keys_vary = self._format != "string" and self._format not in KEY_WIDTHS
        self._keys = Decoder(contract, registry, "key")
        self._values = Decoder(contract, registry, "value")
        self._contract, self._registry = contract, registry
        # Nothing says that these keys have a schema, and a binary one may only look framed.
        self._doubtful = self._format == "any" and not self._cdc
        self._false_frames = 0

    def key(self, key: bytes, headers: Headers) -> str | bytes:
        """Equal for two keys that name the same thing, whatever their widths or schema ids.

        It is text for a key that could be decoded, and otherwise the key's own bytes.
        """
        if self._format == "string":
            return key
        if self._format in KEY_WIDTHS:
            is_number = len(key) in KEY_WIDTHS.values()
            return str(int.from_bytes(key, "big", signed=True)) if is_number else key
        with suppress(ValueError, ArithmeticError, RecursionError):
            if self._format in ("any", "json") and key.startswith(b"{"):
                return _text(_without_envelope(json.loads(key, parse_float=Decimal)))
            if found := self._decoded_key(key, headers):
                return _text(self._plain(found.schema, found.stored))
        return key

    def change(self, value: bytes | None, headers: Headers) -> Change:
        if value is None:
            return Change("tombstone")
        if not self._cdc:
            return Change("whole")
        if (found := self._values.decode(value, headers)) is None:
            return Change("partial")
        row = untag(found.schema, found.stored)[1]
        processed, table = None, ""
        if self.has_envelope and isinstance(row, dict):
            times = ((_untagged(row.get(name)), unit) for name, unit in _NANOSECONDS.items())
            processed = next((at * unit for at, unit in times if type(at) is int), None)
            if processed is not None and not 0 <= processed < 2**63:
                processed = None
            if isinstance(source := _untagged(row.get("source")), dict):
                table = ascii([_untagged(source.get(part)) for part in ("db", "schema", "table")])
            if kind := _OPERATIONS.get(str(_untagged(row.get("op")))):
                return Change(kind, processed, table)
            row = row.get("after")
        lacking = holds_placeholder(row) or _BYTES_IN_JSON in found.body
        return Change("partial" if lacking else "whole", processed, table)

    def _decoded_key(self, key: bytes, headers: Headers) -> Decoded | None:
        if not self._doubtful or self._registry is None:
            return self._keys.decode(key, headers)
        if self._false_frames >= MOST_FALSE_FRAMES:
            return None
        try:
            found = self._keys.decode(key, headers)
        except RegistryUnavailable:
            # Under ACLs, a registry won't say that an id is unknown. This raises in an outage.
            ingress = self._contract.spec.topics.ingress
            self._registry.latest(subjects_of(self._contract, ingress, "value")[0])
            self._false_frames = MOST_FALSE_FRAMES
            return None
        self._doubtful = found is None
        self._false_frames += self._doubtful and key.startswith(b"\0")
        return found

    def _plain(self, schema: Schema, stored: Any) -> Any:
        node, value = untag(schema, stored)
        if isinstance(node, Record) and isinstance(value, dict):
            parts = {one.name: self._plain(one.schema, value.get(one.name)) for one in node.fields}
            undeclared = {name: part for name, part in value.items() if name not in parts}
            # A table has one kind of key. Another topic may have a UserKey and an OrderKey.
            kind = {} if self._cdc else {"": node.full_name.rpartition(".")[2]}
            return kind | parts | undeclared
        if value is None:
            return None
        spelled = plain(node)(value)
        return Decimal(spelled) if kind_of(node) == "decimal" else spelled


def _untagged(value: Any) -> Any:
    return value[1] if isinstance(value, tuple) else value


def _without_envelope(key: dict[str, Any]) -> Any:
    """Kafka Connect's JSON converter writes the key's schema into every key."""
    if key.keys() != {"schema", "payload"}:
        return key
    payload = key["payload"]
    # A schema of another shape only means that no column is known to be a decimal.
    with suppress(LookupError, TypeError, AttributeError):
        for column in key["schema"]["fields"]:
            name = column["field"]
            if column.get("name") == _CONNECT_DECIMAL and isinstance(payload[name], str):
                unscaled = int.from_bytes(base64.b64decode(payload[name]), "big", signed=True)
                payload[name] = Decimal(f"{unscaled}e{-int(column['parameters']['scale'])}")
    return payload


def _text(value: Any) -> str:
    if isinstance(value, dict):
        parts = sorted(f"{name!a}:{_text(part)}" for name, part in value.items())
        return "{" + ",".join(parts) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    if type(value) in (int, Decimal):
        # Decimal.normalize would round to 28 digits, and so make different keys equal.
        sign, digits, exponent = Decimal(value).as_tuple()
        kept = "".join(map(str, digits)).rstrip("0")
        return f"{'-' * sign}{kept}e{int(exponent) + len(digits) - len(kept)}" if kept else "0"
    return ascii(value)
