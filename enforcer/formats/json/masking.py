"""Masks a JSON record. It is written anew, with the same keys in the same order.

An open schema admits properties that no schema declares, and any keyword can make a masked
record invalid. Neither shows before a record does, so the masker can refuse one.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from enforcer.formats import untyped
from enforcer.formats.json import lookalikes
from enforcer.formats.json.encoding import dumps, spelled
from enforcer.formats.json.scanning import holders, refusal, strict_decoder
from enforcer.formats.json.uses import Use, Uses, below
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks, Unmaskable, redacted
from enforcer.formats.reach import Place, statement_paths
from enforcer.schema.debezium import ROWS, is_envelope, is_metadata, rows_of
from enforcer.schema.kinds import branches_of, holders_within, is_null, item_type, types_holding
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.paths import find, join

MAX_REMEMBERED_TYPES = 10_000

_GONE: Any = object()
_HASHES = ("0123456789abcdef" * 4, "f" * 64, "0" * 64)
_UNTYPED = frozenset(holders_within(untyped.ANY))


def masker(writer: Schema, masks: Masks, *, enveloped: bool) -> Masker:
    decode, rewriter = strict_decoder(), _Rewriter(masks)
    validator = writer.native.validator()

    def mask(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
        whole = decode(value, start)
        datum = whole["payload"] if enveloped else whole
        masked = rewriter.datum(datum, hidden)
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
    return list(dict.fromkeys(found))


class _Within(NamedTuple):
    """What some types say about a value of one Python type."""

    nodes: list[Schema]  # those that can hold it, the most specific first
    items: list[Schema]
    declared: dict[str, list[Field]]
    lookalikes: lookalikes.Lookalikes


class _Rewriter:
    """Follows every branch that a value could be of, so that no choice of branch dodges a mask."""

    def __init__(self, masks: Masks) -> None:
        self._masks, ours = masks, masks.origin.reader
        self._places = {**masks.origin.places, **masks.places}
        self._is_envelope = masks.cdc and is_envelope(ours)
        self._inner: dict[Any, _Within] = {}
        self._hidden: list[Hidden] = []
        # A writer may send a masked property without declaring it, so the contract's types count.
        schemas = list(dict.fromkeys([ours, masks.reader]))
        own = [self._with_both_rows(root) for root in branches_of(ours)] + self._statements()
        theirs = [self._with_both_rows(root) for one in schemas[1:] for root in branches_of(one)]
        self._roots = own + theirs
        records = [node for node in holders_within(*own) if isinstance(node, Record)]
        self._ours = {field for record in records for field in record.fields}
        self._marked = {field for field, _ in self._places if field is not None}
        self._uses = tuple(use for schema in schemas for use in self._uses_of(schema))
        holding = {one for root in own for one in types_holding(root, self._has_marked)}
        self._guarded = {f for f in self._ours if f in self._marked or f.schema in holding}

    def _has_marked(self, node: Schema) -> bool:
        return isinstance(node, Record) and not self._marked.isdisjoint(node.fields)

    def _with_both_rows(self, root: Schema) -> Schema:
        """A change event in which `before` and `after` each also have the other's type."""
        if not isinstance(root, Record) or not (rows := rows_of(root)):
            return root
        fields = list(root.fields)
        for row in rows:
            [name] = set(ROWS) - {row.name}
            other = next((one for one in rows if one.name == name), None)
            if other is None and self._masks.unlisted != "forward":
                continue  # as an undeclared property, it is never published
            twin = Field(name, row.schema, has_default=True)
            own = self._masks.origin.places.items() if row.name == "after" else ()
            marks = [(stars, mask) for (one, stars), mask in own if one is row]
            is_marked = any(one is other for one, _ in self._places)
            if other and _has_record(row) and not _has_record(other) and not is_marked:
                # An untyped row would let a column that nobody has declared pass unseen.
                fields.remove(other)
            elif other and _has_record(other) and not _has_record(row) and not marks:
                continue
            self._places |= {(twin, stars): mask for stars, mask in marks}
            fields.append(twin)
        return replace(root, fields=fields)

    def _statements(self) -> list[Schema]:
        """Types that declare only a statement's text, where the contract's schema lacks it."""
        ours = self._masks.origin.reader
        roots: list[Schema] = []
        for path in statement_paths(ours):
            *above, name = path.split(".")
            is_published = self._masks.unlisted == "forward" or (above and find(ours, above[0]))
            if is_published and not find(ours, path):
                field = Field(name, untyped.ANY)
                self._places[field, 0] = BLANK
                for step in reversed(above):
                    field = Field(step, Record("", fields=[field]))
                roots.append(Record("", fields=[field]))
        return roots

    def _uses_of(self, schema: Schema) -> list[Use]:
        rows = [row.native.schema for root in branches_of(schema) for row in rows_of(root)]
        either = {"properties": {name: {"allOf": rows} for name in ROWS}}
        return Uses(schema.native, self._marked).of({"allOf": [schema.native.schema, either]})

    def datum(self, datum: Any, hidden: list[Hidden]) -> Any:
        self._hidden = hidden
        return self._value(self._roots, datum, [(None, 0)], self._uses, "")

    def _value(
        self, types: list[Schema], value: Any, places: list[Place], uses: tuple[Use, ...], path: str
    ) -> Any:
        place = next(filter(self._places.get, places), None)
        if value is None or (place is None and not isinstance(value, dict | list)):
            return value
        nodes, items, declared, alike = self._within(tuple(types), type(value), uses)
        if place is not None:
            masked = self._masked(self._places[place], nodes, value, types, places)
            if masked is not value:
                self._hidden.append((place, value, None if masked is _GONE else masked))
            return masked
        each: list[Place] = [(field, stars + 1) for field, stars in places] if items else []
        starred = join(path, "*")
        if isinstance(value, list):
            return [
                self._value(items, item, each, uses and below(uses, index), starred)
                for index, item in enumerate(value)
            ]
        if found := alike.first(value):
            fault = join(path, found[1]), lookalikes.EXPECTED, lookalikes.observed(*found)
            raise Unmaskable([fault])
        masked = {}
        for name, item in value.items():
            inner = below(uses, name) if uses and isinstance(item, dict | list) else ()
            if fields := declared.get(name):
                here = [(field, 0) for field in fields] + each
                kinds = [field.schema for field in fields] + items
                item = self._value(kinds, item, here, inner, join(path, name))
            elif items or not nodes or self._passes_undeclared(path, name):
                item = self._value(items, item, each, inner, starred)
            else:
                continue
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

    def _passes_undeclared(self, path: str, name: str) -> bool:
        unlisted = self._masks.unlisted
        if unlisted == "forward" or (self._is_envelope and is_metadata(join(path, name))):
            return True
        if unlisted == "remove":
            return False
        expected = "only properties that the contract declares, as it has masks"
        way = "declare it, or set `unlisted_fields: remove`"
        raise Unmaskable([(path, expected, f"an undeclared property; {way}")])

    def _within(self, types: tuple[Schema, ...], held: type, uses: tuple[Use, ...]) -> _Within:
        if (known := self._inner.get((types, held, uses))) is not None:
            return known
        every = dict.fromkeys(branch for one in types for branch in branches_of(one))
        nodes = sorted((one for one in every if held in holders(one)), key=_UNTYPED.__contains__)
        items = dict.fromkeys(item_type(one) for one in nodes if isinstance(one, Array | Map))
        fields = [field for one in nodes if isinstance(one, Record) for field in one.fields]
        fields += (field for use in uses for named in use.fields.values() for field in named)
        declared: dict[str, list[Field]] = {}
        for field in dict.fromkeys(fields):
            declared.setdefault(field.name, []).append(field)
        # Only the contract's own schema can declare a second spelling of a name.
        own = [use for use in uses if use.source is self._masks.origin.reader.native]
        alike = lookalikes.Lookalikes(
            [f.name for f in fields if f in self._ours] + [n for use in own for n in use.names],
            [f.name for f in fields if f in self._guarded] + [n for u in own for n in u.leading],
        )
        if len(self._inner) >= MAX_REMEMBERED_TYPES:
            self._inner.clear()
        known = self._inner[types, held, uses] = _Within(nodes, list(items), declared, alike)
        return known


def _has_record(field: Field) -> bool:
    return any(isinstance(node, Record) for node in branches_of(field.schema))
