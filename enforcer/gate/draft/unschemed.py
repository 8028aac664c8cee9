"""A seed for records that have no schema and no registry, such as plain JSON."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from enforcer.contract.files.schema_file import parse_schema_files
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Misfit, Role
from enforcer.gate.draft.sample import Sampled, capture_of
from enforcer.gate.draft.seed import Seed, Start
from enforcer.schema.model import Schema


def from_records(blank: Seed, sample: Sequence[Sampled]) -> Start | None:
    """None unless most of them describe themselves. They come oldest first."""
    bodies = [one.value for one in sample if one.value is not None]
    if (inference := _inferred(blank, bodies, "records")) is None:
        return None
    # The first schema shows who wrote the records, and so which others they may yet write.
    if capture := capture_of(_parsed(*inference), blank.topic, sample):
        role: Role = "events" if capture == "outbox" else "table"
        inference = _inferred(blank, bodies, role) or inference
    text, wire = inference
    read, records, kept = _reader(text, wire), [], []
    for one in sample:
        with suppress(Misfit):
            records += [] if one.value is None else [read(one.value)]
            kept.append(one)
    seed = replace(
        blank,
        schemas={blank.name + format_named(SELF_DESCRIBING).suffix: text},
        format=SELF_DESCRIBING,
        wire=wire,
        records=records,
        keys=[one.key for one in kept if one.value is not None],
        sample=kept,
        capture=capture,
        # The connector derives each event's schema from that event, so none follows another.
        compatibility="forward" if capture == "outbox" and wire == "connect" else None,
    )
    return _with_key_schema(seed), _parsed(text, wire)


def _with_key_schema(seed: Seed) -> Seed:
    """A contract has one wire, so keys that are framed unlike the values are only text to it."""
    keys = [one.key for one in seed.sample if one.key is not None]
    inference = _inferred(replace(seed, name=f"{seed.name}_key"), keys, "key")
    if inference is None or inference[1] != seed.wire:
        return seed
    read = _reader(*inference)
    return replace(seed, key_schema=inference[0], keys=[_spelled(read, key) for key in seed.keys])


def _spelled(read: Callable[[bytes], Any], key: bytes | None) -> bytes | None:
    """The key's one value as text, to be compared with the fields."""
    with suppress(Misfit):
        value = key and read(key)
        parts = list(value.values()) if isinstance(value, dict) else [value]
        if len(parts) == 1 and isinstance(parts[0], str | int):
            return str(parts[0]).encode()
    return None


def _inferred(seed: Seed, bodies: Sequence[bytes], role: Role) -> tuple[str, str] | None:
    title = seed.name.title().replace("_", "").replace("-", "")
    return format_named(SELF_DESCRIBING).infer(bodies, title, role)


def _parsed(text: str, wire: str) -> Schema:
    format = format_named(SELF_DESCRIBING, wire)
    return parse_schema_files([(Path(f"sample{format.suffix}"), text)], format).parsed


def _reader(text: str, wire: str) -> Callable[[bytes], Any]:
    schema = _parsed(text, wire)
    return format_named(SELF_DESCRIBING, wire).sample_reader(schema, schema)
