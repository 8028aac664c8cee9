"""The queues of a topic as one partition sees them: its own rows, over those of the others.

Its own rows change with its records, and are stored in their transaction. After a failure they are
not rolled back. The partition recovers, and reads them from the topic again.
"""

import time
from collections.abc import Iterable, Iterator

from enforcer.journal.entry import Entry
from enforcer.journal.events import Waiting
from enforcer.journal.queues import (
    Queue,
    QueueLog,
    Queues,
    Runs,
    cleared_key,
    first_uncleared,
    merged,
    owner_of,
    rows_of,
)
from enforcer.journal.waiting import count_waiting
from enforcer.relay.order.hashing import KeyHashes
from enforcer.relay.order.sieve import Sieve

SWEEP_SECONDS = 0.1
SWEEP_SHARE = 0.02  # of the loop's time, for one partition


class PartitionQueues:
    def __init__(self, log: QueueLog, ingress: str, number: int) -> None:
        self._waiting: Waiting | None = None
        self.opened = 0  # how many of the queues are this partition's
        self._log, self._ingress, self._number = log, ingress, number
        self._shared, self._own = log.of(ingress), Queues()
        self._replacements = log.replacements
        self._unstored: dict[str, Entry | None] = {}
        self._deleted: set[str] = set()  # the `Cleared` rows whose deletion has not come back yet
        self._swept, self._sweep_at = (-1, -1), 0.0
        for rows in self._shared.rows.values():
            if number in rows:
                self.put(rows[number])
        self._unstored.clear()

    def __bool__(self) -> bool:
        """False if no key waits, on any partition."""
        return bool(self._own.rows or self._shared.rows)

    @property
    def changed(self) -> bool:
        return bool(self._unstored)

    def live(self, queue: str) -> Queue | None:
        rows = dict(self._shared.rows.get(queue, ()))
        rows.pop(self._number, None)  # what has come back of our own rows may be out of date
        return merged(rows | self._own.rows.get(queue, {}), self._cleared(queue))

    def of_keys(self, hashes: Iterable[str]) -> list[Queue]:
        """The first to go comes first."""
        ids: set[str] = set()
        for one in hashes:
            ids.update(self._own.by_key.get(one, ()), self._shared.by_key.get(one, ()))
        if not ids:
            return []
        return sorted(filter(None, map(self.live, ids)), key=lambda queue: queue.precedence)

    def sieve(self, hashes: KeyHashes) -> Sieve:
        return Sieve(hashes.hashers, self._own, self._shared)

    def secrets(self) -> set[str]:
        return self._own.by_secret.keys() | self._shared.by_secret.keys()

    def one_under(self, secret: str) -> Queue | None:
        for queues in (self._own, self._shared):
            if found := next(filter(None, map(self.live, queues.by_secret.get(secret, ()))), None):
                return found
        return None

    def due(self, queue: Queue, turn: int) -> bool:
        return queue.next <= turn <= self.next_turn(queue)

    def next_turn(self, queue: Queue) -> int:
        return first_uncleared(queue.next, self._cleared(queue.id))

    def put(self, queue: Queue) -> None:
        ours = queue.partition == self._number
        if ours and queue.next >= queue.end:
            self._remove(queue.id)
            return
        self.opened += ours and queue.id not in self._own.rows
        self._own.put(self._number, queue)
        self._unstored[rows_of(self._ingress, self._number) + queue.id] = queue

    def take_rows(self) -> dict[str, Entry | None]:
        rows, self._unstored = self._unstored, {}
        return rows

    def tend(self) -> Waiting | None:
        """Deletes what others have finished, and returns what waits, as of a moment ago."""
        versions, began = (self._shared.version, self._own.version), time.monotonic()
        if versions == self._swept or began < self._sweep_at:
            return self._waiting
        if self._replacements != self._log.replacements:
            self._replacements = self._log.replacements
            for rows in list(self._own.rows.values()):
                self.put(rows[self._number])
        self._waiting = count_waiting(list(self._sweep()), self._cleared, self._is_first)
        self._swept, now = (self._shared.version, self._own.version), time.monotonic()
        self._sweep_at = now + max(SWEEP_SECONDS, (now - began) / SWEEP_SHARE)
        return self._waiting

    def _sweep(self) -> Iterator[Queue]:
        """Yields this partition's queues that go on."""
        for name in list(self._own.rows):
            if (owner := owner_of(name)) != self._number:
                # Until its owner has read our row, nothing else says that those turns are done.
                if owner not in self._shared.rows.get(name, ()):
                    self._remove(name)
            elif (queue := self.live(name)) is None:
                self._remove(name)
            else:
                yield queue
        self._deleted &= self._shared.cleared.keys()
        for name in self._shared.cleared.keys() - self._own.rows.keys() - self._deleted:
            if owner_of(name) == self._number:
                self._deleted.add(name)
                self._unstored[cleared_key(self._ingress, name)] = None

    def _is_first(self, queue: Queue) -> bool:
        if self._shared.by_key.get(queue.key, set()) <= {queue.id}:
            return True
        return self.of_keys([queue.key])[0].id == queue.id

    def _cleared(self, queue: str) -> Runs:
        return self._shared.cleared.get(queue, ())

    def _remove(self, queue: str) -> None:
        self.opened -= owner_of(queue) == self._number and queue in self._own.rows
        self._own.remove(self._number, queue)
        self._unstored[rows_of(self._ingress, self._number) + queue] = None
