"""Which consumer groups read which topics, as the brokers know it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException

from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.failures import DENIED

GROUPS_AT_ONCE = 100
_GONE_OR_HIDDEN = DENIED | {KafkaError.GROUP_ID_NOT_FOUND}


@dataclass(frozen=True)
class GroupReading:
    group: str
    topic: str
    members: int  # that hold a partition of the topic now
    offsets: dict[int, int]  # committed, by partition


def readings(cluster: Cluster, topics: Collection[str]) -> list[GroupReading]:
    """Every visible group with offsets or members on one of the topics, by topic and name."""
    with cluster.doing("list consumer groups"):
        listed = cluster.result(cluster.admin.list_consumer_groups(request_timeout=TIMEOUT_SECONDS))
        if listed.errors:  # a silent broker's groups would look like no readers
            raise KafkaException(listed.errors[0])
    groups = sorted(group.group_id for group in listed.valid)
    found = []
    for first in range(0, len(groups), GROUPS_AT_ONCE):
        found += _readings(cluster, groups[first : first + GROUPS_AT_ONCE], topics)
    return sorted(found, key=lambda reading: (reading.topic, reading.group))


def _readings(cluster: Cluster, groups: list[str], topics: Collection[str]) -> list[GroupReading]:
    admin = cluster.admin
    described = admin.describe_consumer_groups(groups, request_timeout=TIMEOUT_SECONDS)
    committed = {
        group: admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group)], request_timeout=TIMEOUT_SECONDS
        )[group]
        for group in groups
    }
    found = []
    for group in groups:
        with cluster.doing(f"describe the group {group}"):
            try:
                positions = cluster.result(committed[group]).topic_partitions
                members = cluster.result(described[group]).members
            except KafkaException as error:
                if error.args[0].code() in _GONE_OR_HIDDEN:
                    continue
                raise
        offsets: dict[str, dict[int, int]] = {}
        for at in positions:
            if at.offset >= 0:
                offsets.setdefault(at.topic, {})[at.partition] = at.offset
        holders = Counter(
            topic
            for member in members
            if member.assignment
            for topic in {at.topic for at in member.assignment.topic_partitions}
        )
        found += [
            GroupReading(group, topic, holders[topic], offsets.get(topic, {}))
            for topic in offsets.keys() | holders.keys()
            if topic in topics
        ]
    return found
