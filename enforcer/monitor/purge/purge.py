"""One round over our own topics: search what is new, and delete up to the last value found.

Kafka can only delete the start of a log. Events go once the ledger has counted them. A table's
rows are first written again, and the next round deletes the originals, so that whoever was
reading them has finished.
"""

import time
from contextlib import closing
from threading import Event
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaError

from enforcer.journal.ledger import PurgeProgress, Searched
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.creation import REFUSALS
from enforcer.kafka.failures import DENIED, KafkaTrouble
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.topics import PURGEABLE, alter_command
from enforcer.monitor.breaches.scrubbing import pii_marks
from enforcer.monitor.purge.moving import move_rows
from enforcer.monitor.purge.traces import Contracts, OwnTopic, quoting_topics

log = structlog.get_logger()

SEARCH_SECONDS = 2.0  # for one topic in one round; a week of events takes several rounds
PATIENCE_ROUNDS = 10  # after so many failures in a row, a passing trouble is an obstacle


class Counted(NamedTuple):
    """The events that a stored checkpoint has counted."""

    topic_id: str | None = None
    offset: int = 0


class Purge:
    """Use it from one thread at a time."""

    def __init__(self, cluster: Cluster, stop: Event) -> None:
        self._cluster, self._stop = cluster, stop
        self._failures: dict[str, int] = {}

    def round(self, was: PurgeProgress, contracts: Contracts, counted: Counted) -> PurgeProgress:
        marks = pii_marks(contracts)
        if not marks:
            return PurgeProgress()
        topics = quoting_topics(Names.of(self._cluster))
        existing = self._cluster.partition_counts()
        ids = self._cluster.topic_ids(topic.name for topic in topics)
        reached = {}
        for topic in (topic for topic in topics if topic.name in existing):
            searched = was.topics.get(topic.name)
            if searched is None or searched.topic_id != ids.get(topic.name):
                searched = Searched(topic_id=ids.get(topic.name))
            elif not marks <= set(was.marks):
                searched = searched.model_copy(update={"offset": 0})
            reached[topic.name] = self._advance(topic, searched, contracts, counted)
        return PurgeProgress(marks=tuple(sorted(marks)), topics=reached)

    def _advance(
        self, topic: OwnTopic, searched: Searched, contracts: Contracts, counted: Counted
    ) -> Searched:
        obstacle = ""
        try:
            searched, finished = self._search(topic, searched, contracts)
            if searched.last_found is not None:
                before = searched.last_found + 1
                obstacle = self._obstacle(topic.name)
                if not obstacle and finished and self._may_go(topic, searched, contracts, counted):
                    self._cluster.delete_records(topic.name, {0: before})
                    log.info("deleted old values of pii", topic=topic.name, before_offset=before)
                    searched = searched.model_copy(update={"last_found": None})
            self._failures[topic.name] = 0
        except KafkaTrouble as trouble:
            failures = self._failures[topic.name] = self._failures.get(topic.name, 0) + 1
            lasting = trouble.code in DENIED or failures >= PATIENCE_ROUNDS
            obstacle = f"{topic.name} may keep them: {trouble}." if lasting else searched.obstacle
        if obstacle and obstacle != searched.obstacle:
            log.error("cannot delete old values of pii", topic=topic.name, why=obstacle)
        return searched.model_copy(update={"obstacle": obstacle})

    def _search(
        self, topic: OwnTopic, searched: Searched, contracts: Contracts
    ) -> tuple[Searched, bool]:
        """Also returns whether it came to the end."""
        first, end = self._cluster.watermarks(topic.name, committed=False)[0]
        start, found = searched.offset, searched.last_found
        if start > end:  # it was replaced, on a broker that gives topics no id
            start, found = 0, None
        if found is not None and found < first:
            found = None
        offset, deadline = end, None
        span = read_topic(
            self._cluster, topic.name, start={0: start}, end={0: end}, uncommitted=True
        )
        with closing(span):
            for message in span:
                at, value = place_of(message)[1], message.value()
                deadline = deadline or time.monotonic() + SEARCH_SECONDS
                if time.monotonic() > deadline or self._stop.is_set():
                    offset = at
                    break
                if topic.cleaned(message.key(), value, contracts) != value:
                    found = max(at, found or 0)
        return searched.model_copy(update={"offset": offset, "last_found": found}), offset == end

    def _may_go(
        self, topic: OwnTopic, searched: Searched, contracts: Contracts, counted: Counted
    ) -> bool:
        before = (searched.last_found or 0) + 1
        if topic.kinds is None:
            return counted.topic_id == searched.topic_id and counted.offset >= before
        return move_rows(self._cluster, topic, before, contracts, self._stop)

    def _obstacle(self, topic: str) -> str:
        """Asks to delete nothing, so that no row is written again in vain."""
        try:
            self._cluster.delete_records(topic, {0: 0})
        except KafkaTrouble as trouble:
            if trouble.code in DENIED:
                return f"{topic} keeps them: grant the monitor DELETE on it."
            if trouble.code != KafkaError.POLICY_VIOLATION:
                raise
            return self._allow_deletion(topic)
        return ""

    def _allow_deletion(self, topic: str) -> str:
        """An earlier release made the topic with `cleanup.policy=compact`."""
        try:
            self._cluster.alter_topic(topic, PURGEABLE)
        except KafkaTrouble as trouble:
            if trouble.code in REFUSALS:
                return f"{topic} keeps them, as the cluster refuses cleanup.policy=compact,delete."
            if trouble.code not in DENIED:
                raise
            command = alter_command(self._cluster.settings.bootstrap, topic, PURGEABLE)
            return f"{topic} keeps them: grant the monitor ALTER_CONFIGS on it, or run `{command}`."
        log.info(
            "changed a topic's settings, to delete old values of pii", topic=topic, to=PURGEABLE
        )
        return ""
