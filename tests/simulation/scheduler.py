"""Virtual time, and threads that take turns in an order that the seed alone decides.

A thread is a greenlet, and gives way only where a real one would block.
"""

import heapq
import itertools
import random
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

from greenlet import GreenletExit, getcurrent, greenlet

from enforcer.executor import Executor

START = 1000.0
EPOCH_SECONDS = 1_790_000_000
FOREVER = float("inf")


class Process:
    def __init__(self, name):
        self.name = name
        self.frozen_until = 0.0  # for ever once it is killed
        self.dozing = set()
        self.lock = _Lock()


class Scheduler:
    current = None  # the one that the patched modules use

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = START
        self.tick = 1e-5  # what passes each time that the relay looks at the clock
        self.outside = self.process = Process("world")
        self.lines = []
        self.over = False
        self._hub = getcurrent()
        self._queue = []
        self._order = itertools.count()
        self._threads = {}
        Scheduler.current = self

    @property
    def now_ms(self):
        return int((EPOCH_SECONDS + self.now) * 1000)

    def note(self, *what):
        if not self.over:
            self.lines.append((self.now, self.process.name, what))

    def trace(self):
        return "\n".join(
            f"{at - START:8.3f} {who:6} {' '.join(map(str, what))}" for at, who, what in self.lines
        )

    def spawn(self, work, process=None, after=0.0):
        thread = greenlet(work, self._hub)
        thread.process = process or self.process
        self._threads[thread] = None
        self._wake(thread, self.now + after)
        return thread

    def later(self, seconds, work):
        self.spawn(work, self.outside, seconds)

    def sleep(self, seconds):
        if self.over:
            raise GreenletExit
        self._wake(getcurrent(), self.now + seconds)
        self._hub.switch()

    def doze(self, seconds):
        """Sleeps until the process is stirred, so that idle time costs few steps."""
        thread = getcurrent()
        thread.process.dozing.add(thread)
        self.sleep(seconds)
        thread.process.dozing.discard(thread)

    def stir(self, process):
        for thread in sorted(process.dozing, key=lambda one: one.turn):
            self._wake(thread, self.now + 0.01)
        process.dozing.clear()

    def wait(self, condition, seconds, every=0.005):
        deadline = self.now + seconds
        while not condition():
            if self.now >= deadline:
                return False
            self.sleep(min(every, deadline - self.now))
            every = min(every * 1.5, 0.25)
        return True

    def run(self, main):
        """Until `main` returns. Raises what any thread raises."""
        first = self.spawn(main)
        try:
            while not first.dead:
                at, turn, thread = heapq.heappop(self._queue)
                if turn != thread.turn or thread.process.frozen_until == FOREVER:
                    continue
                if thread.process.frozen_until > max(at, self.now):
                    self._wake(thread, thread.process.frozen_until)
                    continue
                self.now, self.process = max(self.now, at), thread.process
                thread.switch()
                if thread.dead:
                    del self._threads[thread]
        finally:
            self.over = True
            while self._threads:
                self._threads.popitem()[0].throw()

    def _wake(self, thread, at):
        thread.turn = next(self._order)
        heapq.heappush(self._queue, (at, thread.turn, thread))


class _Thread:
    def __init__(self, target, args=(), **_):
        self._work = partial(target, *args)
        self._waiting = None

    def start(self):
        self._thread = Scheduler.current.spawn(self._run)

    def _run(self):
        self._work()
        if self._waiting is not None:
            Scheduler.current._wake(self._waiting, Scheduler.current.now)

    def is_alive(self):
        return not self._thread.dead

    def join(self, seconds):
        if seconds and self.is_alive():
            self._waiting = getcurrent()
            Scheduler.current.sleep(seconds)
            self._waiting = None


class _Lock:
    _held = False

    def acquire(self, blocking=True, timeout=FOREVER):
        free = Scheduler.current.wait(lambda: not self._held, timeout if blocking else 0)
        self._held = True
        return free

    def release(self, *_):
        self._held = False

    __enter__, __exit__ = acquire, release


class _Event:
    _set = False

    def set(self):
        self._set = True

    def is_set(self):
        return self._set

    def wait(self, seconds):
        return Scheduler.current.wait(self.is_set, seconds, 0.1)


class _LockOfEachProcess:
    """Stands for a module's own lock, which the simulated processes would otherwise share."""

    def __enter__(self):
        Scheduler.current.process.lock.acquire()

    def __exit__(self, *_):
        Scheduler.current.process.lock.release()


def _timer(seconds, work, args):
    """A real one would fire into whichever world runs by then, and change its schedule."""
    return SimpleNamespace(
        start=lambda: Scheduler.current.spawn(partial(work, *args), after=seconds)
    )


def _submit(_executor, work):
    scheduler, future = Scheduler.current, Future()

    def run():
        Executor._run(work, future)
        scheduler.stir(scheduler.process)

    scheduler.spawn(run, after=scheduler.random.random() ** 8 * 0.1)
    return future


def _wait(futures, seconds):
    Scheduler.current.wait(lambda: all(future.done() for future in futures), seconds)


def _monotonic():
    scheduler = Scheduler.current
    scheduler.now += scheduler.tick
    return scheduler.now


def _log(event, **fields):
    Scheduler.current.note("log:", event, fields)


@contextmanager
def virtual():
    """Gives enforcer's loaded modules the current scheduler's clock, threads and log."""
    clock = SimpleNamespace(
        monotonic=_monotonic,
        time_ns=lambda: Scheduler.current.now_ms * 1_000_000,
        sleep=lambda seconds: Scheduler.current.sleep(seconds),
    )
    threads = SimpleNamespace(
        **vars(threading) | {"Thread": _Thread, "Lock": _Lock, "Event": _Event, "Timer": _timer}
    )
    log = SimpleNamespace(debug=_log, info=_log, warning=_log, error=_log)
    packages = tuple(f"enforcer.{one}" for one in ("relay", "kafka", "journal", "clock", "ops.dlq"))
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(Executor, "submit", _submit))
        stack.enter_context(mock.patch("enforcer.journal.layouts._WRITING", _LockOfEachProcess()))
        for module in [one for name, one in sys.modules.items() if name.startswith(packages)]:
            for name, real, fake in (
                ("time", time, clock),
                ("monotonic", time.monotonic, _monotonic),
                ("wait", wait, _wait),
                ("threading", threading, threads),
                ("log", getattr(module, "log", log), log),
            ):
                if getattr(module, name, None) is real:
                    stack.enter_context(mock.patch.object(module, name, fake))
        yield
