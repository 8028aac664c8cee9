"""`make cluster`: the tests' Kafka and schema registry, from their own jars, until Ctrl-C."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import click

from tests.support import services
from tests.support.daemons import listening
from tests.support.requirements import Missing

PORT = click.IntRange(1, 65_535)


@click.command()
@click.option("--kafka-port", type=PORT, default=9092, show_default=True)
@click.option("--registry-port", type=PORT, default=8081, show_default=True)
def main(kafka_port: int, registry_port: int) -> None:
    """Run Kafka and a schema registry on loopback. Their data is deleted when they stop."""
    for flag, port in (("--kafka-port", kafka_port), ("--registry-port", registry_port)):
        if listening(port):
            raise click.ClickException(
                f'port {port} is in use; choose another with make cluster ARGS="{flag} N"'
            )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    click.echo("Starting Kafka and the registry. The first run downloads them.", err=True)
    run = services.Run()
    # The services are closed first, which also ends a thread that still waits for one to start.
    with suppress(KeyboardInterrupt), ThreadPoolExecutor() as pool:
        try:
            kafka = pool.submit(services.kafka_from_jars, run.folder, kafka_port)
            registry = pool.submit(services.registry_from_jars, run.folder, registry_port)
            click.echo(
                f"export ENFORCER_BOOTSTRAP={kafka.result()} ENFORCER_REGISTRY={registry.result()}"
            )
            click.echo("Ready. Ctrl-C stops both, and deletes their data.", err=True)
            signal.pause()
        except Missing as missing:
            sys.exit(f"Error: {missing}")
        finally:
            run.close()


if __name__ == "__main__":
    main()
