"""Looks through recent records for a masked value that another field publishes in clear."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.gate.findings import Finding
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.ops.audit import audit, audited_topic
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.findings import at_clause
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable

MAX_RECORDS = 1_000


def repeat_findings(
    cluster: Cluster, registry: Registry | None, topics: TopicFacts, contract: Contract
) -> Iterator[Finding]:
    if not contract.spec.masked_paths:
        return
    if (topic := audited_topic(cluster, contract)) not in topics.counts:
        return
    try:
        result = audit(cluster, registry, contract, topic=topic, limit=MAX_RECORDS)
    except KafkaTrouble:
        raise
    except (RegistryUnavailable, EnforcerError) as why:
        message = f"did not look for masked values in other fields: {why}"
        yield at_clause(contract, "fields", "doctor.unchecked", "warning", message)
        return
    for repeat in result.repeats:
        output = contract.views[repeat.view] if repeat.view else contract
        message = f"on {topic}, {repeat.spoken(result.records)}"
        yield at_clause(output, "fields", "mask.repeated", "error", message)
    if result.unsearched:
        message = (
            f"did not look for masked values in other fields of {result.unsearched:,} records "
            f"on {topic}, which are too large to decode."
        )
        yield at_clause(contract, "fields", "doctor.unchecked", "warning", message)
