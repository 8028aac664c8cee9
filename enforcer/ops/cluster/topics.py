"""A cluster's topics, held against a contract."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from enforcer.clock import milliseconds
from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding
from enforcer.journal.names import Names
from enforcer.journal.stream import stream_topics
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import (
    DEAD_LETTER_ROOM_BYTES,
    TopicPlan,
    clear_pii,
    contract_topics,
    message_limit,
    topic_faults,
)
from enforcer.ops.findings import at_clause


def topic_roles(contract: Contract) -> list[tuple[Contract, str]]:
    """Each of its topics, as the contract or view that has it and its key in `topics`."""
    outputs = [(output, "published") for output in contract.outputs]
    return [(contract, "ingress"), *outputs, (contract, "dead_letter")]


@dataclass(frozen=True)
class TopicFacts:
    names: Names
    counts: dict[str, int]
    configs: dict[str, dict[str, str]]  # of those that we may describe

    @classmethod
    def read(cls, cluster: Cluster, contracts: Iterable[Contract]) -> "TopicFacts":
        names, counts = Names.of(cluster), cluster.partition_counts()
        bare = cls(names, counts, {})
        plans = [
            *names.topics(),
            *(plan for contract in contracts for plan in bare.plans(contract)),
        ]
        return cls(names, counts, cluster.topic_configs(p.name for p in plans if p.name in counts))

    def plans(self, contract: Contract) -> list[TopicPlan]:
        """One for each of `named_topics`, then the stream rules' state."""
        plans = contract_topics(contract, self.counts, self.configs)
        partitions = self.counts.get(contract.spec.topics.ingress, plans[0].partitions)
        return [*plans, *stream_topics(self.names, contract, partitions)]

    def faults(self, contract: Contract) -> Iterator[Finding]:
        """What is wrong with the topics that exist. We never alter one."""
        for clause, rule, message, _ in topic_faults(contract, self.counts, self.configs):
            if rule != "topic.missing":
                yield at_clause(contract, clause, rule, "error", f"{message}.")
        yield from self._partitions(contract)
        yield from self._sizes(contract)
        yield from self._retention(contract)

    def _partitions(self, contract: Contract) -> Iterator[Finding]:
        topics = contract.spec.topics
        published = self.counts.get(topics.published)
        if topics.partitions and published and published != topics.partitions:
            message = (
                f"{topics.published} has {published} partitions, not {topics.partitions}. "
                "The clause only shapes new topics: correct it or remove it."
            )
            yield at_clause(contract, "topics.partitions", "topic.partitions", "warning", message)

    def _sizes(self, contract: Contract) -> Iterator[Finding]:
        topics = contract.spec.topics
        if topics.ingress not in self.configs:
            return
        taken = message_limit(self.configs[topics.ingress])
        for clause, topic in contract.spec.named_topics.items():
            needed, fate = taken, "are dead-lettered"
            if topic == topics.dead_letter:
                needed, fate = taken + DEAD_LETTER_ROOM_BYTES, "are dead-lettered in parts"
            if topic in self.configs and (limit := message_limit(self.configs[topic])) < needed:
                message = (
                    f"{topic} takes {limit:,} bytes and {topics.ingress} takes {taken:,}, so the "
                    f"largest records {fate}. Set max.message.bytes={needed} on {topic}."
                )
                yield at_clause(contract, clause, "topic.size", "warning", message)

    def _retention(self, contract: Contract) -> Iterator[Finding]:
        for output, role in topic_roles(contract):
            if (span := getattr(output.spec.retention, role)) is None:
                continue
            promised = milliseconds(span)
            topic = getattr(output.spec.topics, role)
            config = self.configs.get(topic, {})
            if "delete" not in config.get("cleanup.policy", ""):
                continue  # not described, or kept by key and not by time
            kept = int(config["retention.ms"])
            shorter = 0 <= kept < promised
            # Where pii is kept for longer, `doctor` first looks at what a shorter time would lose.
            if shorter or (kept != promised and not clear_pii(output, role)):
                message = (
                    f"{topic} keeps records for {'less' if shorter else 'more'} time than "
                    f"the contract says (retention.ms={kept}). Set retention.ms={promised} on it."
                )
                yield at_clause(
                    output,
                    "retention",
                    "topic.retention",
                    "error" if shorter else "warning",
                    message,
                )
            if int(cap := config.get("retention.bytes", "-1")) >= 0:
                message = (
                    f"{topic} also drops records past {int(cap):,} bytes a partition. "
                    "Set retention.bytes=-1 on it, or make sure that the size is never reached."
                )
                yield at_clause(output, "retention", "topic.retention", "warning", message)
