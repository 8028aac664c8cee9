# cython: language_level=3
# mypy: disable-error-code="import-untyped, no-any-return"
"""The per-record loop, compiled.

Conforming records are forwarded here and counted in runs. Every other goes to the Handler.
A run is records of about one time, whose rulings the Handler has already seen to be clean.
On the native path, `native.Records.forward` produces a run without building its records.
"""

from time import monotonic
from typing import Any

import cython

from enforcer.judge.headers import PREFIX
from enforcer.kafka.limits import HEADER_OVERHEAD_BYTES, MOST_OVERHEAD_BYTES
from enforcer.kafka.record import EARLIEST_TIMESTAMP
from enforcer.relay.pipeline.handler import Handler
from enforcer.relay.telemetry.counts import MINUTE_MS

BREAKER_GRAIN_MS = 100
MOST_CLEAN_RULINGS = 256


def forward(
    records: Any, start: int, stop: int, handler: Handler, deadline: float
) -> tuple[int, int]:
    """Handles records from `start` up to `stop`, the deadline, or one that holds the partition.

    Returns how many it handled, and the offset after the last of them.
    """
    pipeline, held = handler.pipeline, handler.partition
    limits = pipeline.sink.limits
    judge, read_headers = pipeline.judge.judge, pipeline.judge.read_headers
    produce, handle, stream = handler.produce, handler.handle, held.stream
    clock = handler.now_ms
    published = pipeline.published
    partition = held.number
    prefix: str = PREFIX
    has_refusals: cython.bint = held.has_refusals
    needs_key: cython.bint = limits.needs_key
    room: cython.longlong = limits.record_bytes - MOST_OVERHEAD_BYTES
    per_header: cython.longlong = HEADER_OVERHEAD_BYTES
    grain: cython.longlong = BREAKER_GRAIN_MS if held.guard.has_breaker else MINUTE_MS
    now: cython.longlong = clock
    until: cython.double = deadline
    first: cython.Py_ssize_t = start
    index: cython.Py_ssize_t = start
    total: cython.Py_ssize_t = stop
    until_sample: cython.longlong = pipeline.until_sample
    last: cython.longlong = held.next_offset - 1
    timestamp: cython.longlong
    time: cython.longlong
    size: cython.longlong
    count: cython.Py_ssize_t
    quick: cython.bint
    name: str
    ruling: Any
    record: tuple[Any, ...]
    value: bytes | None
    sent: bytes | None
    key: bytes | None
    content: bytes | None
    header: tuple[Any, ...]

    output = None
    if stream is None and type(records) is not list:
        output = records.output(produce, published, partition, room, needs_key)

    # The run: how many of its records have each clean ruling, and the timestamps that it takes.
    tally: dict[Any, Any] = {}
    run: cython.longlong = 0
    run_timestamp: cython.longlong = 0
    low: cython.longlong = 0
    high: cython.longlong = 0
    natively: cython.bint = False

    while index < total:
        ruling = None
        if natively and until_sample > 1:
            most = min(total - index, until_sample - 1)
            count, last, ruling = records.forward(
                index, most, last, output, judge, read_headers, tally, low, high, clock, deadline
            )
            index, run, until_sample = index + count, run + count, until_sample - count
            if index == total or (ruling is None and count and monotonic() > until):
                break
        if (index - first) & 7 == 7 and monotonic() > until:
            break

        record = records[index]
        offset, boxed_timestamp, key, value, headers = record
        timestamp = boxed_timestamp
        time = timestamp if 0 <= timestamp < now else now
        if headers is not None and type(headers) is not list:
            ruling, headers = handler.unreadable_headers(headers), None
        elif ruling is None:
            try:
                ruling = judge(value, key, headers, boxed_timestamp if time == timestamp else clock)
            except Exception as error:
                ruling = error
        if isinstance(ruling, Exception) and (ruling := handler.unjudged(ruling)) is None:
            break
        if stream is not None:
            ruling = handler.check_stream(ruling, key, value, headers, boxed_timestamp, offset)
            if ruling is None:
                break

        clean, sent = ruling, ruling.value
        if sent is None:
            sent = value
        else:
            clean = ruling.unmasked
        quick = low <= timestamp < high and sent is not None and clean in tally
        if quick:
            size = len(sent)
            if key is not None:
                size += len(key)
            elif needs_key:
                quick = False
            if headers is not None:
                for header in headers:
                    name, content = header
                    size += per_header + len(name) + (0 if content is None else len(content))
                    if name.startswith(prefix):
                        quick = False
            if size > room:
                quick = False

        if quick:
            produce(published, sent, key, partition, None, None, boxed_timestamp, headers)
            if stream is not None:
                stream.accept(produce)
            tally[clean] += 1
            run += 1
            until_sample -= 1
            if until_sample <= 0:
                until_sample = pipeline.sample(value, headers, time)
        else:
            if run:
                handler.count_run(tally, last, run_timestamp)
                run = 0
            pipeline.until_sample = until_sample
            handled = handle(ruling, offset, key, value, headers, boxed_timestamp)
            until_sample = pipeline.until_sample
            if not handled:
                break
            if timestamp >= 0 and clean is not None and not (has_refusals or clean.violations):
                if len(tally) < MOST_CLEAN_RULINGS:
                    tally[clean] = 0
                natively = output is not None
                run_timestamp = timestamp
                low = max(time - time % grain, clock - limits.past_ms, EARLIEST_TIMESTAMP)
                high = time - time % grain + grain
                if high > now:  # later timestamps are all capped at the clock, so they share a run
                    high = clock + limits.future_ms
        last = offset
        index += 1

    pipeline.until_sample = until_sample
    if run:
        handler.count_run(tally, last, run_timestamp)
    return index - first, last + 1
