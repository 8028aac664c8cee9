"""Takes a consumer's records as deliveries, by the native path or the plain one."""

from typing import Any, TypeAlias

from confluent_kafka import Consumer, KafkaError

from enforcer.kafka.clients import native_for
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.limits import HEADER_OVERHEAD_BYTES
from enforcer.kafka.record import RECORD_OVERHEAD_BYTES, Delivery, FetchError, Record

Received: TypeAlias = Delivery | FetchError


class Receiver:
    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer
        native = native_for(consumer)
        self._native = None if native is None else native.Receiver(consumer)

    def expect(self, topic: str, partition: int) -> None:
        """Call before each seek or assignment from which the partition's records are wanted."""
        if self._native is not None:
            self._native.divert(topic, partition)

    def receive(self, most: int, seconds: float) -> list[Received]:
        """Also serves the consumer's callbacks. Raises what `Consumer.consume` raises."""
        if self._native is None:
            return _parts(self.consumer.consume(most, seconds))
        events: list[Received] = list(map(_undiverted, _parts(self.consumer.consume(most, 0))))
        return events or self._native.receive(most, seconds)

    def close(self) -> None:
        if self._native is not None:
            self._native.close()
        self.consumer.close()


def _undiverted(part: Received) -> FetchError:
    """Two queues have no common order, so records from the client's own must be fetched again."""
    if isinstance(part, FetchError):
        return part
    error = KafkaError(KafkaError._OUTDATED, "the client has replaced the partition's queue")
    return FetchError(error, part.topic, part.partition)


def _parts(messages: list[Any]) -> list[Received]:
    parts: list[Received] = []
    delivery: Delivery | None = None
    for message in messages:
        topic, partition, offset = message.topic(), message.partition(), message.offset()
        if (error := message.error()) is not None:
            parts.append(FetchError(error, topic, partition))
            delivery = None
            continue
        if (
            delivery is None
            or (topic, partition) != (delivery.topic, delivery.partition)
            or offset < delivery.end
        ):
            records: list[Record] = []
            gaps: list[tuple[int, int]] = []
            delivery = Delivery(topic, partition, records, 0, offset, offset, gaps)
            parts.append(delivery)
        if offset > delivery.end:
            gaps.append((delivery.end, offset))
        key, value = message.key(), message.value()
        delivery.end = offset + 1
        delivery.size += RECORD_OVERHEAD_BYTES + len(key or b"") + len(value or b"")
        try:
            headers = headers_of(message)
        except UnreadableHeaders as unreadable:
            records.append((offset, message.timestamp()[1], key, value, unreadable))
            continue
        for name, content in headers:
            delivery.size += HEADER_OVERHEAD_BYTES + len(name.encode()) + len(content or b"")
        records.append((offset, message.timestamp()[1], key, value, headers or None))
    return parts
