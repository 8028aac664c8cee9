"""`enforcer dlq dismiss`."""

from collections.abc import Iterator
from dataclasses import asdict

import click

from enforcer.cli.contracts import contract_given
from enforcer.cli.dlq.next_steps import IN_FLIGHT, NextSteps
from enforcer.cli.dlq.options import warn_of_undecided, with_choice
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, progress
from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import KEY_HELD
from enforcer.journal.inventory import Inventory, loss_phrase
from enforcer.kafka.embedded import reach
from enforcer.ops.dlq.dismiss import Dismissed, dismiss, dismiss_lost_turns
from enforcer.ops.dlq.letters import Choice
from enforcer.ops.dlq.losses import acknowledge_losses
from enforcer.ops.dlq.replay.meaning import order_of
from enforcer.registry.client import Registry
from enforcer.rules.values import counted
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
    `dlq replay --dismissed` can still send them. Records that only wait behind another letter
    are left for a replay, unless `--rule key.held` or `--offset` names them.
    """
    if lost and (superseded or choice.flags()):
        raise click.UsageError("--lost takes no filter, since the letters are gone")
    cluster = reach(settings)
    loaded = contract_given(contract, cluster)
    steps = NextSteps(settings, contract, Choice(), bool(loaded.spec.cdc))
    if lost:
        inventory = acknowledge_losses(cluster, loaded, why, dry_run=dry_run)
        awaited = dismiss_lost_turns(cluster, loaded, why, dry_run=dry_run)
        _report_lost(loaded, inventory, awaited, dry_run, output_format)
        if awaited and not dry_run and output_format != "json":
            click.echo(steps.for_held())
        return
    choice = choice.bound_to(loaded, Registry.if_configured(settings))
    with progress("dead letters read") as show:
        outcome = dismiss(
            cluster, loaded, choice, why, only_superseded=superseded, dry_run=dry_run, progress=show
        )
    if output_format == "json":
        print_json({"contract": loaded.name, "dry_run": dry_run, **asdict(outcome)})
    elif superseded and not outcome.chosen and order_of(cluster, loaded) != "latest":
        click.echo(
            f"No dead letter of {loaded.name} is superseded. One can be only under "
            "`key: {order: latest}`, or where the published topic is compacted."
        )
    elif not outcome.chosen:
        click.echo(f"No dead letter of {loaded.name} matches.")
    else:
        click.echo("\n".join(_lines(outcome, steps, dry_run)))
    if warn_of_undecided(choice) or outcome.in_flight:
        raise click.exceptions.Exit(1)


def _lines(outcome: Dismissed, steps: NextSteps, dry_run: bool) -> Iterator[str]:
    verb = "Would dismiss" if dry_run else "Dismissed"
    yield f"{verb} {outcome.dismissed:,} of the {outcome.chosen:,} chosen."
    if outcome.already_cleared:
        yield f"{outcome.already_cleared:,} replayed or dismissed before."
    if outcome.held:
        yield (
            f"{outcome.held:,} left pending: they are unjudged, and only wait behind another "
            f"letter. --rule {KEY_HELD} or --offset dismisses those."
        )
    if outcome.in_flight:
        yield f"{outcome.in_flight:,} left pending: {IN_FLIGHT}."
    if outcome.keys_waiting and dry_run:
        keys = counted(outcome.keys_waiting, "key")
        yield f"Records would still be held for {keys}, until a replay sends them."
    elif outcome.keys_waiting:
        yield f"Records are still held for {counted(outcome.keys_waiting, 'key')}."
        yield steps.for_held()


def _report_lost(
    contract: Contract, found: Inventory, awaited: int, dry_run: bool, output_format: str
) -> None:
    if output_format == "json":
        counts = {"lost": found.lost, "unread_offsets": found.unread_offsets, "awaited": awaited}
        print_json({"contract": contract.name, "dry_run": dry_run, **counts})
        return
    if awaited:
        verb = "would" if dry_run else "will"
        click.echo(f"Keys {verb} no longer wait for {counted(awaited, 'lost dead letter')}.")
    if not (found.losses or awaited):
        click.echo(f"No loss of {contract.name} awaits acknowledgement.")
    elif found.losses:
        verb = "Would acknowledge" if dry_run else "Acknowledged"
        click.echo(f"{verb} that {loss_phrase(contract.spec.topics.dead_letter, found)}.")
