"""The `--set` that mends a JSON value which is only spelled wrongly. None loses anything."""

import re
from collections.abc import Iterator
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.formats.embedded import json_as_it_stands
from enforcer.formats.loose import Typed, is_misfit, parts_of
from enforcer.ops.dlq.mend.patching import lookalike
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import kind_of, untag
from enforcer.schema.model import Record
from enforcer.schema.paths import find, join
from enforcer.schema.resolution import pair_branch
from enforcer.text.rfc3339 import nanoseconds

IN_UTC = 'this + "Z"'
WITHOUT_NULL = "has(this) ? this : null"

_WHOLE = re.compile(r"-?[1-9][0-9]{0,17}|0")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def records_within(contract: Contract, whole: Typed) -> Iterator[tuple[str, Typed]]:
    """The record itself, and then each JSON record that it embeds, with their paths."""
    yield "", whole
    if contract.schema.embedded:
        # An event type is named, since the same field may embed something else in another.
        schema = contract.schema.parsed
        own = pair_branch(schema, untag(*whole)[0])
        step = type_steps(schema).get(own, "") if isinstance(own, Record) else ""
        yield from _embedded(contract, whole, step)


def _embedded(contract: Contract, whole: Typed, path: str) -> Iterator[tuple[str, Typed]]:
    if (target := find(contract.schema.parsed, path)) is None:
        return
    if target.embedded and (held := json_as_it_stands(target.embedded, untag(*whole)[1])):
        yield path, (whole := held)
    for step, field, part in parts_of(whole):
        yield from _embedded(contract, part, join(path, str(step) if field else "*"))


def respellings(contract: Contract, whole: Typed, path: str = "") -> Iterator[str]:
    """Each is PATH=CEL, and leaves a sound value at that path as it is."""
    for step, field, part in parts_of(whole):
        below = join(path, str(step) if field else "*")
        if (target := find(contract.schema.parsed, below)) is None:
            continue
        node, value = untag(*part)
        if value is None and field and lookalike(whole, field.name):
            yield f"{below}=this"
        elif not (is_misfit(part[0]) or is_misfit(node)):
            yield from respellings(contract, part, below)
        elif expression := _expression(set(map(kind_of, target.nodes)), kind_of(node), value):
            yield f"{below}={expression}"


def _expression(wanted: set[Any], given: str, value: Any) -> str | None:
    if given in ("decimal", "boolean"):
        return "string(this)" if wanted == {"string"} else None
    if given != "string":
        return None
    if wanted == {"timestamp"} and nanoseconds(f"{value}Z") is not None:
        return IN_UTC
    if wanted == {"integer"} and _WHOLE.fullmatch(value):
        return "int(string(this))"  # `int` alone would cut off another letter's fraction
    if wanted == {"decimal"} and _NUMBER.fullmatch(value):
        return "decimal(this)"
    return "bool(this)" if wanted == {"boolean"} and value in ("true", "false") else None
