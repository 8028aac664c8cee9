"""`enforcer demo`."""

import secrets
import threading
from dataclasses import replace

import click
from click.core import ParameterSource

from enforcer.cli.demo.stage import CONTRACT, MemoryRegistry, example_contracts, examples
from enforcer.cli.demo.tour import Tour
from enforcer.cli.options import setting, with_settings
from enforcer.contract.loading import load_contract
from enforcer.executor import Executor
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.embedded import DEMO_NAMESPACE, EmbeddedCluster
from enforcer.logs import configure_logging
from enforcer.registry.client import Registry
from enforcer.relay.reload.file_watcher import ContractFiles
from enforcer.relay.service import Relay
from enforcer.runtime.process import new_metrics, serve, stop_on_signals
from enforcer.settings import Settings


@click.command("demo")
@click.option("--serve", "serving", is_flag=True, help="Keep going, with the monitor and console.")
@setting("--listen", default=Settings.listen, metavar="HOST:PORT", help="The console's address.")
@click.option(
    "--produce-only",
    is_flag=True,
    help="Only write example orders to orders.in, without end, for a relay that runs elsewhere.",
)
@with_settings
def command(serving: bool, listen: str, produce_only: bool, settings: Settings) -> None:
    """Watch the relay forward good orders and dead-letter mistakes.

    It runs on a cluster in memory. With --bootstrap it runs on yours, in topics that it makes
    under a name of its own and deletes at the end.
    """
    stop = stop_on_signals()
    if produce_only:
        contract = load_contract(examples() / CONTRACT / "contract.yaml")
        Tour(Cluster(settings), Registry.from_settings(settings), contract, stop).trade()
        return

    if not _given("log_level"):
        configure_logging("error")
    namespace = DEMO_NAMESPACE + secrets.token_hex(3)
    settings = replace(settings, namespace=namespace, create_topics=True, listen=listen)
    registry = MemoryRegistry()  # even beside a real cluster, so that we leave nothing behind
    if serving:
        # The credentials of the user's own registry must not be sent to this one.
        unset = {name: v for name, v in vars(Settings()).items() if name.startswith("registry_")}
        settings = replace(settings, registry=registry.serve(), **unset)
    real = _given("bootstrap") or _given("kafka_config")
    cluster = Cluster(settings) if real else EmbeddedCluster(settings)
    if not real:
        click.echo(
            "This is the real relay, on an embedded cluster in memory. That cluster has no real\n"
            "transactions, so exactly-once needs a real one: try --bootstrap HOST:PORT."
        )
    with example_contracts(cluster if real else None) as folder:
        files, metrics = ContractFiles([folder]), new_metrics()
        relay = Relay(cluster, registry, files, metrics)
        tour = Tour(cluster, registry, relay.catalog.contracts[CONTRACT], stop)
        story = Executor("tour", 1).submit(
            lambda: _tell(tour, relay, stop, listen if serving else None)
        )
        try:
            if serving:
                serve(cluster, relay, files, metrics, stop, monitor=True)
            else:
                relay.run(stop)
        finally:
            stop.set()
            story.exception()  # waits, so that the tour has ended before its topics are deleted
        story.result()


def _given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def _tell(tour: Tour, relay: Relay, stop: threading.Event, console: str | None) -> None:
    try:
        while "starting" in relay.unready():
            if stop.wait(0.05):
                return
        tour.tell()
        if console is not None:
            click.echo(
                f"\nThe shop stays open. The console is at http://{console}; Ctrl-C ends it."
            )
            tour.trade()
    finally:
        stop.set()
