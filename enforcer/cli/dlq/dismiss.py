"""`enforcer dlq dismiss`."""

from dataclasses import asdict

import click

from enforcer.cli.contracts import contract_given
from enforcer.cli.dlq.options import with_choice
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, progress
from enforcer.contract.contract import Contract
from enforcer.journal.inventory import Inventory, loss_phrase
from enforcer.kafka.embedded import reach
from enforcer.ops.dlq.dismiss import dismiss
from enforcer.ops.dlq.letters import Choice
from enforcer.ops.dlq.losses import acknowledge_losses
from enforcer.registry.client import Registry
from enforcer.settings import Settings


@click.command("dismiss")
@click.argument("contract")
@click.option("--why", required=True, help="The reason, for the audit trail and `dlq show`.")
@with_choice
@click.option(
    "--superseded", is_flag=True, help="Only those that a later published record replaces."
)
@click.option("--lost", is_flag=True, help="Acknowledge those that expired while pending.")
@click.option("--dry-run", is_flag=True, help="Count them, and write nothing.")
@format_option()
@with_settings
def command(
    contract: str,
    why: str,
    choice: Choice,
    superseded: bool,
    lost: bool,
    dry_run: bool,
    output_format: str,
    settings: Settings,
) -> None:
    """Mark dead letters as dealt with, without delivering them.

    CONTRACT is a contract's name or file. The letters stay on their topic, and
    `dlq replay --dismissed` can still send them.
    """
    if lost and (superseded or choice.flags()):
        raise click.UsageError("--lost takes no filter, since the letters are gone")
    cluster = reach(settings)
    loaded = contract_given(contract, cluster)
    if lost:
        _report_lost(
            loaded,
            acknowledge_losses(cluster, loaded, why, dry_run=dry_run),
            dry_run,
            output_format,
        )
        return
    choice = choice.for_keys_of(loaded, Registry.if_configured(settings))
    with progress("dead letters read") as show:
        outcome = dismiss(
            cluster, loaded, choice, why, only_superseded=superseded, dry_run=dry_run, progress=show
        )
    if output_format == "json":
        print_json({"contract": loaded.name, "dry_run": dry_run, **asdict(outcome)})
    elif superseded and not outcome.chosen and loaded.spec.key_order != "latest":
        click.echo(
            f"No dead letter of {loaded.name} is superseded. One can be only under "
            "`key: {order: latest}`, or where the published topic is compacted."
        )
    elif not outcome.chosen:
        click.echo(f"No dead letter of {loaded.name} matches.")
    else:
        verb = "Would dismiss" if dry_run else "Dismissed"
        click.echo(f"{verb} {outcome.dismissed:,} of the {outcome.chosen:,} chosen.")
        if outcome.already_cleared:
            click.echo(f"{outcome.already_cleared:,} replayed or dismissed before.")


def _report_lost(contract: Contract, found: Inventory, dry_run: bool, output_format: str) -> None:
    if output_format == "json":
        counts = {"lost": found.lost, "unread_offsets": found.unread_offsets}
        print_json({"contract": contract.name, "dry_run": dry_run, **counts})
    elif not found.losses:
        click.echo(f"No loss of {contract.name} awaits acknowledgement.")
    else:
        verb = "Would acknowledge" if dry_run else "Acknowledged"
        click.echo(f"{verb} that {loss_phrase(contract.spec.topics.dead_letter, found)}.")
