"""Regular expressions with RE2's syntax and meaning, matched in linear time.

The engine is Rust's `regex`, which pydantic-core carries. Its dialect is close to RE2's, but
silently gives some patterns another meaning, so each one is translated token by token.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from enforcer.errors import EnforcerError

MAX_PATTERN_CHARS = 4096
MAX_REPEAT = 1000

# Rust reads these as Unicode classes.
_ASCII_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r "}
_ASSERTIONS = {"b": r"(?-u:\b)", "B": r"(?-u:\B)", "A": r"\A", "z": r"\z"}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_REPEAT = re.compile(r"(?:[*+?]|\{([0-9]+)(?:,([0-9]*))?\})\??")
_GROUP = re.compile(r"\(\?(?:P?<\w+>|[imsU]*(?:-[imsU]+)?[:)])")
_POSIX_CLASS = re.compile(r"\[:\^?([a-z]+):\]")
_POSIX_NAMES = re.compile(
    "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit"
)
_UNICODE_CLASS = re.compile(r"\\([pP])(?:([A-Z])|\{(\^?)(\w+)\})")
_CODE_POINT = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|x\{([0-9a-fA-F]+)\}|(0[0-7]{0,2}|[1-7][0-7]{1,2}))"
)


class PatternError(EnforcerError):
    """The text is not a regular expression that RE2 would take."""


@lru_cache(maxsize=1024)
def compile_pattern(text: str) -> Callable[[str], bool]:
    """A test of whether the pattern occurs anywhere in a string."""
    if len(text) > MAX_PATTERN_CHARS:
        raise PatternError(f"a pattern may have at most {MAX_PATTERN_CHARS} characters")
    schema = core_schema.str_schema(
        pattern=_Translation(text).run(), regex_engine="rust-regex", strict=True
    )
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        reason = str(error).strip().splitlines()[-1].rpartition("rror: ")[2]
        raise PatternError(f"not a valid pattern: {reason}") from None


def _literal(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


class _Translation:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def run(self) -> str:
        parts = []
        after_repeat = False
        while self._at < len(self._text):
            repeat = self._take(_REPEAT)
            if repeat and after_repeat:
                raise self._refusal("one repetition follows another")
            after_repeat = repeat is not None
            parts.append(self._repetition(repeat) if repeat else self._atom())
        return "".join(parts)

    def _repetition(self, repeat: re.Match[str]) -> str:
        if any(count and int(count) > MAX_REPEAT for count in repeat.groups()):
            raise self._refusal(f"a repetition may count to {MAX_REPEAT} at most")
        return repeat[0]

    def _atom(self) -> str:
        if self._looking_at("(?"):
            group = self._take(_GROUP)
            if group is None:
                raise self._refusal(
                    "only the flags i, m, s and U and named groups may follow '(?'; "
                    "look-ahead and look-behind can't run in linear time"
                )
            return "(?:" if group[0].endswith(">") else group[0]
        if self._skip("["):
            return self._bracketed()
        if self._skip("\\Q"):
            quoted, end, _ = self._text[self._at :].partition("\\E")
            self._at += len(quoted) + len(end)
            return "".join(map(_literal, quoted))
        for letter, assertion in _ASSERTIONS.items():
            if self._skip("\\" + letter):
                return assertion
        for operator in "().|^$":
            if self._skip(operator):
                return operator
        return self._named_class() or _literal(self._character())

    def _bracketed(self) -> str:
        # Members are escaped, since Rust nests classes and reads &&, -- and ~~ as set operators.
        opening = "[^" if self._skip("^") else "["
        members: list[str] = []
        while not (members and self._skip("]")):
            if posix := self._take(_POSIX_CLASS):
                if not _POSIX_NAMES.fullmatch(posix[1]):
                    raise self._refusal(f"there is no class {posix[0]}")
                members.append(posix[0])
            else:
                members.append(self._named_class() or self._range())
        return f"{opening}{''.join(members)}]"

    def _range(self) -> str:
        first = _literal(self._character())
        if not self._looking_at("-]") and self._skip("-"):
            return f"{first}-{_literal(self._character())}"
        return first

    def _named_class(self) -> str | None:
        for letter, members in _ASCII_CLASSES.items():
            if self._skip("\\" + letter):
                return f"[{members}]"
            if self._skip("\\" + letter.upper()):
                return f"[^{members}]"
        if named := self._take(_UNICODE_CLASS):
            negated = (named[1] == "P") != bool(named[3])
            return f"\\{'P' if negated else 'p'}{{{named[2] or named[4]}}}"
        return None

    def _character(self) -> str:
        if code := self._take(_CODE_POINT):
            number = int(code[3], 8) if code[3] else int(code[1] or code[2], 16)
            if number > 0x10FFFF:
                raise self._refusal(f"{code[0]} is not a character")
            return chr(number)
        escaped = self._skip("\\")
        if self._at >= len(self._text):
            raise self._refusal("it ends in a backslash" if escaped else "a '[' is never closed")
        character = self._text[self._at]
        self._at += 1
        if not escaped or (character.isascii() and not character.isalnum()):
            return character
        if character in _CONTROLS:
            return _CONTROLS[character]
        if character.isdigit():
            raise self._refusal("back-references can't run in linear time")
        raise self._refusal(f"RE2 has no escape \\{character} here")

    def _looking_at(self, prefix: str) -> bool:
        return self._text.startswith(prefix, self._at)

    def _skip(self, prefix: str) -> bool:
        found = self._looking_at(prefix)
        self._at += len(prefix) * found
        return found

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self._text, self._at)
        if found:
            self._at = found.end()
        return found

    def _refusal(self, reason: str) -> PatternError:
        return PatternError(f"not a valid pattern: {reason} (near character {max(self._at, 1)})")
