"""CEL's grammar, for Lark's LALR parser, and the tree that it yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

from enforcer.rules.cel.errors import RuleError

if TYPE_CHECKING:
    from lark import Lark

MAX_RULE_CHARS = 16_384
MAX_DEPTH = 64

_GRAMMAR = r"""
?rule: start | GUARD start -> unguarded | start GUARD start -> guarded
?start: either | either QUESTION either ":" start -> conditional
?either: both | both ("||" both)+
?both: relation | relation ("&&" relation)+
?relation: sum | relation (COMPARE | IN) sum -> operator
?sum: product | sum (PLUS | MINUS) product -> operator
?product: unary | product SCALE unary -> operator
?unary: member | (NOT | MINUS) unary -> prefix
?member: primary
    | member "." NAME -> select
    | member "." NAME "(" items ")" -> method
    | member LSQB start "]" -> index
?primary: "(" start ")"
    | NAME -> name
    | NAME "(" items ")" -> call
    | LSQB items "]" -> list
    | LBRACE entries "}" -> map
    | NUMBER -> number
    | TEXT -> text
items: (start ("," start)* ","?)?
entries: (start ":" start ("," start ":" start)* ","?)?

QUESTION: "?"
GUARD: ";"
COMPARE.2: /[<>]=?|[=!]=/
IN.2: /in\b/
PLUS: "+"
MINUS: "-"
SCALE: /[*%]|\/(?!\/)/
NOT: "!"
LSQB: "["
LBRACE: "{"
NAME: /[_a-zA-Z][_a-zA-Z0-9]*/
NUMBER.2: /0x[0-9a-f]+u?|[0-9]*\.[0-9]+(e[+-]?[0-9]+)?|[0-9]+(e[+-]?[0-9]+|u)?/i
TEXT.3: /b?r(\"{3}.*?\"{3}|'{3}.*?'{3}|"[^"\n\r]*"|'[^'\n\r]*')/is
    | /b?(\"{3}(\\.|[^\\])*?\"{3}|'{3}(\\.|[^\\])*?'{3})/is
    | /b?(?!\"{3}|'{3})("(\\.|[^"\\\n\r])*"|'(\\.|[^'\\\n\r])*')/i
%ignore /[ \t\n\f\r]+|\/\/[^\n]*/
"""

_SPELLINGS = {
    "=": "==",
    "&": "&&",
    "|": "||",
    "and": "&&",
    "or": "||",
    "not": "!(...)",
    "is": "==",
    **dict.fromkeys(("ms", "s", "m", "h", "d"), "a length of time like duration('5m')"),
    **dict.fromkeys("\u201c\u201d\u2018\u2019", "straight quotes"),
}


@dataclass
class SyntaxNode:
    """`kind` is the grammar's name for it; `text` is its name, operator or literal as written."""

    kind: str
    text: str
    position: int
    children: tuple[SyntaxNode, ...] = ()
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max((child.depth for child in self.children), default=0)
        if self.depth > MAX_DEPTH:
            raise RuleError(f"a rule may nest {MAX_DEPTH} levels deep at most", self.position)


@lru_cache(maxsize=1024)
def parse(text: str) -> SyntaxNode:
    from lark import UnexpectedInput

    if len(text) > MAX_RULE_CHARS:
        raise RuleError(f"a rule may have {MAX_RULE_CHARS} characters at most", MAX_RULE_CHARS)
    try:
        tree: Any = _parser().parse(text)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        if token is not None and token.type == "$END":
            reason = "the rule ends too early" if text.strip() else "the rule is empty"
            raise RuleError(reason, len(text.rstrip())) from None
        position = error.pos_in_stream or 0
        raise RuleError(_unexpected(str(token or text[position])), position) from None
    assert isinstance(tree, SyntaxNode)
    return tree


def _unexpected(found: str) -> str:
    if found in ("'", '"'):
        return "this string is never closed"
    spelling = _SPELLINGS.get(found.lower())
    return f"unexpected {found[:40]!r}" + (f"; CEL writes {spelling}" if spelling else "")


@cache
def _parser() -> Lark:
    # Imported and built on first use: commands that meet no rule don't pay for it.
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", start="rule", transformer=_Builder())


def _node(kind: str, parts: Any) -> SyntaxNode:
    """For a production with one token, which is the node's text. The rest are its children."""
    flat = [one for part in parts for one in (part if isinstance(part, list) else [part])]
    [token] = (one for one in flat if not isinstance(one, SyntaxNode))
    children = tuple(one for one in flat if one is not token)
    return SyntaxNode(kind, str(token), token.start_pos or 0, children)


class _Builder:
    """Lark calls the attribute named after each production with that production's parts."""

    def __init__(self) -> None:
        compound = ("conditional", "operator", "select", "method", "index", "call", "list", "map")
        for kind in ("name", "number", "text", *compound):
            setattr(self, kind, partial(_node, kind))

    def guarded(self, parts: Any) -> SyntaxNode:
        """Confluent's `guard ; check`, which passes a record that the guard is false of."""
        return _node("conditional", [*parts, SyntaxNode("name", "true", parts[1].start_pos)])

    def unguarded(self, parts: Any) -> Any:
        return parts[1]

    def either(self, parts: Any) -> SyntaxNode:
        return SyntaxNode("logic", "||", parts[0].position, tuple(parts))

    def both(self, parts: Any) -> SyntaxNode:
        return SyntaxNode("logic", "&&", parts[0].position, tuple(parts))

    def prefix(self, parts: Any) -> SyntaxNode:
        sign, operand = parts
        if sign == "-" and operand.kind == "number" and not operand.text.startswith("-"):
            # The smallest int has no positive twin to negate.
            return SyntaxNode("number", f"-{operand.text}", sign.start_pos)
        return _node("operator", parts)

    def items(self, parts: Any) -> Any:
        return parts

    entries = items
