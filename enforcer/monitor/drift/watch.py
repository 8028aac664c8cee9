"""Builds each contract's checks from its `service` clause, and hands them the events."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import structlog
from pydantic import ValidationError

from enforcer.clock import milliseconds
from enforcer.contract.contract import Contract
from enforcer.journal.entry import UnreadableEntry
from enforcer.journal.events import Event, Tally
from enforcer.journal.ledger import DRIFT
from enforcer.journal.samples import AGE, MINUTE, Figures, revealed_path
from enforcer.monitor.drift.check import Arrival, CheckStanding, Condition, DriftCheck, Setting
from enforcer.monitor.drift.distribution import Distribution
from enforcer.monitor.drift.memory import DriftMemory, Store
from enforcer.monitor.drift.shares import LateStamps, Share
from enforcer.monitor.drift.silence import Silence
from enforcer.monitor.drift.timeline import Timeline
from enforcer.monitor.drift.volume import VolumeCheck
from enforcer.monitor.drift.windows import Floor, InvariantCheck
from enforcer.schema.kinds import NUMBERS, kind_of
from enforcer.schema.paths import resolve

log = structlog.get_logger()

# Weeks of learning outlast a contract that is missing from the catalog for a while.
KEEP_UNUSED_MS = 35 * 1440 * MINUTE
SWEEP_EVERY_MS = 60 * MINUTE
_RECORDS_UNSEEN = ("retention_loss", "ingress_replaced")


class Drift:
    def __init__(
        self, contracts: Mapping[str, Contract], saved: Mapping[str, bytes] | None = None
    ) -> None:
        # Stored entries that no check has opened.
        self._unused = {key: value for key, value in (saved or {}).items() if key.startswith(DRIFT)}
        self._unsaved: dict[str, bytes | None] = {}
        self._watches: dict[str, _Watch] = {}
        self._now = 0
        self._swept_at = 0
        self.follow(contracts)

    def follow(self, contracts: Mapping[str, Contract]) -> None:
        for name, watch in list(self._watches.items()):
            if name not in contracts or contracts[name].digest != watch.digest:
                for key, memory in watch.store.memories.items():
                    self._unsaved[key] = self._unused[key] = self._encode(memory)
                del self._watches[name]
        for key, value in list(self._unused.items()):
            if remembers_pii(key, value, contracts):
                del self._unused[key]
                self._unsaved[key] = None
        for name, contract in contracts.items():
            if name not in self._watches and _promises_anything(contract):
                store = Store(f"{DRIFT}{name}/", self._unused)
                self._watches[name] = _Watch(contract, store)
                for key in store.memories:
                    self._unused.pop(key, None)

    def feed(self, event: Event) -> None:
        watches = self._watches
        self._now = max(self._now, event.at)
        # Counts come before positions: the horizon must not pass records that it has yet to see.
        for tally in event.tallies:
            if watch := watches.get(tally.contract):
                watch.count(tally, event.at)
        for document in event.figures:
            if (figures := _read_figures(document)) and (watch := watches.get(figures.contract)):
                watch.observe(figures, event.at)
        for trouble in event.troubles:
            if trouble.kind in _RECORDS_UNSEEN and (watch := watches.get(trouble.contract)):
                watch.timeline.mark_gap(watch.timeline.horizon or event.at, event.at)
        moved = {}
        for position in event.positions:
            if watch := watches.get(position.contract):
                watch.timeline.note(position, event.at)
                moved[position.contract] = watch.timeline
        for timeline in moved.values():
            timeline.advance()

    def tick(self, now_ms: int) -> list[Condition]:
        """Every promise that is broken now."""
        self._now = max(self._now, now_ms)
        if now_ms - self._swept_at >= SWEEP_EVERY_MS:
            self._sweep(now_ms)
        conditions = []
        for watch in self._watches.values():
            for check in watch.checks:
                check.look(now_ms)
                if condition := check.condition():
                    conditions.append(condition)
        return conditions

    def standings(self) -> list[CheckStanding]:
        return [check.standing() for watch in self._watches.values() for check in watch.checks]

    def save(self) -> dict[str, bytes | None]:
        """The entries that changed since the last call; None deletes one."""
        entries, self._unsaved = self._unsaved, {}
        for watch in self._watches.values():
            for key in watch.store.changed:
                entries[key] = self._encode(watch.store.memories[key])
            watch.store.changed.clear()
        return entries

    def _encode(self, memory: DriftMemory) -> bytes:
        memory.saved_at = self._now
        return memory.encode()

    def _sweep(self, now_ms: int) -> None:
        self._swept_at = now_ms
        for key, value in list(self._unused.items()):
            try:
                expired = DriftMemory.decode(value).saved_at < now_ms - KEEP_UNUSED_MS
            except UnreadableEntry:
                continue  # a later release's, which may come back
            if expired:
                del self._unused[key]
                self._unsaved[key] = None


class _Watch:
    def __init__(self, contract: Contract, store: Store) -> None:
        spec = contract.spec
        topic = spec.topics.published if spec.mode == "observe" else spec.topics.ingress
        self.digest = contract.digest
        self.store = store
        dated = spec.service.freshness and spec.service.freshness.field
        self._ages_are_pii = bool(dated and contract.is_pii(dated))
        self.timeline = Timeline(store, topic)
        self.checks = list(_checks_of(contract, Setting(contract.name, store, self.timeline)))
        self.timeline.enrol([check.identity for check in self.checks])

    def count(self, tally: Tally, now_ms: int) -> None:
        for stamped, records in tally.minutes.items():
            arrival = Arrival(records, stamped, self.timeline.arrival(stamped, now_ms), now_ms)
            for check in self.checks:
                check.count(arrival)

    def observe(self, figures: Figures, now_ms: int) -> None:
        first = self.timeline.arrival(figures.minute, now_ms)
        last = self.timeline.arrival(figures.minute + figures.minutes - 1, now_ms)
        for check in self.checks:
            if check.measure and (sums := figures.measures.get(check.measure)):
                if self._ages_are_pii:  # a replica that lacks the mark still sends them
                    sums.pop(AGE, None)
                check.observe(first, last, sums)


def _checks_of(contract: Contract, setting: Setting) -> Iterator[DriftCheck[Any]]:
    service = contract.spec.service
    if fresh := service.freshness:
        if fresh.field and fresh.within is not None:
            yield Share.of_late(setting, fresh.field, milliseconds(fresh.within))
        elif fresh.within is not None:
            yield LateStamps(setting, milliseconds(fresh.within))
        if fresh.max_silence is not None:
            yield Silence(setting, milliseconds(fresh.max_silence))
    if volume := service.volume:
        if volume.min is not None or volume.max is not None:
            yield VolumeCheck(setting, _real(volume.min), _real(volume.max))
        if volume.min_per_hour is not None:
            yield Floor(setting, float(volume.min_per_hour))
    for path, limit in service.null_rate.items():
        yield Share.of_nulls(setting, path, float(limit))
    for path in dict.fromkeys(service.distribution):
        numeric = kind_of(resolve(contract.schema.parsed, path).nodes[0]) in NUMBERS
        yield Distribution(setting, path, numeric, str(contract.spec.version))
    for name, bound in service.invariants.items():
        limits = _real(bound.min), _real(bound.max)
        yield InvariantCheck(
            setting,
            name,
            "sum" if bound.sum else "mean",
            bound.path,
            milliseconds(bound.window),
            limits,
        )


def remembers_pii(key: str, value: bytes, contracts: Mapping[str, Contract]) -> bool:
    """Whether a stored memory has the commonest values, the sums or the ages of a `pii` field."""
    name, _, rule = key.removeprefix(DRIFT).partition("/")
    contract = contracts.get(name)
    if contract is None or not contract.has_pii:
        return False
    path, is_mix, _ = rule.partition(":distribution")
    if is_mix:
        return contract.is_pii(path)
    try:
        basis = DriftMemory.decode(value).basis
    except UnreadableEntry:
        return False
    if rule.startswith("service.invariants."):
        return contract.is_pii(basis.rpartition(" by ")[0])
    dated = revealed_path(basis, {AGE: 0}) if f'"{AGE}":'.encode() in value else None
    return dated is not None and contract.is_pii(dated)


def _promises_anything(contract: Contract) -> bool:
    return bool(contract.spec.service.model_fields_set - {"breaker"})


def _real(number: int | Decimal | None) -> float | None:
    return None if number is None else float(number)


def _read_figures(document: dict[str, Any]) -> Figures | None:
    try:
        figures = Figures.model_validate(document)
    except ValidationError:
        figures = None
    if figures is None or figures.format > Figures.model_fields["format"].default:
        log.warning("skipped figures that this release can't read; upgrade the monitor")
        return None
    return figures
