"""What our own topics say of partitions: their progress, their halts and the orders to resume."""

import threading
import time
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import TypeVar

import structlog

from enforcer.journal.entry import Entry, UnreadableEntry
from enforcer.journal.halts import Halt, Resume, halt_key, resume_key
from enforcer.journal.names import Names
from enforcer.journal.progress import Progress, progress_key
from enforcer.journal.table import Table
from enforcer.kafka.cluster import Cluster
from enforcer.relay.partition import Partition

log = structlog.get_logger()

Stored = TypeVar("Stored", bound=Entry)

# A halt that we have just written takes a moment to come back.
MISSING_HALT_SECONDS = 5.0


class Tables:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._names = Names.of(cluster)
        self._reading = threading.Lock()
        self._opened = False
        self._missing_since: dict[Partition, float] = {}

    @cached_property
    def _halts(self) -> Table:
        return Table(self._cluster, self._names.halts, {"halt/": Halt, "resume/": Resume})

    @cached_property
    def _progress(self) -> Table:
        return Table(self._cluster, self._names.progress, {"": Progress})

    def catch_up(self, topic: str, partitions: Iterable[int]) -> dict[int, Progress]:
        """Blocks until both tables are current, and returns the topic's entries."""
        with self._reading:
            self._halts.catch_up()
            self._progress.catch_up()
            self._opened = True
            rows = {n: self._progress.rows.get(progress_key(topic, n)) for n in partitions}
        return {n: Progress.decode(row) for n, row in rows.items() if row is not None}

    def halt(self, partition: Partition) -> Halt | None:
        return self._read(Halt, halt_key(partition.topic, partition.number))

    def resume(self, partition: Partition) -> Resume | None:
        return self._read(Resume, resume_key(partition.topic, partition.number))

    def forget(self, partition: Partition) -> None:
        """We have deleted its halt and its order, but it could halt before we read that back."""
        for key in (halt_key, resume_key):
            self._halts.rows.pop(key(partition.topic, partition.number), None)

    def deliver_orders(self, halted: Collection[Partition]) -> None:
        if self._opened and self._reading.acquire(blocking=False):
            try:
                self._halts.poll()
                self._progress.poll()  # so that the next recovery has little to read
            finally:
                self._reading.release()
        now, missing = time.monotonic(), {}
        for partition in halted:
            if partition.halt_stored and self.halt(partition) is None:
                since = self._missing_since.get(partition, now)
                if now - since < MISSING_HALT_SECONDS:
                    missing[partition] = since
                else:
                    partition.halt_missing()
            partition.ordered(self.resume(partition))
        self._missing_since = missing

    def close(self) -> None:
        if self._opened and self._reading.acquire(timeout=1):
            self._halts.close()
            self._progress.close()

    def _read(self, kind: type[Stored], key: str) -> Stored | None:
        value = self._halts.rows.get(key)
        try:
            return None if value is None else kind.decode(value)
        except UnreadableEntry as error:
            log.warning("ignoring an entry", topic=self._names.halts, key=key, why=str(error))
            return None
