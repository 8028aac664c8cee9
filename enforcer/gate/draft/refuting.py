"""Whether a sample breaks a clause that a draft is about to get.

A sample has no record times, keys or headers, so it never refutes a clause that needs them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from enforcer.contract.model import Rule
from enforcer.gate.draft.suggestions import values_at
from enforcer.gate.possible import Constraint, meets
from enforcer.judge.typed_rules import typed_rules
from enforcer.rules.cel.errors import EvaluationError
from enforcer.rules.constraints import compile_constraint
from enforcer.schema.kinds import kind_of
from enforcer.schema.model import Schema
from enforcer.schema.paths import Target, resolve
from enforcer.schema.presence import zero_is_unset

# The kinds whose sampled values are as a scanner gives them, in every format.
_PLAIN = ("enum", "boolean", "float", "bytes", "array", "map")


def is_broken_by(
    records: Sequence[Any], schema: Schema, path: str, limits: list[Constraint], rule: Rule | None
) -> bool:
    values = values_at(records, path)
    if not all(_holds(resolve(schema, path), values, *limit) for limit in limits):
        return True
    return rule is not None and not all(_verdicts(rule, schema, records))


def _holds(target: Target, values: list[Any], key: str, limit: Any) -> bool:
    present = [value for value in values if value is not None]
    if key == "required" and len(present) < len(values):
        return False
    if len(target.nodes) == 1 and (key == "required" or kind_of(target.nodes[0]) in _PLAIN):
        check = compile_constraint(key, limit, target.nodes[0], zero_is_unset=zero_is_unset(target))
        return check is None or all(check.holds(value, 0) for value in present)
    return all(meets(value, key, limit) for value in present if isinstance(value, str | int))


def _verdicts(rule: Rule, schema: Schema, records: Sequence[Any]) -> Iterator[bool]:
    for typed in typed_rules(rule, schema):
        compiled = typed.compiled
        for record in () if compiled.uses_context else values_at(records, typed.step):
            if isinstance(record, dict):
                with suppress(EvaluationError):
                    yield compiled.evaluate(*map(record.get, compiled.inputs), None)
