"""`make chaos`: exits with 1 if the checker finds a record lost, doubled, moved or misjudged."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.schedule import fire, table
from benchmarks.chaos.world import World
from tests.support.sanitizers import relay_environment

# Records a second under `order: strict`. Most are held, and each command reads every letter, so on
# two cores the operator falls behind at a higher rate.
ORDERED_RATE = 20


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in sorted(counts.items()))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5, help="how often each fault fires")
    parser.add_argument("--rate", type=int, default=500, help="records a second")
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT")
    build = parser.add_mutually_exclusive_group()
    build.add_argument("--broken", action="store_true", help="break the relay's transactions")
    build.add_argument("--sanitize", action="store_true", help="run relays under AddressSanitizer")
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="enforcer-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, and stay there after a failure.")
    firings = []
    with World(folder, options.seed, options.rate, ORDERED_RATE) as world:
        world.broken = options.broken
        if options.sanitize:
            world.environment = relay_environment(folder / "sanitizer")
        for firing in fire(world.open(), options.only, range(options.rounds)):
            firings.append(firing)
            print(f"{firing.fault}: {firing.evidence}; {firing.recovery_seconds:.1f} s", flush=True)
        checked, wrongs = world.verify()
        relays = world.relays.values()
        if options.sanitize and not all(relay.metric("enforcer_native_path") for relay in relays):
            sys.exit("The relays took the plain path, so the native one was not checked.")
    if reports := list(folder.glob("sanitizer.*")):  # a relay may have died as it was meant to
        wrongs["sanitizer reports"] = len(reports)
    print(f"\n{table(firings)}\n\nRecords under `order: strict`: {_listed(world.fates)}.")
    print(f"Commands: {_listed(world.operator.endings)}.")
    print(
        f"{len(firings)} faults, {checked:,} records checked: {_listed(wrongs) or 'nothing wrong'}"
    )
    if not wrongs:
        shutil.rmtree(folder)
    return 1 if wrongs else 0


if __name__ == "__main__":
    sys.exit(main())
