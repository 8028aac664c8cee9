"""Equality, ordering and `in`: checked, and compiled to Python's own operators where they agree."""

import ast
from fractions import Fraction

from enforcer.rules.cel.errors import RuleError
from enforcer.rules.cel.numbers import MAX_DECIMAL_DIGITS
from enforcer.rules.cel.stored import unit_of
from enforcer.rules.cel.terms import Builder, Term
from enforcer.rules.cel.types import BOOL, Type, common_type, comparable
from enforcer.rules.cel.values import Kind, contains, equal, kind_of
from enforcer.text.spelling import suggestion

MAX_LISTED_SYMBOLS = 12

_OPERATORS: dict[str, type[ast.cmpop]] = {
    "==": ast.Eq,
    "!=": ast.NotEq,
    "<": ast.Lt,
    "<=": ast.LtE,
    ">": ast.Gt,
    ">=": ast.GtE,
}
# Within each of these, Python compares as CEL does.
_NATIVE = (
    {Kind.INT, Kind.UINT, Kind.DECIMAL},
    {Kind.DOUBLE},
    {Kind.BOOL},
    {Kind.STRING},
    {Kind.BYTES},
    {Kind.TIMESTAMP},
    {Kind.DURATION},
)


def equality(build: Builder, sign: str, left: Term, right: Term, position: int) -> Term:
    check_comparable(left.type, right, position)
    check_comparable(right.type, left, position)
    for term, other in ((left, right), (right, left)):
        if other.value is None:
            build.touch(term)
            return null_test(term.code, sign == "==", position)
    left, right = adapted(build, left, right.type), adapted(build, right, left.type)
    if native := native_comparison(build, sign, left, right, position):
        return native
    same = build.apply(equal, [build.operand(left), build.operand(right)], BOOL, position)
    return same if sign == "==" else Term(ast.UnaryOp(ast.Not(), same.code), BOOL, position)


def null_test(code: ast.expr, is_null: bool, position: int) -> Term:
    if isinstance(code, ast.Constant):
        return Term(ast.Constant((code.value is None) == is_null), BOOL, position)
    test = ast.Is() if is_null else ast.IsNot()
    return Term(ast.Compare(code, [test], [ast.Constant(None)]), BOOL, position)


def native_comparison(
    build: Builder, sign: str, left: Term, right: Term, position: int
) -> Term | None:
    """Ordering a null raises TypeError here, which the rule reports as a null operand."""
    if not any({left.type.kind, right.type.kind} <= family for family in _NATIVE):
        return None
    first, second = _in_unit_of(left, right), _in_unit_of(right, left)
    if first and second:
        build.touch(left, whole=True)
        build.touch(right, whole=True)
    else:
        # A comparison ends with its shorter side, and constants are short.
        prepare = build.converted if left.is_constant or right.is_constant else build.operand
        first, second = prepare(left).code, prepare(right).code
    return Term(ast.Compare(first, [_OPERATORS[sign]()], [second]), BOOL, position)


def _in_unit_of(term: Term, other: Term) -> ast.expr | None:
    """Code for a stored decimal or time, or a constant, that compares without conversion."""
    unit = unit_of(other.stored) if other.stored else None
    if term.is_constant and unit:
        count = Fraction(term.value) / unit
        return ast.Constant(count.numerator) if count.denominator == 1 else None
    own = unit_of(term.stored) if term.stored else None
    return term.code if own and (own == unit or other.is_constant) else None


def membership(build: Builder, wanted: Term, container: Term, position: int) -> Term:
    if not container.type.may_be(Kind.LIST, Kind.MAP):
        hint = (
            "; for part of a string, use contains()" if container.type.may_be(Kind.STRING) else ""
        )
        raise RuleError(f"'in' needs a list or a map, not {container.type}{hint}", position)
    is_map = container.type.kind is Kind.MAP
    members = container.type.keys if is_map else container.type.items
    # CEL lets anything be sought in a literal of mixed types.
    if members is not None and not (container.parts and members.kind is Kind.DYN):
        check_comparable(members, wanted, position)
    check_symbols(wanted.type, container.parts)
    if container.is_constant and container.parts:
        parts = [adapted(build, part, wanted.type).value for part in container.parts]
        if any({wanted.type.kind, *map(kind_of, parts)} <= family for family in _NATIVE):
            return _native_in(build.converted(wanted), build.bind(frozenset(parts)), position)
        container = build.constant(parts, container.position, container.type)
    if is_map and container.stored and wanted.type.kind is Kind.STRING:
        build.touch(container)
        return _native_in(build.operand(wanted), container.code, position)
    return build.apply(contains, [build.operand(container), build.operand(wanted)], BOOL, position)


def _native_in(wanted: Term, container: ast.expr, position: int) -> Term:
    return Term(ast.Compare(wanted.code, [ast.In()], [container]), BOOL, position)


def adapted(build: Builder, term: Term, other: Type) -> Term:
    """A number literal in the type of what it meets: exact beside a decimal."""
    exact = term.exact
    if (
        other.kind is Kind.DECIMAL
        and exact is not None
        and abs(exact.adjusted()) < MAX_DECIMAL_DIGITS
    ):
        return build.constant(exact, term.position)
    if other.kind is Kind.DOUBLE and type(term.value) is int and term.type.kind is Kind.INT:
        return build.constant(float(term.value), term.position)
    return term


def check_symbols(expected: Type, literals: tuple[Term, ...]) -> None:
    """A list may mix types, but a string in it that an enum is compared with must be a symbol."""
    for literal in literals:
        if isinstance(literal.value, str) and expected.may_be(Kind.STRING):
            check_comparable(expected, literal, literal.position)


def check_comparable(expected: Type, term: Term, position: int) -> None:
    if not comparable(expected, term.type):
        raise RuleError(f"can't compare {expected} with {term.type}", position)
    text = common_type(option for option in expected.alternatives if option.kind is Kind.STRING)
    enum = text.enum if text else None
    if enum and isinstance(term.value, str) and term.value not in enum.symbols:
        few = len(enum.symbols) <= MAX_LISTED_SYMBOLS
        hint = (
            f"; it has {', '.join(enum.symbols)}" if few else suggestion(term.value, enum.symbols)
        )
        raise RuleError(f"enum {enum.name} has no symbol {term.value!r}{hint}", term.position)
    if inner := expected.keys or expected.items:
        check_symbols(inner, term.parts)
