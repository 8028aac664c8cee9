"""Who really reads each published topic, and which schemas its producers still write."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from typing import Literal, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.formats.base import SchemaFile
from enforcer.journal.ledger import SchemaUse
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.monitor.query.view import View
from enforcer.ops.cluster.groups import GroupReading, readings
from enforcer.ops.cluster.subjects import parsed
from enforcer.ops.live_schemas import LiveSchema, carried_schemas
from enforcer.registry.client import Registry
from enforcer.registry.judging import fetch_writer
from enforcer.registry.subjects import name_of

# `unknown` is a registered consumer that names no group, so it cannot be looked for.
ReaderState: TypeAlias = Literal["reading", "stopped", "not seen", "unknown"]
SchemaStanding: TypeAlias = Literal["current", "earlier", "listed", "unlisted"]


@dataclass(frozen=True)
class TopicReader:
    group: str | None
    consumer: str | None  # its name in the contract
    team: str | None
    state: ReaderState
    members: int = 0
    lag: int | None = None
    unread_since: int | None = None  # the time of the oldest record that it has not committed

    @property
    def registered(self) -> bool:
        return self.consumer is not None


@dataclass(frozen=True)
class SchemaInUse:
    schema_id: str
    standing: SchemaStanding
    file: str | None
    records: int
    first_at: int
    last_at: int


@dataclass(frozen=True)
class ViewUsage:
    view: str
    topic: str
    readers: list[TopicReader]


@dataclass(frozen=True)
class Usage:
    contract: str
    version: str
    topic: str
    sunset: date | None
    readers: list[TopicReader]
    writers: list[SchemaInUse]
    views: list[ViewUsage]


def usage(
    cluster: Cluster, registry: Registry | None, view: View | None, contracts: Sequence[Contract]
) -> list[Usage]:
    """Without a `view` no writers are known; without a `registry`, not their schemas' files."""
    names = Names.of(cluster)
    topics = {one.spec.topics.published for contract in contracts for one in contract.outputs}
    found = readings(cluster, topics)
    found = [reading for reading in found if reading.group != names.observer_group]
    result = []
    for contract in contracts:
        spec, topic = contract.spec, contract.spec.topics.published
        readers = list(_readers(cluster, contract, found))
        views = [
            ViewUsage(name, one.spec.topics.published, list(_readers(cluster, one, found)))
            for name, one in contract.views.items()
        ]
        uses = view.schemas(contract.name) if view else []
        ids = {use.schema_id for use in uses if contract.format.wire.carries_schema}
        carried = carried_schemas(cluster, contract, [spec.topics.ingress, topic], ids)
        writers = [_writer(contract, registry, use, carried.get(use.schema_id)) for use in uses]
        sunset = spec.deprecated.sunset if spec.deprecated else None
        result.append(Usage(contract.name, spec.version, topic, sunset, readers, writers, views))
    return result


def _readers(
    cluster: Cluster, contract: Contract, found: list[GroupReading]
) -> Iterator[TopicReader]:
    consumers = sorted(contract.audience.items())
    found = [reading for reading in found if reading.topic == contract.spec.topics.published]
    marks = cluster.watermarks(contract.spec.topics.published) if found else {}
    for reading in found:
        state: ReaderState = "reading" if reading.members else "stopped"
        lag, since = _unread(cluster, reading, marks)
        known: list[tuple[str | None, str | None]] = [
            (name, consumer.team) for name, consumer in consumers if consumer.group == reading.group
        ]
        for name, team in known or [(None, None)]:
            yield TopicReader(reading.group, name, team, state, reading.members, lag, since)
    groups = {reading.group for reading in found}
    for name, consumer in consumers:
        if consumer.group not in groups:
            state = "not seen" if consumer.group else "unknown"
            yield TopicReader(consumer.group, name, consumer.team, state)


def _unread(
    cluster: Cluster, reading: GroupReading, marks: dict[int, tuple[int, int]]
) -> tuple[int | None, int | None]:
    if not reading.offsets:
        return None, None
    starts = {p: max(first, reading.offsets.get(p, first)) for p, (first, _) in marks.items()}
    # One offset short is caught up when that offset is only a transaction's marker.
    ends = {p: end for p, (_, end) in marks.items() if starts[p] < end}
    lag, timestamps = 0, []
    for partition, end in ends.items():
        start = {partition: starts[partition]}
        with closing(read_topic(cluster, reading.topic, start=start, end=ends)) as messages:
            if (oldest := next(messages, None)) is not None:
                lag += end - starts[partition]
                timestamps.append(oldest.timestamp()[1])
    return lag, min(timestamps, default=None)


def _writer(
    contract: Contract,
    registry: Registry | None,
    use: SchemaUse,
    carried: LiveSchema | None,
) -> SchemaInUse:
    standing: SchemaStanding
    listed = next(iter(_matching(contract, registry, use.schema_id, carried)), None)
    if listed is None:
        standing = "listed" if use.listed else "unlisted"
    else:
        standing = "current" if listed is contract.schema else "earlier"
    if listed and carried and carried.type:  # each event type may have a file of its own
        name = carried.type.full_name
        listed = next((one for one in listed.references if name_of(one.parsed) == name), listed)
    file = listed.file.name if listed else None
    return SchemaInUse(use.schema_id, standing, file, use.count, use.first_at, use.last_at)


def _matching(
    contract: Contract,
    registry: Registry | None,
    schema_id: str,
    carried: LiveSchema | None,
) -> Iterable[SchemaFile]:
    """The contract's schemas that have this id, newest first."""
    files = [contract.schema, *reversed(contract.history)]
    if carried is not None:
        return (file for file in files if file.identity == file.format.identity(carried.parsed))
    if not contract.format.wire.uses_registry:
        return (file for file in files if file.format.fingerprint(file.parsed) == schema_id)
    if registry is None and contract.format.wire.has_subjects:
        return ()
    ref = int(schema_id) if schema_id.isdecimal() else schema_id
    stored = fetch_writer(registry, contract, "value", ref)
    schema = None if stored is None else parsed(stored, contract.format, contract.schema.parsed)
    written = None if schema is None else contract.format.identity(schema)
    return (file for file in files if file.identity == written)
