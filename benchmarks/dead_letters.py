"""Peak memory and CPU time of the `dlq` commands, on a topic of some size and on a tenth of it."""

import time
import uuid
from contextlib import closing

import click
from confluent_kafka import Producer

from benchmarks.relay.data import DISTINCT_ORDERS
from benchmarks.timing import run_measured
from enforcer.judge.dead_letter import DeadLetters
from enforcer.judge.validation import load_checked_contract
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from tests.support import kafka, orders, services
from tests.support.incident import Incident
from tests.support.processes import ENFORCER
from tests.support.site import Site

PARTITIONS = 4
COMMANDS = {"list": 1, "replay": 0, "show": 0}  # with the exit status that each should have


def stage(site: Site, count: int) -> Incident:
    """Every record of ingress has its own key and is a dead letter that would now pass."""
    incident = Incident(site, PARTITIONS)
    contract, stamp = load_checked_contract(site.file), int(time.time() * 1000)
    francs = [order | {"currency": "CHF"} for order in orders.orders(DISTINCT_ORDERS)]
    values = [orders.framed(order, incident.schema_id) for order in francs]
    ruling = OfflineJudge(contract, Registry(site.registry)).rule(values[0], None, [], stamp)
    writer = DeadLetters(contract)
    producer = Producer(
        {"bootstrap.servers": site.bootstrap, "compression.type": "lz4", "enable.idempotence": True}
    )
    for number in range(count):
        key, value = b"order-%d" % number, values[number % len(values)]
        offset, partition = divmod(number, PARTITIONS)
        place = (site.ingress, partition, offset, stamp)
        *_, headers = writer.write(ruling, key, value, None, *place, lambda *_: True)
        producer.produce(site.ingress, value, key, partition, timestamp=stamp)
        producer.produce(site.dead_letter, value, key, partition, headers=headers)
        if number % 20_000 == 0:
            producer.flush()
    producer.flush()
    incident.mend()
    return incident


def measure(incident: Incident, command: str) -> str:
    words = [*ENFORCER, "dlq", command, incident.site.file, *incident.flags]
    cost = run_measured(words)
    if cost.status != COMMANDS[command]:
        raise click.ClickException(f"dlq {command} exited with {cost.status}")
    return f"{cost.peak_bytes / 1e6:.0f} | {cost.cpu_seconds:.0f}"


@click.command(context_settings={"show_default": True})
@click.option("--letters", type=click.IntRange(10), default=1_000_000)
def main(letters: int) -> None:
    """Print peak memory and CPU seconds of dlq list, replay and show."""
    click.echo("| Dead letters | Command | Peak MB | CPU seconds |\n|---|---|---|---|")
    with closing(services.Run()) as run:
        bootstrap, registry = services.kafka(run.folder), services.registry(run.folder)
        for count in (letters // 10, letters):
            name = f"letters-{uuid.uuid4().hex[:8]}"
            try:
                incident = stage(Site(run.folder / name, name, bootstrap, registry), count)
                for command in COMMANDS:
                    click.echo(f"| {count:,} | `{command}` | {measure(incident, command)} |")
                marks = incident.site.cluster.watermarks(incident.site.ingress)
                if sum(end for _, end in marks.values()) < 2 * count:
                    raise click.ClickException("dlq replay did not send every letter")
            finally:
                ours = [t for t in kafka.partition_counts(bootstrap) if t.startswith(name)]
                kafka.delete_topics(bootstrap, *ours)


if __name__ == "__main__":
    main()
