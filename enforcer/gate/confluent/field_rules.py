"""A CEL_FIELD rule, which Confluent runs on every primitive field, as one rule for each."""

import json
from collections.abc import Iterator

from enforcer.gate.confluent.tags import full_names
from enforcer.rules.cel import CompiledRule, EvaluationError, RuleError
from enforcer.rules.cel.compiler import MACRO_ARGUMENTS, Compiler
from enforcer.rules.cel.syntax import SyntaxNode, parse
from enforcer.schema.model import Enum, Fixed, Map, Primitive, Record
from enforcer.schema.paths import Target

_NOTHING = Record("Constants")


def check_for(expr: str, target: Target, tags: list[str]) -> str | None:
    """None where the rule doesn't apply to that field. Raises `RuleError`."""
    if len(target.nodes) != 1 or not isinstance(target.nodes[0], Primitive | Enum | Fixed):
        return None
    [node] = target.nodes
    kind = node.type if isinstance(node, Primitive) else type(node).__name__
    full_name = full_names(target)[0]
    facts = {"name": target.fields[0].name, "fullName": full_name, "typeName": kind.upper()}
    constants = {name: json.dumps(fact) for name, fact in (facts | {"tags": tags}).items()}
    text = _substituted(expr.strip().removeprefix(";"), constants)
    root = parse(text)
    if root.text == ";" and root.kind == "conditional":
        guard = root.children[0]
        terms = guard.children if (guard.kind, guard.text) == ("logic", "&&") else [guard]
        known = [_constant(term) for term in terms]
        if False in known:
            return None
        before, after = text[: root.position], text[root.position + 1 :]
        text = after.strip() if all(known) else f"({before.strip()}) ? ({after.strip()}) : true"
    return _reaching(target, text)


def _reaching(target: Target, text: str) -> str:
    """Confluent passes over a field that is null, or whose holder is."""
    value, holder, opened, closed = "message", "message", "", ""
    for step in reversed(list(target.lineage())[:-1]):
        assert step.parent is not None
        if step.stars:
            item = f"item{len(closed)}"
            opened, closed = f"{opened}{value}.all({item}, ", f"{closed})"
            value = f"{value}[{item}]" if isinstance(step.parent.nodes[0], Map) else item
        else:
            holder, value = value, f"{value}.{step.fields[0].name}"
        if step.nullable:
            opened += f"{value} == null || "
    check = _substituted(text, {"value": value, "message": holder})
    return f"{opened}({check}){closed}" if opened.endswith("|| ") else opened + check + closed


def _constant(node: SyntaxNode) -> bool | None:
    """None for a term that needs the record."""
    compiler = Compiler(_NOTHING)
    try:
        rule = CompiledRule(compiler, compiler.build.condition(compiler.term(node), "a guard"))
        return None if rule.uses_context else bool(rule.evaluate(None))
    except (RuleError, EvaluationError):
        return None


def _substituted(text: str, spellings: dict[str, str]) -> str:
    for node in sorted(_free_names(parse(text), frozenset()), key=lambda one: -one.position):
        if node.text in spellings:
            end = node.position + len(node.text)
            text = text[: node.position] + spellings[node.text] + text[end:]
    return text


def _free_names(node: SyntaxNode, bound: frozenset[str]) -> Iterator[SyntaxNode]:
    children = node.children
    if node.kind == "name" and node.text not in bound:
        yield node
    if node.kind == "method" and node.text in MACRO_ARGUMENTS and len(children) > 2:
        yield from _free_names(children[0], bound)
        children, bound = children[2:], bound | {children[1].text}
    for child in children:
        yield from _free_names(child, bound)
