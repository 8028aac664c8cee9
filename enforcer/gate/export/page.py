"""A contract as a Markdown page, for a wiki or a repository."""

from collections.abc import Iterable, Sequence
from typing import Any

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.model import Rule
from enforcer.contract.values import format_duration
from enforcer.contract.visibility import visibility
from enforcer.gate.formats import markdown_text
from enforcer.schema.paths import resolve, walk


def markdown_page(contract: Contract, catalog: Catalog) -> str:
    spec = contract.spec
    parts = [f"# {markdown_text(spec.contract)} {spec.version}"]
    if spec.purpose:
        parts.append(f"**Purpose:** {_cell(spec.purpose)}")
    if spec.deprecated:
        successor = spec.deprecated.successor
        move = f" Move to {markdown_text(successor)}." if successor else ""
        parts.append(f"> **Deprecated.** It ends on {spec.deprecated.sunset}.{move}")
    parts += _table("", ("Clause", "Value"), _facts(contract, catalog))
    parts += _table("Fields", ("Field", "Type", "Constraints", "Meaning"), _fields(contract))
    parts += _table("Headers", ("Header", "Constraints", "Meaning"), _headers(contract))
    parts += _personal_data(contract)
    views = [
        (name, view.spec.topics.published, _kept(view), list(view.audience))
        for name, view in contract.views.items()
    ]
    parts += _table("Views", ("View", "Topic", "Retention", "Consumers"), views)
    if typed := contract.type_header:
        values = [(value, record.full_name) for value, record in typed.types.items()]
        parts += _table("Event types", (markdown_text(typed.name), "Type"), values)
    rules = [
        (name + _scope(rule), rule.check, rule.message, rule.action or spec.on_violation)
        for name, rule in spec.rules.items()
    ]
    parts += _table("Rules", ("Rule", "Check", "Message", "Action"), rules)
    for title, key in (("Stream rules", "stream"), ("Service levels", "service")):
        parts += _table(title, ("Clause", "Terms"), contract.document.get(key, {}).items())
    consumers = [
        (name + " (leaving)" * c.leaving, c.team, c.reads or "every field", c.accepts)
        for name, c in spec.consumers.items()
    ]
    parts += _table("Consumers", ("Consumer", "Team", "Reads", "Accepts"), consumers)
    waivers = [(waiver.rule, waiver.until, waiver.by, waiver.why) for waiver in spec.waivers]
    parts += _table("Waivers", ("Rule", "Until", "By", "Why"), waivers)
    return "\n\n".join(parts) + "\n"


def _personal_data(contract: Contract) -> list[str]:
    paths, copies, notes = visibility(contract)
    if not paths:
        return []
    rows = [(path or "(the value)", *(copy.forms[path] for copy in copies)) for path in paths]
    readers = [(one.title, one.topic, list(one.readers) or "no consumer") for one in copies]
    return [
        *_table("Personal data", ("Value", *(_cell(copy.title) for copy in copies)), rows),
        *_table("", ("Copy", "Topic", "Read by"), readers),
        *map(_cell, notes),
    ]


def _kept(view: Contract) -> str | None:
    kept = view.spec.retention.published
    return None if kept is None else format_duration(kept)


def _scope(rule: Rule) -> str:
    return f" (for {', '.join(rule.for_)})" if rule.for_ else ""


def _facts(contract: Contract, catalog: Catalog) -> list[tuple[str, Any]]:
    spec = contract.spec
    facts = {
        "Owner": spec.owner,
        "Grain": spec.grain,
        "Tier": spec.tier,
        "Layer": spec.layer,
        "Mode": spec.mode,
        "Producers write to": spec.topics.ingress,
        "Consumers read": spec.topics.published,
        "Dead letters": spec.topics.dead_letter,
        "Retention": contract.document.get("retention"),
        "Key": contract.document.get("key"),
        "Compatibility": spec.compatibility,
        "On violation": spec.on_violation,
        "Upstream": spec.upstream,
        "Downstream": list(catalog.downstream(contract.name)),
    }
    return [(name, value) for name, value in facts.items() if value]


def _fields(contract: Contract) -> Iterable[tuple[Any, ...]]:
    written = contract.document.get("fields", {})
    if "" in written:
        yield "(the value)", resolve(contract.schema.parsed, "").describe(), written[""], None
    for target in walk(contract.schema.parsed):
        entries = [written[path] for path in contract.clauses_at(target.path) if path in written]
        if target.stars and not contract.clauses_at(target.path):
            continue
        clause = contract.clause_at(target.path)
        terms = {key: value for entry in entries for key, value in entry.items() if key != "means"}
        terms |= {"pii": True} if contract.is_pii(target.path) else {}
        doc = None if target.stars else target.fields[0].doc
        kind = target.describe() + " or null" * (target.nullable and bool(target.nodes))
        yield target.path, kind, terms, clause.means or doc


def _headers(contract: Contract) -> Iterable[tuple[Any, ...]]:
    for name, clause in contract.spec.headers.items():
        terms = {k: v for k, v in contract.document["headers"][name].items() if k != "means"}
        yield name, terms | ({"pii": True} if clause.is_personal else {}), clause.means


def _table(title: str, heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in rows]
    if not lines:
        return []
    table = "\n".join([f"| {' | '.join(heading)} |", "|---" * len(heading) + "|", *lines])
    return [f"## {title}", table] if title else [table]


def _cell(value: Any) -> str:
    return markdown_text(" ".join(_words(value).split()))


def _words(value: Any, nested: bool = False) -> str:
    if isinstance(value, dict):
        entries = (k if v is True else f"{k}: {_words(v, True)}" for k, v in value.items())
        return f"({'; '.join(entries)})" if nested else "; ".join(entries)
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
