"""Shortens a large diff for people. What breaks is never folded away."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from enforcer.gate.findings import SEVERITIES, Finding
from enforcer.gate.rules import BREAKING, Diff
from enforcer.text.phrases import listing

MAX_UNGROUPED = 40
SHOWN_OF_A_RULE = 5

_FOLDABLE = {rule.id for rule in Diff if rule.outcome is not BREAKING}


def grouped(findings: Sequence[Finding]) -> Sequence[Finding]:
    """Gravest first, with changes that differ only in their field told once."""
    if len(findings) <= MAX_UNGROUPED or _FOLDABLE.isdisjoint(one.rule for one in findings):
        return findings
    merged: list[Finding] = []
    for alike in _by(findings, _wording):
        foldable = alike[0].rule in _FOLDABLE and len(alike) > 2 and _wording(alike[0])[3][0]
        merged += [_as_one(alike)] if foldable else alike
    kept: list[Finding] = []
    for alike in _by(merged, lambda one: (one.rule, one.severity)):
        # Each error asks something of the reader, so only the others are cut short.
        if (
            alike[0].rule in _FOLDABLE
            and alike[0].severity != "error"
            and alike[SHOWN_OF_A_RULE + 1 :]
        ):
            alike, rest = alike[:SHOWN_OF_A_RULE], alike[SHOWN_OF_A_RULE:]
            message = "and more of this kind; `--format json` lists every change."
            alike.append(replace(rest[0], path=None, message=message, consumers=_consumers(rest)))
        kept += alike
    return sorted(kept, key=lambda one: (SEVERITIES.index(one.severity), one.rule in _FOLDABLE))


def _by(findings: Sequence[Finding], key: Callable[[Finding], Hashable]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[key(finding)].append(finding)
    return list(groups.values())


def _wording(finding: Finding) -> tuple[str, str, str | None, tuple[str, str]]:
    """A path is its message's subject, which comes after the class of the change."""
    label, _, text = finding.message.partition(": ")
    is_about_path = finding.path and text.startswith(f"{finding.path} ")
    rest = (
        (label, text.removeprefix(finding.path or "")) if is_about_path else ("", finding.message)
    )
    return finding.rule, finding.severity, finding.file, rest


def _as_one(alike: list[Finding]) -> Finding:
    label, rest = _wording(alike[0])[3]
    paths = [finding.path or "" for finding in alike]
    message = f"{label}: each of {len(paths):,} fields ({listing(paths, SHOWN_OF_A_RULE)}){rest}"
    return replace(alike[0], path=None, message=message, consumers=_consumers(alike))


def _consumers(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(sorted({name for finding in findings for name in finding.consumers}))
