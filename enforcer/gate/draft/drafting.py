"""The text of a first contract. It observes, so a wrong guess diverts no record."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.loading import load_bundle
from enforcer.contract.validation.field_types import is_all
from enforcer.contract.values import format_duration
from enforcer.formats import DEFAULT, format_named
from enforcer.gate.draft.names import CONTRACT_FILE
from enforcer.gate.draft.suggestions import MIN_VALUES, suggest, values_at
from enforcer.gate.draft.suspicion import suspicion
from enforcer.gate.stated import carried_into_draft
from enforcer.schema.events import event_types
from enforcer.schema.kinds import kind_of
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import Target, find, resolve, walk
from enforcer.text.terminal import printable

MAX_FIELDS = 2_000


@dataclass(frozen=True)
class Seed:
    """What is known before drafting."""

    name: str
    owner: str
    topic: str
    schemas: dict[str, str]  # file names and their text, the referenced types first
    key_schema: str | None = None
    records: Sequence[Any] = ()
    keys: Sequence[bytes | None] = ()
    retention: timedelta | None = None
    linked: bool = False  # `schemas` are where their names lead, and are not to be written
    folders: Sequence[str] = ()  # that hold `schemas`, to be named in their place
    roots: Sequence[str] = ()
    subjects: str = "topic"
    wire: str = "confluent"
    format: str = DEFAULT
    compacted: bool = False  # the topic keeps only each key's latest record

    @property
    def key_clause(self) -> dict[str, str]:
        format = format_named(self.format)
        suffix = format.suffix_of(self.key_schema or "")
        return {"format": format.name, "schema": f"{self.name}.key{suffix}"}

    @property
    def schema_clauses(self) -> dict[str, Any]:
        clauses = {"schema": list(self.folders or self.schemas), "root": list(self.roots)}
        clauses["format"] = [] if self.format == DEFAULT else [self.format]
        clauses["wire"] = [] if self.wire == "confluent" else [self.wire]
        return {
            key: names[0] if len(names) == 1 else names for key, names in clauses.items() if names
        }


Start: TypeAlias = tuple[Seed, Schema]  # with the seed's schema, parsed


def draft(seed: Seed) -> dict[str, str]:
    """The contract's files by relative name. They are known to load."""
    files = dict(seed.schemas)
    head = _head(seed)
    blank = load_bundle({CONTRACT_FILE: head, **files})
    schema = blank.schema.parsed
    # No path names a JSON property that has a dot in its name.
    targets = [one for one in islice(walk(schema), MAX_FIELDS) if find(schema, one.path)]
    values = {target.path: values_at(seed.records, target.path) for target in targets}
    suspects = {t.path: why for t in targets if (why := suspicion(t, values[t.path]))}
    # The loader knows what else a mark covers: descendants, and other uses of the type.
    marks = f"fields: {inline({path: {'pii': True} for path in suspects})}\n"
    marked = load_bundle({CONTRACT_FILE: head + marks, **files})
    if seed.key_schema is not None:
        files[seed.key_clause["schema"]] = seed.key_schema
    parts = [
        head + _key(seed, schema, *_key_candidates(seed, blank, targets, values)),
        _fields(seed, marked, targets, values, suspects),
        _RULES,
        _service(targets),
        _consumers(targets),
    ]
    bundle = {CONTRACT_FILE: "\n".join(parts), **files}
    bundle = carried_into_draft(bundle, seed.records)
    load_bundle(bundle)
    return bundle


def _head(seed: Seed) -> str:
    schema = "".join(f"{key}: {inline(value)}\n" for key, value in seed.schema_clauses.items())
    topics = {"ingress": f"{seed.topic}.in", "published": seed.topic}
    retention = f"retention: {format_duration(seed.retention)}\n" if seed.retention else ""
    registry = f"registry: {{subjects: {seed.subjects}}}\n" * (seed.subjects != "topic")
    return f"""\
# A draft. Fill in the commented clauses, check every guess, then run `enforcer lint`.
enforcer: 1
contract: {inline(seed.name)}
version: 1.0.0
owner: {inline(seed.owner)}  # a team in teams.yaml, never a person
# purpose: What this data is for, in one sentence.
# grain: what one record stands for
# tier: 2        # 1 to 3; sets the time to fix a breach
# layer: silver  # bronze, silver or gold
mode: observe    # only reports; docs/how-to/adopt-a-topic.md has the way to `enforce`
topics: {inline(topics)}
{retention}{schema}{registry}"""


def _key_candidates(
    seed: Seed, blank: Contract, targets: list[Target], values: dict[str, list[Any]]
) -> tuple[list[Target], dict[str, list[Any]]]:
    """With event types, the key can only equal a field that all of them have."""
    schema = blank.schema.parsed
    if not (types := event_types(schema)):
        return targets, values
    events = [event for record in seed.records for event in record.values()]
    shared = [resolve(schema, one.path) for one in islice(walk(types[0]), MAX_FIELDS)]
    return shared, {target.path: values_at(events, target.path) for target in shared}


def _key(seed: Seed, schema: Schema, targets: list[Target], values: dict[str, list[Any]]) -> str:
    clause, remarks = {}, []
    if seed.key_schema is not None:
        clause = seed.key_clause
    elif path := _equalled(seed, targets, values):
        clause = {"format": "string", "equals": path}
        remarks.append("true of every sampled record")
    hint = "" if clause else "# key: {format: string, equals: FIELD}\n"
    # A wrong `order` would lose an event or overwrite a newer one, so it is never a mere guess.
    if seed.compacted:
        clause["order"] = "latest"
        remarks.append("the topic is compacted")
    elif event_types(schema):
        clause["order"] = "any"
        remarks.append("events of several types don't replace each other")
    else:
        hint += _ORDER
    remark = f"  # {'; '.join(remarks)}" if remarks else ""
    return hint + (f"key: {inline(clause)}{remark}\n" if clause else "")


_ORDER = """\
# In `key`, say `order: latest` if a key's records are versions of one thing, or `order: any` if
# they are separate events. A replay needs to know.
"""


def _equalled(seed: Seed, targets: list[Target], values: dict[str, list[Any]]) -> str | None:
    """The path of the field that every sampled key equals."""
    if len(seed.keys) >= MIN_VALUES and len(set(seed.keys)) > 1:
        for target in targets:
            spelled = [None if v is None else str(v).encode() for v in values[target.path]]
            plain = is_all(target, frozenset({"string", "integer"})) and not target.repeated
            if plain and None not in spelled and spelled == list(seed.keys):
                return target.path
    return None


def _fields(
    seed: Seed,
    marked: Contract,
    targets: list[Target],
    values: dict[str, list[Any]],
    suspects: dict[str, str],
) -> str:
    lines = [
        "# Constraints: required, min, max, in, pattern, format, min_length, max_age and more."
    ]
    if len(seed.records) >= MIN_VALUES:
        lines.append(f"# Those below held for all {len(seed.records):,} sampled records.")
    lines.append("fields:")
    for target in targets:
        path = target.path
        clause = suggest(target, values[path], private=marked.is_pii(path))
        remark = target.describe() + " or null" * (target.nullable and bool(target.nodes))
        if is_all(target, frozenset({"decimal"})):
            remark += "; add `means`: its unit, and what it includes"
        if path in suspects:
            clause["pii"], remark = True, suspects[path]
        remark = printable(remark)
        if clause:
            lines.append(f"  {inline(path)}: {inline(clause)}  # {remark}")
        elif not all(isinstance(node, Record) for node in target.nodes):
            lines.append(f"  # {inline(path)}: {{}}  # {remark}")
    return "\n".join(lines) + "\n"


_RULES = """\
# rules:  # CEL, for what involves more than one field
#   name_of_the_rule: {check: 'ends_at >= starts_at', message: It cannot end before it starts.}
"""


def _service(targets: list[Target]) -> str:
    times = (
        t for t in targets if {kind_of(n) for n in t.nodes} == {"timestamp"} and not t.repeated
    )
    clock = min(times, key=lambda target: target.nullable or target.optional, default=None)
    promise = {"field": clock.path, "within": "15m"} if clock else {"max_silence": "1h"}
    return f"# service:\n#   freshness: {inline(promise)}\n"


def _consumers(targets: list[Target]) -> str:
    entry = {"team": "their-team", "reads": [target.path for target in targets[:2]]}
    return f"# consumers:  # who a breach or a change would hurt\n#   their_app: {inline(entry)}\n"
