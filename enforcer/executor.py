"""Runs blocking calls on background threads.

The standard library's pool joins its threads at exit, so a call to a dead broker would keep the
process alive. These threads are daemons.
"""

import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from enforcer.errors import EnforcerError

Result = TypeVar("Result")
_Task: TypeAlias = tuple[Callable[[], Any], Future[Any]]


class Executor:
    def __init__(self, name: str, threads: int) -> None:
        self._name = name
        self._most_threads = threads
        self._threads = 0
        self._unfinished = 0
        self._lock = threading.Lock()
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        """Safe from any thread. The caller bounds how much it submits."""
        future: Future[Result] = Future()
        with self._lock:
            self._unfinished += 1
            self._tasks.put((work, future))
            if self._threads < min(self._most_threads, self._unfinished):
                self._threads += 1
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
        return future

    def close(self) -> None:
        """Lets the threads end once they have done what was submitted. It does not wait."""
        with self._lock:
            for _ in range(self._threads):
                self._tasks.put(None)
            self._threads = 0

    def _work(self) -> None:
        while (task := self._tasks.get()) is not None:
            self._run(*task)
            del task  # or an idle thread would keep the last result alive
            with self._lock:
                self._unfinished -= 1

    @staticmethod
    def _run(work: Callable[[], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


class Tasks:
    """An event loop's background calls, whose results return to the loop's own thread.

    At most one call per key is under way, which bounds the executor's queue.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._under_way: dict[Hashable, tuple[Future[Any], Callable[[Any], None]]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._under_way

    def __len__(self) -> int:
        return len(self._under_way)

    def start(
        self,
        key: Hashable,
        work: Callable[[], Result],
        then: Callable[[Result | EnforcerError], None],
    ) -> None:
        """`then` gets the result or the error, during `finish`."""
        if key not in self._under_way:
            self._under_way[key] = self._executor.submit(work), then

    def finish(self) -> bool:
        """Hands over the results that are in, and tells whether there were any."""
        done = [key for key, (future, _) in self._under_way.items() if future.done()]
        for key in done:
            future, then = self._under_way.pop(key)
            try:
                result = future.result()
            except EnforcerError as error:
                result = error
            then(result)
        return bool(done)

    def close(self) -> None:
        self._executor.close()
