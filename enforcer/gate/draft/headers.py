"""A draft's `headers` and `type_header`, from the conventions that the sampled headers follow."""

import re
from collections.abc import Sequence
from typing import Any

from enforcer.contract.files.yaml_writer import inline
from enforcer.gate.draft.sample import Sampled
from enforcer.gate.draft.seed import Seed
from enforcer.gate.draft.suspicion import header_suspicion
from enforcer.rules.formats import FORMATS
from enforcer.schema.debezium import OUTBOX_ID
from enforcer.schema.events import type_steps
from enforcer.schema.model import Record, Schema

MAX_HEADERS = 100
MAX_TYPES = 50

SPRING_TYPE = "__TypeId__"
_TYPE_HEADERS = ("ce_type", SPRING_TYPE, "eventType")
_TYPE_NAME = re.compile(r"[A-Za-z][\w.$:/-]{0,199}", re.ASCII)
# Not those of serializers, connectors or enforcer itself, nor any that a rule id can't hold.
_OWN_NAME = re.compile(r"(?!__|enforcer\.|apicurio\.)[\w.-]{1,100}", re.ASCII | re.IGNORECASE)

# What each convention promises. A `format` is kept only where the sample has it.
_CLOUD_EVENTS: dict[str, dict[str, Any]] = {
    "ce_specversion": {"in": ["1.0"]},
    "ce_id": {"format": "uuid"},
    "ce_time": {"format": "date-time"},
}
_OUTBOX: dict[str, dict[str, Any]] = {OUTBOX_ID: {"format": "uuid"}}
# A header's `required` holds for tombstones too, and whoever deletes a key may send no header.
# So a draft only suggests it.
_ALWAYS_SENT = ("ce_specversion", "ce_id", "ce_source", "ce_type")


def type_names(sample: Sequence[Sampled]) -> tuple[str, list[str]] | None:
    """The header that names every record's type, and what it says of each that has a value."""
    records = [one for one in sample if one.value is not None]
    for name in _TYPE_HEADERS if records else ():
        texts = [_text(one.header(name)) for one in records]
        distinct = set(texts)
        if len(distinct) <= MAX_TYPES and all(map(_TYPE_NAME.fullmatch, distinct)):
            # They are copied into the contract, which is no place for anything personal.
            return None if header_suspicion("", distinct) else (name, texts)
    return None


def header_clauses(seed: Seed, schema: Schema) -> str:
    typed = _type_header(seed, schema)
    values: dict[str, list[str]] = {}
    for name, content in (header for one in seed.sample for header in one.headers):
        if _OWN_NAME.fullmatch(name) and (name in values or len(values) < MAX_HEADERS):
            values.setdefault(name, []).append(_text(content))
    conventions = _CLOUD_EVENTS | (_OUTBOX if seed.capture == "outbox" else {})
    lines, taken = [], {typed["name"].lower()} if typed else set()
    for name, texts in values.items():
        clause = seed.kept(f"headers.{name}", conventions.get(name, {}))
        if "format" in clause and not all(map(FORMATS[clause["format"]].holds, texts)):
            del clause["format"]
        why = header_suspicion(name, texts)
        if (clause := clause | ({"pii": True} if why else {})) and name.lower() not in taken:
            taken.add(name.lower())  # an entry covers its name in any case
            lines.append(f"  {inline(name)}: {inline(clause)}" + (f"  # {why}\n" if why else "\n"))
    text = f"type_header: {inline(typed)}\n" if typed else ""
    usual = (*_ALWAYS_SENT, OUTBOX_ID) if seed.capture == "outbox" else _ALWAYS_SENT
    if sent := [name for name in usual if name in values and name != typed.get("name")]:
        text += f"# If every tombstone has them too, add `required: true` to {', '.join(sent)}.\n"
    return text + "headers:\n" * bool(lines) + "".join(lines)


def _type_header(seed: Seed, schema: Schema) -> dict[str, Any]:
    found = type_names(seed.sample)
    if found is None or any(rule.startswith("type_header.") for rule in seed.left_out):
        return {}
    name, texts = found
    by_step = {step: record for record, step in type_steps(schema).items()}
    if by_step:
        records = [by_step[next(iter(event))] for event in seed.records]
    elif isinstance(schema, Record) and name == SPRING_TYPE:
        # Of the other headers, one value is more likely the first of several than the only one.
        records = [schema] * len(texts)
    else:
        return {}
    pairs = set(zip(texts, records, strict=True))
    if all(text in (record.name, record.full_name) for text, record in pairs):
        return {"name": name}
    types = dict(sorted(pairs, key=lambda pair: pair[0]))
    # Each value must name one type, and each type have a value, or its records could never pass.
    if len(types) < len(pairs) or not set(by_step.values()) <= set(records):
        return {}
    shorts = [record.name for record in set(records)]
    spelled = {t: r.name if shorts.count(r.name) == 1 else r.full_name for t, r in types.items()}
    return {"name": name, "types": spelled}


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")
