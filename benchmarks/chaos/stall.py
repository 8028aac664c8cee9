"""Tells where a contract's records stand, so that a stall names the part that has stopped."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, TopicPartition

from benchmarks.chaos.traffic import Traffic
from tests.support import kafka
from tests.support.brokers import SILENT
from tests.support.processes import RelayProcess


def where_it_stands(
    traffic: Traffic, bootstrap: str, group: str, relays: Mapping[str, RelayProcess]
) -> Iterator[str]:
    yield f"{traffic.name}: {traffic.progress()}"
    try:
        yield f"the relays have committed {kafka.committed(bootstrap, group, traffic.ingress)}"
        for topic in (traffic.ingress, *traffic.outputs):
            stable = _ends(bootstrap, topic, traffic.partitions, "read_committed")
            ends = _ends(bootstrap, topic, traffic.partitions, "read_uncommitted")
            yield f"{topic} is stable to {stable} and ends at {ends}"
    except KafkaException as error:
        yield f"Kafka does not answer: {error}"
    for name, relay in relays.items():
        yield from (f"{name}: {line}" for line in relay.gauges() if f'"{traffic.name}"' in line)


def _ends(bootstrap: str, topic: str, partitions: int, isolation: str) -> list[int]:
    settings = {"bootstrap.servers": bootstrap, "group.id": "chaos", "logger": SILENT}
    with closing(Consumer(settings | {"isolation.level": isolation})) as consumer:
        places = (TopicPartition(topic, number) for number in range(partitions))
        return [consumer.get_watermark_offsets(place, timeout=10)[1] for place in places]
