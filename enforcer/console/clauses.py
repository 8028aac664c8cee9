"""A contract's fields and rules as rows of a table."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from enforcer.console.wording import ClauseText, constraint
from enforcer.contract.contract import Contract
from enforcer.contract.headers.values import header_type
from enforcer.contract.model import header_path
from enforcer.contract.rule_ids import TYPE_MISMATCH, TYPE_MISSING, TYPE_UNKNOWN, waivable_rules
from enforcer.contract.values import format_duration, format_percent
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Enum, Map, Schema
from enforcer.schema.paths import find, typed_paths, walk

# A field with a clause is always listed.
MOST_PLAIN_FIELDS = 400


class FieldRow(NamedTuple):
    path: str
    type: str
    constraints: dict[str, ClauseText]  # by rule id
    labels: list[str]
    means: str
    read_by: tuple[str, ...]
    symbols: ClauseText | None  # of an enum


class RuleRow(NamedTuple):
    rule: str
    check: str
    message: str
    action: str


def field_rows(contract: Contract) -> list[FieldRow]:
    schema, clauses = contract.schema.parsed, contract.spec.fields
    targets = {target.path: target for target in islice(walk(schema), MOST_PLAIN_FIELDS)}
    named = (path for written in clauses for path in typed_paths(schema, written))
    targets |= {path: target for path in named if (target := find(schema, path))}
    rows = []
    for path, target in targets.items():
        entries = contract.clauses_at(path)
        if path.endswith("*") and not entries:
            continue
        clause = contract.clause_at(path)
        promised = {
            f"{written}:{name}": constraint(name, value)
            for written, entry in entries.items()
            for name, value in (
                entry.constraints() | {"references": entry.references, "embeds": entry.embeds}
            ).items()
            if value is not None
        }
        mask = contract.mask_of(path)
        labels = ["pii" * contract.is_pii(path), mask and f"mask: {mask}", clause.action]
        rows.append(
            FieldRow(
                path,
                target.describe() + " or null" * (target.nullable and bool(target.nodes)),
                promised,
                [label for label in labels if label],
                clause.means or next((field.doc for field in target.fields if field.doc), ""),
                contract.read_by(path),
                constraint("one of", symbols) if (symbols := _symbols(target.nodes)) else None,
            )
        )
    return rows


def header_rows(contract: Contract) -> list[FieldRow]:
    rows = []
    for name, clause in contract.spec.headers.items():
        path = header_path(name)
        promised = {f"{path}:{key}": constraint(key, v) for key, v in clause.constraints().items()}
        is_pii = clause.pii or bool(clause.mask)
        labels = ["pii" * is_pii, clause.mask and f"mask: {clause.mask}", clause.action]
        kind, shown = header_type(clause).name, [label for label in labels if label]
        rows.append(
            FieldRow(name, kind, promised, shown, clause.means or "", contract.read_by(""), None)
        )
    return rows


def _symbols(nodes: Iterable[Schema]) -> list[str]:
    """Of the enums that these types are, or are collections of."""
    found: list[str] = []
    for node in nodes:
        if isinstance(node, Enum):
            found += node.symbols
        elif isinstance(node, Array | Map):
            found += _symbols(branches_of(item_type(node)))
    return list(dict.fromkeys(found))


def rule_rows(contract: Contract) -> list[RuleRow]:
    spec = contract.spec
    usual = spec.on_violation
    rows = [
        RuleRow(
            name,
            rule.check,
            (f"For {', '.join(rule.for_)}. " if rule.for_ else "") + (rule.message or ""),
            (rule.action or usual)
            + ("" if rule.rollout is None else f" on {format_percent(rule.rollout)} of keys"),
        )
        for name, rule in spec.rules.items()
    ]
    if typed := contract.type_header:
        values = "\n".join(f"{value} → {record.name}" for value, record in typed.types.items())
        action = "halt" if usual == "halt" else "quarantine"
        rows += [
            RuleRow(TYPE_MISSING, "", f"The header {typed.name} names the event type.", action),
            RuleRow(TYPE_UNKNOWN, values, f"{typed.name} is one of these.", action),
            RuleRow(TYPE_MISMATCH, "", "Nothing else in the record names another type.", action),
        ]
    if spec.key.format != "any":
        rows.append(RuleRow("key.format", "", f"The key's format is {spec.key.format}.", usual))
    if spec.key.equals:
        rows.append(RuleRow("key.equals", "", f"The key equals {spec.key.equals}.", usual))
    if "key.partition" in waivable_rules(spec):
        partitioner = spec.key.partitioner or "the topic's partitioner"
        message = f"A record is on the partition that {partitioner} gives its key."
        rows.append(RuleRow("key.partition", "", message, usual))
    if unique := spec.stream.unique:
        message = f"No two records within {format_duration(unique.within)} agree on these."
        rows.append(RuleRow("stream.unique", ", ".join(unique.fields), message, usual))
    if moves := spec.stream.transitions:
        allowed = "\n".join(
            f"{old} → {', '.join(map(str, new))}" for old, new in moves.allow.items()
        )
        message = f"A key's {moves.field} changes only in these ways."
        rows.append(RuleRow("stream.transitions", allowed, message, usual))
    if breaker := spec.service.breaker:
        message = (
            f"At most {format_percent(breaker.violations)} of a partition's records "
            f"are bad in {format_duration(breaker.window)}."
        )
        rows.append(RuleRow("breaker", "", message, "halt"))
    return rows
