"""The monitor's decisions, without I/O or a clock: events and the time in, changes out."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.journal.entry import Entry
from enforcer.journal.events import Event, Waiting
from enforcer.journal.ledger import (
    ACKNOWLEDGEMENTS,
    BREACHES,
    DRIFT,
    HOUR_MS,
    Acknowledgement,
    Breach,
)
from enforcer.monitor import retirement
from enforcer.monitor.breaches import conditions, letters, signals
from enforcer.monitor.breaches.directory import Directory
from enforcer.monitor.breaches.lifecycle import BreachChange, Breaches
from enforcer.monitor.breaches.pending import ClearedLetters
from enforcer.monitor.breaches.scrubbing import pii_marks, scrub, scrub_flow
from enforcer.monitor.breaches.signals import Signal
from enforcer.monitor.delivery.outbox import Outbox
from enforcer.monitor.drift import Drift
from enforcer.monitor.flows import Flows, current_positions, judged_through, waiting_of

RETIRED_MS = HOUR_MS  # how long a contract that left the catalog must go unreported


class MonitorCore:
    """`saved` is every checkpoint so far, merged.

    `others` are contracts that relays elsewhere serve and that `catalog` lacks.
    """

    def __init__(
        self,
        catalog: Catalog,
        saved: Mapping[str, bytes] = MappingProxyType({}),
        *,
        others: Mapping[str, Contract] = MappingProxyType({}),
        namespace: str = "enforcer",
    ) -> None:
        self.retentions: dict[str, int] = {}  # of halted ingress topics, where the broker told
        self.letters: dict[str, letters.LetterReport] = {}  # as last counted, by contract
        self.purge_obstacles: list[str] = []  # why old values of pii stay on our own topics
        self.flows = Flows(saved)
        self.outbox = Outbox(saved)
        self.cleared = ClearedLetters(saved)
        self.breaches = Breaches(
            Directory(catalog, others, namespace),
            saved,
            self.flows.last_good_version,
            self.outbox.breach_ids(),
        )
        baselines = {key: saved[key] for key in saved if key.startswith(DRIFT)}
        self.drift = Drift(self.directory.contracts, baselines)
        self._outages = conditions.Outages()
        for breach in list(self.breaches.open()):
            if stored := saved.get(ACKNOWLEDGEMENTS + breach.id):
                self.breaches.acknowledge(breach.id, Acknowledgement.decode(stored))
        self._same_files = False  # as those that the flows were last compared with
        self._follow(self.directory)
        self.ledger_needs_scrubbing = True
        self.scrub_ledger(saved)

    @property
    def directory(self) -> Directory:
        return self.breaches.directory

    def use(self, catalog: Catalog, others: Mapping[str, Contract] = MappingProxyType({})) -> None:
        marked = pii_marks(self.directory.contracts)
        self._follow(Directory(catalog, others, self.directory.namespace))
        self.ledger_needs_scrubbing |= not pii_marks(self.directory.contracts) <= marked

    def scrub_ledger(self, saved: Mapping[str, bytes]) -> None:
        """Withholds pii from the breaches that are too old to be in memory."""
        contracts, breaches = self.directory.contracts, self.breaches
        for key in saved if pii_marks(self.directory.contracts) else ():
            breach_id = key.removeprefix(BREACHES)
            if key.startswith(BREACHES) and breach_id not in breaches.by_id:
                breach = breaches.changed.get(breach_id) or Breach.decode(saved[key])
                if scrub(breach, contracts.get(breach.contract)):
                    breaches.touch(breach)
        self.ledger_needs_scrubbing = False

    def feed(self, event: Event, now: int) -> None:
        at = min(event.at, now)  # a relay whose clock runs ahead must not postpone a recovery
        for tally in event.tallies:
            self.breaches.count(tally, at, now)
        self.flows.feed(event, now)  # second, so that a new breach saw the last good version
        for trouble in event.troubles:
            if trouble.kind == "reload_refused":
                self.breaches.note_refusal(trouble, event.instance, at, now)
            else:
                self.breaches.sight(signals.relay_trouble(trouble, at), at, now)
        for name in {position.contract for position in event.positions if position.halted}:
            self._scrub_halts(name)
        self.drift.feed(event)

    def miss(self, detail: str, now: int) -> None:
        """Tells the platform team of events that could not be counted."""
        self.breaches.sight(signals.missed_events(detail, now), now, now)

    def tick(self, now: int) -> list[BreachChange]:
        """Judges what only time can show. Call it once every event up to `now` has been fed."""
        for breach in self.breaches.by_id.values():
            if breach.quarantined and self.cleared.update(breach):
                self.breaches.touch(breach)
        retirement.note_deletions(self.flows, self.directory, now, same_files=self._same_files)
        self._same_files = True
        retirement.note_retirements(self.flows, self.directory, now)
        self.breaches.hold(self._conditions(now), now)
        self.breaches.count_waiting_keys(lambda contract: self._waiting(contract, now))
        self.breaches.review(lambda contract: self._judged_through(contract, now), now)
        changes = self.announce(now)
        self.breaches.forget_old(self.outbox.breach_ids(), now)
        return changes

    def announce(self, now: int) -> list[BreachChange]:
        """Addresses the changes since the last call to their channels, and returns them."""
        changes = self.breaches.take_changes()
        for change in changes:
            self.outbox.post(change, self.breaches, now)
        return changes

    def checkpoint(self) -> dict[str, bytes | None]:
        """What changed since the last call. Store all of it or start again from `saved`."""
        breaches, self.breaches.changed = self.breaches.changed, {}
        entries: dict[str, Entry | None] = {
            **self.flows.changes(),
            **{BREACHES + breach_id: breach for breach_id, breach in breaches.items()},
            **self.outbox.changes(),
            **self.cleared.changes(),
        }
        encoded = {key: entry.encode() if entry else None for key, entry in entries.items()}
        return encoded | self.drift.save()

    def _follow(self, directory: Directory) -> None:
        self.breaches.follow(directory)
        self.outbox.scrub(directory.contracts)
        self.drift.follow(directory.contracts)
        for flow in self.flows:
            self._scrub_halts(flow.contract)

    def _scrub_halts(self, name: str) -> None:
        flow, contract = self.flows.get(name), self.directory.contracts.get(name)
        if flow and contract and scrub_flow(flow, contract):
            self.flows.touch(flow)

    def _retired(self, contract: str, now: int) -> bool:
        if contract in self.directory.served:
            return False
        flow = self.flows.get(contract)
        return flow is None or flow.retired or now - flow.heard_at > RETIRED_MS

    def _judged_through(self, contract: str, now: int) -> int:
        if self._retired(contract, now):
            return now * 2  # no record will come, so there is nothing left to wait for
        flow = self.flows.get(contract)
        return judged_through(flow) if flow else 0

    def _waiting(self, contract: str, now: int) -> list[Waiting]:
        flow = self.flows.get(contract)
        return [] if flow is None or self._retired(contract, now) else waiting_of(flow)

    def _conditions(self, now: int) -> Iterator[Signal]:
        contracts = self.directory.contracts
        served = []
        for name in sorted({*self.directory.served, *(flow.contract for flow in self.flows)}):
            if self._retired(name, now):
                continue
            flow, contract = self.flows.get(name), contracts.get(name)
            positions = current_positions(flow) if flow else []
            yield from conditions.halts(positions, contract, self.retentions, now)
            yield from conditions.overflows(positions)
            yield from conditions.stranded(positions, now)
            if contract is not None:
                yield from conditions.sunset(contract, now)
            # A contract from elsewhere that falls silent may have been retired on purpose.
            if name in self.directory.served or (
                flow and now - flow.heard_at < conditions.GRACE_MS // 2
            ):
                served.append((name, flow, positions))
        for signal in letters.conditions(self.letters, list(self.breaches.open()), now):
            if not self._retired(signal.contract, now):
                yield signal
        if self.purge_obstacles:
            yield signals.pii_remains(self.purge_obstacles, now)
        ours = {breach.rule for breach in self.breaches.open() if breach.kind == "outage"}
        yield from self._outages.find(served, ours, now)
        yield from self.outbox.failing(now, already_open="outage.delivery" in ours)
        for drifting in self.drift.tick(now):
            if not self._retired(drifting.contract, now):
                observing = contracts[drifting.contract].spec.mode == "observe"
                yield Signal(
                    contract=drifting.contract,
                    rule=drifting.rule,
                    kind=drifting.kind,
                    severity="notify" if observing else "alert",
                    expected=drifting.expected,
                    observed=drifting.observed,
                    onset=drifting.since,
                    path=drifting.path,
                    count=drifting.count,
                    observing=observing,
                )
