"""A contract as an ODCS document.

Whatever ODCS has a field for goes there, and only there, so that other tools can read and
change it. What an import of those fields would not give back goes into a custom property.
"""

import re
from datetime import timedelta
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.files.yaml_reader import plain_value
from enforcer.contract.model import Consumer, FieldSpec
from enforcer.contract.values import format_duration, format_percent
from enforcer.contract.visibility import visibility
from enforcer.gate.odcs.clauses import Clauses
from enforcer.gate.odcs.model import (
    API_VERSION,
    CLAUSES_PROPERTY,
    OPTIONS,
    SCHEMAS_PROPERTY,
    VISIBILITY_PROPERTY,
    Document,
)
from enforcer.gate.odcs.patch import difference
from enforcer.schema.embedding import inner_branches
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import is_null, kind_of
from enforcer.schema.model import Array, Enum, Schema
from enforcer.schema.paths import Target, walk

# These keep an export within what an import reads. The Avro files go along whole.
MAX_PROPERTIES = 2_000
MAX_NESTING = 10

_LOGICAL_TYPES = {
    **{kind: kind for kind in ("string", "integer", "boolean", "date", "timestamp", "time")},
    "enum": "string",
    "float": "number",
    "decimal": "number",
    "record": "object",
    "map": "object",
    "array": "array",
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_OPTIONS_OF = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}


def to_odcs(contract: Contract, host: str) -> dict[str, Any]:
    spec = contract.spec
    odcs = _filled(
        apiVersion=API_VERSION,
        kind="DataContract",
        id=spec.contract,
        name=spec.contract,
        version=spec.version,
        status="deprecated" if spec.deprecated else "active",
        description=_filled(purpose=spec.purpose),
        tags=[tag for tag in (spec.layer, spec.tier and f"tier-{spec.tier}") if tag],
        team={"name": spec.owner},
        servers=[
            {"server": "kafka", "type": "kafka", "host": host, "format": contract.format.name}
        ],
        schema=[_object(contract)],
        slaProperties=_promises(contract),
        roles=[
            {"role": name, "access": "read", "description": _role(entry)}
            for name, entry in spec.consumers.items()
        ],
    )
    native = Clauses(Document.model_validate(odcs), 0, contract.schema.parsed).document
    del native["schema"]  # an import needs its name first, to read the native fields against it
    odcs["customProperties"] = [
        {"property": CLAUSES_PROPERTY, "value": difference(native, contract.document)},
        {"property": SCHEMAS_PROPERTY, "value": contract.schema_texts},
    ]
    if (seen := visibility(contract)).paths:
        copies = [
            {"copy": c.title, "topic": c.topic, "readBy": list(c.readers), "values": dict(c.forms)}
            for c in seen.copies
        ]
        value = _filled(copies=copies, notes=seen.notes)
        odcs["customProperties"].append({"property": VISIBILITY_PROPERTY, "value": value})
    return odcs


def _role(consumer: Consumer) -> str:
    view = f" of the view {consumer.view}" if consumer.view else ""
    return f"A consumer{view}, run by {consumer.team}."


def _filled(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}


def _object(contract: Contract) -> dict[str, Any]:
    spec = contract.spec
    root = _filled(
        name=spec.contract,
        physicalName=spec.topics.published,
        logicalType="object",
        physicalType="topic",
        dataGranularityDescription=spec.grain,
    )
    placed = {"": root}
    for record, step in type_steps(contract.schema.parsed).items():
        placed[step] = _filled(
            name=step, logicalType="object", physicalType=f"event type {record.full_name}"
        )
        root.setdefault("properties", []).append(placed[step])
    for target in walk(contract.schema.parsed):
        parent = target.parent
        if parent is None or parent.path not in placed or len(_types(parent)) != 1:
            continue
        if len(placed) > MAX_PROPERTIES or target.path.count(".") >= MAX_NESTING:
            continue
        if not target.stars:
            placed[target.path] = {"name": target.fields[0].name, **_property(contract, target)}
            placed[parent.path].setdefault("properties", []).append(placed[target.path])
        elif parent.path and isinstance(_types(parent)[0], Array):
            placed[target.path] = placed[parent.path]["items"] = _property(contract, target)
    return root | _filled(quality=_record_checks(contract))


def _types(target: Target) -> list[Schema]:
    """A carrier is logically the record that it holds, and only physically text."""
    return [one for node in target.nodes for one in inner_branches(node) if not is_null(one)]


def _property(contract: Contract, target: Target) -> dict[str, Any]:
    clause = contract.clause_at(target.path)
    types = _types(target)
    logical = _LOGICAL_TYPES.get(kind_of(types[0])) if len(types) == 1 else None
    constraints = {} if target.embedded else clause.constraints()  # they are not the record's
    parent = clause.references or ""
    return _filled(
        logicalType=logical,
        physicalType=target.describe(),
        description=clause.means or (None if target.stars else target.fields[0].doc),
        required=clause.required or not target.nullable,
        primaryKey=contract.spec.key.equals == target.path,
        classification="restricted" if clause.is_personal else None,
        tags=["pii"] if clause.is_personal else None,
        logicalTypeOptions={
            option: constraints[OPTIONS[option]]
            for option in _OPTIONS_OF.get(logical or "", ())
            if OPTIONS[option] in constraints
        },
        relationships=[{"to": parent}] if re.fullmatch(r"\w+\.\w+", parent, re.ASCII) else None,
        quality=_field_checks(contract, target, clause),
    )


def _field_checks(contract: Contract, target: Target, clause: FieldSpec) -> list[dict[str, Any]]:
    checks: list[dict[str, Any]] = []
    only = target.nodes[0] if len(target.nodes) == 1 else None
    if values := clause.in_ or (only.symbols if isinstance(only, Enum) else None):
        arguments = {"validValues": list(values)}
        checks.append({"metric": "invalidValues", "arguments": arguments, "mustBe": 0})
    if (rate := contract.spec.service.null_rate.get(target.path)) is not None:
        most = plain_value(format_percent(rate)[:-1])
        checks.append({"metric": "nullValues", "mustBeLessOrEqualTo": most, "unit": "percent"})
    return checks


def _record_checks(contract: Contract) -> list[dict[str, Any]]:
    spec = contract.spec
    checks = [
        _filled(
            name=name,
            type="custom",
            engine="cel",
            implementation=rule.check,
            description=rule.message,
            severity="warning" if (rule.action or spec.on_violation) == "warn" else "error",
        )
        for name, rule in spec.rules.items()
    ]
    if unique := spec.stream.unique:
        arguments = {"properties": unique.fields, "within": format_duration(unique.within)}
        checks.append({"metric": "duplicateValues", "arguments": arguments, "mustBe": 0})
    if spec.service.volume and (least := spec.service.volume.min_per_hour) is not None:
        per_hour = {"metric": "rowCount", "arguments": {"per": "1h"}}
        checks.append(per_hour | {"mustBeGreaterOrEqualTo": least})
    return checks


def _promises(contract: Contract) -> list[dict[str, Any]]:
    spec, freshness = contract.spec, contract.spec.service.freshness
    promises = []
    if freshness and freshness.within:
        element = freshness.field and f"{spec.contract}.{freshness.field}"
        promises.append(_span("latency", freshness.within) | _filled(element=element))
    if freshness and freshness.max_silence:
        promises.append(_span("frequency", freshness.max_silence))
    if spec.retention.published:
        promises.append(_span("retention", spec.retention.published))
    if spec.deprecated:
        promises.append({"property": "endOfLife", "value": spec.deprecated.sunset.isoformat()})
    return promises


def _span(name: str, span: timedelta) -> dict[str, Any]:
    text = format_duration(span)
    count = text.rstrip("dhms")
    unit = text.removeprefix(count)
    return {"property": name, "value": int(count), "unit": "min" if unit == "m" else unit}
