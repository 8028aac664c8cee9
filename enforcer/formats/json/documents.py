"""JSON Schema documents, joined into one table of definitions that refers to nothing else.

The validator sees only what comes out of here, so no `$ref` can reach the network or the disk.
Every `$ref` in the table is `#/definitions/NAME` or `#/$defs/NAME`, and no `$id` remains.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote, unquote

import jsonschema_rs
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from enforcer.formats.base import SchemaError
from enforcer.text.spelling import suggestion

Subschema: TypeAlias = Any  # an object, true or false

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
MAX_DEPTH = 100
MAX_SUBSCHEMAS = 50_000
MAX_VISITS = 10_000  # of subschemas, for one value

_ONE = {"items", "additionalItems", "contains", "additionalProperties", "propertyNames"}
_ONE |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", *_BY_NAME[2:]}
_SINCE_2019 = {"unevaluatedItems", "unevaluatedProperties", "dependentSchemas"}
_SINCE_2019 |= {"dependentRequired", "minContains", "maxContains"}
ASSERTIONS = frozenset(
    {*_ONE, *_LISTS, *_BY_NAME, *_SINCE_2019, "$ref", "type", "enum", "const", "required"}
    | {"multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern"}
    | {"minLength", "maxLength", "minItems", "maxItems", "uniqueItems"}
    | {"minProperties", "maxProperties"}
)
_DROPPED = {"$id", "$schema", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
_DROPPED |= {"$defs", "definitions", "contentSchema"}
# Each draft's address, and the keywords of other drafts, which it ignores.
_DRAFTS = {
    DRAFT_7: {*_SINCE_2019, "prefixItems"},
    "https://json-schema.org/draft/2019-09/schema": {"prefixItems"},
    DRAFT_2020: {"additionalItems"},
}
_BASE = "file:///schemas/"
_LINEAR = jsonschema_rs.RegexOptions(size_limit=1 << 22)


@dataclass(eq=False)
class Definitions:
    draft: str
    table: dict[str, Subschema] = field(default_factory=dict)

    @property
    def keyword(self) -> str:
        return "definitions" if self.draft == DRAFT_7 else "$defs"

    def ref(self, name: str) -> dict[str, str]:
        return {"$ref": f"#/{self.keyword}/{name}"}

    def target(self, schema: Subschema) -> Subschema:
        return self.table[name_in(schema)]

    def followed(self, schema: Subschema) -> Subschema:
        """Past every `$ref` that has nothing beside it but annotations."""
        while isinstance(schema, dict) and asserted(schema).keys() == {"$ref"}:
            schema = self.target(schema)
        return schema


class ScopedSchema(NamedTuple):
    """One subschema, and the definitions that it may refer to. It is a model node's `native`."""

    definitions: Definitions
    schema: Subschema

    def reached(self) -> Iterator[dict[str, Any]]:
        """The objects among itself and its subschemas, at any depth and past each `$ref`."""
        pending, names = [self.schema], set()
        for schema in (one for one in pending if isinstance(one, dict)):
            yield schema
            pending += (part for _, part in parts_of(schema))
            if "$ref" in schema and name_in(schema) not in names:
                names.add(name_in(schema))
                pending.append(self.definitions.target(schema))

    def whole(self) -> Any:
        """A document that stands alone."""
        top = {} if self.schema is True else {"not": {}} if self.schema is False else self.schema
        referring = (one for one in self.reached() if "$ref" in one)
        used = {name_in(one): self.definitions.target(one) for one in referring}
        return {"$schema": self.definitions.draft, **top} | (
            {self.definitions.keyword: used} if used else {}
        )

    def forks_in_a_cycle(self) -> bool:
        """Whether two parts of a subschema can both lead back to it, for one value.

        The library remembers verdicts, but not reasons, so asking why then takes exponential time.
        """
        table = self.whole().get(self.definitions.keyword, {})
        direct = {name: _referred_by(schema) for name, schema in table.items()}
        for name, schema in table.items():
            leading, pending = {name}, [name]  # the definitions from which it is reached
            forks = [ways for one in _within(schema) if len(ways := _ways_from(one)) > 1]
            for reached in pending if forks else ():
                users = [one for one in direct if reached in direct[one] and one not in leading]
                leading.update(users)
                pending += users
            if any(sum(not leading.isdisjoint(way) for way in ways) > 1 for ways in forks):
                return True
        return False

    def validator(self) -> jsonschema_rs.Validator:
        try:
            return jsonschema_rs.validator_for(
                self.whole(), validate_formats=False, pattern_options=_LINEAR, offline=True
            )
        except ValueError as error:
            why = str(getattr(error, "message", error))
            if why.endswith('is not a "regex"'):
                why += " that runs in linear time; look-around and back-references don't"
            raise SchemaError(why) from None


def name_in(schema: Subschema) -> str:
    return str(schema["$ref"].rpartition("/")[2])


def asserted(schema: Subschema) -> dict[str, Any]:
    """The keywords that decide. Of the formats, only date-time does."""
    if not isinstance(schema, dict):
        return {} if schema else {"not": {}}
    return {
        key: value
        for key, value in schema.items()
        if key in ASSERTIONS or (key == "format" and value == "date-time")
    }


def parts_of(schema: Subschema) -> Iterator[tuple[str, Subschema]]:
    """The subschemas directly within, each with its keyword."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in _LISTS and isinstance(value, list):
            yield from ((key, part) for part in value)
        elif key in _BY_NAME:
            yield from ((key, part) for part in value.values() if not isinstance(part, list))
        elif key in _ONE:
            yield key, value


def _within(schema: Subschema) -> list[Subschema]:
    """Itself and all of its subschemas, without following a `$ref`."""
    found = [schema]
    for one in found:
        found += (part for _, part in parts_of(one))
    return found


def _referred_by(schema: Subschema) -> set[str]:
    return {name_in(one) for one in _within(schema) if isinstance(one, dict) and "$ref" in one}


def _ways_from(schema: Subschema) -> list[set[str]]:
    """The definitions that each part refers to. No value is under two `properties` at once."""
    ways: dict[Any, set[str]] = {}
    if isinstance(schema, dict) and "$ref" in schema:
        ways["$ref"] = {name_in(schema)}
    for index, (keyword, part) in enumerate(parts_of(schema)):
        is_apart = keyword in ("properties", "additionalProperties", "items", "prefixItems")
        ways.setdefault(None if is_apart else index, set()).update(_referred_by(part))
    return list(filter(None, ways.values()))


def mapped(schema: dict[str, Any], change: Callable[[Subschema], Subschema]) -> dict[str, Any]:
    """A copy, in which each subschema directly within is changed."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _LISTS and isinstance(value, list):
            copy[key] = [change(part) for part in value]
        elif key in _BY_NAME:
            copy[key] = {k: v if isinstance(v, list) else change(v) for k, v in value.items()}
        elif key in _ONE:
            copy[key] = change(value)
    return copy


def address(name: str) -> str:
    """A file's or a registry reference's. Nothing is ever read from it."""
    return name if re.match(r"[a-z][a-z0-9+.-]+:", name) else _BASE + quote(name.lstrip("/"))


def draft_of(document: Any, default: str = DRAFT_7) -> str:
    """Without `$schema` it is draft 7, as in Confluent's registry."""
    if not isinstance(document, dict | bool):
        raise SchemaError("a schema is an object, true or false", document)
    stated = document.get("$schema", default) if isinstance(document, dict) else default
    for draft in _DRAFTS:
        if str(stated).partition(":")[2].rstrip("#") == draft.partition(":")[2].rstrip("#"):
            return draft
    raise SchemaError(f"`$schema` must name a draft from 7 to 2020-12, like {DRAFT_2020}", document)


class Joiner:
    """`documents` are named as `$ref` knows them. The last is the one that matters most."""

    def __init__(self, documents: Sequence[tuple[str, Any]], *, strict: bool) -> None:
        self.definitions = Definitions(draft_of(documents[-1][1]))
        self.originals: dict[int, Any] = {}  # by the id of each copy
        self._strict = strict
        self._documents = dict(documents)
        self._specification = specification_with(self.definitions.draft)
        self._names: dict[int, str] = {}
        self._pending: list[tuple[str, Any, Any]] = []
        self._undeclared = not any(isinstance(d, dict) and "$schema" in d for _, d in documents)
        for _, document in documents:
            self._check(document)
        resources = [(address(n), self._specification.create_resource(d)) for n, d in documents]
        try:
            self._registry: Any = Registry().with_resources(resources).crawl()
        except (ValueError, AttributeError, TypeError):
            raise SchemaError("an `$id` is not an address", documents[-1][1]) from None

    def join(self, name: str) -> ScopedSchema:
        """That document, with all that it refers to."""
        top = self._referred(self._registry.resolver(address(name)), "", self._documents[name])
        while self._pending:
            key, schema, resolver = self._pending.pop()
            self.definitions.table[key] = self._copy(schema, resolver, 0)
        source = ScopedSchema(self.definitions, self.definitions.table[top])
        self._refuse_loops()
        _Cost(self.definitions, self.originals).of(source.schema)
        return source

    def _refuse_loops(self) -> None:
        table = self.definitions.table
        try:
            TopologicalSorter({n: set(_same_value(one)) for n, one in table.items()}).prepare()
        except CycleError as error:
            original = self.originals.get(id(table[error.args[1][0]]))
            raise SchemaError(
                "a `$ref` leads back to itself, for the same value", original
            ) from None

    def _check(self, document: Any) -> None:
        draft = self.definitions.draft
        if draft_of(document, draft) != draft:
            raise SchemaError(f"its files are of different drafts; make all {draft}", document)
        if not isinstance(document, dict):
            return
        try:
            jsonschema_rs.meta.validate(document | {"$schema": draft})
        except jsonschema_rs.ValidationError as error:
            part = holder = document
            for step in error.instance_path:
                part = part[step if isinstance(part, list) else str(step)]
                holder = part if isinstance(part, dict) else holder
            where = "/".join(map(str, error.instance_path))
            why = f"{where}: {error.message[:200]}"
            if error.instance_path[-1:] == ["type"]:
                types = ["string", "number", "integer", "boolean", "object", "array", "null"]
                why = f"{where} must be among {', '.join(types)}{suggestion(str(part), types)}"
            raise SchemaError(why, holder) from None
        except ValueError as error:
            raise SchemaError(str(error)[:200], document) from None

    def _referred(self, resolver: Any, ref: str, holder: Any) -> str:
        """The name of the definition that `ref` leads to."""
        try:
            found = resolver.lookup(ref)
        except (Unresolvable, ValueError, TypeError, AttributeError):
            found = self._by_file_name(ref, holder)
        schema = found.contents
        if id(schema) not in self._names:
            if not isinstance(schema, dict | bool):
                raise SchemaError(
                    f"`$ref` {ref[:200]} leads to something else than a schema", holder
                )
            self._check(schema)  # it may lie under a keyword that no draft knows
            last = unquote(ref).rstrip("#").replace("#", "/").rpartition("/")[2]
            title = schema.get("title") if isinstance(schema, dict) else None
            stem = re.sub(r"[^A-Za-z0-9_]", "_", last.partition(".")[0] or str(title or "Record"))
            taken = self.definitions.table
            name = f"{stem}_{len(taken)}" if stem in taken else stem
            while name in taken:
                name += "_"
            self._names[id(schema)], taken[name] = name, True
            inner = found.resolver
            if not ref and isinstance(schema, dict):
                inner = inner.in_subresource(self._specification.create_resource(schema))
            self._pending.append((name, schema, inner))
        return self._names[id(schema)]

    def _by_file_name(self, ref: str, holder: Any) -> Any:
        """A registry's reference is named as its `$ref` is spelled, whatever `$id` is above it."""
        file, _, fragment = ref.partition("#")
        known = [n for n in self._documents if file and f"/{n}".endswith(f"/{unquote(file)}")]
        try:
            [name] = [file] if file in known else known
            return self._registry.resolver(address(name)).lookup(f"#{fragment}")
        except (Unresolvable, ValueError, TypeError, AttributeError):
            way = "list that file in `schema`" if self._strict else "it is no registry reference"
            cause = f"; nothing is fetched, so {way}" if file and not known else ""
            raise SchemaError(f"`$ref` {ref[:200]} leads nowhere{cause}", holder) from None

    def _copy(self, schema: Any, resolver: Any, depth: int) -> Subschema:
        if not isinstance(schema, dict):
            return schema
        if depth > MAX_DEPTH or len(self.originals) > MAX_SUBSCHEMAS:
            limits = f"{MAX_DEPTH} levels or {MAX_SUBSCHEMAS:,} subschemas"
            raise SchemaError(f"it has more than {limits}", schema)
        if "$dynamicRef" in schema or "$recursiveRef" in schema:
            why = "a dynamic reference has no one type that rules could be checked against"
            raise SchemaError(f"{why}; use `$ref`", schema)
        draft = self.definitions.draft
        if draft_of(schema, draft) != draft:
            raise SchemaError(f"its parts are of different drafts; make all {draft}", schema)
        ignored = _DRAFTS[draft].intersection(schema)
        if ignored and self._strict and self._undeclared:
            why = f"draft 7 ignores `{min(ignored)}`, and is assumed without `$schema`"
            raise SchemaError(f'{why}; add "$schema": "{DRAFT_2020}"', schema)
        if "$ref" in schema and draft == DRAFT_7:
            ignored = {*ignored, *asserted(schema)} - {"$ref"}
        if depth:
            try:
                resolver = resolver.in_subresource(self._specification.create_resource(schema))
            except ValueError:
                raise SchemaError("an `$id` is not an address", schema) from None
        kept = {k: v for k, v in schema.items() if k not in _DROPPED and k not in ignored}
        copy = mapped(kept, lambda part: self._copy(part, resolver, depth + 1))
        if "$ref" in schema:
            copy |= self.definitions.ref(self._referred(resolver, schema["$ref"] or "#", schema))
        self.originals[id(copy)] = schema
        return copy


def _same_value(schema: Subschema) -> Iterator[str]:
    """The definitions that are applied to the very value that `schema` is."""
    if isinstance(schema, dict) and "$ref" in schema:
        yield name_in(schema)
    for keyword, part in parts_of(schema):
        if keyword in IN_PLACE:
            yield from _same_value(part)


class _Cost:
    """Each `allOf` of two `$ref`s doubles the work, so a short schema could stall the relay."""

    def __init__(self, definitions: Definitions, originals: dict[int, Any]) -> None:
        self._definitions, self._originals = definitions, originals
        self._known: dict[int, int] = {}

    def of(self, schema: Subschema) -> int:
        if not isinstance(schema, dict):
            return 1
        key = id(schema)
        if key not in self._known:
            self._known[key] = 1  # where it recurs
            cost = {"$ref": self.of(self._definitions.target(schema))} if "$ref" in schema else {}
            for keyword, part in parts_of(schema):
                before, own = cost.get(keyword, 0), self.of(part)
                is_one_each = keyword in ("properties", "prefixItems", "items")
                cost[keyword] = max(before, own) if is_one_each else before + own
            self._known[key] += sum(cost.values())
            if self._known[key] > MAX_VISITS:
                why = f"one value could meet over {MAX_VISITS:,} subschemas"
                raise SchemaError(why, self._originals.get(key))
        return self._known[key]
