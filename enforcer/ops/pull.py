"""The schema that a contract's producers write, and the edits that bring it into its files."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import is_listed
from enforcer.contract.files.editing import set_value
from enforcer.contract.files.yaml_schemas import as_kept_in
from enforcer.errors import EnforcerError
from enforcer.formats.base import SchemaFile
from enforcer.gate.stated import carried_by_pull, states_more
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.ops.cluster.recent import recent_records
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.judging import fetch_writer
from enforcer.registry.schemas import RegisteredSchema
from enforcer.registry.subjects import name_of
from enforcer.schema.debezium import allowed_values
from enforcer.schema.events import event_types
from enforcer.schema.model import Record, Schema, Union
from enforcer.schema.resolution import pair_branch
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
    if found := carried(cluster, contract, topics, {id}):
        return Pulled(found[id])
    raise EnforcerError(
        f"none of the last {RECORDS_SEARCHED:,} records of {' or '.join(topics)} carries schema "
        f"{id}; leave out --schema-id to take the newest record's"
    )


def carried(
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


def edits(contract: Contract, pulled: Pulled) -> dict[str, str]:
    """The new text of each file that changes, by its name in the contract's bundle."""
    format, value = contract.format, pulled.value
    texts: dict[str, str] = {}
    new = value.parsed
    is_current = format.identity(new) == contract.schema.identity
    has_new_rules = is_current and states_more(format, new, contract.schema.parsed)
    if format.wire.carries_schema and event_types(contract.schema.parsed):
        texts |= _event_type_edits(contract, pulled.recent or [value])
    elif format.wire.carries_schema:
        if is_listed(contract, new) and not is_current:
            return texts
        # It matches a file that says less than it does, so the file may still have much to gain.
        texts |= _envelope_edits(contract, contract.schema, [value, *pulled.recent])
        new = format.carried(value.registered.text.encode())
    elif has_new_rules or not is_listed(contract, new):
        texts |= _schema_edits(contract, contract.schema, value)
    elif not is_current:
        return texts
    elif allowed_values(value.parsed) != allowed_values(contract.schema.parsed):
        texts |= _schema_edits(contract, contract.schema, value)
    key, ours = pulled.key, contract.key_schema
    if (
        key
        and ours
        and (ours.format.wire.carries_schema or ours.format.identity(key.parsed) != ours.identity)
    ):
        texts |= _schema_edits(contract, ours, key)
    text = _with_allowed_values(contract, new)
    texts[contract.file.name] = carried_by_pull(contract, texts, text)
    return {name: text for name, text in texts.items() if text != contract.bundle[name]}


def _event_type_edits(contract: Contract, recent: list[LiveSchema]) -> dict[str, str]:
    """Each schema goes into the file of the type that its header or its own name stands for."""
    schema, format = contract.schema, contract.format
    whole = schema.unrooted or schema
    files = {name_of(one.parsed): one for one in (*schema.references, whole)}
    retired = {one for file in contract.history for one in file.type_identities}
    retired -= schema.type_identities
    by_file: dict[SchemaFile, list[LiveSchema]] = {}
    for one in recent:
        record = one.type or pair_branch(
            schema.parsed, format.carried(one.registered.text.encode())
        )
        if record is not None and format.identity(one.parsed) not in retired:
            by_file.setdefault(files.get(name_of(record), whole), []).append(one)
    if not by_file and not all(format.identity(one.parsed) in retired for one in recent):
        raise EnforcerError(
            f"neither its name nor a `type_header` says which of {contract.name}'s event types "
            f"schema {recent[0].id} is. Make the change by hand"
        )
    texts: dict[str, str] = {}
    for file, schemas in by_file.items():
        texts |= _envelope_edits(contract, file, schemas, is_event_type=True)
    return texts


def _envelope_edits(
    contract: Contract, ours: SchemaFile, theirs: list[LiveSchema], *, is_event_type: bool = False
) -> dict[str, str]:
    stated = [one.registered.text.encode() for one in theirs]
    text = ours.format.pulled_text(stated, ours, is_event_type=is_event_type)
    return {} if text == ours.text else _as_file(contract, ours, text)


def _schema_edits(contract: Contract, ours: SchemaFile, theirs: LiveSchema) -> dict[str, str]:
    format = ours.format
    if format.wire.carries_schema:
        return _envelope_edits(contract, ours, [theirs])
    if not ours.references and not _is_one_of_several(ours.parsed, theirs.parsed):
        whole = format.file_text(theirs.registered.text, theirs.registered.dependencies, ours.text)
        return _as_file(contract, ours, whole)
    # The contract keeps its types in several files, so each goes where its namesake is.
    files = {name_of(one.parsed): one for one in (*ours.references, ours.unrooted or ours)}
    parts = [*theirs.registered.dependencies, (name_of(theirs.parsed), theirs.registered.text)]
    if ours.unrooted and isinstance(theirs.parsed, Union) and theirs.registered.dependencies:
        parts.pop()  # a union of references, for which `root` stands here
    texts: dict[str, str] = {}
    for name, text in (part for part in parts if not format.is_built_in(part[0] or "")):
        imported = (f for f in files.values() if f"/{f.file.as_posix()}".endswith(f"/{name}"))
        file = files.get(name) or next(imported, None)
        if file is None:
            raise EnforcerError(
                f"{contract.name} has no file that holds only {name or 'the top-level type'}, of "
                f"schema {theirs.id}. Copy it from the registry into `schema` by hand"
            )
        if format.document(text) != file.document:
            texts |= _as_file(contract, file, format.file_text(text, (), file.text))
    return texts


def _as_file(contract: Contract, ours: SchemaFile, text: str) -> dict[str, str]:
    name = next(name for name in contract.bundle if contract.file.parent / name == ours.file)
    return {name: as_kept_in(name, text, contract.bundle[name]) if ours.format.in_yaml else text}


def _is_one_of_several(ours: Schema, theirs: Schema) -> bool:
    """To write one event type over a file that holds them all would lose the others."""
    return isinstance(ours, Union) and not isinstance(theirs, Union)


def _with_allowed_values(contract: Contract, new: Schema) -> str:
    """An `in` that lists a database enum's values follows that enum."""
    text, now = contract.bundle[contract.file.name], allowed_values(new)
    for path, was in allowed_values(contract.schema.parsed).items():
        keys, clause = ("fields", path, "in"), contract.spec.fields.get(path)
        follows = clause is not None and clause.in_ == was and not contract.source.origin_of(*keys)
        if follows and now.get(path, was) != was:
            text = set_value(text, keys, now[path])
    return text
