"""Keeps a masked record readable by Connect's `JsonConverter`.

The converter fails on a missing field that its schema says is not optional, and puts the default
in place of one that has a default. So the published envelope declares each field that a mask
removes as optional, and without a default.
"""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from enforcer.engine.json import envelope_parts
from enforcer.formats.json.connect.carried import text_of
from enforcer.formats.json.connect.comparison import has_same_fields, is_aligned
from enforcer.formats.json.connect.conversion import fields_of
from enforcer.formats.json.encoding import dumps
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks
from enforcer.formats.reach import Place
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Map, Record, Schema


def split(masks: Masks, stated: Schema) -> tuple[Masks, Masks]:
    """The masks to plan with, and the same over `stated`, which is the envelope's own schema.

    The plan should know the envelope's types, since they say what Connect can read. But a plan
    publishes whatever its schemas declare. So it must not see an envelope that declares a field,
    or leaves room for one, where no comparison with the contract would have found it.
    """
    origin = masks.origin
    if masks.reader is stated:
        is_safe = is_aligned(origin.reader, stated) or masks.unlisted == "forward"
        return masks if is_safe else origin, masks
    over_stated = masks.over(stated, ())
    over_stated.origin = origin
    is_safe = is_aligned(masks.reader, stated) and has_same_fields(masks.reader, stated)
    return over_stated if is_safe else masks, over_stated


def amending(mask: Masker, masks: Masks) -> Masker:
    """The reader of `masks` is the envelope's own schema, converted."""
    text = text_of(masks.reader)
    document = json.loads(text, parse_float=Decimal)
    if not _soften(document, masks.reader, (None, 0), masks.places):
        return mask
    amended = dumps(document)

    def mask_and_amend(value: bytes, start: int, hidden: list[Hidden]) -> bytes:
        masked = mask(value, start, hidden) or value
        if start:  # the schema comes before the payload
            return masked.replace(text, amended, 1)
        _, first, stop = (envelope_parts(masked) or {})["schema"]
        return masked[:first] + amended + masked[stop:]

    return mask_and_amend


def _soften(stated: Any, declared: Schema, place: Place, masks: Mapping[Place, object]) -> bool:
    """Edits one part of a Connect schema, and says whether that changed anything."""
    if type(stated) is not dict:
        return False
    if masks.get(place) in ("remove", BLANK):
        is_changed = stated.get("optional") is not True or "default" in stated
        stated["optional"] = True
        stated.pop("default", None)
        return is_changed
    changes: list[bool] = []
    for node in branches_of(declared):
        if isinstance(node, Record):
            fields = fields_of(stated)
            changes += (_soften(fields[f.name], f.schema, (f, 0), masks) for f in node.fields)
        elif isinstance(node, Array | Map):
            inner = stated.get("items" if isinstance(node, Array) else "values")
            changes.append(_soften(inner, item_type(node), (place[0], place[1] + 1), masks))
    return any(changes)
