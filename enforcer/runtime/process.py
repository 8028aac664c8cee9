"""Wires the relay, the monitor and HTTP into one process."""

import gc
import signal
import threading
from typing import Protocol
from wsgiref.types import WSGIApplication

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from enforcer.contract.catalog import Catalog
from enforcer.errors import EnforcerError
from enforcer.journal.names import ensure_own_topics
from enforcer.kafka.cluster import Cluster
from enforcer.relay.reload.file_watcher import ContractFiles
from enforcer.relay.reload.startup import NOTHING_TO_SERVE, WATCH_SECONDS, Startup, restore_accepted
from enforcer.runtime.http import Health, Server, Site, is_loopback, listen_on

log = structlog.get_logger()

MONITOR_STOP_SECONDS = 8.0
YOUNG_OBJECTS = 20_000


class Runnable(Health, Protocol):
    """What the main thread runs."""

    @property
    def catalog(self) -> Catalog: ...

    def run(self, stop: threading.Event, drain_seconds: float) -> None: ...


class Watcher:
    """The service of a process that relays nothing itself: it keeps the catalog current."""

    def __init__(self, cluster: Cluster, files: ContractFiles, wait: bool = False) -> None:
        self._cluster = cluster
        self._files = files
        self._startup = Startup(files, wait)

    @property
    def catalog(self) -> Catalog:
        return self._files.catalog

    def run(self, stop: threading.Event, drain_seconds: float) -> None:
        if self._startup.run(self._start, stop):
            self._report_invalid()
            while not stop.wait(WATCH_SECONDS):
                self.refresh()

    def refresh(self) -> None:
        if self._files.refresh():
            self._report_invalid()

    def _start(self) -> None:
        restore_accepted(self._cluster, self._files)
        if not self._files.has_settings:
            raise EnforcerError("the monitor cannot route breaches without its teams and policy")
        if not self.catalog.contracts:
            raise EnforcerError(NOTHING_TO_SERVE)
        ensure_own_topics(self._cluster)

    def _report_invalid(self) -> None:
        for name, why in self._files.invalid.items():
            log.error("ignoring an invalid change", contract=name, why=why)

    def stuck(self) -> bool:
        return False

    def unready(self) -> list[str]:
        return self._startup.unready


def new_metrics() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = CollectorRegistry()
    ProcessCollector(registry=metrics)
    return metrics


def calm_the_collector() -> None:
    """A batch of messages passes the default threshold by itself, and none of them is garbage."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


def stop_on_signals() -> threading.Event:
    """A second Ctrl-C ends the process at once, which is as safe, only slower to take over."""
    stop = threading.Event()

    def on_signal(number: int, _frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Not from here: the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)
    return stop


def serve(
    cluster: Cluster,
    service: Runnable,
    files: ContractFiles,
    metrics: CollectorRegistry,
    stop: threading.Event,
    *,
    monitor: bool,
    drain_seconds: float = 0,
) -> None:
    def pages() -> WSGIApplication:
        from enforcer.console.pages import pages_app

        return pages_app(cluster, lambda: service.catalog)

    calm_the_collector()
    settings = cluster.settings
    listener = listen_on(settings.listen)
    on_loopback = is_loopback(listener.getsockname()[0])
    Server(listener, Site(service, metrics, pages, settings.console_token, on_loopback))
    log.info("listening", address=settings.listen, instance=settings.instance_id)
    # Its own event, so that the monitor outlasts the relay's drain.
    relay_ended = threading.Event()
    watching = threading.Thread(
        target=_monitor, args=(cluster, service, files, metrics, relay_ended), daemon=True
    )
    if monitor:
        watching.start()
    try:
        service.run(stop, drain_seconds)
    finally:
        relay_ended.set()
        if monitor:
            watching.join(MONITOR_STOP_SECONDS)
    log.info("stopped")


def _monitor(
    cluster: Cluster,
    service: Runnable,
    files: ContractFiles,
    metrics: CollectorRegistry,
    stop: threading.Event,
) -> None:
    from enforcer.monitor.service import Monitor
    from enforcer.ops.dlq.upkeep import Upkeep

    # Without its teams this replica would win the election and then notify nobody.
    while not files.has_settings or "starting" in service.unready():
        if stop.wait(0.1):
            return
    Monitor(cluster, lambda: service.catalog, metrics, lambda: Upkeep(cluster).round).run(stop)
