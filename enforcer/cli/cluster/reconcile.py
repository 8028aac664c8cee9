"""`enforcer reconcile`."""

import time
from datetime import timedelta
from pathlib import Path

import click

from enforcer.cli.options import DurationParam, TimeParam, with_settings
from enforcer.cli.output import format_option, print_json, print_table, progress
from enforcer.cli.waiting import waiting_or_warning
from enforcer.clock import milliseconds, now_ms
from enforcer.contract.contract import Contract
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES
from enforcer.errors import EnforcerError
from enforcer.journal.waiting import waiting_phrase
from enforcer.judge.validation import load_checked_contract
from enforcer.kafka.cluster import Cluster
from enforcer.ops.cluster.contracts import Live
from enforcer.ops.reconcile.compare import KeyCount, Period, Reconciled, Side, Totals, reconcile
from enforcer.ops.reconcile.fields import Digester
from enforcer.registry.client import Registry
from enforcer.settings import Settings
from enforcer.text.times import iso, when

LONGEST_WAIT_MS = 10_000
WORDS = {
    "only_old": "only on the old topic",
    "only_new": "only on the new topic",
    "count": "with a different number of records",
    "value": "with different last values",
}


@click.command("reconcile")
@click.argument("old")
@click.argument("new")
@click.option(
    "--since", type=TimeParam(), required=True, help="The period's start: 2h (ago), or ISO 8601."
)
@click.option("--until", type=TimeParam(), help="Its end; by default, now.")
@click.option(
    "--grace",
    type=DurationParam(),
    default="2s",
    show_default=True,
    help="How far outside the period the matching record's timestamp may lie.",
)
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="PATH[=NEW_PATH]",
    help="Also compare this field in each key's last record. May be repeated.",
)
@click.option(
    "--examples",
    type=click.IntRange(0, 100_000),
    default=10,
    show_default=True,
    help="How many keys to show of each kind of difference.",
)
@format_option()
@with_settings
def command(
    old: str,
    new: str,
    since: int,
    until: int | None,
    grace: timedelta,
    fields: tuple[str, ...],
    examples: int,
    output_format: str,
    settings: Settings,
) -> None:
    """Compare two published topics by key, while both are written.

    OLD and NEW are each a topic, or a contract's name or file. Exits with 1 when they differ, or
    when the period holds no keyed record.
    """
    period = Period(since, now_ms() if until is None else until, milliseconds(grace))
    if period.since >= period.until:
        raise click.UsageError("--since must be earlier than --until, which is now by default")
    cluster = Cluster(settings)
    registry = Registry.if_configured(settings)
    old_paths = [field.partition("=")[0] for field in fields]
    new_paths = [field.rpartition("=")[2] for field in fields]
    sides = _side(cluster, registry, old, old_paths), _side(cluster, registry, new, new_paths)
    if sides[0].topic == sides[1].topic:
        raise EnforcerError(f"both are the topic {sides[0].topic}; name two")
    # The twins of the period's last records may still be on their way.
    wait_ms = min(period.until, now_ms()) + period.grace_ms - now_ms()
    time.sleep(min(max(wait_ms, 0), LONGEST_WAIT_MS) / 1000)
    with progress("records compared") as show:
        result = reconcile(cluster, *sides, period, fields=fields, examples=examples, progress=show)
    if output_format == "json":
        print_json(_document(result, period))
    else:
        _print(result, period)
    if not result.agree:
        contracts = [side.contract for side in sides if side.contract]
        for name, waiting in (waiting_or_warning(cluster, contracts) or {}).items():
            phrase = waiting_phrase(waiting, now_ms())
            click.echo(f"{name}: {phrase}. Its topic lacks those until a replay.", err=True)
        raise click.exceptions.Exit(1)


def _side(cluster: Cluster, registry: Registry | None, name: str, paths: list[str]) -> Side:
    contract: Contract | None
    if name.endswith(YAML_SUFFIXES) or "/" in name:
        contract = load_checked_contract(Path(name))
        topic = contract.spec.topics.published
    else:
        live = Live.read(cluster).contracts
        by_topic = {
            each.spec.topics.published: each for one in live.values() for each in one.outputs
        }
        contract = by_topic.get(name) or live.get(name)
        topic = contract.spec.topics.published if contract else name
    cluster.partitions(topic)
    if not paths:
        return Side(topic, contract)
    if contract is None:
        raise EnforcerError(f"--field needs a contract to read {topic} by; name its file instead")
    return Side(topic, contract, Digester(contract, registry, paths))


def _print(result: Reconciled, period: Period) -> None:
    old, new = result.old, result.new
    click.echo(
        f"Records from {when(period.since)} to {when(period.until)}: "
        f"{old.records:,} on {old.topic} (old), "
        f"{new.records:,} on {new.topic} (new)"
    )
    if not result.matching and not any(result.differing.values()):
        click.echo("Nothing was compared: neither topic has a keyed record in the period.")
        return
    click.echo(f"Keys that match: {result.matching:,}")
    for kind, count in result.differing.items():
        if count:
            click.echo(f"Keys {WORDS[kind]}: {count:,}")
    if old.keyless or new.keyless:
        click.echo(f"Records without a key, only counted: {old.keyless:,} old, {new.keyless:,} new")
    if result.examples:
        click.echo()
        print_table(
            ["difference", "key", "old", "new", "fields"],
            (
                [each.kind, each.key, _cell(each.old), _cell(each.new), ", ".join(each.fields)]
                for each in result.examples
            ),
        )


def _cell(tally: KeyCount | None) -> str | None:
    if tally is None:
        return None
    return f"{tally.inside:,}, last at partition {tally.partition} offset {tally.offset}"


def _document(result: Reconciled, period: Period) -> dict[str, object]:
    def totals(side: Totals) -> dict[str, object]:
        return {"topic": side.topic, "records": side.records, "keyless": side.keyless}

    def place(tally: KeyCount | None) -> dict[str, int] | None:
        if tally is None:
            return None
        return {"records": tally.inside, "partition": tally.partition, "offset": tally.offset}

    return {
        "since": iso(period.since),
        "until": iso(period.until),
        "agree": result.agree,
        "old": totals(result.old),
        "new": totals(result.new),
        "keys": {"matching": result.matching, **result.differing},
        "examples": [
            {
                "kind": e.kind,
                "key": e.key,
                "old": place(e.old),
                "new": place(e.new),
                "fields": e.fields,
            }
            for e in result.examples
        ],
    }
