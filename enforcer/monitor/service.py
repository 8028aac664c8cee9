"""The monitor as a thread of `enforcer run`: it stands by, or serves a term, until told to stop."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing

import structlog
from prometheus_client import CollectorRegistry

from enforcer.backoff import Backoff
from enforcer.clock import now_ms
from enforcer.contract.catalog import Catalog
from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.leader.election import Election
from enforcer.monitor.leader.letter_rounds import Round
from enforcer.monitor.leader.outage_alert import OutageAlert
from enforcer.monitor.leader.term import LeaderTerm
from enforcer.monitor.metrics import MonitorMetrics

log = structlog.get_logger()

MAX_PAUSE_SECONDS = 10.0
PROBE_SECONDS = 2.0
MAX_FATAL_OFFSETS = 1000
STEADY_MS = 10_000  # a term that fails sooner has not ended the trouble


class Monitor:
    def __init__(
        self,
        cluster: Cluster,
        catalog: Callable[[], Catalog],
        metrics: CollectorRegistry,
        new_letter_round: Callable[[], Round],
    ) -> None:
        self._new_letter_round = new_letter_round
        self._cluster = cluster
        self._catalog = catalog
        self._metrics = MonitorMetrics(metrics)
        self._outage_alert = OutageAlert(catalog(), cluster.settings, self._metrics)
        # Only the replica that was active last reports the outage, or every replica would.
        self._on_duty = False
        self._backoff = Backoff(0.25, MAX_PAUSE_SECONDS)
        self._fatal_offsets: deque[int] = deque(maxlen=MAX_FATAL_OFFSETS)

    def run(self, stop: threading.Event) -> None:
        """Never raises: whatever goes wrong here, the relay beside it must carry on."""
        while not stop.is_set():
            try:
                self._take_part(stop)
            except EnforcerError as error:
                log.warning("the monitor waits", why=str(error))
                self._pause(str(error), stop)
            except Exception as fault:
                log.exception("the monitor failed and starts again")
                self._pause(f"it fails with {type(fault).__name__}; see its log", stop)

    def _take_part(self, stop: threading.Event) -> None:
        names = Names.of(self._cluster)
        topics = self._cluster.partition_counts()
        if missing := [topic for topic in (names.events, names.ledger) if topic not in topics]:
            raise EnforcerError(
                f"the topic {missing[0]} does not exist. `enforcer publish` creates it, "
                "as does `enforcer run --create-topics`"
            )
        # Leaving after a failure lets a healthier replica take over.
        with closing(Election(self._cluster)) as election:
            while not stop.is_set():
                self._metrics.progressed()
                if election.poll(0.5):
                    self._serve(election, stop)
                elif self._on_duty and self._relieved(election):
                    self._on_duty = False
                    self._outage_alert.end()
                self._outage_alert.step(self._catalog(), now_ms())

    def _serve(self, election: Election, stop: threading.Event) -> None:
        self._on_duty = True
        try:
            term = LeaderTerm(
                self._cluster,
                self._catalog,
                self._metrics,
                self._fatal_offsets,
                self._new_letter_round(),
            )
            with closing(term):
                term.step()
                log.info("this monitor is active")
                began = now_ms()
                while not stop.is_set() and election.poll(0):
                    term.step()
                    if now_ms() - began >= STEADY_MS:
                        self._backoff.reset()
                        self._outage_alert.end()
                    self._outage_alert.step(self._catalog(), now_ms())
                if election.won:
                    term.finish()
        finally:
            self._metrics.stand_by()
        log.info("this monitor stands by")

    def _relieved(self, election: Election) -> bool:
        """Whether the group chose another. We also lose the partition when Kafka is away."""
        self._cluster.partition_counts(PROBE_SECONDS)
        return election.decided

    def _pause(self, why: str, stop: threading.Event) -> None:
        try:
            if self._on_duty:
                self._outage_alert.begin(why, now_ms())
            self._outage_alert.step(self._catalog(), now_ms())
        except Exception:
            log.exception("the monitor cannot report its own outage")
        self._metrics.progressed()  # it waits for a reason that it has logged
        self._backoff.failed(0)
        stop.wait(self._backoff.retry_at)
