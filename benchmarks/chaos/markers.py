"""Makes a real Kafka 4.4.0 skip a transaction marker, by stopping a partition's only broker."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.chaos.wire import Trap, Wire
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.orphans import find_open
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.brokers import Broker
from tests.support.line import Line
from tests.support.processes import RelayProcess
from tests.support.waiting import wait_until


@contextmanager
def two_nodes(
    folder: Path, namespace: str, *, offsets_stop: bool = False
) -> Iterator[tuple[Wire, str, Broker, Broker]]:
    """Gives the wire, its addresses for relays, and both nodes.

    The first is the controller and the coordinator, and has our own topics but `events`. The
    second may stop. With `offsets_stop`, it has the groups' offsets.
    """
    wire, first, names = Wire(), Broker(folder / "first"), Names(namespace)
    second = Broker(folder / "second", {"process.roles": "broker"}, node=2)
    second.cluster_id = first.cluster_id
    second.settings["controller.quorum.voters"] = first.voter
    second.settings["listeners"] = f"PLAINTEXT://{second.bootstrap}"
    proxies = ",".join(map(wire.front, (first, second)))
    with closing(wire), first:
        compact = {"cleanup.policy": "compact"}
        create_alone(first.bootstrap, first, "__transaction_state", config=compact)
        for plan in names.topics():
            if plan.name != names.events:
                create_alone(first.bootstrap, first, plan.name, config=plan.config)
        with second:
            node = second if offsets_stop else first
            create_alone(first.bootstrap, node, "__consumer_offsets", config=compact)
            yield wire, proxies, first, second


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
    answered: bool = False,
    send: Callable[[], object] | None = None,
) -> int:
    """Sends records, and ends their transaction while `node`, which has the outputs, is stopped.

    With `answered` the relay hears of the commit, and `events` must be on the other node.
    With its own `send`, `line` need only have `bootstrap`, `ingress` and `published`.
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
    trap = wire.lay(
        Trap(instance, "end", commit, strike, lambda: open_from() is not None, answered)
    )
    if send is None:
        line.send(*line.mixed(100))
    else:
        send()
    wait_until(trap.sprung.is_set, f"{instance} to commit")
    # A marker on the node that is still up shows that the request which the trap held has arrived.
    if answered:
        wait_until(lambda: not find_open(cluster, [(Names(namespace).events, 0)]), "the commit")
    elif commit:
        cluster.committed(f"{namespace}.relay", line.ingress, stable=True)
    # Taking the id returns once its transaction has ended, by an abort unless it has committed.
    identity = {"transactional.id": f"{namespace}.relay.{instance}", "log_level": 0}
    Producer({"bootstrap.servers": line.bootstrap, **identity}).init_transactions(60)
    node.start()
    [offset] = wait_until(lambda: (at := open_from()) is not None and [at], "an orphan")
    os.kill(relay.process.pid, signal.SIGCONT)
    return offset
