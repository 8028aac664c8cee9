"""A rule as a Python function.

The function uses Python's `and` and `or`, which agree with CEL unless an operand fails: in CEL,
`error || true` is true. So on any exception a second, slower function gives the answer.
"""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import call
from typing import Any, TypeAlias

from enforcer.engine.hooks import Shape
from enforcer.rules.cel.compiler import Compiler
from enforcer.rules.cel.errors import BudgetExceeded, EvaluationError, RuleError
from enforcer.rules.cel.syntax import parse
from enforcer.rules.cel.terms import BUDGET, CONTEXT, Builder, Path, load, parameters
from enforcer.rules.cel.values import NULL_OPERAND, Budget, settle
from enforcer.schema.debezium import holds_placeholder
from enforcer.schema.model import Schema
from enforcer.schema.spelled import unspelled

Context: TypeAlias = tuple[int, bytes | None, Sequence[tuple[str, bytes | None]] | None]
"""The record's time in milliseconds, its key and its headers."""


class CompiledRule:
    """Checked when it is made. The rest is worked out on first use, as `lint` needs none of it."""

    def __init__(self, compiler: Compiler, code: ast.expr) -> None:
        build = compiler.build
        # CEL leaves a failing constant to run time. In a rule about a record, it is a typo.
        if build.faults and (compiler.inputs or build.uses_context):
            raise build.faults[0]
        self.inputs = tuple(compiler.inputs)  # top-level fields; "" is a value that is no record
        self.uses_context = build.uses_context  # if not, the context may be None
        self._build, self._code = build, code
        self._names = [*compiler.inputs.values(), CONTEXT]

    @cached_property
    def evaluate(self) -> Callable[..., Any]:
        """Takes `(*values of inputs, context)`, with values in the form `stored` describes."""
        build, names, code = self._build, self._names, self._code
        recover = build.call(_Recovery(build, names, code), load("error"), *map(load, names))
        handler = ast.ExceptHandler(build.bind(Exception), "error", [ast.Return(recover)])
        return _function(build, names, ast.Try([ast.Return(code)], [handler], [], []))

    @cached_property
    def shapes(self) -> list[Shape]:
        """The parts of each input that `evaluate` looks at."""
        return [_shape(self._build.read_whole, (name,) if name else ()) for name in self.inputs]

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The same, as contract paths."""
        return _reads(self._build.read_whole)


def compile_rule(text: str, schema: Schema) -> CompiledRule:
    """Raises RuleError. The rule gives True or False, or raises EvaluationError."""
    try:
        return _condition(text, schema)
    except RuleError as error:
        # The rule may treat a time as the text that spells it, or a decimal as its record.
        if (plain := unspelled(schema)) is not schema:
            with suppress(RuleError):
                return _condition(text, plain)
        raise error from None


def _condition(text: str, schema: Schema) -> CompiledRule:
    compiler = Compiler(schema)
    return CompiledRule(compiler, compiler.build.condition(compiler.term(parse(text)), "a rule"))


def _function(build: Builder, names: list[str], statement: ast.stmt) -> Callable[..., Any]:
    body = [statement]
    if build.uses_budget:
        body.insert(0, ast.Assign([ast.Name(BUDGET, ast.Store())], build.call(Budget)))
    definition = ast.FunctionDef("evaluate", parameters(*names), body, [])
    module = ast.fix_missing_locations(ast.Module([definition], []))
    exec(compile(module, "<rule>", "exec"), build.namespace)
    function: Callable[..., Any] = build.namespace.pop("evaluate")
    return function


@dataclass
class _Recovery(ast.NodeTransformer):
    build: Builder
    names: list[str]
    code: ast.expr

    def __call__(self, error: Exception, *arguments: Any) -> Any:
        if isinstance(error, BudgetExceeded):
            raise error
        try:
            return self._careful(*arguments)
        except TypeError:
            # The checker leaves no other way to one.
            raise EvaluationError(NULL_OPERAND) from None
        except (AttributeError, ArithmeticError, ValueError):
            # In place of an embedded record, Debezium's placeholder is not of the type expected.
            if not holds_placeholder(arguments):
                raise
            raise EvaluationError("Debezium left a value out") from None
        except RecursionError:
            raise EvaluationError("a value is nested too deeply") from None

    @cached_property
    def _careful(self) -> Callable[..., Any]:
        return _function(self.build, self.names, ast.Return(self.visit(self.code)))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        sides: list[ast.expr] = [ast.Lambda(parameters(), self.visit(s)) for s in node.values]
        decisive = ast.Constant(isinstance(node.op, ast.Or))
        return self.build.call(settle, decisive, ast.List(sides, ast.Load()), self.build.bind(call))


def _shape(read_whole: dict[Path, bool], above: Path) -> Shape:
    """A shape without parts gives only presence, a length and a map's keys."""
    if read_whole.get(above):
        return Shape(tagged=True)
    depth = len(above)
    steps = [path[depth] for path in read_whole if path[:depth] == above and len(path) > depth]
    parts = {step: _shape(read_whole, (*above, step)) for step in dict.fromkeys(steps)}
    return Shape(parts, tagged=True)


def _reads(read_whole: dict[Path, bool]) -> tuple[str, ...]:
    passed_through = {path[:length] for path in read_whole for length in range(len(path))}
    return tuple(
        ".".join(path) for path, whole in read_whole.items() if whole or path not in passed_through
    )
