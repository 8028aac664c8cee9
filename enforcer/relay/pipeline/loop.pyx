# cython: language_level=3
"""The forwarding loop. Every record of every contract goes through `handle`, from any source.

A record ends in one of three ways. It is published, it is dead-lettered, or it holds its
partition, which then waits or halts. Nothing is written or counted for a record that holds its
partition, so the same record can be handled again later.

`publish` is the only code that writes to the published topic and the views. A record gets there if
its ruling passes, after the judge, the stream rules and the topics' limits have each had their say.
A record whose key waits behind a dead letter is not judged yet; `relay/order/` decides that.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from enforcer.judge.ruling cimport Ruling, passes
from enforcer.kafka.key_hashes cimport Partitioner
from enforcer.kafka.limits cimport Bounds, bounds_of, excess
from enforcer.kafka.record_view cimport RecordSink, RecordSource, RecordView, Slice
from enforcer.kafka.record_view cimport bytes_of, header_bytes, sink_for, slice_of
from enforcer.relay.telemetry.counts cimport Counts

from time import monotonic

from confluent_kafka import KafkaException

from enforcer.contract.rule_ids import KEY_HELD
from enforcer.journal.ledger import ENFORCER_ERROR
from enforcer.journal.queues import Claim
from enforcer.judge.headers import PREFIX, REPLAY, WARNINGS
from enforcer.judge.verdict import SchemaNeeded
from enforcer.kafka.record import EARLIEST_TIMESTAMP
from enforcer.kafka.record_view import PythonSource
from enforcer.relay.state.placement import WAIT

cdef enum:
    CLOCK_EVERY_RECORDS = 8
    BREAKER_GRAIN_MS = 100

cdef Ruling UNJUDGED = Ruling("quarantine")


@cython.final
cdef class Output:
    """One partition of the published topic, or of a view's."""

    cdef RecordSink sink
    cdef object limits
    cdef Bounds bounds

    def __cinit__(self, produce, str topic, int32_t partition, limits, int64_t now_ms):
        self.sink, self.limits = sink_for(produce, topic, partition), limits
        self.bounds = bounds_of(limits, now_ms)


@cython.final
cdef class ForwardingLoop:
    """Handles one partition's records in one transaction, at about one time."""

    cdef object partition, pipeline, guard, stream, judge, judge_record, produce
    cdef tuple read_headers
    cdef RecordSource source
    cdef Output output
    cdef list views  # their outputs, or None
    cdef Counts counts
    cdef int32_t number
    cdef int64_t now, until_sample, last_time
    cdef object boxed_time  # `last_time` as a Python object, which neighbouring records share
    cdef bint has_breaker, has_refusals
    # The published records that the breaker has not been told of yet: how many there are, the
    # first one's timestamp and the last one's offset.
    cdef int64_t untold, untold_timestamp, untold_offset
    cdef object order  # the partition's `KeyOrder`; an observer has none
    cdef bint strict, any_key_waits
    cdef bint releasing  # it is handling records that were held, none of which may pause it
    cdef bint has_stream_rules, checks_stream  # the second also for one misplaced record
    # Under `order: strict`: the partition's `Placement`, and the parts of its `Shortcut`.
    cdef object placement
    cdef Partitioner partitioner
    cdef int32_t partitions
    cdef set familiar
    cdef int64_t placed_from, placed_until
    cdef bint placed_anywhere

    def __cinit__(self, partition, transaction, Counts counts not None, int64_t now_ms):
        self.partition, self.counts, self.now = partition, counts, now_ms
        self.pipeline = pipeline = partition.pipeline
        self.number, self.guard, self.stream = partition.number, partition.guard, partition.stream
        self.has_breaker, self.has_refusals = self.guard.has_breaker, partition.has_refusals
        self.judge = judge = pipeline.judge
        self.judge_record, self.read_headers = judge.judge, judge.read_headers
        self.produce = pipeline.sink.producer(transaction)
        limits = pipeline.sink.limits  # an observer's has no views, and it writes nothing
        self.output, *views = [
            Output(self.produce, topic, self.number, theirs, now_ms)
            for topic, theirs in zip(pipeline.outputs, (limits, *limits.views))
        ]
        self.views = views or None
        self.order = order = partition.key_order
        self.strict = order is not None and order.strict
        self.any_key_waits = order is not None and bool(order.queues)
        self.placement = self.stream.placement if self.strict and self.stream else None
        self.has_stream_rules = self.stream is not None and (
            pipeline.has_stream_rules or not self.strict
        )
        self.checks_stream = self.has_stream_rules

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
        cdef Ruling ruling = None
        if not (headers is None or type(headers) is list):
            ruling, headers = self.unreadable(headers), None
        if self.placement is not None and not self.is_placed(record) and not self.place(record):
            return False
        standing = claim = None
        if record.has_our_headers and self.order is not None:
            claim = Claim.among(headers)
            if claim is not None and not self.order.knows_claim(claim):
                return self.await_queues()
        if self.any_key_waits:
            standing = self.order.standing(bytes_of(record.key), claim)
            if standing is not None and standing.ahead is not None:
                return self.hold(record, standing, ruling, headers)
        if ruling is None:
            ruling = self.ruling_on(record, headers)
        if ruling is None:
            return False
        if passes(ruling):
            ruling = self.publish(record, ruling)
        if not passes(ruling):
            if self.overflows(record, standing) or self.halts(record, ruling):
                return False
            ruling = self.dead_letter(record, ruling, standing)
            self.counts.quarantined += 1
        elif standing is not None:
            self.order.published(standing)
            # An isolated transaction blames its last offset for whatever the broker refuses.
            if claim.last and not self.partition.isolated:
                self.release_latecomers(claim, record.offset)
        self.count(record, ruling, headers)
        return True

    # A key's order.

    cdef inline bint is_placed(self, RecordView *record) except -1:
        self.checks_stream = self.has_stream_rules
        if not self.placed_from <= record.offset < self.placed_until:
            return False
        if self.placed_anywhere or record.key.data == NULL:
            return True
        if self.partitioner is None:
            return hash(bytes_of(record.key)) in self.familiar
        home = self.partitioner.home(record.key.data, record.key.size, self.partitions)
        return home == self.number

    cdef bint place(self, RecordView *record) except -1:
        """Returns False after pausing. Even a bad record must not pass its key's earlier ones."""
        misplaced = self.placement.check(bytes_of(record.key), record.offset)
        if misplaced is WAIT:
            self.partition.pause("reference", self.placement.why)
            return False
        if not self.order.knows_move(self.placement.moved_at, self.placement.topic.layouts):
            return self.await_queues()
        shortcut = self.placement.shortcut()
        self.placed_from, self.placed_until = shortcut.first, shortcut.end
        self.partitions, self.placed_anywhere = shortcut.partitions, shortcut.partitions == 1
        self.partitioner, self.familiar = shortcut.function, shortcut.familiar
        self.checks_stream = self.has_stream_rules or misplaced is not None
        return True

    cdef bint await_queues(self) except -1:
        self.partition.pause("rebuild", self.order.why)
        return False

    cdef bint hold(self, RecordView *record, standing, Ruling unreadable, list headers) except -1:
        """Writes a letter for a record that must wait. It is judged once its turn has come."""
        if self.overflows(record, standing):
            return False
        ruling = self.order.held(standing.ahead) if unreadable is None else unreadable
        ruling = self.dead_letter(record, ruling, standing)
        if is_held(ruling):
            ruling = self.readability(record, headers)
            self.counts.held += 1
        else:
            self.counts.quarantined += 1
        self.count(record, ruling, headers)
        return True

    cdef Ruling readability(self, RecordView *record, list headers):
        """A ruling without violations, by which a held record is sampled. Its copy won't be.

        The judge also learns of a key that holds a masked value, so no tombstone publishes it.
        """
        cdef Ruling found
        key, value = bytes_of(record.key), bytes_of(record.value)
        try:
            found = <Ruling?>self.judge_record(value, key, headers, self.time_of(record))
        except Exception:  # a missing schema or a bug has its effect when the turn has come
            return UNJUDGED
        return Ruling("quarantine", (), found.schema_id, found.listed, found.readable)

    cdef bint overflows(self, RecordView *record, standing) except -1:
        """Halts the partition if no queue can take the record's letter."""
        if record.key.data == NULL or not (self.strict or standing is not None):
            return False
        key, time = bytes_of(record.key), self.time_of(record)
        halted = self.order.halts(key, standing, record.offset, time, self.now)
        if halted is None or self.guard.excuses(record.offset):
            return False
        self.partition.halt(halted)
        return True

    cdef int release_latecomers(self, claim, int64_t offset) except -1:
        """Publishes what was held after the replay had looked, up to the first that can't go."""
        cdef RecordSource source = self.source
        cdef RecordView *record
        cdef Ruling ruling
        self.releasing, self.checks_stream = True, self.stream is not None
        while (found := self.order.latecomer(claim)) is not None:
            standing, held = found
            # It takes the copy's offset, since the partition is past its own.
            self.source = PythonSource([(offset, *held[1:4], held[4] or None)])
            record = self.source.at(0)
            ruling = self.ruling_on(record, held[4] or None)
            if ruling is not None and passes(ruling):
                ruling = self.publish(record, ruling)
            if ruling is None or not passes(ruling):
                if self.stream is not None:
                    self.stream.reject(self.produce)
                break
            self.order.published(standing)
            self.order.latecomers.note_published(held)
            self.counts.replayed += 1
            if ruling.violations:
                self.counts.violated(ruling, self.number, held[0], self.time_of(record))
        self.source, self.releasing, self.checks_stream = source, False, self.has_stream_rules
        return 0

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
        if self.checks_stream and passes(ruling):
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
            if not self.releasing:
                self.partition.pause("rebuild", earlier.why)
            return None
        exposed = earlier.exposure(bytes_of(record.key))
        if exposed and exposed.rule not in [one.rule for one in ruling.violations]:
            return self.amended(record, ruling, [exposed])
        return ruling

    cdef Ruling wait(self, RecordView *record, str reason, why):
        """Pauses the partition and returns None, unless an operator has set the record aside."""
        if self.releasing:
            return None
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
        cdef list headers = self.headers_for(record, ruling, ruling.warnings)
        ruling = self.within_limits(record, ruling, self.output, ruling.value, headers)
        if self.views is not None and passes(ruling):
            ruling = self.publish_copies(record, ruling)
        if not passes(ruling):
            return ruling
        self.send(record, self.output, ruling.value, headers)
        if self.has_stream_rules:
            self.stream.accept(self.produce)
        if self.has_breaker:
            self.note_for_breaker(record)
        self.counts.forwarded += 1
        if ruling.violations and ruling.action == "warn":
            self.counts.warned += 1
        return ruling

    cdef Ruling publish_copies(self, RecordView *record, Ruling ruling):
        """Writes to every view or to none. They go first, as a sink may take the own headers."""
        cdef Ruling copy
        cdef Py_ssize_t index
        cdef list listed = [], headers
        for index in range(len(self.views)):
            copy = ruling.copies[index]
            headers = self.headers_for(record, copy, ruling.warnings)
            if headers is None and record.headers:
                headers = self.theirs(record)
            ruling = self.within_limits(record, ruling, self.views[index], copy.value, headers)
            if not passes(ruling):
                return ruling
            listed.append(headers)
        for index in range(len(self.views)):
            copy = ruling.copies[index]
            self.send(record, self.views[index], copy.value, listed[index])
        return ruling

    cdef inline list headers_for(self, RecordView *record, Ruling copy, bytes warnings):
        """None stands for the record's own, untouched."""
        if not record.has_our_headers and copy.headers is None and warnings is None:
            return None
        headers = self.theirs(record) if copy.headers is None else without_ours(copy.headers)
        if warnings is not None:
            headers.append((WARNINGS, warnings))
        return headers

    cdef inline Ruling within_limits(
        self, RecordView *record, Ruling ruling, Output output, bytes masked, list headers
    ):
        """Adds a violation if a topic has refused the record before, or this one is sure to."""
        cdef int64_t size = record.key.size + (record.value.size if masked is None else len(masked))
        size += record.header_bytes if headers is None else header_bytes(headers)
        cdef bint has_key = record.key.data != NULL
        if not (self.has_refusals or excess(&output.bounds, has_key, record.timestamp, size)):
            return ruling
        key, value = bytes_of(record.key), bytes_of(record.value) if masked is None else masked
        if headers is None:
            headers = self.theirs(record)
        refusal = self.partition.refusal(record.offset)
        refusal = refusal or output.limits.refusal(key, value, headers, record.timestamp, self.now)
        if refusal is None:
            return ruling
        return self.amended(record, ruling, [self.judge.violation("publish.refused", "", *refusal)])

    cdef inline int send(
        self, RecordView *record, Output output, bytes masked, list headers
    ) except -1:
        cdef Slice value = record.value if masked is None else slice_of(masked)
        cdef int64_t timestamp = record.timestamp or <int64_t>EARLIEST_TIMESTAMP
        return output.sink.send(self.source, record, &value, timestamp, headers)

    cdef bint halts(self, RecordView *record, Ruling ruling) except -1:
        if not (self.has_breaker or ruling.action == "halt"):
            return False
        self.tell_breaker()
        halted = self.guard.halts(ruling, record.offset, record.timestamp, self.now)
        if halted is not None:
            self.partition.halt(halted)
        return halted is not None

    cdef Ruling dead_letter(self, RecordView *record, Ruling ruling, standing):
        """Returns the ruling that the letter reports."""
        original = (bytes_of(record.key), bytes_of(record.value), self.theirs(record))
        place = (self.partition.topic_id, self.number, record.offset, record.timestamp)
        write, shrinks = self.pipeline.sink.dead_letter, self.partition.shrinks(record.offset)
        turn = None
        if record.key.data and (self.strict or standing is not None):
            time = self.time_of(record)
            turn = self.order.enqueue(original[0], standing, ruling, record.offset, time, self.now)
            self.any_key_waits = True
        try:
            write(self.produce, ruling, original, place, shrinks, self.now, turn)
        except (KafkaException, BufferError):
            raise
        except Exception as error:
            ruling = self.our_bug("dead-letter writer", error)
            write(self.produce, ruling, original, place, shrinks, self.now, turn)
        if self.stream is not None:
            if self.has_stream_rules:
                self.stream.note_letter(record.offset)
                if turn is None:
                    self.follow_letter(record, ruling)
            self.stream.reject(self.produce)
        if turn is not None and is_held(ruling) and not record.has_our_headers:
            self.order.latecomers.keep(*turn[:2], (record.offset, record.timestamp, *original))
        return ruling

    cdef int follow_letter(self, RecordView *record, Ruling ruling) except -1:
        key, value = bytes_of(record.key), bytes_of(record.value) if ruling.readable else None
        headers = self.source.headers(record, None)
        headers = headers if type(headers) is list else None
        timestamp = <object>record.timestamp if record.timestamp >= 0 else None
        try:
            self.stream.follow_letter(self.produce, value, key, headers, timestamp, self.now)
        except (KafkaException, BufferError):
            raise
        except Exception as error:
            self.pipeline.note_bug("stream check", error)
        return 0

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


cdef bint is_held(Ruling ruling) except -1:
    return ruling.violations[0].rule == KEY_HELD


cdef list without_ours(headers):
    return [header for header in headers if not (<str?>header[0]).startswith(PREFIX)]
