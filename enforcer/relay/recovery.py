"""Offset recovery: asks the broker, off the loop, where recovering partitions stand."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import structlog

from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.journal.events import Trouble
from enforcer.journal.spans import decode_spans
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.transactions import Output
from enforcer.relay.commands import Recovered
from enforcer.relay.healing.audit import Findings, audit
from enforcer.relay.healing.sweeper import OFFSETS, Sweeper
from enforcer.relay.order.key_order import KeyOrder
from enforcer.relay.order.view import QueueView
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.relay.starts import OffsetEvidence, Start, Starts, observer_starts, relay_starts
from enforcer.relay.state import StreamRules
from enforcer.relay.state.refused_keys import EarlierRefusals, IngressReader
from enforcer.relay.tables import Tables

log = structlog.get_logger()

RETRY_SECONDS = 0.25
CHOICE_RETRY_SECONDS = 3.0


@dataclass(frozen=True)
class _Answer:
    pipeline: Pipeline
    epochs: dict[Partition, int]  # as they were when asked
    evidence: OffsetEvidence
    starts: Starts
    findings: Findings


@dataclass(frozen=True)
class _Hanging:
    """Some of the partitions cannot go on from their offsets yet."""

    findings: Findings
    offsets: Mapping[int, int]
    watermarks: Mapping[int, tuple[int, int]]


class Recovery:
    def __init__(
        self,
        cluster: Cluster,
        group: str,
        tasks: Tasks,
        tables: Tables,
        queues: QueueView,
        stream: StreamRules,
        ingress: IngressReader,
        choices: Mapping[str, Start],
        report: Callable[[Trouble], None],
        sweeper: Sweeper,
    ) -> None:
        self._sweeper = sweeper
        self._doubts, self._doubts_cleared = 1, 0
        self._cluster = cluster
        self._group = group
        self._tasks = tasks
        self._tables = tables
        self._queues = queues
        self._stream = stream
        self._ingress = ingress
        self._choices = choices
        self._report = report
        self._retry_at: dict[str, float] = {}
        self._answers: list[_Answer] = []

    def doubt_offsets(self) -> None:
        """No partition recovers until it is known that no transaction hangs on the offsets."""
        self._doubts += 1

    def ask(self, partitions: Iterable[Partition]) -> None:
        """No transaction of ours may still be deciding these partitions' offsets."""
        by_pipeline: dict[Pipeline, dict[Partition, int]] = {}
        for partition in partitions:
            by_pipeline.setdefault(partition.pipeline, {})[partition] = partition.epoch
        for pipeline, epochs in by_pipeline.items():
            if time.monotonic() >= self._retry_at.get(pipeline.source, 0):
                self._retry_at.pop(pipeline.source, None)
                find = partial(self._find, pipeline, epochs)
                self._tasks.start(pipeline, find, partial(self._found, pipeline, epochs))

    def apply(
        self,
        commit: Callable[[list[Starts]], bool],
        restore: Callable[[Partition, int, list[Output]], None],
    ) -> bool:
        """Returns whether there were answers. All new starting points share one transaction."""
        answers, self._answers = self._answers, []
        # A proposal is void once any partition that it was made for has changed hands.
        proposals = [
            answer.starts
            for answer in answers
            if answer.starts.proposed and len(_unchanged(answer.epochs)) == len(answer.epochs)
        ]
        if proposals and not commit(proposals):
            proposals = []
        for answer in answers:
            for partition, outputs in answer.findings.aborted.items():
                if partition not in answer.findings.held and partition in _unchanged(answer.epochs):
                    restore(partition, answer.evidence.stable[partition.number], outputs)
            self._apply(answer, started=any(starts is answer.starts for starts in proposals))
        return bool(answers)

    def _find(self, pipeline: Pipeline, epochs: dict[Partition, int]) -> _Answer | _Hanging:
        cluster, topic = self._cluster, pipeline.source
        doubts = self._doubts
        if doubts != self._doubts_cleared:
            if why := self._sweeper.offsets_obstacle():
                return self._hanging(topic, Findings({OFFSETS: 0}, dict.fromkeys(epochs, why)))
            self._doubts_cleared = doubts
        asked = [partition.number for partition in epochs]
        # The id comes first: if the topic is replaced after that, the next commit notices.
        topic_id = None if pipeline.observing else cluster.topic_ids([topic]).get(topic)
        try:
            commits = cluster.commits(self._group, [(topic, n) for n in asked], stable=True)
        except KafkaTrouble:
            if why := self._sweeper.offsets_obstacle():
                return self._hanging(topic, Findings({OFFSETS: 0}, dict.fromkeys(epochs, why)))
            raise
        stable = {number: offset for (_, number), (offset, _) in commits.items()}
        spans = {p: decode_spans(commits.get((topic, p.number), (0, ""))[1]) for p in epochs}
        # An abort can take back offsets whose commit marker was skipped. Going on from the older
        # ones would double records, so ours are committed again.
        undone = [
            one
            for one in epochs
            if one.topic_id is not None
            and one.topic_id == topic_id
            and one.committed_offset > stable.get(one.number, one.committed_offset)
        ]
        for one in undone:
            stable[one.number], spans[one] = one.committed_offset, tuple(one.spans.values())
        findings = audit(cluster, spans, cluster.partition_counts())
        for one in undone:
            findings.aborted.setdefault(one, [])
        if len(findings.held) == len(epochs):  # the tables may be what is blocked
            return self._hanging(topic, findings)
        watermarks = cluster.watermarks(topic, committed=False)
        entries = {} if pipeline.observing else self._tables.catch_up(topic, watermarks)
        if not pipeline.observing:
            self._queues.catch_up(topic)
        if topic_id is None and any(entry.topic_id for entry in entries.values()):
            raise EnforcerError(f"the topic {topic} is being deleted or created")
        evidence = OffsetEvidence(
            topic,
            topic_id,
            watermarks,
            stable,
            entries,
            started=partial(cluster.committed, self._group, topic),
            unwritten=cache(partial(self._unwritten, pipeline, watermarks)),
            stable_ends=cache(partial(self._stable_ends, topic, watermarks)),
        )
        if pipeline.observing:
            return _Answer(pipeline, epochs, evidence, observer_starts(evidence, asked), findings)
        starts = relay_starts(evidence, asked, self._choices.get(pipeline.name))
        return _Answer(pipeline, epochs, evidence, starts, findings)

    def _hanging(self, topic: str, findings: Findings) -> _Hanging:
        offsets = self._cluster.committed(self._group, topic)
        return _Hanging(findings, offsets, self._cluster.watermarks(topic, committed=False))

    def _hold(self, epochs: dict[Partition, int], hanging: _Hanging) -> None:
        self._sweeper.suspect(hanging.findings.open)
        for partition in _unchanged(epochs):
            if why := hanging.findings.held.get(partition):
                first, end = hanging.watermarks.get(partition.number, (0, 0))
                partition.transaction_hangs(why, hanging.offsets.get(partition.number, first), end)

    def _stable_ends(self, topic: str, watermarks: Mapping[int, tuple[int, int]]) -> dict[int, int]:
        """Never past the `watermarks` read earlier, or the log would seem to be truncated."""
        stable = self._cluster.watermarks(topic)
        return {n: min(end, stable.get(n, (0, 0))[1]) for n, (_, end) in watermarks.items()}

    def _unwritten(self, pipeline: Pipeline, partitions: Iterable[int]) -> set[int]:
        published = self._cluster.watermarks(pipeline.published, committed=False)
        letters = self._cluster.watermarks(pipeline.dead_letter, committed=False)
        return {
            number
            for number in partitions
            if not published.get(number, (0, 0))[1] and not letters[number % len(letters)][1]
        }

    def _found(
        self,
        pipeline: Pipeline,
        epochs: dict[Partition, int],
        found: _Answer | _Hanging | EnforcerError,
    ) -> None:
        self._retry_at[pipeline.source] = time.monotonic() + RETRY_SECONDS
        if isinstance(found, EnforcerError):
            log.info("waiting for offsets", contract=pipeline.name, why=str(found))
            for partition in _unchanged(epochs):
                partition.recovery_stalled(str(found))
        elif isinstance(found, _Hanging):
            self._hold(epochs, found)
        else:
            evidence = found.evidence
            self._hold(epochs, _Hanging(found.findings, evidence.stable, evidence.watermarks))
            self._answers.append(found)

    def _apply(self, answer: _Answer, started: bool) -> None:
        pipeline, starts = answer.pipeline, answer.starts
        pipeline.partitions = len(answer.evidence.watermarks)
        offsets = starts.known | (starts.proposed if started else {})
        if started:
            log.info("starting", contract=pipeline.name, topic=pipeline.source)
        if started and starts.replaced:
            detail = (
                f"{pipeline.source} was deleted and created again. The new topic is relayed from "
                "its start; whatever the old one still held was never judged"
            )
            log.error("ingress was replaced", contract=pipeline.name, why=detail)
            self._report(Trouble(kind="ingress_replaced", contract=pipeline.name, detail=detail))
        for partition in _unchanged(answer.epochs):
            if partition in answer.findings.held or partition in answer.findings.aborted:
                continue
            if partition.number in offsets and partition.number in answer.evidence.watermarks:
                self._position(partition, offsets[partition.number], answer)
            elif why := starts.undecided.get(partition.number):
                self._retry_at[pipeline.source] = time.monotonic() + CHOICE_RETRY_SECONDS
                why += (
                    f". Restart with --start {pipeline.name}=earliest to judge all of it, or "
                    f"--start {pipeline.name}=latest to skip what is there"
                )
                if partition.hold != "start":
                    log.error("waiting for --start", contract=pipeline.name, why=why)
                partition.recovery_stalled(why, needs_choice=True)

    def _position(self, partition: Partition, offset: int, answer: _Answer) -> None:
        pipeline, number, starts = answer.pipeline, partition.number, answer.starts
        progress = starts.progress.get(number)
        if number in starts.replaced:
            self._tables.forget(partition)
        remembered = not pipeline.observing
        halt = self._tables.halt(partition) if remembered else None
        found = Recovered(
            offset,
            *answer.evidence.watermarks[number],
            progress=progress,
            progress_stored=number in starts.proposed
            or progress == answer.evidence.entries.get(number),
            halt=halt.halted if halt else None,
            halt_digest=halt.digest if halt else "",
            resume=self._tables.resume(partition) if remembered else None,
        )
        partition.recovered(found)
        if remembered:
            mask_key = self._cluster.settings.mask_key
            partition.keep_key_order(KeyOrder(self._queues, pipeline.contract, mask_key, number))
        if pipeline.contract.spec.masked_paths and not pipeline.observing:
            place = (pipeline.contract, number, partition.next_offset)
            partition.keep_earlier_refusals(EarlierRefusals(self._ingress, *place))
        if partition.stream is None and not pipeline.idle:
            version = (pipeline.contract, pipeline.catalog, pipeline.judge)
            generation = progress.generation if progress else ""
            partition.keep_stream(self._stream.open(*version, number, generation))


def _unchanged(epochs: dict[Partition, int]) -> list[Partition]:
    return [partition for partition, epoch in epochs.items() if partition.epoch == epoch]
