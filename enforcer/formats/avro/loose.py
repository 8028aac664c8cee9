"""Reads an Avro datum whose layout is sound, but which has a value that its type forbids."""

import re
from functools import lru_cache
from typing import Any

from enforcer.engine.avro import LIMITS
from enforcer.engine.hooks import PathWatch, Shape
from enforcer.formats import loose, untyped
from enforcer.formats.avro.scanning import UNITS_PER_DAY, build_scanner
from enforcer.formats.loose import Typed
from enforcer.schema.kinds import copies_within, item_type, untag
from enforcer.schema.model import Array, Fixed, Logical, Map, Primitive, Record, Schema, Union

_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_LONG = Primitive("long")
_MOST_DIGITS = 3 * LIMITS["decimal_bytes"]


def read(writer: Schema, body: bytes, *, raw_bytes: bool) -> Typed | None:
    watch, layout = PathWatch(), _layout(writer)
    watch.capture((), 0, Shape(tagged=True))
    scanner = build_scanner(layout, layout, watch, 1, raw_bytes=raw_bytes)
    return None if scanner.scan(body, 0, 0) < 0 else _value(writer, scanner.slots[0])


@lru_cache(64)
def _layout(writer: Schema) -> Schema:
    """The same schema with nothing to check: it has no logical types, and its text is bytes."""
    copies = copies_within(writer)
    unions = [one.branches for one in copies.values() if isinstance(one, Union)]
    kept = {one for each in unions if "bytes" in map(_base, each) for one in each}
    for node in copies.values():
        if isinstance(node, Primitive | Fixed):
            node.logical = None
        if isinstance(node, Primitive) and node.type == "string":
            # A union may have bytes too, and must go on telling its branches apart.
            node.type = "string" if node in kept else "bytes"
    return copies[writer]


def _base(node: Schema) -> str | None:
    return node.type if isinstance(node, Primitive) else None


def _value(declared: Schema, stored: Any) -> Typed:
    node, value = untag(declared, stored)
    if value is None:
        return declared, None
    part: Typed
    if isinstance(node, Record):
        part = loose.record_of(node, {f.name: _value(f.schema, value[f.name]) for f in node.fields})
    elif isinstance(node, Array | Map):
        items = value.items() if isinstance(node, Map) else enumerate(value)
        part = loose.collection_of(node, {k: _value(item_type(node), v) for k, v in items})
    else:
        part = _scalar(node, value) if isinstance(node, Primitive | Fixed) else (node, value)
    return loose.within(declared, node, part)


def _scalar(node: Primitive | Fixed, value: Any) -> Typed:
    name = node.logical.name if node.logical else ""
    if isinstance(node, Primitive) and node.type == "string":
        try:
            text = value if isinstance(value, str) else value.decode()
        except UnicodeDecodeError:
            return loose.RAW_BYTES, value
        is_sound = name != "uuid" or _UUID.fullmatch(text)
        return (node, text) if is_sound else loose.misfit(untyped.TEXT, text)
    if name in UNITS_PER_DAY and not 0 <= value < UNITS_PER_DAY[name]:
        return loose.misfit(_LONG, value)
    if node.logical is None or name != "decimal":
        return node, value
    if not 0 < len(value) <= LIMITS["decimal_bytes"]:
        return loose.RAW_BYTES, value
    unscaled = int.from_bytes(value, signed=True)
    if len(str(abs(unscaled))) > node.logical.precision:
        return loose.misfit(_wide_decimal(node.logical.scale), unscaled)
    return node, unscaled


@lru_cache(64)
def _wide_decimal(scale: int) -> Schema:
    return Primitive("bytes", Logical("decimal", _MOST_DIGITS, scale))
