"""CPU time of work within this process."""

import time
from collections.abc import Callable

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
