# cython: language_level=3
"""The forwarding loop. Every record of every contract goes through `handle`, from any source.

A record ends in one of three ways. It is published, it is dead-lettered, or it holds its
partition, which then waits or halts. Nothing is written or counted for a record that holds its
partition, so the same record can be handled again later.

`publish` is the only code that writes to the published topic. A record gets there if its ruling
passes, after the judge, the stream rules and the topic's own limits have each had their say.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from enforcer.judge.ruling cimport Ruling, passes
from enforcer.kafka.limits cimport Bounds, bounds_of, excess
from enforcer.kafka.record_view cimport RecordSink, RecordSource, RecordView, Slice
from enforcer.kafka.record_view cimport bytes_of, header_bytes, sink_for, slice_of
from enforcer.relay.telemetry.counts cimport Counts

from time import monotonic

from confluent_kafka import KafkaException

from enforcer.journal.ledger import ENFORCER_ERROR
from enforcer.judge.headers import PREFIX, REPLAY, WARNINGS
from enforcer.judge.verdict import SchemaNeeded
from enforcer.kafka.record import EARLIEST_TIMESTAMP

cdef enum:
    CLOCK_EVERY_RECORDS = 8
    BREAKER_GRAIN_MS = 100


@cython.final
cdef class ForwardingLoop:
    """Handles one partition's records in one transaction, at about one time."""

    cdef object partition, pipeline, guard, stream, judge, judge_record, produce
    cdef tuple read_headers
    cdef RecordSource source
    cdef RecordSink sink
    cdef Counts counts
    cdef Bounds bounds
    cdef int32_t number
    cdef int64_t now, until_sample, last_time
    cdef object boxed_time  # `last_time` as a Python object, which neighbouring records share
    cdef bint has_breaker, has_refusals
    # The published records that the breaker has not been told of yet: how many there are, the
    # first one's timestamp and the last one's offset.
    cdef int64_t untold, untold_timestamp, untold_offset

    def __cinit__(self, partition, transaction, Counts counts not None, int64_t now_ms):
        self.partition, self.counts, self.now = partition, counts, now_ms
        self.pipeline = pipeline = partition.pipeline
        self.number, self.guard, self.stream = partition.number, partition.guard, partition.stream
        self.has_breaker, self.has_refusals = self.guard.has_breaker, partition.has_refusals
        self.judge = judge = pipeline.judge
        self.judge_record, self.read_headers = judge.judge, judge.read_headers
        self.produce = pipeline.sink.producer(transaction)
        self.sink = sink_for(self.produce, pipeline.published, self.number)
        self.bounds = bounds_of(pipeline.sink.limits, now_ms)

    def run(self, RecordSource source not None, Py_ssize_t start, Py_ssize_t stop, double deadline):
        """Handles records from `start` up to `stop`, the deadline, or one that holds the partition.

        Returns how many it handled, and the offset after the last of them.
        """
        cdef RecordView *record
        cdef size_t handled = 0
        cdef Py_ssize_t index
        cdef int64_t next_offset = self.partition.next_offset
        self.source, self.until_sample, clock = source, self.pipeline.until_sample, monotonic
        for index in range(start, stop):
            if (handled + 1) % CLOCK_EVERY_RECORDS == 0 and <double>clock() > deadline:
                break
            record = source.at(index)
            if not self.handle(record):
                break
            handled, next_offset = handled + 1, record.offset + 1
        self.tell_breaker()
        self.pipeline.until_sample = self.until_sample
        return handled, next_offset

    cdef inline bint handle(self, RecordView *record) except -1:
        """Returns False if the record holds its partition."""
        headers = None
        if record.headers:  # those that nobody here reads need not become Python objects
            wanted = None if record.has_our_headers else self.read_headers
            headers = self.source.headers(record, wanted)
        if headers is None or type(headers) is list:
            ruling = self.ruling_on(record, headers)
        else:
            ruling, headers = self.unreadable(headers), None
        if ruling is None:
            return False
        if passes(ruling):
            ruling = self.publish(record, ruling)
        if not passes(ruling):
            if self.halts(record, ruling):
                return False
            ruling = self.dead_letter(record, ruling)
        self.count(record, ruling, headers)
        return True

    # What the contract says about a record.

    cdef inline Ruling ruling_on(self, RecordView *record, headers):
        """Returns None after it has paused the partition, if the answer has to wait."""
        key, value = bytes_of(record.key), bytes_of(record.value)
        if self.boxed_time is None or self.time_of(record) != self.last_time:
            self.boxed_time = self.last_time = self.time_of(record)
        try:
            ruling = <Ruling?>self.judge_record(value, key, headers, self.boxed_time)
        except SchemaNeeded:
            return self.wait(record, "registry", "")
        except Exception as error:
            return self.our_bug("judge", error)
        if self.stream is not None and passes(ruling):
            ruling = self.check_stream(record, ruling, headers)
        if value is None and key and ruling is not None and passes(ruling):
            ruling = self.check_tombstone(record, ruling)
        return ruling

    cdef Ruling check_stream(self, RecordView *record, Ruling ruling, headers):
        key, value = bytes_of(record.key), bytes_of(record.value)
        timestamp = <object>record.timestamp if record.timestamp >= 0 else None
        try:
            found = self.stream.check(value, key, headers, timestamp, self.now, record.offset)
            if found is None:
                return self.wait(record, "reference", self.stream.why)
            return self.amended(record, ruling, found) if found else ruling
        except Exception as error:
            return self.our_bug("stream check", error)

    cdef Ruling check_tombstone(self, RecordView *record, Ruling ruling):
        """A tombstone must not publish a key that was refused for repeating a masked value."""
        earlier = self.partition.earlier_refusals
        if earlier is None:
            return ruling
        if not earlier.ready():
            self.partition.pause("rebuild", earlier.why)
            return None
        exposed = earlier.exposure(bytes_of(record.key))
        if exposed and exposed.rule not in [one.rule for one in ruling.violations]:
            return self.amended(record, ruling, [exposed])
        return ruling

    cdef Ruling wait(self, RecordView *record, str reason, why):
        """Pauses the partition and returns None, unless an operator has set the record aside."""
        if self.guard.skips(self.partition.next_offset) and self.guard.skips(record.offset):
            skipped = f"set aside by `enforcer resume --skip`, while it waited for the {reason}"
            return self.without_verdict(skipped)
        self.partition.pause(reason, why)
        return None

    cdef Ruling unreadable(self, why):
        observed = f"{why.observed}; all were dropped"
        return self.judge.refuse(self.judge.violation("wire.headers", "", why.expected, observed))

    cdef Ruling our_bug(self, str stage, error):
        """The record can neither pass unchecked nor stop the relay."""
        return self.without_verdict(self.pipeline.note_bug(stage, error))

    cdef Ruling without_verdict(self, why):
        violation = self.judge.violation(ENFORCER_ERROR, "", "a verdict", why)
        # Never a halt, which is the contract's answer to the producer's faults.
        return Ruling("quarantine", (violation._replace(action="quarantine"),))

    cdef Ruling amended(self, RecordView *record, Ruling ruling, violations):
        key = bytes_of(record.key)
        return <Ruling?>self.judge.amend(ruling, violations, key, self.time_of(record))

    # What becomes of it.

    cdef inline Ruling publish(self, RecordView *record, Ruling ruling):
        """Returns the final ruling. If that no longer passes, nothing was written."""
        cdef Slice masked = slice_of(ruling.value)
        cdef Slice *value = &masked if masked.data else &record.value
        cdef list headers = None  # stands for the record's own, untouched
        if record.has_our_headers or ruling.headers is not None or ruling.warnings is not None:
            headers = self.rewritten_headers(record, ruling)
        cdef int64_t size = record.key.size + value.size
        size += record.header_bytes if headers is None else header_bytes(headers)
        cdef bint has_key = record.key.data != NULL
        if self.has_refusals or excess(&self.bounds, has_key, record.timestamp, size):
            ruling = self.check_limits(record, ruling, bytes_of(value[0]), headers)
            if not passes(ruling):
                return ruling
        cdef int64_t timestamp = record.timestamp or <int64_t>EARLIEST_TIMESTAMP
        self.sink.send(self.source, record, value, timestamp, headers)
        if self.stream is not None:
            self.stream.accept(self.produce)
        if self.has_breaker:
            self.note_for_breaker(record)
        self.counts.forwarded += 1
        if ruling.violations and ruling.action == "warn":
            self.counts.warned += 1
        return ruling

    cdef list rewritten_headers(self, RecordView *record, Ruling ruling):
        headers = self.theirs(record) if ruling.headers is None else without_ours(ruling.headers)
        if ruling.warnings is not None:
            headers.append((WARNINGS, ruling.warnings))
        return headers

    cdef Ruling check_limits(self, RecordView *record, Ruling ruling, bytes value, list headers):
        """Adds a violation if the published topic has refused the record before, or is sure to."""
        key, limits = bytes_of(record.key), self.pipeline.sink.limits
        if headers is None:
            headers = self.theirs(record)
        refusal = self.partition.refusal(record.offset)
        refusal = refusal or limits.refusal(key, value, headers, record.timestamp, self.now)
        if refusal is None:
            return ruling
        return self.amended(record, ruling, [self.judge.violation("publish.refused", "", *refusal)])

    cdef bint halts(self, RecordView *record, Ruling ruling) except -1:
        if not (self.has_breaker or ruling.action == "halt"):
            return False
        self.tell_breaker()
        halted = self.guard.halts(ruling, record.offset, record.timestamp, self.now)
        if halted is not None:
            self.partition.halt(halted)
        return halted is not None

    cdef Ruling dead_letter(self, RecordView *record, Ruling ruling):
        """Returns the ruling that the letter reports."""
        original = (bytes_of(record.key), bytes_of(record.value), self.theirs(record))
        place = (self.partition.topic_id, self.number, record.offset, record.timestamp)
        write, shrinks = self.pipeline.sink.dead_letter, self.partition.shrinks(record.offset)
        try:
            write(self.produce, ruling, original, place, shrinks, self.now)
        except (KafkaException, BufferError):
            raise
        except Exception as error:
            ruling = self.our_bug("dead-letter writer", error)
            write(self.produce, ruling, original, place, shrinks, self.now)
        if self.stream is not None:
            self.stream.reject(self.produce)
        self.counts.quarantined += 1
        return ruling

    cdef list theirs(self, RecordView *record):
        """A new list of the record's headers, less any that claim to be ours."""
        headers = self.source.headers(record, None)
        if type(headers) is not list:
            return []
        return without_ours(headers) if record.has_our_headers else list(headers)

    # Counting.

    cdef inline int count(self, RecordView *record, Ruling ruling, list headers) except -1:
        cdef int64_t time = self.time_of(record)
        if ruling.violations:
            self.counts.violated(ruling, self.number, record.offset, time)
        if record.has_our_headers and headers and REPLAY in [header[0] for header in headers]:
            self.counts.replayed += 1
            return 0
        self.counts.arrived(ruling, time)
        if ruling.readable and record.value.data:
            self.until_sample -= 1
            if self.until_sample <= 0:
                self.until_sample = self.pipeline.sample(bytes_of(record.value), headers, time)
        return 0

    cdef int note_for_breaker(self, RecordView *record) except -1:
        """Telling the breaker costs more than a record does, so those of one moment go together."""
        cdef int64_t moment = record.timestamp // BREAKER_GRAIN_MS
        if record.timestamp < 0 or moment != self.untold_timestamp // BREAKER_GRAIN_MS:
            self.tell_breaker()
        if not self.untold:
            self.untold_timestamp = record.timestamp
        self.untold, self.untold_offset = self.untold + 1, record.offset
        return 0

    cdef int tell_breaker(self) except -1:
        if self.untold:
            self.guard.forwarded(self.untold_offset, self.untold_timestamp, self.now, self.untold)
            self.untold = 0
        return 0

    cdef inline int64_t time_of(self, RecordView *record) noexcept:
        """`record_time`, in C: the record's own time, capped at the clock."""
        return record.timestamp if 0 <= record.timestamp < self.now else self.now


cdef list without_ours(headers):
    return [header for header in headers if not (<str?>header[0]).startswith(PREFIX)]
