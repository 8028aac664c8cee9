"""What a release, or a new mask key, means for the keys that wait behind dead letters."""

from collections.abc import Collection, Iterator

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding
from enforcer.journal.waiting import waiting_in, waiting_phrase
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import DENIED, KafkaTrouble
from enforcer.ops.cluster.waiting import read_queues, read_waiting
from enforcer.ops.findings import at_clause, at_cluster
from enforcer.relay.order.hashing import KeyHashes

RULE = "release.waiting"


def rotation_findings(
    cluster: Cluster, contracts: Collection[Contract], new_key: bytes
) -> Iterator[Finding]:
    """Under the new key, a relay could not tell which keys are the ones that wait."""
    queues = read_queues(cluster, contracts)
    for contract in contracts:
        hashes = KeyHashes(contract, new_key)
        live = queues[contract.name].all_live()
        unknown = {queue.id for queue in live if not hashes.knows(queue.secret)}
        if waiting := waiting_in(queues[contract.name], only=unknown):
            message = (
                f"{contract.name}: {waiting_phrase(waiting, now_ms())}. The relays know those keys "
                "by hashes under the old mask key, so with a new one they would halt. Replay them "
                f"first; `enforcer dlq list {contract.name}` shows their letters."
            )
            yield at_cluster(RULE, "error", message)


def relaxation_findings(cluster: Cluster, contract: Contract) -> Iterator[Finding]:
    """For a contract that gives up `order: strict`."""
    try:
        waiting = read_waiting(cluster, [contract]).get(contract.name)
    except KafkaTrouble as trouble:
        if trouble.code not in DENIED:
            raise
        message = f"did not check whether keys wait: {trouble}. Any that do go on waiting."
        yield at_clause(contract, "key", "release.unchecked", "warning", message)
        return
    if waiting:
        message = (
            f"{waiting_phrase(waiting, now_ms())}. Dropping `order: strict` releases none: these "
            "keys keep waiting, and their new records are held, until "
            f"`enforcer dlq replay {contract.name}` has sent them."
        )
        yield at_clause(contract, "key", RULE, "warning", message)


def abandonment_findings(cluster: Cluster, contract: Contract, change: str) -> Iterator[Finding]:
    """For a `change` after which no relay would judge what a replay sends."""
    if waiting := read_waiting(cluster, [contract]).get(contract.name):
        message = (
            f"{contract.name}: {waiting_phrase(waiting, now_ms())}. {change}, no relay would "
            "publish their records. Replay or dismiss them first."
        )
        yield at_cluster(RULE, "error", message)
