"""One Kafka cluster, and the admin calls that we make on it.

Every call has a timeout and raises KafkaTrouble. The admin calls are safe from any thread.
"""

import copy
import io
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from confluent_kafka import (
    OFFSET_INVALID,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    ListOffsetsResultInfo,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from enforcer.kafka.clients import Consumer
from enforcer.kafka.connector import Connector
from enforcer.kafka.creation import REFUSALS, Negotiation, replicated
from enforcer.kafka.failures import (
    COORDINATOR_MOVING,
    DENIED,
    UNANSWERED,
    UNKNOWN_TOPIC,
    KafkaTrouble,
)
from enforcer.kafka.topics import TopicPlan
from enforcer.settings import Settings

Result = TypeVar("Result")

# A timeout discards the client, so one that is shorter than a distant broker's handshakes recurs.
TIMEOUT_SECONDS = 10.0
IDLE_OFFSET_READERS = 2
_OVERRIDE = ConfigSource.DYNAMIC_TOPIC_CONFIG.value


class Cluster(Connector):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._admin: AdminClient | None = None
        self._offset_readers: dict[tuple[str, bool], deque[Consumer]] = {}
        self._lock = threading.Lock()

    @property
    def admin(self) -> AdminClient:
        with self._lock:
            if self._admin is None:
                self._admin = self._client(AdminClient, {}, {})
            return self._admin

    def apart(self) -> "Cluster":
        """The same cluster through connections of its own, for calls that have a deadline.

        A broker answers a connection's requests in turn, so over a slow link they would queue.
        """
        other = copy.copy(self)
        other._admin, other._offset_readers, other._lock = None, {}, threading.Lock()
        return other

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Turns the client's exceptions into "cannot `what`", with the cause and the remedy."""
        admin = self.admin
        try:
            yield
            admin.poll(0)  # unserved callbacks would pile up for as long as we run
        except (KafkaException, TimeoutError) as failure:
            admin.poll(0)
            timed_out = isinstance(failure, TimeoutError)
            error = KafkaError(KafkaError._TIMED_OUT) if timed_out else failure.args[0]
            if error.code() in UNANSWERED:
                self._retire(admin)
            raise self.trouble(what, error) from None

    def _retire(self, admin: AdminClient) -> None:
        """A new client starts from the bootstrap addresses, whatever became of the brokers."""
        with self._lock:
            if self._admin is admin:
                self._admin = None

    @staticmethod
    def result(future: "Future[Result]") -> Result:
        """Waits for an admin call that was given TIMEOUT_SECONDS as its own timeout."""
        return future.result(TIMEOUT_SECONDS + 2)

    def partition_counts(self, timeout: float = TIMEOUT_SECONDS) -> dict[str, int]:
        """Every topic that we may see."""
        with self.doing("list topics"):
            topics = self.admin.list_topics(timeout=timeout).topics
        return {name: len(topic.partitions) for name, topic in topics.items() if topic.partitions}

    def replication(self) -> tuple[int, dict[str, int]]:
        """How many brokers there are, and the fewest replicas among each topic's partitions."""
        with self.doing("list topics"):
            found = self.admin.list_topics(timeout=TIMEOUT_SECONDS)
        placed = {
            name: [partition.replicas for partition in topic.partitions.values()]
            for name, topic in found.topics.items()
            if topic.partitions
        }
        # A broker that is down is not listed, but still holds replicas.
        brokers = {*found.brokers, *(b for each in placed.values() for ids in each for b in ids)}
        return len(brokers), {name: min(map(len, each)) for name, each in placed.items()}

    def partitions(self, topic: str) -> list[int]:
        with self.doing(f"describe the topic {topic}"):
            found = self.admin.list_topics(topic, timeout=TIMEOUT_SECONDS).topics[topic]
        if found.error is not None and found.error.code() in UNKNOWN_TOPIC:
            raise KafkaTrouble(
                f"the topic {topic} does not exist. `enforcer publish` creates it, "
                "as does `enforcer run --create-topics`",
                KafkaError.UNKNOWN_TOPIC_OR_PART,
            )
        if found.error is not None:
            raise self.trouble(f"describe the topic {topic}", found.error)
        return sorted(found.partitions)

    def topic_ids(self, topics: Iterable[str], timeout: float = TIMEOUT_SECONDS) -> dict[str, str]:
        """Leaves out the topics that are missing, and those to which the broker gives no id."""
        ids = {}
        with self.doing("describe topics"):
            wanted = TopicCollection(sorted(set(topics)))
            asked = self.admin.describe_topics(wanted, request_timeout=timeout)
            for name, future in asked.items():
                try:
                    found = future.result(timeout + 2).topic_id
                except KafkaException as error:
                    if error.args[0].code() not in DENIED | UNKNOWN_TOPIC:
                        raise
                else:
                    if found.get_most_significant_bits() or found.get_least_significant_bits():
                        ids[name] = str(found)
        return ids

    def topic_configs(
        self, topics: Iterable[str], *, overrides_only: bool = False
    ) -> dict[str, dict[str, str]]:
        """Leaves out the topics that are missing or that we may not describe."""
        resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in set(topics)]
        if not resources:
            return {}
        configs = {}
        with self.doing("read topic settings"):
            asked = self.admin.describe_configs(resources, request_timeout=TIMEOUT_SECONDS)
            for resource, future in asked.items():
                try:
                    entries = self.result(future)
                except KafkaException as error:
                    if error.args[0].code() not in DENIED | UNKNOWN_TOPIC:
                        raise
                else:
                    configs[resource.name] = {
                        name: entry.value
                        for name, entry in entries.items()
                        if not overrides_only or entry.source == _OVERRIDE
                    }
        return configs

    def create_topics(self, plans: Iterable[TopicPlan]) -> list[str]:
        """Creates those that are missing, and returns their names once they can be seen."""
        existing = self.partition_counts()
        missing = {plan.name: plan for plan in plans if plan.name not in existing}
        if not missing:
            return []
        chosen, (brokers, replicas) = self.settings.replication, self.replication()
        models = {name for plan in missing.values() for name in plan.beside if name in existing}
        overrides = self.topic_configs(models, overrides_only=True)
        wanted = [replicated(p, chosen, brokers, replicas, overrides) for p in missing.values()]
        negotiation = Negotiation(self._validate, replicas_chosen=chosen is not None)
        refused = self._create(wanted, tolerated=REFUSALS)
        self._create([negotiation.nearest(plan) for plan in refused])
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while missing.keys() - self.partition_counts().keys() and time.monotonic() < deadline:
            time.sleep(0.05)
        return list(missing)

    def _validate(self, plan: TopicPlan) -> None:
        self._create([plan], validate_only=True)

    def _create(
        self, plans: list[TopicPlan], tolerated: Container[int] = (), *, validate_only: bool = False
    ) -> list[TopicPlan]:
        """Returns those that failed with a tolerated code."""
        requests = [
            NewTopic(p.name, p.partitions, p.replicas, config=dict(p.config)) for p in plans
        ]
        if not requests:
            return []
        admin, failed = self.admin, []
        asked = admin.create_topics(
            requests, request_timeout=TIMEOUT_SECONDS, validate_only=validate_only
        )
        for plan in plans:
            try:
                with self.doing(f"create the topic {plan.name}"):
                    self.result(asked[plan.name])
            except KafkaTrouble as trouble:
                if trouble.code in tolerated:
                    failed.append(plan)
                elif trouble.code != KafkaError.TOPIC_ALREADY_EXISTS:  # another replica was first
                    raise
        return failed

    def alter_topic(self, topic: str, settings: Mapping[str, str]) -> None:
        """Sets all of them at once. Only for topics of our own."""
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        wanted = [ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)]
        with self.doing(f"change the settings of {topic}"):
            admin = self.admin
            asked = admin.incremental_alter_configs(wanted, request_timeout=TIMEOUT_SECONDS)
            for answer in asked.values():
                self.result(answer)

    def delete_records(self, topic: str, before: Mapping[int, int]) -> None:
        """Moves the start of each given partition up to its offset."""
        wanted = [TopicPartition(topic, *place) for place in before.items()]
        with self.doing(f"delete records from {topic}"):
            for answer in self.admin.delete_records(
                wanted, request_timeout=TIMEOUT_SECONDS
            ).values():
                self.result(answer)

    def committed(
        self, group: str, topic: str, partitions: Iterable[int] = (), *, stable: bool = False
    ) -> dict[int, int]:
        """The group's next offset by partition, where it has one.

        `stable` waits out the transactions that are still deciding those offsets.
        """
        places = [(topic, number) for number in partitions or self.partitions(topic)]
        found = self.commits(group, places, stable=stable)
        return {number: offset for (_, number), (offset, _) in found.items()}

    def commits(
        self, group: str, places: Iterable[tuple[str, int]], *, stable: bool
    ) -> dict[tuple[str, int], tuple[int, str]]:
        """The same for partitions of many topics, each with the metadata of its commit."""
        wanted = [TopicPartition(*place) for place in places]
        # Not the admin call: once one has timed out, the coordinator's return aborts the process.
        idle = self._offset_readers.setdefault((group, stable), deque(maxlen=IDLE_OFFSET_READERS))
        try:
            reader = idle.pop()
        except IndexError:
            isolation = "read_committed" if stable else "read_uncommitted"
            reader = self.consumer(group, isolation_level=isolation)
        with self.doing(f"read the offsets of the group {group}"):
            found = _committed(reader, wanted)
            reader.poll(0)
            for position in found:
                if position.error is not None:
                    raise KafkaException(position.error)
        idle.append(reader)
        return {
            (p.topic, p.partition): (p.offset, p.metadata or "") for p in found if p.offset >= 0
        }

    def assigned(self, group: str) -> set[tuple[str, int]] | None:
        """The partitions that a group has handed out, or None while it is rebalancing."""
        # `list_groups` is deprecated, but must stay. Its successor `describe_consumer_groups` goes
        # through the coordinator: in librdkafka 2.16, once such a call has timed out, the
        # coordinator's return aborts the process. A command exits at that timeout; a relay goes on.
        with self.doing(f"describe the group {group}"):
            found = self.admin.list_groups(group, timeout=TIMEOUT_SECONDS)
        if not found or found[0].state != "Stable":
            return None
        return {
            each for member in found[0].members for each in _assigned_partitions(member.assignment)
        }

    def watermarks(self, topic: str, *, committed: bool = True) -> dict[int, tuple[int, int]]:
        """First and end offset by partition. With `committed`, the end is what readers can see."""
        partitions = self.partitions(topic)
        first = self._offsets(topic, partitions, OffsetSpec.earliest(), committed)
        end = self._offsets(topic, partitions, OffsetSpec.latest(), committed)
        return {partition: (first[partition], end[partition]) for partition in partitions}

    def watermarks_of(
        self, places: Iterable[tuple[str, int]], *, committed: bool = True
    ) -> dict[tuple[str, int], tuple[int, int]]:
        """The same for partitions of many topics, leaving out those that do not answer."""
        wanted = [TopicPartition(*place) for place in places]
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        with self.doing("read offsets"):
            first, end = (
                self.admin.list_offsets(
                    dict.fromkeys(wanted, spec),
                    isolation_level=isolation,
                    request_timeout=TIMEOUT_SECONDS,
                )
                for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
            )
            watermarks = {}
            for at in wanted:
                with suppress(KafkaException):
                    watermarks[at.topic, at.partition] = (
                        self._offset(first[at]),
                        self._offset(end[at]),
                    )
            self._find_leaders(
                {at.topic for at in wanted if (at.topic, at.partition) not in watermarks}
            )
        return watermarks

    def unstable(
        self, places: Collection[tuple[str, int]], *, partial: bool = False
    ) -> Callable[[], dict[tuple[str, int], tuple[int, int]]]:
        """Asks for each partition's last stable offset and its end. The returned call waits.

        With `partial` it leaves out the partitions that do not answer, instead of raising.
        """
        if partial and places:  # asking one that has no leader would use up the whole timeout
            with self.doing("list topics"):
                topics = self.admin.list_topics(timeout=TIMEOUT_SECONDS).topics.values()
            led = {(t.topic, n) for t in topics for n, p in t.partitions.items() if p.leader >= 0}
            places = [place for place in places if place in led]
        wanted = {TopicPartition(*place): OffsetSpec.latest() for place in places}

        def ask() -> "list[dict[TopicPartition, Future[ListOffsetsResultInfo]]]":
            return [
                self.admin.list_offsets(
                    wanted, isolation_level=level, request_timeout=TIMEOUT_SECONDS
                )
                for level in (IsolationLevel.READ_COMMITTED, IsolationLevel.READ_UNCOMMITTED)
            ]

        def answer() -> dict[tuple[str, int], tuple[int, int]]:
            found = {}
            with self.doing("read the ends of our outputs"):
                for last_attempt in (False, True):
                    stable, end = ask() if last_attempt else first
                    failure = None
                    for at in wanted:
                        try:
                            offsets = self._offset(stable[at]), self._offset(end[at])
                            found[at.topic, at.partition] = offsets
                        except KafkaException as error:
                            failure = error
                    if failure is None:
                        break
                    self._find_leaders({topic for topic, _ in set(places) - found.keys()})
                if failure is not None and not partial:
                    raise failure
            return found

        if not wanted:
            return dict
        first = ask()
        return answer

    def offsets_at(self, topic: str, time_ms: int) -> dict[int, int]:
        """By partition, the first offset stamped `time_ms` or later; else the end."""
        partitions = self.partitions(topic)
        end = self._offsets(topic, partitions, OffsetSpec.latest(), True)
        found = self._offsets(topic, partitions, OffsetSpec.for_timestamp(max(time_ms, 0)), True)
        return {p: found[p] if found[p] >= 0 else end[p] for p in partitions}

    def _offsets(
        self, topic: str, partitions: list[int], spec: OffsetSpec, committed: bool
    ) -> dict[int, int]:
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        request = {TopicPartition(topic, partition): spec for partition in partitions}
        # A dead leader uses up one whole timeout, and its successor should be asked too.
        deadline = time.monotonic() + 1.5 * TIMEOUT_SECONDS
        with self.doing(f"read the offsets of {topic}"):
            while True:
                asked = self.admin.list_offsets(
                    request, isolation_level=isolation, request_timeout=TIMEOUT_SECONDS
                )
                try:
                    return {at.partition: self._offset(answer) for at, answer in asked.items()}
                except KafkaException as error:
                    # A new or moving partition has no leader for a moment.
                    if error.args[0].code() in DENIED or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
                    self._find_leaders([topic])

    def _offset(self, answer: "Future[ListOffsetsResultInfo]") -> int:
        """For a leader that never answered, the client reports success and a stand-in offset."""
        offset = self.result(answer).offset
        if offset == OFFSET_INVALID:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return offset

    def _find_leaders(self, topics: Iterable[str]) -> None:
        """Left alone, `list_offsets` goes on asking a leader that has been replaced."""
        with suppress(KafkaException):
            for topic in topics:
                self.admin.list_topics(topic, timeout=TIMEOUT_SECONDS)


def _committed(reader: Consumer, wanted: list[TopicPartition]) -> list[TopicPartition]:
    """An idle reader learns that the group's coordinator has moved only by being refused."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return reader.committed(wanted, TIMEOUT_SECONDS)
        except KafkaException as error:
            if error.args[0].code() not in COORDINATOR_MOVING or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _assigned_partitions(assignment: bytes | None) -> Iterator[tuple[str, int]]:
    """Reads the consumer protocol's assignment: a version, then topics with their partitions."""
    stream = io.BytesIO(assignment or b"")

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size), "big")

    number(2)
    for _ in range(number(4)):
        topic = stream.read(number(2)).decode()
        yield from ((topic, number(4)) for _ in range(number(4)))
