"""Finds and replaces a value in text, where it stands as a whole word."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from enforcer.judge.repeats.spellings import Spellings

# Where a repeat starts and ends, and the text that takes its place.
Repeat = tuple[int, int, str]

_NUMBER = re.compile(
    r"(?<![0-9A-Za-z.])-?[0-9]{1,400}(?:\.[0-9]{1,400})?(?:[eE][+-]?[0-9]{1,4})?(?![0-9A-Za-z])"
)
# An escape ends in a letter or a digit, but it usually stands for a space or for punctuation.
_ESCAPE = re.compile(r"(?:\\[bfnrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2})\Z")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def numbers_in(text: str) -> list[Decimal]:
    return list(map(Decimal, _NUMBER.findall(text)))


def repeats_in(text: str, spellings: Spellings) -> Iterator[Repeat]:
    """Repeats may overlap, since one value has several spellings."""
    for clear, published in spellings.texts.items():
        at = text.find(clear)
        # A short value can match one group of a random id, which must stay as it is.
        if at >= 0 and len(clear) < len(text) and len(clear) < 8 and _UUID.fullmatch(text):
            continue
        while at >= 0:
            end = at + len(clear)
            if _is_word(text, at, end):
                yield at, end, published
            at = text.find(clear, end if len(clear) > 64 else at + 1)
    if spellings.number is not None and not _UUID.fullmatch(text):
        published = next(iter(spellings.texts.values()))
        for match in _NUMBER.finditer(text):
            if Decimal(match[0]) == spellings.number:
                yield *match.span(), published


def replaced(text: str, repeats: Iterable[Repeat]) -> str:
    """In one pass, so that what a mask publishes is never taken for another masked value."""
    parts, at = [], 0
    for start, end, published in sorted(repeats, key=lambda one: (one[0], -one[1])):
        if end > at:
            parts += [text[at:start], published]
            at = end
    return "".join(parts) + text[at:]


def _is_word(text: str, start: int, end: int) -> bool:
    if _is_letter(text[end - 1]) and _is_letter(text[end : end + 1]):
        return False
    joined = start > 0 and _is_letter(text[start]) and _is_letter(text[start - 1])
    return not joined or bool(_ESCAPE.search(text, max(start - 6, 0), start))


def _is_letter(character: str) -> bool:
    """Or a digit. From Thai on, many scripts put no space between words, so none of them counts."""
    return character.isalnum() and character < "\u0e00"
