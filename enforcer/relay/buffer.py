"""Records on their way from the consumer to a pipeline, always of one partition."""

from collections import deque
from collections.abc import Iterator, Sequence

from enforcer.kafka.record import Delivery, Record


class Buffer:
    def __init__(self) -> None:
        self.size = 0
        self._deliveries: deque[Delivery] = deque()
        self._taken = 0  # of the oldest delivery's records

    def __bool__(self) -> bool:
        return bool(self._deliveries)

    def __iter__(self) -> Iterator[Record]:
        start = self._taken
        for delivery in self._deliveries:
            for index in range(start, len(delivery.records)):
                yield delivery.records[index]
            start = 0

    def append(self, delivery: Delivery) -> None:
        self._deliveries.append(delivery)
        self.size += delivery.size

    def head(self) -> tuple[Sequence[Record], int]:
        """The oldest delivery's records, and the index of the first that is still waiting."""
        return self._deliveries[0].records, self._taken

    def take(self, records: int) -> int:
        """Drops records from the head, and returns about how many bytes they were."""
        oldest = self._deliveries[0]
        self._taken += records
        if self._taken == len(oldest.records):
            self._deliveries.popleft()
            self._taken = 0
            self.size -= oldest.size
        return oldest.size * records // len(oldest.records)
