"""What the monitor costs: `enforcer run --role monitor`, fed the events of a busy relay.

python -m benchmarks.monitor --bootstrap HOST:PORT
"""

import tempfile
import time
import uuid
from pathlib import Path

import click
from confluent_kafka import Producer

from enforcer.clock import now_ms
from enforcer.journal.names import Names
from tests.support.events import event, position, tally, violated
from tests.support.kafka import delete_topics
from tests.support.orders import MISTAKES, write_contract
from tests.support.processes import RelayProcess

TRANSACTIONS_PER_SECOND = 10
TALLIES_PER_EVENT = 50
HEARTBEAT_EVERY = 50  # transactions, as a relay's five seconds
PARTITIONS = 4
RULES = list(MISTAKES)


def feed(producer, topic, names, seconds, busy):
    """Each contract forwards 50 records a transaction, and breaks a rule in every other one."""
    began = time.monotonic()
    for turn in range(seconds * TRANSACTIONS_PER_SECOND):
        now, events = now_ms(), []
        if busy:
            tallies = [
                tally(
                    *[violated(rule=RULES[turn % len(RULES)])] * ((turn + number) % 2),
                    clean=50,
                    contract=name,
                    minutes={now // 60_000: 50},
                )
                for number, name in enumerate(names)
            ]
            starts = range(0, len(names), TALLIES_PER_EVENT)
            events += [event(now, *tallies[first : first + TALLIES_PER_EVENT]) for first in starts]
        if turn % HEARTBEAT_EVERY == 0:
            places = [(name, partition) for name in names for partition in range(PARTITIONS)]
            held = [position(now, n, partition=p, partitions=PARTITIONS) for n, p in places]
            events.append(event(now, positions=held))
        for one in events:
            producer.produce(topic, one.encode())
        producer.flush()
        time.sleep(max(began + (turn + 1) / TRANSACTIONS_PER_SECOND - time.monotonic(), 0))


def measure(bootstrap, contracts, seconds):
    names = [f"orders-{number}" for number in range(contracts)]
    own = Names(f"bench-{uuid.uuid4().hex[:8]}")
    producer = Producer({"bootstrap.servers": bootstrap, "compression.type": "lz4"})
    with tempfile.TemporaryDirectory() as scratch:
        folder, log = Path(scratch, "contracts"), Path(scratch, "log")
        for name in names:
            write_contract(folder, name)
        where = {"bootstrap": bootstrap, "namespace": own.namespace, "log": log}
        with RelayProcess(folder, "--role", "monitor", **where) as process:
            process.wait_until(lambda: process.metric("enforcer_monitor_active"), "a monitor")
            for busy in (False, True):
                feed(producer, own.events, names, 3, busy)
                before, began = process.metric("process_cpu_seconds_total"), time.monotonic()
                feed(producer, own.events, names, seconds, busy)
                used = process.metric("process_cpu_seconds_total") - before
                share = used / (time.monotonic() - began)
                memory = process.metric("process_resident_memory_bytes") / 1e6
                breaches = process.metric("enforcer_breaches_open")
                click.echo(
                    f"{contracts:>4} contracts, {'busy' if busy else 'idle'}: {share:.1%} of a "
                    f"core, {memory:.0f} MB, {breaches:.0f} open breaches"
                )
    delete_topics(bootstrap, *(plan.name for plan in own.topics()))


@click.command(help=__doc__)
@click.option("--bootstrap", envvar="KAFKA_BOOTSTRAP_SERVERS", required=True)
@click.option("--seconds", default=30, show_default=True, help="The length of each measurement.")
@click.option("--contracts", "sizes", default=[1, 200], multiple=True, show_default=True)
def main(bootstrap, seconds, sizes):
    for contracts in sizes:
        measure(bootstrap, contracts, seconds)


if __name__ == "__main__":
    main()
