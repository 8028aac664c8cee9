"""Dead letters counted by contract, rule and period."""

from dataclasses import dataclass, field

from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.states import LetterState

PERIODS_MS = {"minute": 60_000, "hour": 3_600_000, "day": 86_400_000}


@dataclass(kw_only=True)
class LetterCounts:
    records: int = 0
    replayed: int = 0
    dismissed: int = 0
    pending: int = 0
    superseded: int = 0  # among the pending

    def add(self, state: LetterState) -> None:
        self.records += 1
        self.replayed += state.replayed_as is not None
        self.dismissed += state.dismissed is not None
        self.pending += state.pending
        self.superseded += state.superseded


@dataclass
class LetterGroup(LetterCounts):
    contract: str
    rule: str
    period: int | None  # its start
    first_at: int
    last_at: int
    versions: set[str] = field(default_factory=set)


class Summary:
    """A letter that breaks several rules is in each of their groups, and in the totals once."""

    def __init__(self, period_ms: int | None, rules: frozenset[str]) -> None:
        """Only the `rules` get groups, if any are given."""
        self.total = LetterCounts()
        self.truncated = 0
        self.held = 0  # among the pending
        self.period_ms = period_ms
        self._rules = rules
        self._groups: dict[tuple[int, str, str], LetterGroup] = {}

    @property
    def groups(self) -> list[LetterGroup]:
        return [self._groups[name] for name in sorted(self._groups)]

    def add(self, letter: DeadLetter, state: LetterState) -> None:
        self.total.add(state)
        self.truncated += letter.truncated
        self.held += state.pending and letter.is_held
        at, contract = letter.at, letter.report.contract
        period = at - at % self.period_ms if self.period_ms else None
        for rule in self._rules.intersection(letter.rules) if self._rules else letter.rules:
            name = (period or 0, contract, rule)
            if (group := self._groups.get(name)) is None:
                group = self._groups[name] = LetterGroup(contract, rule, period, at, at)
            group.add(state)
            group.first_at = min(group.first_at, at)
            group.last_at = max(group.last_at, at)
            group.versions.add(letter.report.version)
