"""Tells the monitor and Prometheus what the relay has done, and where it stands."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import structlog

from enforcer import clock
from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.journal.events import Event, HoldReason, Trouble
from enforcer.journal.names import Names
from enforcer.journal.table import Row
from enforcer.journal.waiting import way_past_halt
from enforcer.kafka.cluster import Cluster
from enforcer.relay.partition import Partition, State
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.relay.telemetry.counts import Counts
from enforcer.relay.telemetry.metrics import Metrics
from enforcer.relay.telemetry.sampler import Sampler

log = structlog.get_logger()

Item = TypeVar("Item")

HEARTBEAT_SECONDS = 10.0  # at the latest; news of the partitions' ends brings it forward
LEAST_SPACING_SECONDS = 0.5
MOST_TROUBLES = 1000
# Each keeps one event far below its topic's size limit.
TALLIES_PER_EVENT = 50
FIGURES_PER_EVENT = 8
POSITIONS_PER_EVENT = 1000
# The other holds are routine, or logged where their cause is found.
_TOLD_HOLDS = ("output", "paused", "parent", "transaction")


@dataclass(eq=False)
class Receipt:
    """What one transaction reports."""

    counts: dict[Pipeline, Counts] = field(default_factory=dict)
    troubles: int = 0

    def counts_of(self, pipeline: Pipeline) -> Counts:
        counts = self.counts.get(pipeline)
        if counts is None:
            counts = self.counts[pipeline] = Counts()
        return counts


class Reporter:
    def __init__(self, cluster: Cluster, metrics: Metrics) -> None:
        self._topic = Names.of(cluster).events
        self._instance = cluster.settings.instance_id
        self._metrics = metrics
        self._troubles: list[Trouble] = []  # appended to from any thread
        self._sent_at = 0.0
        self._news = False

    def trouble(self, trouble: Trouble) -> None:
        if len(self._troubles) < MOST_TROUBLES:
            self._troubles.append(trouble)
        self._news = True

    def lost(self, partition: Partition, first: int, end: int) -> None:
        detail = (
            f"offsets {first} to {end - 1} of {partition.topic} partition {partition.number} "
            "were deleted before they were judged"
        )
        log.error(
            "records were lost to retention",
            contract=partition.pipeline.name,
            records=end - first,
            why=detail,
            remedy="have the producer send them again, and raise the topic's retention",
        )
        self._metrics.lost(partition.pipeline, end - first)
        self._sent_at = float("-inf")  # so that it commits with the offset that passes the loss
        self.trouble(
            Trouble(kind="retention_loss", contract=partition.pipeline.name, detail=detail)
        )

    def truncated(self, partition: Partition, end: int, committed: int) -> None:
        detail = (
            f"{partition.topic} partition {partition.number} ends at offset {end}, before our "
            f"offset {committed}: the broker lost records, or the group's offset was moved. "
            "Going on from the end; records written since that happened may not have been judged"
        )
        log.error(
            "the partition ends before our offset", contract=partition.pipeline.name, why=detail
        )
        self.trouble(
            Trouble(kind="retention_loss", contract=partition.pipeline.name, detail=detail)
        )

    def hold_changed(self, partition: Partition, was: HoldReason | None) -> None:
        self._news = True
        where = {"contract": partition.pipeline.name, "partition": partition.number}
        if partition.state is State.HALTED:
            remedy = "mend the contract, waive the rule, or run `enforcer resume CONTRACT`"
            if " breaks schema." in partition.why:
                remedy = f"run `enforcer pull {partition.pipeline.name}` to take the new schema in"
            elif (halted := partition.position().halted) and halted.rule == TOO_MANY_WAITING:
                remedy = way_past_halt(halted.expected)
            log.error("halted", **where, why=partition.why, remedy=remedy)
        elif partition.hold in _TOLD_HOLDS:
            log.warning("holding a partition", **where, reason=partition.hold, why=partition.why)
        elif partition.hold is None and was in (*_TOLD_HOLDS, "halt", "breaker"):
            log.info("flowing again", **where)

    def news(self) -> None:
        self._news = True

    @property
    def heartbeat_due(self) -> bool:
        wait = LEAST_SPACING_SECONDS if self._news else HEARTBEAT_SECONDS
        return time.monotonic() - self._sent_at >= wait

    def count_rows(self, receipt: Receipt, now_ms: int) -> list[Row]:
        tallies = [
            counts.tally(pipeline)
            for pipeline, counts in receipt.counts.items()
            if counts.forwarded or counts.quarantined or counts.held
        ]
        return self._rows(now_ms, "tallies", tallies, TALLIES_PER_EVENT)

    def heartbeat_rows(
        self, receipt: Receipt, partitions: Collection[Partition], pipelines: Iterable[Pipeline]
    ) -> list[Row]:
        """`pipelines` are those whose samples this transaction may carry."""
        now = clock.now_ms()
        samples: list[dict[str, Any]] = []
        for pipeline in pipelines:

            def drain(sampler: Sampler, pipeline: Pipeline = pipeline) -> None:
                samples.extend(sampler.drain(now))
                pipeline.until_sample = sampler.stride
                receipt.counts_of(pipeline)  # so that the sampler hears how the transaction ends

            pipeline.with_sampler(drain)
            for bug in pipeline.take_bugs():
                self.trouble(bug)
        self._sent_at, self._news = time.monotonic(), False
        troubles = self._troubles[:]
        receipt.troubles = len(troubles)
        positions = [partition.position() for partition in partitions]
        return [
            *self._rows(now, "figures", samples, FIGURES_PER_EVENT),
            *self._rows(now, "troubles", troubles, MOST_TROUBLES),
            *self._rows(now, "positions", positions, POSITIONS_PER_EVENT),
        ]

    def committed(self, receipt: Receipt) -> None:
        for pipeline in receipt.counts:
            pipeline.with_sampler(Sampler.commit)
        del self._troubles[: receipt.troubles]
        self.count(receipt)

    def aborted(self, receipt: Receipt) -> None:
        for pipeline in receipt.counts:
            pipeline.with_sampler(Sampler.rollback)

    def count(self, receipt: Receipt) -> None:
        """Counts a transaction that has committed, once however often it is asked."""
        counts, receipt.counts = receipt.counts, {}
        now = clock.now_ms()
        for pipeline, share in counts.items():
            self._metrics.count(pipeline, share, now)
            if share.examples:
                self._log_violations(pipeline, share)

    def _log_violations(self, pipeline: Pipeline, counts: Counts) -> None:
        for kind, example in counts.examples.items():
            log.warning(
                "would be violated" if pipeline.observing else "violated",
                contract=pipeline.name,
                owner=pipeline.contract.spec.owner,
                rule=example.rule,
                action=example.action,
                records=counts.broken[kind],
                partition=example.partition,
                offset=example.offset,
            )

    def _rows(self, at: int, part: str, items: Sequence[Any], most: int) -> list[Row]:
        return [
            (self._topic, self._instance, Event(at=at, instance=self._instance, **{part: some}))
            for some in _chunks(items, most)
        ]


def _chunks(items: Sequence[Item], size: int) -> Iterator[Any]:
    return (tuple(items[start : start + size]) for start in range(0, len(items), size))
