"""Checked expressions, and the builder of their Python syntax trees.

A rule's text reaches the tree only as the value of a constant: every name in it is ours.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeAlias

from enforcer.rules.cel.errors import EvaluationError, RuleError
from enforcer.rules.cel.stored import converter, type_of
from enforcer.rules.cel.times import within_range
from enforcer.rules.cel.types import BOOL, Type
from enforcer.rules.cel.values import CHARS_PER_STEP, Kind, fail, kind_of, truth
from enforcer.schema.model import Field, Schema

Path: TypeAlias = tuple[str, ...]

BUDGET = "budget"
CONTEXT = "context"
VARIES: Any = object()


@dataclass(frozen=True)
class Term:
    code: ast.expr
    type: Type
    position: int
    stored: Schema | None = None  # set while the value is still in the scanner's form
    path: Path | None = None  # where in the record a stored value is
    value: Any = VARIES  # of a constant
    exact: Decimal | None = None  # a double constant as it was written
    parts: tuple["Term", ...] = ()  # the items of a list literal, or the keys of a map literal
    fields: tuple[Field, ...] = ()  # the field that it names, in each record that may hold it

    @property
    def is_constant(self) -> bool:
        return self.value is not VARIES


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def subscript(container: ast.expr, key: str | int) -> ast.expr:
    return ast.Subscript(container, ast.Constant(key), ast.Load())


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def stored_term(code: ast.expr, schema: Schema, path: Path | None, position: int) -> Term:
    return Term(code, type_of(schema), position, stored=schema, path=path)


class Builder:
    """What compiling one rule gathers: the objects its code names, and the paths that it reads."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"__builtins__": {}}
        self.read_whole: dict[Path, bool] = {}
        self.faults: list[RuleError] = []  # constants that can't be evaluated
        self.uses_context = False
        self.uses_budget = False
        self.macro_depth = 0

    def bind(self, value: object) -> ast.expr:
        if type(value) in (type(None), bool, int, float, str, bytes):
            plain: Any = value
            return ast.Constant(plain)
        name = f"bound{len(self.namespace)}"
        self.namespace[name] = value
        return load(name)

    def call(self, function: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        return ast.Call(self.bind(function), list(arguments), [])

    def constant(self, value: Any, position: int, type_: Type | None = None) -> Term:
        type_ = type_ or Type(kind_of(value), nullable=value is None)
        return Term(self.bind(value), type_, position, value=value)

    def apply(
        self, function: Callable[..., Any], arguments: list[Term], result: Type, position: int
    ) -> Term:
        """A call, made now if all its arguments are constants."""
        if not all(argument.is_constant for argument in arguments):
            code = self.call(function, *(argument.code for argument in arguments))
            return Term(code, result, position)
        try:
            value = within_range(function(*(argument.value for argument in arguments)))
        except EvaluationError as error:
            self.faults.append(RuleError(f"this always fails: {error}", position))
            return Term(self.call(fail, ast.Constant(str(error))), result, position)
        return self.constant(value, position, result)

    def touch(self, term: Term, *, whole: bool = False) -> None:
        """Notes a read of the value itself, or only of its presence, length or keys."""
        if term.path is not None:
            self.read_whole[term.path] = whole or self.read_whole.get(term.path, False)

    def converted(self, term: Term) -> Term:
        """The term with its value in CEL's form."""
        if term.stored is None:
            return term
        self.touch(term, whole=True)
        convert = converter(term.stored)
        code = self.call(convert, self.weighed(term).code) if convert else term.code
        return Term(code, term.type, term.position)

    def operand(self, term: Term) -> Term:
        """The term, ready for an operation that may go through all of it."""
        return self.weighed(self.converted(term))

    def weighed(self, term: Term) -> Term:
        """Inside a macro, work that grows with a value is paid from the budget."""
        grows = term.type.may_be(Kind.STRING, Kind.BYTES, Kind.LIST, Kind.MAP, Kind.RECORD)
        short = isinstance(term.value, str | bytes) and len(term.value) < CHARS_PER_STEP
        if not self.macro_depth or not grows or short:
            return term
        return replace(term, code=self.on_budget("weigh", term.code))

    def on_budget(self, method: str, *arguments: ast.expr) -> ast.expr:
        self.uses_budget = True
        return ast.Call(ast.Attribute(load(BUDGET), method, ast.Load()), list(arguments), [])

    def condition(self, term: Term, role: str) -> ast.expr:
        """Code that gives True or False, or raises; never merely something truthy."""
        if not term.type.may_be(Kind.BOOL):
            raise RuleError(f"{role} must be true or false, not {term.type}", term.position)
        code = self.converted(term).code
        return code if term.type == BOOL else self.call(truth, code)
