"""librdkafka's in-memory cluster, for the demo. It only pretends to have transactions."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from confluent_kafka import Producer

from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.topics import TopicPlan
from enforcer.settings import Settings

DEMO_NAMESPACE = "enforcer-demo-"  # how each one starts


def reach(settings: Settings) -> Cluster:
    """For the commands that the demo's console prints, which run in another process."""
    cluster = Cluster(settings)
    if settings.namespace.startswith(DEMO_NAMESPACE):
        with cluster.doing("list topics"):
            cluster_id = cluster.admin.list_topics(timeout=TIMEOUT_SECONDS).cluster_id
        if (cluster_id or "").startswith("mockCluster"):
            return EmbeddedCluster(settings, running=True)
    return cluster


class EmbeddedCluster(Cluster):
    """It answers no admin call about topics, but makes any topic that a producer asks for."""

    def __init__(self, settings: Settings, *, running: bool = False) -> None:
        """`running` joins the one at `settings.bootstrap`, and starts none."""
        where: dict[str, str | int] = (
            {"bootstrap.servers": settings.bootstrap} if running else {"test.mock.num.brokers": 1}
        )
        self._host = Producer(where | {"log_level": 0})
        self._planned: dict[str, Mapping[str, str]] = {}
        [broker] = self._host.list_topics(timeout=TIMEOUT_SECONDS).brokers.values()
        super().__init__(replace(settings, bootstrap=f"{broker.host}:{broker.port}", kafka={}))

    def topic_ids(self, topics: Iterable[str], timeout: float = TIMEOUT_SECONDS) -> dict[str, str]:
        return {}

    def topic_configs(
        self, topics: Iterable[str], *, overrides_only: bool = False
    ) -> dict[str, dict[str, str]]:
        return {
            topic: {"cleanup.policy": "delete", **self._planned.get(topic, {})} for topic in topics
        }

    def offsets_at(self, topic: str, time_ms: int) -> dict[int, int]:
        """It has no index by time, but keeps only a few megabytes of each partition."""
        found = {partition: end for partition, (_, end) in self.watermarks(topic).items()}
        for message in read_topic(self, topic):
            if message.timestamp()[1] >= time_ms:
                partition, offset = place_of(message)
                found[partition] = min(found[partition], offset)
        return found

    def create_topics(self, plans: Iterable[TopicPlan]) -> list[str]:
        configs = {plan.name: plan.config for plan in plans}
        self._planned |= configs
        missing = sorted(configs.keys() - self.partition_counts().keys())
        for name in missing:
            self._host.list_topics(name, timeout=TIMEOUT_SECONDS)
        return missing
