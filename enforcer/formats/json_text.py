"""Schemas written in JSON, with the line of every object."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from enforcer.formats.base import SchemaError, SchemaFileError
from enforcer.text.json_keys import repeated_key

# Unclosed strings and comments run to the end, so no position is scanned twice.
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:(?P<closed>\*/)|\Z)", re.DOTALL)
_STRUCTURE = re.compile(rf'(?P<name>"name"\s*:)|{_STRING}|[{{}}\n]')


def parse_json(text: str) -> Any:
    """A registry's text. Raises `SchemaError`."""
    try:
        return json.loads(without_comments(text))
    except ValueError:
        raise SchemaError("text that is not JSON") from None
    except RecursionError:
        raise SchemaError("JSON that is nested too deeply") from None


def without_comments(text: str) -> str:
    """Java's parser allows comments, so real files have them. Every line keeps its number."""
    if "//" not in text and "/*" not in text:
        return text

    def blank(match: re.Match[str]) -> str:
        keep = match[0].startswith('"') or (match[0].startswith("/*") and not match["closed"])
        return match[0] if keep else "\n" * match[0].count("\n") or " "

    return _STRING_OR_COMMENT.sub(blank, text)


class JsonFile:
    def __init__(self, file: Path, written: str) -> None:
        self.text = without_comments(written)
        self._file = file
        self._objects: list[dict[str, Any]] = []  # in the order in which they close

    def parse(self) -> Any:
        """Raises `SchemaFileError`."""
        text = self.text
        try:
            return json.loads(text, object_pairs_hook=self._keep)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
            if not text.strip():
                cause = "the file is empty"
            elif (
                text[: error.pos].rstrip().endswith(",") and text[error.pos : error.pos + 1] in "]}"
            ):
                cause += "; remove the comma before the closing bracket"
            elif text[error.pos : error.pos + 1] in ("'", "\u201c", "\u201d"):
                cause += "; JSON takes only straight double quotes"
            raise SchemaFileError(self._file, error.lineno, cause) from None
        except RecursionError:
            raise SchemaFileError(self._file, None, "the JSON is nested too deeply") from None
        except ValueError:
            raise SchemaFileError(
                self._file, None, "the JSON holds a number with too many digits"
            ) from None

    def line_of(self, part: Any) -> int | None:
        """The line of that object's "name", or else of its brace."""
        return self._lines.get(id(part))

    def _keep(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        self._objects.append(found)
        if len(found) < len(pairs) and (repeat := repeated_key(self.text)):
            message = f'an object has the key "{repeat.key[:80]}" twice; remove one'
            raise SchemaFileError(self._file, 1 + repeat.lines_below, message)
        return found

    @cached_property
    def _lines(self) -> dict[int, int]:
        line, opened, closed = 1, [], []
        for token in _STRUCTURE.finditer(self.text):
            if token[0] == "{":
                opened.append(line)
            elif token[0] == "}" and opened:
                closed.append(opened.pop())
            elif token["name"] and opened:
                opened[-1] = line
            line += token[0].count("\n")
        return {id(found): at for found, at in zip(self._objects, closed, strict=False)}
