"""The read side, for the CLI and the console. It works on any replica, and writes nothing.

The monitor stores counts only now and then, so the view adds the events since. Its counts are
therefore exact as of the last refresh, even when no monitor is running.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.entry import UnreadableEntry, name_stray
from enforcer.journal.events import Event
from enforcer.journal.ledger import (
    ACKNOWLEDGEMENTS,
    BREACHES,
    DRIFT,
    FLOWS,
    HOUR_MS,
    PAGING,
    PROGRESS,
    WEEKS,
    Acknowledgement,
    Breach,
    Cleared,
    Flow,
    LedgerProgress,
    SchemaUse,
    Series,
    Step,
    Week,
    cleared_key,
    series_key,
    week_start,
)
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.monitor.drift import CheckStanding, Drift
from enforcer.monitor.flows import Flows
from enforcer.monitor.query.cache import LedgerCache
from enforcer.monitor.query.report import LedgerRow, ledger_rows
from enforcer.monitor.query.status import (
    ContractStatus,
    MonitorStatus,
    Rate,
    monitor_status,
    status_of,
)

FRESH_SECONDS = 1.0
# Beyond this only the newest events are read, so states are current but counts fall short.
MAX_UNCOUNTED_OFFSETS = 20_000


class View:
    """Safe from any thread. Empty until the first `refresh`."""

    def __init__(self, cluster: Cluster) -> None:
        self.complete = True
        self._progress: LedgerProgress | None = None
        self._uncounted_since: int | None = None
        self._cluster = cluster
        self._cache = LedgerCache(cluster)
        self._since: dict[str, bytes] = {}  # entries as the newer events leave them
        self._lock = threading.RLock()
        self._fresh_until = 0.0
        self._failure: EnforcerError | None = None

    def refresh(self) -> None:
        """Raises EnforcerError when Kafka is away; what was read before stays readable."""
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                try:
                    self._cache.refresh()
                    self._add_events()
                    self._failure = None
                except EnforcerError as error:
                    self._failure = error
                self._fresh_until = time.monotonic() + FRESH_SECONDS
            if self._failure is not None:
                raise self._failure.with_traceback(None)

    def close(self) -> None:
        with self._lock:
            self._cache.close()

    def caveat(self) -> str | None:
        """Why what is shown may be out of date."""
        if not self.complete:
            return "no monitor has run for long, so counts and breaches are incomplete"
        return self.monitor().why

    def monitor(self) -> MonitorStatus:
        return monitor_status(self._progress, self._uncounted_since, now_ms())

    def statuses(
        self, contracts: Mapping[str, Contract] | None = None
    ) -> dict[str, ContractStatus]:
        """Every contract that a relay has reported. `learning` needs the `contracts`."""
        now = now_ms()
        with self._lock:
            breached = Counter(b.contract for b in self.breaches(open_only=True) if b.due)
            learning = [s for s in self.standings(contracts or {}) if s.state == "learning"]
            flows = sorted(map(Flow.decode, self._under(FLOWS)), key=lambda flow: flow.contract)
            return {
                flow.contract: status_of(
                    flow,
                    self.rates(flow.contract, now - HOUR_MS),
                    breached[flow.contract],
                    tuple(s.rule for s in learning if s.contract == flow.contract),
                    now,
                )
                for flow in flows
            }

    def contract_names(self) -> list[str]:
        with self._lock:
            return sorted(Flow.decode(stored).contract for stored in self._under(FLOWS))

    def retired(self) -> set[str]:
        with self._lock:
            return {flow.contract for flow in map(Flow.decode, self._under(FLOWS)) if flow.retired}

    def team_names(self) -> list[str]:
        """Those that have owned a contract's records or been assigned a breach."""
        with self._lock:
            teams = {team for week in map(Week.decode, self._under(WEEKS)) for team in week.by_team}
            return sorted(teams | {breach.team for breach in self.breaches()})

    def standings(self, contracts: Mapping[str, Contract]) -> list[CheckStanding]:
        """How each quality and semantic promise of these contracts stands."""
        if not contracts:
            return []
        with self._lock:
            return Drift(contracts, dict(self._cache.under(DRIFT))).standings()

    def rates(self, contract: str, since_ms: int, step: Step = "minute") -> list[Rate]:
        """One for every step up to the present, as far back as they are kept."""
        now = now_ms()
        step_ms, page_ms, kept = PAGING[step]
        since = max(since_ms, (now // page_ms - kept + 1) * page_ms)
        counts: dict[int, tuple[int, int, int, int, int]] = {}
        with self._lock:
            for start in range(since - since % page_ms, now + 1, page_ms):
                if stored := self._get(series_key(contract, step, start)):
                    page = Series.decode(stored)
                    for slot, (forwarded, refused, warned) in page.counts.items():
                        at, would = page.start + slot * step_ms, page.would_quarantine.get(slot, 0)
                        held = page.held.get(slot, 0)
                        counts[at] = forwarded, refused - would, warned, would, held
        steps = range(since - since % step_ms, now + 1, step_ms)
        return [Rate(at, *counts.get(at, (0, 0, 0, 0, 0))) for at in steps]

    def schemas(self, contract: str) -> list[SchemaUse]:
        """The writer schemas seen, the most recently used first."""
        with self._lock:
            stored = self._get(FLOWS + contract)
        uses = Flow.decode(stored).schemas.values() if stored else ()
        return sorted(uses, key=lambda use: -use.last_at)

    def breaches(self, open_only: bool = False, since: int | None = None) -> list[Breach]:
        """Newest first. `since` leaves out those that had recovered by then."""
        with self._lock:
            chosen = [
                self._completed(breach)
                for breach in map(Breach.decode, self._under(BREACHES))
                if breach.resolved_at is None
                or (not open_only and breach.resolved_at >= (since or 0))
            ]
        return sorted(chosen, key=lambda breach: (-breach.opened_at, breach.id))

    def breach(self, breach_id: str) -> Breach | None:
        with self._lock:
            stored = self._get(BREACHES + breach_id)
            return self._completed(Breach.decode(stored)) if stored else None

    def ledger(self, since: int | None = None, contract: str | None = None) -> list[LedgerRow]:
        """Whole weeks, from the one that holds `since`."""
        start = week_start(since or 0)
        with self._lock:
            weeks = map(Week.decode, self._under(WEEKS))
            breaches = map(self._completed, map(Breach.decode, self._under(BREACHES)))
            return ledger_rows(
                (w for w in weeks if w.start >= start and contract in (None, w.contract)),
                (b for b in breaches if b.opened_at >= start and contract in (None, b.contract)),
                now_ms(),
            )

    def _add_events(self) -> None:
        stored = self._cache.get(PROGRESS)
        progress = LedgerProgress.decode(stored) if stored else None
        topic = Names.of(self._cluster).events
        first, end = self._cluster.watermarks(topic)[0]
        offset = progress.offset if progress and progress.offset <= end else 0
        start = max(offset, first, end - MAX_UNCOUNTED_OFFSETS)
        flows, now, oldest = Flows(self._cache), now_ms(), None
        with closing(read_topic(self._cluster, topic, start={0: start})) as messages:
            for message in messages:
                try:
                    event = Event.decode(message.value() or b"")
                except UnreadableEntry as error:
                    name_stray(message, str(error))
                    continue
                flows.feed(event, now)
                oldest = oldest or event.at
        self._since = {key: entry.encode() for key, entry in flows.changes().items()}
        self._progress, self._uncounted_since = progress, oldest
        self.complete = start == max(offset, first)

    def _get(self, key: str) -> bytes | None:
        return self._since.get(key) or self._cache.get(key)

    def _under(self, prefix: str) -> Iterator[bytes]:
        yield from (value for key, value in self._cache.under(prefix) if key not in self._since)
        yield from (value for key, value in self._since.items() if key.startswith(prefix))

    def _completed(self, breach: Breach) -> Breach:
        """Adds what is stored apart, and may have changed since the monitor let the breach go."""
        if stored := self._cache.get(cleared_key(breach.contract, breach.rule)):
            breach.note_cleared(Cleared.decode(stored))
        if stored := self._cache.get(ACKNOWLEDGEMENTS + breach.id):
            breach.acknowledged = Acknowledgement.decode(stored)
        return breach
