"""Words why a JSON Schema refuses a value. The library's own messages would quote the value."""

import json
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

import jsonschema_rs

from enforcer.engine.faults import MAX_SHOWN, UNDECLARED, Undecodable
from enforcer.formats.json.library import PLAIN_INTEGER, LibraryValidator
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Array, Map, Record, Schema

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
    PLAIN_INTEGER: "an integer without a fraction or an exponent, as draft 4 has it",
}


def refusal(validator: LibraryValidator, schema: Schema, datum: Any) -> Undecodable:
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
        detail = "" if isinstance(value[steps[-1]], dict | list) else _shown(value[steps[-1]])
        expected, observed = "only the schema's properties", UNDECLARED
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
