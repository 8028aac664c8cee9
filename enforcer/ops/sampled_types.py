"""The event types among the schemas that a live topic's records name, and their subjects."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from enforcer.contract.model import RegistryTerms
from enforcer.errors import EnforcerError
from enforcer.formats.base import Format, SchemaFileError
from enforcer.registry.client import Registry
from enforcer.registry.subjects import subject_of
from enforcer.schema.events import event_types
from enforcer.schema.model import Record, Schema

Strategy: TypeAlias = Literal["topic", "record", "topic_record"]

# Without a subject of its own, a rarer type than this is taken for a stray record.
LEAST_SHARE = 0.05


class Seen(NamedTuple):
    """A writer schema of the sample."""

    id: int
    schema: Schema
    document: Any  # as a file that needs no references
    records: int


class EventTypes(NamedTuple):
    schema: Schema  # their union
    documents: dict[str, Any]  # each type's, by the name that `root` gives it


def strategy_of(registry: Registry, topic: str, seen: Seen) -> Strategy:
    """The subject name strategy under which this schema was registered for the topic."""
    if isinstance(seen.schema, Record):
        for strategy in ("topic", "topic_record", "record"):
            terms = RegistryTerms(subjects=strategy)
            versions = registry.versions(subject_of(topic, "value", terms, seen.schema.full_name))
            if any(version.id == seen.id for version in versions.values()):
                return strategy
    return "topic"


def separate_types(
    registry: Registry | None, format: Format, topic: str, writers: list[Seen], strategy: Strategy
) -> EventTypes | None:
    """None unless several types are written each under its own id. The commonest comes first."""
    by_name: dict[str, list[Seen]] = {}
    for seen in writers:
        if isinstance(seen.schema, Record):
            by_name.setdefault(seen.schema.full_name, []).append(seen)
    least = max(2, LEAST_SHARE * sum(seen.records for seen in writers))
    documents = {}
    for name, versions in by_name.items():
        is_regular = sum(seen.records for seen in versions) >= least or (
            strategy != "topic"
            and registry
            and strategy_of(registry, topic, versions[0]) == strategy
        )
        if is_regular:
            documents[name] = max(versions, key=lambda seen: seen.id).document
    for seen in sorted(writers, key=lambda seen: -seen.id) if documents else ():
        for record in event_types(seen.schema):
            documents.setdefault(record.full_name, format.document(format.standalone(record)))
    short = [name.rpartition(".")[2] for name in documents]
    # Under one subject, the same name in another namespace is one type that was moved.
    if len(set(short) if strategy == "topic" else short) < 2:
        return None
    names = {
        name if short.count(own) > 1 else own: name
        for name, own in zip(documents, short, strict=True)
    }
    return EventTypes(
        _union(format, topic, documents), {own: documents[name] for own, name in names.items()}
    )


def _union(format: Format, topic: str, documents: Mapping[str, Any]) -> Schema:
    try:
        texts = {format.text_of(one): Path(name) for name, one in documents.items()}
        file = format.load([(name, text) for text, name in texts.items()])
    except SchemaFileError as error:
        raise EnforcerError(
            f"the event types of {topic} do not fit into one schema: in {error.file}, {error}. "
            "Draft from their files, with one version of each type that they share"
        ) from None
    defined = {record.full_name: record for record in format.record_types(file)}
    return format.rooted(file, [defined[name] for name in documents]).parsed
