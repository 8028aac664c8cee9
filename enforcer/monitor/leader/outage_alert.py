"""Tells the platform team that the monitor cannot work, as when Kafka itself is away.

Nothing can be stored then, so this breach lives in memory, opens no ticket and is in no ledger.
"""

from dataclasses import replace

from enforcer.contract.catalog import Catalog
from enforcer.monitor.breaches.conditions import GRACE_MS
from enforcer.monitor.breaches.directory import Directory
from enforcer.monitor.breaches.lifecycle import Breaches
from enforcer.monitor.breaches.signals import Signal
from enforcer.monitor.delivery.dispatcher import NoticeDispatcher
from enforcer.monitor.delivery.outbox import Outbox
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.settings import Settings


class OutageAlert:
    def __init__(self, catalog: Catalog, settings: Settings, metrics: MonitorMetrics) -> None:
        self._namespace = settings.namespace
        self._breaches = Breaches(Directory(catalog, {}, self._namespace), {}, lambda _: None)
        self._outbox = Outbox({})
        self._dispatcher = NoticeDispatcher(self._outbox, self._breaches, settings, metrics)
        self._signal: Signal | None = None

    def begin(self, why: str, now: int) -> None:
        since = self._signal.onset if self._signal else now
        expected = "the monitor can read events and store breaches"
        self._signal = Signal("", "outage.monitor", "outage", "page", expected, why, since)

    def end(self) -> None:
        self._signal = None

    def step(self, catalog: Catalog, now: int) -> None:
        breaches, outbox = self._breaches, self._outbox
        lasting = [self._signal] if self._signal and now - self._signal.onset >= GRACE_MS else []
        if not lasting and not breaches.by_id:
            return
        breaches.directory = Directory(catalog, {}, self._namespace)
        breaches.hold(lasting, now)
        for change in breaches.take_changes():
            unticketed = change.breach.model_copy(update={"due": None})
            outbox.post(replace(change, breach=unticketed), breaches, now)
        self._dispatcher.collect(now)
        breaches.changed.clear()
        outbox.changes()
        self._dispatcher.repeat_alerts(now)
        self._dispatcher.dispatch(now)
        breaches.forget_old(outbox.breach_ids(), now)
