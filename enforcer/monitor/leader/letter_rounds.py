"""Has the dead-letter topics looked after on another thread, since reading them can take long."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import TypeAlias

import structlog

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.executor import Executor
from enforcer.monitor.breaches.letters import LetterReport

log = structlog.get_logger()

Reports: TypeAlias = dict[str, LetterReport]  # by contract
# `ops.dlq.upkeep` does the work. It reads letters as the commands do, and they are a layer above.
Round: TypeAlias = Callable[[Collection[Contract]], Reports]

PAUSE_SECONDS = (10.0, 600.0)  # the shortest and the longest
CPU_SHARE = 0.05  # a relay may run in this process


class LetterRounds:
    def __init__(self, run: Round) -> None:
        self._run = run
        self._executor = Executor("letters", 1)
        self._under_way: Future[tuple[Reports, float]] | None = None
        self._due_at = 0.0

    def poll(self, contracts: Collection[Contract]) -> Reports | None:
        """The reports of a round that has just ended. Store them before the next call."""
        if self._under_way is None:
            if time.monotonic() >= self._due_at:
                wanted = list(contracts)
                self._under_way = self._executor.submit(lambda: self._timed(wanted))
            return None
        if not self._under_way.done():
            return None
        (reports, cpu_seconds), self._under_way = self._under_way.result(), None
        shortest, longest = PAUSE_SECONDS
        self._due_at = time.monotonic() + min(max(cpu_seconds / CPU_SHARE, shortest), longest)
        return reports

    def close(self) -> None:
        self._executor.close()

    def _timed(self, contracts: list[Contract]) -> tuple[Reports, float]:
        began, reports = time.thread_time(), {}
        try:
            reports = self._run(contracts)
        except EnforcerError as error:
            log.warning("cannot look at the dead letters", why=str(error))
        except Exception:  # the other breaches must still be reported
            log.exception("looking at the dead letters failed")
        return reports, time.thread_time() - began
