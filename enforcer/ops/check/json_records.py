"""Reads records from JSON Lines, and from its look-alikes: an array, or indented objects."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any

from enforcer.errors import EnforcerError
from enforcer.text.json_keys import repeated_key

MAX_CHARACTERS = 64 * 1024 * 1024  # of one line, or of a whole file that is not JSON Lines

_BYTE_ORDER_MARK = "\ufeff"
_GAP = re.compile(r"[\s\ufeff]*")
_ITEM_GAP = re.compile(r"\s*(,?)\s*")


class NotJson(EnforcerError):
    """The file as a whole can't be read as records."""


@dataclass(frozen=True)
class Unparsed:
    """Stands for a line that is no JSON value. `why` quotes no value."""

    why: str


def json_records(
    stream: io.BufferedReader,
    *,
    lists_are_records: bool,
    show_key: Callable[[str], str] = json.dumps,
) -> Iterator[tuple[int, Any]]:
    """Yields each record with the line that it starts on."""
    wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # Bytes that aren't UTF-8 become surrogates, for which the judge refuses that one record.
    text = io.TextIOWrapper(stream, "utf-16" if wide else "utf-8", errors="surrogateescape")
    try:
        lines = _lines(text)
        first = next(lines, None)
        if first is None:
            raise NotJson("it is empty")  # as a failed export is; passing it would prove nothing
        number, line = first
        opening = line.strip()
        in_array = opening.startswith("[") and not lists_are_records
        if in_array or opening in ("{", "["):
            document = line + text.read(MAX_CHARACTERS)
            if text.read(1):
                raise NotJson(f"it is over {MAX_CHARACTERS >> 20} MiB; write one record a line")
            yield from _Document(document, number, show_key).records(in_array)
            return
        if isinstance(_parsed(line, show_key), Unparsed) and not opening.startswith(("{", "[")):
            raise NotJson(f"it is not an Avro container file, and line {number} is not JSON")
        for number, line in chain([first], lines):
            yield number, _parsed(line, show_key)
    except UnicodeError:
        raise NotJson("it starts as UTF-16 but doesn't go on so; save it as UTF-8") from None


def _lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_CHARACTERS), ""), 1):
        if len(line) == MAX_CHARACTERS:
            raise NotJson(f"line {number} is over {MAX_CHARACTERS >> 20} MiB")
        # Files that were joined end to end have a mark at the start of each.
        if (line := line.lstrip(_BYTE_ORDER_MARK)).strip():
            yield number, line


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _RepeatedKey
    return members


_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object)
_FAULTS = (ValueError, RecursionError, InvalidOperation)


def _parsed(line: str, show_key: Callable[[str], str]) -> Any:
    try:
        return _DECODER.decode(line)
    except _FAULTS as error:
        if isinstance(error, _RepeatedKey) and (repeat := repeated_key(line)):
            return Unparsed(f"an object that has the key {show_key(repeat.key)} twice")
        return Unparsed(_why(error))


def _why(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON ({error.msg.removesuffix(' at').lower()} at column {error.colno})"
    return "JSON nested too deeply" if isinstance(error, RecursionError) else "a vast number"


class _Document:
    """Values that span lines. One fault here hides where the next record starts."""

    def __init__(self, text: str, first_line: int, show_key: Callable[[str], str]) -> None:
        self._text, self._show_key = text, show_key
        self._first_line = self._line = first_line
        self._at = 0

    def records(self, in_array: bool) -> Iterator[tuple[int, Any]]:
        self._pass(_GAP)
        while self._at < len(self._text):
            if in_array and self._text.startswith("[", self._at):
                yield from self._items()
            else:
                yield self._value()
            self._pass(_GAP)

    def _items(self) -> Iterator[tuple[int, Any]]:
        self._at += 1
        self._pass(_GAP)
        while not self._text.startswith("]", self._at):
            yield self._value()
            if not self._pass(_ITEM_GAP)[1] and not self._text.startswith("]", self._at):
                raise NotJson(f"line {self._line}: expected ',' or ']' after a record")
        self._at += 1

    def _value(self) -> tuple[int, Any]:
        line = self._line
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except _FAULTS as error:
            if isinstance(error, _RepeatedKey) and (repeat := repeated_key(self._text, self._at)):
                twice = f"an object has the key {self._show_key(repeat.key)} twice"
                raise NotJson(f"line {line + repeat.lines_below}: {twice}") from None
            if isinstance(error, json.JSONDecodeError):
                line = self._first_line + error.lineno - 1
            raise NotJson(f"line {line}: {_why(error)}") from None
        self._advance(end)
        return line, value

    def _pass(self, gap: re.Pattern[str]) -> re.Match[str]:
        found = gap.match(self._text, self._at)
        assert found is not None
        self._advance(found.end())
        return found

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to
