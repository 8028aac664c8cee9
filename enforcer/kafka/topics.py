"""Which topics a contract needs, how the missing ones are made, and what makes one unfit."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from enforcer.clock import milliseconds
from enforcer.contract.contract import Contract
from enforcer.contract.model import RAW_PII_RETENTION

DEFAULT_PARTITIONS = 1
DEFAULT_MESSAGE_BYTES = 1_048_588  # the broker's own default
DEAD_LETTER_ROOM_BYTES = 65_536  # for our headers, beyond the largest ingress record

# A dead-letter topic that we create without limits, and from which the monitor may therefore delete
# cleared letters. Topics have no labels, so an odd value of a setting that only compaction reads
# tells it from a topic that its owner wants to keep for ever. It is set as the topic is created,
# so no crash can separate the two.
TRIMMED_BY_MONITOR = {
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "delete.retention.ms": "86400023",
}

# A compacted topic from which records can be deleted. Kafka refuses that under `compact` alone.
# The three belong together: without the last two, the broker's limits would delete live rows.
PURGEABLE = {"cleanup.policy": "compact,delete", "retention.ms": "-1", "retention.bytes": "-1"}

_SEGMENT_MS = (3_600_000, 86_400_000)  # the shortest and the longest, where pii is in clear
_KEPT_ALIKE = (
    "cleanup.policy",
    "retention.ms",
    "delete.retention.ms",
    "max.compaction.lag.ms",
    "message.timestamp.type",
)
_LOST_TO_COMPACTION = {
    "ingress": "records can vanish before they are judged",
    "dead_letter": "only each key's last dead letter would last",
}


@dataclass(frozen=True)
class TopicPlan:
    name: str
    partitions: int = 1
    config: Mapping[str, str] = field(default_factory=dict)
    beside: tuple[str, ...] = ()  # it is made as safe as the first of these that exists
    replicas: int = -1  # the cluster's default, until `creation.replicated` decides


class TopicFault(NamedTuple):
    clause: str  # dotted; of several missing topics, the last
    rule: str
    message: str
    refuses: bool = True  # the relay will not start the contract


def message_limit(config: Mapping[str, str] | None) -> int:
    return int((config or {}).get("max.message.bytes", DEFAULT_MESSAGE_BYTES))


def is_compacted(config: Mapping[str, str] | None) -> bool:
    return "compact" in (config or {}).get("cleanup.policy", "")


def is_trimmed_by_monitor(config: Mapping[str, str] | None) -> bool:
    return TRIMMED_BY_MONITOR.items() <= (config or {}).items()


def retention_ms(config: Mapping[str, str] | None) -> int | None:
    """None where the topic has no time limit, or its settings are unknown."""
    kept = int((config or {}).get("retention.ms", -1))
    return kept if kept >= 0 else None


def retention_limits(config: Mapping[str, str]) -> list[str]:
    """The settings by which the topic drops old records, each as NAME=VALUE."""
    names = ("retention.ms", "retention.bytes")
    return [f"{name}={config[name]}" for name in names if int(config.get(name, -1)) >= 0]


def alter_command(bootstrap: str, topic: str, settings: Mapping[str, str]) -> str:
    """Kafka's own command that gives a topic these settings."""
    pairs = (f"{n}=[{v}]" if "," in v else f"{n}={v}" for n, v in settings.items())
    words = ["--bootstrap-server", bootstrap, "--alter", "--entity-type", "topics"]
    words += ["--entity-name", topic, "--add-config", ",".join(pairs)]
    return shlex.join(["kafka-configs.sh", *words])


def clear_pii(output: Contract, role: str) -> list[str]:
    """The paths of the personal values that the topic in that role holds unmasked."""
    clauses, marked = output.spec.value_clauses, output.spec.pii_paths
    if role != "published":
        return marked
    return [path for path in marked if not (clauses[path].mask or output.mask_of(path))]


def limit_ms(output: Contract, role: str) -> int | None:
    """How long the topic in that role is meant to keep a record, where the contract decides."""
    kept = getattr(output.spec.retention, role)
    if kept is None and role == "ingress" and output.has_pii:
        kept = RAW_PII_RETENTION
    return None if kept is None else milliseconds(kept)


def retention_settings(output: Contract, role: str) -> dict[str, str]:
    kept = limit_ms(output, role)
    if kept is not None:
        settings = {"retention.ms": str(kept)}
    else:
        settings = dict(TRIMMED_BY_MONITOR) if role == "dead_letter" else {}
    # A record lasts until the newest of its segment expires, by default up to a week longer.
    if settings and clear_pii(output, role):
        shortest, longest = _SEGMENT_MS
        settings["segment.ms"] = str(min(max(kept // 7, shortest), longest) if kept else longest)
    return settings


def contract_topics(
    contract: Contract,
    counts: Mapping[str, int],
    configs: Mapping[str, Mapping[str, str]] | None = None,
) -> list[TopicPlan]:
    """A plan for each of `named_topics`, in their order, given the topics that exist already."""
    topics = contract.spec.topics
    # Records keep their partition number, so the existing topics decide for the missing.
    partitions = (
        counts.get(topics.published)
        or counts.get(topics.ingress)
        or topics.partitions
        or DEFAULT_PARTITIONS
    )
    known = (configs or {}).get(topics.ingress) or (configs or {}).get(topics.published)
    limit = message_limit(known)
    plans = []
    beside = (topics.published, topics.ingress)
    for role in ("ingress", "published", "dead_letter"):
        room = DEAD_LETTER_ROOM_BYTES if role == "dead_letter" else 0
        config = {"cleanup.policy": "delete", "max.message.bytes": str(limit + room)}
        config |= retention_settings(contract, role)
        plans.append(TopicPlan(getattr(topics, role), partitions, config, beside))
    # A tombstone must delete a key from every view, and no view may outlast the published topic.
    model = (configs or {}).get(topics.published, {})
    like_published = {name: model[name] for name in _KEPT_ALIKE if name in model}
    for view in contract.views.values():
        config = {**plans[1].config, **like_published, **retention_settings(view, "published")}
        plans.append(TopicPlan(view.spec.topics.published, partitions, config, beside))
    return plans


def topic_faults(
    contract: Contract, counts: Mapping[str, int], configs: Mapping[str, Mapping[str, str]]
) -> Iterator[TopicFault]:
    """What would stop the relay or lose records. The relay, `doctor` and `publish` all ask here."""
    topics = contract.spec.topics
    named = contract.spec.named_topics
    if missing := [clause for clause, topic in named.items() if topic not in counts]:
        names = ", ".join(named[clause] for clause in missing)
        yield TopicFault(missing[-1], "topic.missing", missing_advice(names))
    for output in contract.outputs:
        yield from _partition_faults(topics.ingress, output.spec.topics.published, counts)
    for role, loss in _LOST_TO_COMPACTION.items():
        if is_compacted(configs.get(topic := getattr(topics, role))):
            message = f"{topic} is compacted, so {loss}. Set cleanup.policy=delete on it"
            yield TopicFault(f"topics.{role}", "topic.compacted", message)


def _partition_faults(ingress: str, output: str, counts: Mapping[str, int]) -> Iterator[TopicFault]:
    ours, theirs = counts.get(ingress), counts.get(output)
    if ours and theirs and ours != theirs:
        consequence = (
            "keys would move to other partitions, so the relay refuses the contract. "
            f"Raise {ingress} to {theirs} partitions"
            if ours < theirs
            else "records in the extra partitions wait, since each keeps its number. "
            f"Raise {output} to {ours} partitions"
        )
        message = f"{ingress} has {ours} partitions and {output} has {theirs}: {consequence}"
        yield TopicFault("topics.ingress", "topic.partitions", message, refuses=ours < theirs)


def missing_advice(topics: str) -> str:
    return (
        f"no such topic, or no right to see it: {topics}. Release the contract with "
        "`enforcer publish`, or start `enforcer run` with --create-topics"
    )
