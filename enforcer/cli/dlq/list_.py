"""`enforcer dlq list`."""

import click

from enforcer.cli.contracts import catalog_given
from enforcer.cli.dlq.options import (
    find_superseded,
    quick_option,
    warn_of_strangers,
    warn_of_undecided,
    with_choice,
)
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, print_table, progress
from enforcer.cli.waiting import waiting_or_warning
from enforcer.clock import now_ms
from enforcer.journal.inventory import StoredInventories, loss_phrase
from enforcer.journal.waiting import waiting_document, waiting_phrase
from enforcer.kafka.embedded import reach
from enforcer.monitor.next_step import command_line
from enforcer.ops.dlq.letters import Choice, DeadLetterTopic
from enforcer.ops.dlq.losses import Stocktaking
from enforcer.ops.dlq.states import States
from enforcer.ops.dlq.summary import PERIODS_MS, LetterGroup, Summary
from enforcer.ops.scratch import scratch_database
from enforcer.registry.client import Registry
from enforcer.settings import Settings
from enforcer.text.times import iso, utc_time, when


@click.command("list")
@click.argument(
    "paths",
    metavar="CONTRACT...",
    nargs=-1,
    required=True,
)
@with_choice
@click.option(
    "--by",
    type=click.Choice([*PERIODS_MS, "rule"]),
    default="hour",
    show_default=True,
    help="How finely to split each rule's letters by time.",
)
@quick_option
@format_option()
@with_settings
def command(
    paths: tuple[str, ...],
    choice: Choice,
    by: str,
    quick: bool,
    output_format: str,
    settings: Settings,
) -> None:
    """Count dead letters by contract, rule and time.

    CONTRACT is a contract's name or file, or a directory. Exits with 1 while a chosen letter is
    pending: neither replayed nor dismissed. It does so too, whatever the filters, while the loss
    of a pending letter has not been acknowledged. The waiting keys are also counted whatever the
    filters.
    """
    cluster = reach(settings)
    catalog = catalog_given(paths, cluster)
    existing = cluster.partition_counts()
    # An observed contract writes no dead letters, so it need not have their topic yet.
    contracts = [
        contract
        for contract in catalog.contracts.values()
        if contract.spec.mode != "observe" or contract.spec.topics.dead_letter in existing
    ]
    summary = Summary(PERIODS_MS.get(by), choice.rules)
    undecided = False
    with progress("dead letters read") as show:
        for contract in contracts:
            topic = DeadLetterTopic(cluster, contract)
            with scratch_database() as database:
                cluster.partitions(topic.name)  # says what to do when it is missing
                chosen = choice.bound_to(contract, Registry.if_configured(settings))
                states = States(database, cluster, contract, settled=False)
                if not quick:
                    find_superseded(states, chosen)
                for letter in topic.read(chosen):
                    summary.add(letter, states.of(letter))
                    show(summary.total.records)
            warn_of_strangers(topic)
            undecided |= warn_of_undecided(chosen)
    # This comes last, so that a letter that expires meanwhile is in one count or the other.
    stored = StoredInventories.read(cluster, settled=False)
    found = {one.name: Stocktaking(cluster, one, stored).losses() for one in contracts}
    losses = {name: inventory for name, inventory in found.items() if inventory.losses}
    waiting = waiting_or_warning(cluster, contracts, expected=summary.held > 0)
    if output_format == "json":
        totals = vars(summary.total) | {"truncated": summary.truncated, "held": summary.held}
        totals["lost"] = sum(inventory.lost for inventory in losses.values())
        totals["unread_offsets"] = sum(inventory.unread_offsets for inventory in losses.values())
        keys = {name: waiting_document(one) for name, one in (waiting or {}).items()}
        totals["waiting_keys"] = None if waiting is None else keys
        print_json(totals | {"groups": [_group_document(group) for group in summary.groups]})
    else:
        _print_summary(summary, by)
        for name, one in (waiting or {}).items():
            click.echo(f"{name}: {waiting_phrase(one, now_ms())}.")
        for name in sorted({group.contract for group in summary.groups if group.pending}):
            if name in catalog.contracts:
                file = catalog.contracts[name].file
                given = name if name in paths else str(file)
                words = command_line(settings, "dlq", "show", given, *choice.flags(), "--pending")
                click.echo(f"\nTo see the pending ones, and their way out:\n  {words}", err=True)
    for name, inventory in losses.items():
        phrase = loss_phrase(catalog.contracts[name].spec.topics.dead_letter, inventory)
        acknowledge = command_line(settings, "dlq", "dismiss", name, "--lost", "--why", "REASON")
        click.echo(
            f"\nLost: {phrase}. Have the producer send what is missing again, then run:\n"
            f"  {acknowledge}",
            err=output_format == "json",
        )
    if summary.total.pending or losses or undecided:
        raise click.exceptions.Exit(1)


def _group_document(group: LetterGroup) -> dict[str, object]:
    return vars(group) | {
        "period": None if group.period is None else iso(group.period),
        "first_at": iso(group.first_at),
        "last_at": iso(group.last_at),
        "versions": sorted(group.versions),
    }


def _print_summary(summary: Summary, by: str) -> None:
    total = summary.total
    if not total.records:
        click.echo("No dead letter matches.")
        return
    clock = "%H:%M:%S" if summary.period_ms else "%Y-%m-%d %H:%M:%S"
    heading = ["contract", "rule", *vars(total), "first", "last", "version"]
    rows = [
        [
            *([] if group.period is None else [when(group.period)]),
            *(
                group.contract,
                group.rule,
            ),
            *(f"{getattr(group, name):,}" for name in vars(total)),
            *(utc_time(at).strftime(clock) for at in (group.first_at, group.last_at)),
            ", ".join(sorted(group.versions)),
        ]
        for group in summary.groups
    ]
    print_table([by, *heading] if summary.period_ms else heading, rows)
    truncated = f", {summary.truncated:,} truncated" if summary.truncated else ""
    kinds = {"superseded": total.superseded, "only held": summary.held}
    among = "".join(f" ({count:,} of them {kind})" for kind, count in kinds.items() if count)
    click.echo(
        f"\n{total.records:,} in all, {total.replayed:,} replayed, {total.dismissed:,} dismissed, "
        f"{total.pending:,} pending{among}{truncated}"
    )
