"""A Kafka record as enforcer sees it, and the runs in which the relay receives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

RECORD_OVERHEAD_BYTES = 400  # in memory, beyond its key, value and headers
HEADER_OVERHEAD_BYTES = 10  # beyond its name and value
# librdkafka stamps a record whose timestamp is 0 with the present, and no call or property stops
# that (`rd_kafka_msg_new0`, in 2.16). One millisecond later is the nearest that it will write.
EARLIEST_TIMESTAMP = 1

# Offset, timestamp, key, value and headers. The headers are a list, None or UnreadableHeaders.
Record: TypeAlias = tuple[int, int, bytes | None, bytes | None, Any]


@dataclass(slots=True, eq=False)
class Delivery:
    """One partition's records, in offset order."""

    topic: str
    partition: int
    records: Sequence[Record]
    size: int  # in memory
    first: int
    end: int  # the offset after the last record
    # Offsets that were not delivered, from and up to: transaction markers and aborted records,
    # unless they lie before `log_start`.
    gaps: Sequence[tuple[int, int]] = ()
    log_start: int = 0


class FetchError(NamedTuple):
    error: Any  # a KafkaError
    topic: str | None
    partition: int | None


def record_time(timestamp: int, now_ms: int) -> int:
    """The time in a rule: the record's own, capped at the clock. Kafka's -1 means none."""
    return timestamp if 0 <= timestamp < now_ms else now_ms
