"""CEL's string extensions, as Confluent's serializers offer them."""

from typing import Any

from enforcer.rules.cel.values import NULL_OPERAND, WRONG_TYPE, fail

# `replace` and `join` multiply two lengths, both of which a record can choose.
MAX_CHARACTERS = 16 * 1024 * 1024

_NO_INDEX = "a string has no such index"


def substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    return text[start:end] if 0 <= start <= end <= len(text) else fail(_NO_INDEX)


def char_at(text: str, index: int) -> str:
    return text[index : index + 1] if 0 <= index <= len(text) else fail(_NO_INDEX)


def index_of(text: str, part: str, start: int) -> int:
    return text.find(part, start) if 0 <= start <= len(text) else fail(_NO_INDEX)


def last_index_of(text: str, part: str, start: int | None = None) -> int:
    """`start` is the last place at which the part may begin."""
    start = len(text) if start is None else start
    if not 0 <= start <= len(text):
        fail(_NO_INDEX)
    # Python's rfind is quadratic at worst, and its find is not.
    head = text[: start + len(part)]
    found = head[::-1].find(part[::-1])
    return -1 if found < 0 else len(head) - found - len(part)


def split(text: str, separator: str, most: int = -1) -> list[str]:
    """A negative `most` sets no limit on the number of parts."""
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else [*text]


def replace(text: str, old: str, new: str, most: int = -1) -> str:
    count = text.count(old) if most < 0 else min(text.count(old), most)
    _bound(count * (len(new) - len(old)))
    return text.replace(old, new, count)


def join(parts: list[Any], separator: str = "") -> str:
    if not all(type(part) is str for part in parts):
        fail(NULL_OPERAND if None in parts else WRONG_TYPE)
    _bound(len(parts) * len(separator))
    return separator.join(parts)


def _bound(growth: int) -> None:
    if growth > MAX_CHARACTERS:
        fail(f"a string would grow by more than {MAX_CHARACTERS:,} characters")
