"""A JSON Schema's patterns, which are ECMAScript's.

The library's linear engine runs all that it can. Any other, such as one with look-around or a
back-reference, is compiled here for `engine.backtracking`. Only its structure is read here: the
library is asked which characters a class matches, so that the two engines agree on those.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

import jsonschema_rs

from enforcer.engine.backtracking import Op, Program
from enforcer.engine.faults import Unchecked
from enforcer.formats.base import SchemaError

LINEAR = jsonschema_rs.RegexOptions(size_limit=1 << 22)
MAX_INSTRUCTIONS = 20_000
MAX_GROUP_DEPTH = 50
MAX_STEPS = 100_000_000  # for one text, however long

Search: TypeAlias = Callable[[str], bool]
Code: TypeAlias = list[tuple[int, ...]]

_UNBOUNDED = 2**30
_ESCAPE = (
    r"\\(?:[pPu]\{[^}]*\}|u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}"
    r"|x[0-9a-fA-F]{2}|c[a-zA-Z]|.)"
)
_TOKEN = re.compile(
    r"(?P<look>\(\?<?[=!])|(?P<plain>\(\?:)|(?P<group>\((?:\?P?<(?P<name>[\w$]+)>)?)"
    r"|\\(?:(?P<number>[1-9][0-9]{0,5})|k<(?P<named>[\w$]+)>)|(?P<anchor>[$^]|\\[bB])"
    r"|(?P<repeat>[*+?]|\{(?P<least>[0-9]{1,9})(?P<most>,[0-9]{0,9})?\})(?P<lazy>\?)?"
    rf"|(?P<set>\[(?:\\.|[^\\\]])*+\]|{_ESCAPE}|\.)|.",
    re.DOTALL,
)
_MEMBER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_CLASS_ESCAPE = re.compile(r"\\[dDsSwWpP]")
_COUNTS = {"*": (0, _UNBOUNDED), "+": (1, _UNBOUNDED), "?": (0, 1)}
_ANCHORS = {"^": (Op.START,), "$": (Op.END,), r"\b": (Op.BOUNDARY, 1), r"\B": (Op.BOUNDARY, 0)}


class _Invalid(Exception):
    pass


@lru_cache(maxsize=256)
def linear_search(pattern: str) -> Search:
    """The library's own test, whose dialect differs from RE2's. Raises `SchemaError`."""
    try:
        return jsonschema_rs.Draft7Validator({"pattern": pattern}, pattern_options=LINEAR).is_valid
    except ValueError:
        raise SchemaError(f"the linear engine can't run {pattern[:200]}") from None


@lru_cache(maxsize=256)
def backtracking_search(pattern: str) -> Search | None:
    """None if the linear engine runs it. Raises `SchemaError`, and the search `Unchecked`."""
    with suppress(SchemaError):
        linear_search(pattern)
        return None
    try:
        program = _Compiler(pattern).program()
    except _Invalid as why:
        raise SchemaError(f"the pattern {pattern[:200]} {why}") from None
    # As for a linear engine, the time allowed grows with the text times the pattern.
    steps_per_character = 256 + min(len(pattern), 2_000)

    def search(text: str) -> bool:
        found = program.search(text, min((len(text) + 16) * steps_per_character, MAX_STEPS))
        if found is None:
            way = "Simplify the pattern in the schema, then replay the record"
            expected = f"a verdict from the pattern {pattern[:200]}"
            raise Unchecked("unchecked", expected, f"none, as it backtracks too much. {way}")
        return found

    return search


def literal(text: str) -> str:
    """A pattern for just this text."""
    return "".join(f"\\x{ord(c):02x}" if c.isascii() and not c.isalnum() else c for c in text)


class _Compiler:
    """Group n has the slots 2n and 2n + 1. Each repetition takes one of those that follow."""

    def __init__(self, pattern: str) -> None:
        if len(pattern) > MAX_INSTRUCTIONS:
            raise _Invalid("is too large")
        tokens = list(_TOKEN.finditer(pattern))
        self._pending = tokens[::-1]
        self._names = [token["name"] for token in tokens if token["group"]]
        self._captures = any(token["number"] or token["named"] for token in tokens)
        self._opened = 0  # how many groups have begun
        self._slots = 2 * len(self._names)
        self._sets: dict[str, int] = {}

    def program(self) -> Program:
        code = self._branches(1, 0)
        if self._pending:
            raise _Invalid("has a ) that closes nothing")
        return Program([*code, (Op.MATCH,)], list(map(_set_test, self._sets)), self._slots)

    def _branches(self, direction: int, depth: int) -> Code:
        if depth > MAX_GROUP_DEPTH:
            raise _Invalid(f"has more than {MAX_GROUP_DEPTH} levels of groups")
        branches, size = [Code()], 0
        while self._pending and self._pending[-1][0] != ")":
            if self._pending[-1][0] == "|":
                self._pending.pop()
                branches.append([])
                continue
            term = self._term(direction, depth)
            _check_size(size := size + len(term))
            at = len(branches[-1]) if direction > 0 else 0
            branches[-1][at:at] = term
        code, end = Code(), size + 2 * (len(branches) - 1)
        for branch in branches[:-1]:
            code += [(Op.SPLIT, 1, len(branch) + 2), *branch]
            code.append((Op.JUMP, end - len(code)))
        return code + branches[-1]

    def _term(self, direction: int, depth: int) -> Code:
        first_group = self._opened
        code = self._atom(self._pending.pop(), direction, depth)
        if not self._pending or not self._pending[-1]["repeat"]:
            return code
        token = self._pending.pop()
        least, most = _COUNTS.get(token["repeat"]) or _counts(token)
        is_one_character = len(code) == 1 and code[0][0] == Op.RUN and code[0][2:4] == (1, 1)
        if is_one_character and not token["lazy"]:
            return [(Op.RUN, code[0][1], least, most, direction)]
        if self._captures:  # each round forgets what the round before it captured
            code = [*((Op.CLEAR, slot) for slot in range(2 * first_group, 2 * self._opened)), *code]
        return self._repeated(code, least, most, is_lazy=bool(token["lazy"]))

    def _repeated(self, code: Code, least: int, most: int, *, is_lazy: bool) -> Code:
        # An optional round that takes no character fails, or `(a*)*` would never end.
        optional: Code = [(Op.SAVE, self._slots), *code, (Op.PROGRESS, self._slots)]
        self._slots += 1
        if most == _UNBOUNDED:
            optional.append((Op.JUMP, -len(optional) - 1))
        rounds = 1 if most == _UNBOUNDED else most - least
        _check_size(least * len(code) + rounds * (len(optional) + 1))
        whole = code * least
        for left in range(rounds, 0, -1):
            past = left * (len(optional) + 1)
            whole += [(Op.SPLIT, past, 1) if is_lazy else (Op.SPLIT, 1, past), *optional]
        return whole

    def _atom(self, token: re.Match[str], direction: int, depth: int) -> Code:
        if token["look"]:
            code = self._enclosed(-1 if "<" in token[0] else 1, depth)
            return [(Op.LOOK, len(code) + 2, token[0].endswith("=")), *code, (Op.MATCH,)]
        if token["plain"] or token["group"]:
            slots = [2 * self._opened, 2 * self._opened + 1][::direction]
            self._opened += bool(token["group"])
            code = self._enclosed(direction, depth)
            is_kept = token["group"] and self._captures
            return [(Op.SAVE, slots[0]), *code, (Op.SAVE, slots[1])] if is_kept else code
        if token["number"] and int(token["number"]) <= len(self._names):
            return [(Op.REPEAT, 2 * (int(token["number"]) - 1), direction)]
        if token["named"] and self._names.count(token["named"]) == 1:
            return [(Op.REPEAT, 2 * self._names.index(token["named"]), direction)]
        if token["anchor"]:
            return [_ANCHORS[token[0]]]
        if token["number"] or token["named"]:
            raise _Invalid(f"has no one group that {token[0]} refers to")
        if token["repeat"] or token[0] in ("[", "\\"):
            raise _Invalid(f"is not ECMAScript's: see {token[0]} at character {token.start() + 1}")
        return [(Op.RUN, self._sets.setdefault(token[0], len(self._sets)), 1, 1, direction)]

    def _enclosed(self, direction: int, depth: int) -> Code:
        code = self._branches(direction, depth + 1)
        if not self._pending:
            raise _Invalid("has a ( that is never closed")
        self._pending.pop()
        return code


def _check_size(instructions: int) -> None:
    if instructions > MAX_INSTRUCTIONS:
        raise _Invalid("is too large; repeat its groups fewer times")


def _counts(token: re.Match[str]) -> tuple[int, int]:
    most = token["most"][1:] if token["most"] else token["least"]
    if most and int(most) < int(token["least"]):
        raise _Invalid(f"has the counts of {token['repeat']} in the wrong order")
    return int(token["least"]), int(most) if most else _UNBOUNDED


def _set_test(written: str) -> Search:
    """Of one character, for a letter, an escape or a class."""
    if len(written) == 1 and written != ".":
        return written.__eq__
    try:
        return lru_cache(maxsize=256)(linear_search(f"^{_plainly(written)}$"))
    except SchemaError:
        raise _Invalid(f"is not ECMAScript's: see {written[:80]}") from None


def _plainly(written: str) -> str:
    r"""Respells what browsers and .NET allow and the library doesn't, such as `[\w-.]` or `\@`."""
    if not written.startswith("["):
        return written if written == "." else _member(written)
    opening = "[^" if written.startswith("[^") else "["
    members = _MEMBER.findall(written[len(opening) : -1])
    if not members:
        return r"[\s\S]" if opening == "[^" else r"[^\s\S]"
    parts = []
    while members:
        is_range = len(members) > 2 and members[1] == "-"
        taken, members = members[: 1 + 2 * is_range], members[1 + 2 * is_range :]
        if is_range and not any(map(_CLASS_ESCAPE.match, taken)):
            parts.append(f"{_member(taken[0])}-{_member(taken[2])}")
        else:
            parts += map(_member, taken)
    return f"{opening}{''.join(parts)}]"


def _member(written: str) -> str:
    if len(written) == 1 or not (written[1].isascii() and written[1].isalnum()):
        return literal(written[-1])
    if len(written) == 12 and written[6:8] == r"\u":  # a surrogate pair
        return bytes.fromhex(written.replace(r"\u", "")).decode("utf-16-be")
    return {r"\b": r"\x08", r"\0": r"\x00"}.get(written, written)
