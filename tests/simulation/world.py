"""Relays, producers and an operator around the model broker, and what can befall them."""

import gc
import itertools
import json
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from functools import cache
from types import SimpleNamespace
from unittest import mock

from enforcer.contract.catalog import Catalog
from enforcer.journal.names import Names
from enforcer.registry import client
from enforcer.relay import fetcher
from enforcer.relay.controller import Controller
from enforcer.relay.group import Displaced
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.relay.processor import Processor
from enforcer.relay.state import StreamRules
from enforcer.relay.state import service as state_service
from enforcer.relay.state.changelog import Changelogs
from enforcer.settings import Settings
from tests.simulation import checker
from tests.simulation.broker import SESSION_SECONDS, TRANSACTION_SECONDS, Broker
from tests.simulation.clients import REFUSED, FakeCluster, Registry
from tests.simulation.scheduler import FOREVER, Process, Scheduler, virtual
from tests.support import judging

NAMES = Names("enforcer")
SCHEMA = judging.record(id="int", amount="int", grade="int")
CLAUSES = {
    "plain": {},
    "observed": {"mode": "observe"},
    "unique": {"stream": {"unique": {"fields": ["id"], "within": "1h"}}},
    "breaker": {"service": {"breaker": {"violations": "30%", "window": "1m", "min_records": 4}}},
    "sampled": {"service": {"distribution": ["amount"]}},
}


@cache
def contract(name, edition=0, paused=False):
    """The name is a key of CLAUSES."""
    return judging.contract(
        SCHEMA,
        contract=name,
        version=f"1.0.{edition}",
        topics={"ingress": f"{name}.in", "published": name, "dead_letter": f"{name}.dlq"},
        fields={"amount": {"min": 0}, "grade": {"max": 5, "action": "halt"}},
        **CLAUSES[name] | ({"mode": "paused"} if paused else {}),
    )


@cache
def value_of(kind, identity, schema_id):
    fields = {"id": identity, "amount": -(kind == "bad"), "grade": 9 * (kind == "halting")}
    schema_id = 99 if kind == "unregistered" else schema_id
    magic = b"\7" if kind == "unframed" else b"\0"
    return magic + schema_id.to_bytes(4, "big") + judging.encode(SCHEMA, fields)


def _current_registry(_settings):
    return World.current.registry


@contextmanager
def simulating():
    """Worlds run within it. A few records are a backlog here, so that partitions move for them."""
    with (
        _sparing_the_collector(),
        virtual(),
        mock.patch("enforcer.kafka.transactions.quickest_produce", lambda one: one.produce),
        mock.patch("enforcer.relay.state.changelog.shared_salt", return_value=b"salt" * 8),
        mock.patch.object(Changelogs, "_placement", _placement),
        mock.patch.object(client.Registry, "if_configured", _current_registry),
        mock.patch.multiple(
            fetcher, BACKLOG_BYTES=800, PROOF_BYTES=1200, WARM_UP_BYTES=0, CAUGHT_UP_SECONDS=0.2
        ),
    ):
        yield


def _placement(changelogs, contract, *rest, real=Changelogs._placement):
    """Where a contract names no partitioner, producers choose at random, and use each key once."""
    return real(changelogs, contract, *rest) if contract.spec.key.partitioner else None


@contextmanager
def _sparing_the_collector():
    """Worlds are full of cycles, and each collection would walk all that pytest has loaded."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


class Metrics:
    """Counts nothing. The checker reads the committed events instead."""

    transactions = SimpleNamespace(labels=lambda _: SimpleNamespace(inc=lambda: None))

    def __getattr__(self, _name):
        return lambda *_: None


class Replica(Process):
    def __init__(self, world, instance):
        super().__init__(f"{instance}#{next(world.serials)}")
        self.world, self.instance, self.stopping = world, instance, False
        timeout = {"transaction.timeout.ms": str(int(TRANSACTION_SECONDS * 1000))}
        cluster = FakeCluster(world, Settings(instance_id=instance, kafka=timeout))
        shared = (world.registry, StreamRules(cluster), Metrics(), {})
        groups = {False: NAMES.relay_group}
        if "observed" in world.contracts:
            groups[True] = NAMES.observer_group
        self.processors = {
            key: Processor(Controller(cluster, name, *shared)) for key, name in groups.items()
        }
        self._pipelines = {}
        self.load()
        for processor in self.processors.values():
            world.scheduler.spawn(lambda processor=processor: self._run(processor), self)

    def load(self):
        contracts = self.world.contracts
        for observing, processor in self.processors.items():
            served = [contracts["observed"]] if observing else contracts.values()
            served = [one for one in served if one.name not in self.world.withdrawn]
            for one in served:
                known = self._pipelines.get((one.name, observing))
                if known is None or known.contract is not one:
                    new = Pipeline(one, Catalog(dict(contracts)), None, observing=observing)
                    self._pipelines[one.name, observing] = new
            processor.serve(self._pipelines[one.name, observing] for one in served)

    def partitions(self):
        return list(self.processors[False].partitions())

    def is_set(self):
        """As the loop's stop event, this is where other threads run between two steps."""
        self.world.scheduler.sleep(0.002)
        return self.stopping

    def _run(self, processor):
        with suppress(Displaced):
            processor.run(self)
        if processor is self.processors[False] or not self.stopping:
            self.world.kill(self)


class World:
    current = None  # the one that the patched modules use
    schema, contract = SCHEMA, staticmethod(contract)

    def __init__(self, seed, names, partitions=1):
        self.scheduler = Scheduler(seed)
        self.random, self.note = self.scheduler.random, self.scheduler.note
        self.broker = Broker(self.scheduler)
        self.registry = Registry(self, {1: self.schema, 2: self.schema})
        self.contracts = {name: self.contract(name) for name in names}
        self.published = set(names)
        self.partitions = partitions
        self.replicas = []
        self.serials = itertools.count(1)
        self.rates = {}  # how often each call fails
        self.mishap_rate, self.mishap = 0.0, None  # what may befall a process within any call
        self.struck = Counter()
        self.writes = set()
        self.fetch_offsets = 100
        self.registry_back_at = 0.0
        self.slow = set()  # the topics whose every fetch is
        self.withdrawn = set()  # the contracts whose files are away
        self.expired = {}
        self.skipped = []  # the topics on which a marker was
        for plan in NAMES.topics():
            self.broker.create(plan.name, 1)
        for name in names:
            for topic in (f"{name}.in", name, f"{name}.dlq"):
                self.broker.create(topic, partitions)
        self.scheduler.spawn(self._time_out_transactions)
        World.current = self

    # What the clients ask.

    def strikes(self, call):
        if call in self.rates and self.random.random() < self.rates[call]:
            self.note("FAULT in", call)
            self.struck[call] += 1
            return True
        return False

    def travel(self):
        self.scheduler.sleep(0.001 + self.random.random() ** 16 * 0.05)

    def call(self, name):
        """Waits for a request to reach its server, and returns whether it fails."""
        if self.mishap_rate and self.random.random() < self.mishap_rate:
            self.note("at", name)
            self.mishap(self.scheduler.process)
        self.travel()
        return self.strikes(name)

    def skip_marker(self, decision, topics):
        """The next such marker of a relay's on each of these topics. None is the offsets' topic."""
        left = set(topics)

        def skips(transaction, log):
            topic = log and log.topic
            hit = topic in left and transaction.decision == decision
            if hit := hit and transaction.writer.startswith("enforcer."):
                left.remove(topic)
                self.skipped.append(topic)
            return hit

        self.broker.skips = skips

    def orphans(self):
        """The transactions that have ended, and still block readers."""
        logs = (log for topic in self.broker.topics.values() for log in topic.logs)
        current = self.broker.transactions.values()
        return [one for log in logs for one in log.open if one not in current]

    # Processes.

    def start(self, instance):
        self.replicas.append(Replica(self, instance))
        self.note("START", self.replicas[-1].name)
        return self.replicas[-1]

    def kill(self, replica):
        if replica in self.replicas:
            self.replicas.remove(replica)
            self.freeze(replica, FOREVER)

    def freeze(self, replica, seconds):
        self.note("KILL" if seconds == FOREVER else f"FREEZE for {seconds:.1f} s", replica.name)
        replica.frozen_until = max(replica.frozen_until, self.scheduler.now + seconds)
        if seconds > SESSION_SECONDS:
            groups = self.broker.groups.values()
            self.scheduler.later(SESSION_SECONDS, lambda: [one.expire(replica) for one in groups])

    # Producers.

    def write(self, name, kinds, partition=0, *, ending=None, timestamp=0):
        """With an `ending`, in a transaction. Returns the keys."""
        log = self.broker.log(name if name == "observed" else f"{name}.in", partition)
        if log is None:
            return []
        transaction = self.broker.begin(f"producer{next(self.serials)}") if ending else None
        keys, first = [], log.end
        for kind in kinds:
            serial = next(self.serials)
            identity = self.random.randrange(12) if name == "unique" else 0
            headers = [[], [("trace", b"%d" % serial)], [("enforcer.warnings", b"forged")]]
            keys.append(f"{serial} {kind} {identity}".encode())
            self.broker.append(
                log,
                keys[-1],
                value_of(kind, identity, 1 + (serial % 16 == 15)),
                [REFUSED] if kind == "refused" else self.random.choice(headers),
                timestamp or self.scheduler.now_ms - 5,
                transaction,
            )
        self.note("written to", log.topic, partition, "from", first, keys)
        if ending:
            delay = self.random.random() * 0.3
            self.scheduler.later(delay, lambda: self.broker.decide(transaction, ending))
        return keys

    # The operator.

    def halts(self):
        log = self.broker.log(NAMES.halts, 0)
        rows = {one.key: one.value for one in log.committed()} if log else {}
        return [json.loads(row) for key, row in rows.items() if row and key.startswith(b"halt/")]

    def resume(self, everything=False):
        for halt in self.halts():
            place, offset = (halt["topic"], halt["partition"]), halt["halted"]["offset"]
            if (log := self.broker.log(*place)) is None:
                continue
            until = max(offset + 1, log.end if everything else 0)
            order = {"halt_offset": offset, "until_offset": until, "at": self.scheduler.now_ms}
            self.note("RESUME", place, order)
            key = "resume/{}/{}".format(*place).encode()
            self.broker.append(self.broker.log(NAMES.halts, 0), key, json.dumps(order).encode())

    def restore_offsets(self):
        """Answers a relay that will not guess where an expired offset stood."""
        for partition in (one for replica in self.replicas for one in replica.partitions()):
            key = (NAMES.relay_group, partition.topic, partition.number)
            if partition.hold == "start" and key in self.expired and key not in self.broker.offsets:
                self.note("RESTORE the offset of", key)
                self.broker.offsets[key] = self.expired.pop(key)

    # The verdict.

    def waiting(self, names=None):
        return [
            key
            for name in (self.contracts if names is None else names)
            for key in (checker.unobserved if name == "observed" else checker.waiting)(
                self.broker, name
            )
        ]

    def check(self, spoiled=()):
        for name in self.contracts:
            if name == "observed":
                checker.check_observed(self.broker, name)
            else:
                checker.check_enforced(self.broker, name, unique=name == "unique", spoiled=spoiled)

    def losses_told(self):
        told = defaultdict(set)
        for _, _, (*_, event, fields) in (one for one in self.scheduler.lines if one[2][1:]):
            if event == "records were lost to retention":
                first, last, number = (int(w) for w in fields["why"].split() if w.isdigit())
                told[fields["contract"]] |= {(number, at) for at in range(first, last + 1)}
        return told

    def _time_out_transactions(self):
        while True:
            abort = self.broker.time_out()
            self.scheduler.sleep(TRANSACTION_SECONDS)
            abort()


def around(patch, owner, name, wrapper):
    """`wrapper` gets the original, and then its arguments."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *given, **named: wrapper(original, *given, **named))


def plant_in_stream_state(patch, **methods):
    """A compiled class can't be patched, so a subclass takes its place."""
    planted = type("Planted", (state_service.PartitionState,), methods)
    patch.setattr(state_service, "PartitionState", planted)
