"""`enforcer status`."""

import click

from enforcer.cli.incident.ledger_view import check_contract, viewing
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, print_table
from enforcer.clock import now_ms
from enforcer.contract.catalog import Catalog
from enforcer.journal.ledger import DAY_MS
from enforcer.journal.waiting import waiting_document, waiting_phrase
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.leader.remote_contracts import RemoteContracts
from enforcer.monitor.next_step import command_line
from enforcer.monitor.query.status import ContractStatus
from enforcer.settings import Settings
from enforcer.text.terminal import printable
from enforcer.text.times import iso, span, when

STOPPED = ("halted", "waiting", "unserved")
FORGOTTEN_MS = 7 * DAY_MS


@click.command("status")
@click.argument("name", metavar="[CONTRACT]", required=False)
@click.option("--contract", metavar="NAME", help="Only this contract, as CONTRACT does.")
@format_option()
@with_settings
def command(settings: Settings, name: str | None, contract: str | None, output_format: str) -> None:
    """Show each contract's flow, lag, halts and waiting keys.

    Counts are those of the last hour, over all replicas. A contract that no relay has served for a
    week is left out. Exits with 1 when a contract is halted, waiting or unserved.
    """
    if name and contract:
        raise click.UsageError("give CONTRACT or --contract, not both")
    cluster, contract = Cluster(settings), name or contract
    with viewing(cluster) as view:
        check_contract(view, contract)
        accepted = RemoteContracts(cluster)
        accepted.read(Catalog())
        every = view.statuses(accepted.contracts)
        monitor = view.monitor()
    recent = [status for status in every.values() if now_ms() - status.heard_at < FORGOTTEN_MS]
    statuses = (recent or list(every.values())) if contract is None else [every[contract]]
    if output_format == "json":
        documents = [_document(status) for status in statuses]
        print_json(
            {
                "contracts": documents,
                "monitor_seen_at": monitor.seen_at and iso(monitor.seen_at),
                "monitor": {
                    "state": monitor.state,
                    "instance": monitor.instance,
                    "why": monitor.why,
                },
            }
        )
    elif statuses:
        _print(statuses, settings)
        where = f" on {printable(monitor.instance)}" if monitor.instance else ""
        click.echo(f"\nmonitor: {monitor.state}{where}")
    else:
        click.echo("No relay has reported yet.")
    if any(status.state in STOPPED for status in statuses):
        raise click.exceptions.Exit(1)


def _print(statuses: list[ContractStatus], settings: Settings) -> None:
    now = now_ms()
    heading = ["contract", "version", "state", "records/s", "forwarded", "quarantined", "lag"]
    print_table(
        [*heading, "last record", "breaches"],
        (
            [
                *(status.contract, _versions(status), status.state, f"{status.per_second:,.1f}"),
                *(f"{count:,}" for count in (status.forwarded, status.quarantined, status.lag)),
                status.last_record_at and f"{span(now - status.last_record_at)} ago",
                status.open_breaches,
            ]
            for status in statuses
        ),
    )
    notes = []
    for status in statuses:
        for position in status.halts:
            if halted := position.halted:
                notes.append(
                    f"{status.contract}: partition {position.partition} is halted at offset "
                    f"{halted.offset} by {halted.rule} since {when(halted.since)}: "
                    f"expected {halted.expected}, observed {halted.observed}"
                )
        notes += [f"{status.contract}: {way}" for way in status.ways_past_halts]
        if status.why and not status.halts:
            notes.append(f"{status.contract}: {status.why}")
        if status.waiting_keys:
            notes.append(f"{status.contract}: {waiting_phrase(status.waiting_keys, now)}. See:")
            notes.append(f"  {command_line(settings, 'dlq', 'list', status.contract)}")
        if status.would_quarantine:
            notes.append(
                f"{status.contract}: {status.would_quarantine:,} would have been quarantined, "
                "but were only observed"
            )
        notes += [f"{status.contract}: {warning}" for warning in status.warnings]
        if status.learning:
            notes.append(f"{status.contract}: learning {', '.join(status.learning)}")
    if notes:
        click.echo("\n" + "\n".join(map(printable, notes)))


def _versions(status: ContractStatus) -> str:
    return ", ".join(sorted({replica.version for replica in status.replicas})) or status.version


def _document(status: ContractStatus) -> dict[str, object]:
    return {
        "contract": status.contract,
        "version": status.version,
        "owner": status.owner or None,
        "state": status.state,
        "why": status.why or None,
        "lag": status.lag,
        "records_per_second": round(status.per_second, 2),
        "last_hour": {
            "forwarded": status.forwarded,
            "quarantined": status.quarantined,
            "warned": status.warned,
            "would_quarantine": status.would_quarantine,
            "held": status.held,
        },
        "waiting_keys": waiting_document(status.waiting_keys),
        "last_record_at": status.last_record_at and iso(status.last_record_at),
        "open_breaches": status.open_breaches,
        "learning": status.learning,
        "warnings": status.warnings,
        "replicas": [replica._asdict() for replica in status.replicas],
        "open_transactions": [
            {"topic": topic, "partition": partition, "since": iso(since)}
            for since, topic, partition in status.open_transactions
        ],
        "halts": [
            {
                "topic": position.topic,
                "partition": position.partition,
                "since": iso(halted.since),
                **halted.model_dump(include={"offset", "rule", "path", "expected", "observed"}),
            }
            for position in status.halts
            if (halted := position.halted)
        ],
    }
