"""Topics and records through the stock client, so no test trusts the code that it checks."""

import time
import uuid
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from tests.support.waiting import wait_until

TIMEOUT = 90


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes | None]] | None = None
    partition: int = -1
    timestamp: int = 0  # 0 is now
    offset: int = -1

    def header(self, name: str) -> str | None:
        value = dict(self.headers or ()).get(name)
        return None if value is None else value.decode()


def admin(bootstrap: str) -> AdminClient:
    """Keep the result in a variable: its pending calls die with it."""
    return AdminClient({"bootstrap.servers": bootstrap, "log_level": 2})


def create_topics(bootstrap, *names, partitions=1, config=None):
    """Returns once every partition has a leader that answers."""
    client = admin(bootstrap)
    topics = [NewTopic(name, partitions, config=config or {}) for name in names]
    for created in client.create_topics(topics).values():
        created.result(TIMEOUT)

    def led():
        client.list_topics(timeout=TIMEOUT)  # else it keeps asking the first leaders it heard of
        wanted = {
            TopicPartition(n, p): OffsetSpec.latest() for n in names for p in range(partitions)
        }
        return not any(answer.exception(TIMEOUT) for answer in client.list_offsets(wanted).values())

    wait_until(led, f"leaders for {names}")


def delete_topics(bootstrap, *names):
    """Goes by ids, as a relay may create its own topics again before we see them missing."""
    client, doomed = admin(bootstrap), _topic_ids(bootstrap, names)
    for deleted in client.delete_topics(list(names)).values():
        deleted.result(TIMEOUT)
    wait_until(lambda: not doomed & _topic_ids(bootstrap, names), f"{names} to go")


def discard_topics(bootstrap, mark):
    """Deletes the topics whose names hold `mark`. One that is already gone is no fault."""
    client = admin(bootstrap)
    if names := [name for name in client.list_topics(timeout=TIMEOUT).topics if mark in name]:
        for deleted in client.delete_topics(names).values():
            deleted.exception(TIMEOUT)


def _topic_ids(bootstrap, names) -> set[str]:
    client, ids = admin(bootstrap), set()
    for described in client.describe_topics(TopicCollection(list(names))).values():
        try:
            ids.add(str(described.result(TIMEOUT).topic_id))
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
    return ids


def partition_counts(bootstrap) -> dict[str, int]:
    topics = admin(bootstrap).list_topics(timeout=TIMEOUT).topics
    return {name: len(topic.partitions) for name, topic in topics.items()}


def topic_config(bootstrap, topic) -> dict[str, str]:
    client = admin(bootstrap)
    [answer] = client.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in answer.result(TIMEOUT).items()}


def alter_config(bootstrap, topic, config):
    client = admin(bootstrap)
    entries = [ConfigEntry(*c, incremental_operation=AlterConfigOpType.SET) for c in config.items()]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    [altered] = client.incremental_alter_configs([resource]).values()
    altered.result(TIMEOUT)
    wait_until(lambda: config.items() <= topic_config(bootstrap, topic).items(), "the new settings")


def add_partitions(bootstrap, topic, total):
    client = admin(bootstrap)
    client.create_partitions([NewPartitions(topic, total)])[topic].result(TIMEOUT)
    wait_until(lambda: partition_counts(bootstrap)[topic] == total, f"partitions of {topic}")


def committed(bootstrap, group, topic) -> dict[int, int]:
    client = admin(bootstrap)
    found = client.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group]
    offsets = found.result(TIMEOUT).topic_partitions
    return {at.partition: at.offset for at in offsets if at.topic == topic}


def produce(bootstrap, topic, records, **properties):
    """Writes `Record`s, or bare values, and returns once the broker has them all."""
    defaults = {"enable.idempotence": True, "partitioner": "murmur2_random"}
    producer = Producer({"bootstrap.servers": bootstrap, **defaults, **properties})
    failures = []

    def delivered(error, _message):
        if error:
            failures.append(error)

    for each in records:
        record = each if isinstance(each, Record) else Record(each)
        while len(producer) > 50_000:
            producer.poll(0.05)
        producer.produce(
            topic,
            record.value,
            record.key,
            partition=record.partition,
            timestamp=record.timestamp,
            headers=record.headers or [],
            on_delivery=delivered,
        )
    assert producer.flush(TIMEOUT) == 0, f"{topic} did not take every record"
    assert not failures, failures[0]


def read_all(bootstrap, topic, *, at_least=0, committed=True, timeout=TIMEOUT) -> list[Record]:
    """Every record, by partition and offset, once there are `at_least` and the end is reached."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": f"reader-{uuid.uuid4().hex}",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed" if committed else "read_uncommitted",
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
        }
    )
    try:
        partitions = wait_until(
            lambda: consumer.list_topics(topic, timeout=timeout).topics[topic].partitions,
            f"the topic {topic}",
            timeout=timeout,
        )
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in partitions])
        records, unfinished = [], set(partitions)
        deadline = time.monotonic() + timeout
        while unfinished or len(records) < at_least:
            assert time.monotonic() < deadline, f"{topic} has {len(records)} of {at_least} records"
            for message in consumer.consume(1000, 0.05):
                if not message.error():
                    unfinished.add(message.partition())
                    records.append(_record(message))
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(message.error())
        return sorted(records, key=lambda record: (record.partition, record.offset))
    finally:
        consumer.close()


def commit_offsets(bootstrap, group, topic, offsets: dict[int, int]):
    """Leaves `group` as if it had read `topic` that far and gone."""
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": group})
    try:
        positions = [TopicPartition(topic, *position) for position in offsets.items()]
        consumer.commit(offsets=positions, asynchronous=False)
    finally:
        consumer.close()


def _record(message) -> Record:
    return Record(
        message.value(),
        message.key(),
        message.headers(),
        message.partition(),
        message.timestamp()[1],
        message.offset(),
    )
