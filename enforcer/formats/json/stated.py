"""What a JSON Schema says of values that no validator enforces.

That is `format`, the keywords about a string's content, and the keywords that its draft ignores.
"""

import json
from collections.abc import Iterator
from typing import Any

from enforcer.formats.json.documents import Definitions, Subschema
from enforcer.formats.json.parse import TYPES, is_timestamp, possible_types
from enforcer.formats.stated import StatedRule
from enforcer.schema.events import type_steps
from enforcer.schema.model import Map, Record, Schema
from enforcer.schema.paths import Target, walk

_BASE64 = {"pattern": "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"}
_SAME_NAME = ("email", "uuid", "uri", "hostname", "ipv4", "ipv6", "date", "date-time")
_OF_STRINGS: dict[str, dict[str, Any]] = {
    **{name: {"format": name} for name in _SAME_NAME},
    **{f"uuid{n}": {"format": "uuid", "pattern": f"^.{{14}}{n}"} for n in range(1, 9)},  # pydantic
    "guid": {"format": "uuid"},  # .NET
    "url": {"format": "uri"},
    "idn-email": {"format": "email"},
    "byte": _BASE64,
    "base64": _BASE64,
}
_OF_INTEGERS: dict[str, dict[str, Any]] = {
    **{f"int{n}": {"min": -(2 ** (n - 1)), "max": 2 ** (n - 1) - 1} for n in (8, 16, 32, 64)},
    **{f"uint{n}": {"min": 0, "max": 2**n - 1} for n in (8, 16, 32, 64)},
    "byte": {"min": 0, "max": 255},
}
# These name a program's own type or a form's widget, and rule no value out.
_HINTS = {"float", "double", "decimal", "number", "binary", "password", "path", "textarea"}
_ONLY_SOME = "it holds for only some of the values there"
# The keywords for what `*` names, each with the one that takes some of those values from it.
_ITEMS = {"items": "prefixItems", "additionalProperties": "patternProperties"}


def stated_rules(schema: Schema) -> list[StatedRule]:
    finder = _Finder(schema.native.definitions)
    tops: dict[str, Schema] = {step: record for record, step in type_steps(schema).items()}
    tops = tops or {"": schema}
    found = [rule for step, top in tops.items() for rule in finder.of_top(step, top)]
    own = (target for target in walk(schema) if not target.is_embedded)
    found += (rule for target in own for rule in finder.at(target))
    found += (rule for step, top in tops.items() for rule in finder.unmet(step, top))
    return list({(rule.path, rule.words): rule for rule in found}.values())


class _Finder:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._met: set[int] = set()  # the ids of the subschemas that some path has led to

    def of_top(self, step: str, top: Schema) -> Iterator[StatedRule]:
        for part, _ in self._applied(top.native.schema, TYPES):
            self._met.add(id(part))
            yield from self._unexpressed(step, part, "no path names the whole record")

    def unmet(self, step: str, top: Schema) -> Iterator[StatedRule]:
        """Those under keywords such as `patternProperties` and `then`."""
        for part in top.native.reached():
            if id(part) not in self._met:
                yield from self._unexpressed(step, part, "no path names just those values")

    def at(self, target: Target) -> Iterator[StatedRule]:
        owners = [self._within(one.native.schema, target.stars) for one in target.fields]
        every = (one for own in owners for one, _ in own)
        for part, _ in (applied for one in every for applied in self._applied(one, TYPES)):
            self._met.add(id(part))
            yield from self._ignored(target.path, part)
            for keyword, value in self._statements(part):
                is_parsed = value == "date-time" and any(map(is_timestamp, target.nodes))
                if not is_parsed and not (keyword == "contentMediaType" and target.embedded):
                    yield from self._rule(target, owners, part, keyword, value)

    def _rule(
        self, target: Target, owners: list[Any], part: dict[str, Any], keyword: str, value: str
    ) -> Iterator[StatedRule]:
        kind, constraints = self._meaning(part, keyword, value)
        words = _words(keyword, value)
        is_sure = _is_in_every_branch(target) and all(
            any(
                is_sure and always and other.get(keyword) == value
                for one, is_sure in own
                for other, always in self._applied(one, frozenset([kind]))
            )
            for own in owners
        )
        if constraints and is_sure:
            yield StatedRule(target.path, words, constraints, name=keyword)
        elif "pattern" not in part or keyword != "format":  # zod spells its formats out in one
            why_not = _ONLY_SOME if constraints else None
            if keyword == "contentMediaType" and value.endswith("json"):
                why_not = "`embeds` checks JSON inside a string"
            yield StatedRule(target.path, words, name=keyword, why_not=why_not)

    def _meaning(self, part: dict[str, Any], keyword: str, value: str) -> tuple[str, Any]:
        """The type of the values that it is about, and the constraints that say the same."""
        if keyword != "format":
            return "string", _BASE64 if (keyword, value) == ("contentEncoding", "base64") else {}
        if value in _OF_STRINGS and "string" in possible_types(self._definitions, part):
            return "string", _OF_STRINGS[value]
        if "integer" in possible_types(self._definitions, part):
            return "integer", _OF_INTEGERS.get(value, {})
        return "string", {}

    def _statements(self, part: dict[str, Any]) -> Iterator[tuple[str, str]]:
        if "enum" in part or "const" in part:
            return  # the values are listed, which says more
        for keyword in ("format", "contentEncoding", "contentMediaType"):
            value = part.get(keyword)
            if isinstance(value, str) and value not in _HINTS and not _is_within(part, value):
                yield keyword, value

    def _unexpressed(self, path: str, part: dict[str, Any], why: str) -> Iterator[StatedRule]:
        yield from self._ignored(path, part)
        for keyword, value in self._statements(part):
            if "pattern" not in part or keyword != "format":
                yield StatedRule(path, _words(keyword, value), name=keyword, why_not=why)

    def _ignored(self, path: str, part: dict[str, Any]) -> Iterator[StatedRule]:
        for keyword, value, why in self._definitions.ignored.get(id(part), ()):
            if keyword != "type":  # beside `$ref`, generators repeat the type that it leads to
                why += "; name a later draft in `$schema`" * (keyword != "additionalItems")
                yield StatedRule(path, _words(keyword, value), name=keyword, why_not=why)

    def _within(self, schema: Subschema, stars: int) -> list[tuple[Subschema, bool]]:
        """The subschemas that many levels of items down, each with whether it always applies."""
        found = [(schema, True)]
        for _ in range(stars):
            inner = (
                (part[keyword], is_sure and always and apart not in part)
                for one, is_sure in found
                for part, always in self._applied(one, frozenset(["array", "object"]))
                for keyword, apart in _ITEMS.items()
                if isinstance(part.get(keyword), dict)
            )
            found = list({id(one[0]): one for one in inner}.values())
        return found

    def _applied(self, schema: Subschema, kinds: frozenset[str]) -> Iterator[tuple[Any, bool]]:
        """The subschemas for the same value, each with whether all of those types must meet it."""
        pending = [(schema, True)]
        for part, always in (one for one in pending if isinstance(one[0], dict)):
            yield part, always
            referred = [self._definitions.target(part)] if "$ref" in part else []
            pending += ((one, always) for one in (*referred, *part.get("allOf", ())))
            for branches in (part.get("anyOf", ()), part.get("oneOf", ())):
                able = [one for one in branches if kinds & possible_types(self._definitions, one)]
                pending += ((one, always and len(able) == 1) for one in able)


def _is_in_every_branch(target: Target) -> bool:
    """A contract checks a property even in the branches of a union that don't declare it."""
    for step in target.lineage():
        holders = step.parent.nodes if step.parent and step.fields and not step.stars else ()
        if sum(isinstance(node, Record | Map) for node in holders) > len(step.fields):
            return False
    return True


def _is_within(part: dict[str, Any], format: str) -> bool:
    """Whether the subschema's own bounds keep an integer within that format's."""
    limits = _OF_INTEGERS.get(format)
    if limits is None or "minimum" not in part or "maximum" not in part:
        return False
    return bool(limits["min"] <= part["minimum"] and part["maximum"] <= limits["max"])


def _words(keyword: str, value: Any) -> str:
    return f'`"{keyword}": {json.dumps(value, ensure_ascii=False)[:80]}`'
