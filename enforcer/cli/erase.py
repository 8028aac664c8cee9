"""`enforcer erase`."""

from collections.abc import Iterator
from dataclasses import asdict

import click

from enforcer.cli.contracts import contract_given
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, progress
from enforcer.kafka.embedded import reach
from enforcer.ops.dlq.where import Where
from enforcer.ops.erase.erasure import Erasure
from enforcer.ops.erase.person import Person
from enforcer.ops.erase.report import Copies, ErasureReport, State
from enforcer.rules.values import counted
from enforcer.settings import Settings
from enforcer.text.terminal import printable

_STATES: dict[State, str] = {
    "stored": "",
    "waiting": ", not yet judged",
    "replaced": ", replaced and awaiting compaction",
    "tombstone": ", each a tombstone with only the key",
    "aborted": ", aborted but readable with read_uncommitted",
}


@click.command("erase")
@click.argument("contract")
@click.option("--key", metavar="TEXT", help="The person's record key: its text, or decoded value.")
@click.option("--where", metavar="CEL", help="A condition that only the person's records meet.")
@click.option("--why", required=True, help="The request's ticket, for the audit trail.")
@click.option("--dry-run", is_flag=True, help="Report what it would do, and write nothing.")
@format_option()
@with_settings
def command(
    contract: str,
    key: str | None,
    where: str | None,
    why: str,
    dry_run: bool,
    output_format: str,
    settings: Settings,
) -> None:
    """Erase one person, and report every copy that remains.

    CONTRACT is a contract's name or file. It removes the person's dead letters, deletes their keys
    from compacted outputs, and makes `references` forget them. That can't be undone, so try
    --dry-run first. After an interruption, run it again. Exits with 1 while a copy remains, or
    anything could not be checked.

    \b
      enforcer erase orders --where 'email == "ann@example.com"' --why DSR-1041
    """
    if (key is None) == (where is None) or not (key or where):
        raise click.UsageError("give either --key or --where")
    cluster = reach(settings)
    loaded = contract_given(contract, cluster)
    if where is not None:
        Where(where, loaded, None)  # a mistake in it is told before anything else
    person = Person(key, where, settings.mask_key)
    with progress("records read") as show:
        report = Erasure(cluster, loaded, person, why, show).run(dry_run=dry_run)
    if output_format == "json":
        print_json(asdict(report) | {"complete": report.is_complete})
    else:
        click.echo("\n".join(map(printable, _lines(report))))
    if not report.is_complete or (dry_run and report.removed.dead_letters):
        raise click.exceptions.Exit(1)


def _lines(report: ErasureReport) -> Iterator[str]:
    removed, dry_run = report.removed, report.dry_run
    yield (
        f"Dry run of an erasure from {report.contract}"
        if dry_run
        else (f"Erasure {report.id} from {report.contract}")
    )
    yield f"  at       {report.at}"
    yield f"  by       {report.by}"
    yield f"  why      {report.why}"
    yield f"  subject  chosen by --{report.chosen_by}, keyed hash {report.subject or 'unknown'}"
    yield from ("", "Would do" if dry_run else "Done")
    yield f"  {counted(removed.dead_letters, 'dead letter')} removed"
    yield f"  {counted(removed.tombstones, 'tombstone')} sent"
    yield f"  {counted(removed.forgotten, 'published record')} forgotten by `references`"
    if removed.letters_moved:
        yield f"  {counted(removed.letters_moved, 'other letter')} written again, unchanged"
    if removed.strangers_moved:
        yield f"  {counted(removed.strangers_moved, 'record')} of another writer written again too"
    if report.remaining:
        yield from ("", "Copies now, besides those letters" if dry_run else "Copies that remain")
        for copies in report.remaining:
            yield from _of_copies(copies)
    if report.unchecked:
        yield from ("", "Not checked")
        for one in report.unchecked:
            what = "the topic" if one.records is None else counted(one.records, "record")
            yield f"  {one.topic}: {what}: {one.why}"
    yield from ("", "Hashes, without any value")
    yield from (f"  {topic}: {kept}" for topic, kept in report.hashes.items())
    yield from ("", "Searched, with aborted records")
    yield from (f"  {topic}: by {method}" for topic, method in report.searched.items())
    yield ""
    if report.is_complete:
        yield f"No {'other ' * dry_run}copy was found on these topics."
    else:
        left = counted(sum(copies.records for copies in report.remaining), "record")
        yield (
            f"Not complete: {left} found"
            + ", and not all was checked" * bool(report.unchecked)
            + "."
        )


def _of_copies(copies: Copies) -> Iterator[str]:
    role = copies.role.replace("_", " ") + (f" of {copies.contract}" if copies.contract else "")
    what = counted(copies.records, "record") + " with a mention of the person" * (not copies.theirs)
    places = (f"{offset} on partition {p}" for p, offset in sorted(copies.last_offsets.items()))
    yield f"  {copies.topic} ({role}): {what}{_STATES[copies.state]}"
    yield f"    expires  {copies.expires}"
    yield f"    last at  offset {', '.join(places)}"
    yield f"    sooner   {copies.sooner}."
