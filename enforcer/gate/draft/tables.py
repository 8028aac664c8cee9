"""A first contract for a table that Debezium captures, as change events or as unwrapped rows.

It says only what the table's own schema says. What a sample happens to keep is no promise of the
database's, and to divert a change would leave every copy of the table wrong.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.contract.values import format_duration
from enforcer.gate.draft.drafting import MAX_FIELDS, nameable, outline
from enforcer.gate.draft.keys import key_terms
from enforcer.gate.draft.names import CONTRACT_FILE, NO_OWNER
from enforcer.gate.draft.seed import Seed
from enforcer.gate.draft.suggestions import values_at
from enforcer.gate.draft.suspicion import suspicion
from enforcer.schema.debezium import allowed_values
from enforcer.schema.model import Schema
from enforcer.schema.paths import find
from enforcer.text.terminal import printable

SHARED_FILE = "cdc.yaml"

# Where a change event has the time of the change, and where an unwrapped row may have it.
_CLOCKS = ("source.ts_ms", "__source_ts_ms")


def shared_text(owner: str, schemas: Sequence[Schema]) -> str:
    """The file that the contracts of these tables extend."""
    heading = "# What the tables' contracts share. Fill it in; see docs/how-to/cdc.md.\n"
    return heading + _lines(_common(owner)) + _to_fill_in(schemas)


def _to_fill_in(schemas: Sequence[Schema]) -> str:
    clock = next((path for path in _CLOCKS if all(find(one, path) for one in schemas)), None)
    promise = {"field": clock, "within": "15m"} if clock else {"within": "15m"}
    return f"""\
# tier: 2  # 1 to 3; sets the time to fix a breach
# service: {inline({"freshness": promise})}
# consumers:  # who a breach or a migration would hurt
#   warehouse: {{team: their-team}}
"""


def draft_table(
    seed: Seed, schema: Schema, shared: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """The contract's files by relative name. `shared` holds the clauses of `SHARED_FILE`."""
    files = seed.files
    # After the cut-over, the connector writes a new table straight to an ingress topic.
    topic = seed.topic.removesuffix(".in")
    clauses: dict[str, Any] = {"enforcer": 1, "extends": f"../{SHARED_FILE}"}
    clauses |= {"contract": seed.name, "version": "1.0.0"}
    clauses["purpose"] = f"Every change to the table {topic.partition('.')[2] or topic}."
    for key, value in _common(seed.owner).items():
        # A draft observes, whatever the tables that came before it do by now.
        insisted = key in ("cdc", "mode") or (key == "owner" and value != NO_OWNER)
        if shared is None or key not in shared or (insisted and shared[key] != value):
            clauses[key] = value
    clauses["topics"] = {"ingress": f"{topic}.in", "published": topic}
    if seed.retention:
        clauses["retention"] = format_duration(seed.retention)
    clauses |= seed.schema_clauses
    terms, key_file = key_terms(seed)
    if terms:
        files |= key_file
        clauses["key"] = terms | {"order": "latest"}
    columns = _columns(seed, outline(seed).schema.parsed if seed.embeds else schema)
    if shared is not None:
        bundle = {CONTRACT_FILE: _lines(clauses) + columns, **files}
        try:
            load_bundle(bundle | {clauses["extends"]: inline(dict(shared))})
        except ContractError:
            # The shared clauses name a field that it lacks, as an unwrapped row lacks `source`.
            return draft_table(seed, schema)
        return bundle
    del clauses["extends"]
    bundle = {CONTRACT_FILE: _lines(clauses) + columns + _to_fill_in([schema]), **files}
    load_bundle(bundle)
    return bundle


def _common(owner: str) -> dict[str, str]:
    grain = "one change to one row"
    return {"owner": owner, "cdc": "debezium", "grain": grain, "layer": "bronze", "mode": "observe"}


def _lines(clauses: Mapping[str, Any]) -> str:
    return "".join(f"{key}: {inline(value)}\n" for key, value in clauses.items())


def _columns(seed: Seed, schema: Schema) -> str:
    """A delete fills the row with stand-ins, so only `after` is held to an enum's values.

    A mark of `pii` there covers `before` too.
    """
    lines = [f"  {path}: {inline({'embeds': name})}\n" for path, name in seed.embeds.items()]
    allowed = allowed_values(schema)
    row = "after." if seed.capture == "changes" else ""
    columns = [one for one in nameable(schema) if one.path.startswith(row)]
    for target in columns[:MAX_FIELDS]:
        why = suspicion(target, values_at(seed.records, target.path))
        clause: dict[str, Any] = {"in": allowed[target.path]} if target.path in allowed else {}
        if clause := seed.kept(target.path, clause) | ({"pii": True} if why else {}):
            remark = f"  # {printable(why)}" if why else ""
            lines.append(f"  {inline(target.path)}: {inline(clause)}{remark}\n")
    return "fields:\n" * bool(lines) + "".join(lines)
