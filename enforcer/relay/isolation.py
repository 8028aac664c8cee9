"""After a shared transaction fails, each of its contracts is retried in one of its own.

These commit on other threads, under other transactional ids, so a contract that fails again
delays no other. A refused batch is narrowed down until the broker refuses a single record.
If that one is too large, it is tried with each stronger codec before it counts as refused.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import structlog
from confluent_kafka import KafkaError

from enforcer.backoff import Backoff
from enforcer.errors import EnforcerError
from enforcer.executor import Executor, Tasks
from enforcer.kafka.compression import STRONGER, Compression
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.limits import Refusal
from enforcer.kafka.transactions import TransactionFailed
from enforcer.relay.checkpoint import Checkpoint, Interrupted, OurBug
from enforcer.relay.healing.sweeper import Sweeper
from enforcer.relay.metadata import Metadata
from enforcer.relay.partition import Partition, State
from enforcer.relay.pipeline.pipeline import Pipeline

log = structlog.get_logger()

SLOTS = 4
MOST_RECORDS = 2048
NARROWING = 16
JUDGING_SECONDS = 0.05
STAY_ISOLATED_SECONDS = 60.0

_TOO_LARGE = frozenset({KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE})
_REFUSALS = _TOO_LARGE | {KafkaError.INVALID_TIMESTAMP, KafkaError.INVALID_RECORD}
_CODEC_REFUSALS = frozenset(
    {KafkaError.UNSUPPORTED_COMPRESSION_TYPE, KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT}
)


@dataclass
class _Retry:
    records: int = MOST_RECORDS
    backoff: Backoff = field(default_factory=lambda: Backoff(0.5, 10.0))
    why: str = ""
    # The codec that last got a large record through stays, since more like it tend to follow.
    compression: Compression | None = None
    too_large: tuple[Partition, int] | None = None
    untried: list[Compression] = field(default_factory=list)  # on that record

    def compress_harder(self, record: tuple[Partition, int]) -> bool:
        """Returns whether a codec is left to try on this record."""
        if record != self.too_large:
            self.too_large = record
            self.untried = [one for one in STRONGER if one != self.compression]
        self.compression = self.untried.pop(0) if self.untried else None
        return self.compression is not None


@dataclass(eq=False)
class _Slot:
    checkpoint: Checkpoint
    metadata_epoch: int = -1
    busy: bool = False
    swept_round: int = 0


class Isolation:
    def __init__(
        self,
        new_checkpoint: Callable[[int], Checkpoint],
        metadata: Metadata,
        sweeper: Sweeper,
        on_doubt: Callable[[Pipeline], None],
    ) -> None:
        self._sweeper = sweeper
        self._on_doubt = on_doubt
        self.tasks = Tasks(Executor("retry", SLOTS))
        self._slots = [_Slot(new_checkpoint(number)) for number in range(SLOTS)]
        self._metadata = metadata
        self._retries: dict[Pipeline, _Retry] = {}
        self._isolated_until: WeakKeyDictionary[Pipeline, float] = WeakKeyDictionary()

    def in_flight(self, topic: str) -> bool:
        """Whether a retry is under way, which leaves the topic's offsets in doubt."""
        return topic in self.tasks

    def keeps(self, pipeline: Pipeline) -> bool:
        """After its own transaction has failed, a contract shares none for a while."""
        return time.monotonic() < self._isolated_until.get(pipeline, 0.0)

    def obstacle(self, pipeline: Pipeline) -> str:
        retry = self._retries.get(pipeline)
        return retry.why if retry and not retry.backoff.due(time.monotonic()) else ""

    def sweep(self) -> bool:
        """Has each id abort its orphans when the sweeper asks. Returns whether all have."""
        due = [slot for slot in self._slots if slot.swept_round != self._sweeper.round]
        for slot in due:
            if not slot.busy:
                slot.busy = True
                slot.checkpoint.producer.disconnect()
                work = partial(
                    self._sweeper.connect, slot.checkpoint, self._metadata.batch_bytes, sweep=True
                )
                self.tasks.start(slot, work, partial(self._swept, slot, self._sweeper.round))
        return not due

    def _swept(self, slot: _Slot, sweep_round: int, error: EnforcerError | None) -> None:
        slot.checkpoint.producer.disconnect()  # a retry must check the offsets as it connects
        slot.busy, slot.swept_round = False, sweep_round
        if error is not None:
            log.warning("cannot abort an orphaned transaction", why=str(error))

    def retry(self, isolated: Iterable[Partition], group: Callable[[], object]) -> None:
        by_pipeline: dict[Pipeline, list[Partition]] = {}
        for partition in isolated:
            by_pipeline.setdefault(partition.pipeline, []).append(partition)
        self._retries = {one: self._retries.get(one) or _Retry() for one in by_pipeline}
        free = [slot for slot in self._slots if not slot.busy]
        if not by_pipeline:
            for slot in free:
                slot.checkpoint.producer.disconnect()
        for pipeline, retry in sorted(self._retries.items(), key=lambda r: r[1].backoff.retry_at):
            ready = [partition for partition in by_pipeline[pipeline] if _ready(partition)]
            # Contracts that keep failing leave slots for those that may be innocent.
            room = len(free) > (SLOTS // 2 if retry.backoff.failures else 0)
            if ready and room and self._metadata.current and not self.in_flight(pipeline.source):
                self._start(free.pop(0), pipeline, ready, group())

    def _start(
        self, slot: _Slot, pipeline: Pipeline, partitions: list[Partition], group: object
    ) -> None:
        checkpoint, most = slot.checkpoint, self._retries[pipeline].records
        deadline = time.monotonic() + JUDGING_SECONDS
        records, last = 0, None
        try:
            # Those with failed records come first, or a busy sibling could starve them.
            for partition in sorted(partitions, key=lambda one: -one.suspect_offsets):
                while _ready(partition) and records < most:
                    if handled := checkpoint.process(partition, deadline, most - records):
                        records, last = records + handled, (partition, partition.next_offset - 1)
                    if time.monotonic() > deadline:
                        most = 0
        except OurBug as bug:
            self._ended(slot, pipeline, records, last, bug)
            return
        if slot.metadata_epoch != self._metadata.epoch:
            checkpoint.producer.disconnect()
        if checkpoint.producer.compression != (wanted := self._retries[pipeline].compression):
            checkpoint.producer.compression = wanted
            checkpoint.producer.disconnect()
        slot.busy, slot.metadata_epoch = True, self._metadata.epoch
        attempt = partial(self._attempt, checkpoint, checkpoint.seal(group))
        ended = partial(self._ended, slot, pipeline, records, last)
        self.tasks.start(pipeline.source, attempt, ended)

    def _attempt(self, checkpoint: Checkpoint, commit: Callable[[], None]) -> bool:
        """Returns whether every output is known to have got the commit's marker."""
        producer, batch_bytes = checkpoint.producer, self._metadata.batch_bytes
        if not producer.connected:
            self._sweeper.connect(checkpoint, batch_bytes, sweep=False)
            try:
                if why := self._sweeper.offsets_obstacle():
                    raise Interrupted(why)
            except (Interrupted, KafkaTrouble):
                producer.disconnect()
                raise
        try:
            commit()
        except (TransactionFailed, Interrupted):
            # This settles the transaction now; readers would otherwise wait for its timeout.
            self._sweeper.connect(checkpoint, batch_bytes, sweep=False)
            producer.disconnect()  # a retry must check the offsets as it connects
            raise
        return checkpoint.is_marked()

    def _ended(
        self,
        slot: _Slot,
        pipeline: Pipeline,
        records: int,
        last: tuple[Partition, int] | None,
        outcome: EnforcerError | bool,
    ) -> None:
        slot.busy = False
        retry = self._retries.setdefault(pipeline, _Retry())
        if isinstance(outcome, bool):
            slot.checkpoint.succeed()
            # The next transaction may have another id, whose marker would not make up for a
            # skipped one. Its records would overtake these, which recovery has to write again.
            if not outcome:
                self._on_doubt(pipeline)
            retry.backoff.reset()
            retry.records = min(retry.records * 2, MOST_RECORDS)
            return
        error = outcome
        slot.checkpoint.fail(error)
        self._on_doubt(pipeline)
        if isinstance(error, TransactionFailed):
            if error.overtaken:
                return
            if error.topic is not None:
                self._isolated_until[pipeline] = time.monotonic() + STAY_ISOLATED_SECONDS
            code = error.error.code()
            oversized = code in _TOO_LARGE or bool(retry.compression and code in _CODEC_REFUSALS)
            if oversized or code in _REFUSALS:
                retry.records = max(records // NARROWING, 1)
                alone = last if records == 1 and error.topic in pipeline.outputs else None
                if oversized and alone and retry.compress_harder(alone):
                    return
                if code in _CODEC_REFUSALS:
                    retry.compression = None
                if records > 1 or (last is not None and _single_out(*last, error)):
                    return
        elif isinstance(error, OurBug):
            retry.records = max(retry.records // NARROWING, 1)  # the records before it can go
        elif isinstance(error, Interrupted):
            return
        self._metadata.invalidate()
        retry.backoff.failed(time.monotonic())
        retry.why = str(error)
        log.warning("a contract's outputs fail", contract=pipeline.name, why=retry.why)


def _ready(partition: Partition) -> bool:
    return partition.state is State.ISOLATED and partition.buffered_bytes > 0


def _single_out(partition: Partition, offset: int, failure: TransactionFailed) -> bool:
    """Notes what the next attempt must do differently with the batch's only record."""
    if failure.topic in partition.pipeline.outputs:
        is_view = failure.topic != partition.pipeline.published
        expected = f"a record that {failure.topic if is_view else 'the published topic'} accepts"
        partition.refused(offset, Refusal(expected, failure.error.str()))
        return True
    too_large = failure.error.code() in _TOO_LARGE
    if failure.topic == partition.pipeline.dead_letter and too_large:
        return partition.dead_letter_refused(offset)
    return False
