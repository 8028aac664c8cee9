"""A first contract for a table that Debezium captures.

It says only what the table's own schema says. What a sample happens to keep is no promise of the
database's, and to divert a change would leave every copy of the table wrong.
"""

from collections.abc import Mapping
from typing import Any

from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.loading import load_bundle
from enforcer.contract.values import format_duration
from enforcer.gate.draft.drafting import MAX_FIELDS, Seed
from enforcer.gate.draft.names import CONTRACT_FILE, NO_OWNER
from enforcer.gate.draft.suggestions import values_at
from enforcer.gate.draft.suspicion import suspicion
from enforcer.schema.debezium import allowed_values
from enforcer.schema.model import Schema
from enforcer.schema.paths import walk
from enforcer.text.terminal import printable

SHARED_FILE = "cdc.yaml"

_TO_FILL_IN = """\
# tier: 2  # 1 to 3; sets the time to fix a breach
# service: {freshness: {field: source.ts_ms, within: 15m}}
# consumers:  # who a breach or a migration would hurt
#   warehouse: {team: their-team}
"""


def shared_text(owner: str) -> str:
    """The file that the contracts of many tables extend."""
    heading = "# What the tables' contracts share. Fill it in; see docs/how-to/cdc.md.\n"
    return heading + _lines(_common(owner)) + _TO_FILL_IN


def draft_table(seed: Seed, schema: Schema, shared: Mapping[str, Any] | None) -> dict[str, str]:
    """The contract's files by relative name. `shared` holds the clauses of `SHARED_FILE`."""
    files = dict(seed.schemas)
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
    if seed.key_schema is not None:
        files[seed.key_clause["schema"]] = seed.key_schema
        clauses["key"] = seed.key_clause | {"order": "latest"}
    columns = _columns(seed, schema)
    alone = {key: value for key, value in clauses.items() if key != "extends"}
    load_bundle({CONTRACT_FILE: _lines(_common(seed.owner) | alone) + columns, **files})
    text = _lines(alone) + columns + _TO_FILL_IN if shared is None else _lines(clauses) + columns
    return {CONTRACT_FILE: text, **files}


def _common(owner: str) -> dict[str, str]:
    grain = "one change to one row"
    return {"owner": owner, "cdc": "debezium", "grain": grain, "layer": "bronze", "mode": "observe"}


def _lines(clauses: Mapping[str, Any]) -> str:
    return "".join(f"{key}: {inline(value)}\n" for key, value in clauses.items())


def _columns(seed: Seed, schema: Schema) -> str:
    """Only under `after`: a mark covers `before` too, and a delete fills that with stand-ins."""
    lines, allowed = [], allowed_values(schema)
    for target in [one for one in walk(schema) if one.path.startswith("after.")][:MAX_FIELDS]:
        why = suspicion(target, values_at(seed.records, target.path))
        clause: dict[str, Any] = {"in": allowed[target.path]} if target.path in allowed else {}
        if clause := clause | ({"pii": True} if why else {}):
            remark = f"  # {printable(why)}" if why else ""
            lines.append(f"  {inline(target.path)}: {inline(clause)}{remark}\n")
    return "fields:\n" * bool(lines) + "".join(lines)
