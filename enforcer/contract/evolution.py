"""Schema admission: may a schema write to this contract, or follow these schemas?"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import Compatibility
from enforcer.formats.base import Format
from enforcer.schema.aliases import under_own_names
from enforcer.schema.compatibility import (
    Mismatch,
    record_pairs,
)
from enforcer.schema.events import bracketed, event_types, type_steps
from enforcer.schema.kinds import branches_of, describe
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import find, join, split_type
from enforcer.schema.resolution import namesake, pair_branch

SchemaFinding: TypeAlias = tuple[str, Mismatch]  # a rule id, and what breaks it
Labelled: TypeAlias = tuple[str, Schema]  # what messages call a schema, and the schema

_WRITER = "the writer's schema"


def is_listed(contract: Contract, writer: Schema) -> bool:
    """Whether it is `schema` or in `history`, or is an event type there, with the same meaning."""
    identity, files = contract.format.identity(writer), (contract.schema, *contract.history)
    return any(identity == file.identity or identity in file.type_identities for file in files)


def schema_findings(contract: Contract, writer: Schema) -> list[SchemaFinding]:
    """Why records of this writer schema are refused. `unlisted_schemas` is left to the caller."""
    ours = contract.schema.parsed
    if not event_types(ours):
        return _writer_findings(contract, writer)
    # A union may hold types that the contract lacks. Only records of those types are refused.
    known = [branch for branch in branches_of(writer) if pair_branch(ours, branch)]
    if not known:
        return [("schema.unlisted", unlisted_types(ours, branches_of(writer)))]
    return _once(found for branch in known for found in _writer_findings(contract, branch))


def unlisted_types(ours: Schema, theirs: Sequence[Schema]) -> Mismatch:
    names = [one.full_name if isinstance(one, Record) else describe(one) for one in theirs]
    expected = f"one of the event types {', '.join(one.full_name for one in event_types(ours))}"
    observed = f"{' or '.join(names)}; add it to the contract's schema"
    path = bracketed(theirs[0]) if len(theirs) == 1 and isinstance(theirs[0], Record) else ""
    return Mismatch(path, expected, observed, f"the contract has no event type {observed}")


def _writer_findings(contract: Contract, writer: Schema) -> list[SchemaFinding]:
    format = contract.format
    current = (contract.schema.file.name, contract.schema.parsed)
    if is_listed(contract, writer):
        return list(_backward(format, current, (_WRITER, writer)))
    earlier = [(listed.file.name, listed.parsed) for listed in contract.history] + [current]
    spec = contract.spec
    writer = under_own_names(contract.schema.parsed, writer)
    found = succession_findings(
        format, earlier, (_WRITER, writer), spec.compatibility, spec.retired, current[1]
    )
    # Whatever the mode, the judge and every consumer read through the contract's schema.
    return _once([*found, *_forward(format, current, (_WRITER, writer))])


def succession_findings(
    format: Format,
    earlier: Sequence[Labelled],
    new: Labelled,
    compatibility: Compatibility,
    retired: Iterable[str] = (),
    whole: Schema | None = None,
) -> list[SchemaFinding]:
    """Why `new` may not follow `earlier`, which is oldest first.

    Each event type follows the earlier ones of its own name, and a new type follows nothing.
    `whole` is the contract's schema, where `new` is another, which may hold only some types.
    """
    schemas = [whole, *(old for _, old in earlier[-1:]), new[1]]
    typed = [schema for schema in schemas if schema and event_types(schema)]
    if not typed or not all(isinstance(one, Record) for one in branches_of(new[1])):
        return _type_findings(format, earlier, new, compatibility, retired)
    found: list[SchemaFinding] = []
    for record in branches_of(new[1]):
        step = _step_of(record, typed)
        kins = ((label, namesake(old, record, whole or new[1])) for label, old in earlier)
        past = [(label, kin) for label, kin in kins if kin]
        own = [path.removeprefix(f"{step}.") for path in _respelled(retired, typed[0])]
        findings = _type_findings(format, past, (new[0], record), compatibility, own)
        found += ((rule, mismatch.within(step)) for rule, mismatch in findings)
    if whole in (None, new[1]) and not compatibility.startswith("forward"):
        for label, old in earlier if compatibility.endswith("_transitive") else earlier[-1:]:
            for gone in (one for one in branches_of(old) if not namesake(new[1], one, old)):
                step, what = _step_of(gone, [old, *typed]), describe(gone)
                message = f"{label} has {what}, which {new[0]} lacks and so cannot read"
                found.append(("schema.backward", Mismatch(step, what, "no such type", message)))
    return _once(found)


def _step_of(branch: Schema, typed: Sequence[Schema]) -> str:
    for schema in typed:
        if isinstance(kin := namesake(schema, branch), Record):
            return type_steps(schema).get(kin, kin.name)
    return branch.name if isinstance(branch, Record) else ""


def _respelled(paths: Iterable[str], schema: Schema) -> Iterator[str]:
    """Those that start with an event type get that type's own step."""
    for path in paths:
        record, rest = split_type(schema, path)
        yield path if record is None else join(type_steps(schema)[record], rest)


def _type_findings(
    format: Format,
    earlier: Sequence[Labelled],
    new: Labelled,
    compatibility: Compatibility,
    retired: Iterable[str],
) -> list[SchemaFinding]:
    found: list[SchemaFinding] = []
    for old in reversed(earlier if compatibility.endswith("_transitive") else earlier[-1:]):
        if not compatibility.startswith("forward"):
            found += _backward(format, new, old)
        if not compatibility.startswith("backward"):
            found += _forward(format, old, new)
        found += (("schema.meaning", change) for change in format.meaning_changes(old[1], new[1]))
    # Under every mode, and against all of history: old records never leave a compacted topic.
    found += (("schema.retired", one) for _, old in earlier for one in format.reused(old, new[1]))
    reused = [path for path in retired if find(new[1], path)] + _revived(earlier, new[1])
    for path in reused:
        message = f"{path} is the name of a removed field, which old data and readers still know"
        found.append(("schema.retired", Mismatch(path, "a new name", "a retired name", message)))
    return _once(found)


def _backward(format: Format, newer: Labelled, older: Labelled) -> Iterator[SchemaFinding]:
    return (("schema.backward", mismatch) for mismatch in _unreadable(format, newer, older))


def _forward(format: Format, older: Labelled, newer: Labelled) -> Iterator[SchemaFinding]:
    return (("schema.forward", mismatch) for mismatch in _unreadable(format, older, newer))


def _unreadable(format: Format, reader: Labelled, writer: Labelled) -> list[Mismatch]:
    names = {"reader_name": reader[0], "writer_name": writer[0]}
    taker = pair_branch(reader[1], writer[1]) if event_types(reader[1]) else None
    if not isinstance(taker, Record):
        return format.read_problems(reader[1], writer[1], **names)
    step = type_steps(reader[1])[taker]
    return [one.within(step) for one in format.read_problems(taker, writer[1], **names)]


def _revived(earlier: Sequence[Labelled], new: Schema) -> list[str]:
    """Fields of `new` that some earlier schema had and the latest has dropped."""
    if len(earlier) < 2:
        return []
    latest = {ours: _names(theirs) for _, ours, theirs in _kin(new, earlier[-1][1])}
    return [
        join(path, name)
        for _, old in earlier[:-1]
        for path, ours, theirs in _kin(new, old)
        if ours in latest
        for name in sorted((_names(ours) & _names(theirs)) - latest[ours])
    ]


def _kin(new: Schema, old: Schema) -> Iterator[tuple[str, Record, Record]]:
    """The records that stand for each other. Aliases work one way, so both ways are tried."""
    yield from record_pairs(new, old)
    yield from ((path, ours, theirs) for path, theirs, ours in record_pairs(old, new))


def _names(record: Record) -> set[str]:
    return {field.name for field in record.fields}


def _once(findings: Iterable[SchemaFinding]) -> list[SchemaFinding]:
    """One finding for each rule and field, though many earlier schemas may give it."""
    first: dict[tuple[str, str], SchemaFinding] = {}
    for rule, mismatch in findings:
        first.setdefault((rule, mismatch.path), (rule, mismatch))
    return list(first.values())
