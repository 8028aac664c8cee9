"""Decodes a JSON body, validates it, and tells the scanner how to read the result."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import jsonschema_rs
import msgspec

from enforcer.formats import json_values, untyped
from enforcer.formats.decoded import Reading, Undecodable
from enforcer.formats.json.compatibility import meaning
from enforcer.formats.json.connect import Unwrapper
from enforcer.formats.json.documents import asserted
from enforcer.formats.json.parse import is_base64_decimal, is_integer, is_timestamp
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of, item_type, kind_of
from enforcer.schema.model import Array, Map, Record, Schema
from enforcer.schema.paths import join
from enforcer.schema.resolution import pair_branch

MAX_SHOWN = 120
MAX_DECIMAL_CHARACTERS = 512

_QUICK = msgspec.json.Decoder().decode
_EXACT = msgspec.json.Decoder(float_hook=Decimal).decode
_EXPLAINABLE: WeakKeyDictionary[Schema, bool] = WeakKeyDictionary()
_NOUNS = {bool: "a boolean", str: "a string", list: "an array", dict: "an object"}
_UNEXPECTED = ("additionalProperties", "unevaluatedProperties")
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "a match for {}",
}

Decode = Callable[[bytes, int], Any]


def strict_decoder() -> Decode:
    """For one thread."""
    return json_values.StrictDecoder(_QUICK, _EXACT).decode


def decoder(writer: Schema, reader: Schema, *, enveloped: bool) -> Decode:
    """A record must be valid for the reader too, since an open writer schema allows anything.

    Where the reader has event types, the datum comes as (the index of its type, its value).
    """
    decode, validator = strict_decoder(), writer.native.validator()
    is_valid, unwrap = validator.is_valid, Unwrapper(reader) if enveloped else None
    seen_as = (_typed if event_types(reader) else _checker)(writer, reader)

    def read(value: bytes, start: int) -> Any:
        datum = decode(value, start)
        if unwrap is not None:
            datum = unwrap(datum)
        if not is_valid(datum):
            raise refusal(validator, writer, datum)
        return datum if seen_as is None else seen_as(datum)

    return read


def other_types(writer: Schema, *, enveloped: bool) -> Decode | None:
    """None where the event types are the branches of one `oneOf`, so no record fits two."""
    types, keywords = event_types(writer), asserted(writer.native.schema)
    if not types or ("anyOf" not in keywords and len(keywords.get("oneOf", ())) == len(types)):
        return None
    decode, tests = strict_decoder(), [(one, _test_of(one)) for one in types]

    def read(value: bytes, start: int) -> list[Record]:
        whole = decode(value, start)
        datum = whole["payload"] if enveloped else whole
        return [one for one, fits in tests if fits(datum)][1:]

    return read


def _checker(writer: Schema, reader: Schema) -> Callable[[Any], Any] | None:
    if reader is writer or meaning(reader.native) == meaning(writer.native):
        return None
    validator = reader.native.validator()

    def check(datum: Any) -> Any:
        if not validator.is_valid(datum):
            raise refusal(validator, reader, datum)
        return datum

    return check


def _typed(writer: Schema, reader: Schema) -> Callable[[Any], Any] | None:
    """The writer's schema says which type a record is, and the reader's of that name reads it."""
    pick, takers = JsonReading().picker(writer), {}
    for index, branch in enumerate(branches_of(writer)):
        if (taker := pair_branch(reader, branch)) is not None:
            takers[index] = branches_of(reader).index(taker), _checker(branch, taker)

    def read(datum: Any) -> Any:
        if type(datum) is not dict or (index := pick(datum)[0]) not in takers:
            raise Undecodable("schema", "one of the contract's event types", "another")
        position, check = takers[index]
        return position, datum if check is None else check(datum)

    return read


class JsonReading(Reading):
    def __init__(self, root: Schema | None = None) -> None:
        self._paired = root if root is not None and event_types(root) else None

    def picker(self, union: Schema) -> Any:
        branches = branches_of(union)
        if union is self._paired:
            return None
        if untyped.is_deepest(branches[-1]):
            return untyped.picker(union)
        candidates: dict[type, list[tuple[int, Any]]] = {}
        for held in untyped.KINDS:
            able = [i for i, branch in enumerate(branches) if held in holders(branch)]
            # The value is valid, so it is of the last that it can be if it is of no other.
            candidates[held] = [(i, None if i == able[-1] else _test_of(branches[i])) for i in able]

        def pick(value: Any) -> tuple[int, Any]:
            return next(i for i, fits in candidates[type(value)] if not fits or fits(value)), value

        return pick

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        if is_timestamp(node):
            return json_values.nanoseconds
        if is_base64_decimal(node):
            return _from_base64
        return json_values.whole if is_integer(node) else untyped.converter(node)

    def is_checked(self, node: Schema) -> bool:
        return is_timestamp(node) or is_base64_decimal(node)


def holders(node: Schema) -> list[type]:
    """The Python types that a value of this node is decoded as."""
    if is_integer(node):
        return [int, float, Decimal]
    if is_base64_decimal(node):
        return [str]
    return [held for held, kinds in untyped.KINDS.items() if kind_of(node) in kinds]


def _from_base64(text: str) -> int:
    with suppress(ValueError):
        if 0 < len(text) <= MAX_DECIMAL_CHARACTERS:
            return int.from_bytes(base64.b64decode(text, validate=True), signed=True)
    raise Undecodable("schema", "a decimal's bytes in base64", "other text")


def _test_of(branch: Schema) -> Any:
    return None if branch.native is None else branch.native.validator().is_valid


def undeclared(schema: Schema, value: Any) -> Iterator[str]:
    """The paths of what a valid value holds, and the model has no place for."""
    # A `oneOf`'s picker compiles a validator, so an array's items must share one.
    return _undeclared(schema, value, "", cache(JsonReading().picker))


def _undeclared(schema: Schema, value: Any, path: str, picker: Callable[..., Any]) -> Iterator[str]:
    if not isinstance(value, dict | list):
        return
    node = branches_of(schema)[picker(schema)(value)[0]]
    if isinstance(node, Record) and isinstance(value, dict):
        types = {field.name: field.schema for field in node.fields}
        for name, item in value.items():
            here = join(path, name)
            yield from _undeclared(types[name], item, here, picker) if name in types else [here]
    elif isinstance(node, Array | Map):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _undeclared(item_type(node), item, join(path, "*"), picker)
    else:
        yield path


def refusal(validator: jsonschema_rs.Validator, schema: Schema, datum: Any) -> Undecodable:
    """In our own words, since the library's quote the value."""
    error = None
    try:
        if _can_explain(schema):
            validator.validate(datum)
    except jsonschema_rs.ValidationError as raised:
        error = _nearest(raised)
    if error is None:
        return Undecodable("schema", "a value that the schema accepts", _noun(datum))
    steps, value = [], datum
    for step in error.instance_path:
        steps.append(step if isinstance(value, list) else str(step))
        value = value[steps[-1]]
    keyword, terms = error.kind.name, error.kind.as_dict()
    observed, detail = _noun(value), "" if isinstance(value, dict | list) else _shown(value)
    if keyword == "required":
        steps.append(terms["property"])
        expected, observed = "this required property", "nothing"
    elif keyword in _UNEXPECTED:
        steps.append(terms["unexpected"][0])
        expected, observed = "only the schema's properties", "another"
    elif keyword == "type":
        expected = " or ".join(terms["types"])
    elif keyword == "enum":
        expected = f"one of {_shown(terms['options']).strip('[]')}"
    elif keyword == "const":
        expected = _shown(error.kind.value)
    elif keyword in _BOUNDS:
        expected = _BOUNDS[keyword].format(str(error.kind.value)[:MAX_SHOWN])
    else:
        expected = f"a value that the schema's `{keyword}` accepts"
    return Undecodable("schema", expected, observed, trail_of(schema, steps), detail)


def _can_explain(schema: Schema) -> bool:
    if schema not in _EXPLAINABLE:
        _EXPLAINABLE[schema] = not schema.native.forks_in_a_cycle()
    return _EXPLAINABLE[schema]


def _nearest(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError:
    """Under `anyOf` or `oneOf`: the fault of the one branch that the value was meant for."""
    while branches := getattr(error.kind, "context", None):
        depth = len(error.instance_path)
        meant = [
            errors
            for errors in branches
            if not any(
                (one.kind.name, len(one.instance_path) - depth) in (("type", 0), ("const", 1))
                for one in errors
            )
        ]
        if len(meant) != 1 or not meant[0]:
            break
        error = meant[0][0]
    return error


def trail_of(schema: Schema, steps: list[Any]) -> list[Any]:
    """A key that the schema doesn't declare is the record's own text, so it counts as a map's."""
    trail: list[Any] = []
    nodes = list(branches_of(schema))
    for step in steps:
        if isinstance(step, int):
            inner = [node.items for node in nodes if isinstance(node, Array)]
        else:
            records = (node for node in nodes if isinstance(node, Record))
            inner = [f.schema for node in records for f in node.fields if f.name == step]
            if not inner:
                step, inner = (step,), [node.values for node in nodes if isinstance(node, Map)]
        trail.append(step)
        nodes = list(dict.fromkeys(branch for one in inner for branch in branches_of(one)))
    return trail[::-1]


def _noun(value: Any) -> str:
    return "null" if value is None else _NOUNS.get(type(value), "a number")


def _shown(value: Any) -> str:
    is_exact = isinstance(value, Decimal)
    text = str(value) if is_exact else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "..."
