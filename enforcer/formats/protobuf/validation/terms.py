"""What each of protovalidate's standard rules means in a contract's terms."""

import math
import re
import struct
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from google.protobuf import text_format

from enforcer.formats.protobuf.validation.options import has_unknown_terms
from enforcer.formats.protobuf.validation.spelling import (
    EMAIL,
    STRING_TESTS,
    Check,
    as_check,
    literal,
)

# The rules that are one constraint with the same value, by the kind of rules that have them. Each
# row, like those of FLAGS, can be read in both directions.
_BOUNDS = {"gte": "min", "lte": "max", "gt": "greater_than", "lt": "less_than"}
_CHOICES = {"in": "in", "not_in": "not_in"}
_LENGTHS = {"min_len": "min_length", "max_len": "max_length"}
_SIGNS = ("int", "uint", "sint", "fixed", "sfixed")
_NUMBERS = ("float", "double", *(f"{sign}{bits}" for sign in _SIGNS for bits in (32, 64)))
SAME: dict[str, dict[str, str]] = {
    **dict.fromkeys(_NUMBERS, _BOUNDS | _CHOICES),
    "string": _LENGTHS | _CHOICES | {"pattern": "pattern"},  # both count code points
    "bytes": _LENGTHS,
    "enum": _CHOICES,  # by number there, and by name here
    "repeated": {"min_items": "min_length", "max_items": "max_length"},
    "map": {"min_pairs": "min_length", "max_pairs": "max_length"},
}
_NAMES = r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$"
# The rules that are switched on with `true`.
FLAGS: dict[tuple[str, str], dict[str, Any]] = {
    ("string", "uuid"): {"format": "uuid"},
    ("string", "ipv4"): {"format": "ipv4"},
    ("string", "email"): {"pattern": EMAIL},
    ("string", "tuuid"): {"pattern": "^[0-9a-fA-F]{32}$"},
    ("string", "ulid"): {"pattern": "^[0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}$"},
    ("string", "protobuf_fqn"): {"pattern": f"^{_NAMES}"},
    ("string", "protobuf_dot_fqn"): {"pattern": rf"^\.{_NAMES}"},
    ("bytes", "ipv4"): {"min_length": 4, "max_length": 4},
    ("bytes", "ipv6"): {"min_length": 16, "max_length": 16},
    ("bytes", "uuid"): {"min_length": 16, "max_length": 16},
    # "Now" is the record's time. That is cut to the millisecond, so a timestamp taken just before
    # it can be the later of the two.
    ("timestamp", "lt_now"): {"max_future": "1ms"},
    ("timestamp", "gt_now"): {"max_age": "0s"},
}
# The rules that only CEL can say.
_CHECKS = {
    ("string", "len_bytes"): "size(bytes({x})) == {value}",
    ("string", "min_bytes"): "size(bytes({x})) >= {value}",
    ("string", "max_bytes"): "size(bytes({x})) <= {value}",
    ("string", "prefix"): "{x}.startsWith({value})",
    ("string", "suffix"): "{x}.endsWith({value})",
    ("string", "contains"): "{x}.contains({value})",
    ("string", "not_contains"): "!{x}.contains({value})",
    ("bytes", "pattern"): "string({x}).matches({value})",
    ("bytes", "ip"): "size({x}) in [4, 16]",
    ("float", "finite"): "{x} - {x} == 0.0",
    ("double", "finite"): "{x} - {x} == 0.0",
    ("repeated", "unique"): "{x}.unique()",
    ("any", "in"): "{x}.type_url in {value}",
    ("any", "not_in"): "!({x}.type_url in {value})",
    ("field_mask", "const"): "{x}.paths == {value}",
    ("field_mask", "in"): "{x}.paths.all(p_, {value}.exists(f_, (p_ + '.').startsWith(f_ + '.')))",
    ("field_mask", "not_in"): (
        "!{x}.paths.exists(p_, {value}.exists(f_, (p_ + '.').startsWith(f_ + '.')))"
    ),
}
# By `well_known_regex` and `strict`: the name of an HTTP header, and its value.
_HEADERS = {
    (1, True): r"^:?[\w!#$%&'*+,.^|~`-]+$",
    (1, False): r"^[^\x00\n\r]+$",
    (2, True): r"^[^\x00-\x08\x0a-\x1f\x7f]*$",
    (2, False): r"^[^\x00\n\r]*$",
}
# These test nothing themselves, but for `defined_only`, which holds of every record anyway.
_PASSIVE = ("example", "strict", "items", "keys", "values", "defined_only")
_MILLISECOND = 10**6


class Term(NamedTuple):
    """One rule. `check` says it in full, and so do `constraints` where it has any."""

    name: str
    words: str  # what follows the option's name, such as `.string.min_len = 3`
    constraints: dict[str, Any]
    check: Check | None
    why_not: str | None = None


def terms_of(rules: Any, enum: Any) -> Iterator[Term]:
    """Of the type in a FieldRules. `enum` is the descriptor of the field's enum, if it has one."""
    if (kind := rules.WhichOneof("type")) is None:
        return
    typed = getattr(rules, kind)
    given = {own.name: (own, value) for own, value in typed.ListFields()}
    if outside := _outside(kind, given):
        yield outside
    for name, (own, value) in given.items():
        if name in _PASSIVE or (value is False and name != "const"):
            continue
        if name == "well_known_regex" and not value:
            continue
        if not (outside and name in _BOUNDS):
            plain = list(value) if own.is_repeated else value
            meaning = _meaning(kind, name, plain, typed, enum)
            yield _term(name, f".{kind}.{_words(own, value)}", kind, meaning)
    if has_unknown_terms(typed):
        why = "it is predefined in another file, or newer than this release of protovalidate"
        yield Term("predefined", f".{kind}.(...)", {}, None, why)


def _term(name: str, words: str, kind: str, meaning: dict[str, Any] | Check | None) -> Term:
    if not isinstance(meaning, dict):
        return Term(name, words, {}, meaning, None if meaning else "CEL here has no such test")
    try:
        spelled = {key: _spelled(value, kind) for key, value in meaning.items()}
    except ValueError:
        spelled = {}
    return Term(name, words, spelled, as_check(meaning))


def _meaning(kind: str, name: str, value: Any, typed: Any, enum: Any) -> Any:
    """Constraints, or else a check, or else None."""
    if template := _CHECKS.get((kind, name)):
        spelled = literal(list(value.paths) if hasattr(value, "paths") else value)
        return lambda x: template.format(x=x, value=spelled)
    if name == "const":
        name, value = "in", [value]
    if kind == "enum" and enum is not None:
        # Where several names share a number, the first is the value's name.
        names = {one.number: one.name for one in reversed(enum.values)}
        value = [names[number] for number in value if number in names]
    if key := (SAME.get(kind, {}) | _BOUNDS | _CHOICES).get(name):
        return {key: value}
    if (kind, name) in FLAGS:
        return FLAGS[kind, name]
    if name == "len":
        return {"min_length": value, "max_length": value}
    if name == "well_known_regex":
        return {"pattern": _HEADERS[value, typed.strict or not typed.HasField("strict")]}
    if name == "within":
        span = value.ToNanoseconds()
        if span < 0 or span % _MILLISECOND:
            return lambda x: f"{x} - now() <= {literal(value)} && now() - {x} <= {literal(value)}"
        length = f"{span // 10**9}s" if span % 10**9 == 0 else f"{span // _MILLISECOND}ms"
        return {"max_age": length, "max_future": length}
    if kind == "bytes":
        return _of_bytes(name, value)
    return STRING_TESTS.get(name) if kind == "string" else None


def _of_bytes(name: str, value: bytes) -> Check | None:
    """CEL can't look into bytes, but it can order them, which is enough for a prefix."""
    if name != "prefix":
        return None
    stem = value.rstrip(b"\xff")
    beyond = stem[:-1] + bytes([stem[-1] + 1]) if stem else None
    return lambda x: f"{x} >= {literal(value)}" + (f" && {x} < {literal(beyond)}" if beyond else "")


def _outside(kind: str, given: dict[str, Any]) -> Term | None:
    """A lower bound above the upper one asks for a value outside of them."""
    lower = next((name for name in ("gt", "gte") if name in given), None)
    upper = next((name for name in ("lt", "lte") if name in given), None)
    if lower is None or upper is None:
        return None
    low, high = (given[name][1] for name in (lower, upper))
    if not (high < low if kind in _NUMBERS else high.ToNanoseconds() < low.ToNanoseconds()):
        return None
    above, below = as_check({_BOUNDS[lower]: low}), as_check({_BOUNDS[upper]: high})
    words = f".{kind}.{_words(*given[lower])} with {_words(*given[upper])}"
    return Term("range", words, {}, lambda x: f"{above(x)} || {below(x)}")


def _spelled(value: Any, kind: str) -> Any:
    """As a constraint holds it. Raises `ValueError` for a value that none can hold."""
    if isinstance(value, list) and value:
        return [_spelled(one, kind) for one in value]
    if isinstance(value, float) and math.isfinite(value):
        return _shortest_single(value) if kind == "float" else Decimal(repr(value))
    if isinstance(value, str | int):
        return value
    raise ValueError


def _shortest_single(value: float) -> Decimal:
    """A constraint on a float is rounded as its values are, so 0.1 can stay 0.1."""
    for digits in range(1, 9):
        rounded = float(f"{value:.{digits}g}")
        if abs(rounded) < 3.4e38 and struct.unpack("f", struct.pack("f", rounded))[0] == value:
            return Decimal(repr(rounded))
    return Decimal(repr(value))


def _words(own: Any, value: Any) -> str:
    def shown(one: Any) -> str:
        if own.message_type is not None:
            return f"{{{text_format.MessageToString(one, as_one_line=True)}}}"
        if own.enum_type is not None:
            return str(own.enum_type.values_by_number[one].name)
        if own.type == own.TYPE_FLOAT and math.isfinite(one):
            return str(_shortest_single(one))
        return re.sub(r"^r(?=['\"])", "", literal(one))

    listed = f"[{', '.join(map(shown, value))}]" if own.is_repeated else shown(value)
    return f"{own.name} = {listed}"
