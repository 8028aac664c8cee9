"""What must hold on the cluster before a contract is served."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import structlog

from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.journal.stream import stream_topics
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import UNANSWERED, KafkaTrouble
from enforcer.kafka.topics import TopicPlan, contract_topics, topic_faults

log = structlog.get_logger()


class Obstacle(NamedTuple):
    contract: str
    message: str
    missing_topic: bool = False


def prepare_topics(cluster: Cluster, contracts: Collection[Contract]) -> list[Obstacle]:
    """Creates our own topics, and the contracts' with --create-topics. Alters none."""
    names = Names.of(cluster)
    counts = cluster.partition_counts()
    configs = cluster.topic_configs(t for c in contracts for t in _topics(c) if t in counts)
    plans = {}
    for contract in contracts:
        theirs = contract_topics(contract, counts, configs)
        plans[contract.name] = theirs if cluster.settings.create_topics else []
        ingress = theirs[0]
        if ingress.name in counts or cluster.settings.create_topics:
            partitions = counts.get(ingress.name, ingress.partitions)
            plans[contract.name] += stream_topics(names, contract, partitions)
    created = cluster.create_topics(names.topics())
    refused = []
    try:
        created += cluster.create_topics(plan for theirs in plans.values() for plan in theirs)
    except KafkaTrouble:
        refused = list(_creation_obstacles(cluster, plans))
    if created:
        log.info("created topics", topics=created)
    for contract in contracts:
        if hidden := [t for t in _topics(contract) if t in counts and t not in configs]:
            log.warning(
                "cannot read topic settings, so only the broker's refusals will tell their limits",
                contract=contract.name,
                topics=hidden,
                remedy="grant DESCRIBE_CONFIGS on them",
            )
    counts = cluster.partition_counts()
    explained = {obstacle.contract for obstacle in refused}
    others = (contract for contract in contracts if contract.name not in explained)
    return [*refused, *(found for c in others for found in _obstacles(c, counts, configs))]


def _creation_obstacles(
    cluster: Cluster, plans: Mapping[str, list[TopicPlan]]
) -> Iterator[Obstacle]:
    """Finds whose topics cannot be made, so that they hold up no other contract."""
    for name, theirs in plans.items():
        try:
            cluster.create_topics(theirs)
        except KafkaTrouble as trouble:
            if trouble.code in UNANSWERED:
                raise
            yield Obstacle(name, str(trouble), missing_topic=True)


def _topics(contract: Contract) -> list[str]:
    return list(contract.spec.named_topics.values())


def _obstacles(
    contract: Contract, counts: Mapping[str, int], configs: Mapping[str, Mapping[str, str]]
) -> Iterator[Obstacle]:
    for fault in topic_faults(contract, counts, configs):
        if fault.refuses:
            yield Obstacle(contract.name, fault.message, fault.rule == "topic.missing")
