"""Feeds partitions their events, and carries out their commands. It judges no record.

Nothing here blocks for longer than a commit. Whatever else must wait runs on other threads, and
pauses only its own partitions.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import structlog
from confluent_kafka import KafkaException

from enforcer.errors import EnforcerError
from enforcer.executor import Executor, Tasks
from enforcer.journal.table import Row
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.transactions import Output
from enforcer.registry.client import Registry
from enforcer.relay import commands
from enforcer.relay.checkpoint import Checkpoint, Interrupted
from enforcer.relay.group import Group
from enforcer.relay.healing.sweeper import Sweeper
from enforcer.relay.isolation import Isolation
from enforcer.relay.lookups import Lookups, Needed
from enforcer.relay.metadata import Metadata
from enforcer.relay.order.view import QueueView
from enforcer.relay.partition import Partition, State
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.relay.recovery import Recovery
from enforcer.relay.starts import Start, Starts
from enforcer.relay.state import StreamRules
from enforcer.relay.state.refused_keys import IngressReader
from enforcer.relay.tables import Tables
from enforcer.relay.telemetry.metrics import Metrics
from enforcer.relay.telemetry.reporter import Reporter
from enforcer.relay.watermarks import Watermarks

log = structlog.get_logger()

TEND_SECONDS = 0.05
RECONNECT_SECONDS = 0.2
THREADS = 6
BUFFER_BYTES = 16 * 1024 * 1024  # shared among the partitions that have records waiting
MOST_BUFFER_BYTES = 4 * 1024 * 1024


class Controller:
    def __init__(
        self,
        cluster: Cluster,
        group: str,
        registry: Registry | None,
        stream: StreamRules,
        metrics: Metrics,
        choices: Mapping[str, Start],
    ) -> None:
        instance = cluster.settings.instance_id
        self.outage = "connecting"  # why there is no producer
        self.wanted: Mapping[str, Pipeline] = {}  # by source topic; set from any thread
        self.room = MOST_BUFFER_BYTES  # what one partition may buffer
        self.reporter = reporter = Reporter(cluster, metrics)
        self.checkpoint = Checkpoint(cluster, f"{group}.{instance}", reporter, isolated=False)
        self._tasks = tasks = Tasks(Executor("kafka", THREADS))
        self.group = Group(cluster, group, tasks, self.end_transaction)
        self.watermarks = Watermarks(cluster, tasks, reporter.news)
        self._metrics = metrics
        self._metadata = Metadata(cluster, tasks)
        self._lookups = Lookups(registry)
        self._tables = Tables(cluster)
        self._queues = QueueView(cluster, tasks)
        self._ingress = IngressReader(cluster, registry)
        self._sweeper = Sweeper(cluster, group, tasks, lambda: self.wanted.values())
        self._recovery = Recovery(
            cluster,
            group,
            tasks,
            self._tables,
            self._queues,
            stream,
            self._ingress,
            choices,
            reporter.trouble,
            self._sweeper,
        )
        self._isolation = Isolation(
            lambda n: Checkpoint(cluster, f"{group}-retry{n}.{instance}", reporter, isolated=True),
            self._metadata,
            self._sweeper,
            self._doubt,
        )
        self._background = (tasks, self._lookups.tasks, self._isolation.tasks)
        self._tended_at = self._reconnect_at = 0.0
        self._metadata_epoch = -1
        self._sweep_round = self._swept_round = 0
        self._doubted: set[Partition] = set()  # to rewind once their transaction has ended

    @property
    def awaits_answers(self) -> bool:
        return any(self._background)

    def tend(self, now: float) -> bool:
        """Does what is due, and returns whether any partition may have changed its state."""
        answered = [tasks.finish() for tasks in self._background]
        if not (any(answered) or self.group.changed or now - self._tended_at >= TEND_SECONDS):
            return False
        self._tended_at, self.group.changed = now, False
        self._take_changes(self.wanted)
        if self._recovery.apply(self.commit, self._restore):
            self.watermarks.probe_soon()
        partitions = list(self.group.partitions.values())
        halted = [partition for partition in partitions if partition.state is State.HALTED]
        # A halt needs the halts topic, and a recovery both tables. A refresh creates them.
        troubled = bool(halted) or any(one.hold in ("output", "starting") for one in partitions)
        self._metadata.refresh(self.group.pipelines.values(), troubled)
        self.group.tend(self._metadata.counts)
        self._sweep()
        self._connect()
        self.watermarks.probe(partitions)
        self._tables.deliver_orders(halted)
        self._queues.tend()
        for partition in partitions:
            if partition.tend_key_order():
                self.reporter.news()
            if partition.hold in ("registry", "reference", "parent"):
                partition.ordered(self._tables.resume(partition))
        waiting = sum(partition.buffered_bytes > 0 for partition in partitions)
        self.room = min(BUFFER_BYTES // (waiting + 1), MOST_BUFFER_BYTES)
        for partition in partitions:
            self._review(partition)
            self._obey(partition, partition.commands(self.room))
        if not self.outage and self._isolation.sweep():
            recovering = (one for one in partitions if one.state is State.RECOVERING)
            self._recovery.ask(one for one in recovering if not self._in_transaction(one))
            isolated = (one for one in partitions if one.isolated and one not in self.checkpoint)
            self._isolation.retry(isolated, self.group.consumer.consumer_group_metadata)
        return True

    def forget_unknown_schemas(self) -> None:
        """Call it only after the partitions that waited for those answers have had their turn."""
        self._lookups.forget_unknown()

    def commit(self, starts: Sequence[Starts] = (), *, closing: bool = False) -> bool:
        """Ends the open transaction, or else one that carries only `starts` and reports."""
        if self.outage:
            return False
        if self.checkpoint.batch is not None:
            self._report(self.checkpoint.batch.partitions)
        try:
            rows = self._heartbeat(closing) if closing or self.reporter.heartbeat_due else []
            self.checkpoint.seal(self.group.consumer.consumer_group_metadata(), rows, starts)()
        except EnforcerError as error:
            self.fail(error)
            return False
        self.checkpoint.succeed()
        self._metrics.transactions.labels("committed").inc()
        return True

    def fail(self, error: EnforcerError) -> None:
        log.warning("a transaction failed; its records will be retried", why=str(error))
        self._abandon(error)
        self._metadata.invalidate()
        self.watermarks.probe_soon()

    def end_transaction(self, may_commit: bool) -> None:
        if self.checkpoint.batch is not None and may_commit:
            self.commit()
        elif self.checkpoint.batch is not None:
            self._abandon(Interrupted("the group moved on without us"))

    def close(self) -> None:
        self.end_transaction(may_commit=False)
        for tasks in self._background:
            tasks.close()
        self._ingress.close()

    def leave(self) -> None:
        self._tables.close()
        self._queues.close()
        if not self.outage:  # closing would wait for brokers that are away
            self.group.close()

    def discard(self) -> None:
        """In place of `leave`, once the group's consumer has failed for good."""
        self.checkpoint.producer.disconnect()
        for partition in self.group.partitions.values():
            partition.close()
        self._tables.close()
        self._queues.close()
        with suppress(KafkaException):
            self.group.fetcher.close()

    def _abandon(self, error: EnforcerError) -> None:
        if self.checkpoint.batch is not None:
            self._metrics.transactions.labels("aborted").inc()
        self.checkpoint.fail(error)
        self._doubt()
        self.outage, self.group.changed = str(error), True

    def _doubt(self, pipeline: Pipeline | None = None) -> None:
        """An abort also decides earlier commits whose marker is missing, so recovery checks them.

        Without a `pipeline` it was the shared id that failed, which may have written for any.
        """
        if pipeline is None:
            self._recovery.doubt_offsets()
        for partition in self.group.partitions.values():
            if pipeline not in (None, partition.pipeline):
                continue
            if self._in_transaction(partition):
                self._doubted.add(partition)
            else:
                partition.rewind()

    def _sweep(self) -> None:
        for partition in [one for one in self._doubted if not self._in_transaction(one)]:
            self._doubted.remove(partition)
            partition.rewind()
        if not self.outage:
            self._sweeper.watch()
        if self._sweep_round != self._sweeper.round and "connect" not in self._tasks:
            self._sweep_round = self._sweeper.round
            self.end_transaction(may_commit=True)
            self._abandon(Interrupted("a transaction stays open on our outputs"))

    def _restore(self, partition: Partition, offset: int, outputs: list[Output]) -> None:
        if self.outage:
            return
        try:
            self.checkpoint.restore(partition, offset, outputs)
        except EnforcerError as error:
            self.fail(error)
        if self.commit():
            where = {"contract": partition.pipeline.name, "partition": partition.number}
            log.warning("restored a commit that Kafka had dropped", **where, records=len(outputs))
        partition.rewind()

    def _heartbeat(self, closing: bool) -> list[Row]:
        """Adds to the transaction what quiet partitions have to store, and returns the reports."""
        in_flight, partitions = self._isolation.in_flight, self.group.partitions
        free = {place: one for place, one in partitions.items() if not in_flight(one.topic)}
        behind = [place for place, partition in free.items() if partition.before_markers]
        for place, (position, log_start) in self.group.fetcher.positions(behind).items():
            free[place].passed_markers(position, log_start)
        self._report(free.values())
        self.checkpoint.include(free.values(), closing=closing)
        pipelines = (one for one in self.group.pipelines.values() if not in_flight(one.source))
        receipt = self.checkpoint.open().receipt
        return self.reporter.heartbeat_rows(receipt, partitions.values(), pipelines)

    def _in_transaction(self, partition: Partition) -> bool:
        return partition in self.checkpoint or self._isolation.in_flight(partition.topic)

    def _take_changes(self, pipelines: Mapping[str, Pipeline]) -> None:
        new_epoch = self._metadata_epoch != self._metadata.epoch
        if pipelines is not self.group.pipelines or new_epoch:
            self.end_transaction(may_commit=True)
        if pipelines is not self.group.pipelines:
            self.group.serve(pipelines)
            self._metadata.invalidate()
        if new_epoch and "connect" not in self._tasks:
            self._metadata_epoch = self._metadata.epoch
            self._abandon(Interrupted(self.outage or "the topics have changed"))

    def _connect(self) -> None:
        if self.outage and time.monotonic() >= self._reconnect_at:
            connect = partial(
                self._sweeper.connect,
                self.checkpoint,
                self._metadata.batch_bytes,
                sweep=self._swept_round != self._sweep_round,
            )
            self._tasks.start("connect", connect, self._connected)

    def _connected(self, error: EnforcerError | None) -> None:
        self.outage = "" if error is None else str(error)
        if error is None:
            self._swept_round = self._sweep_round
        else:
            self._reconnect_at = time.monotonic() + RECONNECT_SECONDS
            log.warning("waiting for Kafka", why=self.outage)

    def _review(self, partition: Partition) -> None:
        pipeline = partition.pipeline
        if not self._in_transaction(partition):
            partition.share_isolation(self._isolation.keeps(pipeline))
        output = pipeline.sink.obstacle(partition.number)
        if output is None and partition.isolated and (why := self._isolation.obstacle(pipeline)):
            output = ("output", why)
        asking = partition.hold == "registry" and not partition.guard.skips(partition.next_offset)
        registry = self._lookups.obstacle(pipeline, _needed(partition)) if asking else None
        partition.review(self.outage, output, registry or "")

    def _report(self, partitions: Iterable[Partition]) -> None:
        """Once an offset past lost records is committed, nobody can notice them again."""
        for partition in partitions:
            self._obey(partition, partition.reports())

    def _obey(self, partition: Partition, given: list[commands.Command]) -> None:
        place = (partition.topic, partition.number)
        for command in given:
            match command:
                case commands.Seek(offset):
                    if self.group.fetcher.seek(place, offset):
                        partition.sought()
                case commands.Pause():
                    self.group.fetcher.pause(place)
                case commands.ReportLoss(first, end):
                    self.reporter.lost(partition, first, end)
                case commands.ReportTruncation(end, committed):
                    self.reporter.truncated(partition, end, committed)
                case commands.ReportCommit(receipt):
                    self.reporter.count(receipt)
                case commands.ReportHold(was):
                    self.reporter.hold_changed(partition, was)


def _needed(partition: Partition) -> Iterator[Needed]:
    for _, _, key, value, headers in partition.buffered():
        if not isinstance(headers, UnreadableHeaders):
            yield partition.pipeline.judge.schemas_needed(value, key, headers)
