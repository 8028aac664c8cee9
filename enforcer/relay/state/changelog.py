"""Rebuilds a partition's memory from its changelog, beside the relay's loop."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from weakref import WeakValueDictionary

import structlog
from confluent_kafka.cimpl import NewPartitions

from enforcer.contract.contract import Contract
from enforcer.contract.keying import why_duplicates_scatter
from enforcer.errors import EnforcerError
from enforcer.executor import Executor
from enforcer.journal.entry import name_stray
from enforcer.journal.layouts import Layout, LayoutLog
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic, shared_salt, stream_topics
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.follower import BATCH
from enforcer.kafka.reading import read_topic
from enforcer.relay.state.guessable import GuessableEntries
from enforcer.relay.state.layouts import LEASE_SECONDS, TopicLayouts
from enforcer.relay.state.placement import Placement
from enforcer.rules.stream.memory import Memory, UnreadableState
from enforcer.rules.stream.rules import Secrets

log = structlog.get_logger()

THREADS = 4
COMMIT_SECONDS = 1.0  # for what a replica judged at the end of its lease to reach the changelog


@dataclass(frozen=True)
class Rebuilt:
    secrets: Secrets
    memory: Memory
    topic: str | None  # None while observing, and where no rule remembers anything
    placement: Placement | None


class Changelogs:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._names = Names.of(cluster)
        self._salt: bytes | None = None
        self._preparing = threading.Lock()
        self._closed = False
        # It is given at most a rebuild for each partition, and a repair for each contract.
        self._executor = Executor("rebuild", THREADS)
        self._repairing: set[str] = set()
        # With their own threads and connections, no other work lets the layouts' lease run out.
        self._layout_executor = Executor("layouts", THREADS)
        self._layout_log = LayoutLog(cluster.apart())
        self._sharing = threading.Lock()
        self._layouts: WeakValueDictionary[tuple[object, ...], TopicLayouts] = WeakValueDictionary()
        self._inheritances: WeakValueDictionary[tuple[object, ...], Future[Memory]] = (
            WeakValueDictionary()
        )

    def rebuild(
        self, contract: Contract, partition: int, generation: str, cancelled: threading.Event
    ) -> Future[Rebuilt]:
        work = partial(self._rebuild, contract, partition, generation, cancelled)
        return self._executor.submit(work)

    def repair(self, contract: Contract) -> None:
        """After a failed transaction: a changelog that was deleted would fail every later one."""
        if contract.name not in self._repairing:
            self._repairing.add(contract.name)
            self._executor.submit(partial(self._repair, contract))

    def close(self) -> None:
        self._closed = True
        self._executor.close()
        self._layout_executor.close()

    def _rebuild(
        self, contract: Contract, partition: int, generation: str, cancelled: threading.Event
    ) -> Rebuilt:
        def check_wanted() -> None:
            if cancelled.is_set() or self._closed:
                raise EnforcerError("the partition was closed")

        check_wanted()
        cluster, topics, started = self._cluster, contract.spec.topics, time.monotonic()
        observing = contract.spec.mode == "observe"
        partitions = len(cluster.partitions(topics.published if observing else topics.ingress))
        if partition == 0 and partitions > 1 and (advice := why_duplicates_scatter(contract)):
            log.warning("duplicates may go unseen", contract=contract.name, why=advice)
        memory = Memory({})
        placement = self._placement(contract, partition, generation, memory)
        if observing or not contract.spec.has_changelog:
            return Rebuilt(Secrets(b""), memory, None, placement)  # its hashes stay in memory

        topic = changelog_topic(self._names, contract)
        with self._preparing:
            self._prepare(contract, max(partitions, partition + 1))
            salt = self._salt = self._salt or shared_salt(cluster)
        # Another generation's hashes match nothing, so its entries expire as retired ones do.
        secrets = Secrets(salt + generation.encode(), cluster.settings.mask_key)
        guessable = GuessableEntries(contract, secrets)
        # The last owner's transaction may still be landing. Once its offsets are decided, all
        # of its writes are before the changelog's end.
        cluster.committed(self._names.relay_group, topics.ingress, [partition], stable=True)
        self._restore(memory, topic, partition, check_wanted, guessable)
        if count := len(guessable):
            with self._preparing:
                check_wanted()
                guessable.delete(cluster, topic, partition)
            log.warning(
                "deleted stream state that hashed pii without the mask key; its rule starts afresh",
                contract=contract.name,
                partition=partition,
                keys=count,
            )
        log.info(
            "stream state rebuilt",
            contract=contract.name,
            partition=partition,
            keys=len(memory),
            seconds=round(time.monotonic() - started, 2),
        )
        return Rebuilt(secrets, memory, topic, placement)

    def _restore(
        self,
        memory: Memory,
        topic: str,
        partition: int,
        check_wanted: Callable[[], None],
        guessable: GuessableEntries | None = None,
    ) -> None:
        stored = read_topic(self._cluster, topic, start={partition: 0}, settled=True)
        with closing(stored) as messages:
            try:
                while batch := list(islice(messages, BATCH)):
                    check_wanted()
                    for message in batch:
                        key, entry = message.key(), message.value()
                        if guessable is not None and guessable.take(key, entry):
                            continue
                        if not memory.restore(key, entry):
                            name_stray(message, "not an entry of stream state")
            except UnreadableState as error:
                raise UnreadableState(f"cannot use {topic}: {error}") from None
        memory.commit()

    def _placement(
        self, contract: Contract, partition: int, generation: str, memory: Memory
    ) -> Placement | None:
        topics, observing = contract.spec.topics, contract.spec.mode == "observe"
        source = topics.published if observing else topics.ingress
        identity = (source, observing, generation, self._cluster.topic_ids([source]).get(source))
        with self._sharing:
            if (layouts := self._layouts.get(identity)) is None:
                layouts = TopicLayouts(
                    self._cluster, contract, self._layout_log, self._layout_executor
                )
                self._layouts[identity] = layouts
        layouts.open()
        return Placement(layouts, partition, memory, partial(self._inherit, contract, layouts))

    def _inherit(self, contract: Contract, layouts: TopicLayouts, layout: Layout) -> Future[Memory]:
        """The partitions of one process share one copy, for as long as any of them holds it."""
        identity = (layouts.topic, layout.topic_id, layout.moved_at)
        attempt = self._inheritances.get(identity)
        if attempt is None or (attempt.done() and attempt.exception()):
            work = partial(self._read_all, contract, layouts, layout)
            attempt = self._inheritances[identity] = self._executor.submit(work)
        return attempt

    def _read_all(self, contract: Contract, layouts: TopicLayouts, layout: Layout) -> Memory:
        def check_wanted() -> None:
            if self._closed:
                raise EnforcerError("the relay is stopping")

        if time.monotonic() < layouts.heard_at + LEASE_SECONDS + COMMIT_SECONDS:
            raise EnforcerError("keys have moved; waiting for every replica to hear of it")
        done = layouts.positions()
        if behind := [str(p) for p, start in enumerate(layout.starts) if done[p] < start]:
            raise EnforcerError(
                f"keys have moved; waiting for the earlier records of {layouts.topic}, "
                f"on partition {', '.join(behind)}"
            )
        # Transactions that have stored their offsets may still be landing their state.
        self._cluster.committed(self._names.relay_group, layouts.topic, done, stable=True)
        merged, topic = Memory({}), changelog_topic(self._names, contract)
        for partition in range(len(layout.starts) if contract.spec.has_changelog else 0):
            self._restore(memory := Memory({}), topic, partition, check_wanted)
            merged.absorb(memory)
        log.info("the state of moved keys was fetched", contract=contract.name, keys=len(merged))
        return merged

    def _prepare(self, contract: Contract, partitions: int) -> bool:
        """Returns whether the changelog had to be created."""
        cluster, topic = self._cluster, changelog_topic(self._names, contract)
        if topic in cluster.create_topics(stream_topics(self._names, contract, partitions)):
            return True
        policy = cluster.topic_configs([topic]).get(topic, {}).get("cleanup.policy", "compact")
        if policy != "compact":
            raise EnforcerError(
                f"{topic} has cleanup.policy={policy}, so Kafka would delete state that is still "
                "needed; set it to compact"
            )
        if len(cluster.partitions(topic)) < partitions:
            with cluster.doing(f"give {topic} {partitions} partitions"):
                request = [NewPartitions(topic, partitions)]
                asked = cluster.admin.create_partitions(request, request_timeout=TIMEOUT_SECONDS)
                cluster.result(asked[topic])
        if len(cluster.partitions(topic)) < partitions:
            raise EnforcerError(f"the new partitions of {topic} can't be seen yet")
        return False

    def _repair(self, contract: Contract) -> None:
        try:
            partitions = len(self._cluster.partitions(contract.spec.topics.ingress))
            with self._preparing:
                if self._prepare(contract, partitions):
                    log.error(
                        "the changelog was deleted; the state from before is lost at the next "
                        "restart or rebalance",
                        contract=contract.name,
                    )
        except EnforcerError as error:
            log.info("cannot look at the changelog", contract=contract.name, why=str(error))
        finally:
            self._repairing.discard(contract.name)
