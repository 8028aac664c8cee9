"""Spaces a periodic task by what it costs, since the monitor shares the relay's interpreter."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

SHARE_OF_A_CORE = 0.002


class Throttle:
    def __init__(self, shortest_ms: int, longest_ms: int) -> None:
        self._shortest_ms, self._longest_ms = shortest_ms, longest_ms
        self._interval_ms = float(shortest_ms)
        self._done_at = 0

    def since(self, now: int) -> int:
        return abs(now - self._done_at)  # a clock that is set back must not suspend the task

    def due(self, now: int) -> bool:
        return self.since(now) >= self._interval_ms

    @contextmanager
    def turn(self, now: int) -> Iterator[None]:
        began = time.thread_time()
        yield
        affordable_ms = (time.thread_time() - began) * 1000 / SHARE_OF_A_CORE
        self._interval_ms = min(max(affordable_ms, self._shortest_ms), self._longest_ms)
        self._done_at = now
