"""Recovers the keys that a partition's earlier owners refused as `key.exposes`.

The judge remembers the keys that it refuses, so that no tombstone publishes one. A restart, a
rebalance or a reload loses that memory. It is not stored, because whoever could read the store
could test guesses of a masked value against it. Instead the partition's first tombstone waits
while the preceding records are read from ingress and judged again, beside the relay's loop.
"""

import threading
import time
from concurrent.futures import Future
from contextlib import closing

import structlog

from enforcer.backoff import Backoff
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.executor import Executor
from enforcer.judge.judge import ContractJudge
from enforcer.judge.repeats.exposure import RULE
from enforcer.judge.repeats.tombstones import RefusedKeys
from enforcer.judge.verdict import Violation
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import read_topic
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching

log = structlog.get_logger()

THREADS = 2
LOOK_BACK_OFFSETS = 50_000
_READING = "reading earlier records, to see whether a tombstone's key holds a masked value"


class IngressReader:
    """Shared by the partitions of one process, each of which asks for one reading at a time."""

    def __init__(self, cluster: Cluster, registry: Registry | None) -> None:
        self._cluster, self._registry = cluster, registry
        self._executor = Executor("look-back", THREADS)

    def start(
        self, contract: Contract, partition: int, end: int, cancelled: threading.Event
    ) -> Future[RefusedKeys]:
        return self._executor.submit(lambda: self._read(contract, partition, end, cancelled))

    def close(self) -> None:
        self._executor.close()

    def _read(
        self, contract: Contract, partition: int, end: int, cancelled: threading.Event
    ) -> RefusedKeys:
        refused = RefusedKeys(contract)
        if cancelled.is_set():
            return refused
        judge, ingress = ContractJudge(contract), contract.spec.topics.ingress
        start = {partition: max(end - LOOK_BACK_OFFSETS, 0)}
        with closing(read_topic(self._cluster, ingress, start=start, end={partition: end})) as read:
            for message in read:
                if cancelled.is_set():
                    break
                key, value = message.key(), message.value()
                if not key or value is None:
                    continue
                try:
                    headers = headers_of(message)
                    ruling = judge_fetching(judge, self._registry, value, key, headers, 0)
                except UnreadableHeaders:
                    continue
                except EnforcerError:
                    raise
                except Exception:  # the relay has dead-lettered this one, and reported the bug
                    continue
                for violation in ruling.violations:
                    if violation.rule == RULE:
                        refused.add(key, violation.path)
        return refused


class EarlierRefusals:
    """Of one partition, before the offset at which this relay took it. No method blocks."""

    def __init__(self, reader: IngressReader, contract: Contract, partition: int, end: int) -> None:
        self.why = _READING
        self._reader, self._contract, self._partition, self._end = reader, contract, partition, end
        self._closed = threading.Event()
        self._backoff = Backoff(first=1.0, most=4.0)
        self._wanted = False
        self._reading: Future[RefusedKeys] | None = None
        self._refused: RefusedKeys | None = None if end else RefusedKeys(contract)

    def awaited(self) -> bool:
        """Whether a tombstone is waiting for the reading."""
        return self._wanted and not self.ready()

    def ready(self) -> bool:
        """The first call starts the reading, so a topic without tombstones never pays for it."""
        self._wanted = True
        if self._refused is not None:
            return True
        if self._reading is None and self._backoff.due(time.monotonic()):
            place = (self._contract, self._partition, self._end)
            self._reading = self._reader.start(*place, self._closed)
        if self._reading is None or not self._reading.done():
            return False
        attempt, self._reading = self._reading, None
        if (error := attempt.exception()) is None:
            self._refused = attempt.result()
            return True
        cause = str(error) if isinstance(error, EnforcerError) else type(error).__name__
        self.why = f"{_READING}: {cause}"
        log.warning("cannot read earlier records", contract=self._contract.name, why=cause)
        self._backoff.failed(time.monotonic())
        return False

    def exposure(self, key: bytes) -> Violation | None:
        assert self._refused is not None, "not ready"
        return self._refused.exposure(key)

    def close(self) -> None:
        self._closed.set()
