"""Evidence of a breach, and how it is read from an event."""

from dataclasses import dataclass

from enforcer.journal.events import Tally, Trouble, Violated
from enforcer.journal.ledger import Example, Kind, Severity

UNLISTED = "schema.unlisted"

_TROUBLES: dict[str, tuple[Severity, str]] = {
    "retention_loss": ("page", "every ingress record is judged before retention deletes it"),
    "reload_refused": ("alert", "the relays run the contract as it stands in its file"),
    "ingress_replaced": ("page", "an ingress topic is not deleted and made again"),
    "internal_error": ("alert", "the relays work without a bug of enforcer's own"),
}


@dataclass(frozen=True, slots=True)
class Signal:
    contract: str
    rule: str
    kind: Kind
    severity: Severity
    expected: str
    observed: str
    onset: int
    path: str = ""
    count: int = 0
    quarantined: int = 0
    waiting: int = 0
    example: Example | None = None
    stage: str = ""
    good_version: str | None = None  # when good records came with the bad
    observing: bool = False
    owner: str = ""  # as the relay knows it, for a contract that the monitor does not


def severity_of(tally: Tally, violated: Violated) -> Severity:
    return "alert" if violated.action == "quarantine" and not tally.observed else "notify"


def violation(tally: Tally, violated: Violated) -> Signal:
    severity = severity_of(tally, violated)
    return Signal(
        contract=tally.contract,
        rule=violated.rule,
        kind="violation",
        severity=severity,
        expected=violated.expected,
        observed=violated.observed,
        onset=violated.timestamp,
        path=violated.path,
        count=violated.count,
        quarantined=violated.count if severity == "alert" else 0,
        example=Example(partition=violated.partition, offset=violated.offset),
        good_version=tally.version if tally.forwarded > tally.warned else None,
        observing=tally.observed,
        owner=tally.owner,
    )


def schema_drift(tally: Tally, at: int) -> Signal | None:
    """Unlisted schemas that the contract allows. The others are violations already."""
    unlisted = [written for written in tally.schemas if not written.listed]
    refused = sum(v.count for v in tally.violations if v.rule.startswith("schema."))
    allowed = sum(written.count for written in unlisted) - refused
    if allowed <= 0:
        return None
    return Signal(
        contract=tally.contract,
        rule=UNLISTED,
        kind="schema",
        severity="notify",
        expected="a writer schema that the contract lists",
        observed=f"the compatible schema {unlisted[0].schema_id}",
        onset=at,
        count=allowed,
        observing=tally.observed,
        owner=tally.owner,
    )


def relay_trouble(trouble: Trouble, at: int) -> Signal:
    severity, expected = _TROUBLES[trouble.kind]
    rule = f"trouble.{trouble.kind}"
    return Signal(trouble.contract, rule, "trouble", severity, expected, trouble.detail, at)


def missed_events(detail: str, at: int) -> Signal:
    expected = "the monitor counts every event"
    return Signal("", "trouble.events_missed", "trouble", "alert", expected, detail, at)


def pii_remains(obstacles: list[str], at: int) -> Signal:
    expected = "old values of a field that is marked pii are deleted from enforcer's own topics"
    return Signal("", "trouble.pii_remains", "trouble", "alert", expected, " ".join(obstacles), at)
