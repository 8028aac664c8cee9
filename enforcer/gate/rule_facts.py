"""The field constraints that a CEL rule amounts to, where it is simple enough to tell.

`total >= 0 && size(lines) > 0` gives two. Anything else gives none, and so proves nothing.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from enforcer.gate.possible import Constraint
from enforcer.rules.cel.literals import number_of, text_of
from enforcer.rules.cel.syntax import SyntaxNode, parse

_REQUIRED: Constraint = ("required", True)
_NOT_NULL: Constraint = ("not_null", True)  # never leaves this module
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_BOUNDS = {">=": "min", ">": "greater_than", "<=": "max", "<": "less_than"}
_LENGTHS = {
    ">=": [("min_length", 0)],
    ">": [("min_length", 1)],
    "<=": [("max_length", 0)],
    "<": [("max_length", -1)],
    "==": [("min_length", 0), ("max_length", 0)],
}


def rule_facts(check: str, *, zero_is_unset: bool = False) -> list[tuple[str, Constraint]]:
    """Paths as the rule spells them, so perhaps with `message.` in front.

    `zero_is_unset` asks about a field that is never null, of which `x != null` says nothing.
    """
    facts = [one for one in _facts(parse(check)) if not (zero_is_unset and one[1] == _NOT_NULL)]
    return [(path, _REQUIRED if fact == _NOT_NULL else fact) for path, fact in facts]


def _facts(node: SyntaxNode) -> Iterator[tuple[str, Constraint]]:
    if (node.kind, node.text) == ("logic", "&&"):
        for child in node.children:
            yield from _facts(child)
    elif (node.kind, node.text) == ("logic", "||") and len(node.children) == 2:
        # `x == null || x > 0` is what a constraint says: it passes on null.
        guard, rest = node.children
        if guard.text == "==" and _is_null(guard.children[-1]):
            guarded = _path(guard.children[0])
            facts = (one for one in _facts(rest) if one[1] not in (_REQUIRED, _NOT_NULL))
            yield from (one for one in facts if one[0] == guarded)
    elif (node.kind, node.text) == ("call", "has") and (path := _path(node.children[0])):
        yield path, _REQUIRED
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
            yield path, _NOT_NULL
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
