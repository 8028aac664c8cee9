"""A parent whose published topic loses rows that its children may still name."""

from collections.abc import Iterator, Sequence

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.kafka.topics import alter_command, retention_limits
from enforcer.ops.cluster.topics import TopicFacts


def reference_findings(
    topics: TopicFacts, contracts: Sequence[Contract], bootstrap: str
) -> Iterator[Finding]:
    by_name = {contract.name: contract for contract in contracts}
    for child in contracts:
        for path, clause in child.spec.fields.items():
            parent = by_name.get(clause.referenced[0]) if clause.referenced else None
            if parent is not None and (message := _loss(topics, parent, path, bootstrap)):
                # A table's row lives on without a record, while an event's children may soon end.
                severity: Severity = "error" if parent.spec.cdc else "warning"
                line = child.line_of("fields", path, "references")
                rule, clause_name = "reference.retention", f"fields.{path}.references"
                yield Finding(rule, severity, str(child.file), line, clause_name, message)


def _loss(topics: TopicFacts, parent: Contract, path: str, bootstrap: str) -> str | None:
    topic = parent.spec.topics.published
    config = topics.configs.get(topic, {})
    limits = retention_limits(config)
    if not limits or "delete" not in config.get("cleanup.policy", ""):
        return None
    command = alter_command(bootstrap, topic, {"retention.ms": "-1", "retention.bytes": "-1"})
    message = (
        f"{topic} has {' and '.join(limits)}. Once it has dropped a record, a relay that restarts "
        f"dead-letters the valid records whose {path} names it. Keep them all with `{command}`."
    )
    if parent.spec.retention.published is not None:
        message += f" Take the published topic's limit out of `retention` in {parent.name} too."
    if parent.spec.cdc:
        message += " If rows are gone already, have Debezium snapshot that table again."
    return message
