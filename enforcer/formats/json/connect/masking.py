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
from enforcer.formats.json.connect.conversion import fields_of
from enforcer.formats.json.encoding import dumps
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks
from enforcer.formats.reach import Place
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Map, Record, Schema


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


def _soften(stated: Any, declared: Schema, place: Place, masks: Mapping[Place, str]) -> bool:
    """Edits one part of a Connect schema, and says whether that changed anything."""
    if type(stated) is not dict:
        return False
    if masks.get(place) in ("remove", BLANK):
        is_changed = stated.get("optional") is not True or "default" in stated
        stated["optional"] = True
        stated.pop("default", None)
        return is_changed
    changes = []
    for node in branches_of(declared):
        if isinstance(node, Record):
            fields = fields_of(stated)
            changes += (_soften(fields[f.name], f.schema, (f, 0), masks) for f in node.fields)
        elif isinstance(node, Array | Map):
            inner = stated.get("items" if isinstance(node, Array) else "values")
            changes.append(_soften(inner, item_type(node), (place[0], place[1] + 1), masks))
    return any(changes)
