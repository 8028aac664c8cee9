"""Takes a consumer's records as deliveries, by the native path or the plain one."""

from typing import Any, TypeAlias

from confluent_kafka import Consumer, KafkaError

from enforcer.kafka.clients import native_for
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.record import Delivery, FetchError, Record
from enforcer.kafka.record_view import PythonSource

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
    records: list[Record] = []  # of one partition, with rising offsets
    place: tuple[str, int] = ("", -1)
    for message in messages:
        here, error = (message.topic(), message.partition()), message.error()
        if records and (error is not None or here != place or message.offset() <= records[-1][0]):
            parts.append(PythonSource(records).delivery(*place))
            records = []
        place = here
        if error is None:
            records.append(_record(message))
        else:
            parts.append(FetchError(error, *place))
    if records:
        parts.append(PythonSource(records).delivery(*place))
    return parts


def _record(message: Any) -> Record:
    headers: object
    try:
        headers = headers_of(message) or None
    except UnreadableHeaders as unreadable:
        headers = unreadable
    return message.offset(), message.timestamp()[1], message.key(), message.value(), headers
