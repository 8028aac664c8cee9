"""`enforcer run`."""

from dataclasses import replace
from pathlib import Path

import click

from enforcer.cli.options import setting, with_settings
from enforcer.kafka.clients import require_exact_headers
from enforcer.kafka.cluster import Cluster
from enforcer.registry.client import Registry
from enforcer.relay.reload.file_watcher import ContractFiles
from enforcer.relay.service import Relay
from enforcer.relay.starts import Start
from enforcer.runtime.process import Runnable, Watcher, new_metrics, serve, stop_on_signals
from enforcer.runtime.workers import Job, Supervisor
from enforcer.settings import Settings


def _choices(_ctx: click.Context, _param: object, given: tuple[str, ...]) -> dict[str, Start]:
    choices: dict[str, Start] = {}
    for pair in given:
        contract, _, where = pair.partition("=")
        if where not in ("earliest", "latest"):
            raise click.BadParameter(f"expected CONTRACT=earliest or CONTRACT=latest, not {pair!r}")
        choices[contract] = "earliest" if where == "earliest" else "latest"
    return choices


@click.command("run", short_help="Enforce contracts: the relay, the monitor and the console.")
@click.argument(
    "dirs", metavar="DIR...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@setting(
    "--role",
    type=click.Choice(["all", "relay", "monitor"]),
    default="all",
    help="Run only the relay, or only the monitor (all).",
)
@setting("--contract", multiple=True, metavar="NAME", help="Relay only this contract. Repeatable.")
@setting(
    "--start",
    multiple=True,
    metavar="CONTRACT=earliest|latest",
    callback=_choices,
    help="Where a contract begins that has no offsets yet. Repeatable.",
)
@setting("--create-topics", is_flag=True, help="Create the contracts' missing topics.")
@setting(
    "--listen",
    default=Settings.listen,
    metavar="HOST:PORT",
    help=f"Where to serve health, metrics and the console ({Settings.listen}).",
)
@setting("--workers", type=click.IntRange(1, 256), default=1, help="Relay processes to run (1).")
@setting(
    "--drain-seconds",
    type=click.FloatRange(0, 3600),
    default=0.0,
    metavar="SECONDS",
    help="On SIGTERM, take up to this long to judge what is already on ingress (0).",
)
@setting(
    "--wait",
    is_flag=True,
    help="Wait for a valid contract, its topics and the broker instead of exiting.",
)
@with_settings
def command(
    dirs: tuple[Path, ...],
    role: str,
    contract: tuple[str, ...],
    start: dict[str, Start],
    create_topics: bool,
    listen: str,
    workers: int,
    drain_seconds: float,
    wait: bool,
    settings: Settings,
) -> None:
    """Enforce the contracts in DIR: the relay, the monitor and the console.

    Start more copies, each with its own --instance-id, to share the partitions. Changed files
    take effect without a restart. SIGTERM commits and exits with 0.
    """
    if role != "monitor":
        require_exact_headers()
    stop = stop_on_signals()
    settings = replace(settings, create_topics=create_topics, listen=listen)
    cluster, files, metrics = Cluster(settings), ContractFiles(dirs), new_metrics()
    service: Runnable
    if role == "monitor":
        service = Watcher(cluster, files, wait)
    elif workers == 1:
        registry = Registry.if_configured(settings)
        service = Relay(cluster, registry, files, metrics, contract, start, wait)
    else:
        job = Job(settings, dirs, contract, start, drain_seconds, wait)
        service = Supervisor(cluster, files, metrics, job, workers)
    monitor = role != "relay"
    serve(cluster, service, files, metrics, stop, monitor=monitor, drain_seconds=drain_seconds)
