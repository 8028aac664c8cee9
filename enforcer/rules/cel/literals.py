"""The values of number, string and bytes literals."""

import math
import re

from enforcer.rules.cel.errors import RuleError
from enforcer.rules.cel.syntax import SyntaxNode
from enforcer.rules.cel.values import INT_MAX, INT_MIN, UINT_MAX, UInt

_MAX_NUMBER_CHARS = 200
_PIECE = re.compile(
    r"""\\(?:(?P<octal>[0-3][0-7]{2})|[xX](?P<hex>[0-9a-fA-F]{2})
    |(?P<unicode>u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(?P<other>.))|[^\\]+""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))


def number_of(node: SyntaxNode) -> int | float:
    text = node.text.lower()
    if len(text) > _MAX_NUMBER_CHARS:
        raise RuleError("this number is too long", node.position)
    if "x" not in text and ("." in text or "e" in text):
        if math.isinf(float(text)) or len(text.partition("e")[2]) > 5:
            raise RuleError(f"{node.text} is out of range for a double", node.position)
        return float(text)
    number = int(text.removesuffix("u"), 16 if "x" in text else 10)
    if text.endswith("u"):
        if not 0 <= number <= UINT_MAX:
            raise RuleError(f"{node.text} is out of range for a uint", node.position)
        return UInt(number)
    if not INT_MIN <= number <= INT_MAX:
        raise RuleError(f"{node.text} is out of range for an int", node.position)
    return number


def text_of(node: SyntaxNode) -> str | bytes:
    quoted = node.text.lstrip("bBrR")
    prefix = node.text[: -len(quoted)].lower()
    quotes = 3 if quoted.startswith(quoted[0] * 3) else 1
    body = quoted[quotes:-quotes]
    start = node.position + len(prefix) + quotes
    try:
        if "r" in prefix:
            encoded = body.encode()
        else:
            encoded = b"".join(_unescape(p, "b" in prefix, start) for p in _PIECE.finditer(body))
    except ValueError:
        raise RuleError("this string holds an invalid code point", node.position) from None
    return encoded if "b" in prefix else encoded.decode()


def _unescape(piece: re.Match[str], in_bytes: bool, start: int) -> bytes:
    if piece.lastgroup is None:
        return piece[0].encode()
    if piece["other"] in _ESCAPES:
        return _ESCAPES[piece["other"]].encode()
    if piece["other"] or (piece["unicode"] and in_bytes):
        raise RuleError(
            f"{piece[0]} is no escape here; double the backslash, or write a raw string: r'...'",
            start + piece.start(),
        )
    code = int(piece["octal"], 8) if piece["octal"] else int(piece[0][2:], 16)
    return bytes([code]) if in_bytes else chr(min(code, 0x110000)).encode()
