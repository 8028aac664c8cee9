"""The keys that wait behind dead letters, as the relays have committed them."""

from collections.abc import Collection
from contextlib import closing

from confluent_kafka import KafkaError

from enforcer.contract.contract import Contract
from enforcer.journal.events import Waiting
from enforcer.journal.queues import QueueLog, Queues
from enforcer.journal.waiting import waiting_in
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble


def read_queues(cluster: Cluster, contracts: Collection[Contract]) -> dict[str, Queues]:
    """By the contract's name. None waits where the topic is missing, but a denial is raised."""
    with closing(QueueLog(cluster)) as log:
        try:
            log.catch_up()
        except KafkaTrouble as trouble:
            if trouble.code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
        log.apply()
        for contract in contracts:
            log.check_readable(contract.spec.topics.ingress)
        return {contract.name: log.of(contract.spec.topics.ingress) for contract in contracts}


def read_waiting(cluster: Cluster, contracts: Collection[Contract]) -> dict[str, Waiting]:
    """Only the contracts that have a waiting key."""
    queues = read_queues(cluster, contracts)
    return {name: waiting for name in queues if (waiting := waiting_in(queues[name]))}
