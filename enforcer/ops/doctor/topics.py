"""Topics that are missing, and those that hold enforcer's own state."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.contract.keying import why_duplicates_scatter
from enforcer.gate.findings import Finding, Severity
from enforcer.kafka.topics import (
    PURGEABLE,
    TRIMMED_BY_MONITOR,
    TopicPlan,
    is_compacted,
    missing_advice,
    retention_limits,
)
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.findings import at_clause, at_cluster


def topic_findings(topics: TopicFacts, contract: Contract) -> Iterator[Finding]:
    plans = topics.plans(contract)
    state = plans[len(contract.spec.named_topics) :]
    clauses = [*contract.spec.named_topics, *["stream"] * len(state)]
    for clause, plan in zip(clauses, plans, strict=True):
        if plan.name not in topics.counts:
            needed = contract.spec.mode != "observe" or clause == "topics.published"
            severity: Severity = "error" if needed else "notice"
            message = f"{missing_advice(plan.name)}."
            yield at_clause(contract, clause, "topic.missing", severity, message)
        elif plan.name not in topics.configs:
            message = f"did not check the settings of {plan.name}: grant DESCRIBE_CONFIGS on it."
            yield at_clause(contract, clause, "doctor.unchecked", "warning", message)
    for plan in state:
        if topics.counts.get(plan.name, plan.partitions) < plan.partitions:
            message = (
                f"{plan.name} has fewer partitions than ingress, so some have nowhere to keep "
                f"their state. Raise it to {plan.partitions} partitions."
            )
            yield at_clause(contract, "stream", "topic.partitions", "error", message)
        yield from _state_is_kept(topics, plan)
    if state and state[0].partitions > 1 and (advice := why_duplicates_scatter(contract)):
        yield at_clause(contract, "stream.unique", "topic.keying", "warning", f"{advice}.")
    yield from topics.faults(contract)
    yield from _letters_are_kept(topics, contract)


def _letters_are_kept(topics: TopicFacts, contract: Contract) -> Iterator[Finding]:
    topic = contract.spec.topics.dead_letter
    limits = retention_limits(topics.configs.get(topic, {}))
    if limits and contract.spec.retention.dead_letter is None:
        settings = ",".join(map("=".join, TRIMMED_BY_MONITOR.items()))
        message = (
            f"{topic} has {' and '.join(limits)}, so pending dead letters can expire. Set "
            f"{settings} on it to keep them and let the monitor delete the cleared ones, or state "
            "the limit in retention.dead_letter."
        )
        yield at_clause(contract, "topics.dead_letter", "topic.expiry", "notice", message)


def mask_findings(topics: TopicFacts, contract: Contract) -> Iterator[Finding]:
    published = contract.spec.topics.published
    masked = contract.spec.own_masked_paths
    if masked and published in topics.counts:
        until = "retention or kafka-delete-records removes them"
        if is_compacted(topics.configs.get(published)):
            until = "their keys are written again, which for some is never"
        message = (
            f"a mask only rewrites what the relay forwards. Records on {published} from before the "
            f"mask on {', '.join(masked)} stay in clear until {until}. Ingress and dead letters "
            "are never masked."
        )
        section = "fields" if contract.masks else "headers"
        yield at_clause(contract, section, "mask.earlier", "notice", message)


def own_topic_findings(topics: TopicFacts) -> Iterator[Finding]:
    plans = topics.names.topics()
    if missing := [plan.name for plan in plans if plan.name not in topics.counts]:
        message = (
            f"enforcer's own topics are missing: {', '.join(missing)}. "
            "Check --namespace, or run `enforcer publish`."
        )
        yield at_cluster("topic.missing", "error", message)
    for plan in plans:
        if topics.counts.get(plan.name, plan.partitions) != plan.partitions:
            message = (
                f"{plan.name} has {topics.counts[plan.name]} partitions, and enforcer "
                "uses only the first. Add no more."
            )
            yield at_cluster("topic.partitions", "warning", message)
        yield from _state_is_kept(topics, plan)


def _state_is_kept(topics: TopicFacts, plan: TopicPlan) -> Iterator[Finding]:
    config = topics.configs.get(plan.name)
    policy = plan.config.get("cleanup.policy", "delete")
    if config and PURGEABLE.items() <= plan.config.items():
        if config["cleanup.policy"] == "compact":
            return  # as earlier releases made it; the monitor changes that when it has to
        if is_compacted(config) and (limits := retention_limits(config)):
            message = (
                f"{plan.name} has {' and '.join(limits)}, so enforcer's state expires. "
                "Set retention.ms=-1,retention.bytes=-1 on it."
            )
            yield at_cluster("topic.retention", "error", message)
    if config and set(config["cleanup.policy"].split(",")) != set(policy.split(",")):
        policy = "compact" if is_compacted(plan.config) else policy  # safe under any retention
        message = (
            f"{plan.name} has cleanup.policy={config['cleanup.policy']}, so enforcer's state "
            f"may be lost or never cleared. Set cleanup.policy={policy} on it."
        )
        yield at_cluster("topic.compacted", "error", message)
