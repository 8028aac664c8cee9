"""`enforcer ledger`."""

import csv
import io
from collections.abc import Sequence

import click

from enforcer.cli.incident.ledger_view import check_contract, viewing, warn_of_unknown_team
from enforcer.cli.options import TimeParam, with_settings
from enforcer.cli.output import format_option, print_json, print_table
from enforcer.journal.audit import AuditRecord, read_audit
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.query.report import LedgerRow
from enforcer.settings import Settings
from enforcer.text.terminal import printable
from enforcer.text.times import iso, span, when

WEEK_COLUMNS = (
    *("week", "team", "breaches", "open", "records", "quarantined", "warned", "replayed"),
    *(
        "would_quarantine",
        "violation_rate",
        "repair_seconds",
        "missed_deadlines",
        "enforcer_errors",
        "pending",
        "held",
    ),
)
AUDIT_COLUMNS = ("at", "kind", "contract", "version", "by", "summary")


@click.command("ledger", short_help="Sum up breaches and repair times by team and week.")
@click.option("--audit", is_flag=True, help="The trail of releases, waivers and replays instead.")
@click.option("--since", type=TimeParam(), help="From this time, such as 12w; weeks count whole.")
@click.option("--contract", metavar="NAME", help="Only this contract.")
@click.option("--team", metavar="NAME", help="Only this team's weeks.")
@format_option("csv")
@with_settings
def command(
    settings: Settings,
    audit: bool,
    since: int | None,
    contract: str | None,
    team: str | None,
    output_format: str,
) -> None:
    """Breaches, violation rate, time to repair and missed deadlines, by team and week.

    Weeks begin on Monday, UTC. The time to repair is the median of the breaches that opened in
    the week and have recovered.
    """
    cluster = Cluster(settings)
    if audit and team:
        raise click.UsageError("the audit trail is kept by contract; use --contract, not --team")
    with viewing(cluster) as view:
        if audit:
            trail = [
                record
                for record in read_audit(cluster)
                if record.at >= (since or 0) and contract in (None, record.contract)
            ]
            if not trail:
                check_contract(view, contract)
            _print_trail(trail, output_format)
        else:
            check_contract(view, contract)
            warn_of_unknown_team(view, team)
            rows = [row for row in view.ledger(since, contract) if team in (None, row.team)]
            _print_weeks(rows, output_format)


def _print_weeks(rows: list[LedgerRow], output_format: str) -> None:
    documents = [{column: getattr(row, column) for column in WEEK_COLUMNS} for row in rows]
    if output_format == "json":
        print_json({"weeks": documents})
    elif output_format == "csv":
        _print_csv(WEEK_COLUMNS, documents)
    elif not rows:
        click.echo("Nothing is recorded.")
    else:
        heading = ["week", "team", "breaches", "open", "records", "quarantined", "violation rate"]
        any_held = any(row.held for row in rows)
        print_table(
            [*heading, "time to repair", "missed deadlines", "pending", *["held"] * any_held],
            (
                [
                    *(row.week, row.team, row.breaches, row.open),
                    *(f"{row.records:,}", _quarantined(row), _percent(row.violation_rate)),
                    None if row.repair_seconds is None else span(row.repair_seconds * 1000),
                    *(row.missed_deadlines, f"{row.pending:,}"),
                    *[f"{row.held:,}"] * any_held,
                ]
                for row in rows
            ),
        )


def _print_trail(trail: list[AuditRecord], output_format: str) -> None:
    documents = [
        {**record.model_dump(include={*AUDIT_COLUMNS, "details"}), "at": iso(record.at)}
        for record in trail
    ]
    if output_format == "json":
        print_json({"audit": documents})
    elif output_format == "csv":
        _print_csv(AUDIT_COLUMNS, documents)
    elif not trail:
        click.echo("Nothing is recorded.")
    else:
        rows = ([when(r.at), r.kind, r.contract or None, r.version, r.by, r.summary] for r in trail)
        print_table(AUDIT_COLUMNS, rows)


def _quarantined(row: LedgerRow) -> str:
    ours = f" ({row.enforcer_errors:,} without a verdict)" if row.enforcer_errors else ""
    return f"{row.quarantined:,}{ours}"


def _percent(rate: float | None) -> str | None:
    if rate is None:
        return None
    return "<0.01%" if 0 < rate < 0.0001 else f"{rate:.2%}"


def _print_csv(columns: Sequence[str], documents: Sequence[dict[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(document[column]) for column in columns] for document in documents)
    click.echo(text.getvalue(), nl=False)


def _cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
