"""Plans the masks of a JSON record.

The plan follows every branch that a value could be of, so that no choice of branch dodges a mask.
An open schema admits properties that no schema declares, and any keyword can make a masked record
invalid. Neither shows before a record does, so the masker can refuse one.
"""

from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from enforcer.engine.faults import UNDECLARED, Fault, Undecodable
from enforcer.engine.nodes import FieldPlan, TypePlan
from enforcer.engine.rewrite import Rewrite, Splicer
from enforcer.engine.tape import TOKEN_KINDS
from enforcer.engine.walker import Scanner
from enforcer.formats import untyped
from enforcer.formats.json import lookalikes
from enforcer.formats.json.connect.carried import is_converted
from enforcer.formats.json.encoding import dumps
from enforcer.formats.json.redaction import redacted_json
from enforcer.formats.json.scanning import holders, writer_reader
from enforcer.formats.json.uses import Step, Use, Uses, below
from enforcer.formats.masks import (
    AS_IT_HAS_MASKS,
    BLANK,
    WITHIN,
    Masker,
    Masks,
    Unmaskable,
    Within,
)
from enforcer.formats.reach import Place, statement_paths
from enforcer.schema.debezium import ROWS, is_envelope, is_metadata, rows_of
from enforcer.schema.kinds import branches_of, holders_within, is_null, item_type, types_with
from enforcer.schema.model import Array, Field, Map, Record, Schema
from enforcer.schema.paths import find

MAX_PLANS = 200_000

_HASHES = ("0123456789abcdef" * 4, "f" * 64, "0" * 64)
_ADDRESS, _REDACTED_NAME = "{}@masked.invalid", "redacted"  # RFC 2606 keeps this domain unused
_UNTYPED = frozenset(holders_within(untyped.ANY))
_HELD = [held for held in TOKEN_KINDS if held is not type(None)]
_BY_KIND = {TOKEN_KINDS[held]: [(None, index)] for index, held in enumerate(_HELD)}
_UNTOUCHED = TypePlan(None, "scalar")


def masker(writer: Schema, masks: Masks, *, enveloped: bool) -> Masker:
    new_reader = partial(writer_reader, writer, enveloped=enveloped, ours=masks.origin.reader)
    scanner = Scanner(new_reader(resumes=False), None, 0, 0)

    def recheck(masked: bytes, start: int) -> None:
        if scanner.scan(masked, start, 0) < 0:
            expected = "a record that its schema still accepts once it is masked"
            fault = Fault("unlisted", expected, f"the schema wants {scanner.fault.expected}")
            raise Unmaskable.at(fault, scanner.trail)

    reader = new_reader(resumes=True)
    return Splicer(reader, _Planner(masks).root(), 0, 0, masks.kept, _refusal, recheck).mask


def _refusal(fault: Fault, trail: list[Any]) -> Unmaskable:
    """An undeclared key is the record's own text, so a declared name, if any, takes its place."""
    if fault.rule == WITHIN:
        return Unmaskable.at(fault, trail)
    refusal = Unmaskable.at(fault, [*filter(None, [fault.detail]), *trail[1:]])
    refusal.trail = [*trail] if fault.observed == UNDECLARED else ()
    return refusal


def misfits(masks: Masks) -> list[str]:
    """The masks that would break their property's own keywords in every record."""
    found = []
    for (field, stars), mask in masks.places.items():
        if field is None or stars or mask == "remove" or isinstance(mask, Within):
            continue
        if not _accepts_plain(field, mask) and not _needs_address(field, mask):
            removal = "use `mask: remove`, or " * any(map(is_null, branches_of(field.schema)))
            found.append(
                f"the schema of {field.name} refuses what `mask: {mask}` writes; {removal}"
                "have producers drop its pattern or limits, and put those in `fields`"
            )
    return list(dict.fromkeys(found))


def _accepts_plain(field: Field, mask: str) -> bool:
    nodes = [one for one in branches_of(field.schema) if not is_null(one)]
    written = _HASHES if mask == "hash" else [redacted_json((field, 0), [n]) for n in nodes]
    return all(map(field.native.validator().surely_accepts, written))


def _needs_address(field: Field, mask: str) -> bool:
    """Whether its schema takes a masked value only as an e-mail address, as zod's pattern does."""
    if mask not in ("hash", "redact") or field.native is None or _accepts_plain(field, mask):
        return False
    names = (*_HASHES, _REDACTED_NAME) if mask == "hash" else (_REDACTED_NAME,)
    return all(map(field.native.validator().surely_accepts, map(_ADDRESS.format, names)))


class _Value(NamedTuple):
    """All that a value at one place of a record could be."""

    types: tuple[Schema, ...]
    places: tuple[Place, ...]
    uses: tuple[Use, ...]
    region: Literal["root", "metadata", "data"]


class _Planner:
    def __init__(self, masks: Masks) -> None:
        self._masks, ours = masks, masks.origin.reader
        self._places = {**masks.origin.places, **masks.places}
        self._is_envelope = masks.cdc and is_envelope(ours)
        self._plans: dict[_Value, list[TypePlan]] = {}
        self._unfilled: deque[tuple[TypePlan, _Value, type]] = deque()
        # A writer may send a masked property without declaring it, so the contract's types count.
        schemas = list(dict.fromkeys([ours, masks.reader]))
        own = [self._with_both_rows(root) for root in branches_of(ours)] + self._statements()
        theirs = [self._with_both_rows(root) for one in schemas[1:] for root in branches_of(one)]
        self._roots = own + theirs
        records = [node for node in holders_within(*own) if isinstance(node, Record)]
        self._ours = {field for record in records for field in record.fields}
        self._marked = {field for field, _ in self._places if field is not None}
        self._past_masks = 1 + max((stars for _, stars in self._places), default=0)
        self._uses = tuple(use for schema in schemas for use in self._uses_of(schema))
        holding = {one for root in own for one in types_with(root, self._marked)}
        self._guarded = {f for f in self._ours if f in self._marked or f.schema in holding}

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
            marks = [mark for mark in marks if not (is_marked and isinstance(mark[1], Within))]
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

    def root(self) -> FieldPlan:
        root = self._field(None, _Value(tuple(self._roots), ((None, 0),), self._uses, "root"))
        self._fill_all()
        return root or _always(None, None)

    def _field(self, name: Any, value: _Value) -> FieldPlan | None:
        """None where nothing in such a value can be masked or refused."""
        if value not in self._plans:
            if len(self._plans) >= MAX_PLANS:
                raise Unmaskable([("", "a schema whose masks can be planned", "a larger one")])
            self._plans[value] = [self._type(value, held) for held in _HELD]
        if all(plan is _UNTOUCHED for plan in self._plans[value]):
            return None
        return FieldPlan(name, self._plans[value], _UNTOUCHED, None, _BY_KIND)

    def _type(self, value: _Value, held: type) -> TypePlan:
        if marked := list(filter(self._places.get, value.places)):
            plan = TypePlan(None, "scalar")
            # A mask on the whole value outranks those within it.
            place = min(marked, key=lambda one: isinstance(self._places[one], Within))
            plan.rewrite = self._rewrite(place, value, held)
        elif held in (dict, list) and (value.uses or _holding(value, held)):
            plan = TypePlan(None, "record" if held is dict else "array")
            self._unfilled.append((plan, value, held))
        else:
            plan = _UNTOUCHED
        return plan

    def _rewrite(self, place: Place, value: _Value, held: type) -> Rewrite:
        mask, nodes = self._places[place], _holding(value, held)
        if isinstance(mask, Within):
            rivals = filter(None, map(self._places.get, value.places))
            if any(
                isinstance(o, Within) and o.masks.reader is not mask.masks.reader for o in rivals
            ):
                return Rewrite(place, dumps, within=_ambiguous)
            return Rewrite(place, dumps, within=mask.mask)
        if mask == "remove" or (mask == BLANK and any(map(is_null, branches_of(value.types[-1])))):
            if all(self._may_go(field) and not stars for field, stars in value.places):
                return Rewrite(place, lambda _: b"", drops=True)
            nodes = []
        # Only the contract's schema decides this, so that every writer's hashes can be joined.
        ours = [field for field, stars in value.places if field in self._ours and not stars]
        if nodes and held is str and any(_needs_address(field, mask) for field in ours):
            hashed = self._masks.hasher(mask, nodes[0], _ADDRESS)
            return Rewrite(place, dumps, _ADDRESS.format(_REDACTED_NAME), hashed=hashed)
        if nodes and held is str and (hashed := self._masks.hasher(mask, nodes[0])):
            return Rewrite(place, dumps, "", hashed=hashed)
        published = redacted_json(place, nodes, held()) if nodes else None
        keeps_type = type(published) is held or {type(published), held} <= untyped.NUMBERS
        return Rewrite(place, dumps, published, reshapes=held in (dict, list) or not keeps_type)

    def _may_go(self, field: Field | None) -> bool:
        """Connect's envelope is amended to say that a removed field is optional."""
        is_amended = is_converted(self._masks.reader) and field not in self._ours
        return field is not None and (field.has_default or is_amended)

    def _fill_all(self) -> None:
        while self._unfilled:
            # If this raises, the plan stays queued. Half filled, it would let later records pass.
            self._fill(*self._unfilled[0])
            self._unfilled.popleft()

    def _fill(self, plan: TypePlan, value: _Value, held: type) -> None:
        nodes = _holding(value, held)
        items = dict.fromkeys(item_type(one) for one in nodes if isinstance(one, Array | Map))
        # Depths past every mask are alike. Told apart, a recursive type would have no last plan.
        starred = [(f, min(stars + 1, self._past_masks)) for f, stars in value.places if items]
        places = dict.fromkeys(one for one in starred if one[0] is None or one[0] in self._marked)
        each = _Value(tuple(items), tuple(places), (), _region(value, 0))
        if held is dict:
            self._fill_object(plan, value, each, nodes)
        elif value.uses:
            plan.others = partial(self._other, value, each, None, True)
        else:
            plan.items = self._field("*", each)

    def _fill_object(self, plan: TypePlan, value: _Value, each: _Value, nodes: list[Any]) -> None:
        fields = [field for one in nodes if isinstance(one, Record) for field in one.fields]
        fields += (field for use in value.uses for named in use.fields.values() for field in named)
        if not fields and not value.uses and each.types:
            plan.items = self._field("*", each)
            return
        declared: dict[str, list[Field]] = {}
        for field in dict.fromkeys(fields):
            declared.setdefault(field.name, []).append(field)
        # Only the contract's own schema can declare a second spelling of a name.
        own = [use for use in value.uses if use.source is self._masks.origin.reader.native]
        spellings = {f.name for f in fields if f in self._ours}.union(*(use.names for use in own))
        guarded = [f.name for f in fields if f in self._guarded]
        guard = lookalikes.guard(guarded + [name for use in own for name in use.leading], spellings)
        parts = []
        for name, named in declared.items():
            types = (*(field.schema for field in named), *each.types)
            places = (*((field, 0) for field in named), *each.places)
            part = _Value(types, places, below(value.uses, name), _region(value, name))
            refusal = guard(name)
            parts.append(_refusing(name, refusal) if refusal else self._field(name, part))
        plan.set_parts(list(declared), list(filter(None, parts)), True)
        plan.others = partial(self._other, value, each, guard, bool(each.types or not nodes))

    def _other(
        self, holder: _Value, each: _Value, guard: Any, is_listed: bool, step: Step
    ) -> FieldPlan | None:
        """For an item, or a key that no type declares. Its plan is made when it is first met."""
        if guard is not None and (refusal := guard(step)):
            return _refusing(step, refusal)
        region = _region(holder, step)
        is_ours = self._is_envelope and region == "metadata"
        if is_listed or is_ours or self._masks.unlisted == "forward":
            plan = self._field(step, each._replace(uses=below(holder.uses, step), region=region))
            self._fill_all()
            return plan
        if self._masks.unlisted == "remove":
            return _DROPPED
        expected = f"only properties {AS_IT_HAS_MASKS}"
        return _refusing(step, Undecodable("unlisted", expected, UNDECLARED))


def _holding(value: _Value, held: type) -> list[Schema]:
    """Its types that can hold such a Python value, the most specific first."""
    every = dict.fromkeys(branch for one in value.types for branch in branches_of(one))
    return sorted((one for one in every if held in holders(one)), key=_UNTYPED.__contains__)


def _region(holder: _Value, step: Step) -> Literal["metadata", "data"]:
    starts_metadata = holder.region == "root" and is_metadata(str(step))
    return "metadata" if starts_metadata or holder.region == "metadata" else "data"


def _always(name: Any, rewrite: Any) -> FieldPlan:
    """The same for a value of any type, even null."""
    plan = TypePlan(None, "scalar")
    plan.rewrite = rewrite
    return FieldPlan(name, [plan], plan, plan)


def _refusing(name: Any, refusal: Undecodable) -> FieldPlan:
    def refuse(data: bytes, hidden: list[Any]) -> None:
        raise Undecodable(*refusal.fault[:3], detail=next(iter(refusal.trail), ""))

    return _always(name, refuse)


def _ambiguous(value: Any, hidden: list[Any]) -> None:
    expected = "a record whose type says which schema this field embeds"
    raise Undecodable(WITHIN, expected, "one that could be of several types")


def _has_record(field: Field) -> bool:
    return any(isinstance(node, Record) for node in branches_of(field.schema))


_DROPPED = _always(None, Rewrite(None, lambda _: b"", drops=True))
