"""Every operator and function that takes plain values, by the kinds of its arguments.

The checker picks an overload from this table; for `dyn` arguments the same table is consulted
at run time. A method's name starts with a dot, and its receiver is its first argument.
"""

import operator
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

from enforcer.rules.cel import numbers, strings, times
from enforcer.rules.cel.numbers import as_decimal, as_int, as_uint
from enforcer.rules.cel.types import STRING, Type
from enforcer.rules.cel.values import (
    KIND_OF,
    NULL_OPERAND,
    NUMBERS,
    WRONG_TYPE,
    Duration,
    Kind,
    Timestamp,
    UInt,
    aligned,
    fail,
    kind_of,
)
from enforcer.rules.formats import FORMATS, is_uri_reference

Function = Callable[..., Any]


class Overload(NamedTuple):
    result: Type
    run: Function


OVERLOADS: dict[str, dict[tuple[Kind, ...], Overload]] = {}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ZEROS = {
    Kind.INT: 0,
    Kind.UINT: UInt(0),
    Kind.DOUBLE: 0.0,
    Kind.DECIMAL: Decimal(0),
    Kind.DURATION: Duration(0),
}

_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_UPPER = {lower: upper for upper, lower in _LOWER.items()}


def dispatch(name: str, *arguments: Any) -> Any:
    overload = OVERLOADS[name].get(tuple(map(kind_of, arguments)))
    if overload is None:
        fail(NULL_OPERAND if None in arguments else WRONG_TYPE)
    return overload.run(*arguments)


def total(zero: Any, items: Any) -> Any:
    if type(items) is not list:
        fail(NULL_OPERAND if items is None else WRONG_TYPE)
    if not items:
        return zero
    if kind_of(items[0]) not in ZEROS:
        fail(NULL_OPERAND if items[0] is None else WRONG_TYPE)
    if type(zero) is int and set(map(type, items)) == {int}:
        return as_int(sum(items))
    return reduce(partial(dispatch, "+"), items)


def _is_unique(items: list[Any]) -> bool:
    """By hash, since comparing each pair would use up a rule's steps on a long list."""
    kinds = list(map(kind_of, items))
    if not {Kind.LIST, Kind.MAP, Kind.RECORD}.isdisjoint(kinds):
        fail(WRONG_TYPE)
    # Numbers of all types compare with each other, and a NaN equals nothing.
    keyed = zip((Kind.INT if kind in NUMBERS else kind for kind in kinds), items, strict=True)
    comparable = [(kind, item) for kind, item in keyed if item == item]
    return len(set(comparable)) == len(comparable)


def _define(name: str, signature: str, run: Function) -> None:
    """`signature` reads like "int|uint string -> bool"."""
    parameters, _, result = signature.partition(" -> ")
    returned = Type(Kind.LIST, items=STRING) if result == "strings" else Type(Kind(result))
    for kinds in product(*(parameter.split("|") for parameter in parameters.split())):
        OVERLOADS.setdefault(name, {})[tuple(map(Kind, kinds))] = Overload(returned, run)


def _then(first: Function, second: Function) -> Function:
    return lambda *arguments: second(first(*arguments))


def _same(value: Any) -> Any:
    return value


def _define_arithmetic() -> None:
    on_integers: dict[str, Function] = {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": numbers.quotient,
        "%": numbers.remainder,
    }
    for sign, operate in on_integers.items():
        _define(sign, "int int -> int", _then(operate, as_int))
        _define(sign, "uint uint -> uint", _then(operate, as_uint))
        exactly = numbers.decimal_operation(sign)
        _define(sign, "decimal int|uint|double|decimal -> decimal", exactly)
        _define(sign, "int|uint|double decimal -> decimal", exactly)
    for sign in "+-*":
        _define(sign, "double double -> double", on_integers[sign])
    _define("/", "double double -> double", numbers.divide_doubles)
    _define("-", "int -> int", _then(operator.neg, as_int))
    _define("-", "double -> double", operator.neg)
    _define("-", "decimal -> decimal", Decimal.copy_negate)
    _define("-", "duration -> duration", _then(operator.neg, Duration))
    for kind in ("string", "bytes"):
        _define("+", f"{kind} {kind} -> {kind}", operator.add)
    OVERLOADS["+"][Kind.LIST, Kind.LIST] = Overload(Type(Kind.LIST), operator.add)
    for sign in "+-":
        _define(sign, "timestamp duration -> timestamp", _then(on_integers[sign], Timestamp))
        _define(sign, "duration duration -> duration", _then(on_integers[sign], Duration))
    _define("+", "duration timestamp -> timestamp", _then(operator.add, Timestamp))
    _define("-", "timestamp timestamp -> duration", _then(operator.sub, Duration))


def _define_orderings() -> None:
    def across_types(holds: Function, left: Any, right: Any) -> Any:
        return holds(*aligned(left, right))

    number = "|".join(kind.value for kind in NUMBERS)
    for sign, holds in ORDERINGS.items():
        _define(sign, f"{number} {number} -> bool", partial(across_types, holds))
        for kind in ("bool", "string", "bytes", "timestamp", "duration"):
            _define(sign, f"{kind} {kind} -> bool", holds)


def _decode(encoded: bytes) -> str:
    try:
        return encoded.decode()
    except UnicodeDecodeError:
        fail("some bytes are not UTF-8")


def _parse_bool(text: str) -> bool:
    return _BOOLEANS[text] if text in _BOOLEANS else fail("a string is neither true nor false")


def _define_conversions() -> None:
    for kind in ("bool", "string", "bytes", "timestamp", "duration"):
        _define(kind, f"{kind} -> {kind}", _same)
    for kind, narrow in (("int", as_int), ("uint", as_uint)):
        _define(kind, f"int|uint -> {kind}", narrow)
        _define(kind, f"double|decimal -> {kind}", _then(numbers.truncate, narrow))
        _define(kind, f"string -> {kind}", _then(numbers.parse_integer, narrow))
    _define("int", "timestamp -> int", lambda nanos: nanos // times.SECOND)
    _define("double", "int|uint|double|decimal -> double", float)
    _define("double", "string -> double", numbers.parse_double)
    _define("decimal", "int|uint|double|decimal|string -> decimal", as_decimal)
    _define("bool", "string -> bool", _parse_bool)
    # A key or header that is not UTF-8 was decoded with the same handler, so it comes back whole.
    _define("bytes", "string -> bytes", lambda text: text.encode(errors="surrogateescape"))
    _define("string", "bool -> string", lambda value: "true" if value else "false")
    _define("string", "int|uint -> string", str)
    _define("string", "double -> string", numbers.format_double)
    _define("string", "decimal -> string", lambda number: format(number, "f"))
    _define("string", "bytes -> string", _decode)
    _define("string", "timestamp -> string", times.format_timestamp)
    _define("string", "duration -> string", times.format_duration)
    _define("timestamp", "string -> timestamp", times.parse_timestamp)
    _define("timestamp", "int -> timestamp", lambda seconds: Timestamp(seconds * times.SECOND))
    _define("duration", "string -> duration", times.parse_duration)
    _define("type", "|".join(kind.value for kind in KIND_OF.values()) + " -> type", kind_of)


def _define_strings() -> None:
    for name in ("size", ".size"):
        _define(name, "string|bytes|list|map -> int", len)
    _define(".unique", "list -> bool", _is_unique)
    _define(".contains", "string string -> bool", operator.contains)
    _define(".startsWith", "string string -> bool", str.startswith)
    _define(".endsWith", "string string -> bool", str.endswith)
    _define(".indexOf", "string string -> int", str.find)
    _define(".lowerAscii", "string -> string", lambda text: text.translate(_LOWER))
    _define(".upperAscii", "string -> string", lambda text: text.translate(_UPPER))
    _define(".trim", "string -> string", str.strip)
    _define(".indexOf", "string string int -> int", strings.index_of)
    _define(".charAt", "string int -> string", strings.char_at)
    _define(".reverse", "string -> string", lambda text: text[::-1])
    for optional in ("", " int"):
        _define(".lastIndexOf", f"string string{optional} -> int", strings.last_index_of)
        _define(".split", f"string string{optional} -> strings", strings.split)
        _define(".substring", f"string int{optional} -> string", strings.substring)
        _define(".replace", f"string string string{optional} -> string", strings.replace)
    _define(".join", "list -> string", strings.join)
    _define(".join", "list string -> string", strings.join)
    for name in ("Email", "Hostname", "Ipv4", "Ipv6", "Uri", "Uuid"):
        _define(f".is{name}", "string -> bool", FORMATS[name.lower()].holds)
    _define(".isUriRef", "string -> bool", is_uri_reference)


def _define_time_fields() -> None:
    def local(pick: Callable[[datetime], int], *arguments: Any) -> int:
        return pick(times.calendar(*arguments)[0])

    for signature in ("timestamp -> int", "timestamp string -> int"):
        _define(".getFullYear", signature, lambda *arguments: times.calendar(*arguments)[1])
        for name, pick in times.CALENDAR_FIELDS.items():
            _define(f".{name}", signature, partial(local, pick))
    for name, unit in (("Hours", times.HOUR), ("Minutes", times.MINUTE), ("Seconds", times.SECOND)):
        _define(f".get{name}", "duration -> int", partial(numbers.quotient, divisor=unit))
    _define(
        ".getMilliseconds",
        "duration -> int",
        lambda nanos: numbers.quotient(numbers.remainder(nanos, times.SECOND), times.MILLISECOND),
    )


_define_arithmetic()
_define_orderings()
_define_conversions()
_define_strings()
_define_time_fields()
