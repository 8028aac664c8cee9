# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""What becomes of one judged record: forwarded, dead-lettered, halted at, or left to wait."""

from typing import Any

import cython
from confluent_kafka import KafkaException

from enforcer.journal.events import HoldReason
from enforcer.journal.ledger import ENFORCER_ERROR
from enforcer.judge.headers import PREFIX, REPLAY, WARNINGS
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import Headers, Ruling, SchemaNeeded
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.record import EARLIEST_TIMESTAMP, record_time
from enforcer.kafka.transactions import Produce
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.guard import Guard
from enforcer.relay.state import PartitionState
from enforcer.relay.telemetry.counts import Counts


@cython.final
@cython.cclass
class Handler:
    """Handles one partition's records in one transaction, at about one time."""

    partition = cython.declare(object, visibility="readonly")
    pipeline = cython.declare(object, visibility="readonly")
    produce = cython.declare(object, visibility="readonly")
    now_ms = cython.declare(object, visibility="readonly")
    _counts: Counts
    _judge: ContractJudge
    _stream: PartitionState | None
    _guard: Guard
    _topic_id: str | None
    _number: int
    _has_breaker: cython.bint
    _write_letter: Any
    _set_aside: Any  # the ruling on a record that is skipped, if its offset is in the order
    _awaited: Any  # else, why it waits

    def __init__(
        self, partition: Partition, transaction: Produce, counts: Counts, now_ms: int
    ) -> None:
        self.partition = partition
        self.pipeline = partition.pipeline
        self.produce = self.pipeline.sink.producer(transaction)
        self.now_ms = now_ms
        self._counts = counts
        self._judge = self.pipeline.judge
        self._stream = partition.stream
        self._guard = partition.guard
        self._topic_id, self._number = partition.topic_id, partition.number
        self._has_breaker = partition.guard.has_breaker
        self._write_letter = self.pipeline.sink.dead_letter
        self._set_aside = None
        self._awaited = None

    def unreadable_headers(self, why: UnreadableHeaders) -> Ruling:
        violation = self._judge.violation(
            "wire.headers", "", why.expected, f"{why.observed}; all were dropped"
        )
        return self._judge.refuse(violation)

    def unjudged(self, error: Exception) -> Ruling | None:
        """None pauses the partition until the schema is here."""
        if isinstance(error, SchemaNeeded):
            return self._waiting("registry", "")
        return self._our_bug("judge", error)

    def count_run(self, tally: dict[Ruling, int], offset: int, timestamp: int) -> None:
        """Counts what the fast path has forwarded, the last at `offset`, and zeroes the tally."""
        time, total = record_time(timestamp, self.now_ms), 0
        for clean, records in tally.items():
            if records:
                self._counts.arrived(clean, time, records)
                total, tally[clean] = total + records, 0
        self._counts.forwarded += total
        self._guard.forwarded(offset, timestamp, self.now_ms, total)

    def check_stream(
        self,
        ruling: Ruling,
        key: bytes | None,
        value: bytes | None,
        headers: Headers | None,
        timestamp: int,
        offset: int,
    ) -> Ruling | None:
        """Comes before `handle`. None pauses the partition until the stream rules can answer."""
        stream, now = self._stream, self.now_ms
        if stream is None or not _passes(ruling):
            return ruling
        try:
            given = timestamp if timestamp >= 0 else None
            violations = stream.check(value, key, headers, given, now, offset)
            if violations is None:
                return self._waiting("reference", stream.why)
            if violations:
                return self._judge.amend(ruling, violations, key, record_time(timestamp, now))
        except Exception as error:
            return self._our_bug("stream check", error)
        return ruling

    def handle(
        self,
        ruling: Ruling,
        offset: int,
        key: bytes | None,
        value: bytes | None,
        headers: Headers | None,
        timestamp: int,
    ) -> bool:
        """False leaves the record where it is, with the partition held and nothing written."""
        partition, pipeline, counts, now = self.partition, self.pipeline, self._counts, self.now_ms
        if ruling is self._set_aside and not self._guard.skips(offset):
            partition.pause(*self._awaited)
            return False
        time = timestamp if 0 <= timestamp < now else now  # `record_time`, without the call
        prefix: str = PREFIX
        name: str
        theirs: list[Any] = []
        replayed: cython.bint = False
        for header in headers or ():
            name = header[0]
            if not name.startswith(prefix):
                theirs.append(header)
            elif name == REPLAY:
                replayed = True

        passes: cython.bint = _passes(ruling)
        if value is None and key and passes and (earlier := partition.earlier_refusals):
            if not earlier.ready():
                partition.pause("rebuild", earlier.why)
                return False
            exposed = earlier.exposure(key)
            if exposed and exposed.rule not in [one.rule for one in ruling.violations]:
                ruling = self._judge.amend(ruling, [exposed], key, time)
                passes = _passes(ruling)
        if passes:
            sent = value if ruling.value is None else ruling.value
            marked = theirs  # a dead letter keeps these as they came
            if ruling.headers is not None:
                marked = [one for one in ruling.headers if not one[0].startswith(prefix)]
            if ruling.warnings:
                marked = [*marked, (WARNINGS, ruling.warnings)]
            refusal = partition.refusal(offset) or pipeline.sink.limits.refusal(
                key, sent, marked, timestamp, now
            )
            if refusal is not None:
                refused = self._judge.violation("publish.refused", "", *refusal)
                ruling = self._judge.amend(ruling, [refused], key, time)
                passes = _passes(ruling)

        if passes:
            stamp = timestamp or EARLIEST_TIMESTAMP
            self.produce(pipeline.published, sent, key, self._number, None, None, stamp, marked)
            if self._stream is not None:
                self._stream.accept(self.produce)
            self._guard.forwarded(offset, timestamp, now, 1)
            counts.forwarded += 1
            counts.warned += ruling.action == "warn"
        elif (self._has_breaker or ruling.action == "halt") and (
            halted := self._guard.halts(ruling, offset, timestamp, now)
        ):
            partition.halt(halted)
            return False
        else:
            ruling = self._dead_letter(ruling, (key, value, theirs), offset, timestamp)
            if self._stream is not None:
                self._stream.reject(self.produce)
            counts.quarantined += 1

        if ruling.violations:
            counts.violated(ruling, self._number, offset, time)
        if replayed:
            counts.replayed += 1
            return True
        counts.arrived(ruling, time, 1)
        if ruling.readable and value is not None:
            left = pipeline.until_sample - 1
            pipeline.until_sample = left if left > 0 else pipeline.sample(value, headers, time)
        return True

    @cython.cfunc
    def _dead_letter(
        self,
        ruling: Ruling,
        record: tuple[bytes | None, bytes | None, Headers],
        offset: int,
        timestamp: int,
    ) -> Ruling:
        """Returns the ruling that the letter reports."""
        write, shrinks = self._write_letter, self.partition.shrinks(offset)
        source = (self._topic_id, self._number, offset, timestamp)
        try:
            write(self.produce, ruling, record, source, shrinks, self.now_ms)
        except (KafkaException, BufferError):
            raise
        except Exception as error:
            ruling = self._our_bug("dead-letter writer", error)
            write(self.produce, ruling, record, source, shrinks, self.now_ms)
        return ruling

    def _waiting(self, reason: HoldReason, why: str) -> Ruling | None:
        """Under an order to skip, `handle` decides, as only it knows the record's offset."""
        if not self._guard.skips(self.partition.next_offset):
            self.partition.pause(reason, why)
            return None
        observed = f"set aside by `enforcer resume --skip`, while it waited for the {reason}"
        self._awaited, self._set_aside = (reason, why), self._without_verdict(observed)
        return self._set_aside

    def _our_bug(self, stage: str, error: Exception) -> Ruling:
        """The record can neither pass unchecked nor stop the relay."""
        return self._without_verdict(self.pipeline.note_bug(stage, error))

    def _without_verdict(self, why: str) -> Ruling:
        violation = self._judge.violation(ENFORCER_ERROR, "", "a verdict", why)
        # Never a halt, which is the contract's answer to the producer's faults.
        return Ruling("quarantine", (violation._replace(action="quarantine"),))


@cython.cfunc
def _passes(ruling: Ruling) -> cython.bint:
    action: str = ruling.action
    return action == "forward" or action == "warn"
