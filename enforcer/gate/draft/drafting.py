"""The text of a first contract. It observes, so a wrong guess diverts no record."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.loading import load_bundle
from enforcer.contract.validation.field_types import is_all
from enforcer.contract.values import format_duration
from enforcer.gate.draft.headers import header_clauses
from enforcer.gate.draft.keys import key_terms
from enforcer.gate.draft.names import CONTRACT_FILE
from enforcer.gate.draft.seed import Seed
from enforcer.gate.draft.suggestions import MIN_VALUES, suggest, values_at
from enforcer.gate.draft.suspicion import suspicion
from enforcer.gate.stated import carried_into_draft
from enforcer.schema.events import event_types
from enforcer.schema.kinds import kind_of
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import Target, find, walk
from enforcer.text.terminal import printable

MAX_FIELDS = 2_000

_CLOSED = """\
# The schema forbids other properties, so under the default, `full_transitive`, adding one would be
# a breaking change. With this, consumers that validate records must take a new schema first.
compatibility: backward_transitive
"""


def draft(seed: Seed) -> dict[str, str]:
    """The contract's files by relative name. They are known to load."""
    least = outline(seed)
    files, schema = seed.files, least.schema.parsed
    growth = _CLOSED * least.format.is_closed(schema)
    targets = list(islice(nameable(schema), MAX_FIELDS))
    values = {target.path: values_at(seed.records, target.path) for target in targets}
    suspects = {t.path: why for t in targets if (why := suspicion(t, values[t.path]))}
    # The loader knows what else a mark covers: descendants, and other uses of the type.
    marked = outline(seed, suspects)
    key, key_file = key_terms(seed, _key_candidates(seed, schema, targets, values))
    files |= key_file
    parts = [
        _head(seed) + growth + _key(seed, schema, key) + header_clauses(seed, schema),
        _fields(seed, marked, targets, values, suspects),
        _RULES,
        _service(targets),
        _consumers(targets),
    ]
    bundle = {CONTRACT_FILE: "\n".join(parts), **files}
    bundle = carried_into_draft(bundle, seed.left_out)
    load_bundle(bundle)
    return bundle


def outline(seed: Seed, personal: Iterable[str] = ()) -> Contract:
    """The least contract that has the seed's schemas, with `pii` on those paths."""
    fields: dict[str, dict[str, Any]] = {path: {"pii": True} for path in personal}
    for path, names in seed.embeds.items():
        fields.setdefault(path, {})["embeds"] = names
    return load_bundle({CONTRACT_FILE: f"{_head(seed)}fields: {inline(fields)}\n", **seed.files})


def nameable(schema: Schema) -> Iterator[Target]:
    """No path names a JSON property that is empty, or has a dot or a star in its name."""
    for target in walk(schema):
        names = (field.name for step in target.lineage() for field in step.fields)
        if all(name and {".", "*"}.isdisjoint(name) for name in names):
            yield target


def _head(seed: Seed) -> str:
    schema = "".join(f"{key}: {inline(value)}\n" for key, value in seed.schema_clauses.items())
    topics = {"ingress": f"{seed.topic}.in", "published": seed.topic}
    retention = f"retention: {format_duration(seed.retention)}\n" if seed.retention else ""
    terms = {"subjects": seed.subjects} if seed.subjects != "topic" else {}
    if seed.capture == "outbox" and seed.wire == "confluent":
        terms["compatibility"] = "keep"  # a schema that the registry refuses stops the connector
    registry = f"registry: {inline(terms)}\n" * bool(terms)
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
    seed: Seed, schema: Schema, targets: list[Target], values: dict[str, list[Any]]
) -> list[tuple[Target, list[Any]]]:
    """With event types, the key can only equal a field that all of them have."""
    if not (types := event_types(schema)):
        return [(target, values[target.path]) for target in targets]
    events = [event for record in seed.records for event in record.values()]
    shared = (find(schema, one.path) for one in islice(nameable(types[0]), MAX_FIELDS))
    return [(target, values_at(events, target.path)) for target in shared if target]


def _key(seed: Seed, schema: Schema, terms: dict[str, str]) -> str:
    clause = dict(sorted(terms.items(), key=lambda term: term[0] == "equals"))
    remarks = ["true of every sampled record"] * ("equals" in clause)
    hint = "" if clause else "# key: {format: string, equals: FIELD}\n"
    # A wrong `order` would lose an event or overwrite a newer one, so it is never a mere guess.
    if seed.compacted:
        clause["order"] = "latest"
        remarks.append("the topic is compacted")
    elif seed.capture == "outbox":
        clause["order"] = "any"
        remarks.append("an outbox's events don't replace each other")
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
    if "" in seed.embeds:
        lines.append(f"  '': {inline({'embeds': seed.embeds['']})}  # the whole value is JSON text")
    for target in targets:
        path = target.path
        clause = seed.kept(path, suggest(target, values[path], private=marked.is_pii(path)))
        if seed.capture == "outbox" and not event_types(marked.schema.parsed):
            # The next event may be of a type that lacks the field. If its schema lacks it too,
            # any constraint would refuse that schema.
            clause.pop("required", None)
            clause = {} if seed.has_schema_per_event else clause
        remark = target.describe() + " or null" * (target.nullable and bool(target.nodes))
        if is_all(target, frozenset({"decimal"})):
            remark += "; add `means`: its unit, and what it includes"
        if path in seed.embeds:
            clause["embeds"] = seed.embeds[path]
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
