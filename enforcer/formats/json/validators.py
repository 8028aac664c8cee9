"""Makes the engine's `Validator` of a subschema, from the keywords that it can test on a tape."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from enforcer.engine.automaton import pattern_shortcut
from enforcer.engine.checks import Check
from enforcer.engine.hooks import UNBOUNDED, Shortcut
from enforcer.engine.json_schema import Validator
from enforcer.formats.json.documents import Definitions, ScopedSchema, Subschema, asserted
from enforcer.formats.json.library import PLAIN_INTEGER
from enforcer.formats.json.parse import choices_of, types_of
from enforcer.formats.json.patterns import linear_search

_LAYOUT = {"type", "format", "properties", "required", "additionalProperties", "items"}
_LAYOUT |= {"minItems", "maxItems", "$ref", "allOf", "anyOf", "oneOf", PLAIN_INTEGER}
_LOWER, _UPPER = ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")
_OF_SCALARS = {*_LOWER, *_UPPER, "multipleOf", "minLength", "maxLength", "pattern", "enum", "const"}
_MOST_ITEMS = 2**62
_MOST_PATTERNS = 100  # that get a quick test, as each takes milliseconds to make


class Validators:
    """For one scanner. Each subschema gets one validator, however many places use it."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Validator, Subschema]] = {}
        self._unfilled: list[tuple[Validator, ScopedSchema]] = []
        self._patterns: dict[str, Check] = {}

    def __len__(self) -> int:
        return len(self._known)

    def of(self, source: ScopedSchema) -> Validator:
        validator = self._made(*source)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return validator

    def _made(self, definitions: Definitions, schema: Subschema) -> Validator:
        schema = definitions.followed(schema)
        if id(schema) not in self._known:
            source = ScopedSchema(definitions, schema)
            types = () if schema is False else types_of(asserted(schema))
            self._known[id(schema)] = Validator(types, _library(source)), schema
            self._unfilled.append((self._known[id(schema)][0], source))
        return self._known[id(schema)][0]

    def _fill(self, validator: Validator, source: ScopedSchema) -> None:
        definitions, own = source.definitions, asserted(source.schema)
        validator.wants_plain_integer = PLAIN_INTEGER in own
        if not _is_held(definitions, own):
            validator.delegates = True
            return

        def part(schema: Subschema) -> Any:
            return self._made(definitions, schema) if asserted(schema) else None

        validator.is_layout = _LAYOUT.issuperset(own) and _are_apart(definitions, own)
        others = part(own.get("additionalProperties", True))
        named = {name: part(one) for name, one in own.get("properties", {}).items()}
        if patterned := own.get("patternProperties"):
            searches = [(definitions.search(key), part(one)) for key, one in patterned.items()]
            validator.by_key = partial(_of_member, named, searches, others)
            named, others = {}, None
        validator.others = others
        required = dict.fromkeys(own.get("required", ()), others)
        if members := required | named:
            validator.set_members(members, required)
        validator.items = part(own.get("items", True))
        validator.min_items = min(int(own.get("minItems", 0)), _MOST_ITEMS)
        validator.max_items = min(int(own.get("maxItems", _MOST_ITEMS)), _MOST_ITEMS)
        if not own.keys().isdisjoint({"$ref", "allOf", "anyOf", "oneOf"}):
            referred = [definitions.target(own)] if "$ref" in own else []
            validator.all_of = list(map(part, [*referred, *own.get("allOf", ())]))
            validator.any_of = list(map(part, own["anyOf"])) if "anyOf" in own else None
            validator.one_of = list(map(part, own["oneOf"])) if "oneOf" in own else None
        _add_scalar_checks(validator, own)
        if "pattern" in own:
            check = self._pattern(definitions, own["pattern"])
            validator.text_checks = [*(validator.text_checks or ()), check]

    def _pattern(self, definitions: Definitions, pattern: str) -> Check:
        if pattern not in self._patterns:
            has_room = len(self._patterns) < _MOST_PATTERNS
            is_quick = has_room and pattern not in definitions.backtracking
            shortcut = pattern_shortcut(pattern, linear_search) if is_quick else Shortcut()
            self._patterns[pattern] = Check(shortcut)
        return self._patterns[pattern]


def _of_member(named: dict[str, Any], searches: list[Any], others: Any, key: str) -> list[Any]:
    matched = [validator for search, validator in searches if search(key)]
    return [named[key], *matched] if key in named else matched or [others]


def _library(source: ScopedSchema) -> Callable[[Any], bool]:
    validator = cache(source.validator)  # most are never needed
    return lambda value: validator().is_valid(value)


def _is_held(definitions: Definitions, own: dict[str, Any]) -> bool:
    held = _LAYOUT | _OF_SCALARS
    # The library is quicker with other key patterns, but is compiled anew for each value for these.
    if not definitions.backtracking.keys().isdisjoint(own.get("patternProperties", ())):
        held.add("patternProperties")
    is_text = all(one is None or type(one) is str for listed in choices_of(own) for one in listed)
    is_plain = not isinstance(own.get("items"), list) and not own.keys() >= {"enum", "const"}
    return is_text and is_plain and own.keys() <= held


def _are_apart(definitions: Definitions, own: dict[str, Any]) -> bool:
    """Whether a value's type alone decides which branch it can be of."""
    for branches in (own.get("anyOf", ()), own.get("oneOf", ())):
        types = [kind for one in branches for kind in types_of(asserted(definitions.followed(one)))]
        if len(types) > len(set(types)):
            return False
    return True


def _add_scalar_checks(validator: Validator, own: dict[str, Any]) -> None:
    for choices in choices_of(own):
        validator.set_choices([one for one in choices if one is not None])
    texts = []
    if "minLength" in own or "maxLength" in own:
        limits = int(own.get("minLength", 0)), int(own.get("maxLength", UNBOUNDED))
        texts.append(Shortcut("length", *limits))
    bounds = [Shortcut("number", _real(own[key]), math.inf) for key in _LOWER if key in own]
    bounds += [Shortcut("number", -math.inf, _real(own[key])) for key in _UPPER if key in own]
    bounds += [Shortcut()] * ("multipleOf" in own)
    validator.text_checks = list(map(Check, texts)) or None
    validator.number_checks = list(map(Check, bounds)) or None


def _real(bound: float) -> float:
    return float(max(-1e300, min(bound, 1e300)))
