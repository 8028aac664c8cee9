"""The ledger as people and programs read it: a breach as JSON, and the sums by team and week."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from enforcer.journal.ledger import Breach, Week, week_start
from enforcer.journal.waiting import waiting_document
from enforcer.text.times import iso, utc_time

_PUBLIC = {
    *("id", "contract", "rule", "kind", "severity", "team", "tier", "version"),
    *("last_good_version", "consumers", "read_by", "downstream", "path", "expected", "observed"),
    *("example", "count", "quarantined", "waiting", "observing"),
    *("overdue", "escalated_to", "ticket"),
}
_TIMES = ("onset", "opened_at", "last_seen", "due", "resolved_at")


@dataclass
class LedgerRow:
    week: str  # the date of its Monday
    team: str
    breaches: int = 0
    open: int = 0
    records: int = 0
    quarantined: int = 0
    held: int = 0  # not among the records, which count each one when a replay has it judged
    warned: int = 0
    replayed: int = 0
    pending: int = 0  # of its breaches' dead letters; one that broke two rules counts twice
    would_quarantine: int = 0
    enforcer_errors: int = 0
    missed_deadlines: int = 0
    repairs_ms: list[int] = field(default_factory=list, repr=False)

    @property
    def violation_rate(self) -> float | None:
        """Leaves out the records on which a bug of ours struck."""
        judged = self.records - self.enforcer_errors
        violating = max(self.quarantined + self.warned - self.enforcer_errors, 0)
        return violating / judged if judged > 0 else None

    @property
    def repair_seconds(self) -> float | None:
        """The median."""
        return median(self.repairs_ms) / 1000 if self.repairs_ms else None


def ledger_rows(weeks: Iterable[Week], breaches: Iterable[Breach], now: int) -> list[LedgerRow]:
    """Oldest week first. A breach belongs to the week in which it opened; notices are left out."""
    rows: dict[tuple[int, str], LedgerRow] = {}

    def row_of(start: int, team: str) -> LedgerRow:
        return rows.setdefault((start, team), LedgerRow(f"{utc_time(start):%Y-%m-%d}", team))

    for week in weeks:
        for team, counts in week.by_team.items():
            row = row_of(week.start, team)
            row.records += counts.forwarded + counts.quarantined
            row.quarantined += counts.quarantined
            row.held += counts.held
            row.warned += counts.warned
            row.replayed += counts.replayed
            row.enforcer_errors += counts.enforcer_errors
            row.would_quarantine += counts.would_quarantine
    for breach in breaches:
        if breach.due is None:
            continue
        row = row_of(week_start(breach.opened_at), breach.team)
        row.breaches += 1
        row.open += breach.open
        row.pending += breach.pending or 0
        row.missed_deadlines += breach.missed_deadline(now)
        if not breach.open and breach.repaired_at is not None:
            row.repairs_ms.append(max(breach.repaired_at - breach.opened_at, 0))
    return [rows[key] for key in sorted(rows)]


def breach_document(breach: Breach) -> dict[str, object]:
    times = {name: getattr(breach, name) for name in _TIMES}
    times["repaired_at"] = None if breach.open else breach.repaired_at
    taken = breach.acknowledged
    return {
        **breach.model_dump(mode="json", include=_PUBLIC),
        "pending": breach.pending,
        "waiting_keys": waiting_document(breach.waiting_keys),
        "state": "open" if breach.open else "resolved",
        **{name: None if at is None else iso(at) for name, at in times.items()},
        "acknowledged": taken and {"by": taken.by, "at": iso(taken.at), "note": taken.note},
    }
