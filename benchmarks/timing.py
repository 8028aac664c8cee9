"""CPU time of work within this process."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

ROUNDS = 7

Work = Callable[[], None]


def microseconds(count: int, *contenders: Work, rounds: int = ROUNDS) -> list[float]:
    """Each contender's least CPU time of several rounds, divided by `count`.

    Contenders take turns within a round, so that a busy machine slows them alike.
    """

    def timed(work: Work) -> float:
        start = time.process_time()
        work()
        return (time.process_time() - start) / count * 1e6

    taken = [[timed(work) for work in contenders] for _ in range(rounds)]
    return [min(times) for times in zip(*taken, strict=True)]


class Cost(NamedTuple):
    status: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run_measured(command: Sequence[object], **options: Any) -> Cost:
    """Runs a command to its end. `options` are those of `Popen`."""
    started = time.monotonic()
    process = psutil.Popen(command, **{"stdout": subprocess.DEVNULL} | options)
    # Sampled, since the kernel's own peak for a child starts from its parent's.
    peak_bytes = cpu_seconds = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            cpu_seconds = sum(process.cpu_times()[:2])
        time.sleep(0.05)
    return Cost(process.returncode, time.monotonic() - started, cpu_seconds, peak_bytes)
