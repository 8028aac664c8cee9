"""The records that were held while a replay was releasing their queue.

A replay sends its copies to the end of ingress, so whatever a producer writes meanwhile is ahead
of them, and is held too. For a busy key no number of rounds would empty the queue. So the relay
keeps such records in memory, and publishes them itself right after the replay's last copy.

Each is on the dead-letter topic as well. Forgetting one only costs the replay another round.
"""

import time
from collections import OrderedDict

from enforcer.journal.replays import Copy
from enforcer.kafka.record import RECORD_OVERHEAD_BYTES, Record

MOST_BYTES = 8 * 1024 * 1024
KEPT_SECONDS = 60.0  # after the last copy


class Latecomers:
    def __init__(self) -> None:
        self._releasing: set[str] = set()
        self._records: OrderedDict[tuple[str, int], Record] = OrderedDict()
        self._size = 0
        self._copied_at = 0.0
        self._published: list[Copy] = []

    def note_copy(self, queue: str) -> None:
        self._releasing.add(queue)
        self._copied_at = time.monotonic()

    def note_closed(self, queue: str) -> None:
        self._releasing.discard(queue)

    def keep(self, queue: str, turn: int, record: Record) -> None:
        if queue in self._releasing:
            self._records[queue, turn] = record
            self._size += _size_of(record)
            while self._size > MOST_BYTES:
                self._size -= _size_of(self._records.popitem(last=False)[1])

    def take(self, queue: str, turn: int) -> Record | None:
        record = self._records.pop((queue, turn), None)
        if record is not None:
            self._size -= _size_of(record)
        return record

    def note_published(self, record: Record) -> None:
        """Its letter must count as replayed, and the record itself stands for the copy."""
        offset, timestamp = record[:2]
        self._published.append(Copy(offset, timestamp, offset, timestamp, offset))

    def take_published(self) -> list[Copy]:
        published, self._published = self._published, []
        return published

    def expire(self) -> None:
        if self._releasing and time.monotonic() - self._copied_at > KEPT_SECONDS:
            self._releasing.clear()
        if not self._releasing:
            self.forget()

    def forget(self) -> None:
        self._records.clear()
        self._size = 0


def _size_of(record: Record) -> int:
    _, _, key, value, headers = record
    header_bytes = sum(len(name) + len(content or b"") for name, content in headers)
    return RECORD_OVERHEAD_BYTES + len(key or b"") + len(value or b"") + header_bytes
