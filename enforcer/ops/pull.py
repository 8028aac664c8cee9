"""The schema that a contract's producers write, and the edits that bring it into its files."""

from dataclasses import dataclass, field
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import is_listed
from enforcer.contract.files.editing import set_value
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
from enforcer.registry.subjects import name_of
from enforcer.schema.debezium import allowed_values
from enforcer.schema.events import event_types
from enforcer.schema.model import Schema, Union
from enforcer.wire.base import Frame, Part, SchemaId, id_of

RECORDS_READ = 500
MAX_SCHEMAS = 20


class LiveSchema(NamedTuple):
    """A writer's schema."""

    id: SchemaId
    registered: RegisteredSchema
    parsed: Schema


@dataclass
class Pulled:
    value: LiveSchema
    key: LiveSchema | None = None
    others: list[SchemaId] = field(default_factory=list)  # unlisted, and on earlier records


def fetch(
    registry: Registry | None, contract: Contract, topic: str, id: SchemaId, part: Part = "value"
) -> LiveSchema:
    file = contract.key_schema if part == "key" and contract.key_schema else contract.schema
    registered = fetch_writer(registry, contract, part, id, [topic])
    if registered is None:
        raise EnforcerError(f"the registry has no schema {id}; check --registry")
    schema = registered.parse_in(file.format, file.format.root_of(file.parsed))
    if isinstance(schema, str):
        raise EnforcerError(f"schema {id} is not {file.format.noun} schema: {schema}")
    return LiveSchema(id, registered, schema)


def newest(cluster: Cluster, registry: Registry | None, contract: Contract, topic: str) -> Pulled:
    """That of the newest record, passing over producers that still write one from `history`."""
    seen: dict[SchemaId, tuple[tuple[int, int], SchemaId | None]] = {}
    for message in recent_records(cluster, topic, limit=RECORDS_READ):
        try:
            headers = headers_of(message)
        except UnreadableHeaders:
            continue
        id = _id_in(contract.schema, message.value(), headers, "value")
        place = (message.timestamp()[1], message.offset() or 0)
        if id is not None and (id not in seen or place > seen[id][0]):
            seen[id] = place, _id_in(contract.key_schema, message.key(), headers, "key")
    found, refusal = [], None
    # A table has one schema at a time, and to fall back on an earlier one would undo a migration.
    most = 1 if contract.spec.cdc else MAX_SCHEMAS
    for id in sorted(seen, key=lambda id: seen[id][0], reverse=True)[:most]:
        try:
            found.append(fetch(registry, contract, topic, id))
        except RegistryUnavailable:
            raise
        except EnforcerError as error:
            refusal = refusal or error
    if not found:
        raise refusal or EnforcerError(
            f"no recent record on {topic} names a schema; pass --schema-id to name one yourself"
        )
    retired = {file.identity for file in contract.history} - {contract.schema.identity}
    value = next((w for w in found if contract.format.identity(w.parsed) not in retired), found[0])
    if event_types(contract.schema.parsed):
        # The newest record may be of a type that has not changed.
        value = next((w for w in found if not is_listed(contract, w.parsed)), value)
    key_id = seen[value.id][1]
    key = None if key_id is None else fetch(registry, contract, topic, key_id, "key")
    others = [one.id for one in found if one is not value and not is_listed(contract, one.parsed)]
    return Pulled(value, key, others)


def _id_in(
    file: SchemaFile | None, data: bytes | None, headers: Headers, part: Part
) -> SchemaId | None:
    frame = file.format.wire.unframe(data, headers, part) if file and data else None
    return id_of(frame.ref) if isinstance(frame, Frame) and frame.ref is not None else None


def edits(contract: Contract, pulled: Pulled) -> dict[str, str]:
    """The new text of each file that changes, by its name in the contract's bundle."""
    format, value = contract.format, pulled.value
    texts: dict[str, str] = {}
    if not is_listed(contract, value.parsed):
        texts |= _schema_edits(contract, contract.schema, value)
    elif format.identity(value.parsed) != contract.schema.identity:
        return texts
    elif allowed_values(value.parsed) != allowed_values(contract.schema.parsed):
        texts |= _schema_edits(contract, contract.schema, value)
    key, ours = pulled.key, contract.key_schema
    if key and ours and ours.format.identity(key.parsed) != ours.identity:
        texts |= _schema_edits(contract, ours, key)
    texts[contract.file.name] = _with_allowed_values(contract, value.parsed)
    return {name: text for name, text in texts.items() if text != contract.bundle[name]}


def _schema_edits(contract: Contract, ours: SchemaFile, theirs: LiveSchema) -> dict[str, str]:
    names = {contract.file.parent / name: name for name in contract.bundle}
    format = ours.format
    if not ours.references and not _is_one_of_several(ours.parsed, theirs.parsed):
        whole = format.file_text(theirs.registered.text, theirs.registered.dependencies, ours.text)
        return {names[ours.file]: whole}
    # The contract keeps its types in several files, so each goes where its namesake is.
    files = {name_of(one.parsed): one for one in (*ours.references, ours.unrooted or ours)}
    parts = [*theirs.registered.dependencies, (name_of(theirs.parsed), theirs.registered.text)]
    if ours.unrooted and isinstance(theirs.parsed, Union) and theirs.registered.dependencies:
        parts.pop()  # a union of references, for which `root` stands here
    texts = {}
    for name, text in parts:
        file = files.get(name) or next((f for f in files.values() if f.file.name == name), None)
        if file is None:
            raise EnforcerError(
                f"{contract.name} has no file that holds only {name or 'the top-level type'}, of "
                f"schema {theirs.id}. Copy it from the registry into `schema` by hand"
            )
        if format.document(text) != file.document:
            texts[names[file.file]] = format.file_text(text, (), file.text)
    return texts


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
