"""JSON Schema documents, as one table of definitions that refers to nothing else.

The validator sees only such a table, so no `$ref` can reach the network or the disk.
Every `$ref` in the table is `#/definitions/NAME` or `#/$defs/NAME`, and no `$id` remains.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from enforcer.formats.json.library import PLAIN_INTEGER, LibraryValidator
from enforcer.formats.json.patterns import Search, linear_search

Subschema: TypeAlias = Any  # an object, true or false

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
MAX_DEPTH = 100

ONE = {"items", "additionalItems", "contains", "additionalProperties", "propertyNames"}
ONE |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
LISTS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", *BY_NAME[2:]}
SINCE_2019 = {"unevaluatedItems", "unevaluatedProperties", "dependentSchemas"}
SINCE_2019 |= {"dependentRequired", "minContains", "maxContains"}
ASSERTIONS = frozenset(
    {*ONE, *LISTS, *BY_NAME, *SINCE_2019, "$ref", "type", "enum", "const", "required"}
    | {"multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern"}
    | {"minLength", "maxLength", "minItems", "maxItems", "uniqueItems"}
    | {"minProperties", "maxProperties", PLAIN_INTEGER}
)


@dataclass(eq=False)
class Definitions:
    draft: str  # 7 or later
    table: dict[str, Subschema] = field(default_factory=dict)
    backtracking: dict[str, Search] = field(default_factory=dict)  # where no linear engine can
    # By the id of a subschema: the keywords that its draft ignores, each with its value and why.
    ignored: dict[int, list[tuple[str, Any, str]]] = field(default_factory=dict)

    @property
    def keyword(self) -> str:
        return "definitions" if self.draft == DRAFT_7 else "$defs"

    def ref(self, name: str) -> dict[str, str]:
        return {"$ref": f"#/{self.keyword}/{name}"}

    def target(self, schema: Subschema) -> Subschema:
        return self.table[name_in(schema)]

    def search(self, pattern: str) -> Search:
        """It raises `Unchecked` where a pattern runs out of steps."""
        return self.backtracking.get(pattern) or linear_search(pattern)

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

    def validator(self) -> LibraryValidator:
        """Raises `SchemaError`."""
        searches = self.definitions.backtracking
        parts = list(self.reached()) if searches else []
        texts = {one["pattern"] for one in parts if "pattern" in one}
        keys = {key for one in parts for key in one.get("patternProperties", ())}
        return LibraryValidator(
            self._deciding,
            {one: searches[one] for one in texts & searches.keys()},
            {one: searches[one] for one in keys & searches.keys()},
        )

    def _deciding(self, of_texts: Mapping[str, str], of_keys: Mapping[str, str]) -> Any:
        """As `whole`, without annotations. The library would enforce some, under draft 7 only."""

        def bare(schema: Subschema) -> Subschema:
            if not isinstance(schema, dict):
                return schema
            own = mapped(asserted(schema), bare)
            if own.get("pattern") in of_texts:
                own["pattern"] = of_texts[own["pattern"]]
            if patterned := own.get("patternProperties"):
                own["patternProperties"] = {of_keys.get(k, k): v for k, v in patterned.items()}
            return own

        referring = (one for one in self.reached() if "$ref" in one)
        used = {name_in(one): self.definitions.target(one) for one in referring}
        table = {self.definitions.keyword: {name: bare(one) for name, one in used.items()}}
        return {"$schema": self.definitions.draft, **bare(asserted(self.schema)), **table}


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
        if key in LISTS and isinstance(value, list):
            yield from ((key, part) for part in value)
        elif key in BY_NAME:
            yield from ((key, part) for part in value.values() if not isinstance(part, list))
        elif key in ONE:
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
        if key in LISTS and isinstance(value, list):
            copy[key] = [change(part) for part in value]
        elif key in BY_NAME:
            copy[key] = {k: v if isinstance(v, list) else change(v) for k, v in value.items()}
        elif key in ONE:
            copy[key] = change(value)
    return copy
