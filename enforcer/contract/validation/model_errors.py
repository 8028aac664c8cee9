"""A YAML value against a model, with pydantic's complaints put in the file's own terms."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import ErrorDetails

from enforcer.contract.files.yaml_reader import YamlDocument
from enforcer.contract.problems import MAX_PROBLEMS_SHOWN, Keys, Problem, dotted
from enforcer.contract.values import shown
from enforcer.text.spelling import suggestion

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}
# What people bring from JSON Schema and other contract formats, too far off to be guessed.
_SYNONYMS = {
    "name": "contract",
    "description": "purpose means message",
    "doc": "means",
    "enum": "in",
    "values": "in",
    "regex": "pattern",
    "minimum": "min",
    "maximum": "max",
    "not_null": "required",
    "expr": "check",
    "expression": "check",
    "dlq": "dead_letter",
    "team": "owner by",
    "owner": "team",
    "reason": "why",
    "sla": "service",
}
# What people write on a field, and where it goes.
_NOT_ON_A_FIELD = {
    "type": "a field's type comes from the schema",
    "nullable": "to forbid null, write required: true",
    "unique": "write stream: {unique: {fields: [...], within: 1h}}",
}


class Fault(NamedTuple):
    """A problem that has keys, but no file and line yet."""

    keys: Keys
    message: str
    kind: str = "invalid"

    def at(self, file: Path, source: YamlDocument, contract: str | None = None) -> Problem:
        message = f"{dotted(self.keys)}: {self.message}" if self.keys else self.message
        # A channel's address is its secret, and these messages end up in CI logs.
        message = re.sub(r"(?<=://)[^\s']+", "...", message)
        if origin := source.origin_of(*self.keys):
            message += f" (from {origin})"
        return Problem(file, source.line_of(*self.keys), message, contract, self.kind, self.keys)


def validate(model: type[Model], value: Any) -> tuple[Model | None, list[Fault]]:
    """Returns the model only if pydantic takes it. Empty sections are removed from `value`."""
    faults = list(_settle_nulls(model, value, ()))
    try:
        return model.model_validate(value), faults
    except ValidationError as error:
        complaints = error.errors(include_url=False)
    # Finding the nearest name is slow, and nobody reads thousands of suggestions.
    found = [_fault(model, details) for details in complaints[:MAX_PROBLEMS_SHOWN]]
    found += (Fault(_keys(details), details["msg"]) for details in complaints[len(found) :])
    # A misspelt key is one mistake, though it also leaves the right key missing.
    meant = {
        (*fault.keys[:-1], fault.message.rpartition("did you mean ")[2].removesuffix("?"))
        for fault in found
        if fault.message.startswith("unknown key")
    }
    explained = meant | {fault.keys for fault in faults}
    return None, faults + [f for f in found if f.message != _MISSING or f.keys not in explained]


def salvage(model: type[Model], value: Any, stand_ins: dict[str, Any]) -> Model | None:
    """The model of `value` once its faulty parts are gone, so that later checks can still run.

    Changes `value`. `stand_ins` replace the required top-level keys that are missing or faulty.
    """
    while isinstance(value, dict):
        try:
            return model.model_validate(stand_ins | value)
        except ValidationError as error:
            if not prune(value, [_keys(details) for details in error.errors(include_url=False)]):
                break
    return None


def prune(value: Any, places: list[Keys]) -> bool:
    """Deletes each place, or its nearest ancestor that exists. Says whether anything went.

    A faulty item takes its whole list along, as removing it would shift the others' lines.
    """
    doomed = []
    for keys in places:
        last, node = None, value
        for key in keys:
            if not isinstance(node, dict) or key not in node:
                break
            last, node = (node, key), node[key]
        if last is not None:
            doomed.append(last)
    for holder, key in doomed:
        holder.pop(key, None)
    return bool(doomed)


_MISSING = "is required, but missing"


def _keys(details: ErrorDetails) -> Keys:
    return tuple(key for key in details["loc"] if key != "[key]")


def _fault(model: type[BaseModel], details: ErrorDetails) -> Fault:
    keys, kind, found = _keys(details), details["type"], details["input"]
    if kind == "missing":
        return Fault(keys, _MISSING)
    if kind == "extra_forbidden":
        return Fault(keys, _unknown_key(model, keys, found))
    if kind == "value_error":
        message = details["msg"].removeprefix("Value error, ")
        about = "name" if "not a valid name" in message else "invalid"
        return Fault(keys, message, "version" if "not a version" in message else about)
    if kind == "literal_error":
        allowed = details["ctx"]["expected"].replace("'", "")
        hint = suggestion(str(found), allowed.replace(" or ", ", ").split(", "))
        return Fault(keys, f"{shown(found)} is not {allowed}{hint}")
    if kind in ("too_short", "string_too_short"):
        return Fault(keys, "must not be empty")
    if kind in _EXPECTED:
        hint = ""
        if not isinstance(found, dict | list | None):
            hint = {"text": "; put it in quotes", "a list": "; put it in [brackets]"}.get(
                _EXPECTED[kind], ""
            )
        if kind == "model_type" and (valid := _members(_annotation_at(model, keys))):
            hint = f"; its keys are {', '.join(valid)}"
        if kind == "int_type" and isinstance(found, str) and found.isdigit():
            hint = "; remove the quotes"
        return Fault(keys, f"expected {_EXPECTED[kind]}, found {shown(found)}{hint}")
    return Fault(keys, f"{details['msg'].replace('Input should', 'must')}, not {shown(found)}")


def _unknown_key(model: type[BaseModel], keys: Keys, value: Any) -> str:
    name, valid = str(keys[-1]), list(_members(_annotation_at(model, keys[:-1])))
    if "pattern" in valid and name in _NOT_ON_A_FIELD:
        return f"unknown key; {_NOT_ON_A_FIELD[name]}"
    synonym = next((key for key in _SYNONYMS.get(name, "").split() if key in valid), None)
    if hint := f"; did you mean {synonym}?" if synonym else suggestion(name, valid):
        return f"unknown key{hint}"
    if value is None:
        return "unknown key; inside { }, quote text that holds a comma, and put a space after ':'"
    return f"unknown key; the keys here are {', '.join(valid)}"


def _settle_nulls(model: type[BaseModel], value: Any, keys: Keys) -> Iterator[Fault]:
    """`fields:` with nothing beneath is an empty section, but `min:` alone is a slip."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict):
                yield from _settle_nulls(model, item, (*keys, index))
    for key, item in list(value.items()) if isinstance(value, dict) else ():
        if isinstance(item, dict | list):
            yield from _settle_nulls(model, item, (*keys, key))
        elif item is None and (annotation := _annotation_at(model, (*keys, key))) is not None:
            is_section = bool(_members(annotation)) or get_origin(annotation) is dict
            if get_origin(_annotation_at(model, keys)) is dict:
                if is_section or get_origin(annotation) is list:
                    value[key] = {} if is_section else []
                continue
            del value[key]
            if not is_section and not _defaults_to_empty_list(model, keys, key):
                yield Fault((*keys, key), "has no value")


def _defaults_to_empty_list(model: type[BaseModel], keys: Keys, key: str) -> bool:
    return bool(_members(_annotation_at(model, keys))[key].default == [])


def _members(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {info.alias or name: info for name, info in annotation.model_fields.items()}
    return {}


def _bare(annotation: Any) -> Any:
    """Without `Annotated` and `| None`."""
    while get_origin(annotation) is Annotated or type(None) in get_args(annotation):
        annotation = get_args(annotation)[0]
    return annotation


def _annotation_at(model: type[BaseModel], keys: Keys) -> Any:
    annotation: Any = model
    if issubclass(model, RootModel):
        annotation = model.model_fields["root"].annotation
    for key in keys:
        if key in (members := _members(annotation)):
            annotation = _bare(members[str(key)].annotation)
        elif get_origin(annotation) is (list if isinstance(key, int) else dict):
            annotation = _bare(get_args(annotation)[-1])
        else:
            return None
    return annotation
