"""`python -m tests.simulation SEED` prints one schedule's trace; `FIRST END` searches a range."""

import sys

from tests.simulation.schedule import Failed, run
from tests.simulation.world import simulating


def main(first, end=None):
    failures = 0
    with simulating():
        if end is None:
            print(run(first).scheduler.trace())
        for seed in range(first, end or first):
            try:
                run(seed)
            except Failed as failed:
                failures += 1
                print(f"seed {seed}: {failed.cause!r}"[:300])
    return bool(failures)


sys.exit(main(*map(int, sys.argv[1:])))
