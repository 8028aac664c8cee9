"""Small deterministic automata, which the scanner runs in place of a call into Python.

An automaton only ever vouches for a text: it knows ASCII alone, and whatever it doesn't accept
goes to the pattern engine. So a pattern that is too rich or too large simply gets none.

The table has a row of 256 next states for each state. State 0 is dead and state 1 the start.
Cell 255, a byte that UTF-8 never uses, is 1 where the state accepts.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import TypeVar

from enforcer.rules.regex.patterns import PatternError, compile_pattern

MAX_STATES = 255
MAX_POSITIONS = 2_000
MAX_NESTING = 20
MAX_CHOICES = 1_000

State = TypeVar("State", bound=Hashable)

_ASCII = frozenset(range(128))
_ESCAPE = r"\\(?:[dDsSwWtnr]|[!-/:-@\[-`{-~])"
_ATOM = re.compile(
    rf"\[\^?(?:{_ESCAPE}|[^\\\[\]^])(?:{_ESCAPE}|[^\\\[\]])*\]|{_ESCAPE}|[^\\\[\]{{}}()*+?|^$]"
)
_REPEAT = re.compile(r"(?:([*+?])|\{(0|[1-9][0-9]{0,2})(?:(,)(0|[1-9][0-9]{0,2})?)?\})\??")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class _Unsupported(Exception):
    pass


@lru_cache(maxsize=256)
def pattern_automaton(pattern: str) -> bytes | None:
    """Accepts the ASCII texts in which the pattern, a valid one, occurs."""
    try:
        return _Positions(pattern).tabulate()
    except (_Unsupported, PatternError):
        return None


def choices_automaton(choices: Iterable[str], *, negated: bool = False) -> bytes | None:
    """Accepts the ASCII texts that are among the choices; if `negated`, those that aren't."""
    words = frozenset(choice.encode() for choice in choices if choice.isascii())
    if len(words) > MAX_CHOICES:
        return None

    def step(rests: frozenset[bytes], byte: int) -> frozenset[bytes]:
        return frozenset(rest[1:] for rest in rests if rest and rest[0] == byte)

    used = {byte for word in words for byte in word}
    groups = [[byte] for byte in used] + [sorted(_ASCII - used)]
    return _tabulate(words, groups, step, lambda rests: (b"" in rests) != negated)


def _tabulate(
    start: State,
    groups: list[list[int]],
    step: Callable[[State, int], State],
    accepts: Callable[[State], bool],
) -> bytes | None:
    """`groups` holds the bytes that no state tells apart."""
    states, numbers = [start], {start: 1}
    table = bytearray(256)
    for state in states:
        row = bytearray(256)
        for group in filter(None, groups):
            following = step(state, group[0])
            if following not in numbers:
                if len(states) == MAX_STATES:
                    return None
                states.append(following)
                numbers[following] = len(states)
            for byte in group:
                row[byte] = numbers[following]
        row[255] = accepts(state)
        table += row
    return bytes(table)


@lru_cache(maxsize=1024)
def _members(atom: str) -> frozenset[int]:
    # Asking the engine leaves no second opinion on what a class or an escape means.
    matches = compile_pattern(f"^{atom}$")
    return frozenset(byte for byte in _ASCII if matches(chr(byte)))


class _Positions:
    """Thompson's construction. An edge takes a set of bytes, "^", "$" or, as None, nothing."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0
        self._edges: list[list[tuple[frozenset[int] | str | None, int]]] = [[]]
        self._final = self._alternatives(0, 0)
        if self._at < len(pattern):
            raise _Unsupported

    def tabulate(self) -> bytes | None:
        classes = {on for edges in self._edges for on, _ in edges if isinstance(on, frozenset)}
        groups: dict[tuple[bool, ...], list[int]] = {}
        for byte in _ASCII:
            groups.setdefault(tuple(byte in members for members in classes), []).append(byte)
        matched = frozenset({self._final})

        def step(state: frozenset[int], byte: int) -> frozenset[int]:
            if self._final in state:
                return matched
            moved = [
                target
                for position in state
                for on, target in self._edges[position]
                if isinstance(on, frozenset) and byte in on
            ]
            return self._closure([0, *moved], None)  # a match may begin anywhere

        return _tabulate(
            self._closure([0], "^"),
            list(groups.values()),
            step,
            lambda state: self._final in self._closure(state, "$"),
        )

    def _closure(self, positions: Iterable[int], anchor: str | None) -> frozenset[int]:
        reached = set(positions)
        pending = list(reached)
        while pending:
            for on, target in self._edges[pending.pop()]:
                if (on is None or on == anchor) and target not in reached:
                    reached.add(target)
                    pending.append(target)
        return frozenset(reached)

    def _after(self, position: int, on: frozenset[int] | str | None = None) -> int:
        if len(self._edges) == MAX_POSITIONS:
            raise _Unsupported
        self._edges.append([])
        self._edges[position].append((on, len(self._edges) - 1))
        return len(self._edges) - 1

    def _alternatives(self, start: int, depth: int) -> int:
        ends = [self._sequence(start, depth)]
        while self._skip("|"):
            ends.append(self._sequence(start, depth))
        end = self._after(ends[0])
        for other in ends[1:]:
            self._edges[other].append((None, end))
        return end

    def _sequence(self, position: int, depth: int) -> int:
        while self._at < len(self._pattern) and self._pattern[self._at] not in "|)":
            position = self._repetition(position, depth)
        return position

    def _repetition(self, start: int, depth: int) -> int:
        """Each copy of a repeated part is made by reading that part of the pattern again."""
        part_at = self._at
        entry = self._after(start)
        end = self._part(entry, depth)
        repeat = _REPEAT.match(self._pattern, self._at)
        if repeat is None:
            return end
        sign, low, comma, high = repeat.groups()
        least, most = _COUNTS.get(sign) or (int(low), int(high or low))
        if comma and not high:
            most = None
        if most == 0:
            raise _Unsupported
        exits = [] if least else [start]
        for done in range(1, most or max(least, 1)):
            exits += [end] * (done >= least)
            self._at = part_at
            entry = self._after(end)
            end = self._part(entry, depth)
        if most is None:
            self._edges[end].append((None, entry))
        self._at = repeat.end()
        out = self._after(end)
        for position in exits:
            self._edges[position].append((None, out))
        return out

    def _part(self, start: int, depth: int) -> int:
        if self._skip("(?:") or self._skip("("):
            if depth == MAX_NESTING:
                raise _Unsupported
            end = self._alternatives(start, depth + 1)
            if not self._skip(")"):
                raise _Unsupported
            return end
        for anchor in "^$":
            if self._skip(anchor):
                return self._after(start, anchor)
        atom = _ATOM.match(self._pattern, self._at)
        if atom is None:
            raise _Unsupported
        self._at = atom.end()
        return self._after(start, _members(atom[0]))

    def _skip(self, prefix: str) -> bool:
        found = self._pattern.startswith(prefix, self._at)
        self._at += len(prefix) * found
        return found
