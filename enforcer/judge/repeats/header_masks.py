"""Replaces a masked value that a header repeats with what the mask publishes."""

import re
from collections.abc import Callable, Iterator

from enforcer.judge.repeats.spellings import Spellings
from enforcer.judge.repeats.words import Repeat, repeats_in, replaced
from enforcer.judge.verdict import Headers
from enforcer.wire.headers import FRAMING_HEADERS, OUR_PREFIX

IsFinal = Callable[[str, bytes | None], bool]  # whether a header is to stay as it is

UNTOUCHED = (*FRAMING_HEADERS, OUR_PREFIX)
SHORTEST_IN_NAMES = 8  # a shorter value, such as "type", would rename ordinary headers
MOST_SEARCHES = 100_000  # headers times values; more would hold up the relay's other records

_PUNCTUATION = re.compile(r"[\W_]+")
_WORD_STARTS = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


class TooManySearches(Exception):
    """The record's headers can't be searched in reasonable time, so it must not be published."""


def masked_headers(headers: Headers, values: list[Spellings], is_final: IsFinal) -> Headers | None:
    """All of the headers, in their order, or None if none of them changes."""
    if len(headers) * len(values) > MOST_SEARCHES:
        raise TooManySearches
    masked = [
        (name, content)
        if name.startswith(UNTOUCHED) or is_final(name, content)
        else (_masked_name(name, values), content and _masked_content(name, content, values))
        for name, content in headers
    ]
    return None if masked == list(headers) else masked


def bare(name: str) -> str:
    """The same for `birth_date`, `birthDate` and `Birth-Date`."""
    return _PUNCTUATION.sub("", name).lower()


def _masked_name(name: str, values: list[Spellings]) -> str:
    repeats = [
        repeat
        for value in values
        if len(name) >= SHORTEST_IN_NAMES
        for repeat in repeats_in(name, value)
        if repeat[1] - repeat[0] >= SHORTEST_IN_NAMES
    ]
    return replaced(name, repeats) if repeats else name


def _masked_content(name: str, content: bytes, values: list[Spellings]) -> bytes | None:
    text = content.decode(errors="surrogateescape")
    repeats: list[Repeat] = []
    for value in values:
        if content in value.packed and (not value.is_slight or _ends_with(name, value.name)):
            return None if value.removed else value.packed[content]
        for start, end, published in _telling_repeats(name, text, value):
            if value.removed and end - start == len(text):
                return None
            repeats.append((start, end, published))
    return replaced(text, repeats).encode(errors="surrogateescape") if repeats else content


def _telling_repeats(name: str, text: str, value: Spellings) -> Iterator[Repeat]:
    """A letter, a boolean or a short number below 100 counts only where the field's name labels it.

    Replacing the 1 in `attempt: 1` would corrupt that header, and also give the value away.
    """
    for repeat in repeats_in(text, value):
        start, end, _ = repeat
        word = text[start:end]
        is_common = (
            (value.number is not None and -100 < value.number < 100 and value.is_slight)
            or len(word) == 1
            or (len(word) == 2 and not word.isalpha())
            or word in ("true", "false")
        )
        labels = name, text[max(start - len(value.name) - 16, 0) : start]
        if not is_common or any(_ends_with(label, value.name) for label in labels):
            yield repeat


def _ends_with(label: str, name: str) -> bool:
    """In whole words, so that `__after_age` ends with `age` and `page` does not."""
    words = _WORD_STARTS.split(label)[-8:]
    return bool(name) and any(bare("".join(words[at:])) == bare(name) for at in range(len(words)))
