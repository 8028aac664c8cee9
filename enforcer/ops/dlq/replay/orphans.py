"""Aborts the copies of a failed replay whose abort marker Kafka skipped.

The next replay has the same transactional id. Its commit would publish those copies, beside the
ones that it sends itself.
"""

from enforcer.journal.replays import ReplayMark, read_marks
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.orphans import NO_LEADER, abort_on, find_open
from enforcer.kafka.transactions import TransactionalProducer


def abort_unmarked_copies(
    cluster: Cluster, producer: TransactionalProducer, ingress: str, target: str
) -> None:
    """`target` is the topic that takes the copies of `ingress`'s dead letters."""
    hanging = find_open(cluster, [(target, number) for number in cluster.partitions(target)])
    if NO_LEADER in hanging.values():
        raise KafkaTrouble(f"a partition of {target} has no leader; try again when it has one")
    if not hanging:
        return
    target_id = cluster.topic_ids([target]).get(target)
    for mark in read_marks(cluster, ingress, "", settled=True):
        # A mark commits with its copies, so an abort must not reach a partition that has some open.
        if isinstance(mark, ReplayMark) and mark.ingress_id in (None, target_id):
            place = (mark.to or ingress, mark.partition)
            if place in hanging and mark.copies[-1].new_offset >= hanging[place]:
                del hanging[place]
    if hanging:
        abort_on(cluster, producer, hanging)
