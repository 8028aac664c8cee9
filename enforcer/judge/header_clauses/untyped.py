"""Finds the event type of a producer's own record, which may come without its `type_header`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from enforcer.contract.headers.event_types import records_called, records_of
from enforcer.contract.rule_ids import TYPE_RULES
from enforcer.formats import NAMES
from enforcer.formats.base import TYPE_KEY
from enforcer.judge.verdict import SEVERITY, Ruling, Verdict
from enforcer.schema.model import Record, Schema

Outcome = TypeVar("Outcome", Ruling, Verdict)

_UNREADABLE = tuple(f"{name}." for name in NAMES)


def own_type(schema: Schema, record: Any) -> tuple[Record | None, Any]:
    """The type that a record names itself, if it does, and the record without that name."""
    name, inner = None, record
    if isinstance(record, tuple) and len(record) == 2:
        name, inner = record
    elif isinstance(record, Mapping) and TYPE_KEY in record:
        name, inner = record[TYPE_KEY], {k: v for k, v in record.items() if k != TYPE_KEY}
    elif isinstance(record, Mapping) and len(record) == 1 and "." in str(next(iter(record))):
        [(name, inner)] = record.items()  # Avro's own JSON wraps it in its full name
    elif descriptor := getattr(record, "DESCRIPTOR", None):
        name = descriptor.full_name
    found = records_called(schema, name) if isinstance(name, str) else []
    return (found[0], inner) if len(found) == 1 else (None, record)


def likeliest_types(schema: Schema, record: Any) -> list[Record]:
    """Those that declare the most of the record's keys."""
    keys = set(record) if isinstance(record, Mapping) else set()
    known = {one: len(keys.intersection(f.name for f in one.fields)) for one in records_of(schema)}
    most = max(known.values())
    return [one for one, count in known.items() if count == most]


def mildest(outcomes: Iterable[Outcome]) -> Outcome:
    """Of a record that was judged as each type that its header may yet name."""

    def gravity(outcome: Outcome) -> tuple[bool, bool, int, int]:
        rules = [violation.rule for violation in outcome.violations]
        is_mistyped = any(rule in TYPE_RULES for rule in rules)
        is_unreadable = any(rule.startswith(_UNREADABLE) and ":" not in rule for rule in rules)
        return is_mistyped, is_unreadable, SEVERITY[outcome.action], len(rules)

    return min(outcomes, key=gravity)
