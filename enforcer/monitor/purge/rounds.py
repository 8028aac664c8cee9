"""Runs the purge on another thread, since alerts must not wait for it."""

import time
from concurrent.futures import Future
from threading import Event

import structlog

from enforcer.errors import EnforcerError
from enforcer.executor import Executor
from enforcer.journal.ledger import PURGE, PurgeProgress
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.purge.purge import Counted, Purge
from enforcer.monitor.purge.traces import Contracts

log = structlog.get_logger()

PAUSE_SECONDS = 10.0


class PurgeRounds:
    def __init__(self, cluster: Cluster, stored: PurgeProgress) -> None:
        self._progress = self._stored = stored
        self._stop = Event()
        self._purge = Purge(cluster, self._stop)
        self._executor = Executor("purge", 1)
        self._under_way: Future[PurgeProgress] | None = None
        self._due_at = time.monotonic() + PAUSE_SECONDS
        self._counted = Counted()
        self._awaits_checkpoint = True

    @property
    def obstacles(self) -> list[str]:
        return [one.obstacle for one in self._progress.topics.values() if one.obstacle]

    def poll(self, contracts: Contracts) -> bool:
        """True if a round has just ended whose successor needs a checkpoint to be stored."""
        if self._under_way is None:
            if time.monotonic() >= self._due_at:
                was, counted, contracts = self._progress, self._counted, dict(contracts)
                self._under_way = self._executor.submit(
                    lambda: self._round(was, contracts, counted)
                )
            return False
        if not self._under_way.done():
            return False
        self._progress, self._under_way = self._under_way.result(), None
        self._due_at, self._awaits_checkpoint = time.monotonic() + PAUSE_SECONDS, True
        topics = self._progress.topics.values()
        return any(one.last_found is not None and not one.obstacle for one in topics)

    def changes(self) -> dict[str, bytes]:
        changed, self._stored = self._progress != self._stored, self._progress
        return {PURGE: self._progress.encode()} if changed else {}

    def note_counted(self, topic_id: str | None, offset: int) -> None:
        """Only the first checkpoint after a round counts, as `status` reads the newest events."""
        if self._awaits_checkpoint:
            self._counted, self._awaits_checkpoint = Counted(topic_id, offset), False

    def close(self) -> None:
        self._stop.set()
        self._executor.close()

    def _round(self, was: PurgeProgress, contracts: Contracts, counted: Counted) -> PurgeProgress:
        try:
            return self._purge.round(was, contracts, counted)
        except EnforcerError as error:
            log.warning("cannot look for old values of pii", why=str(error))
        except Exception:  # breaches must still be reported
            log.exception("looking for old values of pii failed")
        return was
