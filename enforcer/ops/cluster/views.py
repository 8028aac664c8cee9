"""What `publish` and `doctor` both say of a view's topic."""

from collections.abc import Iterator, Mapping

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding
from enforcer.kafka.topics import is_compacted
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.findings import at_clause
from enforcer.text.phrases import listing

PARTITIONS_SHOWN = 8


def written_views(contract: Contract | None) -> dict[str, Contract]:
    """By topic, the views that relays write. An observer writes none."""
    if contract is None or contract.spec.mode == "observe":
        return {}
    return {view.spec.topics.published: view for view in contract.views.values()}


def offsets_phrase(offsets: Mapping[int, int]) -> str:
    said = [f"partition {p} offset {offset}" for p, offset in sorted(offsets.items())]
    return listing(said, PARTITIONS_SHOWN)


def cleanup_findings(topics: TopicFacts, output: Contract) -> Iterator[Finding]:
    """A view holds the published topic's records only if both are compacted, or neither is."""
    topic = output.spec.topics.published
    published = (output.viewed or output).spec.topics.published
    config = topics.configs.get(topic)
    if config is None or (published in topics.counts and published not in topics.configs):
        return  # `doctor` says which topics are missing, and whose settings it could not read
    policy = topics.configs.get(published, {}).get("cleanup.policy", "delete")
    if is_compacted(config) != ("compact" in policy):
        fault = (
            f"is compacted and {published} is not, so it drops records, and one without a key "
            "is published nowhere"
            if is_compacted(config)
            else f"is not compacted and {published} is, so its keys expire, and a tombstone "
            "removes nothing from it"
        )
        message = f"{topic} {fault}. Set cleanup.policy={policy} on it."
        yield at_clause(output, "topics.published", "view.cleanup", "error", message)
