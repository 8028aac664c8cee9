"""Amends a masked record's envelope, so that Connect can read it and it shows no masked value.

`JsonConverter` fails on a missing field that its schema says is not optional, and puts the default
in place of one that has a default. So the published envelope declares each field that a mask
removes as optional, and without a default. The default of any other masked field is masked too.
"""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from enforcer.engine.json import envelope_parts
from enforcer.formats.json.connect.comparison import has_same_fields, is_aligned
from enforcer.formats.json.connect.conversion import fields_of
from enforcer.formats.json.encoding import dumps
from enforcer.formats.json.redaction import redacted_json
from enforcer.formats.json.scanning import holders
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks
from enforcer.formats.reach import Place
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Map, Record, Schema

# The defaults that can hold no masked value: empty collections, or their JSON text in a carrier.
_EMPTY: tuple[Any, ...] = (None, {}, [], "", "{}", "[]", "null")


def planned(masks: Masks, stated: Schema) -> Masks:
    """The masks to plan with. `stated` is the envelope's own schema.

    The plan should know the envelope's types, since they say what Connect can read. But a plan
    publishes whatever its schemas declare. So it must not see an envelope that declares a field,
    or leaves room for one, where no comparison with the contract would have found it.
    """
    if masks.reader is stated:
        is_safe = is_aligned(masks.origin.reader, stated) or masks.unlisted == "forward"
        return masks if is_safe else masks.origin
    if not (is_aligned(masks.reader, stated) and has_same_fields(masks.reader, stated)):
        return masks
    over_stated = masks.over(stated, ())
    over_stated.origin = masks.origin
    return over_stated


def amending(mask: Masker, text: bytes, masks: Masks) -> Masker:
    """`text` is the envelope's schema, and `masks` are those that `mask` was planned with."""
    document = json.loads(text, parse_float=Decimal)
    untouched = dumps(document)
    _Amender(masks).amend(document, [masks.origin.reader, masks.reader], [(None, 0)])
    if (amended := dumps(document)) == untouched:
        return mask

    def mask_and_amend(value: bytes, start: int, hidden: list[Hidden]) -> bytes:
        masked = mask(value, start, hidden) or value
        if start:  # the schema comes before the payload
            return masked.replace(text, amended, 1)
        _, first, stop = (envelope_parts(masked) or {})["schema"]
        return masked[:first] + amended + masked[stop:]

    return mask_and_amend


class _Amender:
    """Follows a Connect schema by its fields' names, as the masker follows the payload."""

    def __init__(self, masks: Masks) -> None:
        self._masks, self._places = masks, {**masks.origin.places, **masks.places}

    def amend(self, stated: Any, types: list[Schema], places: list[Place]) -> bool:
        """Edits `stated` in place, and says whether any part of its value is masked."""
        if type(stated) is not dict:
            return False
        nodes = _nodes(types)
        treatments = list(filter(None, map(self._places.get, places)))
        mask = next((one for one in treatments if isinstance(one, str)), None)
        if mask in ("remove", BLANK):
            _make_optional(stated)
            _forget_keys(stated, nodes)
        elif mask is not None:
            self._mask_default(stated, mask, nodes)
        else:
            parts = [self._amend_part(*one) for one in _parts(stated, nodes, places)]
            is_masked = bool(treatments) or any(parts)
            if is_masked and stated.get("default") not in _EMPTY:
                _make_optional(stated)
            return is_masked
        return True

    def _amend_part(self, stated: Any, types: list[Schema], places: list[Place]) -> bool:
        if types or self._masks.unlisted != "remove" or type(stated) is not dict:
            return self.amend(stated, types, places)
        _make_optional(stated)  # no schema of the plan declares it, so the masker drops it
        return True

    def _mask_default(self, stated: dict[str, Any], mask: str, nodes: list[Schema]) -> None:
        if (default := stated.get("default")) is None:
            return
        if not (able := [node for node in nodes if type(default) in holders(node)]):
            _make_optional(stated)
        elif type(default) is str and (hashed := self._masks.hasher(mask, able[0])):
            stated["default"] = hashed(default)
        else:
            stated["default"] = redacted_json((None, 0), able, type(default)())


def _nodes(types: list[Schema]) -> list[Schema]:
    return list(dict.fromkeys(node for one in types for node in branches_of(one)))


def _parts(
    stated: dict[str, Any], nodes: list[Schema], places: list[Place]
) -> Iterator[tuple[Any, list[Schema], list[Place]]]:
    """The Connect schema of each field or item, with the types and the places that it may have."""
    items = [item_type(node) for node in nodes if isinstance(node, Array | Map)]
    starred = [(field, stars + 1) for field, stars in places] if items else []
    if items:
        yield stated.get("items", stated.get("values")), items, starred
    declared: dict[str, list[Any]] = {}
    for field in (field for node in nodes if isinstance(node, Record) for field in node.fields):
        declared.setdefault(field.name, []).append(field)
    for name, part in fields_of(stated).items() if declared or items else ():
        named = declared.get(name, [])
        types = [*(field.schema for field in named), *items]
        yield part, types, [*((field, 0) for field in named), *starred]


def _make_optional(stated: dict[str, Any]) -> None:
    stated["optional"] = True
    stated.pop("default", None)


def _forget_keys(stated: Any, nodes: list[Schema]) -> None:
    """An outbox's router states a map as a struct, whose fields' names are then the map's keys."""
    if type(stated) is not dict:
        return
    if stated.get("type") == "struct" and not any(isinstance(node, Record) for node in nodes):
        stated["fields"] = []
    for part, types, _ in _parts(stated, nodes, []):
        _forget_keys(part, _nodes(types))
