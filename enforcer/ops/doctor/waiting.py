"""Whether the dead-letter topic keeps the records that wait there under `key.order: strict`."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.journal.events import WaitingKeys
from enforcer.journal.waiting import waiting_phrase
from enforcer.kafka.topics import retention_limits, retention_ms
from enforcer.monitor.breaches.conditions import RETENTION_WARNING_SHARE
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.findings import at_clause
from enforcer.text.times import when


def waiting_findings(
    topics: TopicFacts, contract: Contract, waiting: WaitingKeys | None, now: int
) -> Iterator[Finding]:
    topic = contract.spec.topics.dead_letter
    limits = retention_limits(topics.configs.get(topic, {}))
    if not limits or not (waiting or contract.spec.key.order == "strict"):
        return
    message = (
        f"{topic} has {' and '.join(limits)}, so it can delete good records while they are held "
        "behind a dead letter of their key. "
    )
    severity: Severity = "warning"
    if waiting:
        message += f"At present {waiting_phrase(waiting, now)}. "
        if (kept := retention_ms(topics.configs[topic])) is not None:
            message += f"Their records may be deleted from {when(waiting.since + kept)}. "
            if now - waiting.since >= kept * RETENTION_WARNING_SHARE:
                severity = "error"
    message += "Replay waiting keys before then, or lift the limit."
    yield at_clause(contract, "topics.dead_letter", "topic.waiting", severity, message)
