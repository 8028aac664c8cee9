"""The library's validator, with the keywords that it can't decide alone.

Those are draft 4's integers, and the patterns that its linear engine can't run.
"""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any, TypeAlias, TypeVar

import jsonschema_rs

from enforcer.engine.faults import Unchecked
from enforcer.formats.base import SchemaError
from enforcer.formats.json.patterns import LINEAR, Search, linear_search, literal

# Stands beside a `type: integer` of draft 4, in which 1.0 and 1e2 are no integers.
PLAIN_INTEGER = "enforcer:plainInteger"

# Gives the schema's document, with stand-ins for some of `pattern` and of `patternProperties`.
Document: TypeAlias = Callable[[Mapping[str, str], Mapping[str, str]], Any]
Result = TypeVar("Result")


class LibraryValidator:
    """For one thread at a time. Each test raises `Unchecked` if a pattern ran out of steps.

    `of_texts` and `of_keys` have the backtracking searches of `pattern` and `patternProperties`.
    """

    def __init__(
        self, document: Document, of_texts: Mapping[str, Search], of_keys: Mapping[str, Search]
    ) -> None:
        self._document, self._of_keys = document, of_keys
        # The library takes any exception from a keyword for a mismatch, which `not` would turn
        # into a pass. So a pattern that runs out of steps also leaves its exception here.
        self._unchecked: list[Unchecked] = []
        self._keywords: dict[str, Any] = {PLAIN_INTEGER: _PlainInteger}
        # The library checks a pattern's syntax even if it doesn't run it, and is stricter.
        self._stand_ins = {pattern: f"$x{literal(pattern)}" for pattern in of_texts}
        if of_texts:
            searches = {self._stand_ins[one]: (one, search) for one, search in of_texts.items()}
            self._keywords["pattern"] = _pattern_keyword(searches, self._unchecked)
        self._plain = self._compiled(dict.fromkeys(of_keys, ()))
        self._is_bounded = bool(of_texts or of_keys)

    def is_valid(self, value: Any) -> bool:
        if not self._is_bounded:
            return self._plain.is_valid(value)
        return self._asked(value, lambda validator: validator.is_valid(value))

    def surely_accepts(self, value: Any) -> bool:
        """As `is_valid`, but false where that can't be told."""
        try:
            return self.is_valid(value)
        except Unchecked:
            return False

    def validate(self, value: Any) -> None:
        self._asked(value, lambda validator: validator.validate(value))

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return self._asked(value, lambda validator: validator.iter_errors(value))

    def _asked(self, value: Any, question: Callable[[jsonschema_rs.Validator], Result]) -> Result:
        try:
            return question(self._for_keys_of(value) if self._of_keys else self._plain)
        finally:
            if self._unchecked:
                raise self._unchecked.pop()

    def _for_keys_of(self, value: Any) -> jsonschema_rs.Validator:
        """The library runs `patternProperties` itself, so it is told which keys match."""
        parts, keys = [value], set[str]()
        for part in parts:
            if isinstance(part, dict):
                keys.update(part)
                parts += part.values()
            elif isinstance(part, list):
                parts += part
        try:
            return self._compiled({p: [*filter(test, keys)] for p, test in self._of_keys.items()})
        except SchemaError:
            expected = "a verdict from `patternProperties`"
            raise Unchecked("unchecked", expected, "none, as there are too many keys") from None

    def _compiled(self, matching: Mapping[str, Any]) -> jsonschema_rs.Validator:
        # The first branch never matches. It keeps two patterns with the same keys apart.
        patterns = {
            pattern: "^(?:" + "|".join([f"$x{number}", *map(literal, keys)]) + ")$"
            for number, (pattern, keys) in enumerate(matching.items())
        }
        try:
            return jsonschema_rs.validator_for(
                self._document(self._stand_ins, patterns),
                validate_formats=False,
                pattern_options=LINEAR,
                keywords=self._keywords,
                offline=True,
            )
        except ValueError as error:
            raise SchemaError(str(getattr(error, "message", error))) from None


class _PlainInteger:
    def __init__(self, holder: Any, value: Any, path: Any) -> None:
        pass

    def validate(self, instance: Any) -> None:
        if isinstance(instance, float | Decimal):
            raise ValueError("a fraction or an exponent")


def _pattern_keyword(
    searches: Mapping[str, tuple[str, Search]], unchecked: list[Unchecked]
) -> type:
    class Pattern:
        def __init__(self, holder: Any, pattern: str, path: Any) -> None:
            self._pattern, self._search = searches.get(pattern) or (pattern, linear_search(pattern))

        def validate(self, instance: Any) -> None:
            try:
                if unchecked or not isinstance(instance, str) or self._search(instance):
                    return
            except Unchecked as error:
                unchecked.append(error)
            raise ValueError(self._pattern)  # which a refusal then quotes

    return Pattern
