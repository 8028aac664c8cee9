"""Calls of functions and operators: the choice of an overload, and the special cases."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial

from enforcer.rules.cel.comparisons import adapted, native_comparison
from enforcer.rules.cel.context import WatchedHeaders
from enforcer.rules.cel.errors import EvaluationError, RuleError
from enforcer.rules.cel.functions import ORDERINGS, OVERLOADS, ZEROS, dispatch, total
from enforcer.rules.cel.numbers import decimal_operation
from enforcer.rules.cel.terms import CONTEXT, Builder, Term, load, stored_term, subscript
from enforcer.rules.cel.times import time_zone
from enforcer.rules.cel.types import BOOL, DYN, Type, common_type
from enforcer.rules.cel.values import NULL_OPERAND, WRONG_TYPE, Kind, fail, present
from enforcer.rules.regex.patterns import PatternError, compile_pattern
from enforcer.schema.model import Logical, Primitive
from enforcer.text.spelling import suggestion

_MILLISECONDS = Primitive("long", Logical("timestamp-millis"))
_OPTIONAL_TEXT = Type(Kind.STRING, nullable=True)
_MACROS = ("has", ".all", ".exists", ".exists_one", ".map", ".filter")
_OTHER_NAMES = {"len": "size", "length": "size", "count": "size", "str": "string", "any": "exists"}


def call(build: Builder, name: str, arguments: list[Term], position: int) -> Term:
    """A method's `name` starts with a dot, and its receiver is the first argument."""
    if name in _SPECIAL:
        count, compile_call = _SPECIAL[name]
        if len(arguments) != count:
            raise _no_overload(name, arguments, position)
        return compile_call(build, position, *arguments)
    if name not in OVERLOADS:
        raise _unknown(name, position)
    if name in ORDERINGS or (len(arguments) == 2 and _has_decimal(arguments)):
        left, right = arguments
        left, right = adapted(build, left, right.type), adapted(build, right, left.type)
        if name in ORDERINGS and (native := native_comparison(build, name, left, right, position)):
            return native
        arguments = [left, right]
    if name == "decimal" and len(arguments) == 1:
        arguments = [adapted(build, arguments[0], Type(Kind.DECIMAL))]
    if name.startswith(".get") and len(arguments) == 2 and isinstance(arguments[1].value, str):
        build.apply(time_zone, arguments[1:], DYN, arguments[1].position)  # notes a bad zone
    term = _overloaded(build, name, arguments, position)
    return replace(term, exact=_exact_result(name, arguments)) if term.is_constant else term


def _overloaded(build: Builder, name: str, arguments: list[Term], position: int) -> Term:
    types = [DYN if name == "type" else argument.type for argument in arguments]
    candidates = [
        overload
        for kinds, overload in OVERLOADS[name].items()
        if len(kinds) == len(types) and all(map(Type.may_be, types, kinds))
    ]
    result = common_type(overload.result for overload in candidates)
    if result is None:
        raise _no_overload(name, arguments, position)
    if name == "+" and result.may_be(Kind.LIST):
        result = common_type(types) or DYN
    if name in ("size", ".size") and types[0].kind in (Kind.LIST, Kind.MAP):
        build.touch(arguments[0])
    else:
        arguments = [build.operand(argument) for argument in arguments]
    if any(each.kind is Kind.DYN for each in types):
        return build.apply(partial(dispatch, name), arguments, result, position)
    arguments = [_not_null(build, argument) for argument in arguments]
    return build.apply(candidates[0].run, arguments, result, position)


def _has_decimal(arguments: list[Term]) -> bool:
    return any(argument.type.kind is Kind.DECIMAL for argument in arguments)


def _exact_result(name: str, arguments: list[Term]) -> Decimal | None:
    """Keeps `19.98 + 0.01` exact, in case it goes on to meet a decimal."""
    if name in ("+", "-", "*", "/") and all(each.exact is not None for each in arguments):
        operands = [Decimal(0), *(argument.exact for argument in arguments)]
        with suppress(EvaluationError):
            return decimal_operation(name)(*operands[-2:])
    return None


def _not_null(build: Builder, term: Term) -> Term:
    if not term.type.nullable:
        return term
    return build.apply(present, [term], replace(term.type, nullable=False), term.position)


def _dyn(build: Builder, position: int, term: Term) -> Term:
    term = build.converted(term)
    return Term(term.code, DYN, position, value=term.value)


def _sum(build: Builder, position: int, numbers: Term) -> Term:
    item = numbers.type.items or (Type(Kind.INT) if numbers.type.kind is Kind.LIST else DYN)
    if not numbers.type.may_be(Kind.LIST) or not item.may_be(*ZEROS):
        raise RuleError(f"sum needs a list of numbers or durations, not {numbers.type}", position)
    result = DYN if item.kind is Kind.DYN else Type(item.kind)
    add_up = partial(total, ZEROS.get(item.kind, 0))
    return build.apply(add_up, [build.operand(numbers)], result, position)


def _matches(build: Builder, position: int, text: Term, pattern: Term) -> Term:
    if not text.type.may_be(Kind.STRING):
        raise _no_overload("matches", [text, pattern], position)
    # Compiling can take milliseconds and megabytes, which no record may cause.
    if not isinstance(pattern.value, str):
        raise RuleError("a pattern must be a constant string", pattern.position)
    try:
        search = compile_pattern(pattern.value)
    except PatternError as error:
        raise RuleError(str(error), pattern.position) from None

    def matches(value: object) -> bool:
        if not isinstance(value, str):
            fail(NULL_OPERAND if value is None else WRONG_TYPE)
        return search(value)

    return build.apply(matches, [build.operand(text)], BOOL, position)


def _context(build: Builder, index: int) -> ast.expr:
    build.uses_context = True
    return subscript(load(CONTEXT), index)


def _now(build: Builder, position: int) -> Term:
    return stored_term(_context(build, 0), _MILLISECONDS, None, position)


def _key(build: Builder, position: int) -> Term:
    key = build.weighed(Term(_context(build, 1), _OPTIONAL_TEXT, position))
    return build.apply(_as_text, [key], _OPTIONAL_TEXT, position)


def _header(build: Builder, position: int, name: Term) -> Term:
    if name.type.kind is not Kind.STRING:
        raise _no_overload("header", [name], position)
    headers = build.weighed(Term(_context(build, 2), DYN, position))
    return build.apply(_last_header, [headers, build.operand(name)], _OPTIONAL_TEXT, position)


def _as_text(encoded: bytes | None) -> str | None:
    return None if encoded is None else encoded.decode(errors="surrogateescape")


def _last_header(headers: Sequence[tuple[str, bytes | None]] | None, name: str) -> str | None:
    if type(headers) is WatchedHeaders:
        headers.asked[name] = None
    return _as_text(dict(headers or ()).get(name))


_SPECIAL: dict[str, tuple[int, Callable[..., Term]]] = {
    "dyn": (1, _dyn),
    "sum": (1, _sum),
    ".sum": (1, _sum),
    "matches": (2, _matches),
    ".matches": (2, _matches),
    "now": (0, _now),
    "key": (0, _key),
    "header": (1, _header),
}


def _unknown(name: str, position: int) -> RuleError:
    known = [each for each in (*OVERLOADS, *_SPECIAL, *_MACROS) if each[-1].isalpha()]
    bare = name.removeprefix(".")
    if bare in known:
        return RuleError(f"{bare} is a function; write {bare}(x)", position)
    if f".{bare}" in known:
        return RuleError(f"{bare} is a method; write x.{bare}(...)", position)
    if bare in _OTHER_NAMES:
        return RuleError(
            f"there is no function {bare!r}; CEL writes {_OTHER_NAMES[bare]}", position
        )
    hint = suggestion(bare, (each.removeprefix(".") for each in known))
    return RuleError(f"there is no function {bare!r}{hint}", position)


def _no_overload(name: str, arguments: list[Term], position: int) -> RuleError:
    given = " and ".join(str(argument.type) for argument in arguments) or "nothing"
    kinds = {argument.type.kind for argument in arguments}
    hint = ""
    if kinds == {Kind.INT, Kind.DOUBLE} and name in "+-*/":
        hint = "; convert one with double() or int(), or write 2.0 for 2"
    elif Kind.TIMESTAMP in kinds and kinds & {Kind.STRING, Kind.INT} and not name[-1].isalpha():
        hint = "; write timestamp('2024-05-01T00:00:00Z') or duration('1h')"
    elif name in ORDERINGS and arguments[0].type.kind is Kind.BOOL:
        hint = "; for a range, write a < x && x < b"
    return RuleError(f"can't apply {name.removeprefix('.')!r} to {given}{hint}", position)
