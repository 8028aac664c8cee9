"""Small automata that the engine runs in place of a call into a pattern library.

Such a call costs more than judging a whole record. An automaton may only say yes: it knows ASCII
alone, and the library decides every text that it doesn't accept. So a pattern that is too rich or
too large simply gets no automaton.

Only groups, `|`, repetitions, `^` and `$` are read here, as they mean the same in every dialect.
The library is asked which characters each class, escape or letter matches.

The table has a row of 256 next states for each state. State 0 is dead and state 1 the start.
Cell 255, a byte that UTF-8 never uses, is 1 where the state accepts.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

from enforcer.engine.hooks import Shortcut

MAX_STATES = 255
MAX_STEPS = 30_000  # of work on one pattern, since a producer's schema may supply it
MAX_TOKENS = 1_000
MAX_CHOICES = 1_000

Library: TypeAlias = Callable[[str], Callable[[str], bool]]  # makes a search of a pattern
# What is left to match, in order: sets of bytes, "^", "$", `_Group`s and `_Repeat`s.
Rest: TypeAlias = tuple[Any, ...]

_ASCII = frozenset(range(128))
_ESCAPE = r"\\(?:[dDsSwWtnr]|[!-/:-@\[-`{-~])"
_TOKEN = re.compile(
    rf"(?P<atom>\[\^?+(?:{_ESCAPE}|[^\\\[\]])++\]|{_ESCAPE}|[^\\\[\]{{}}()*+?|^$])"
    r"|(?P<repeat>[*+?]|\{(?P<least>0|[1-9][0-9]{0,2})(?P<most>,(?:[1-9][0-9]{0,2})?)?\})\??"
    r"|\(\?:|[()|^$]|(?P<unknown>.)"
)
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class _Unsupported(Exception):
    pass


@dataclass(eq=False)
class _Group:
    branches: tuple[Rest, ...]


class _Repeat(NamedTuple):
    part: Any
    least: int
    most: int | None


@lru_cache(maxsize=256)
def pattern_shortcut(pattern: str, library: Library) -> Shortcut:
    """Accepts the ASCII texts in which the library finds the pattern, which must be valid."""
    try:
        return _search(*_parse(pattern, library))
    except (_Unsupported, RecursionError):
        return Shortcut()


def choices_shortcut(choices: Iterable[str], *, negated: bool = False) -> Shortcut:
    """Accepts the ASCII texts that are among the choices; if `negated`, those that aren't."""
    words = frozenset(choice.encode() for choice in choices if choice.isascii())
    if len(words) > MAX_CHOICES:
        return Shortcut()

    def step(rests: frozenset[bytes], byte: int) -> frozenset[bytes]:
        return frozenset(rest[1:] for rest in rests if rest and rest[0] == byte)

    classes = [frozenset([byte]) for byte in set(b"".join(words))]
    return _tabulate(words, classes, step, lambda rests: (b"" in rests) != negated)


def _parse(pattern: str, library: Library) -> tuple[_Group, set[frozenset[int]]]:
    """The pattern as one group, and the sets of bytes in it."""
    groups: list[list[list[Any]]] = [[[]]]  # the branches of each group that is open
    classes = set()
    for count, token in enumerate(_TOKEN.finditer(pattern)):
        branch = groups[-1][-1]
        if token["unknown"] or count == MAX_TOKENS:
            raise _Unsupported
        if token["atom"]:
            branch.append(_members(token["atom"], library))
            classes.add(branch[-1])
        elif token["repeat"]:
            if not branch or isinstance(branch[-1], _Repeat):  # as in `(?i)` and `a++`
                raise _Unsupported
            branch[-1] = _Repeat(branch[-1], *(_COUNTS.get(token["repeat"]) or _counts(token)))
        elif token[0] in ("(", "(?:"):
            groups.append([[]])
        elif token[0] == ")":
            closed = _Group(tuple(map(tuple, groups.pop())))
            groups[-1][-1].append(closed)
        elif token[0] == "|":
            groups[-1].append([])
        else:
            branch.append(token[0])
    return _Group(tuple(map(tuple, groups[0]))), classes


def _counts(token: re.Match[str]) -> tuple[int, int | None]:
    most = token["most"][1:] if token["most"] else token["least"]
    return int(token["least"]), int(most) if most else None


@lru_cache(maxsize=1024)
def _members(atom: str, library: Library) -> frozenset[int]:
    matches = library(f"^{atom}$")
    return frozenset(byte for byte in _ASCII if matches(chr(byte)))


def _search(whole: _Group, classes: set[frozenset[int]]) -> Shortcut:
    """A state is the set of all that may be left to match. The empty rest is a match."""
    steps = iter(range(MAX_STEPS))

    @cache
    def opened(rests: frozenset[Rest], anchor: str | None) -> frozenset[Rest]:
        """With all that follows from them without reading a byte, where `anchor` holds."""
        reached, pending = set(), list(rests)
        while pending:
            if next(steps, None) is None:
                raise _Unsupported
            if (rest := pending.pop()) in reached:
                continue
            reached.add(rest)
            match rest:
                case (_Group(branches), *tail):
                    pending += [(*branch, *tail) for branch in branches]
                case (_Repeat(part, least, most), *tail):
                    fewer = _Repeat(part, max(least - 1, 0), most and most - 1)
                    pending += [tuple(tail)] * (least == 0) + [(part, fewer, *tail)] * (most != 0)
                case (str(first), *tail) if first == anchor:
                    pending.append(tuple(tail))
        return frozenset(rest for rest in reached if not rest or type(rest[0]) in (frozenset, str))

    def step(state: frozenset[Rest], byte: int) -> frozenset[Rest]:
        if () in state:
            return frozenset([()])
        moved = [rest[1:] for rest in state if isinstance(rest[0], frozenset) and byte in rest[0]]
        return opened(frozenset([(whole,), *moved]), None)  # a match may begin anywhere

    start = opened(frozenset([(whole,)]), "^")
    return _tabulate(start, classes, step, lambda state: () in opened(state, "$"))


def _tabulate(
    start: frozenset[Any],
    classes: Iterable[frozenset[int]],
    step: Callable[[frozenset[Any], int], frozenset[Any]],
    accepts: Callable[[frozenset[Any]], bool],
) -> Shortcut:
    """`step` tells bytes apart only by which of the `classes` they are in."""
    alike = [_ASCII]
    for members in classes:
        alike = [part for group in alike for part in (group & members, group - members) if part]
    states, numbers = [start], {start: 1}
    table = bytearray(256)
    for state in states:
        row = bytearray(256)
        for group in alike:
            following = step(state, min(group))
            if following not in numbers:
                if len(states) == MAX_STATES:
                    return Shortcut()
                states.append(following)
                numbers[following] = len(states)
            number = numbers[following]
            for byte in group:
                row[byte] = number
        row[255] = accepts(state)
        table += row
    return Shortcut("automaton", bytes(table))
