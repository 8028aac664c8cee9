"""From changes to a verdict: the version that they need, and whose approval."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal, TypeAlias

from enforcer import clock
from enforcer.contract.breaks import is_agreed_break, is_narrowing_revert, why_no_break
from enforcer.contract.contract import Contract
from enforcer.contract.drafts import PAST_DRAFTS, corrects_schema, is_draft
from enforcer.contract.headers.layout import changes_bare_layout
from enforcer.contract.inner import inner_pairs
from enforcer.contract.policy import Policy
from enforcer.contract.values import version_key
from enforcer.gate.changes import Change, Comparison, changes_between, exposures, schema_changes
from enforcer.gate.findings import Finding, Severity, in_file_order
from enforcer.gate.lint import staying
from enforcer.gate.rules import APPROVAL, BREAKING, FREE, MINOR, PATCH, Diff
from enforcer.schema.events import type_steps

Level: TypeAlias = Literal["major", "minor", "patch"]

LEVELS: tuple[Level, ...] = ("major", "minor", "patch")
# What `bump --break` turns into a matter of approval.
AGREEABLE = (Diff.BACKWARD, Diff.FORWARD, Diff.MISREAD, Diff.REUSED)
_OUTCOMES = (APPROVAL, MINOR, PATCH)
_SUCCESSOR = (
    "Undo it here, and publish it as a successor: a new contract on its own topics, beside this "
    "one, which gets `deprecated: {sunset: DAY, successor: NAME}`."
)


def diff_contracts(
    old: Contract,
    new: Contract,
    policy: Policy | None = None,
    today: date | None = None,
    *,
    bump_options: Sequence[str] = (),
) -> list[Finding]:
    """Safe changes are notices. `bump_options` tell `enforcer bump` where `old` is."""
    both = Comparison(old, new, policy or Policy(), today or clock.today())
    changes = changes_between(both)
    command = shlex.join(["enforcer", "bump", str(new.file), *bump_options])
    found = [_finding(both, change, command) for change in changes]
    if not any(change.rule.outcome is BREAKING for change in changes):
        found += _versioning(both, needed_level(changes), command)
    return in_file_order(found)


def diff_catalogs(
    old: Mapping[str, Contract],
    new: Mapping[str, Contract],
    policy: Policy,
    today: date,
    *,
    bump_options: Sequence[str] = (),
) -> list[Finding]:
    found = []
    earlier = predecessors(old, new)
    for name, contract in new.items():
        if name in earlier:
            found += diff_contracts(
                earlier[name], contract, policy, today, bump_options=bump_options
            )
        else:
            message = f"safe: {name} is a new contract, at {contract.spec.version}."
            found.append(Diff.CONTRACT_ADDED.at(contract, ("contract",), message))
    continued = set(earlier.values())
    found += (removal(contract, today) for contract in old.values() if contract not in continued)
    return in_file_order(found)


def predecessors(old: Mapping[str, Contract], new: Mapping[str, Contract]) -> dict[str, Contract]:
    """By name, or for a renamed contract by its published topic, its ingress or a view's topic."""
    found = {name: old[name] for name in new if name in old}
    unclaimed = [contract for name, contract in old.items() if name not in new]
    for role in ("published", "ingress"):
        by_topic = {getattr(contract.spec.topics, role): contract for contract in unclaimed}
        for name in sorted(new.keys() - found.keys()):
            if match := by_topic.pop(getattr(new[name].spec.topics, role), None):
                found[name] = match
                unclaimed.remove(match)
    writers = {one.spec.topics.published: each for each in unclaimed for one in each.outputs}
    for name in sorted(new.keys() - found.keys()):
        sharing = (writers.get(one.spec.topics.published) for one in new[name].outputs)
        if match := next((one for one in sharing if one and one in unclaimed), None):
            found[name] = match
            unclaimed.remove(match)
    return found


def removal(contract: Contract, today: date) -> Finding:
    deprecated, remaining = contract.spec.deprecated, staying(contract.spec)
    if not remaining or (deprecated and deprecated.sunset <= today):
        why = "its sunset has come" if remaining else "no consumer remains"
        message = f"safe: {contract.name} is deleted, and {why}."
        return Diff.CONTRACT_RETIRED.at(contract, ("contract",), message, None, remaining)
    way = f"until its sunset, {deprecated.sunset}" if deprecated else "with a `deprecated.sunset`"
    message = (
        f"breaking: {contract.name} is deleted while it has consumers. Keep it {way}, or until "
        "each has moved to a successor and set `leaving: true`."
    )
    return Diff.CONTRACT_REMOVED.at(contract, ("contract",), message, None, remaining)


def diff_schemas(both: Comparison) -> list[Finding]:
    """For bare schemas, which have no version to raise and no consumer to ask."""
    found = []
    new_types = type_steps(both.new.schema.parsed).values()
    for change in schema_changes(both):
        is_new_type = change.rule is Diff.SCHEMA and change.paths and change.paths[0] in new_types
        if is_new_type and not both.before.compatibility.startswith("backward"):
            # Without a contract, nothing says that readers of the old union skip other types.
            message = f"{change.message}, which the old schema cannot read"
            change = replace(change, rule=Diff.FORWARD, message=message)
        outcome = change.rule.outcome
        if outcome is BREAKING:
            text = f"breaking: {change.message}. {change.mend or 'Undo it'}, or use a new topic."
            found.append(_located(both, change, "error", text))
        elif outcome is APPROVAL:
            text = f"needs approval: {change.message}. Ask those who read it."
            found.append(_located(both, change, "warning", text))
        else:
            message = change.message.removesuffix(", and no consumer reads it")
            found.append(_located(both, change, "notice", f"safe: {message}."))
    return in_file_order(found)


def unapproved_exposures(old: Contract, new: Contract) -> list[Finding]:
    """The errors of `diff_contracts` that relays refuse too: more of a masked field gets out."""
    if is_draft(old):
        return []  # its masks never hid anything
    both = Comparison(old, new, Policy(), clock.today())
    found = (_approval(both, change) for change in exposures(both))
    return [finding for finding in found if finding.severity == "error"]


def needed_level(changes: Sequence[Change]) -> Level | None:
    outcomes = {change.rule.outcome for change in changes}
    return next((level for level, o in zip(LEVELS, _OUTCOMES, strict=True) if o in outcomes), None)


def version_for(both: Comparison, level: Level | None) -> str:
    """The new version if it is far enough past the old one already, else the least that is."""
    least = list(version_key(both.before.version))
    if level is not None:
        place = LEVELS.index(level)
        least[place:] = [least[place] + 1, 0, 0][: 3 - place]
    versions = [tuple(least), version_key(both.after.version)]
    if both.after.mode == "observe" and both.before.mode != "observe":
        versions.append(version_key(PAST_DRAFTS))  # or it would pass for a draft afterwards
    return ".".join(map(str, max(versions)))


def lacks_history(old: Contract, new: Contract) -> bool:
    if corrects_schema(old, new):
        return False  # its schema was a guess, to which later ones should not be held
    if is_agreed_break(old, new) or is_narrowing_revert(old, new):
        return False  # the new schema could not read it
    if old.spec.root and old.spec.root != new.spec.root:
        # The kept file may also define a type that only the new `root` names.
        types = old.schema.type_identities or {old.schema.identity}
        if any(types <= listed.type_identities for listed in new.history):
            return False
    return old.schema.identity not in {listed.identity for listed in (new.schema, *new.history)}


def _versioning(both: Comparison, level: Level | None, command: str) -> Iterator[Finding]:
    was, now = both.before.version, both.after.version
    if (needed := version_for(both, level)) != now:
        why = f"these changes need a {level} bump from {was}" if level else f"it was {was}"
        message = f"the version is {now}, but {why}. Make it {needed} with `{command}`."
        yield Diff.BUMP.at(both.new, ("version",), message)
    inner = (pair for _, *pair in inner_pairs(both.old, both.new))
    if any(lacks_history(old, new) for old, new in ((both.old, both.new), *inner)):
        message = (
            f"producers may still write the schema of {was}. `{command}` keeps it in `history`."
        )
        yield Diff.HISTORY.at(both.new, ("history",) if both.new.history else ("schema",), message)


def _finding(both: Comparison, change: Change, bump: str) -> Finding:
    outcome = change.rule.outcome
    if outcome is BREAKING:
        return _located(
            both, change, "error", f"breaking: {change.message}. {_way_out(both, change, bump)}"
        )
    if outcome is APPROVAL:
        return _approval(both, change)
    if change.rule is Diff.TIGHTENED:
        audit = shlex.join(["enforcer", "audit", str(both.new.file)])
        text = (
            f"safe for consumers: {change.message}. It may reject today's traffic; run `{audit}`."
        )
        return _located(both, change, "warning", text)
    label = "safe, with no bump" if outcome is FREE else "safe"
    return _located(both, change, "notice", f"{label}: {change.message}.")


def _way_out(both: Comparison, change: Change, bump: str) -> str:
    """The cheapest first."""
    if change.rule in (Diff.VIEW_TOPIC, Diff.VIEW_REMOVED):
        return f"{change.mend}."
    if change.rule not in AGREEABLE or changes_bare_layout(both.old, both.new):
        return _SUCCESSOR
    if why_no_break(both.old, both.new):
        return f"{change.mend}. Or publish a successor contract." if change.mend else _SUCCESSOR
    if is_agreed_break(both.old, both.new):
        return "After a break, `history` lists only the schemas that came since."
    command = f"{bump} --break"
    if change.mend and both.readers(""):
        return (
            f'{change.mend}. Or run `{command} "WHY"` if all consumers can move together, '
            "and otherwise publish a successor and give this contract a sunset."
        )
    if change.mend:
        return f'{change.mend}. Or, as it has no consumer, run `{command} "WHY"`.'
    if not both.readers(""):
        return f'It has no consumer, so `{command} "WHY"` lets it through.'
    return f'If all consumers can move together, run `{command} "WHY"`. Otherwise: {_SUCCESSOR}'


def _approval(both: Comparison, change: Change) -> Finding:
    version = version_for(both, "major")
    affected = both.affected(change)
    waiting = [name for name in affected if not _has_accepted(both, name, version)]
    lacking = [f"a major bump, to {version}"] * (version != both.after.version)
    if deleted := [name for name in waiting if name not in both.after.consumers]:
        lacking.append(f"`leaving: true` from {', '.join(deleted)}, merged before the deletion")
    if asked := [name for name in waiting if name in both.after.consumers]:
        lacking.append(f"`accepts: {version}` from {', '.join(asked)}")
    if lacking:
        text = f"needs approval: {change.message}. It takes {', and '.join(lacking)}."
        return _located(both, change, "error", text)
    verdict = "approved" if affected else "needs approval, but no consumer is affected"
    return _located(both, change, "notice", f"{verdict}: {change.message}.")


def _has_accepted(both: Comparison, name: str, version: str) -> bool:
    """2.0.0 also approves a release as 2.1.0. A version that doesn't exist approves nothing."""
    accepts = (both.after.consumers.get(name) or both.before.consumers[name]).accepts
    newest = version_key(version)
    return accepts is not None and (newest[0], 0, 0) <= version_key(accepts) <= newest


def _located(both: Comparison, change: Change, severity: Severity, message: str) -> Finding:
    path = change.paths[0] if change.paths else None
    finding = change.rule.at(both.new, change.keys, message, path or None, both.affected(change))
    if change.keys == ("schema",):
        unchanged = {one.text for one in both.old.schema.files}
        file, line = both.new.schema.place_of(path or "", unchanged)
        finding = replace(finding, file=str(file), line=line)
    return replace(finding, severity=severity)
