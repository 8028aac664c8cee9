"""The rules that a schema states itself: carrying them into a contract, and naming those left out.

A format says what each rule means in a contract's terms. One that would not load is treated here
as one that cannot be expressed, so no draft or pull fails because of it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from enforcer.contract.contract import Contract
from enforcer.contract.files.editing import EditError
from enforcer.contract.files.merging import merge
from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.loading import load_bundle
from enforcer.contract.model import Constraints, Rule
from enforcer.contract.problems import ContractError
from enforcer.contract.validation.field_types import constraint_misfits
from enforcer.formats.base import Format
from enforcer.formats.stated import StatedRule
from enforcer.gate.draft.names import CONTRACT_FILE
from enforcer.gate.findings import Finding
from enforcer.gate.possible import Possible
from enforcer.gate.rules import Lint
from enforcer.judge.typed_rules import typed_rules
from enforcer.rules.cel import RuleError
from enforcer.rules.regex.patterns import PatternError, compile_pattern
from enforcer.schema.events import event_types
from enforcer.schema.model import Schema
from enforcer.schema.paths import find, join, resolve, split_type, steps_of
from enforcer.text.phrases import listing

_MAX_NAME = 120  # leaves room for a number within a rule's name
# These clauses may name a field, or a record that is embedded in one.
_BY_FIELD = {"fields", "rules", "stream", "service", "waivers", "retired", "consumers"}
_BY_FIELD |= {"history", "key"}


def stated_findings(contract: Contract) -> Iterator[Finding]:
    schema = contract.schema.parsed
    for name, rule in _with_embedded(contract).items():
        if _is_enforced(contract, name, rule):
            continue
        if rule.is_expressed:
            clauses = _clauses(schema, name, rule).items()
            way = "Add " + " and ".join(f"`{inline(new)[1:-1]}` to `{key}`" for key, new in clauses)
        else:
            way = f"No clause means the same{f' ({rule.why_not})' if rule.why_not else ''}; "
            way += f"a rule of your own named {name} stands for it"
        message = (
            f"the schema states {rule.words} of {rule.path or 'the record'}, and the contract "
            f"does not enforce that. {way}."
        )
        file, line = contract.schema.place_of(rule.path)
        finding = Lint.STATED.at(contract, (), message, rule.path or None)
        yield replace(finding, file=str(file), line=line)
    key = contract.key_schema
    if key is not None and (rules := key.format.stated_rules(key.parsed)):
        listed = listing(f"{one.words} of {one.path or 'the key'}" for one in rules)
        message = f"the key's schema states {listed}, and no clause applies to a key's fields."
        file, line = key.place_of(rules[0].path)
        yield replace(Lint.STATED.at(contract, (), message), file=str(file), line=line)


def carried_into_draft(bundle: dict[str, str], left_out: frozenset[str]) -> dict[str, str]:
    """`left_out` are the ids of the rules that the sample breaks, which `lint` will then name."""
    contract, text = load_bundle(bundle), bundle[CONTRACT_FILE]
    schema = contract.schema.parsed
    changes: dict[str, Any] = {}
    for name, rule in _with_embedded(contract).items():
        if left_out.isdisjoint([name, *(f"{rule.path}:{key}" for key in rule.constraints)]):
            _add(changes, _clauses(schema, name, rule))
    # A draft has commented places for these, which are taken so that no key appears twice.
    for path in changes.get("fields", ()):
        text = text.replace(f"\n  # {inline(path)}: {{}}", f"\n  {inline(path)}: {{}}", 1)
    if "rules" in changes and "rules" not in contract.document:
        text = text.replace("\n# rules:", "\nrules:", 1)
    return bundle | {CONTRACT_FILE: merge(text, changes)}


def states_more(format: Format, new: Schema, old: Schema) -> bool:
    """Whether `new` is worth pulling for its rules, which are no part of a schema's identity."""
    known = {(rule.path, rule.words) for rule in format.stated_rules(old)}
    return any((rule.path, rule.words) not in known for rule in format.stated_rules(new))


def carried_by_pull(contract: Contract, pulled: Mapping[str, str], text: str) -> str:
    """The contract's `text`, with clauses that follow the schema into its `pulled` files.

    A rule that the old schema stated too is left as it is, since its owner may have taken it out.
    """
    old, new = contract.schema.parsed, _schema_after(contract, pulled)
    before, after = (_named(one, contract.format.stated_rules(one)) for one in (old, new))
    changes: dict[str, Any] = {}
    # A schema that states nothing at all has more likely been stripped than relaxed.
    for name, rule in before.items() if after else ():
        if rule not in after.values():
            _add(changes, _removal(contract, name, rule))
    for name, rule in after.items():
        if rule in before.values():
            continue
        # A stricter clause of the owner's stays, unless it is one of those being removed.
        is_replacing = rule.path in changes.get("fields", ()) or name in changes.get("rules", ())
        if is_replacing or not _is_enforced(contract, name, rule):
            _add(changes, _clauses(new, name, rule))
    try:
        return merge(text, changes)
    except EditError:
        return text  # the schema is still pulled, and `lint` gives the clauses to add by hand


def _schema_after(contract: Contract, pulled: Mapping[str, str]) -> Schema:
    """Loaded without the clauses, since those may name a field that is gone."""
    clauses = {key: value for key, value in contract.document.items() if key not in _BY_FIELD}
    files = contract.schema_texts | {n: t for n, t in pulled.items() if n != contract.file.name}
    try:
        return load_bundle({contract.file.name: inline(clauses), **files}).schema.parsed
    except ContractError:
        return contract.schema.parsed  # `pull` reports that when it loads the whole contract


def _with_embedded(contract: Contract) -> dict[str, StatedRule]:
    schema = contract.schema
    rules = schema.format.stated_rules(schema.parsed)
    for carrier, file in schema.embedded.items():
        inner = file.format.stated_rules(file.parsed)
        rules = [*rules, *(_through(carrier, file.parsed, rule) for rule in inner)]
    return _named(schema.parsed, rules)


def _through(carrier: str, inner: Schema, rule: StatedRule) -> StatedRule:
    """A rule of an embedded schema, as the whole contract would have to say it."""
    own, path = split_type(inner, rule.path)
    rivals = [one for one in event_types(inner) if own not in (None, one)]
    why = None
    if rule.check:
        why = "its CEL would have to start at the outer record"
    elif not path or any("required" in rule.constraints or find(one, path) for one in rivals):
        why = "no path names just those values"
    rule = replace(rule, path=join(carrier, path))
    return _unexpressed(rule, why) if why and rule.is_expressed else rule


def _unexpressed(rule: StatedRule, why: str) -> StatedRule:
    return replace(rule, constraints={}, check=None, why_not=why)


def _named(schema: Schema, rules: Iterable[StatedRule]) -> dict[str, StatedRule]:
    """By the name that each has, or would have, in `rules`."""
    found: dict[str, StatedRule] = {}
    for rule in rules:
        words = re.findall(r"[a-z0-9]+", f"{rule.path} {rule.name}".lower())
        stem = "_".join(words if words and words[0][0].isalpha() else ["rule", *words])
        name, count = stem[:_MAX_NAME], 1
        while name in found:
            count += 1
            name = f"{stem[:_MAX_NAME]}_{count}"
        why = _why_unloadable(schema, rule)
        found[name] = _unexpressed(rule, why) if why else rule
    return found


def _why_unloadable(schema: Schema, rule: StatedRule) -> str | None:
    try:
        if check := _rule(schema, rule):
            typed_rules(check, schema)
        if not rule.constraints:
            return None
        if (target := find(schema, rule.path)) is None or not rule.path:
            return "no path names that value"
        clause = Constraints.model_validate(rule.constraints)
        if clause.pattern is not None:
            compile_pattern(clause.pattern)
    except ValidationError as error:
        return error.errors()[0]["msg"]
    except (RuleError, PatternError) as error:
        return str(error)
    return next((f"{key} {why}" for key, why in constraint_misfits(target, clause)), None)


def _entry(schema: Schema, rule: StatedRule) -> dict[str, Any]:
    entry: dict[str, Any] = {"check": rule.check, "message": rule.message or rule.words}
    if split_type(schema, rule.path)[0] is not None:
        entry["for"] = steps_of(rule.path)[0].strip("[]")
    return entry


def _rule(schema: Schema, rule: StatedRule) -> Rule | None:
    return Rule.model_validate(_entry(schema, rule)) if rule.check else None


def _clauses(schema: Schema, name: str, rule: StatedRule) -> dict[str, Any]:
    clauses: dict[str, Any] = {}
    if rule.constraints:
        clauses["fields"] = {rule.path: dict(rule.constraints)}
    if rule.check:
        clauses["rules"] = {name: _entry(schema, rule)}
    return clauses


def _removal(contract: Contract, name: str, rule: StatedRule) -> dict[str, Any]:
    """Of the clauses that are still as they were carried."""
    clauses: dict[str, Any] = {}
    if clause := contract.spec.fields.get(rule.path):
        same = [key for key, value in _limits(rule) if clause.constraints().get(key) == value]
        clauses |= {"fields": {rule.path: dict.fromkeys(same)}} if same else {}
    if (own := contract.spec.rules.get(name)) and own.check == rule.check:
        clauses["rules"] = {name: None}
    return clauses


def _add(changes: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, Mapping):
            changes[key] = changes.get(key) or {}
            _add(changes[key], value)
        else:
            changes[key] = value


def _limits(rule: StatedRule) -> list[tuple[str, Any]]:
    return list(Constraints.model_validate(rule.constraints).constraints().items())


def _is_enforced(contract: Contract, name: str, rule: StatedRule) -> bool:
    rules = contract.spec.rules
    if not rule.is_expressed:
        return name in rules
    if rule.check and not any(one.check.split() == rule.check.split() for one in rules.values()):
        return False
    if not rule.constraints:
        return True
    if find(contract.schema.parsed, rule.path) is None:
        return False
    clauses = contract.clauses_at(rule.path).values()
    given = (item for clause in clauses for item in clause.constraints().items())
    possible = Possible(resolve(contract.schema.parsed, rule.path), given)
    return all(possible.proves(*limit) for limit in _limits(rule))
