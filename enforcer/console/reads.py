"""Reads from Kafka on a page's behalf, without making the page wait out an outage."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

import structlog
from cachetools import TLRUCache

from enforcer.errors import EnforcerError
from enforcer.executor import Executor

log = structlog.get_logger()

Result = TypeVar("Result")

MOST_KEPT = 32
MOST_AT_ONCE = 2


@dataclass(frozen=True)
class Read(Generic[Result]):
    result: Result | None
    failure: str | None
    expires: float


class BackgroundReads(Generic[Result]):
    """However many pages ask, each read runs once, and its outcome is kept for a while."""

    def __init__(self, patience_seconds: float, keep_seconds: float, retry_seconds: float) -> None:
        self._patience = patience_seconds
        self._keep = keep_seconds
        self._retry = retry_seconds
        self._executor = Executor("console", MOST_AT_ONCE)
        self._running: dict[Hashable, Future[Read[Result]]] = {}
        self._done: TLRUCache[Hashable, Read[Result]] = TLRUCache(
            MOST_KEPT, lambda _key, read, _now: read.expires
        )
        self._lock = threading.Lock()

    def ask(self, key: Hashable, work: Callable[[], Result]) -> Read[Result] | None:
        """None while the work is not done; it goes on, and a later call gets the outcome."""
        with self._lock:
            for finished in [name for name, future in self._running.items() if future.done()]:
                self._done[finished] = self._running.pop(finished).result()
            if read := self._done.get(key):
                return read
            if key not in self._running:
                if len(self._running) >= MOST_AT_ONCE:
                    return None
                self._running[key] = self._executor.submit(lambda: self._run(work))
            future = self._running[key]
        return future.result() if wait([future], self._patience).done else None

    def close(self) -> None:
        self._executor.close()

    def _run(self, work: Callable[[], Result]) -> Read[Result]:
        started, result, failure = time.monotonic(), None, None
        try:
            result = work()
        except EnforcerError as error:
            failure = str(error)
        except Exception:
            log.exception("the console could not read from Kafka")
            failure = "an unexpected error, which is in the log"
        ended = time.monotonic()
        # Whoever gave up waiting will ask again, and should find the outcome.
        missed = failure or ended - started > self._patience
        return Read(result, failure, ended + (self._retry if missed else self._keep))
