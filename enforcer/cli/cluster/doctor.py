"""`enforcer doctor`"""

from datetime import timedelta

import click

from enforcer.cli.contracts import catalog_given
from enforcer.cli.findings import findings_format, report
from enforcer.cli.options import DurationParam, TimeParam, with_settings
from enforcer.cli.output import progress
from enforcer.kafka.cluster import Cluster
from enforcer.ops.doctor.examine import Doctor
from enforcer.registry.client import Registry
from enforcer.settings import Settings


@click.command()
@click.argument(
    "directories",
    metavar="DIR|CONTRACT...",
    nargs=-1,
    required=True,
)
@click.option(
    "--since",
    type=TimeParam(),
    default="10m",
    show_default=True,
    help="How far back to look for direct writes to a published topic.",
)
@click.option(
    "--watch",
    type=DurationParam(),
    default="3s",
    show_default=True,
    help="How long to watch a paused contract's published topic for new records.",
)
@click.option(
    "--relay-principal",
    "relays",
    multiple=True,
    metavar="User:NAME",
    help="Who may write to published topics. By default, whoever has an ACL for the relay's group.",
)
@findings_format
@with_settings
def command(
    directories: tuple[str, ...],
    since: int,
    watch: timedelta,
    relays: tuple[str, ...],
    output_format: str,
    settings: Settings,
) -> None:
    """Check a cluster against the contracts, and say what to mend.

    Checks topics, partition counts, size limits, retention, replication, subjects and ACLs, and
    looks for producers and consumers that go round the relay. It changes nothing.
    """
    cluster = Cluster(settings)
    catalog = catalog_given(directories, cluster)
    principals = [name if ":" in name else f"User:{name}" for name in relays]
    doctor = Doctor(cluster, Registry.if_configured(settings), catalog)
    with progress("contracts checked") as show:
        findings = doctor.examine(since, watch.total_seconds(), principals, show)
    report(findings, output_format)
