"""`python -m tests.simulation SEED` prints one schedule's trace; `FIRST END` searches a range.

With `--order` before them, the schedules are those of `key.order: strict`.
"""

import sys

from tests.simulation.order_schedule import OrderSchedule
from tests.simulation.schedule import Failed, Schedule, run
from tests.simulation.world import simulating


def main(kind, first, end=None):
    failures = 0
    with simulating():
        if end is None:
            print(run(first, kind).scheduler.trace())
        for seed in range(first, end or first):
            try:
                run(seed, kind)
            except Failed as failed:
                failures += 1
                print(f"seed {seed}: {failed.cause!r}"[:300], flush=True)
    return bool(failures)


ordered = sys.argv[1:2] == ["--order"]
sys.exit(main(OrderSchedule if ordered else Schedule, *map(int, sys.argv[1 + ordered :])))
