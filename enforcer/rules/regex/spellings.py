r"""Four spellings that contract format 1 allows and RE2 lacks, written out as RE2 has them.

- A count with leading zeros, as in `\d{02}`, which RE2 would silently take for literal text.
- Nested counts that multiply to over 1,000, as in `(\w{1,63}\.){1,127}`.
- Unicode's other names and properties, as in `\p{Letter}` and `\p{Emoji}`.
- A class that only resembles one of POSIX's, as `[[:Alpha:]]` does, and so lists its characters.

Everything else reaches RE2 as it was written, mistakes included.
"""

import re
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from pydantic_core import SchemaError, SchemaValidator, core_schema

MAX_COUNT = 1000
MAX_ATOMS = 500_000  # once every count is multiplied out, which RE2 does before it checks a size
MAX_CHARS = 2_000_000

_TOKEN = re.compile(
    r"(?P<quoted>\\Q.*?(?:\\E|\Z))|(?P<flags>\(\?[imsU-]*\))|(?P<open>\((?:\?P?<\w+>|\?[imsU-]*:)?)"
    r"|\{0*(?P<least>[0-9]{1,9})(?P<comma>,(?:0*(?P<most>[0-9]{1,9}))?)?\}(?P<lazy>\??)"
    r"|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]])*+\]?|\\[pPx]\{\^?\w+\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\?.",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\([pP])\{(\^?)(\w+)\}|\\.", re.DOTALL)
_NO_POSIX_CLASS = re.compile(r"(\\.)|\[(?=:)(?!:\^?[a-z]+:\])", re.DOTALL)


class TooLarge(Exception):
    pass


class _Part(NamedTuple):
    text: str
    atoms: int = 1
    nested: int = 1  # the largest product of nested counts in it


def respelled(pattern: str, is_valid: Callable[[str], bool]) -> str:
    """`is_valid` says whether RE2 takes a pattern. Raises `TooLarge`."""
    groups: list[list[_Part]] = [[]]  # the parts of each group that is open
    for token in _TOKEN.finditer(pattern):
        text, parts = token[0], groups[-1]
        if token["open"]:
            groups.append([_Part(text, 0)])
        elif text == ")" and len(groups) > 1:
            closed = _joined([*groups.pop(), _Part(text, 0)])
            groups[-1].append(closed)
        elif token["least"] and parts:
            parts[-1] = _repeated(parts[-1], token)
        else:
            parts.append(_Part(text if token["quoted"] else _with_ranges(text, is_valid)))
    return _joined([part for parts in groups for part in parts]).text


def _joined(parts: list[_Part]) -> _Part:
    atoms = sum(part.atoms for part in parts)
    if atoms > MAX_ATOMS or sum(len(part.text) for part in parts) > MAX_CHARS:
        raise TooLarge
    nested = max((part.nested for part in parts), default=1)
    return _Part("".join(part.text for part in parts), atoms, nested)


def _repeated(part: _Part, token: re.Match[str]) -> _Part:
    least, most = int(token["least"]), int(token["most"] or token["least"])
    is_open = token["comma"] == ","
    if part.text.endswith(")") and least <= most <= MAX_COUNT < most * part.nested:
        optional = [part._replace(text=f"{part.text}?")] * (most - least)
        endless = [part._replace(text=f"{part.text}*")] * is_open
        return _joined([_Part("(?:", 0), *[part] * least, *optional, *endless, _Part(")", 0)])
    counts = f"{least}," if is_open else f"{least},{most}" if token["comma"] else f"{least}"
    times = min(max(most, 1), MAX_COUNT)  # RE2 refuses a higher count, and says why
    return _Part(f"{part.text}{{{counts}}}{token['lazy']}", part.atoms * times, part.nested * times)


def _with_ranges(atom: str, is_valid: Callable[[str], bool]) -> str:
    def written_out(escape: re.Match[str]) -> str:
        if not escape[3] or is_valid(escape[0]):
            return escape[0]
        negated = (escape[1] == "P") != bool(escape[2])
        if atom.startswith("["):
            return _ranges(escape[3], negated) or escape[0]
        ranges = _ranges(escape[3], False)
        return f"[{'^' * negated}{ranges}]" if ranges else escape[0]

    if atom.startswith("["):
        atom = "[" + _NO_POSIX_CLASS.sub(lambda found: found[1] or r"\[", atom[1:])
    return _ESCAPE.sub(written_out, atom)


@lru_cache(maxsize=64)
def _ranges(name: str, negated: bool) -> str:
    """Empty if there is no such class. pydantic-core has the Unicode tables that RE2 lacks."""
    pattern = f"\\{'P' if negated else 'p'}{{{name}}}"
    try:
        has = SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return ""
    members = bytes(map(has, map(chr, range(sys.maxunicode + 1))))
    runs = re.finditer(b"\1+", members)
    return "".join(f"\\x{{{run.start():x}}}-\\x{{{run.end() - 1:x}}}" for run in runs)
