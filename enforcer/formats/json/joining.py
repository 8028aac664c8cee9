"""Checks JSON Schema documents, and joins them into one table of definitions in one draft."""

import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from enforcer.formats.base import SchemaError
from enforcer.formats.json import drafts
from enforcer.formats.json.documents import (
    DRAFT_7,
    DRAFT_2020,
    IN_PLACE,
    MAX_DEPTH,
    Definitions,
    ScopedSchema,
    Subschema,
    mapped,
    name_in,
    parts_of,
)
from enforcer.formats.json.patterns import backtracking_search
from enforcer.text.spelling import suggestion

MAX_SUBSCHEMAS = 50_000
MAX_VISITS = 10_000  # of subschemas, for one value

_DROPPED = {"$id", "$schema", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
_DROPPED |= {"$defs", "definitions", "contentSchema"}
_BASE = "file:///schemas/"


def address(name: str) -> str:
    """A file's or a registry reference's. Nothing is ever read from it."""
    return name if re.match(r"[a-z][a-z0-9+.-]+:", name) else _BASE + quote(name.lstrip("/"))


class Joiner:
    """`documents` are named as `$ref` knows them. The last is the one that matters most."""

    def __init__(self, documents: Sequence[tuple[str, Any]], *, strict: bool) -> None:
        self._drafts = _drafts_within([document for _, document in documents])
        self.definitions = Definitions(_latest(DRAFT_7, *self._drafts.values()))
        self.originals: dict[int, Any] = {}  # by the id of each copy
        self._strict = strict
        self._documents = dict(documents)
        self._names: dict[int, str] = {}
        self._pending: list[tuple[str, Any, Any]] = []
        self._undeclared = not any(isinstance(d, dict) and "$schema" in d for _, d in documents)
        for _, document in documents:
            self._check(document)
        resources = [(address(n), self._resource(d)) for n, d in documents]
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

    def _resource(self, schema: Any) -> Resource[Any]:
        draft = self._drafts[id(schema)] if isinstance(schema, dict) else DRAFT_7
        return specification_with(draft).create_resource(schema)

    def _check(self, document: Any) -> None:
        if not isinstance(document, dict):
            return
        draft = self._drafts[id(document)]
        try:
            checked = drafts.for_meta_schema(document, draft)
            jsonschema_rs.meta.validate(checked | {"$schema": _latest(DRAFT_7, draft)})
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
                inner = inner.in_subresource(self._resource(schema))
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
        draft = self._drafts[id(schema)]
        ignored = drafts.foreign_keywords(schema, draft)
        if ignored and self._strict and self._undeclared:
            why = f"draft 7 ignores `{min(ignored)}`, and is assumed without `$schema`"
            raise SchemaError(f'{why}; add "$schema": "{DRAFT_2020}"', schema)
        if "$schema" in schema and depth:
            self._check(schema)  # its draft may have keywords that the draft around it has not
        if depth:
            try:
                resolver = resolver.in_subresource(self._resource(schema))
            except (ValueError, AttributeError, TypeError):
                raise SchemaError("an `$id` is not an address", schema) from None
        own = drafts.rewritten(schema, draft, self.definitions.draft)
        kept = {key: value for key, value in own.items() if key not in _DROPPED}
        self._add_patterns(kept, schema)
        copy = mapped(kept, lambda part: self._copy(part, resolver, depth + 1))
        if "$ref" in schema:
            copy |= self.definitions.ref(self._referred(resolver, schema["$ref"] or "#", schema))
        self.originals[id(copy)] = schema
        if reasons := drafts.ignored_keywords(schema, draft):
            self.definitions.ignored[id(copy)] = [(k, schema[k], why) for k, why in reasons.items()]
        return copy

    def _add_patterns(self, own: dict[str, Any], holder: Any) -> None:
        for pattern in (*own.get("patternProperties", ()), own.get("pattern", "")):
            try:
                if search := backtracking_search(pattern):
                    self.definitions.backtracking[pattern] = search
            except SchemaError as error:
                raise SchemaError(str(error), holder) from None


def _drafts_within(documents: Sequence[Any]) -> dict[int, str]:
    """The draft of each object, by its id. A document that names none takes that of the last."""
    default = drafts.draft_of(documents[-1])
    found: dict[int, str] = {}
    for document in documents:
        subschemas = set(map(id, drafts.written_parts(document)))
        pending = [(document, drafts.draft_of(document, default))]
        # A `$ref` may lead to any object, even under a keyword that no draft knows.
        for part, draft in pending:
            if isinstance(part, dict):
                is_own = id(part) in subschemas and "$schema" in part
                found[id(part)] = draft = drafts.draft_of(part) if is_own else draft
            inner = part.values() if isinstance(part, dict) else part
            if isinstance(part, dict | list):
                pending += ((one, draft) for one in inner)
    return found


def _latest(*named: str) -> str:
    return max(set(named), key=list(drafts.DRAFTS).index)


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
