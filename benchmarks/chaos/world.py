"""Three brokers, a registry, relays and traffic: all that the faults are done to."""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from confluent_kafka import KafkaException

from benchmarks.chaos.checker import (
    NEXT_STATE,
    PARENTS,
    check,
    check_observed,
    planted,
    stream_verdicts,
)
from benchmarks.chaos.key_order import check_order, waiting_rows
from benchmarks.chaos.operator import DISMISS_MOVES, MEND_ALL, Operator
from benchmarks.chaos.stall import where_it_stands
from benchmarks.chaos.traffic import OrderedSteps, Steps, Traffic
from benchmarks.chaos.wire import Wire
from enforcer.journal.names import Names
from tests.support import kafka, orders, streams
from tests.support.brokers import Broker, ThreeNodes
from tests.support.processes import RelayProcess
from tests.support.stub_registry import StubRegistry
from tests.support.waiting import wait_until

NAMESPACE = "chaos"
PARTITIONS = 4
PATIENCE_SECONDS = 180
MOST_IDLE_ROUNDS = 3  # of mending and dismissing, in a row, that settle no record


class World(ExitStack):
    def __init__(self, folder: Path, seed: int, rate: int, ordered_rate: int = 100) -> None:
        super().__init__()
        self.folder = folder
        self.chance = random.Random(seed)
        self.contracts = folder / "contracts"
        self.wire = Wire()
        self.kafka = ThreeNodes(folder / "kafka")
        for node in self.kafka.nodes:
            # Where the processor is shared out by thread, their many would starve a relay's one.
            node.niceness = 7
        self.bootstrap = self.kafka.bootstrap
        self.relays: dict[str, RelayProcess] = {}
        self.broken = False  # whether relays that start from now on have broken transactions
        self.environment: dict[str, str] = {}  # of every relay
        self.main = Traffic(self.bootstrap, "main", PARTITIONS, rate, seed)
        # Its published topic is deleted now and then, and what that held is kept here.
        self.spare = Traffic(self.bootstrap, "spare", 2, 100, seed + 1)
        self.archive: list[kafka.Record] = []
        self.steps = Steps(self.bootstrap, "steps", 2, 100, seed + 2)
        self.observed = Traffic(self.bootstrap, "observed", 2, 100, seed + 3)
        self.observed.target, self.observed.flowing = self.observed.name, False
        self.ordered = OrderedSteps(self.bootstrap, "ordered", 2, ordered_rate, seed + 4)
        self.fates: Counter[str] = Counter()  # of its records, once they are verified
        self.stalls: Counter[str] = Counter()
        self._numbers = count()
        self._proxies = ",".join(map(self.wire.front, self.kafka.nodes))
        contract = self.contracts / self.ordered.name / "contract.yaml"
        flags = ("--bootstrap", self._proxies, "--namespace", NAMESPACE)
        self.operator = Operator(contract, flags, folder / "operator.log", seed + 5)

    def open(self) -> "World":
        self.callback(self.wire.close)
        self.enter_context(self.kafka)
        self.registry = self.enter_context(StubRegistry())
        self.callback(lambda: [relay.kill() for relay in self.relays.values()])
        self.write_contracts("1.0.0")
        kafka.create_topics(self.bootstrap, "parents.in", "parents", "parents.dlq")
        kafka.produce(self.bootstrap, "parents.in", map(streams.step, PARENTS))
        for traffic in (self.main, self.spare, self.steps, self.observed, self.ordered):
            topics = (traffic.ingress, *traffic.outputs)
            kafka.create_topics(self.bootstrap, *topics, partitions=traffic.partitions)
            traffic.use_schema(self.new_schema())
            traffic.start()
            self.callback(traffic.stop)
        for name in ("relay-0", "relay-1"):
            self.relays[name] = self.start_relay(name)
        self.wait(lambda: all(map(self.is_working, self.relays.values())), "both relays to work")
        # An observer starts at the end, so it would miss what was written before.
        self.wait(lambda: len(self.observer_offsets()) == self.observed.partitions, "the observer")
        self.observed.flowing = True
        self.operator.start()
        self.callback(self.operator.close)
        return self

    def write_contracts(self, version: str) -> None:
        """Only `spare` and `parents` keep their version."""
        orders.write_contract(self.contracts, self.spare.name)
        orders.write_contract(self.contracts, self.main.name, version=version)
        orders.write_contract(self.contracts, self.observed.name, version=version, mode="observe")
        streams.write_contract(self.contracts, "parents")
        allow = {state: [following] for state, following in NEXT_STATE.items()}
        stream = {
            "unique": {"fields": ["amount"], "within": "7d"},
            "transitions": {"field": "state", "allow": allow, "within": "7d"},
            "reference_wait": "10m",
        }
        fields = {"parent": {"references": "parents.id"}}
        key = {"partitioner": "custom"}  # a key begins with the number of its partition
        streams.write_contract(
            self.contracts, self.steps.name, version=version, stream=stream, fields=fields, key=key
        )
        del stream["unique"]
        streams.write_contract(
            self.contracts,
            self.ordered.name,
            version=version,
            stream=stream,
            fields=fields | {"amount": {"min": 0}},
            key={"format": "string", "order": "strict"},
        )

    def observer_offsets(self) -> dict[int, int]:
        return kafka.committed(self.bootstrap, f"{NAMESPACE}.observer", self.observed.name)

    def start_relay(self, name: str) -> RelayProcess:
        """With default settings, so that the times to recover are those that users get."""
        broken = {"PYTHONPATH": str(Path(__file__).parent / "broken")} if self.broken else {}
        return RelayProcess(
            *(self.contracts, "-X", f"client.id={name}"),
            bootstrap=self._proxies,
            namespace=NAMESPACE,
            log=self.folder / f"{name}-{next(self._numbers)}.log",
            registry=self.registry.url,
            instance=name,
            env=self.environment | broken,
        )

    def new_schema(self) -> int:
        """The same schema under an id that no relay has seen."""
        return self.registry.add(orders.schema() | {"doc": f"copy {next(self._numbers)}"})

    def is_working(self, relay: RelayProcess) -> bool:
        return relay.metric("enforcer_records_total") > 0

    def pick_relay(self) -> str:
        return self.chance.choice(sorted(self.relays))

    def node(self, number: int) -> Broker:
        return self.kafka.nodes[number - 1]

    def leaders(self, topic: str) -> list[int]:
        found = kafka.admin(self.bootstrap).list_topics(topic, timeout=30).topics[topic]
        return [found.partitions[number].leader for number in sorted(found.partitions)]

    def await_replicas(self) -> None:
        """So that the next fault does not take the last copy in sync."""
        admin = kafka.admin(self.bootstrap)

        def in_sync() -> bool:
            try:
                topics = admin.list_topics(timeout=5).topics.values()
            except KafkaException:
                return False
            partitions = (one for topic in topics for one in topic.partitions.values())
            return all(len(one.isrs) == len(one.replicas) for one in partitions)

        self.wait(in_sync, "every replica to be in sync")

    def recover(self) -> float:
        """Seconds until a record written from now on has come out of every partition."""
        started = time.monotonic()
        relayed = (self.main, self.spare, self.steps, self.ordered)
        marks = {traffic: traffic.sent for traffic in relayed if traffic.flowing}

        def behind() -> list[Traffic]:
            return [one for one, mark in marks.items() if not one.caught_up_with(mark)]

        try:
            self.wait(lambda: not behind(), "records to flow")
        except AssertionError as stalled:
            for traffic in behind():
                stalled.add_note(f"waited for number {marks[traffic]} of {self.tell(traffic)}")
            for name, relay in self.relays.items():
                news = [line for line in relay.output().splitlines() if "violated" not in line]
                stalled.add_note("\n".join([f"{name}:", *news[-8:]]))
            raise
        return time.monotonic() - started

    def tell(self, traffic: Traffic) -> str:
        group = Names(NAMESPACE).relay_group
        return "\n".join(where_it_stands(traffic, self.bootstrap, group, self.relays))

    def drain(self, traffic: Traffic) -> None:
        traffic.flowing = False
        time.sleep(0.2)  # for the producer's last tick
        self.wait(traffic.drained, f"{traffic.name} to drain")

    def verify(self) -> tuple[int, Counter[str]]:
        """Stops the traffic, and returns how many records were checked and what was wrong."""
        for traffic in (self.main, self.spare, self.steps, self.observed):
            traffic.flowing = False
        wrongs = self.verify_order()
        checked = self.fates.total()
        for traffic, archive, verdicts in (
            (self.main, [], planted),
            (self.spare, self.archive, planted),
            (self.steps, [], stream_verdicts),
        ):
            self.drain(traffic)
            ingress, published, dead = map(self.read, (traffic.ingress, *traffic.outputs))
            checked += len(ingress)
            wrongs += check(ingress, archive + published, dead, verdicts)

        observed = self.observed
        self.drain(observed)
        ingress, topic, dead = map(self.read, (observed.ingress, *observed.outputs))
        last = {record.partition: record.offset for record in topic}

        def all_observed() -> bool:
            offsets = self.observer_offsets()
            return all(offsets[partition] > offset for partition, offset in last.items())

        self.wait(all_observed, "the observer to catch up")
        events = self.read(f"{NAMESPACE}.events")
        wrongs += self.stalls + check_observed(observed.name, topic, ingress + dead, events)
        return checked + len(topic), wrongs

    def verify_order(self) -> Counter[str]:
        """Checks the keys' order as things stand, and again once all is mended or dismissed."""
        self.ordered.flowing = False
        self.operator.stop()
        self.drain(self.ordered)
        wrongs, idle_rounds = self._check_order(), 0
        while (pending := self.fates["pending"]) and idle_rounds < MOST_IDLE_ROUNDS:
            self.operator.run(DISMISS_MOVES)
            self.operator.run(MEND_ALL)
            wrongs |= self._check_order()
            idle_rounds = 0 if self.fates["pending"] < pending else idle_rounds + 1
        wrongs["left pending"] = self.fates["pending"]
        # A relay deletes a finished queue's rows a moment after its last record.
        deadline = time.monotonic() + 30
        while (
            rows := waiting_rows(self.read(f"{NAMESPACE}.waiting"))
        ) and time.monotonic() < deadline:
            time.sleep(0.5)
        wrongs["rows of waiting keys left"] = rows
        return wrongs + self.operator.wrongs

    def _check_order(self) -> Counter[str]:
        topics = (self.ordered.ingress, *self.ordered.outputs, f"{NAMESPACE}.replays")
        wrongs, self.fates = check_order(*map(self.read, topics))
        return wrongs

    def read(self, topic: str) -> list[kafka.Record]:
        return kafka.read_all(self.bootstrap, topic, timeout=PATIENCE_SECONDS)

    def wait(self, condition, what: str):
        def met():
            for name, relay in self.relays.items():
                assert relay.running, f"{name} ended by itself:\n{relay.output()[-3000:]}"
            return condition()

        return wait_until(met, f"{what} (logs in {self.folder})", timeout=PATIENCE_SECONDS)

    def signal(self, name: str, number: int) -> None:
        os.kill(self.relays[name].process.pid, number)
