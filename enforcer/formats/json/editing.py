"""Edits JSON text. Whatever is not edited keeps its spacing, its escapes and its digits."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from enforcer.formats.base import Misfit
from enforcer.formats.json import encoding
from enforcer.formats.loose import Editor, Location
from enforcer.schema.model import Field, Schema

_SPACE = re.compile(r"[ \t\r\n]*")
_COLON = re.compile(r"[ \t\r\n]*:")
_DECODER = json.JSONDecoder(parse_float=Decimal)


@dataclass
class _Text:
    """A value with the space around it. `text` is a scalar, or a container's opening bracket."""

    text: str
    before: str = ""  # in an object, this includes its key
    after: str = ""
    parts: dict[str | int, "_Text"] = field(default_factory=dict)
    closing: str = ""

    def __str__(self) -> str:
        inner = ",".join(map(str, self.parts.values()))
        return f"{self.before}{self.text}{inner}{self.closing}{self.after}"

    def at(self, location: Location) -> "_Text | None":
        part = self.parts.get(location[0]) if location else None
        return part.at(location[1:]) if part else None if location else self

    def put(self, step: str | int, value: "_Text") -> None:
        old = self.parts.get(step) or _Text("", f"{_quoted(step)}:")
        self.parts[step] = _Text(value.text, old.before, old.after, value.parts, value.closing)


class JsonEditor(Editor):
    def __init__(self, body: bytes, root: Location) -> None:
        """`body` is valid JSON, and `root` leads to the record within it."""
        self._whole, self._root = _parsed(body), root

    def remove(self, location: Location, field: Field | None) -> None:
        holder, step = self._holder(location), location[-1]
        is_null = step in holder.parts and holder.parts[step].text == "null"
        if not (is_null and field and field.native.validator().is_valid(None)):
            holder.parts.pop(step, None)

    def put(self, location: Location, wanted: Schema, value: Any) -> None:
        holder, step = self._holder(location), location[-1]
        old = holder.parts.get(step)
        before = None if old is None else _DECODER.decode(str(_bare(old)))
        new = _parsed(encoding.encode(encoding.spelled(wanted, value, before)))
        holder.put(step, new if old is None else _respelled(new, old))

    def rename(self, location: Location, name: str) -> None:
        holder, old = self._holder(location), location[-1]
        holder.parts.pop(name, None)  # a null
        holder.parts = {name if step == old else step: part for step, part in holder.parts.items()}
        part = holder.parts[name]
        first, last = part.before.index('"'), part.before.rindex('"')
        part.before = part.before[:first] + _quoted(name) + part.before[last + 1 :]

    def body(self) -> bytes:
        return str(self._whole).encode()

    def carry_into(self, schema: Schema, datum: bytes, undeclared: Sequence[Location]) -> bytes:
        whole = _respelled(_parsed(datum), self._whole)
        for location in undeclared:
            *above, step = location = (*self._root, *location)
            holder, value = whole.at(tuple(above)), self._whole.at(location)
            if holder is None or holder.text != "{" or value is None:
                raise Misfit("a place for an undeclared property", None, "json.schema")
            holder.put(step, value)
        return str(whole).encode()

    def _holder(self, location: Location) -> _Text:
        holder = self._whole.at((*self._root, *location[:-1]))
        assert holder is not None
        return holder


def _quoted(key: str | int) -> str:
    return json.dumps(key, ensure_ascii=False)


def _bare(value: _Text) -> _Text:
    return _Text(value.text, "", "", value.parts, value.closing)


def _respelled(new: _Text, old: _Text) -> _Text:
    """Gives each scalar that is equal in both the spelling that it had, such as 1.50 for 1.5."""
    if new.closing or old.closing:
        for step in new.parts.keys() & old.parts.keys():
            _respelled(new.parts[step], old.parts[step])
        return new
    ours, theirs = _DECODER.decode(new.text), _DECODER.decode(old.text)
    if ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool):
        new.text = old.text
    return new


def _parsed(body: bytes) -> _Text:
    return _value(body.decode(), 0, 0)[0]


def _value(text: str, start: int, at: int) -> tuple[_Text, int]:
    """The value after `at`, with what lies before it from `start`, and where its text ends."""
    first = _past(_SPACE, text, at)
    value = _Text(text[first], text[start:first])
    if value.text in "[{":
        at = first + 1
        while text[end := _past(_SPACE, text, at)] not in "]}":
            start = at = at + bool(value.parts)  # past the comma
            step: str | int = len(value.parts)
            if value.text == "{":
                step, at = _DECODER.raw_decode(text, _past(_SPACE, text, at))
                at = _past(_COLON, text, at)
            value.parts[step], at = _value(text, start, at)
        value.closing, end = text[at : end + 1], end + 1
    else:
        end = _DECODER.raw_decode(text, first)[1]
        value.text = text[first:end]
    stop = _past(_SPACE, text, end)
    value.after = text[end:stop]
    return value, stop


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    assert match is not None
    return match.end()
