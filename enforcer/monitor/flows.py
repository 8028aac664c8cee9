"""Each contract's counts, writer schemas and positions, summed over every relay."""

from collections.abc import Iterator, Mapping

from cachetools import LRUCache

from enforcer.journal.entry import Entry
from enforcer.journal.events import Event, Position, Tally, Waiting
from enforcer.journal.ledger import (
    FLOWS,
    MINUTE_MS,
    PAGING,
    PLATFORM_RULES,
    Flow,
    ReportedPosition,
    SchemaUse,
    Series,
    Step,
    StoredCounts,
    Week,
    series_key,
    week_key,
    week_start,
)

MAX_SCHEMAS = 64  # per contract; the one unused for longest goes first
MAX_INSTANCES = 10_000
SUPERSEDED_MS = MINUTE_MS
# While a relay waits for one of these it cannot yet know of a halt, or of waiting keys.
_BLIND_HOLDS = ("starting", "broker", "rebuild", "transaction")


class _Counter:
    """One contract. A tally only adds to plain integers; `flush` moves them into entries."""

    def __init__(self, flow: Flow, saved: Mapping[str, bytes]) -> None:
        self.flow = flow
        self.changed: dict[str, Entry] = {}
        self.clock = flow.clock
        self.good_version = flow.last_good_version
        self._run: tuple[int, str, str, bool] | None = None
        self._forwarded = self._quarantined = self._warned = self._replayed = self._errors = 0
        self._held = 0
        self._written: dict[tuple[str, bool], int] = {}
        self._pages: dict[Step, Series] = {}
        for step in PAGING:
            if page := saved.get(series_key(flow.contract, step, flow.clock)):
                self._pages[step] = Series.decode(page)
        week = saved.get(week_key(flow.contract, flow.clock))
        self._week = Week.decode(week) if week else None

    def add(self, tally: Tally, at: int) -> None:
        if at < self.clock:
            at = self.clock
        run = (at // MINUTE_MS, tally.owner, tally.version, tally.observed)
        if run != self._run:
            self.flush()
            self._run = run
        self.clock = at
        self._forwarded += tally.forwarded
        self._quarantined += tally.quarantined
        self._held += tally.held
        self._warned += tally.warned
        self._replayed += tally.replayed
        for violated in tally.violations:
            if violated.rule in PLATFORM_RULES and (
                violated.action != "warn" or not tally.observed
            ):
                self._errors += violated.count
        if tally.forwarded > tally.warned:
            self.good_version = tally.version
        written = self._written
        for schema in tally.schemas:
            key = (schema.schema_id, schema.listed)
            written[key] = written.get(key, 0) + schema.count

    def flush(self) -> None:
        if self._run is None:
            return
        flow = self.flow
        _, flow.owner, flow.version, flow.observing = self._run
        flow.clock = self.clock
        flow.heard_at = max(flow.heard_at, self.clock)
        flow.last_good_version = self.good_version
        if self._forwarded + self._quarantined + self._held > self._replayed:
            flow.last_record_at = self.clock
        self._flush_schemas()
        self._flush_week()
        for step in PAGING:
            self._flush_series(step)
        self.touch()
        self._run = None
        self._forwarded = self._quarantined = self._warned = self._replayed = self._errors = 0
        self._held = 0

    def touch(self) -> None:
        self.changed[FLOWS + self.flow.contract] = self.flow

    def reset_positions(self) -> None:
        """Offsets, lags and halts of a deleted topic say nothing of its namesake.

        The positions stay, since a partition without one reads as served by no relay.
        """
        unknown: dict[str, object] = {"lag": 0, "halted": None, "open_transaction_since": None}
        unknown |= {"hold": "starting", "why": "its ingress topic was replaced"}
        for key, reported in self.flow.positions.items():
            position = reported.position.model_copy(update=unknown)
            self.flow.positions[key] = reported.model_copy(update={"position": position})
        self.touch()

    def _flush_schemas(self) -> None:
        uses = self.flow.schemas
        for (schema_id, listed), count in self._written.items():
            before = uses.pop(schema_id, None)
            uses[schema_id] = SchemaUse(
                schema_id=schema_id,
                listed=listed,
                count=count + (before.count if before else 0),
                first_at=before.first_at if before else self.clock,
                last_at=self.clock,
            )
        self._written.clear()
        while len(uses) > MAX_SCHEMAS:
            del uses[next(iter(uses))]

    def _flush_week(self) -> None:
        start = week_start(self.clock)
        if self._week is None or self._week.start != start:
            self._week = Week(contract=self.flow.contract, start=start)
        counts = self._week.by_team.get(self.flow.owner)
        if counts is None:
            counts = self._week.by_team[self.flow.owner] = StoredCounts()
        if self.flow.observing:
            counts.observed += self._forwarded
            counts.would_quarantine += self._quarantined - self._errors
        else:
            counts.forwarded += self._forwarded
            counts.quarantined += self._quarantined
            counts.held += self._held
            counts.warned += self._warned
            counts.replayed += self._replayed
            counts.enforcer_errors += self._errors
        self.changed[week_key(self.flow.contract, start)] = self._week

    def _flush_series(self, step: Step) -> None:
        step_ms, page_ms, _ = PAGING[step]
        start = self.clock - self.clock % page_ms
        page = self._pages.get(step)
        if page is None or page.start != start:
            page = self._pages[step] = Series(start=start)
        slot = (self.clock - start) // step_ms
        forwarded, quarantined, warned = page.counts.get(slot, (0, 0, 0))
        page.counts[slot] = (
            forwarded + self._forwarded,
            quarantined + self._quarantined,
            warned + self._warned,
        )
        if self.flow.observing and self._quarantined:
            page.would_quarantine[slot] = page.would_quarantine.get(slot, 0) + self._quarantined
        if self._held:
            page.held[slot] = page.held.get(slot, 0) + self._held
        self.changed[series_key(self.flow.contract, step, start)] = page


class Flows:
    def __init__(self, saved: Mapping[str, bytes]) -> None:
        flows = [Flow.decode(saved[key]) for key in saved if key.startswith(FLOWS)]
        self._counters = {flow.contract: _Counter(flow, saved) for flow in flows}
        self.last_report: LRUCache[str, int] = LRUCache(MAX_INSTANCES)  # by relay

    def __iter__(self) -> Iterator[Flow]:
        return (counter.flow for counter in self._counters.values())

    def get(self, contract: str) -> Flow | None:
        counter = self._counters.get(contract)
        return counter.flow if counter else None

    def touch(self, flow: Flow) -> None:
        self._counters[flow.contract].touch()

    def last_good_version(self, contract: str) -> str | None:
        counter = self._counters.get(contract)
        return counter.good_version if counter else None

    def feed(self, event: Event, now: int) -> None:
        at, counters = min(event.at, now), self._counters
        for tally in event.tallies:
            (counters.get(tally.contract) or self._open(tally.contract, tally.version)).add(
                tally, at
            )
        for trouble in event.troubles:
            if trouble.kind == "ingress_replaced" and (counter := counters.get(trouble.contract)):
                counter.reset_positions()
        if event.positions:
            self.last_report[event.instance] = at
        for position in event.positions:
            self._note_position(position, event.instance, at)

    def _note_position(self, position: Position, instance: str, at: int) -> None:
        counter = self._counters.get(position.contract) or self._open(
            position.contract, position.version
        )
        flow, key = counter.flow, f"{position.topic}/{position.partition}"
        before = flow.positions.get(key)
        if before and position.hold in _BLIND_HOLDS:
            halted = position.halted or before.position.halted
            waiting = position.waiting or before.position.waiting
            position = position.model_copy(update={"halted": halted, "waiting": waiting})
        flow.positions[key] = ReportedPosition(position=position, heard_at=at, instance=instance)
        flow.version, flow.retired = position.version, False
        flow.heard_at = max(flow.heard_at, at)
        counter.touch()

    def changes(self) -> dict[str, Entry]:
        """The entries that changed since the last call."""
        changed: dict[str, Entry] = {}
        for counter in self._counters.values():
            counter.flush()
            changed |= counter.changed
            counter.changed = {}
        return changed

    def _open(self, contract: str, version: str) -> _Counter:
        counter = self._counters[contract] = _Counter(Flow(contract=contract, version=version), {})
        return counter


def current_positions(flow: Flow) -> list[ReportedPosition]:
    """Leaves out the topics that relays stopped reading, as after a change of mode."""
    newest: dict[str, ReportedPosition] = {}
    for held in flow.positions.values():
        topic = held.position.topic
        if topic not in newest or held.heard_at > newest[topic].heard_at:
            newest[topic] = held
    since = max((held.heard_at for held in newest.values()), default=0) - SUPERSEDED_MS
    return [
        held
        for held in flow.positions.values()
        if (latest := newest[held.position.topic]).heard_at >= since
        and held.position.partition < latest.position.partitions
    ]


def waiting_of(flow: Flow) -> list[Waiting]:
    """One for each partition on which keys wait."""
    return [held.position.waiting for held in current_positions(flow) if held.position.waiting]


def unheld_partitions(positions: list[ReportedPosition], heard_since: int) -> int:
    """How many of the partitions no relay has reported on since that time."""
    expected: dict[str, int] = {}
    for held in positions:
        topic = held.position.topic
        expected[topic] = max(expected.get(topic, 0), held.position.partitions)
    return sum(expected.values()) - sum(held.heard_at >= heard_since for held in positions)


def judged_through(flow: Flow) -> int:
    """Every record that arrived before this time is judged and counted."""
    judged = [held for held in current_positions(flow) if held.position.hold != "observe"]
    if not judged or unheld_partitions(judged, 0):
        return 0
    return min(held.position.through or 0 for held in judged)
