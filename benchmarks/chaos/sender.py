"""An idempotent producer that waits for a slow broker without using the processor.

librdkafka sends nothing more to a partition while five of its records are unacknowledged, and it
waits for them in a busy loop. On a shared machine that slows the brokers, which lengthens the wait,
until nothing else gets to run. So the records wait here instead.
"""

import time
from collections import Counter, defaultdict
from functools import partial

from confluent_kafka import Producer

MOST_IN_FLIGHT = 5


class Sender:
    """Each record carries its number in the header `trace`."""

    def __init__(self, settings: dict, acknowledged: dict[int, int]) -> None:
        """`acknowledged` is kept at the newest number that each partition has taken."""
        self.producer = Producer(settings | {"enable.idempotence": True, "message.timeout.ms": 0})
        self._acknowledged = acknowledged
        self._waiting: defaultdict[int, list[partial]] = defaultdict(list)
        self._in_flight: Counter[int] = Counter()

    @property
    def unacknowledged(self) -> int:
        return self._in_flight.total() + sum(map(len, self._waiting.values()))

    def add(self, number: int, topic: str, value: bytes | None, key: str, partition: int) -> None:
        produce = partial(
            *(self.producer.produce, topic, value, key, partition),
            timestamp=time.time_ns() // 1_000_000,
            headers=[("trace", str(number))],
            on_delivery=partial(self._delivered, number, partition),
        )
        self._waiting[partition].append(produce)

    def send(self) -> None:
        self.producer.poll(0)
        for partition in [one for one in self._waiting if self._in_flight[one] < MOST_IN_FLIGHT]:
            for produce in self._waiting.pop(partition):
                produce()
                self._in_flight[partition] += 1

    def _delivered(self, number: int, partition: int, error, _message) -> None:
        self._in_flight[partition] -= 1
        if error is None:
            self._acknowledged[partition] = number
