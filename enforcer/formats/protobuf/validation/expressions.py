"""Rewrites the CEL in an option as a contract's rule with the same verdicts.

There, `this` is the field or the message, an enum is its number, an unset field is its default,
and a rule may return a complaint in place of false. Here a name is a field of the record, an enum
is its name, and an unset field is null. So each field that is read is converted where it differs.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from enforcer.formats.protobuf.parse import is_map
from enforcer.formats.protobuf.validation.options import Unexpressed
from enforcer.formats.protobuf.validation.spelling import STRING_TESTS, Check, literal

_TOKEN = re.compile(
    r"""(?is)\s*+(?:(//[^\n]*)|(b?r(?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|b?(?:"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"""|\d*\.\d+(?:e[+-]?\d+)?|\w+|\S))"""
)
_MACROS = ("all", "exists", "exists_one", "map", "filter")
_EMPTY = ("''", '""')
# protovalidate's own functions, by the tokens of a call.
_FUNCTIONS: dict[str, Check] = {
    "isEmail()": STRING_TESTS["email"],
    "isHostname()": STRING_TESTS["hostname"],
    "isUri()": STRING_TESTS["uri"],
    "isUriRef()": STRING_TESTS["uri_ref"],
    "isIp()": STRING_TESTS["ip"],
    "isIp(4)": STRING_TESTS["ipv4"],
    "isIp(6)": STRING_TESTS["ipv6"],
    "isNan()": lambda x: f"({x} != {x})",
    "isInf()": lambda x: f"({x} == {x} && {x} - {x} != 0.0)",
}
_DEFAULTS = {
    "google.protobuf.Timestamp": "timestamp(0)",
    "google.protobuf.Duration": "duration('0s')",
    "google.protobuf.Struct": "{}",
    "google.protobuf.ListValue": "[]",
}
# A record's time is cut to the millisecond, so a timestamp taken just before it can be the later.
_NOW = "(now() + duration('1ms'))"


@dataclass(frozen=True)
class Value:
    """Something that a rule reads, and how a contract's rule names it."""

    spelling: str  # empty for the record itself
    field: Any  # the descriptor of its field, or of the collection that it is an item of
    message: Any  # the descriptor of its message, or of its items'
    is_collection: bool = False
    may_be_unset: bool = False  # it, or something above it

    def member(self, field: Any) -> "Value":
        spelling = f"{self.spelling}.{field.name}" if self.spelling else field.name
        is_unset = self.may_be_unset or (field.has_presence and not field.is_required)
        return Value(spelling, field, field.message_type, field.is_repeated, is_unset)


def translated(expression: str, this: Value, taken: Collection[str], *, is_buf: bool) -> str:
    """`taken` are the names that a macro's variable would hide. Raises `Unexpressed`."""
    return _Translation(expression, this, taken, is_buf).text()


class _Translation:
    def __init__(self, expression: str, this: Value, taken: Collection[str], is_buf: bool) -> None:
        found = [one for one in _TOKEN.finditer(expression.rstrip()) if one[2]]
        self._tokens = [one[2] for one in found]
        self._spaces = [" " * (one[0] != one[2]) for one in found]
        self._this, self._taken, self._is_buf = this, taken, is_buf
        self._at = self._depth = 0
        # Each variable, with the depth of the brackets that end it, and its new name.
        self._variables: list[tuple[str, int, Value]] = [("this", 0, this)]
        self._is_unsigned = any(re.fullmatch(r"(?i)\d\w*u|uint", one) for one in self._tokens)

    def text(self) -> str:
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        complains = any(sign in "?:" and text in _EMPTY for sign, text in pairs)
        parts = []
        while self._at < len(self._tokens):
            parts += [self._spaces[self._at], self._next(complains)]
        text = "".join(parts).strip()
        return f"({text}) == ''" if complains else text

    def _peek(self, offset: int) -> str:
        at = self._at + offset
        return self._tokens[at] if 0 <= at < len(self._tokens) else ""

    def _next(self, complains: bool) -> str:
        token, before = self._peek(0), self._peek(-1)
        if token == ".":
            return self._untracked()
        if token.isidentifier() and self._peek(1) != "(":
            return self._named(token)
        self._at += 1
        self._depth += (token == "(") - (token == ")")
        self._variables = [one for one in self._variables if one[1] <= self._depth]
        if complains and before in ("?", ":") and token[0] in "'\"" and self._peek(1) == "format":
            self._skip_call()  # only whether there is a complaint matters, and not its words
        return token

    def _skip_call(self) -> None:
        self._at, depth = self._at + 3, 1
        while depth and self._at < len(self._tokens):
            depth += (self._peek(0) == "(") - (self._peek(0) == ")")
            self._at += 1

    def _named(self, name: str) -> str:
        value = next((one for own, _, one in reversed(self._variables) if own == name), None)
        if value is None:
            return self._constant(name)
        is_tested = (self._peek(-2), self._peek(-1)) == ("has", "(")
        self._at += 1
        while self._peek(0) == "." and self._peek(2) != "(":
            fields = (
                {} if value.is_collection or not value.message else value.message.fields_by_name
            )
            if self._peek(1) not in fields or _is_untyped(value.message):
                break
            value = value.member(fields[self._peek(1)])
            self._at += 2
        if is_tested and self._peek(0) == ")":
            return value.spelling
        text = self._converted(value)
        if self._peek(0) != ".":
            return text
        if self._peek(1) in _MACROS and self._peek(2) == "(":
            is_plain = value.is_collection and not is_map(value.field) and not value.field.enum_type
            return text + self._macro(replace(value, is_collection=False) if is_plain else None)
        for length in (3, 4) if self._is_buf else ():
            if check := _FUNCTIONS.get("".join(map(self._peek, range(1, 1 + length)))):
                self._at += 1 + length
                return check(text)
        return text

    def _macro(self, item: Value | None) -> str:
        """From the dot to the variable, whose type is that of `item` where that is known."""
        macro, name = self._peek(1), self._peek(3)
        own = name
        while own in self._taken:
            own += "_"
        self._at, self._depth = self._at + 4, self._depth + 1
        value = replace(item or Value("", None, None), spelling=own, may_be_unset=False)
        self._variables.append((name, self._depth, value))
        return f".{macro}({own}"

    def _untracked(self) -> str:
        """A member of something whose type is not followed here, such as `this.lines[0]`."""
        name = self._peek(1)
        if name in _MACROS and self._peek(2) == "(":
            return self._macro(None)
        if self._peek(2) == "(":
            if self._is_buf and f"{name}()" in _FUNCTIONS:
                raise Unexpressed(f"{name} can be carried over only where it is called on a field")
        elif any(field.name == name and _differs(field) for field in _reached(self._this.message)):
            raise Unexpressed(f"it reads {name}, an enum or optional, of a computed value")
        self._at += 2
        return f".{name}"

    def _constant(self, name: str) -> str:
        """A name that is no variable: a keyword, a type, `now` or the value of an enum."""
        steps = [name]
        while self._peek(2 * len(steps) - 1) == "." and self._peek(2 * len(steps) + 1) != "(":
            steps.append(self._peek(2 * len(steps)))
        file = (self._this.field or self._this.message).file
        scopes = file.package.split(".")
        for depth in range(len(scopes), -1, -1) if len(steps) > 1 else ():
            try:
                enum = file.pool.FindEnumTypeByName(".".join([*scopes[:depth], *steps[:-1]]))
                number = enum.values_by_name[steps[-1]].number
            except KeyError:
                continue
            self._at += 2 * len(steps) - 1
            return str(number)
        self._at += 1
        if name in self._taken and name not in ("now", "in"):
            raise Unexpressed(f"{name} would be taken for the field of that name")
        return _NOW if name == "now" else name

    def _converted(self, value: Value) -> str:
        text, field = value.spelling, value.field
        if not text:
            raise Unexpressed("it uses the record as a whole")
        if field is None:
            return text
        if value.is_collection:
            if is_map(field) and _differs(field) and "size" not in (self._peek(-2), self._peek(1)):
                raise Unexpressed(f"the keys or values of {field.name} have other types here")
            if field.enum_type is not None:
                text = f"{text}.map(e_, {_numbers(field.enum_type)}[e_])"
        elif field.enum_type is not None:
            text = f"{_numbers(field.enum_type)}[{text}]"
        if value.may_be_unset and not _is_null_when_unset(value):
            text = f"(has({value.spelling}) ? {text} : {default_of(value)})"
        if value.is_collection:
            return text
        if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64) and self._is_unsigned:
            return f"uint({text})"
        return f"double({text})" if field.type == field.TYPE_FLOAT else text


def _numbers(enum: Any) -> str:
    names = {one.number: one.name for one in reversed(enum.values)}
    return "{" + ", ".join(f"'{names[number]}': {number}" for number in sorted(names)) + "}"


def _is_untyped(message: Any) -> bool:
    return bool(message.file.name == "google/protobuf/struct.proto")


def _is_null_when_unset(value: Value) -> bool:
    """In protovalidate too."""
    message = None if value.is_collection else value.message
    return message is not None and (
        message.file.name == "google/protobuf/wrappers.proto"
        or message.full_name == "google.protobuf.Value"
    )


def default_of(value: Value) -> str:
    if value.is_collection:
        return "{}" if is_map(value.field) else "[]"
    if value.message is None:
        return literal(value.field.default_value)
    if value.message.full_name not in _DEFAULTS:
        raise Unexpressed(f"it uses {value.field.name} as a whole, which may be unset")
    return _DEFAULTS[value.message.full_name]


def _differs(field: Any) -> bool:
    """Whether a contract's rule sees another value there than protovalidate does."""
    if is_map(field):
        key, item = (field.message_type.fields_by_name[part] for part in ("key", "value"))
        return key.type != key.TYPE_STRING or item.enum_type is not None
    return field.enum_type is not None or bool(field.has_presence)


def _reached(message: Any) -> list[Any]:
    """The fields of a message, and of all that it holds."""
    messages = [message] if message else []
    for one in messages:
        held = dict.fromkeys(field.message_type for field in one.fields if field.message_type)
        messages += [other for other in held if other not in messages]
    return [field for one in messages for field in one.fields]
