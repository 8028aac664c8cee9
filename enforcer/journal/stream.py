"""The topics of stream rules: a changelog for each ingress topic, and the salt of their hashes.

`rules.stream.memory` describes the changelog's records.
"""

import secrets
from contextlib import closing
from hashlib import sha256

from enforcer.contract.contract import Contract
from enforcer.journal.entry import Entry
from enforcer.journal.layouts import layouts_topic
from enforcer.journal.names import COMPACTED, Names
from enforcer.journal.table import write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.reading import read_topic
from enforcer.kafka.topics import TopicPlan

MAX_TOPIC_CHARS = 249
HOUR_MS = str(3_600_000)


class Salt(Entry):
    salt: str


def changelog_topic(names: Names, contract: Contract) -> str:
    """Named after ingress, like progress, so that renaming a contract keeps its state."""
    name = names.own("state", contract.spec.topics.ingress)
    if len(name) > MAX_TOPIC_CHARS:
        return f"{name[: MAX_TOPIC_CHARS - 17]}-{sha256(name.encode()).hexdigest()[:16]}"
    return name


def salt_topic(names: Names) -> str:
    return names.own("salt")


def stream_topics(names: Names, contract: Contract, partitions: int) -> list[TopicPlan]:
    if not contract.spec.has_changelog:
        return [layouts_topic(names)] * contract.spec.keeps_state_by_key
    beside = (contract.spec.topics.published, contract.spec.topics.ingress)
    # A rebuild reads all that compaction has not yet removed, tombstones included.
    brisk = {**COMPACTED, "segment.ms": HOUR_MS, "delete.retention.ms": HOUR_MS}
    return [
        TopicPlan(changelog_topic(names, contract), partitions, brisk, beside),
        TopicPlan(salt_topic(names), 1, COMPACTED),
        layouts_topic(names),
    ]


def shared_salt(cluster: Cluster) -> bytes:
    """The topic's first salt. Replicas that race to write one all go on to read the same."""
    topic = salt_topic(Names.of(cluster))
    if (salt := _first_salt(cluster, topic)) is not None:
        return salt
    # Each has a key of its own, or compaction would remove the first.
    write_rows(cluster, [(topic, secrets.token_hex(8), Salt(salt=secrets.token_hex(32)))], "salt")
    if (salt := _first_salt(cluster, topic)) is None:
        raise KafkaTrouble(f"cannot write to {topic}; check the brokers and the topic's ACLs")
    return salt


def _first_salt(cluster: Cluster, topic: str) -> bytes | None:
    # A rival's write may be earlier than ours and still open.
    with closing(read_topic(cluster, topic, start={0: 0}, settled=True)) as messages:
        return next((entry.salt.encode() for entry in map(Salt.read, messages) if entry), None)
