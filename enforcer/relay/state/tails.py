"""Reads the newest change events of tables, beside the relay's loop, for children that wait."""

import threading
from concurrent.futures import Future
from functools import partial

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.executor import Executor
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.relay.state.progress import IN_FLIGHT_MS
from enforcer.relay.state.reader import FieldReader
from enforcer.relay.state.snapshots import Look, Seen
from enforcer.rules.stream.events import Events

# On each partition. Markers, tombstones and replayed letters may lie after the record that tells.
TAIL_OFFSETS = 100
LOOK_EVERY_MS = 500
MOST_MARKERS = 16  # Debezium has 7


class Tails:
    """Safe from any thread. It reads nothing until a child lacks its parent."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._executor = Executor("tails", 1)
        self._tails: dict[str, _Tail] = {}  # by contract, and for the executor's thread alone
        self._looks: dict[tuple[str, ...], tuple[int, Future[Look]]] = {}
        self._lock = threading.Lock()

    def look(self, needed: list[Contract], others: list[Contract]) -> Future[Look]:
        """Partitions that ask at about one time share the answer.

        It lacks those of `others` that can't be read, which can only prolong a wait.
        """
        names = tuple(contract.name for contract in needed)
        with self._lock:
            since_ms, look = self._looks.get(names, (0, None))
            if look is None or (look.done() and clock.now_ms() >= since_ms + LOOK_EVERY_MS):
                look = self._executor.submit(partial(self._look, needed, others))
                self._looks[names] = clock.now_ms(), look
            return look

    def close(self) -> None:
        self._executor.close()

    def _look(self, needed: list[Contract], others: list[Contract]) -> Look:
        at_ms, tables = clock.now_ms() - IN_FLIGHT_MS, {}
        for contract in {one.name: one for one in (*others, *needed)}.values():
            try:
                tail = self._tails.get(contract.name)
                if tail is None or tail.digest != contract.digest:
                    tail = self._tails[contract.name] = _Tail(self._cluster, contract)
                tables[contract.name] = tail.read()
            except EnforcerError:
                if contract in needed:
                    raise
        return Look(at_ms, tables)


class _Tail:
    def __init__(self, cluster: Cluster, contract: Contract) -> None:
        self.digest = contract.digest
        self._cluster = cluster
        topics = contract.spec.topics
        self._topic = topics.published if contract.spec.mode == "observe" else topics.ingress
        self._events = Events(contract)
        self._reader = FieldReader(cluster, contract, self._events.paths)
        self._ends: dict[int, int] = {}
        self._seen: list[Seen] = []

    def read(self) -> list[Seen]:
        if not self._events.paths:
            return []
        ends = {p: end for p, (_, end) in self._cluster.watermarks(self._topic).items()}
        start = {p: end - TAIL_OFFSETS for p, end in ends.items() if end != self._ends.get(p)}
        # The newest record with each marker is kept, since the stream soon pushes it out of reach.
        latest = {one.event.snapshot: one for one in self._seen}
        now_ms = clock.now_ms()
        self._reader.judge.forget_unknown()
        messages = read_topic(self._cluster, self._topic, start=start, end=ends) if start else ()
        for message in messages:
            # A replayed letter tells nothing of what the connector is doing now.
            if (found := self._reader.read(message)) is not None and not found.replayed:
                seen = Seen(min(message.timestamp()[1], now_ms), self._events.of(found.values))
                if seen.time_ms >= latest.setdefault(seen.event.snapshot, seen).time_ms:
                    latest[seen.event.snapshot] = seen
        self._ends = ends
        self._seen = sorted(latest.values(), key=lambda one: one.time_ms)[-MOST_MARKERS:]
        return self._seen
