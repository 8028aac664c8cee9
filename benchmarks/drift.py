"""Five weeks of seeded traffic through the relay's sampler and the monitor's core.

    python -m benchmarks.drift [--seeds 2000 2018] [--reads 100] [--jobs 3]

Each seed is one topic. Its five weeks run without a fault, with outages of the relay and the
broker, and every drift breach that opens is a false alarm. Each fault is then played on its own,
from the monitor's checkpoint at a random time in the fifth week.
"""

import argparse
import random
import statistics
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path

from benchmarks.drift_traffic import (
    CLASSES,
    DAY,
    FAULTS,
    HOUR,
    MINUTE,
    NO_FAULT,
    START,
    STEP,
    Fault,
    Topic,
)
from enforcer.contract.catalog import Catalog, load_catalog
from enforcer.journal.events import Event, Position, Tally
from enforcer.monitor.core import MonitorCore
from enforcer.relay.telemetry.measures import measures_of
from enforcer.relay.telemetry.sampler import Allowance, Sampler

DAYS = 35
FAULT_DAYS = 4
# `volume` learns for two weeks, so every check is armed for three.
ARMED_WEEKS = 3
OUTAGES = 6
HEARTBEATS_PER_STEP = 8


@dataclass
class Outcome:
    topic: Topic
    false_alarms: list[str] = field(default_factory=list)
    delays: dict[tuple[str, str], int | None] = field(default_factory=dict)  # by fault and rule


class Pipeline:
    """Stands in for Kafka, the judge and the relay's loop; the rest is the product's."""

    def __init__(self, catalog: Catalog, saved: dict[str, bytes], reads: int, seed: str) -> None:
        self.rng = random.Random(seed)
        self.core = MonitorCore(catalog, saved)
        self._saved = dict(saved)
        measures = measures_of(catalog.contracts["payments"])
        pick = itemgetter(*(measure.path for measure in measures))
        allowance = Allowance(per_second=reads / (STEP / 1000), burst=3 * reads)
        self._sampler = Sampler(
            "payments", measures, lambda record, _: pick(record), allowance, self.rng
        )

    def relay(self, at: int, written: list) -> list:
        """Works off what was written, reports until the step ends, and gives the new breaches."""
        sampler, countdown = self._sampler, self._sampler.stride
        for timestamp, count, record in written:
            while countdown <= count:
                count -= countdown
                sampler.take(record(), None, timestamp)
                countdown = sampler.stride
            countdown -= count
        sampler.commit()
        minutes = {timestamp // MINUTE: count for timestamp, count, _ in written if count}
        tally = Tally(
            contract="payments",
            version="1.0.0",
            owner="team-payments",
            forwarded=sum(minutes.values()),
            minutes=minutes,
        )
        figures = tuple(sampler.drain(at))
        self.core.feed(Event(at=at, instance="relay", tallies=(tally,), figures=figures), at)
        for beat in range(1, HEARTBEATS_PER_STEP + 1):
            now = at + beat * STEP // HEARTBEATS_PER_STEP
            position = Position(
                contract="payments",
                version="1.0.0",
                topic="payments.in",
                partition=0,
                partitions=1,
                lag=0,
                through=now,
            )
            self.core.feed(Event(at=now, instance="relay", positions=(position,)), now)
        return self.tick(at + STEP)

    def tick(self, now: int) -> list:
        return [
            change.breach
            for change in self.core.tick(now)
            if change.what in ("opened", "reopened")
            and change.breach.kind in ("quality", "semantic")
        ]

    def checkpoint(self) -> dict[str, bytes]:
        merged = self._saved | self.core.checkpoint()
        self._saved = {key: value for key, value in merged.items() if value is not None}
        return self._saved


def simulate(seed: int, reads: int = 100, faults: tuple[Fault, ...] = FAULTS) -> Outcome:
    topic = Topic.drawn(seed, DAYS)
    with tempfile.TemporaryDirectory() as folder:
        topic.write_contract(Path(folder))
        catalog = load_catalog([Path(folder)])
    rng = random.Random(f"plan {seed}")
    latest_onset = (DAYS - FAULT_DAYS) * DAY
    onsets = {fault: START + rng.randrange(28 * DAY, latest_onset, STEP) for fault in faults}
    outages = _outages(rng)
    outcome = Outcome(topic)
    pipeline = Pipeline(catalog, {}, reads, f"clean {seed}")
    backlog = []
    for at in range(START, START + DAYS * DAY, STEP):
        for fault in (fault for fault, onset in onsets.items() if onset == at):
            faulty = Pipeline(catalog, pipeline.checkpoint(), reads, f"{fault.name} {seed}")
            outcome.delays |= _play(topic, fault, faulty, at, backlog)
        if outages.get(at) != "broker":
            backlog.append((at, *topic.step(at, NO_FAULT, pipeline.rng)))
        if at in outages:
            breaches = pipeline.tick(at + STEP)
        else:
            breaches, backlog = pipeline.relay(at, backlog), []
        outcome.false_alarms += [
            f"day {(at - START) / DAY:.1f} {each.rule}: {each.observed}; expected {each.expected}"
            for each in breaches
        ]
    return outcome


def _outages(rng: random.Random) -> dict[int, str]:
    """Steps in which the relay is down and records wait, or the broker is and none is written."""
    down = {}
    for index in range(OUTAGES):
        start = START + rng.randrange(0, DAYS * DAY, STEP)
        for at in range(start, start + rng.randrange(STEP, 6 * HOUR, STEP), STEP):
            down[at] = "relay" if index % 2 else "broker"
    return down


def _play(topic: Topic, fault: Fault, pipeline: Pipeline, onset: int, backlog: list) -> dict:
    delays: dict[str, int | None] = dict.fromkeys(fault.rules)
    for at in range(onset, onset + FAULT_DAYS * DAY, STEP):
        written, backlog = [*backlog, (at, *topic.step(at, fault, pipeline.rng))], []
        for breach in pipeline.relay(at, written):
            if breach.rule in delays and delays[breach.rule] is None:
                delays[breach.rule] = at + STEP - onset
        if None not in delays.values():
            break
    return {(fault.name, rule): delay for rule, delay in delays.items()}


def report(outcomes: list[Outcome]) -> str:
    delays = defaultdict(list)
    for outcome in outcomes:
        for case, delay in outcome.delays.items():
            delays[case, outcome.topic.size].append(delay)
    lines = ["| Fault | Rule | " + " | ".join(CLASSES) + " |", "|---" * (len(CLASSES) + 2) + "|"]
    for case in ((fault.name, rule) for fault in FAULTS for rule in fault.rules):
        cells = [_summary(delays[case, size]) for size in CLASSES]
        lines.append(f"| {case[0]} | `{case[1]}` | " + " | ".join(cells) + " |")
    lines.append("")
    for size in (*CLASSES, "all"):
        chosen = [outcome for outcome in outcomes if size in (outcome.topic.size, "all")]
        if not chosen:
            continue
        results = [delay for outcome in chosen for delay in outcome.delays.values()]
        caught = sum(delay is not None for delay in results)
        alarms = [len(outcome.false_alarms) for outcome in chosen]
        lines.append(
            f"{size}: caught {caught} of {len(results)} ({caught / len(results):.1%}); "
            f"{sum(alarms)} false alarms on {len(chosen)} contracts, "
            f"{statistics.mean(alarms) * 4 / ARMED_WEEKS:.2f} each in four weeks; "
            f"the worst had {max(alarms)}"
        )
    return "\n".join(lines)


def _summary(delays: list[int | None]) -> str:
    caught = [delay / HOUR for delay in delays if delay is not None]
    times = f", {statistics.median(caught):.3g} h ({max(caught):.3g})" if caught else ""
    return f"{len(caught)}/{len(delays)}{times}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", nargs=2, type=int, default=(2000, 2018), metavar=("FROM", "TO"))
    parser.add_argument("--reads", type=int, default=100, help="the sampler's allowance per step")
    parser.add_argument("--jobs", type=int, default=3, help="processes; the results are the same")
    arguments = parser.parse_args()
    outcomes = []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for outcome in pool.map(partial(simulate, reads=arguments.reads), range(*arguments.seeds)):
            outcomes.append(outcome)
            print(
                f"seed {outcome.topic.seed}: {outcome.topic.rate:,.0f} records an hour", flush=True
            )
            for alarm in outcome.false_alarms:
                print(f"  false alarm, {alarm}")
            for (fault, rule), delay in outcome.delays.items():
                if delay is None:
                    print(f"  missed by {rule}: {fault}")
    print(f"\nCaught, then the median and the longest delay:\n\n{report(outcomes)}")


if __name__ == "__main__":
    main()
