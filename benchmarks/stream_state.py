"""Memory and rebuild time of stream state.

    python -m benchmarks.stream_state [--keys 1000000] [--rule unique] [--bootstrap HOST:PORT]

Fills one partition's state through the relay's own calls, in transactions on a real broker, and
rebuilds it in a fresh process. Times are compared with merely reading the same changelog, and
memory with a dict of the same entries.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from enforcer.contract.catalog import load_catalog
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic, salt_topic
from enforcer.judge.judge import ContractJudge
from enforcer.kafka.clients import quickest_produce
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.kafka.topics import TopicPlan
from enforcer.logs import configure_logging
from enforcer.relay.state import PartitionState, StreamRules
from enforcer.settings import Settings

RULES = {
    "unique": {"fields": ["id"], "within": "7d"},
    "transitions": {"field": "state", "within": "7d", "allow": {"A": ["B"]}},
}
FIELDS = [{"name": "id", "type": "string"}, {"name": "state", "type": "string"}]
RECORDS_PER_TRANSACTION = 20_000
PATIENCE_SECONDS = 600
ROWS = {
    "memory": "Memory beyond only reading the changelog, MB",
    "dict": "The same entries in a Python dict, MB",
    "rebuild": "CPU time to rebuild, s",
    "clock": "The same by the clock, s",
    "reading": "CPU time to only read the changelog, s",
    "record": "CPU time to check, remember and write a new key, µs",
}
NOW_MS = 1_800_000_000_000


class Subject:
    def __init__(self, settings: Settings, folder: Path) -> None:
        configure_logging("warning")
        self.cluster = Cluster(settings)
        self.catalog = load_catalog([folder])
        (self.contract,) = self.catalog.contracts.values()
        self.changelog = changelog_topic(Names.of(self.cluster), self.contract)

    def rebuilt(self) -> PartitionState:
        judge = ContractJudge(self.contract)
        state = StreamRules(self.cluster).open(self.contract, self.catalog, judge, 0)
        assert state is not None
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not state.ready():
            if time.monotonic() > deadline:
                raise SystemExit(state.why)
            time.sleep(0.02)
        return state


def record(number: int, state: bytes = b"A") -> tuple[bytes, bytes]:
    key = b"%036d" % number
    return bytes([2 * len(key)]) + key + b"\x02" + state, key


def fill(subject: Subject, keys: int) -> None:
    subject.cluster.create_topics([TopicPlan(subject.contract.spec.topics.ingress)])
    state = subject.rebuilt()
    producer = subject.cluster.producer(subject.changelog)
    producer.init_transactions(30)
    produce = quickest_produce(producer)
    for first in range(0, keys, RECORDS_PER_TRANSACTION):
        producer.begin_transaction()
        for number in range(first, min(first + RECORDS_PER_TRANSACTION, keys)):
            state.check(*record(number), None, NOW_MS, NOW_MS)
            state.accept(produce)
        producer.commit_transaction(60)
        state.commit()


def rebuild(subject: Subject, keys: int) -> None:
    state = subject.rebuilt()
    for number in range(0, keys, max(keys // 1000, 1)):
        if not state.check(*record(number, b"C"), None, NOW_MS, NOW_MS):
            raise SystemExit(f"key {number} was lost")


def only_read(subject: Subject, _keys: int) -> None:
    for message in read_topic(subject.cluster, subject.changelog):
        message.key(), message.value()


def into_dict(subject: Subject, _keys: int) -> None:
    entries = {m.key(): m.value() for m in read_topic(subject.cluster, subject.changelog)}
    assert entries


def peak_megabytes() -> float:
    if sys.platform == "linux":  # where `ru_maxrss` begins at the parent's peak
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(
    work: Callable[[Subject, int], None], settings: Settings, folder: Path, keys: int
) -> tuple[float, float, float]:
    subject = Subject(settings, folder)
    wall, cpu = time.monotonic(), time.process_time()
    work(subject, keys)
    return time.monotonic() - wall, time.process_time() - cpu, peak_megabytes()


def write_contract(folder: Path, name: str, rule: str) -> None:
    contract = {
        "enforcer": 1,
        "contract": "steps",
        "version": "1.0.0",
        "owner": "team",
        "topics": {"ingress": f"{name}.in", "published": name},
        "schema": "step.avsc",
        "wire": "bare",
        "stream": {rule: RULES[rule]},
    }
    (folder / "contract.yaml").write_text(json.dumps(contract))
    (folder / "teams.yaml").write_text("team: {}")
    schema = {"type": "record", "name": "Step", "fields": FIELDS}
    (folder / "step.avsc").write_text(json.dumps(schema))


def run(rule: str, bootstrap: str, keys: int) -> dict[str, float]:
    name = f"bench-{uuid.uuid4().hex[:8]}"
    settings = Settings(bootstrap=bootstrap, namespace=name)
    fresh_processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, fresh_processes:
        write_contract(Path(folder), name, rule)
        subject = Subject(settings, Path(folder))
        try:
            filled, read, rebuilt, plain = (
                fresh_processes.apply(measure, (work, settings, Path(folder), keys))
                for work in (fill, only_read, rebuild, into_dict)
            )
        finally:
            topics = [f"{name}.in", subject.changelog, salt_topic(Names(name))]
            for deleted in subject.cluster.admin.delete_topics(topics).values():
                deleted.exception(30)
    return {
        "memory": rebuilt[2] - read[2],
        "dict": plain[2] - read[2],
        "rebuild": rebuilt[1],
        "clock": rebuilt[0],
        "reading": read[1],
        "record": filled[1] / keys * 1e6,
    }


def figures(stage, _seconds: float, _thorough: bool) -> dict[str, float]:
    """As a scenario of the relay's benchmark."""
    runs = {rule: run(rule, stage.bootstrap, 1_000_000) for rule in RULES}
    return {f"{rule}_{row}": runs[rule][row] for rule in RULES for row in ROWS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--rule", choices=RULES, help="only this one")
    default = os.environ.get("KAFKA_BOOTSTRAP_SERVERS", "localhost:9092")
    parser.add_argument("--bootstrap", default=default)
    arguments = parser.parse_args()
    for rule in [arguments.rule] if arguments.rule else RULES:
        found = run(rule, arguments.bootstrap, arguments.keys)
        print(f"{rule}, {arguments.keys:,} keys")
        print(*(f"  {title}: {found[row]:.1f}" for row, title in ROWS.items()), sep="\n")


if __name__ == "__main__":
    main()
