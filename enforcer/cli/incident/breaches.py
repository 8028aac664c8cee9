"""`enforcer breaches`: list, show and ack."""

import click

from enforcer.cli.incident.ledger_view import check_contract, viewing, warn_of_unknown_team
from enforcer.cli.options import TimeParam, with_settings
from enforcer.cli.output import format_option, print_json, print_table
from enforcer.clock import now_ms
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord, actor
from enforcer.journal.ledger import ACKNOWLEDGEMENTS, Acknowledgement, Breach
from enforcer.journal.names import Names
from enforcer.journal.table import write_rows
from enforcer.journal.waiting import waiting_phrase
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.delivery.message import facts_of, headline
from enforcer.monitor.next_step import next_command
from enforcer.monitor.query.report import breach_document
from enforcer.monitor.query.view import View
from enforcer.settings import Settings
from enforcer.text.phrases import listing
from enforcer.text.terminal import printable
from enforcer.text.times import when

NOTE_LIMIT = 500


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group("breaches", cls=_ListsByDefault)
def command() -> None:
    """List, show and acknowledge breaches. On its own, it lists the open ones."""


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those that have recovered.")
@click.option("--since", type=TimeParam(), help="Also those that recovered after this, such as 7d.")
@click.option("--contract", metavar="NAME", help="Only this contract's.")
@click.option("--team", metavar="NAME", help="Only those assigned to this team.")
@format_option()
@with_settings
def list_breaches(
    settings: Settings,
    everything: bool,
    since: int | None,
    contract: str | None,
    team: str | None,
    output_format: str,
) -> None:
    """List the open breaches, newest first. Exits with 1 when one awaits repair."""
    open_only = not everything and since is None
    with viewing(Cluster(settings)) as view:
        check_contract(view, contract)
        warn_of_unknown_team(view, team)
        breaches = [
            breach
            for breach in view.breaches(open_only, since)
            if contract in (None, breach.contract) and team in (None, breach.team)
        ]
    if output_format == "json":
        print_json({"breaches": [breach_document(breach) for breach in breaches]})
    elif breaches:
        print_table(
            [
                *("id", "contract", "rule", "team", "severity", "state"),
                *("count", "pending", "since", "due"),
            ],
            (
                [
                    *(b.id, b.contract or None, b.rule, b.team, b.severity, _state(b)),
                    *(f"{count:,}" if count else None for count in (b.count, b.pending)),
                    *(when(b.onset), b.due and when(b.due)),
                ]
                for b in breaches
            ),
        )
        now = now_ms()
        if notes := [
            f"{b.id}: {waiting_phrase(b.waiting_keys, now)}" for b in breaches if b.waiting_keys
        ]:
            click.echo("\n".join(["", *notes]))
    else:
        click.echo(
            ("No open breaches" if open_only else "No breaches") + f" for {team}" * bool(team) + "."
        )
    if any(breach.open and breach.due is not None for breach in breaches):
        raise click.exceptions.Exit(1)


@command.command()
@click.argument("breach_id", metavar="ID")
@format_option()
@with_settings
def show(settings: Settings, breach_id: str, output_format: str) -> None:
    """Show one breach, and the command to run next. The start of an ID is enough."""
    with viewing(Cluster(settings)) as view:
        breach = _find(view, breach_id)
    run_next = next_command(breach, settings)
    if output_format == "json":
        print_json({**breach_document(breach), "command": run_next})
        return
    facts = {"State": _state(breach), **facts_of(breach, now_ms()), "Run next": run_next}
    width = max(map(len, facts))
    click.echo(headline(breach) + "\n")
    for label, fact in facts.items():
        click.echo(f"  {label:<{width}}  {fact}")


@command.command()
@click.argument("breach_id", metavar="ID")
@click.option("--by", metavar="NAME", help="Who takes it; by default, you.")
@click.option("--note", default="", help="Sent to the breach's channels and its ticket.")
@with_settings
def ack(settings: Settings, breach_id: str, by: str | None, note: str) -> None:
    """Say that someone is working on a breach. Its deadline stands."""
    who, note = printable(by or actor()), printable(note)
    if max(len(who), len(note)) > NOTE_LIMIT:
        raise EnforcerError(f"--by and --note take up to {NOTE_LIMIT} characters")
    cluster = Cluster(settings)
    with viewing(cluster) as view:
        breach = _find(view, breach_id)
    if breach.resolved_at is not None:
        raise EnforcerError(f"the breach {breach.id} recovered at {when(breach.resolved_at)}")
    taken = breach.acknowledged
    if taken is None or (taken.by, taken.note) != (who, note):
        names = Names.of(cluster)
        entry = Acknowledgement(by=who, at=now_ms(), note=note)
        record = AuditRecord(
            kind="acknowledgement",
            contract=breach.contract,
            version=breach.version,
            by=who,
            summary=f"breach {breach.id} ({breach.rule})" + (f": {note}" if note else ""),
        )
        write_rows(
            cluster, [(names.ledger, ACKNOWLEDGEMENTS + breach.id, entry), record.row(names)], "ack"
        )
    click.echo(f"Acknowledged by {who}: {headline(breach)}")


def _find(view: View, start: str) -> Breach:
    found = [breach for breach in view.breaches() if start and breach.id.startswith(start.lower())]
    if not found:
        raise EnforcerError(f"no breach {printable(start)}; `enforcer breaches --all` lists them")
    if len(found) > 1:
        raise EnforcerError(f"{start} could be {listing(breach.id for breach in found)}")
    return found[0]


def _state(breach: Breach) -> str:
    if not breach.open:
        return "resolved"
    marks = {"overdue": breach.missed_deadline(now_ms()), "acknowledged": breach.acknowledged}
    return ", ".join(mark for mark, holds in marks.items() if holds) or "open"
