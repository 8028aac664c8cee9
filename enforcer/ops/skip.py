"""Sets aside a record that waits for something which will never come, such as its schema."""

import time
from contextlib import closing
from typing import NamedTuple

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.halts import Resume, resume_key
from enforcer.journal.names import Names
from enforcer.journal.table import write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.resume import POLL_SECONDS


class Waiting(NamedTuple):
    """The record that a partition's relay is to judge next."""

    group: str
    topic: str
    partition: int
    committed: int
    offset: int


def next_record(cluster: Cluster, contract: Contract, partition: int) -> Waiting | None:
    names, topics = Names.of(cluster), contract.spec.topics
    group, topic = names.relay_group, topics.ingress
    if contract.spec.mode == "observe":
        group, topic = names.observer_group, topics.published
    if partition not in cluster.partitions(topic):
        raise EnforcerError(f"{topic} has no partition {partition}")
    committed = cluster.committed(group, topic, [partition]).get(partition)
    if committed is None:
        raise EnforcerError(
            f"no relay has begun partition {partition} of {topic}; check --namespace"
        )
    with closing(read_topic(cluster, topic, start={partition: committed})) as records:
        record = next(records, None)
    if record is None:
        return None
    return Waiting(group, topic, partition, committed, place_of(record)[1])


def skip(cluster: Cluster, contract: Contract, waiting: Waiting, everything: bool) -> None:
    """A record that can be judged is judged as ever. The order only ends waiting."""
    names, partition = Names.of(cluster), waiting.partition
    end = cluster.watermarks(waiting.topic, committed=False)[partition][1] if everything else 0
    until = max(end, waiting.offset + 1)
    order = Resume(halt_offset=waiting.committed, until_offset=until, at=now_ms(), skip=True)
    record = AuditRecord(
        kind="resume",
        contract=contract.name,
        summary=f"partition {partition}: records from offset {waiting.offset} to {until - 1} "
        "are quarantined unjudged if they would wait",
        details={"partition": partition, "from": waiting.offset, "until": until, "skip": True},
    )
    rows = [(names.halts, resume_key(waiting.topic, partition), order), record.row(names)]
    write_rows(cluster, rows, "resume")


def await_passing(cluster: Cluster, waiting: Waiting, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        committed = cluster.committed(waiting.group, waiting.topic, [waiting.partition])
        if committed.get(waiting.partition, 0) > waiting.offset:
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
