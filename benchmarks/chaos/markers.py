"""Makes a real Kafka 4.4.0 skip a transaction marker, by stopping a partition's only broker."""

import os
import signal

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.chaos.wire import Trap, Wire
from enforcer.kafka.cluster import Cluster
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.brokers import Broker
from tests.support.line import Line
from tests.support.processes import RelayProcess
from tests.support.waiting import wait_until


def create_alone(bootstrap: str, node: Broker, *topics: str, config=None) -> None:
    admin, config = kafka.admin(bootstrap), {"min.insync.replicas": "1", **(config or {})}
    wanted = [NewTopic(one, 1, replica_assignment=[[node.node]], config=config) for one in topics]
    for created in admin.create_topics(wanted).values():
        created.result(60)


def skip_marker(
    wire: Wire,
    relay: RelayProcess,
    instance: str,
    namespace: str,
    node: Broker,
    line: Line,
    *,
    commit: bool,
) -> int:
    """Sends records, and ends their transaction while `node`, which has the outputs, is stopped.

    Returns the offset from which the published topic hung before the relay could act.
    """
    cluster, place = Cluster(Settings(bootstrap=line.bootstrap)), (line.published, 0)

    def open_from() -> int | None:
        stable, end = cluster.unstable([place], partial=True)().get(place, (0, 0))
        return stable if stable < end else None

    def strike() -> None:
        os.kill(relay.process.pid, signal.SIGSTOP)
        node.stop()

    wait_until(lambda: open_from() is None, "the last transaction to end")
    trap = wire.lay(Trap(instance, "end", commit, strike, lambda: open_from() is not None))
    line.send(*line.mixed(100))
    wait_until(trap.sprung.is_set, f"{instance} to commit")
    if commit:  # the offsets are stable only once the request that the trap held has arrived
        cluster.committed(f"{namespace}.relay", line.ingress, stable=True)
    # Taking the id returns once its transaction has ended, by an abort unless it has committed.
    identity = {"transactional.id": f"{namespace}.relay.{instance}", "log_level": 0}
    Producer({"bootstrap.servers": line.bootstrap, **identity}).init_transactions(60)
    node.start()
    [offset] = wait_until(lambda: (at := open_from()) is not None and [at], "an orphan")
    os.kill(relay.process.pid, signal.SIGCONT)
    return offset
