"""One walk over a rule's tree, which checks its types and builds its code."""

import ast
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from enforcer.rules.cel import calls, comparisons, selection
from enforcer.rules.cel.errors import RuleError
from enforcer.rules.cel.literals import number_of, text_of
from enforcer.rules.cel.syntax import SyntaxNode
from enforcer.rules.cel.terms import Builder, Term, load, parameters, stored_term
from enforcer.rules.cel.types import BOOL, DYN, Type, common_type, comparable
from enforcer.rules.cel.values import KIND_OF, Kind, map_of, settle
from enforcer.schema.model import Record, Schema

NODES_PER_STEP = 4

_KEYWORDS = {"true": True, "false": False, "null": None}
_TYPE_NAMES = {kind.value: kind for kind in KIND_OF.values()} | {
    "google.protobuf.Timestamp": Kind.TIMESTAMP,
    "google.protobuf.Duration": Kind.DURATION,
}
MACRO_ARGUMENTS = {"all": (2,), "exists": (2,), "exists_one": (2,), "filter": (2,), "map": (2, 3)}


class Compiler:
    def __init__(self, schema: Schema) -> None:
        self.build = Builder()
        self.inputs: dict[str, str] = {}  # the parameter that carries each top-level field
        self._schema = schema
        self._record = schema if isinstance(schema, Record) else None
        self._variables: dict[str, Term] = {}

    def term(self, node: SyntaxNode) -> Term:
        compile_node: Callable[[SyntaxNode], Term] = getattr(self, f"_{node.kind}")
        return compile_node(node)

    def _number(self, node: SyntaxNode) -> Term:
        term = self.build.constant(number_of(node), node.position)
        return replace(term, exact=Decimal(node.text)) if type(term.value) is float else term

    def _text(self, node: SyntaxNode) -> Term:
        return self.build.constant(text_of(node), node.position)

    def _name(self, node: SyntaxNode) -> Term:
        name, position = node.text, node.position
        if name in _KEYWORDS:
            return self.build.constant(_KEYWORDS[name], position)
        if name in self._variables:
            return replace(self._variables[name], position=position)
        if name == "message" and self._record is None:
            return self._input("", self._schema, position)
        if not self._is_field(name):
            if name in _TYPE_NAMES:
                return self.build.constant(_TYPE_NAMES[name], position)
            if name == "now":
                return calls.call(self.build, name, [], position)
            if name == "message":
                raise RuleError("name a field of the record: message.FIELD", position)
            if name.lower() in _KEYWORDS or name == "None":
                raise RuleError("CEL writes true, false and null", position)
        return self._field(name, position)

    def _is_field(self, name: str) -> bool:
        return self._record is not None and selection.field_named(self._record, name) is not None

    def _is_the_record(self, owner: SyntaxNode, member: str) -> bool:
        """`message.x` is the record's field x, unless only a field named message can be meant."""
        return (
            (owner.kind, owner.text) == ("name", "message")
            and "message" not in self._variables
            and self._record is not None
            and (self._is_field(member) or not self._is_field("message"))
        )

    def _field(self, name: str, position: int) -> Term:
        if self._record is None:
            raise RuleError("the schema is not a record, so its value is named message", position)
        schema = selection.field_named(self._record, name)
        if schema is None:
            raise selection.no_such_field([self._record], name, position)
        fields = selection.fields_named([self._record], name)
        return replace(self._input(name, schema, position), fields=fields)

    def _input(self, name: str, schema: Schema, position: int) -> Term:
        parameter = self.inputs.setdefault(name, f"field{len(self.inputs)}")
        term = stored_term(load(parameter), schema, (name,) if name else (), position)
        self.build.touch(term)
        return term

    def _select(self, node: SyntaxNode, *, lenient: bool = False) -> Term:
        (owner,) = node.children
        if self._is_the_record(owner, node.text):
            return self._field(node.text, node.position)
        if (name := _dotted(node)) in _TYPE_NAMES and not self._is_field("google"):
            return self.build.constant(_TYPE_NAMES[name], node.position)
        term = self._select(owner, lenient=lenient) if owner.kind == "select" else self.term(owner)
        return selection.select(self.build, term, node.text, node.position, lenient=lenient)

    def _index(self, node: SyntaxNode) -> Term:
        owner, key = node.children[0], self.term(node.children[1])
        if isinstance(key.value, str) and self._is_the_record(owner, key.value):
            return self._field(key.value, key.position)
        return selection.index(self.build, self.term(owner), key, node.position)

    def _list(self, node: SyntaxNode) -> Term:
        items = [self.build.operand(self.term(child)) for child in node.children]
        type_ = Type(Kind.LIST, items=common_type(item.type for item in items))
        term = self.build.apply(lambda *values: list(values), items, type_, node.position)
        return replace(term, parts=tuple(items))

    def _map(self, node: SyntaxNode) -> Term:
        parts = [self.build.operand(self.term(child)) for child in node.children]
        for key in parts[::2]:
            if not key.type.may_be(Kind.INT, Kind.UINT, Kind.BOOL, Kind.STRING):
                raise RuleError(f"a map's key can't be {key.type}", key.position)
        keys, values = (common_type(part.type for part in parts[start::2]) for start in (0, 1))
        if keys and keys.options and keys.may_be(Kind.BOOL) and keys.may_be(Kind.INT, Kind.UINT):
            # Python would take true and 1 for the same key.
            raise RuleError("a map's keys can't mix bools and numbers", node.position)
        type_ = Type(Kind.MAP, items=values, keys=keys)
        term = self.build.apply(map_of, parts, type_, node.position)
        return replace(term, parts=tuple(parts[::2]))

    def _logic(self, node: SyntaxNode) -> Term:
        role = f"each side of {node.text}"
        sides = [self.build.condition(self.term(child), role) for child in node.children]
        operator = ast.Or() if node.text == "||" else ast.And()
        return Term(ast.BoolOp(operator, sides), BOOL, node.position)

    def _conditional(self, node: SyntaxNode) -> Term:
        test = self.build.condition(self.term(node.children[0]), f"what comes before {node.text!r}")
        first, second = (self.build.converted(self.term(child)) for child in node.children[1:])
        if node.text == ";":
            check = self.build.condition(first, "what follows ';'")
            return Term(ast.IfExp(test, check, second.code), BOOL, node.position)
        if not comparable(first.type, second.type):
            reason = f"the two results of '?' differ in type: {first.type} and {second.type}"
            raise RuleError(reason, node.position)
        for one, other in ((first, second), (second, first)):
            if one.type.enum and other.is_constant:
                comparisons.check_comparable(one.type, other, node.position)
        result = common_type([first.type, second.type]) or DYN
        return Term(ast.IfExp(test, first.code, second.code), result, node.position)

    def _operator(self, node: SyntaxNode) -> Term:
        sign, position = node.text, node.position
        operands = [self.term(child) for child in node.children]
        if sign == "!":
            negated = self.build.condition(operands[0], "what follows '!'")
            return Term(ast.UnaryOp(ast.Not(), negated), BOOL, position)
        if sign in ("==", "!="):
            return comparisons.equality(self.build, sign, operands[0], operands[1], position)
        if sign == "in":
            return comparisons.membership(self.build, operands[0], operands[1], position)
        return calls.call(self.build, sign, operands, position)

    def _call(self, node: SyntaxNode) -> Term:
        if node.text == "has":
            return self._has(node)
        return calls.call(self.build, node.text, list(map(self.term, node.children)), node.position)

    def _method(self, node: SyntaxNode) -> Term:
        if node.text in MACRO_ARGUMENTS:
            return self._macro(node)
        arguments = list(map(self.term, node.children))
        return calls.call(self.build, f".{node.text}", arguments, node.position)

    def _has(self, node: SyntaxNode) -> Term:
        if [child.kind for child in node.children] not in (["select"], ["name"]):
            raise RuleError("has takes one field; for a map, write 'key' in MAP", node.position)
        (field,) = node.children
        term = self._select(field, lenient=True) if field.kind == "select" else self._name(field)
        return selection.has(self.build, term, node.position)

    def _macro(self, node: SyntaxNode) -> Term:
        name, position, build = node.text, node.position, self.build
        receiver, *arguments = node.children
        if len(arguments) not in MACRO_ARGUMENTS[name] or arguments[0].kind != "name":
            raise RuleError(f"write {name}(x, EXPRESSION), where x names each item", position)
        variable, *bodies = arguments
        container = self.term(receiver)
        parameter = f"item{build.macro_depth}"
        container, item = selection.loop_item(build, container, load(parameter), position)
        steps = ast.Constant(1 + sum(map(_size, bodies)) // NODES_PER_STEP)
        items = build.on_budget("iterate", container.code, steps)

        outer = self._variables
        self._variables = {**outer, variable.text: item}
        build.macro_depth += 1
        terms = list(map(self.term, bodies))
        mapped = build.operand(terms.pop()) if name == "map" else None
        tests = [build.condition(term, f"the test of {name}") for term in terms]
        build.macro_depth -= 1
        self._variables = outer

        if name in ("all", "exists"):
            test = ast.Lambda(parameters(parameter), tests[0])
            code = build.call(settle, ast.Constant(name == "exists"), items, test)
            return Term(code, BOOL, position)
        loop = ast.comprehension(ast.Name(parameter, ast.Store()), items, tests, 0)
        kept = ast.ListComp((mapped or item).code, [loop])
        if name == "exists_one":
            return Term(build.call(_has_one, kept), BOOL, position)
        if name == "filter" and container.type.kind is Kind.LIST:
            type_ = replace(container.type, nullable=False)
            return Term(kept, type_, position, stored=container.stored, path=container.path)
        return Term(kept, Type(Kind.LIST, items=(mapped or item).type), position)


def _has_one(items: list[Any]) -> bool:
    return len(items) == 1


def _size(node: SyntaxNode) -> int:
    return 1 + sum(map(_size, node.children))


def _dotted(node: SyntaxNode) -> str:
    if node.kind == "select":
        return f"{_dotted(node.children[0])}.{node.text}"
    return node.text if node.kind == "name" else ""
