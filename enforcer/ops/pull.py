"""The edits that bring a producer's schema into a contract's files."""

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import is_listed
from enforcer.contract.files.editing import set_value
from enforcer.contract.files.yaml_schemas import as_kept_in
from enforcer.errors import EnforcerError
from enforcer.formats import SELF_DESCRIBING
from enforcer.formats.base import SchemaFile
from enforcer.gate.stated import carried_by_pull, states_more
from enforcer.ops.live_schemas import LiveSchema, Pulled
from enforcer.registry.subjects import name_of
from enforcer.schema.debezium import allowed_values
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Schema, Union
from enforcer.schema.resolution import pair_branch


def edits(contract: Contract, pulled: Pulled) -> dict[str, str]:
    """The new text of each file that changes, by its name in the contract's bundle."""
    format, value = contract.format, pulled.value
    texts: dict[str, str] = {}
    new = value.parsed
    is_current = format.identity(new) == contract.schema.identity
    has_more = is_current and (
        states_more(format, new, contract.schema.parsed) or _changes_embedded(contract, value)
    )
    if format.wire.carries_schema and event_types(contract.schema.parsed):
        texts |= _event_type_edits(contract, pulled.recent or [value])
    elif format.wire.carries_schema:
        if is_listed(contract, new) and not is_current:
            return texts
        # It matches a file that says less than it does, so the file may still have much to gain.
        texts |= _envelope_edits(contract, contract.schema, [value, *pulled.recent])
        new = format.carried(value.registered.text.encode())
    elif has_more or not is_listed(contract, new):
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


def _changes_embedded(contract: Contract, theirs: LiveSchema) -> bool:
    """Whether its files have an unlisted version of the messages that an Any embeds."""
    for path, ours in contract.schema.embedded.items():
        if ours.format.name == SELF_DESCRIBING:
            continue
        held = theirs.registered.parse_in(ours.format, like=ours.parsed)
        if isinstance(held, str) or _names(held) != _names(ours.parsed):
            continue
        listed = {one.identity for one in (ours, *contract.embedded_history.get(path, ()))}
        if ours.format.identity(held) not in listed:
            return True
    return False


def _names(schema: Schema) -> set[str | None]:
    return set(map(name_of, branches_of(schema)))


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
