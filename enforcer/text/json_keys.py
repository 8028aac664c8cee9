"""Finds the key that a JSON object repeats. Python's parser tells of it, but not where."""

import json
import re
from typing import NamedTuple

_TOKEN = re.compile(r'(?P<text>"(?:[^"\\]|\\.)*+")\s*+(?P<colon>:)?|[{}]')


class Repeat(NamedTuple):
    key: str
    lines_below: int  # from the start of the search


def repeated_key(text: str, start: int = 0) -> Repeat | None:
    """The first from `start`. The text must be valid JSON up to that key."""
    objects: list[set[str]] = []
    for token in _TOKEN.finditer(text, start):
        if token[0] == "{":
            objects.append(set())
        elif token[0] == "}":
            objects.pop()
        elif token["colon"]:
            key = json.loads(token["text"])
            if key in objects[-1]:
                return Repeat(key, text.count("\n", start, token.start()))
            objects[-1].add(key)
    return None
