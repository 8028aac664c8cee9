"""The field constraints that a CEL rule amounts to, where it is simple enough to tell.

`total >= 0 && size(lines) > 0` gives two. Anything else gives none, and so proves nothing.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from enforcer.gate.possible import Constraint
from enforcer.rules.cel.literals import number_of, text_of
from enforcer.rules.cel.syntax import SyntaxNode, parse

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_BOUNDS = {">=": "min", ">": "greater_than", "<=": "max", "<": "less_than"}
_LENGTHS = {
    ">=": [("min_length", 0)],
    ">": [("min_length", 1)],
    "<=": [("max_length", 0)],
    "<": [("max_length", -1)],
    "==": [("min_length", 0), ("max_length", 0)],
}


def rule_facts(check: str) -> list[tuple[str, Constraint]]:
    """Paths as the rule spells them, so perhaps with `message.` in front."""
    return list(_facts(parse(check)))


def _facts(node: SyntaxNode) -> Iterator[tuple[str, Constraint]]:
    if (node.kind, node.text) == ("logic", "&&"):
        for child in node.children:
            yield from _facts(child)
    elif (node.kind, node.text) == ("logic", "||") and len(node.children) == 2:
        # `x == null || x > 0` is what a constraint says: it passes on null.
        guard, rest = node.children
        if guard.text == "==" and _is_null(guard.children[-1]):
            guarded = _path(guard.children[0])
            yield from (f for f in _facts(rest) if f[0] == guarded and f[1][0] != "required")
    elif node.kind == "operator" and len(node.children) == 2:
        left, right = node.children
        yield from _comparison(left, node.text, right)
        if node.text in _MIRRORED:
            yield from _comparison(right, _MIRRORED[node.text], left)


def _comparison(
    subject: SyntaxNode, operator: str, other: SyntaxNode
) -> Iterator[tuple[str, Constraint]]:
    value = _literal(other)
    if path := _path(subject):
        if operator == "!=" and _is_null(other):
            yield path, ("required", True)
        elif operator == "in" and other.kind == "list":
            if None not in (values := [_literal(item) for item in other.children]):
                yield path, ("in", values)
        elif operator in ("==", "!=") and value is not None:
            yield path, ("in" if operator == "==" else "not_in", [value])
        elif operator in _BOUNDS and isinstance(value, int | Decimal):
            yield path, (_BOUNDS[operator], value)
    elif subject.kind in ("call", "method") and subject.text == "size":
        path = _path(subject.children[0])
        if path and isinstance(value, int):
            yield from ((path, (key, value + shift)) for key, shift in _LENGTHS.get(operator, ()))


def _is_null(node: SyntaxNode) -> bool:
    return (node.kind, node.text) == ("name", "null")


def _path(node: SyntaxNode) -> str | None:
    if node.kind == "select":
        parent = _path(node.children[0])
        return parent and f"{parent}.{node.text}"
    return node.text if node.kind == "name" and node.text not in ("null", "true", "false") else None


def _literal(node: SyntaxNode) -> Any:
    if node.kind == "number":
        number = number_of(node)
        return number if isinstance(number, int) else Decimal(node.text)
    text = text_of(node) if node.kind == "text" else None
    return text if isinstance(text, str) else None
