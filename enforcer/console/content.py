"""What each page shows, as the variables of its template."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

from enforcer.console.charts import Chart, rate_chart, small_rate_chart, summed
from enforcer.console.clauses import field_rows, header_rows, rule_rows
from enforcer.console.health import HealthBadge, health_of, tone_of
from enforcer.console.lineage import lineage
from enforcer.console.sources import Sources
from enforcer.console.trend import WEEKS, first_week, trend_of
from enforcer.contract.model import ContractSpec
from enforcer.contract.visibility import visibility
from enforcer.journal.ledger import DAY_MS, HOUR_MS, SEVERITIES, Breach, Step
from enforcer.monitor.breaches.scrubbing import scrub
from enforcer.monitor.delivery.message import facts_of
from enforcer.monitor.next_step import next_command
from enforcer.monitor.query.status import ContractStatus
from enforcer.text.spelling import suggestion

Content: TypeAlias = dict[str, Any]

PAGE_SIZE = 50
RECENT_BREACHES = 8
PAST_BREACHES = 3
RELOAD_SECONDS = 30
RETRY_SECONDS = 3
RANGES: dict[str, tuple[int, Step]] = {
    "1h": (HOUR_MS, "minute"),
    "24h": (DAY_MS, "minute"),
    "7d": (7 * DAY_MS, "hour"),
    "5w": (35 * DAY_MS, "hour"),
}
# These have a place of their own on the page.
_FACTS_SHOWN_APART = ("Expected", "Observed", "Breach", "Contract")


class NotFound(Exception):
    pass


class Paging(NamedTuple):
    number: int
    last: int


class ContractRow(NamedTuple):
    spec: ContractSpec
    health: HealthBadge
    status: ContractStatus | None
    chart: Chart
    learning: bool
    found_readers: list[str]  # the consumers that the search matched


class Visit:
    """One request, which sees one catalog and one time."""

    def __init__(self, sources: Sources, query: Mapping[str, str], now: int) -> None:
        self._sources = sources
        self._view = sources.view
        self._catalog = sources.catalog()
        self._query = query
        self._now = now
        self.open = sorted(self._breaches(open_only=True), key=_urgency)

    def overview(self) -> Content:
        contracts, statuses = self._catalog.contracts, self._view.statuses()
        by_contract = defaultdict(list)
        for breach in self.open:
            by_contract[breach.contract].append(breach)
        healths = {name: health_of(statuses.get(name), by_contract[name]) for name in contracts}
        wanted = self._query.get("q", "").strip().lower()
        readers = {name: _readers_matching(c.spec, wanted) for name, c in contracts.items()}
        names = sorted(
            (
                name
                for name, contract in contracts.items()
                if readers[name] or wanted in f"{name} {contract.spec.owner}".lower()
            ),
            key=lambda name: (healths[name].rank, name),
        )
        found = len(names)
        names, paging = self._page_of(names)
        standings = self._view.standings({name: contracts[name] for name in names})
        learning = {each.contract for each in standings if each.state == "learning"}
        hour = {name: self._view.rates(name, self._now - HOUR_MS) for name in contracts}
        pressing = [
            breach
            for place, breach in enumerate(self.open)
            if place < RECENT_BREACHES
            or breach.severity == "page"
            or breach.missed_deadline(self._now)
        ][:PAGE_SIZE]
        return {
            "reload_seconds": RELOAD_SECONDS,
            "wanted": wanted,
            "found": found,
            "rows": [
                ContractRow(
                    contracts[name].spec,
                    healths[name],
                    statuses.get(name),
                    small_rate_chart(hour[name]),
                    name in learning,
                    readers[name],
                )
                for name in names
            ],
            "paging": paging,
            "total": len(contracts),
            "troubled": sum(health.needs_attention for health in healths.values()),
            "statuses": [statuses[name] for name in contracts if name in statuses],
            "chart": rate_chart(
                summed(rate for rates in hour.values() for rate in rates), height=150
            ),
            "breaches": pressing,
            "more_breaches": len(self.open) - len(pressing),
        }

    def contract(self, name: str) -> Content:
        if (contract := self._catalog.contracts.get(name)) is None:
            if name in self._view.retired():
                raise NotFound(f"The contract {name} is retired. Its breaches stay in the ledger.")
            raise _unknown("contract", name, self._catalog.contracts)
        chosen = self._query.get("range", "")
        chosen = chosen if chosen in RANGES else "1h"
        length, step = RANGES[chosen]
        status = self._view.statuses().get(name)
        open_breaches = [breach for breach in self.open if breach.contract == name]
        past = [b for b in self._breaches() if b.contract == name and not b.open]
        return {
            "spec": contract.spec,
            "status": status,
            "health": health_of(status, open_breaches),
            "ranges": list(RANGES),
            "range": chosen,
            "chart": rate_chart(self._view.rates(name, self._now - length, step)),
            "breaches": open_breaches + past[:PAST_BREACHES],
            "broken": {breach.rule: breach for breach in open_breaches},
            "fields": field_rows(contract),
            "headers": header_rows(contract),
            "personal": visibility(contract),
            "views": contract.views,
            "rules": rule_rows(contract),
            "standings": self._view.standings({name: contract}),
            "schemas": self._view.schemas(name),
            "graph": lineage(self._catalog, self._breached(), around=name),
        }

    def lineage(self) -> Content:
        chosen = self._breach(self._query["breach"]) if "breach" in self._query else None
        breached = [chosen.contract] if chosen else self._breached()
        return {
            "graph": lineage(self._catalog, breached),
            "chosen": chosen,
            "choices": [breach for breach in self.open if _hurts(breach)][: 2 * RECENT_BREACHES],
        }

    def breaches(self) -> Content:
        team, contract = self._team(), self._query.get("contract")
        past = [breach for breach in self._breaches() if not breach.open]
        if contract is not None:
            known = {*self._catalog.contracts, *self._view.contract_names()}
            known |= {breach.contract for breach in self.open + past}
            if contract not in known:
                raise _unknown("contract", contract, known)
        breaches, paging = self._page_of(
            [
                breach
                for breach in self.open + past
                if team in (None, breach.team) and contract in (None, breach.contract)
            ]
        )
        return {
            "reload_seconds": RELOAD_SECONDS,
            "breaches": breaches,
            "paging": paging,
            "narrowed": " and ".join(filter(None, [team, contract])),
        }

    def breach(self, breach_id: str) -> Content:
        breach = self._breach(breach_id)
        contract = self._catalog.contracts.get(breach.contract)
        has_letters = contract is not None and breach.quarantined > 0 and not breach.observing
        facts = facts_of(breach, self._now)
        samples = self._sources.samples(contract, breach) if contract and has_letters else None
        return {
            "reload_seconds": RETRY_SECONDS if has_letters and samples is None else 0,
            "breach": breach,
            "facts": {name: text for name, text in facts.items() if name not in _FACTS_SHOWN_APART},
            "command": next_command(breach, self._sources.settings),
            "graph": contract and lineage(self._catalog, [contract.name], around=contract.name),
            "has_letters": has_letters,
            "samples": samples,
        }

    def ledger(self) -> Content:
        every = self._view.ledger(first_week(self._now))
        team = self._team()
        rows = [row for row in every if team in (None, row.team)]
        shown, paging = self._page_of(sorted(rows, key=lambda row: row.week, reverse=True))
        return {
            "weeks": WEEKS,
            "teams": sorted({row.team for row in every}),
            "team": team,
            "trend": trend_of(rows, self._now),
            "rows": shown,
            "paging": paging,
        }

    def _breach(self, breach_id: str) -> Breach:
        if (breach := self._view.breach(breach_id)) is None:
            raise NotFound(f"There is no breach {breach_id}.")
        scrub(breach, self._catalog.contracts.get(breach.contract))
        return breach

    def _breaches(self, open_only: bool = False) -> list[Breach]:
        """The monitor scrubs the ledger too, but it may be stopped or lack the marking."""
        breaches = self._view.breaches(open_only)
        for breach in breaches:
            scrub(breach, self._catalog.contracts.get(breach.contract))
        return breaches

    def _team(self) -> str | None:
        """A mistyped name must not read as a team without breaches."""
        team = self._query.get("team")
        if team is None or team in self._catalog.teams:
            return team
        known = {*self._catalog.teams, *self._view.team_names()}
        for contract in self._catalog.contracts.values():
            known |= {contract.spec.owner, *(one.team for one in contract.spec.consumers.values())}
        if team not in known:
            raise _unknown("team", team, known)
        return team

    def _breached(self) -> list[str]:
        return [breach.contract for breach in self.open if _hurts(breach)]

    def _page_of(self, items: list[Any]) -> tuple[list[Any], Paging]:
        last = max((len(items) - 1) // PAGE_SIZE + 1, 1)
        asked = self._query.get("page", "")[:9]
        number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
        return items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], Paging(number, last)


def _hurts(breach: Breach) -> bool:
    return breach.kind not in ("outage", "trouble") and tone_of(breach) != "info"


def _urgency(breach: Breach) -> tuple[bool, int, int]:
    """By deadline, and then the notices, which have none."""
    return breach.due is None, breach.due or 0, -SEVERITIES.index(breach.severity)


def _unknown(kind: str, name: str, known: Collection[str]) -> NotFound:
    return NotFound(f"There is no {kind} named {name}{suggestion(name, known) or '.'}")


def _readers_matching(spec: ContractSpec, wanted: str) -> list[str]:
    return [
        f"{name} ({consumer.team})"
        for name, consumer in spec.consumers.items()
        if wanted and wanted in f"{name} {consumer.team}".lower()
    ]
