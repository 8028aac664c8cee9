"""Orders halted partitions to go on. The order travels through Kafka to whoever holds them."""

import time
from collections.abc import Collection

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.halts import Halt, Resume, halt_key, resume_key
from enforcer.journal.names import Names
from enforcer.journal.table import Row, read_table, write_rows
from enforcer.kafka.cluster import Cluster

POLL_SECONDS = 0.3


def halts_of(cluster: Cluster, contract: Contract) -> dict[int, Halt]:
    ingress = contract.spec.topics.ingress
    topic = Names.of(cluster).halts
    rows = read_table(cluster, topic, {"halt/": Halt})
    if not rows and topic not in cluster.partition_counts():
        raise EnforcerError(
            f"cannot tell whether {contract.name} is halted: {topic} does not exist. Check "
            "--namespace. A running relay creates it again and stores its halts within a minute"
        )
    keys = {partition: halt_key(ingress, partition) for partition in cluster.partitions(ingress)}
    return {partition: Halt.decode(rows[key]) for partition, key in keys.items() if key in rows}


def order_for(cluster: Cluster, halt: Halt) -> Resume | None:
    """The order that stands for the halted record."""
    key = resume_key(halt.topic, halt.partition)
    stored = read_table(cluster, Names.of(cluster).halts, {"resume/": Resume}).get(key)
    order = None if stored is None else Resume.decode(stored)
    return order if order and order.halt_offset <= halt.halted.offset < order.until_offset else None


def resume(cluster: Cluster, contract: Contract, halts: Collection[Halt], everything: bool) -> None:
    """Quarantines each halt's record, or with `everything` all violations up to the present end."""
    names = Names.of(cluster)
    ends = cluster.watermarks(contract.spec.topics.ingress, committed=False)
    rows: list[Row] = []
    for halt in halts:
        offset = halt.halted.offset
        until = max(ends[halt.partition][1] if everything else 0, offset + 1)
        order = Resume(halt_offset=offset, until_offset=until, at=now_ms())
        effect = f"violations from offset {offset} to {until - 1} are quarantined"
        if halt.halted.rule == TOO_MANY_WAITING:
            effect = f"records from offset {offset} on may be held whatever their key"
            # Setting the record aside is what needed the room. Without that it would wait again.
            if (earlier := order_for(cluster, halt)) and earlier.skip:
                order = order.model_copy(update={"skip": True, "also_resumes": True})
        record = AuditRecord(
            kind="resume",
            contract=contract.name,
            summary=f"partition {halt.partition}, halted by {halt.halted.rule}: {effect}",
            details={"partition": halt.partition, "from": offset, "until": until},
        )
        rows += [(names.halts, resume_key(halt.topic, halt.partition), order), record.row(names)]
    write_rows(cluster, rows, "resume")


def await_resumption(
    cluster: Cluster, contract: Contract, halts: Collection[Halt], seconds: float
) -> dict[int, Halt]:
    """The halts that stand once a relay has obeyed, or when the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        standing = halts_of(cluster, contract)
        if time.monotonic() >= deadline or all(standing.get(h.partition) != h for h in halts):
            return standing
        time.sleep(POLL_SECONDS)
