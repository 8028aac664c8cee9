"""`enforcer resume`."""

from datetime import timedelta
from typing import Any

import click

from enforcer.cli.contracts import contract_given
from enforcer.cli.options import DurationParam, with_settings
from enforcer.cli.output import format_option, print_json, print_table
from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.journal.halts import Halt
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.next_step import command_line
from enforcer.ops.resume import await_resumption, halts_of, resume
from enforcer.ops.skip import await_passing, next_record, skip
from enforcer.settings import Settings


@click.command("resume")
@click.argument("given", metavar="CONTRACT")
@click.option(
    "--partition",
    "partitions",
    type=int,
    multiple=True,
    metavar="N",
    help="Only this partition. Repeatable.",
)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Quarantine every violation up to the present end, not only the one record.",
)
@click.option(
    "--skip",
    "skipping",
    is_flag=True,
    help="Quarantine, unjudged, the record that waits for a schema or a parent on --partition.",
)
@click.option(
    "--wait",
    "patience",  # a settings file's `wait` is for `run`, and would fill a parameter of that name
    type=DurationParam(),
    default="30s",
    show_default=True,
    help="How long to wait for a relay.",
)
@format_option()
@with_settings
def command(
    given: str,
    partitions: tuple[int, ...],
    everything: bool,
    skipping: bool,
    patience: timedelta,
    output_format: str,
    settings: Settings,
) -> None:
    """End a halt by quarantining the record that caused it.

    CONTRACT is a contract's name or file. Exits with 1 if a partition has halted again, or no relay
    has acted on the request yet. The request stands until one does.

    After a halt on `key.waiting`, every later record of the partition is held until a replay.
    """
    if skipping and not partitions:
        raise click.UsageError("--skip needs --partition; `enforcer status` shows which one waits")
    cluster = Cluster(settings)
    contract = contract_given(given, cluster)
    if skipping:
        _skip(cluster, contract, partitions, everything, patience, output_format)
        return
    halts = [h for p, h in halts_of(cluster, contract).items() if not partitions or p in partitions]
    standing: dict[int, Halt] = {}
    if halts:
        resume(cluster, contract, halts, everything)
        standing = await_resumption(cluster, contract, halts, patience.total_seconds())
    results = [
        {
            "partition": halt.partition,
            "offset": halt.halted.offset,
            "rule": halt.halted.rule,
            "result": _result(halt, standing.get(halt.partition)),
        }
        for halt in halts
    ]
    none = f"{contract.name} is not halted{' there' if partitions else ''}."
    _print(contract, results, output_format, none)
    if any(halt.halted.rule == TOO_MANY_WAITING for halt in halts):
        click.echo(
            "\nUnless room has been made since the halt, every later record there is now held, in "
            "order. Mend or dismiss the letters that keys wait behind, and replay:\n"
            f"  {command_line(settings, 'dlq', 'replay', given, '--dry-run')}",
            err=True,
        )
    if any(halt.partition in standing for halt in halts):
        raise SystemExit(1)


def _skip(
    cluster: Cluster,
    contract: Contract,
    partitions: tuple[int, ...],
    everything: bool,
    patience: timedelta,
    output_format: str,
) -> None:
    records = [one for p in dict.fromkeys(partitions) if (one := next_record(cluster, contract, p))]
    for record in records:
        skip(cluster, contract, record, everything)
    passed = [await_passing(cluster, record, patience.total_seconds()) for record in records]
    results = [
        {
            "partition": record.partition,
            "offset": record.offset,
            "result": "passed" if done else "ordered, but no relay has passed it yet",
        }
        for record, done in zip(records, passed, strict=True)
    ]
    _print(contract, results, output_format, f"No record of {contract.name} waits there.")
    if not all(passed):
        raise SystemExit(1)


def _print(
    contract: Contract, results: list[dict[str, Any]], output_format: str, none: str
) -> None:
    if output_format == "json":
        print_json({"contract": contract.name, "partitions": results})
    elif results:
        print_table(list(results[0]), [list(result.values()) for result in results])
    else:
        click.echo(none)


def _result(halt: Halt, now: Halt | None) -> str:
    if now is None:
        return "resumed"
    if now == halt:
        return "ordered, but no relay has taken it yet"
    return f"halted again at offset {now.halted.offset} by {now.halted.rule}; see --all"
