"""Finds the schemas that a contract's producers write."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import is_listed
from enforcer.errors import EnforcerError
from enforcer.formats.base import SchemaFile
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.ops.cluster.recent import recent_records
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.judging import fetch_writer
from enforcer.registry.schemas import RegisteredSchema
from enforcer.schema.events import event_types
from enforcer.schema.model import Record, Schema
from enforcer.wire.base import Carried, Frame, Part, SchemaId, id_of

RECORDS_READ = 500
RECORDS_SEARCHED = 10_000
MAX_SCHEMAS = 20

Name: TypeAlias = SchemaId | Carried  # of a schema, in a record


class LiveSchema(NamedTuple):
    """A writer's schema."""

    id: SchemaId
    registered: RegisteredSchema
    parsed: Schema
    type: Record | None = None  # as the header of a record that carries it says


@dataclass
class Pulled:
    value: LiveSchema
    key: LiveSchema | None = None
    others: list[SchemaId] = field(default_factory=list)  # unlisted, and on earlier records
    recent: list[LiveSchema] = field(default_factory=list)  # all that were seen, newest first


def fetch(
    registry: Registry | None, contract: Contract, topic: str, id: Name, part: Part = "value"
) -> LiveSchema:
    file = contract.key_schema if part == "key" and contract.key_schema else contract.schema
    if isinstance(id, Carried):
        listed = [*(contract.history if part == "value" else ()), file]
        carried = file.format.carried(id.text, [one.parsed for one in listed])
        return LiveSchema(id.id, RegisteredSchema(id.text.decode()), carried)
    registered = fetch_writer(registry, contract, part, id, [topic])
    if registered is None:
        raise EnforcerError(f"the registry has no schema {id}; check --registry")
    schema = registered.parse_in(file.format, like=file.parsed)
    if isinstance(schema, str):
        raise EnforcerError(f"schema {id} is not {file.format.noun} schema: {schema}")
    return LiveSchema(id, registered, schema)


def named(cluster: Cluster, contract: Contract, topic: str, id: str) -> Pulled:
    """Where records carry their schemas, only a record can tell which one has that id."""
    topics = [topic, contract.spec.topics.dead_letter]
    if found := carried_schemas(cluster, contract, topics, {id}):
        return Pulled(found[id])
    raise EnforcerError(
        f"none of the last {RECORDS_SEARCHED:,} records of {' or '.join(topics)} carries schema "
        f"{id}; leave out --schema-id to take the newest record's"
    )


def carried_schemas(
    cluster: Cluster, contract: Contract, topics: list[str], ids: set[str]
) -> dict[str, LiveSchema]:
    """Those of the schemas with these ids that the topics' last records carry."""
    found: dict[str, LiveSchema] = {}
    for topic in filter(cluster.partition_counts().__contains__, topics if ids else ()):
        with closing(recent_records(cluster, topic, limit=RECORDS_SEARCHED)) as messages:
            for message in messages:
                one = _id_in(contract.schema, message.value(), [], "value")
                if isinstance(one, Carried) and one.id in ids and one.id not in found:
                    record = None
                    with suppress(UnreadableHeaders):
                        record = _type_in(contract, headers_of(message))
                    found[one.id] = fetch(None, contract, topic, one)._replace(type=record)
                if len(found) == len(ids):
                    return found
    return found


def _type_in(contract: Contract, headers: Headers) -> Record | None:
    values = contract.type_header if contract.format.wire.carries_schema else None
    return values.type_in(headers) if values else None


def newest(cluster: Cluster, registry: Registry | None, contract: Contract, topic: str) -> Pulled:
    """That of the newest record, passing over producers that still write one from `history`."""
    seen: dict[tuple[Name, Record | None], tuple[tuple[int, int], Name | None]] = {}
    for message in recent_records(cluster, topic, limit=RECORDS_READ):
        try:
            headers = headers_of(message)
        except UnreadableHeaders:
            continue
        if (id := _id_in(contract.schema, message.value(), headers, "value")) is None:
            continue
        use = id, _type_in(contract, headers)
        place = (message.timestamp()[1], message.offset() or 0)
        if use not in seen or place > seen[use][0]:
            seen[use] = place, _id_in(contract.key_schema, message.key(), headers, "key")
    found, refusal = [], None
    # A table has one schema at a time, and to fall back on an earlier one would undo a migration.
    most = 1 if contract.spec.cdc else MAX_SCHEMAS
    for id, record in sorted(seen, key=lambda use: seen[use][0], reverse=True)[:most]:
        try:
            found.append(fetch(registry, contract, topic, id)._replace(type=record))
        except RegistryUnavailable:
            raise
        except EnforcerError as error:
            refusal = refusal or error
    if not found and contract.format.wire.carries_schema:
        raise refusal or EnforcerError(
            f"no recent record on {topic} has a schema in its envelope; the connector needs "
            "value.converter.schemas.enable=true"
        )
    if not found:
        raise refusal or EnforcerError(
            f"no recent record on {topic} names a schema; pass --schema-id to name one yourself"
        )
    retired = {file.identity for file in contract.history} - {contract.schema.identity}
    value = next((w for w in found if contract.format.identity(w.parsed) not in retired), found[0])
    if event_types(contract.schema.parsed):
        # The newest record may be of a type that has not changed.
        value = next((w for w in found if not is_listed(contract, w.parsed)), value)
    key_id = next(key for (id, _), (_, key) in seen.items() if id_of(id) == value.id)
    key = None if key_id is None else fetch(registry, contract, topic, key_id, "key")
    others = [one.id for one in found if one is not value and not is_listed(contract, one.parsed)]
    return Pulled(value, key, others, found)


def _id_in(
    file: SchemaFile | None, data: bytes | None, headers: Headers, part: Part
) -> Name | None:
    frame = file.format.wire.unframe(data, headers, part) if file and data else None
    if not isinstance(frame, Frame) or frame.ref is None:
        return None
    return frame.ref if isinstance(frame.ref, Carried) else id_of(frame.ref)
