"""Topics of ours that could lose what the published topic would keep."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding
from enforcer.kafka.creation import MIN_IN_SYNC, USUAL_REPLICAS
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.findings import at_clause, at_cluster

RULE = "topic.replication"


class _Safety(NamedTuple):
    """Higher is safer in each. None was not readable, which another finding says."""

    replicas: int
    in_sync: int | None
    clean_elections: bool | None


def durability_findings(
    topics: TopicFacts, replicas: dict[str, int], contracts: Sequence[Contract]
) -> Iterator[Finding]:
    def safety(topic: str) -> _Safety:
        config = topics.configs.get(topic, {})
        least, unclean = config.get(MIN_IN_SYNC), config.get("unclean.leader.election.enable")
        in_sync = min(int(least), replicas[topic]) if least else None
        return _Safety(replicas[topic], in_sync, unclean == "false" if unclean else None)

    own = dict.fromkeys(plan.name for plan in topics.names.topics())
    models = []
    for contract in contracts:
        published = contract.spec.topics.published
        if published not in replicas:
            continue
        models.append((safety(published), published))
        named = contract.spec.named_topics
        own |= dict.fromkeys(plan.name for plan in topics.plans(contract)[len(named) :])
        for clause, topic in named.items():
            if topic in replicas and (why := _shortfall(topic, safety(topic), *models[-1])):
                yield at_clause(contract, clause, RULE, "error", why)
    for topic in filter(replicas.__contains__, own):
        # They serve every contract, so one topic with five replicas asks no more than is usual.
        whys = (_shortfall(topic, safety(topic), _usual(theirs), name) for theirs, name in models)
        if why := next(filter(None, whys), None):
            yield at_cluster(RULE, "error", why)


def _usual(safety: _Safety) -> _Safety:
    in_sync = safety.in_sync and min(safety.in_sync, USUAL_REPLICAS - 1)
    return safety._replace(replicas=min(safety.replicas, USUAL_REPLICAS), in_sync=in_sync)


def _shortfall(topic: str, ours: _Safety, theirs: _Safety, published: str) -> str | None:
    remedies = []
    if ours.replicas < theirs.replicas:
        remedies.append(
            f"raise its replicas from {ours.replicas} to {theirs.replicas} with "
            "kafka-reassign-partitions"
        )
    if ours.in_sync and theirs.in_sync and ours.in_sync < theirs.in_sync:
        remedies.append(f"set {MIN_IN_SYNC}={theirs.in_sync}")
    if ours.clean_elections is False and theirs.clean_elections:
        remedies.append("set unclean.leader.election.enable=false")
    if not remedies:
        return None
    return f"{topic} is less safe than {published}: {', then '.join(remedies)}."
