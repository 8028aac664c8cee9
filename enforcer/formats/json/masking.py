"""Masks a JSON record. It is written anew, with the same keys in the same order.

An open schema admits properties that no schema declares, and any keyword can make a masked
record invalid. Neither shows before a record does, so the masker can refuse one.
"""

from typing import Any

from enforcer.formats.json.encoding import dumps, spelled
from enforcer.formats.json.scanning import holders, refusal, strict_decoder
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks, Place, Unmaskable, redacted
from enforcer.schema.debezium import is_envelope, is_metadata
from enforcer.schema.kinds import branches_of, is_null, item_type
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.paths import join

_GONE: Any = object()
_HASHES = ("0123456789abcdef" * 4, "f" * 64, "0" * 64)


def masker(writer: Schema, masks: Masks, *, enveloped: bool) -> Masker:
    decode, rewriter = strict_decoder(), _Rewriter(masks)
    validator = writer.native.validator()
    # A writer may send a masked property without declaring it, so the contract's types count too.
    types = list(dict.fromkeys([masks.origin.reader, masks.reader]))

    def mask(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
        rewriter.hidden = hidden
        whole = decode(value, start)
        datum = whole["payload"] if enveloped else whole
        masked = rewriter.value(types, datum, [(None, 0)], "")
        if masked == datum:
            return None
        if not validator.is_valid(masked):
            why = refusal(validator, writer, masked)
            path = ".".join(step if isinstance(step, str) else "*" for step in why.trail[::-1])
            expected = "a record that its schema still accepts once it is masked"
            raise Unmaskable([(path, expected, f"the schema wants {why.fault[1]}")])
        return value[:start] + dumps(whole | {"payload": masked} if enveloped else masked)

    return mask


def misfits(masks: Masks) -> list[str]:
    """The masks that would break their property's own keywords in every record."""
    found = []
    for (field, stars), mask in masks.places.items():
        if field is None or stars or mask == "remove":
            continue
        nodes = [one for one in branches_of(field.schema) if not is_null(one)]
        written = _HASHES if mask == "hash" else [spelled(one, redacted(one)) for one in nodes]
        if not all(map(field.native.validator().is_valid, written)):
            found.append(
                f"the schema of {field.name} refuses what `mask: {mask}` writes; "
                "use `mask: remove`, or move its pattern or limits to the contract's `fields`"
            )
    return found


class _Rewriter:
    """Follows every branch that a value could be of, so that no choice of branch dodges a mask."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._places = {**masks.origin.places, **masks.places}
        self._is_envelope = masks.cdc and is_envelope(masks.origin.reader)
        self._inner: dict[Any, Any] = {}
        self.hidden: list[Hidden] = []

    def value(self, types: list[Schema], value: Any, places: list[Place], path: str) -> Any:
        mask = next(filter(None, map(self._places.get, places)), None)
        if value is None or (mask is None and not isinstance(value, dict | list)):
            return value
        nodes, items, declared = self._within(tuple(types), type(value))
        if mask:
            masked = self._masked(mask, nodes, value, types, places)
            if masked is not value:
                place = next(filter(self._places.get, places))
                self.hidden.append((place, value, None if masked is _GONE else masked))
            return masked
        below: list[Place] = [(field, stars + 1) for field, stars in places]
        starred = join(path, "*")
        if isinstance(value, list):
            return [self.value(items, item, below, starred) for item in value] if items else value
        masked = {}
        for name, item in value.items():
            if fields := declared.get(name):
                inner = [field.schema for field in fields] + items
                here = [(field, 0) for field in fields] + (below if items else [])
                item = self.value(inner, item, here, join(path, name))
            elif items:
                item = self.value(items, item, below, starred)
            elif nodes:
                item = self._undeclared(item, path, name)
            if item is not _GONE:
                masked[name] = item
        return masked

    def _masked(
        self, mask: str, nodes: list[Schema], value: Any, types: list[Schema], places: list[Place]
    ) -> Any:
        if self._masks.keeps(value):
            return value
        if mask == "remove" or (mask == BLANK and any(map(is_null, branches_of(types[-1])))):
            is_optional = all(field and field.has_default and not stars for field, stars in places)
            return _GONE if is_optional else None
        if not nodes:
            return None
        hashed = self._masks.hasher(mask, nodes[0]) if isinstance(value, str) else None
        return hashed(value) if hashed else spelled(nodes[0], redacted(nodes[0]))

    def _undeclared(self, item: Any, path: str, name: str) -> Any:
        unlisted = self._masks.unlisted
        if unlisted == "forward" or (self._is_envelope and is_metadata(join(path, name))):
            return item
        if unlisted == "remove":
            return _GONE
        expected = "only properties that the contract declares, as it has masks"
        way = "declare it, or set `unlisted_fields: remove`"
        raise Unmaskable([(path, expected, f"an undeclared property; {way}")])

    def _within(self, types: tuple[Schema, ...], held: type) -> Any:
        """The types that hold such a value, those of their items, and their fields by name."""
        if (types, held) not in self._inner:
            every = dict.fromkeys(branch for one in types for branch in branches_of(one))
            nodes = [node for node in every if held in holders(node)]
            items = dict.fromkeys(item_type(one) for one in nodes if isinstance(one, Array | Map))
            declared: dict[str, list[Field]] = {}
            for field in (f for one in nodes if isinstance(one, Record) for f in one.fields):
                declared.setdefault(field.name, []).append(field)
            self._inner[types, held] = nodes, list(items), declared
        return self._inner[types, held]
