"""Sets aside a record that waits for something which will never come, such as its schema."""

import time
from contextlib import closing
from typing import NamedTuple

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.halts import Resume, resume_key
from enforcer.journal.names import Names
from enforcer.journal.table import write_rows
from enforcer.journal.waiting import way_past_halt
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.resume import POLL_SECONDS, halts_of, order_for


class Waiting(NamedTuple):
    """The record that a partition's relay is to judge next."""

    group: str
    topic: str
    partition: int
    committed: int
    offset: int
    resumed: bool = False  # past a halt on `key.waiting`, which a new order must not undo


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
    offset = place_of(record)[1]
    resumed = _is_resumed(cluster, contract, partition, offset)
    return Waiting(group, topic, partition, committed, offset, resumed)


def _is_resumed(cluster: Cluster, contract: Contract, partition: int, offset: int) -> bool:
    """Raises while the record halts on `key.waiting`, since no queue could take its letter."""
    halt = None if contract.spec.mode == "observe" else halts_of(cluster, contract).get(partition)
    if halt is None or (halt.halted.rule, halt.halted.offset) != (TOO_MANY_WAITING, offset):
        return False
    order = order_for(cluster, halt)
    if order is None or (order.skip and not order.also_resumes):
        raise EnforcerError(
            f"partition {partition} is halted by {TOO_MANY_WAITING}, and --skip can't set a record "
            f"aside without a place in its key's order. {way_past_halt(halt.halted.expected)}"
        )
    return True


def skip(cluster: Cluster, contract: Contract, waiting: Waiting, everything: bool) -> None:
    """A record that can be judged is judged as ever. The order only ends waiting."""
    names, partition = Names.of(cluster), waiting.partition
    end = cluster.watermarks(waiting.topic, committed=False)[partition][1] if everything else 0
    until = max(end, waiting.offset + 1)
    order = Resume(
        halt_offset=waiting.committed,
        until_offset=until,
        at=now_ms(),
        skip=True,
        also_resumes=waiting.resumed or None,
    )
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
