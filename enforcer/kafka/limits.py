# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""What a contract's output topics will take, so that a sure refusal costs no transaction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cython

from enforcer.contract.contract import Contract
from enforcer.judge.verdict import Headers
from enforcer.kafka.compression import STRONGER, USUAL, Compression
from enforcer.kafka.topics import is_compacted, message_limit, topic_faults

UNLIMITED = 2**62
# A batch's header and one record's own fields, at their largest and smallest.
MOST_OVERHEAD_BYTES = 96
LEAST_OVERHEAD_BYTES = 68
HEADER_OVERHEAD_BYTES = 10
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

    @classmethod
    def of(
        cls,
        contract: Contract,
        counts: Mapping[str, int],
        configs: Mapping[str, Mapping[str, str]],
        compression: Compression,
    ) -> "SinkLimits":
        topics = contract.spec.topics
        for fault in topic_faults(contract, counts, configs):
            if fault.role != "ingress":
                return cls(fault.message)
        published = configs.get(topics.published, {})
        stamped_by_us = published.get("message.timestamp.type") == "CreateTime"

        def time_limit(side: str) -> int:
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
        )

    def refusal(
        self, key: bytes | None, value: bytes | None, headers: Headers, timestamp: int, now_ms: int
    ) -> Refusal | None:
        """Why the published topic is sure to refuse this record. A close call is the broker's."""
        if key is None and self.needs_key:
            return Refusal("a key, since the published topic is compacted", "no key")
        if timestamp >= 0 and timestamp - now_ms > self.future_ms:
            limit = self.future_ms - CLOCK_DOUBT_MS
            return Refusal(
                f"a timestamp at most {limit} ms ahead", f"{timestamp - now_ms} ms ahead"
            )
        if timestamp >= 0 and now_ms - timestamp > self.past_ms:
            limit = self.past_ms - CLOCK_DOUBT_MS
            return Refusal(f"a timestamp at most {limit} ms old", f"{now_ms - timestamp} ms old")
        size = _payload_bytes(key, value, headers) + LEAST_OVERHEAD_BYTES
        if size > self.record_bytes:
            payload = _payload(key, value, headers)
            sizes = (one.size_of(payload) for one in (self.compression, *STRONGER))
            if all(least * (1 - SIZE_DOUBT) > self.record_bytes for least in sizes):
                return Refusal(f"at most {self.record_bytes} bytes", f"{size} bytes")
        return None

    def takes_dead_letter(self, key: bytes | None, value: bytes | None, headers: Headers) -> bool:
        room = self.dead_letter_bytes
        if len(headers) > MOST_HEADERS:
            return False
        if stored_bytes(key, value, headers) <= room:
            return True
        overhead = MOST_OVERHEAD_BYTES + HEADER_OVERHEAD_BYTES * len(headers)
        compressed = self.compression.size_of(_payload(key, value, headers))
        return compressed * (1 + SIZE_DOUBT) + overhead <= room


def _payload(key: bytes | None, value: bytes | None, headers: Headers) -> bytes:
    return b"".join([key or b"", value or b"", *(n.encode() + (v or b"") for n, v in headers)])


@cython.ccall
def stored_bytes(key: bytes | None, value: bytes | None, headers: Headers) -> int:
    """The most that a record takes uncompressed, alone in its batch."""
    overhead = MOST_OVERHEAD_BYTES + HEADER_OVERHEAD_BYTES * len(headers)
    return _payload_bytes(key, value, headers) + overhead


@cython.cfunc
def _payload_bytes(key: bytes | None, value: bytes | None, headers: list[Any]) -> cython.Py_ssize_t:
    size: cython.Py_ssize_t = len(key or b"") + len(value or b"")
    header: tuple[Any, ...]
    name: str
    content: bytes | None
    for header in headers:
        name, content = header
        size += len(name) + (0 if content is None else len(content))
    return size
