"""Ingress topics that no contract serves, such as one that a connector made for a new table."""

from collections.abc import Collection, Iterator, Sequence

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.ops.findings import at_cluster


def unserved_findings(
    contracts: Sequence[Contract], others: Collection[Contract], topics: Collection[str]
) -> Iterator[Finding]:
    """Looks among the topics that are named like a contract's ingress, up to the first dot.

    `others` are in force on the cluster, and may come from other repositories.
    """
    served = {topic for one in (*contracts, *others) for topic in one.spec.named_topics.values()}
    # A contract under `cdc` comes first, as only a connector writes to a topic unasked.
    for contract in sorted(contracts, key=lambda one: not one.spec.cdc):
        ingress, published = contract.spec.topics.ingress, contract.spec.topics.published
        before, within, after = ingress.partition(published)
        family, dot, _ = published.partition(".")
        if not within or not dot:
            continue
        for topic in sorted(set(topics) - served):
            if topic.startswith(f"{before}{family}.") and topic.endswith(after):
                served.add(topic)
                message = (
                    f"{topic} is named like an ingress topic, but no contract serves it, so its "
                    f"records reach no consumer. Draft one with `enforcer init --topic {topic}`."
                )
                severity: Severity = "error" if contract.spec.cdc else "warning"
                yield at_cluster("topic.unserved", severity, message)
