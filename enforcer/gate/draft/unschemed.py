"""A seed for records that have no schema and no registry, such as plain JSON."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from enforcer.contract.files.schema_file import parse_schema_files
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Misfit, Role
from enforcer.gate.draft.drafting import outline
from enforcer.gate.draft.headers import type_names
from enforcer.gate.draft.names import words
from enforcer.gate.draft.sample import TABLES, Sampled, capture_of
from enforcer.gate.draft.seed import Seed, Start
from enforcer.schema.debezium import OUTBOX_PAYLOAD
from enforcer.schema.events import type_steps
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import find


class Inferred(NamedTuple):
    text: str
    wire: str
    schema: Schema
    read: Callable[[bytes], Any]  # raises `Misfit`


def inferred(name: str, bodies: Sequence[bytes], role: Role) -> Inferred | None:
    """None unless most of them describe themselves."""
    title = "".join(word.title() for word in words(name)) or "Record"
    if (found := format_named(SELF_DESCRIBING).infer(bodies, title, role)) is None:
        return None
    text, wire = found
    format = format_named(SELF_DESCRIBING, wire)
    schema = parse_schema_files([(Path(f"sample{format.suffix}"), text)], format).parsed
    return Inferred(text, wire, schema, format.sample_reader(schema, schema))


def from_records(blank: Seed, sample: Sequence[Sampled]) -> Start | None:
    """None unless most of them describe themselves. They come oldest first."""
    bodies = [one.value for one in sample if one.value is not None]
    if (whole := inferred(blank.name, bodies, "records")) is None:
        return None
    # The first schema shows who wrote the records, and so which others they may yet write.
    capture = capture_of(whole.schema, blank.topic, sample)
    role: Role = "table" if capture in TABLES else "events" if capture else "records"
    stated = whole.text
    if capture:
        whole = inferred(blank.name, bodies, role) or whole
    # The wire passes over the schema of an expanded payload, but knows it only by its usual name.
    varies = capture == "outbox" and whole.wire == "connect" and whole.text == stated
    varies = varies and isinstance(whole.schema, Record) and not find(whole.schema, OUTBOX_PAYLOAD)
    records, kept = [], []
    for one in sample:
        with suppress(Misfit):
            records += [] if one.value is None else [whole.read(one.value)]
            kept.append(one)
    seed = replace(
        blank,
        schemas={blank.name + format_named(SELF_DESCRIBING).suffix: whole.text},
        format=SELF_DESCRIBING,
        wire=whole.wire,
        records=records,
        keys=[one.key for one in kept if one.value is not None],
        sample=kept,
        capture=capture,
        has_schema_per_event=varies,
        compatibility="forward" if varies else None,
    )
    seed = _with_key_schema(seed)
    return (role != "table" and _by_event_type(seed, role)) or (seed, whole.schema)


def _by_event_type(seed: Seed, role: Role) -> Start | None:
    """A schema for each of the types that a header names, if it names several."""
    texts = found[1] if (found := type_names(seed.sample)) else []
    bodies = [one.value for one in seed.sample if one.value is not None]
    types: dict[str, tuple[str, Inferred]] = {}
    for text, name in _short_names(texts).items():
        own = inferred(name, [b for b, t in zip(bodies, texts, strict=True) if t == text], role)
        if own is None or own.wire != seed.wire or not isinstance(own.schema, Record):
            return None
        types[text] = own.schema.name, own
    suffix = format_named(SELF_DESCRIBING).suffix
    schemas = {name + suffix: own.text for name, own in types.values()}
    # Some file systems ignore case, and in Connect's envelope the types may all have one name.
    if not 1 < len(types) == len({name.lower() for name in schemas}):
        return None
    typed = replace(seed, schemas=schemas, roots=[name for name, _ in types.values()])
    schema = outline(typed).schema.parsed
    steps = {record.name: step for record, step in type_steps(schema).items()}
    events = zip(texts, seed.records, strict=True)
    return replace(typed, records=[{steps[types[t][0]]: event} for t, event in events]), schema


def _short_names(texts: Sequence[str]) -> dict[str, str]:
    """Each distinct name without the words, such as a package's, that start all of them."""
    parts = {text: text.replace("$", ".").split(".") for text in dict.fromkeys(texts)}
    while len({one[0] for one in parts.values()}) == 1 < min(map(len, parts.values())):
        parts = {text: one[1:] for text, one in parts.items()}
    return {text: "_".join(one) for text, one in parts.items()}


def _with_key_schema(seed: Seed) -> Seed:
    """A contract has one wire, so keys that are framed unlike the values are only text to it."""
    keys = [one.key for one in seed.sample if one.key is not None]
    found = inferred(f"{seed.name}_key", keys, "key")
    if found is None or found.wire != seed.wire:
        return seed
    spelled = [_spelled(found.read, key) for key in seed.keys]
    return replace(seed, key_schema=found.text, keys=spelled)


def _spelled(read: Callable[[bytes], Any], key: bytes | None) -> bytes | None:
    """The key's one value as text, to be compared with the fields."""
    with suppress(Misfit):
        value = key and read(key)
        parts = list(value.values()) if isinstance(value, dict) else [value]
        if len(parts) == 1 and isinstance(parts[0], str | int):
            return str(parts[0]).encode()
    return None
