"""YAML 1.2 with exact numbers, and the line of every value.

libyaml supplies only events. Values are built here, because PyYAML's own constructor follows
YAML 1.1 (`NO` is false), rounds decimals, keeps the last duplicate and recurses without limit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import yaml

from enforcer.contract.problems import ContractError, Keys, Problem

YAML_SUFFIXES = (".yaml", ".yml")

MAX_DEPTH = 32
MAX_VALUES = 100_000  # with every alias counted at the size of what it repeats
MAX_TEXT = 8 * 1024 * 1024  # likewise
MAX_NUMBER_LENGTH = 500

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<real>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))"
)
_CORE_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")
}
# A lone "!" is left out on purpose: `check: ! paid` would silently lose its negation.
_TEXT_TAG = "tag:yaml.org,2002:str"
_HINTS = {
    "unknown escape": "write a pattern in single quotes, where a backslash is itself",
    "tab character": "indent with spaces",
    "cannot start any token": "indent with spaces, and quote text that starts with @, % or `",
    "mapping values are not allowed": "check the indentation, and quote text that holds ': '",
    "expected key": "check the indentation, and quote a whole value if it holds quotes",
    "expected ',' or": "close the bracket, and quote text that holds [ ] { } or ': '",
}


@dataclass
class YamlDocument:
    value: Any
    lines: dict[Keys, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)  # duplicate keys; the first one counts
    # The values that came through `extends`, each with the name and the document of its file.
    inherited: dict[Keys, tuple[str, "YamlDocument"]] = field(default_factory=dict)

    def origin_of(self, *keys: str | int) -> str | None:
        """The shared file and line that a value comes from, if it is inherited."""
        for length in range(len(keys), 0, -1):
            if found := self.inherited.get(keys[:length]):
                return f"{found[0]}:{found[1].line_of(*keys)}"
        return None

    def line_of(self, *keys: str | int) -> int:
        """The line of that key or item, or else of its nearest ancestor."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return self.lines.get(keys, 1)


def read_yaml(text: str, file: Path) -> YamlDocument:
    """Mapping keys are always text. Raises `ContractError` for what is not one YAML document."""
    try:
        return _Builder(yaml.parse(text, LOADER), file).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message = f"not valid YAML: {error.problem}"
        line = mark.line + 1 if mark else None
        start: Any = error.context_mark
        if start and start.line + 1 != line:
            message += f" ({error.context} from line {start.line + 1})"
        hint = next((f"; {hint}" for cause, hint in _HINTS.items() if cause in message), "")
        if line and "\xa0" in "".join(text.split("\n")[max(line - 2, 0) : line]):
            hint = "; replace the no-break space on or above this line with a plain one"
        raise ContractError([Problem(file, line, message + hint)]) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise ContractError([Problem(file, line, f"not valid YAML: {error.reason}")]) from None


def plain_value(text: str) -> Any:
    """What an unquoted scalar means. Raises `ValueError` for a number beyond all use."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text) if text[0] in "0123456789+-." else None
    if match is None:
        return text
    if len(text) > MAX_NUMBER_LENGTH:
        raise ValueError(f"a number has more than {MAX_NUMBER_LENGTH} digits")
    if match["decimal"] or match["based"]:
        return int(text, 10 if match["decimal"] else 0)
    try:
        return Decimal(text if match["real"] else text.replace(".", ""))
    except InvalidOperation:
        raise ValueError(f"the number {text} is out of range") from None


class _Builder:
    def __init__(self, events: Iterator[Any], file: Path) -> None:
        self._events = events
        self._file = file
        self._result = YamlDocument(None)
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = 0
        self._characters = 0

    def document(self) -> YamlDocument:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if self._result.value is None:
                    self._result.lines[()] = _line(event)
                    self._result.value = self._value(event, ())
                elif not isinstance(event, yaml.ScalarEvent) or event.value:
                    raise self._refusal(event, "a second YAML document starts; use one per file")
        return self._result

    def _refusal(self, event: Any, message: str) -> ContractError:
        return ContractError([Problem(self._file, _line(event), message)])

    def _grow(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_TEXT:
            limit = f"{MAX_VALUES:,} values or {MAX_TEXT >> 20} MiB"
            raise self._refusal(event, f"the file holds more than {limit}, counting its aliases")
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"values are nested more than {MAX_DEPTH} deep")

    def _value(self, event: Any, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"*{event.anchor} names no complete anchor above it"
                raise self._refusal(event, f"{cause}; quote text that starts with *")
            value, values, characters, height = self._anchors[event.anchor]
            self._grow(event, values, characters, len(keys) + height)
            return _copy(value)
        if event.tag is not None and event.tag not in _CORE_TAGS and event.tag != _TEXT_TAG:
            raise self._refusal(event, f"{event.tag} reads as a tag; quote text that starts with !")
        values, characters = self._values, self._characters
        if isinstance(event, yaml.ScalarEvent):
            self._grow(event, 1, len(event.value), len(keys))
            value = self._scalar(event)
        else:
            self._grow(event, 1, 0, len(keys))
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            value = self._mapping(keys) if is_mapping else self._sequence(keys)
        if event.anchor is not None:
            size = self._values - values, self._characters - characters, _height(value)
            self._anchors[event.anchor] = (value, *size)
        return value

    def _scalar(self, event: Any) -> Any:
        if event.tag == _TEXT_TAG or (event.style and event.tag is None):
            return event.value
        try:
            return plain_value(event.value)
        except ValueError as error:
            raise self._refusal(event, str(error)) from None

    def _sequence(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            here = (*keys, len(items))
            self._result.lines.setdefault(here, _line(event))
            items.append(self._value(event, here))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, keys)
            here, line = (*keys, key), _line(event)
            first_line = self._result.lines.setdefault(here, line)
            value = self._value(next(self._events), here)
            if key == "<<" and not getattr(event, "style", None):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._refusal(event, "<< merges a mapping, or a list of them")
                    merged = source | merged
            elif key in entries:
                message = f"duplicate key {key}; it is also on line {first_line}"
                self._result.problems.append(Problem(self._file, line, message))
            else:
                entries[key] = value
        return merged | entries if merged else entries

    def _key(self, event: Any, keys: Keys) -> str:
        if isinstance(event, yaml.ScalarEvent) and event.anchor is None:
            self._characters += len(event.value)
            return str(event.value)
        key = self._value(event, keys) if not isinstance(event, yaml.CollectionStartEvent) else None
        if not isinstance(key, str):
            raise self._refusal(event, "a key must be text; quote a value that starts with { or [")
        return key


def _height(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + _height(item) for item in items), default=0)


def _copy(value: Any) -> Any:
    """Each use of an anchor gets its own containers, so that changing one leaves the others."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
