"""Our membership of the consumer group, and the partitions that it has given us."""

import time
from collections.abc import Callable, Mapping

import structlog
from confluent_kafka import (
    Consumer,
    KafkaError,
    TopicPartition,
)

from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.kafka.cluster import Cluster
from enforcer.relay.fetcher import SMALL_FETCHES, Fetcher, Place
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.pipeline import Pipeline

log = structlog.get_logger()

RECHECK_SECONDS = 1.0
CHECK_SECONDS = 60.0

_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    "max.poll.interval.ms": 120_000,
    "fetch.wait.max.ms": 200,  # also how long a resumed partition may wait
    "queued.max.messages.kbytes": 1024,
    "topic.metadata.refresh.interval.ms": 10_000,  # finds added partitions
}


class Displaced(EnforcerError):
    """Another replica has joined under our instance id."""


class Group:
    def __init__(
        self, cluster: Cluster, name: str, tasks: Tasks, before_losing: Callable[[bool], None]
    ) -> None:
        """`before_losing` must end the open transaction; its argument says if it may commit."""
        self.name = name
        self.pipelines: Mapping[str, Pipeline] = {}
        self.partitions: dict[Place, Partition] = {}
        self.joined = False
        self.changed = False
        self._cluster = cluster
        self._tasks = tasks
        self._before_losing = before_losing
        self._held: set[Place] = set()
        self._check_at = float("inf")
        self._seemed_wrong = False
        self.consumer = cluster.consumer(
            name,
            defaults=_DEFAULTS,
            # A static member that restarts gets its partitions back at once.
            group_instance_id=cluster.settings.instance_id,
            partition_assignment_strategy="cooperative-sticky",
            **SMALL_FETCHES,
        )
        self.fetcher = Fetcher(cluster, self.consumer, self.complain)

    def serve(self, pipelines: Mapping[str, Pipeline]) -> None:
        """Takes the pipelines by their source topic. No transaction may be open."""
        resubscribe = pipelines.keys() != self.pipelines.keys()
        self.pipelines = pipelines
        self._match_partitions()
        if resubscribe:
            self._subscribe()

    def complain(self, error: KafkaError) -> None:
        fatal = error.fatal() or error.code() == KafkaError._FATAL
        # A fatal error tells its cause only in words.
        if error.code() == KafkaError.FENCED_INSTANCE_ID or (fatal and "fenced" in error.str()):
            raise Displaced(
                f"another replica runs as {self._cluster.settings.instance_id}, so this one "
                "stops. Give each replica its own --instance-id"
            )
        trouble = self._cluster.trouble("consume", error)
        if fatal:
            raise trouble
        log.warning("the consumer reports trouble", why=str(trouble))

    def tend(self, partition_counts: Mapping[str, int]) -> None:
        """Rejoins if the group has overlooked a change.

        A static member that restarts gets its old partitions whatever it subscribes to now.
        """
        if time.monotonic() < self._check_at or not partition_counts:
            return
        self._check_at = time.monotonic() + CHECK_SECONDS
        wanted = {(t, p) for t in self.pipelines for p in range(partition_counts.get(t, 0))}
        if any(topic not in self.pipelines for topic, _ in self._held):
            self._checked(True)
        elif not wanted <= self._held:
            self._tasks.start("group", lambda: self._overlooked(wanted), self._checked)

    def close(self) -> None:
        self.fetcher.close()
        self._held.clear()
        self._match_partitions()

    def _overlooked(self, wanted: set[Place]) -> bool:
        existing = self._cluster.partition_counts()  # nobody is given a topic that was deleted
        wanted = {(topic, number) for topic, number in wanted if number < existing.get(topic, 0)}
        given = self._cluster.assigned(self.name)
        return given is not None and not wanted <= given

    def _checked(self, wrong: bool | EnforcerError) -> None:
        # It must seem wrong twice, since partitions belong to nobody while they change hands.
        if wrong is True and self._seemed_wrong:
            log.info("rejoining, so that the group sees our topics")
            self.consumer.unsubscribe()
            self._subscribe()
        elif wrong is not False:
            self._check_at = time.monotonic() + RECHECK_SECONDS
        self._seemed_wrong = wrong is True and not self._seemed_wrong

    def _subscribe(self) -> None:
        if self.pipelines:
            topics = list(self.pipelines)
            self.consumer.subscribe(topics, self._assigned, self._revoked, self._lost)
        else:
            self.consumer.unsubscribe()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Any absolute offset will do: a partition starts paused, and seeks once it knows its own.
        # Left to the client, the look-up could land after that seek and undo it.
        given = [TopicPartition(at.topic, at.partition, 0) for at in partitions]
        consumer.incremental_assign(given)
        consumer.pause(given)
        places = {(at.topic, at.partition) for at in partitions}
        self._held |= places
        self._match_partitions()
        self.joined = True
        self._check_at, self._seemed_wrong = time.monotonic(), False
        if partitions:
            log.info("assigned", group=self.name, partitions=len(self._held))

    def _revoked(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._give_up(partitions, may_commit=True)

    def _lost(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        log.warning("lost our partitions", group=self.name, partitions=len(partitions))
        self.joined = False
        self._give_up(partitions, may_commit=False)

    def _give_up(self, partitions: list[TopicPartition], may_commit: bool) -> None:
        self._before_losing(may_commit)
        places = {(at.topic, at.partition) for at in partitions}
        self._held -= places
        self._match_partitions()

    def _match_partitions(self) -> None:
        old, partitions = dict(self.partitions), {}
        for place in sorted(self._held):
            if (pipeline := self.pipelines.get(place[0])) is None:
                continue
            partition = old.pop(place, None) or Partition(pipeline, place[1])
            if partition.pipeline is not pipeline:
                self.fetcher.pause(place)
                partition = partition.successor(pipeline)
            partitions[place] = partition
        for place, partition in old.items():
            self.fetcher.release(place)
            partition.close()
        # Replaced whole, because the HTTP thread reads it.
        self.partitions, self.changed = partitions, True
