"""A contract's regular expressions. RE2 matches them, in linear time and bounded memory."""

from collections.abc import Callable
from functools import lru_cache

import re2

from enforcer.engine.automaton import pattern_shortcut
from enforcer.engine.checks import Check
from enforcer.engine.hooks import Shortcut
from enforcer.errors import EnforcerError
from enforcer.rules.regex.spellings import MAX_COUNT, TooLarge, respelled

MAX_PATTERN_CHARS = 4096
MAX_QUOTED_CHARS = 40

_OPTIONS = re2.Options()
_OPTIONS.max_mem = 8 << 20  # for each pattern: its program, and the states that it caches
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True

_TOO_LARGE = "it is too large; lower its counts, and limit a length with `max_length` or `size()`"
# By the start of RE2's own message.
_HINTS = {
    "invalid perl operator": "only the flags i, m, s and U and named groups may follow '(?'; "
    "look-ahead and look-behind can't run in linear time",
    "invalid escape sequence": r"RE2 has no back-references, and writes \Z as \z and \u00e9 as "
    r"\x{e9}",
    "invalid repetition size": f"counts go from low to high, and up to {MAX_COUNT}",
    "bad repetition operator": "one repetition follows another",
}


class PatternError(EnforcerError):
    """The text is not a regular expression that RE2 takes."""


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """A test of whether the pattern occurs anywhere in a string."""
    exact, quick = re2_search(pattern), Check(shortcut_of(pattern)).passes_text
    return lambda text: quick(text) or exact(text)


def shortcut_of(pattern: str) -> Shortcut:
    """The engine's quick test for a pattern that compiles."""
    return pattern_shortcut(pattern, re2_search)


def re2_search(pattern: str) -> Callable[[str], bool]:
    """As `compile_pattern`, but RE2 is asked about every text."""
    if len(pattern) > MAX_PATTERN_CHARS:
        raise PatternError(f"a pattern may have at most {MAX_PATTERN_CHARS} characters")
    try:
        # With bytes, the module skips working out the match's position in characters.
        search = re2.compile(respelled(pattern, _is_valid).encode(), _OPTIONS).search
    except re2.error as error:
        raise PatternError(f"not a valid pattern: {_reason(error.args[0])}") from None
    except TooLarge:
        raise PatternError(f"not a valid pattern: {_TOO_LARGE}") from None
    except UnicodeEncodeError:
        raise PatternError("not a valid pattern: it holds half of a surrogate pair") from None

    def matches(text: str) -> bool:
        try:
            return search(text.encode()) is not None
        except UnicodeEncodeError:  # half of a surrogate pair, which JSON can spell
            return False

    return matches


def _is_valid(pattern: str) -> bool:
    try:
        re2.compile(pattern.encode(), _OPTIONS)
    except re2.error:
        return False
    return True


def _reason(message: bytes) -> str:
    what, _, where = message.decode(errors="replace").partition(": ")
    if what.startswith("pattern too large"):
        return _TOO_LARGE
    quoted = where[:MAX_QUOTED_CHARS] + "..." * (len(where) > MAX_QUOTED_CHARS)
    return what + f" at `{quoted}`" * bool(where) + (f"; {_HINTS[what]}" if what in _HINTS else "")
