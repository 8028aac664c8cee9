"""Whether one JSON Schema accepts the records that another describes.

A writer is taken to send only the properties that it declares. Otherwise no property could ever
be added to an open schema, since an older record may already hold anything under that name.

Objects, arrays and lists of branches are followed here, to name the path at fault. The rest is
put to the library's `covers`. What neither can decide is a doubt, and never a pass.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs
from jsonschema_rs.canonical import Containment, Satisfiability

from enforcer.engine.faults import Unchecked
from enforcer.formats.json.documents import (
    Definitions,
    ScopedSchema,
    Subschema,
    asserted,
    mapped,
    name_in,
    parts_of,
)
from enforcer.formats.json.library import PLAIN_INTEGER
from enforcer.formats.json.parse import TYPES, connect_name, connect_scale, possible_types, types_of
from enforcer.formats.json.retyping import retyped
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.model import Schema
from enforcer.schema.paths import join

MAX_STEPS = 50_000

_OBJECT = {"properties", "required", "additionalProperties"}
# These change what the keywords beside them mean.
_ENTANGLED = {"patternProperties", "unevaluatedProperties", "unevaluatedItems", "prefixItems"}
_BRANCHES = ("anyOf", "oneOf")
_ONLY_FOR = {
    "object": {*_OBJECT, "minProperties", "maxProperties", "dependencies", "dependentRequired"},
    "array": {"items", "minItems", "maxItems", "uniqueItems", "contains"},
}


class Suspicion(NamedTuple):
    mismatch: Mismatch
    is_certain: bool


class _TooHard(Exception):
    pass


def meaning(source: ScopedSchema) -> str:
    """Equal for schemas that differ only in annotations, key order and the names of definitions."""
    numbers: dict[str, int] = {}
    pending = [source.definitions.followed(source.schema)]

    def bare(schema: Subschema) -> Any:
        kept = dict(sorted(asserted(schema).items()))
        kept |= {k: dict(sorted(v.items())) for k, v in kept.items() if k == "properties"}
        kept = mapped(kept, bare)
        if "$ref" in kept:
            if name_in(kept) not in numbers:
                numbers[name_in(kept)] = len(numbers)
                pending.append(source.definitions.target(kept))
            kept["$ref"] = numbers[name_in(kept)]
        kept |= {"required": sorted(kept["required"])} if "required" in kept else {}
        return kept | (
            {"unit": [unit, connect_scale(schema)]} if (unit := connect_name(schema)) else {}
        )

    return json.dumps([bare(schema) for schema in pending], sort_keys=True)


@lru_cache(maxsize=4)
def findings(reader: Schema, writer: Schema, reader_name: str, writer_name: str) -> list[Suspicion]:
    ours, theirs = reader.native, writer.native
    comparison = _Comparison(ours.definitions, theirs.definitions, reader_name, writer_name)
    try:
        found = comparison.of("", ours.schema, theirs.schema)
    except (_TooHard, RecursionError):
        found = [comparison.doubt("", "the schemas are too intricate")]
    if all(one.is_certain for one in found):
        return found
    known = {one.mismatch.path for one in found if one.is_certain}
    with suppress(Unchecked):  # of a key's pattern; the doubts then stand
        for path, read, unread in retyped(ours, theirs):
            if path not in known:
                found = [one for one in found if one.mismatch.path != path]
                found.append(comparison.problem(path, _spelled(read), _spelled(unread)))
    return found


class _Comparison:
    def __init__(self, ours: Definitions, theirs: Definitions, reader: str, writer: str) -> None:
        self._ours, self._theirs = ours, theirs
        self._reader, self._writer = reader, writer
        # The pairs that are, or are being, compared. Holding them keeps their ids their own.
        self._met: dict[tuple[int, int], Any] = {}
        self._steps = 0

    def doubt(self, path: str, why: str) -> Suspicion:
        subject = path or "the record"
        message = f"whether {self._reader} reads {subject} from {self._writer} is unknown: {why}"
        return Suspicion(Mismatch(path, "a change that can be decided", why, message), False)

    def problem(self, path: str, expected: str, observed: str) -> Suspicion:
        message = (
            f"{path or 'the record'} must be {expected} in {self._reader}, "
            f"but can be {observed} in {self._writer}"
        )
        return Suspicion(Mismatch(path, expected, observed, message), True)

    def of(self, path: str, reader: Subschema, writer: Subschema) -> list[Suspicion]:
        reader, writer = self._ours.followed(reader), self._theirs.followed(writer)
        if (id(reader), id(writer)) in self._met or writer is False or not asserted(reader):
            return []
        self._met[id(reader), id(writer)] = reader, writer
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise _TooHard
        if reader is False:
            return [self.problem(path, "absent", "present")]
        ours, theirs = _merged(self._ours, reader), _merged(self._theirs, writer)
        is_plain = {"type", "items", *_OBJECT}.issuperset(ours)  # no costlier to follow
        if not is_plain and self._is_same(ours, theirs):
            return []
        if branches := _branches(theirs):
            found = [one for branch in branches for one in self.of(path, reader, branch)]
            # Values of two branches are not of a `oneOf`, so a branch's fault may be none.
            is_exact = "anyOf" in theirs or self._are_apart(self._theirs, branches)
            return found if is_exact else [one._replace(is_certain=False) for one in found]
        if branches := _branches(ours):
            return self._among(path, branches, theirs, exclusive="oneOf" in ours)
        return list(self._keywords(path, ours, theirs))

    def _is_same(self, ours: Subschema, theirs: Subschema) -> bool:
        return meaning(ScopedSchema(self._ours, ours)) == meaning(
            ScopedSchema(self._theirs, theirs)
        )

    def _among(
        self, path: str, branches: list[Subschema], theirs: dict[str, Any], *, exclusive: bool
    ) -> list[Suspicion]:
        found: list[Suspicion] = []
        types = types_of(theirs)
        for kind in sorted(types - {"integer"} if "number" in types else types):
            part = theirs | {"type": kind}
            able = [b for b in branches if kind in possible_types(self._ours, b)]
            if len(able) > 1:
                whole = ScopedSchema(self._theirs, part)
                able = [b for b in able if not are_disjoint(ScopedSchema(self._ours, b), whole)]
            tried = [self._attempt(path, branch, part) for branch in able]
            if [] in tried:
                if exclusive and not self._are_apart(self._ours, branches):
                    found.append(self.doubt(path, "a value may match two branches of its `oneOf`"))
            elif len(tried) == 1:
                found += tried[0]
            elif tried:
                found += self._by_library(path, {"oneOf" if exclusive else "anyOf": branches}, part)
            else:
                found.append(self.problem(path, "of a listed type", kind))
        return found

    def _attempt(self, path: str, reader: Subschema, writer: Subschema) -> list[Suspicion]:
        """What was assumed on the way to a failure must not count as shown."""
        met = dict(self._met)
        if found := self.of(path, reader, writer):
            self._met = met
        return found

    def _are_apart(self, definitions: Definitions, branches: list[Subschema]) -> bool:
        self._steps += len(branches) ** 2
        if self._steps > MAX_STEPS:
            raise _TooHard
        sources = [ScopedSchema(definitions, branch) for branch in branches]
        return all(are_disjoint(a, b) for i, a in enumerate(sources) for b in sources[:i])

    def _keywords(
        self, path: str, ours: dict[str, Any], theirs: dict[str, Any]
    ) -> Iterator[Suspicion]:
        types = possible_types(self._theirs, theirs)
        is_compound = not {"allOf", "$ref", "not", "if", *_BRANCHES}.isdisjoint(theirs)
        if extra := types - types_of({"type": ours.get("type", TYPES)}):
            problem = self.problem(path, _spelled(types_of(ours)), _spelled(extra))
            yield problem._replace(is_certain=not is_compound)
            return
        rest = {key: value for key, value in ours.items() if key not in ("type", PLAIN_INTEGER)}
        if PLAIN_INTEGER in ours and PLAIN_INTEGER not in theirs and "integer" in types:
            yield self.doubt(path, "draft 4 refuses 1.0, which later drafts take for an integer")
        if _ENTANGLED.isdisjoint({*ours, *theirs}):
            for kind in _ONLY_FOR.keys() - types:
                rest = {key: value for key, value in rest.items() if key not in _ONLY_FOR[kind]}
            found: list[Suspicion] = []
            if "object" in types:
                found += self._objects(path, ours, theirs, is_compound)
                rest = {key: value for key, value in rest.items() if key not in _OBJECT}
            if not isinstance(rest.get("items", []), list) and not isinstance(
                theirs.get("items"), list
            ):
                found += self.of(join(path, "*"), rest.pop("items"), theirs.get("items", True))
            # The writer's other keywords may rule out what these alone would allow.
            is_loose = is_compound or "enum" in theirs or "const" in theirs
            yield from (one._replace(is_certain=one.is_certain and not is_loose) for one in found)
        if rest.pop("format", None) and "string" in types and "format" not in theirs:
            yield self.problem(path, "a date-time", "any string")
        if rest and not self._is_same(rest, {key: theirs[key] for key in rest if key in theirs}):
            yield from self._by_library(path, rest, theirs)
        elif not _ENTANGLED.isdisjoint({*ours, *theirs}) and rest:
            yield from self._by_library(path, ours, theirs)

    def _objects(
        self, path: str, ours: dict[str, Any], theirs: dict[str, Any], is_compound: bool
    ) -> Iterator[Suspicion]:
        known, written = ours.get("properties", {}), theirs.get("properties", {})
        our_others = ours.get("additionalProperties", True)
        their_others = theirs.get("additionalProperties", True)
        promised = theirs.get("required", ())
        for name in ours.get("required", ()):
            if name not in promised:
                yield self.problem(join(path, name), "present", "absent")
        is_declared = "properties" in theirs and not asserted(their_others) and not is_compound
        for name in dict.fromkeys([*written, *known]):
            if name in written or name in promised or not is_declared:
                reader, writer = known.get(name, our_others), written.get(name, their_others)
                yield from self.of(join(path, name), reader, writer)
        if our_others is False and their_others is not False:
            yield self.problem(path, "without other properties", "open")
        else:
            yield from self.of(join(path, "*"), our_others, their_others)

    def _by_library(self, path: str, ours: Subschema, theirs: Subschema) -> list[Suspicion]:
        self._steps += 20
        reader, writer = ScopedSchema(self._ours, ours), ScopedSchema(self._theirs, theirs)
        keywords = ", ".join(f"`{key}`" for key in ours)
        # The library can't read a pattern that backtracks. Without it, the writer writes more.
        is_wider = (pattern := theirs.get("pattern")) in self._theirs.backtracking
        if is_wider:
            writer = writer._replace(schema=_without(theirs, "pattern"))
            if ours.get("pattern") == pattern:
                reader = reader._replace(schema=_without(ours, "pattern"))
        answer = _asked(lambda a, b: a.covers(b), reader, writer)
        # The library is not told of formats, since most of them decide nothing, nor of draft 4.
        is_stricter = PLAIN_INTEGER in meaning(reader) and PLAIN_INTEGER not in meaning(writer)
        if answer == Containment.YES and '"date-time"' not in meaning(reader) and not is_stricter:
            return []
        if answer != Containment.NO or any(parts_of(ours)) or is_wider:
            return [self.doubt(path, f"its {keywords} can't be compared")]
        limits = json.dumps(ours, ensure_ascii=False)[1:-1].replace('"', "")[:200]
        return [self.problem(path, f"within `{limits}`", "beyond that")]


def _without(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != keyword}


def _asked(question: Any, one: ScopedSchema, other: ScopedSchema) -> Any:
    """None where the library has no answer."""
    if not any(parts_of(one.schema)) and "$ref" not in asserted(one.schema):
        # It compares within one draft only, and such keywords mean the same in all of them.
        one = ScopedSchema(other.definitions, one.schema)
    options: dict[str, Any] = {"validate_formats": False, "offline": True}
    options["pattern_options"] = jsonschema_rs.RegexOptions()
    try:
        return question(*(jsonschema_rs.canonicalize(s.whole(), **options) for s in (one, other)))
    except ValueError:
        return None


def are_disjoint(one: ScopedSchema, other: ScopedSchema) -> bool:
    """By their types, by a property that both require with other values, or by the library."""
    if possible_types(*one).isdisjoint(possible_types(*other)):
        return True
    a, b = _merged(*one), _merged(*other)
    if types_of(a) & types_of(b) == {"object"}:
        for name in set(a.get("required", ())).intersection(b.get("required", ())):
            tags = [
                _tags(source.definitions, own.get("properties", {}).get(name, True))
                for source, own in ((one, a), (other, b))
            ]
            if tags[0] and tags[1] and tags[0].isdisjoint(tags[1]):
                return True
    answer = _asked(lambda x, y: x.intersect(y).satisfiability(), one, other)
    return bool(answer == Satisfiability.NO)


def _tags(definitions: Definitions, schema: Subschema) -> set[str]:
    own = _merged(definitions, schema)
    values = [own["const"]] if "const" in own else own.get("enum", ())
    return set(values) if all(isinstance(value, str) for value in values) else set()


def _merged(definitions: Definitions, schema: Subschema) -> dict[str, Any]:
    """Its deciding keywords, with those of `$ref` and `allOf` among them where none clash."""
    own = asserted(schema)
    parts = [definitions.target(own)] if "$ref" in own else []
    parts = [_merged(definitions, part) for part in (*parts, *own.get("allOf", ()))]
    parts.append({key: value for key, value in own.items() if key not in ("$ref", "allOf")})
    if len(parts := [part for part in parts if part]) <= 1:
        return parts[0] if parts else {}
    # These depend on the keywords beside them, so they can't be given new neighbours.
    bound = {*_ENTANGLED, "additionalProperties", "additionalItems", "if", "then", "else"}
    bound |= {"contains", "minContains", "maxContains"}
    merged: dict[str, Any] = {}
    for key, value in (entry for part in parts for entry in part.items()):
        if key in bound:
            return own
        if key not in merged or json.dumps(merged[key]) == json.dumps(value):
            merged[key] = value
        elif key == "required":
            merged[key] = list(dict.fromkeys([*merged[key], *value]))
        elif key == "properties" and merged[key].keys().isdisjoint(value):
            merged[key] = merged[key] | value
        else:
            return own
    return merged


def _branches(schema: dict[str, Any]) -> list[Subschema]:
    """Of a schema that is only a list of them, or that and a `type`."""
    for key in _BRANCHES:
        if schema.keys() == {key}:
            return list(schema[key])
        if schema.keys() == {key, "type"}:
            return [{"allOf": [branch], "type": schema["type"]} for branch in schema[key]]
    return []


def _spelled(types: frozenset[str]) -> str:
    return " or ".join(sorted(types - {"integer"} if "number" in types else types)) or "absent"
