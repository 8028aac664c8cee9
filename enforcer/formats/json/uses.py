"""Finds a marked property under the keywords that the model leaves out.

The model has no place for what `prefixItems`, `patternProperties` or `then` say about a value.
A `$ref` there still puts a masked property into records, so these walk the schema itself.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from enforcer.engine.faults import Unchecked
from enforcer.formats.json.documents import IN_PLACE, ScopedSchema, Subschema, parts_of
from enforcer.formats.reach import Place
from enforcer.formats.untyped import is_deepest
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Field, Map, Record, Schema

Step = int | str  # an array's index, or an object's key
Selector = Callable[[Step], bool]


class Use:
    """A subschema that can lead to a marked property. It counts every branch as taken."""

    def __init__(self, uses: Uses, schema: Subschema) -> None:
        self._uses, self._schema = uses, schema
        self.source = uses.source

    @cached_property
    def _applied(self) -> list[dict[str, Any]]:
        """The subschema, and all the others that it applies to the same value."""
        found, seen = [self._schema], {id(self._schema)}
        for schema in found:
            for keyword, part in self._uses.edges(schema):
                is_same_value = keyword == "$ref" or keyword in IN_PLACE
                if is_same_value and self._uses.leads(part) and id(part) not in seen:
                    seen.add(id(part))
                    found.append(part)
        return found

    @cached_property
    def fields(self) -> dict[str, list[Field]]:
        """The marked properties that it declares."""
        found: dict[str, list[Field]] = {}
        for schema in self._applied:
            for field in self._uses.marked.get(id(schema), ()):
                found.setdefault(field.name, []).append(field)
        return found

    @cached_property
    def names(self) -> list[str]:
        """Of all the properties that it declares."""
        return [name for schema in self._applied for name in schema.get("properties", ())]

    @cached_property
    def leading(self) -> list[str]:
        """Those of `names` that are marked, or hold something marked."""
        return [name for name in self.names if name in self.fields or below([self], name)]

    @cached_property
    def parts(self) -> list[tuple[Selector, Use]]:
        """Which steps lead to which use."""
        return [
            (selects, use)
            for schema in self._applied
            for selects, part in _selectors(self._uses.source, schema)
            for use in self._uses.of(part)
        ]


class Uses:
    def __init__(self, source: ScopedSchema, marked: Iterable[Field]) -> None:
        self.source = source
        self.marked: dict[int, list[Field]] = {}  # by the id of the object that declares them
        for field in dict.fromkeys(marked):
            for holder, _ in field.declared:
                self.marked.setdefault(holder, []).append(field)
        self._known: dict[int, Use] = {}
        self._leading: dict[int, bool] = {}

    def of(self, schema: Subschema) -> list[Use]:
        """Empty if nothing marked can be within such a value."""
        if not self.leads(schema):
            return []
        return [self._known.setdefault(id(schema), Use(self, schema))]

    def edges(self, schema: Subschema) -> Iterator[tuple[str, Subschema]]:
        if isinstance(schema, dict) and "$ref" in schema:
            yield "$ref", self.source.definitions.target(schema)
        yield from (edge for edge in parts_of(schema) if edge[0] not in ("not", "propertyNames"))

    def leads(self, schema: Subschema) -> bool:
        if id(schema) not in self._leading:
            self._explore(schema)
        return self._leading[id(schema)]

    def _explore(self, top: Subschema) -> None:
        holders: dict[int, list[int]] = {id(top): []}
        pending = [top]
        for schema in pending:
            for _, part in () if id(schema) in self._leading else self.edges(schema):
                if id(part) not in holders:
                    pending.append(part)
                holders.setdefault(id(part), []).append(id(schema))
        leading = [key for key in holders if key in self.marked or self._leading.get(key)]
        self._leading |= dict.fromkeys(holders, False) | dict.fromkeys(leading, True)
        for key in leading:
            for holder in holders[key]:
                if not self._leading[holder]:
                    self._leading[holder] = True
                    leading.append(holder)


def below(uses: Iterable[Use], step: Step) -> tuple[Use, ...]:
    found = (inner for use in uses for selects, inner in use.parts if selects(step))
    return tuple(dict.fromkeys(found))


def unmodelled(schema: Schema, marked: Collection[Place]) -> set[Place]:
    """The places that can hold a marked property without the model's showing it there."""
    fields = {field for field, _ in marked if field is not None}
    top = Uses(schema.native, fields).of(schema.native.schema)
    pending: list[tuple[Place, Schema, Use]] = [((None, 0), schema, use) for use in top]
    seen: set[tuple[Place, Schema, Use]] = set()
    found: set[Place] = set()
    for (holder, stars), declared, use in pending:
        for node in branches_of(declared):
            inner: list[tuple[Place, Schema, Use]] = []
            if isinstance(node, Record):
                own = {field.name: field for field in node.fields}
                found |= {(own[n], 0) for n in use.fields if n in own and own[n] not in fields}
                inner = [((f, 0), f.schema, u) for f in node.fields for u in below([use], f.name)]
            elif isinstance(node, Array | Map):
                each = holder, stars + 1
                found |= {each} if use.fields and isinstance(node, Map) else set()
                inner = [(each, item_type(node), part) for _, part in use.parts]
            elif is_deepest(node):  # it stands for all that lies deeper
                found.add((holder, stars))
            pending += (one for one in inner if one not in seen)
            seen.update(inner)
    return found


def _matches(search: Callable[[str], bool], step: Step, *, if_unchecked: bool) -> bool:
    """A key on which a pattern runs out of steps gets the masks of both outcomes."""
    try:
        return isinstance(step, str) and search(step)
    except Unchecked:
        return if_unchecked


def _selectors(
    source: ScopedSchema, schema: dict[str, Any]
) -> Iterator[tuple[Selector, Subschema]]:
    """Each subschema for a part of the value, with the test of the steps that it applies to."""
    named = schema.get("properties", {})
    for name, part in named.items():
        yield (lambda step, name=name: step == name), part  # type: ignore[misc]
    patterned = schema.get("patternProperties", {})
    searches = [source.definitions.search(pattern) for pattern in patterned]
    for search, part in zip(searches, patterned.values(), strict=True):
        yield partial(_matches, search, if_unchecked=True), part

    def is_other_key(step: Step) -> bool:
        is_known = step in named or any(_matches(one, step, if_unchecked=False) for one in searches)
        return isinstance(step, str) and not is_known

    items = schema.get("items")
    prefix = items if isinstance(items, list) else schema.get("prefixItems", ())
    for index, part in enumerate(prefix):
        yield (lambda step, index=index: step == index), part  # type: ignore[misc]

    def is_later_item(step: Step) -> bool:
        return isinstance(step, int) and step >= len(prefix)

    rest: dict[str, Selector] = {
        "additionalProperties": is_other_key,
        "unevaluatedProperties": is_other_key,
        "additionalItems" if isinstance(items, list) else "items": is_later_item,
        "unevaluatedItems": is_later_item,
        "contains": lambda step: isinstance(step, int),
    }
    yield from (
        (selects, schema[keyword]) for keyword, selects in rest.items() if keyword in schema
    )
