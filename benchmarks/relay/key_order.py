"""What `key.order: strict` costs the records that flow, and how long a release takes."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from confluent_kafka import Message

from benchmarks.relay.contenders import Orders, enforcer, with_mask_key
from benchmarks.relay.data import Backlog, digits, number_of
from benchmarks.relay.measures import MEGABYTE, Figures, Throughput
from benchmarks.relay.stage import Failed, Load, Running, Stage, plain_environment
from benchmarks.relay.verdicts import read_to_end
from benchmarks.timing import Cost, run_measured
from tests.support.processes import ENFORCER

WAITING_KEYS = 1000
# Neither names a partitioner, so the strict relay learns it, as it does by default.
UNORDERED = enforcer(contract=Orders({"key": {"format": "string"}}))
STRICT = with_mask_key(enforcer(contract=Orders({"key": {"format": "string", "order": "strict"}})))
MEND = 'currency="EUR"'


@dataclass(frozen=True)
class BesideUnordered:
    """Both relays run at once, since a machine's speed drifts by more than they differ."""

    waiting_keys: int

    def __call__(self, stage: Stage, seconds: float, thorough: bool) -> Figures:
        load = Load(bad_share=0, hashed=True, bad_first=self.waiting_keys)
        stage.backlog(load)
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(Throughput(contender, load), stage, seconds, thorough)
                for contender in (UNORDERED, STRICT)
            ]
        unordered, strict = (run.result()["per_cpu_second"] for run in runs)
        return {
            "unordered_per_cpu_second": unordered,
            "strict_per_cpu_second": strict,
            "strict_ratio": strict / unordered,
        }


@dataclass(frozen=True)
class KeyRelease:
    """Each key's first record is bad, and the rest wait. One `dlq replay --set` releases all."""

    scale: float
    keys: int = WAITING_KEYS

    def __call__(self, stage: Stage, seconds: float, thorough: bool) -> Figures:
        load = Load(bad_share=0, scale=self.scale, hashed=True, keys=self.keys, bad_first=self.keys)
        backlog = stage.fresh_backlog(load)  # the replay writes to it
        with stage.running(STRICT, backlog) as running:
            [pipeline] = running.job.pipelines
            *_, before = running.commits(until=backlog.records)
            cost = _replay(running)
            after = running.sample()
            # The command has waited for the relay, so nothing may be published after this.
            running.stop()
            published = read_to_end(stage.bootstrap, [pipeline.published], backlog.partitions)
            check_release(backlog, published)
        return {
            "held": backlog.records - self.keys,
            "release_seconds": cost.seconds,
            "command_cpu_seconds": cost.cpu_seconds,
            "command_mb": cost.peak_bytes / MEGABYTE,
            "relay_cpu_seconds": after.cpu_seconds - before.cpu_seconds,
        }


def _replay(running: Running) -> Cost:
    job = running.job
    [contract] = job.folder.glob("contracts/*/contract.yaml")
    words = [*ENFORCER, "dlq", "replay", contract, "--set", MEND, "--namespace", job.name]
    words += ["--bootstrap", job.bootstrap, "--registry", job.registry]
    log, environment = job.folder / "replay.log", plain_environment() | STRICT.environment()
    with log.open("w") as output:
        cost = run_measured(words, stdout=output, stderr=output, env=environment)
    if cost.status:
        raise Failed(f"dlq replay exited with {cost.status}:\n{log.read_text()[-2000:]}")
    return cost


def check_release(backlog: Backlog, published: Iterable[Message]) -> None:
    """Every record must be there once, in its key's order, and only a key's first one mended."""
    turns = Counter[int]()
    for message in published:
        first = number_of(message.key())
        number = first + turns[first] * backlog.keys
        turns[first] += 1
        value, original = message.value(), backlog.template(number).value(digits(number))
        if digits(number) not in value or (value != original) != (number == first):
            raise Failed(f"record {number} was due next for its key, but another was published")
    if turns.total() != backlog.records:
        raise Failed(f"{turns.total():,} of {backlog.records:,} records were released")
