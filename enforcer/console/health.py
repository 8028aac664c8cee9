"""A contract's health in a word, worst first."""

from collections.abc import Sequence
from typing import NamedTuple

from enforcer.journal.ledger import Breach
from enforcer.monitor.query.status import ContractStatus


class HealthBadge(NamedTuple):
    rank: int
    word: str
    tone: str  # a CSS class
    why: str

    @property
    def needs_attention(self) -> bool:
        return self.tone in ("bad", "warn")


def tone_of(breach: Breach) -> str:
    if not breach.open:
        return "good"
    if breach.due is None and breach.severity == "notify":
        return "info"
    return "warn" if breach.severity == "notify" else "bad"


def health_of(status: ContractStatus | None, open_breaches: Sequence[Breach]) -> HealthBadge:
    def rules(tone: str) -> str:
        return ", ".join(
            breach.rule for breach in open_breaches if tone_of(breach) == tone and not breach.ours
        )

    if status and status.state == "halted":
        return HealthBadge(0, "halted", "bad", status.why)
    if broken := rules("bad"):
        return HealthBadge(1, "breached", "bad", broken)
    if ours := ", ".join(breach.rule for breach in open_breaches if breach.ours):
        return HealthBadge(2, "trouble", "warn", f"with enforcer itself: {ours}")
    if status is None:
        return HealthBadge(2, "unserved", "warn", "no relay has reported on it")
    if status.state == "retired":  # yet it is in this replica's files
        return HealthBadge(2, "unserved", "warn", "no relay reports on it")
    if status.state in ("unserved", "waiting"):
        return HealthBadge(2, status.state, "warn", status.why)
    if warned := rules("warn") or "; ".join(status.warnings):
        return HealthBadge(3, "warning", "warn", warned)
    if status.waiting_keys:
        return HealthBadge(3, "warning", "warn", "keys wait behind dead letters")
    if status.state == "flowing":
        return HealthBadge(5, "healthy", "good", "")
    if status.state == "idle":
        return HealthBadge(6, "idle", "quiet", "")
    return HealthBadge(4, status.state, "info", status.why)
