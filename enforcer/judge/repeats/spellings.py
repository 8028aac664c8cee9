"""The ways in which a key, a header or another field can spell a masked value."""

import json
import math
import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus
from uuid import UUID

from enforcer.formats.masks import Hidden, Place
from enforcer.schema.kinds import (
    ANY_DECIMAL,
    branches_of,
    is_null,
    item_type,
    kind_of,
    logical_of,
    scale_of,
    tick_nanos,
)
from enforcer.schema.model import Array, Map, Primitive, Record, Schema
from enforcer.schema.spelled import reader_of, spelled_kind
from enforcer.schema.varint import encode_long, varint
from enforcer.text.rfc3339 import nanoseconds

SHORTEST_BYTES = 4  # a shorter value would be found in keys and in other fields by chance
MOST_PLACES = 10_000

_EPOCH = datetime(1970, 1, 1)
_GO_ESCAPES = {ord(one): f"\\u{ord(one):04x}" for one in "<>&"}
_ESCAPED = re.compile(r"\\u[0-9a-f]{4}")


@dataclass
class Spellings:
    """Of one scalar. The dicts give the same spelling of what the mask publishes."""

    name: str  # of its field
    removed: bool
    texts: dict[str, str] = field(default_factory=dict)
    # A whole key or header, as one of Kafka's serializers writes it.
    packed: dict[bytes, bytes] = field(default_factory=dict)
    encoded: list[bytes] = field(default_factory=list)  # within an Avro or Protobuf key
    number: Decimal | None = None  # any numeral that equals it spells it too
    is_slight: bool = False  # it is so short, or so common, that a match means little

    def add(self, clear: str, published: str) -> None:
        if clear and clear != published:
            self.texts.setdefault(clear, published)


class Speller:
    def __init__(self, root: Schema) -> None:
        self._root = root
        # For `screening`: a time's tick in nanoseconds and a decimal's scale, each 0 otherwise.
        self.units: dict[Place, tuple[int, int] | None] = {}
        self._types: dict[Place, list[Schema]] = {}

    def of(self, hidden: Hidden) -> Iterator[Spellings]:
        """One for each scalar within the value."""
        place, clear, published = hidden
        return _within(place[0].name if place[0] else "", self._types_at(place), clear, published)

    def _types_at(self, place: Place) -> list[Schema]:
        if place not in self._types:
            if len(self._types) >= MOST_PLACES:  # each writer schema brings fields of its own
                self._types.clear()
                self.units.clear()
            types = _branches([place[0].schema if place[0] else self._root])
            for _ in range(place[1]):
                types = _inner(types, None)
            self._types[place] = types
            units = set(map(_unit, types))
            self.units[place] = units.pop() if len(units) == 1 else None
        return self._types[place]


def _unit(node: Schema) -> tuple[int, int] | None:
    """None for a type whose values `screening` can't rule out."""
    kind = kind_of(node)
    if spelled_kind(node) or kind == "time" or (kind == "decimal" and not scale_of(node)):
        return None
    return tick_nanos(node) or 0, 0 if logical_of(node) is ANY_DECIMAL else scale_of(node)


def _branches(types: list[Schema]) -> list[Schema]:
    return [one for declared in types for one in branches_of(declared) if not is_null(one)]


def _inner(types: list[Schema], name: str | None) -> list[Schema]:
    members = [one for node in types if isinstance(node, Record) for one in node.fields]
    items = [item_type(node) for node in types if isinstance(node, Array | Map)]
    return _branches([one.schema for one in members if one.name == name] + items)


def _within(name: str, types: list[Schema], clear: Any, published: Any) -> Iterator[Spellings]:
    if type(published) is tuple:  # a union's branch, and its value
        published = published[1]
    if clear is None or clear == published:
        return
    if isinstance(clear, list | tuple):
        for item in clear:
            yield from _within(name, _inner(types, None), item, None)
    elif not isinstance(clear, dict):
        yield _scalar(name, types, clear, published)
    elif (meant := _meant(types, clear)) is not None:
        yield _scalar(name, types, meant, None if published is None else 0)
    else:
        for step, part in clear.items():
            theirs = published.get(step) if isinstance(published, dict) else None
            yield from _within(str(step), _inner(types, step), part, theirs)


def _meant(types: list[Schema], parts: dict[Any, Any]) -> Any:
    """The one value that a record stands for, as Debezium's decimal of any scale does."""
    for node in types:
        if isinstance(node, Record) and spelled_kind(node):
            with suppress(ValueError):
                return reader_of(node)(parts)
    return None


def _scalar(name: str, types: list[Schema], clear: Any, published: Any) -> Spellings:
    found = Spellings(name, removed=published is None)
    if isinstance(clear, bool):
        found.add(json.dumps(clear), json.dumps(None if found.removed else bool(published)))
        found.is_slight = True
    elif isinstance(clear, str):
        _add_text(found, clear, "" if found.removed else str(published))
    elif isinstance(clear, bytes):
        _add_bytes(found, clear, published if isinstance(published, bytes) else b"")
    elif isinstance(clear, int | float | Decimal):
        _add_number(found, clear)
    for node in types:
        # The value may be of another branch, or beyond what Python's dates hold.
        with suppress(ValueError, OverflowError):
            _add_meaning(found, node, clear)
    return found


def _add_text(found: Spellings, clear: str, published: str) -> None:
    found.is_slight = len(clear.encode(errors="surrogatepass")) < SHORTEST_BYTES
    for ours, theirs in zip(_escapings(clear), _escapings(published), strict=True):
        found.add(ours, theirs)


def _escapings(text: str) -> list[str]:
    """As it is, as JSON's encoders and Connect write it, and as URLs and CloudEvents do."""
    plain, in_ascii = (json.dumps(text, ensure_ascii=only)[1:-1] for only in (False, True))
    data = text.encode(errors="surrogatepass")
    return [
        *(text, plain, in_ascii, plain.translate(_GO_ESCAPES), in_ascii.replace("/", "\\/")),
        _ESCAPED.sub(lambda escape: f"\\u{escape[0][2:].upper()}", in_ascii),
        *(quote(data, safe=""), quote(data, safe="/@:+"), quote_plus(data)),
    ]


def _add_bytes(found: Spellings, clear: bytes, published: bytes) -> None:
    found.is_slight = len(clear) < SHORTEST_BYTES
    found.add(*(one.decode(errors="surrogateescape") for one in (clear, published)))
    found.add(b64encode(clear).decode(), b64encode(published).decode())
    found.add(clear.hex(), published.hex())
    if not found.is_slight:
        found.encoded.append(clear)


def _add_number(found: Spellings, number: int | float | Decimal) -> None:
    """A mask publishes zero for every number that it doesn't remove."""
    if isinstance(number, float) and not math.isfinite(number):
        return
    zero = "null" if found.removed else "0"
    found.number = exact = Decimal(repr(number) if isinstance(number, float) else number)
    digits = f"{exact:f}" if abs(exact.adjusted()) < 400 else str(exact)
    shortest = digits.rstrip("0").rstrip(".") if "." in digits else digits
    found.add(shortest, zero)
    found.add(digits, zero)
    if not found.texts:
        found.number = None
    found.is_slight = len(shortest.lstrip("-")) < SHORTEST_BYTES
    if exact.adjusted() < 19 and exact == (whole := int(exact)) and abs(whole) < 2**63:
        for size in (4, 8) if abs(whole) < 2**31 else (8,):
            found.packed[whole.to_bytes(size, signed=True)] = bytes(size)
        forms = encode_long(whole), varint(whole % 2**64)  # Avro's, Protobuf's
        found.encoded += [one for one in forms if len(one) >= SHORTEST_BYTES]
    if not isinstance(number, int):
        found.packed[struct.pack(">d", float(exact))] = bytes(8)
        found.encoded.append(struct.pack("<d", float(exact)))


def _add_meaning(found: Spellings, node: Schema, clear: Any) -> None:
    """What the type makes of the raw value: an amount, a moment or a UUID."""
    kind, logical = kind_of(node), logical_of(node)
    if spelled_kind(node) and isinstance(node, Primitive):
        if isinstance(clear, bytes if node.type == "bytes" else str):
            meant = reader_of(node)(clear)
            if isinstance(meant, Decimal):
                _add_number(found, meant)
            else:
                _add_moment(found, str(spelled_kind(node)), meant)
    elif kind == "decimal" and isinstance(clear, str) and logical is not ANY_DECIMAL:
        # Connect's JSON has decimals in base64.
        unscaled = int.from_bytes(b64decode(clear, validate=True), signed=True)
        _add_number(found, Decimal(f"{unscaled}e{-scale_of(node)}"))
    elif kind == "decimal" and type(clear) is int and logical is not ANY_DECIMAL:
        data = clear.to_bytes((clear + (clear < 0)).bit_length() // 8 + 1, signed=True)
        _add_number(found, Decimal(f"{clear}e{-scale_of(node)}"))
        found.add(b64encode(data).decode(), "" if found.removed else "AA==")
        found.encoded += [data] * (len(data) >= SHORTEST_BYTES)
    elif kind in ("timestamp", "date", "time") and type(clear) is int:
        _add_moment(found, kind, clear * (tick_nanos(node) or 1))
    elif kind == "timestamp" and isinstance(clear, str):
        if (nanos := nanoseconds(clear)) is not None:
            _add_moment(found, kind, nanos)
    elif logical and logical.name == "uuid" and isinstance(clear, bytes):
        found.add(str(UUID(bytes=clear)), "" if found.removed else str(UUID(int=0)))
    elif isinstance(node, Primitive) and node.type == "float" and isinstance(clear, float):
        # Python widens a float, so 0.1 arrives as 0.10000000149011612.
        single = struct.pack("<f", clear)
        shorter = (float(f"{clear:.{digits}g}") for digits in range(1, 10))
        packed, encoded = found.packed | {single[::-1]: bytes(4)}, [*found.encoded, single]
        _add_number(found, next((one for one in shorter if struct.pack("<f", one) == single), 0))
        found.packed, found.encoded = packed, encoded  # the shorter number is only ever text


def _add_moment(found: Spellings, kind: str, nanos: int) -> None:
    for ours, zero in zip(_moments(kind, nanos), _moments(kind, 0), strict=True):
        found.add(ours, "" if found.removed else zero)
    if kind == "timestamp" and abs(nanos) >= 10**15:
        for unit in (10**9, 10**6, 10**3):
            if not nanos % unit:
                found.add(str(nanos // unit), "null" if found.removed else "0")
    found.is_slight = not nanos


def _moments(kind: str, nanos: int) -> list[str]:
    seconds, fraction = divmod(nanos, 10**9)
    day, _, time = (_EPOCH + timedelta(seconds=seconds)).isoformat().partition("T")
    if kind == "date":
        return [day, f"{day}T00:00:00"]
    times = [time + f".{fraction:09}"[:size] for size in (0, 4, 7, 10)]
    starts = [""] if kind == "time" else [f"{day}T", f"{day} "]
    return [start + one + zone for start in starts for one in times for zone in ("", "Z")]
