# cython: language_level=3
"""What a contract's output topics will take, so that a sure refusal costs no transaction."""

from enforcer.kafka.record_view cimport header_bytes, slice_of

from dataclasses import dataclass
from typing import NamedTuple

from enforcer.kafka.compression import STRONGER, USUAL, Compression
from enforcer.kafka.record import HEADER_OVERHEAD_BYTES
from enforcer.kafka.topics import is_compacted, message_limit, topic_faults

UNLIMITED = 2**62
# A batch's header and one record's own fields, at their largest and smallest.
MOST_OVERHEAD_BYTES = 96
LEAST_OVERHEAD_BYTES = 68
# Our estimates of compressed sizes and of the broker's clock are only so good.
SIZE_DOUBT = 0.02
CLOCK_DOUBT_MS = 5_000
MOST_HEADERS = 100_000  # librdkafka reads a record with more as having none


class Refusal(NamedTuple):
    expected: str
    observed: str


@dataclass(frozen=True)
class SinkLimits:
    trouble: str | None = None  # why nothing can be written just now
    partitions: int = UNLIMITED
    dead_letter_partitions: int = 1
    # Where we may not read a topic's settings, only the broker's answer tells.
    record_bytes: int = UNLIMITED
    dead_letter_bytes: int = message_limit(None)
    needs_key: bool = False
    past_ms: int = UNLIMITED
    future_ms: int = UNLIMITED
    compression: Compression = USUAL
    views: tuple = ()  # the limits of each view's topic, unless there is `trouble`

    @classmethod
    def of(cls, contract, counts, configs, compression):
        topics = contract.spec.topics
        for fault in topic_faults(contract, counts, configs):
            if fault.clause != "topics.ingress":
                return cls(fault.message)
        published = configs.get(topics.published, {})
        stamped_by_us = published.get("message.timestamp.type") == "CreateTime"

        def time_limit(side):
            older_name = published.get("message.timestamp.difference.max.ms", UNLIMITED)
            limit = int(published.get(f"message.timestamp.{side}.max.ms", older_name))
            return min(limit + CLOCK_DOUBT_MS, UNLIMITED) if stamped_by_us else UNLIMITED

        return cls(
            partitions=counts[topics.published],
            dead_letter_partitions=counts[topics.dead_letter],
            record_bytes=message_limit(published) if published else UNLIMITED,
            dead_letter_bytes=message_limit(configs.get(topics.dead_letter)),
            needs_key=is_compacted(published),
            past_ms=time_limit("before"),
            future_ms=time_limit("after"),
            compression=compression,
            views=tuple(
                [cls.of(view, counts, configs, compression) for view in contract.views.values()]
            ),
        )

    def refusal(self, bytes key, bytes value, headers, int64_t timestamp, int64_t now_ms):
        """Why the published topic is sure to refuse this record. A close call is the broker's."""
        cdef Bounds bounds = bounds_of(self, now_ms)
        cdef int64_t size = _payload_bytes(key, value, headers)
        cdef Excess found = excess(&bounds, key is not None, timestamp, size)
        if found == NO_KEY:
            return Refusal("a key, since the published topic is compacted", "no key")
        if found == TOO_NEW:
            limit = self.future_ms - CLOCK_DOUBT_MS
            return Refusal(
                f"a timestamp at most {limit} ms ahead", f"{timestamp - now_ms} ms ahead"
            )
        if found == TOO_OLD:
            limit = self.past_ms - CLOCK_DOUBT_MS
            return Refusal(f"a timestamp at most {limit} ms old", f"{now_ms - timestamp} ms old")
        if found == TOO_LARGE:
            payload = _payload(key, value, headers)
            for codec in (self.compression, *STRONGER):
                if codec.size_of(payload) * (1 - SIZE_DOUBT) <= self.record_bytes:
                    return None
            stored = size + LEAST_OVERHEAD_BYTES
            return Refusal(f"at most {self.record_bytes} bytes", f"{stored} bytes")
        return None

    def refusal_of_ruling(self, ruling, bytes key, bytes value, headers, timestamp, now_ms):
        """`refusal` for the record as the ruling would have it published, and for each copy."""
        for limits, one in zip((self, *self.views), (ruling, *(ruling.copies or ()))):
            sent = value if one.value is None else one.value
            listed = headers if one.headers is None else one.headers
            if found := limits.refusal(key, sent, listed, timestamp, now_ms):
                return found
        return None

    def takes_dead_letter(self, bytes key, bytes value, headers):
        room = self.dead_letter_bytes
        if len(headers) > MOST_HEADERS:
            return False
        if stored_bytes(key, value, headers) <= room:
            return True
        overhead = MOST_OVERHEAD_BYTES + HEADER_OVERHEAD_BYTES * len(headers)
        compressed = self.compression.size_of(_payload(key, value, headers))
        return compressed * (1 + SIZE_DOUBT) + overhead <= room


cdef Bounds bounds_of(limits, int64_t now_ms) except *:
    earliest, latest = now_ms - limits.past_ms, now_ms + limits.future_ms
    return Bounds(limits.needs_key, earliest, latest, limits.record_bytes - LEAST_OVERHEAD_BYTES)


cpdef stored_bytes(bytes key, bytes value, headers):
    """The most that a record takes uncompressed, alone in its batch."""
    overhead = MOST_OVERHEAD_BYTES + HEADER_OVERHEAD_BYTES * len(headers)
    return _payload_bytes(key, value, headers) + overhead


cdef bytes _payload(bytes key, bytes value, headers):
    return b"".join([key or b"", value or b"", *[n.encode() + (v or b"") for n, v in headers]])


cdef int64_t _payload_bytes(bytes key, bytes value, headers) except -1:
    return slice_of(key).size + slice_of(value).size + header_bytes(headers)
