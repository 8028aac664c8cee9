"""The poll loop and its time budget: fetch, judge, commit.

Contracts take turns of a few milliseconds, so one with costly records delays no other for long.
"""

import threading
import time
from collections import deque
from collections.abc import Iterable

import structlog

from enforcer.clock import now_ms
from enforcer.errors import EnforcerError
from enforcer.journal.events import Trouble
from enforcer.kafka.record import Delivery
from enforcer.relay.controller import Controller
from enforcer.relay.partition import Partition, State
from enforcer.relay.pipeline.pipeline import Pipeline

log = structlog.get_logger()

COMMIT_SECONDS = 0.1
CAUGHT_UP_COMMIT_SECONDS = 0.04  # from the end of the last commit, as Kafka Streams counts
MOST_TRANSACTION_BYTES = 32 * 1024 * 1024  # the producer holds them until they are delivered
# Nothing is judged during a commit. On a slow link that would leave too little time for costly
# records, so a backlog gets as long as the last commit took, within these two bounds. A large
# transaction gets no more time, since its bytes could make the commit time out.
MOST_FILL_SHARE = 0.1  # of the transaction's timeout
SMALL_TRANSACTION_BYTES = 1024 * 1024
TURN_SECONDS = 0.005
LEAST_WAIT_SECONDS = 0.001
BUSY_WAIT_SECONDS = 0.01
IDLE_WAIT_SECONDS = 0.05
# The group's consumer has its own queue, and is polled this often whatever waits elsewhere.
GROUP_POLL_SECONDS = 0.005
REBALANCE_POLL_SECONDS = 1.0
COSTLY_RECORD_SECONDS = 20e-6
READ_AHEAD_POLLS = 16
DRAIN_PROBE_SECONDS = 0.2


class Processor:
    def __init__(self, controller: Controller) -> None:
        self.beat = time.monotonic()
        self._controller = controller
        self._group = controller.group
        self._checkpoint = controller.checkpoint
        # The partitions with records to judge, by contract, in the order of their turns.
        self._ready: dict[Pipeline, deque[Partition]] = {}
        # The contracts that could use more records, on the group's consumer and on the bulk one.
        self._fetching: tuple[set[Pipeline], set[Pipeline]] = (set(), set())
        self._group_polled_at = self._committed_at = 0.0
        self._costly = self._streaming = False
        self._fill_seconds = COMMIT_SECONDS  # for a small transaction

    def serve(self, pipelines: Iterable[Pipeline]) -> None:
        """From any thread. The pipelines take effect between two transactions."""
        self._controller.wanted = {pipeline.source: pipeline for pipeline in pipelines}

    def served(self) -> Iterable[Pipeline]:
        return self._controller.wanted.values()

    def discard(self) -> None:
        """Frees what a `run` that raised has left open. It may block."""
        self._controller.discard()

    def partitions(self) -> Iterable[Partition]:
        """From any thread."""
        return self._group.partitions.values()

    def report(self, trouble: Trouble) -> None:
        """From any thread."""
        self._controller.reporter.trouble(trouble)

    def unready(self) -> str:
        """From any thread."""
        outage, wanted = self._controller.outage, self._controller.wanted
        if outage:
            return outage
        if wanted and not self._group.joined:
            return f"joining the group {self._group.name}"
        starting = any(partition.hold == "starting" for partition in self.partitions())
        return "reading offsets" if starting or wanted is not self._group.pipelines else ""

    def run(self, stop: threading.Event, drain_seconds: float = 0) -> None:
        try:
            while not stop.is_set():
                self.step()
            if drain_seconds:
                self._drain(drain_seconds)
            self._controller.commit(closing=True)
        finally:
            self._controller.close()
        self._controller.leave()

    def step(self) -> None:
        self.beat = now = time.monotonic()
        if self._controller.tend(now):
            self._take_stock()
            self._judge()
            self._controller.forget_unknown_schemas()
        self._fetch()
        self._judge()
        self._commit_if_due()

    def _drain(self, seconds: float) -> None:
        """Judges what was on our partitions when we were told to stop."""
        told_at, deadline = now_ms(), time.monotonic() + seconds
        self._controller.watermarks.interval_seconds = DRAIN_PROBE_SECONDS

        def drained(partition: Partition) -> bool:
            stands = partition.pipeline.idle or partition.state is State.HALTED
            return bool(stands) or (partition.through or 0) >= told_at

        while not (self._group.joined and all(map(drained, self.partitions()))):
            if time.monotonic() > deadline:
                log.warning("stopping with records still waiting; they stay on ingress")
                return
            self.step()

    def _take_stock(self) -> None:
        self._fetching = (set(), set())
        for place, partition in self._group.partitions.items():
            if partition.hold is None:
                self._fetching[self._group.fetcher.is_bulk(place)].add(partition.pipeline)
                self._enqueue(partition)

    def _enqueue(self, partition: Partition) -> None:
        if partition.buffered_bytes and partition.state is State.RUNNING:
            queue = self._ready.setdefault(partition.pipeline, deque())
            if partition not in queue:
                queue.append(partition)

    def _fetch(self) -> None:
        """Polls a consumer only for a contract that has run out, which is the backpressure."""
        on_group, on_bulk = self._fetching
        ready, since = self._ready.keys(), time.monotonic() - self._group_polled_at
        bulk = not ready >= on_bulk
        if bulk or (ready and on_bulk):
            wanted = since >= GROUP_POLL_SECONDS or self._group.fetcher.group_backlog
            group = wanted and not (on_group and ready >= on_group)
        else:
            group = not ready or not ready >= on_group
        group = group or since >= REBALANCE_POLL_SECONDS
        if group:
            self._group_polled_at = time.monotonic()
        # The client waits out the whole time unless it can fill the call, and records wait with it.
        busy = self._checkpoint.batch or self._streaming or self._controller.awaits_answers
        wait = 0 if ready else BUSY_WAIT_SECONDS if busy else IDLE_WAIT_SECONDS
        if self._checkpoint.batch:
            left = self._committed_at + CAUGHT_UP_COMMIT_SECONDS - time.monotonic()
            wait = min(wait, max(left, LEAST_WAIT_SECONDS))
        self._streaming = self._poll(wait, group, bulk)
        # A quiet contract's record may be queued behind thousands of costly ones. Reading ahead
        # fills their buffers, which pauses their partitions and clears the queue.
        if self._costly and len(on_group) > 1 and self._group.fetcher.small_records:
            for _ in range(READ_AHEAD_POLLS):
                if self._ready.keys() >= on_group or not self._poll(0, group=True, bulk=False):
                    break

    def _poll(self, wait: float, group: bool, bulk: bool) -> bool:
        events = self._group.fetcher.poll(wait, group=group, bulk=bulk)
        partitions = self._group.partitions  # only now, as a poll may have rebalanced
        for event in events:
            if isinstance(event, Delivery):
                if (partition := partitions.get((event.topic, event.partition))) is not None:
                    partition.delivered(event, self._controller.room)
                    self._enqueue(partition)
            else:
                for place, partition in partitions.items():
                    if event.place in (None, place):
                        partition.fetch_interrupted()
                self._group.changed = True
        return bool(events)

    def _judge(self) -> None:
        """Gives a turn to each contract that has records, until the transaction is due."""
        began, records = time.monotonic(), 0
        for pipeline in list(self._ready):
            queue = self._ready.pop(pipeline)
            try:
                records += self._take_turn(queue)
            except EnforcerError as error:
                self._controller.fail(error)
            if queue:
                self._ready[pipeline] = queue
            if time.monotonic() - began >= COMMIT_SECONDS:
                break
        if records:
            self._costly = (time.monotonic() - began) / records > COSTLY_RECORD_SECONDS

    def _take_turn(self, queue: deque[Partition]) -> int:
        deadline, records = time.monotonic() + TURN_SECONDS, 0
        while queue and time.monotonic() <= deadline:
            partition = queue.popleft()
            runs = partition.state is State.RUNNING and not self._controller.outage
            if runs and partition.buffered_bytes:
                records += self._checkpoint.process(partition, deadline)
                if partition.buffered_bytes:
                    queue.append(partition)
        return records

    def _commit_if_due(self) -> None:
        batch = self._checkpoint.batch
        if batch is None:
            due = self._controller.reporter.heartbeat_due
        else:
            caught_up = self._group.fetcher.drained and not self._ready
            now = time.monotonic()
            seconds = self._fill_seconds if batch.size < SMALL_TRANSACTION_BYTES else COMMIT_SECONDS
            due = now - batch.begun >= seconds or batch.size >= MOST_TRANSACTION_BYTES
            due = due or (caught_up and now - self._committed_at >= CAUGHT_UP_COMMIT_SECONDS)
        if due:
            began = time.monotonic()
            self._controller.commit()
            self._committed_at = time.monotonic()
            most = self._checkpoint.producer.timeout_seconds * MOST_FILL_SHARE
            self._fill_seconds = max(min(self._committed_at - began, most), COMMIT_SECONDS)
