"""`enforcer dlq show`."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import click

from enforcer.cli.contracts import contract_given
from enforcer.cli.dlq.next_steps import NextSteps
from enforcer.cli.dlq.options import (
    find_superseded,
    quick_option,
    warn_of_strangers,
    warn_of_undecided,
    with_choice,
)
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option
from enforcer.kafka.embedded import reach
from enforcer.ops.dlq.letters import Choice, DeadLetter, DeadLetterTopic
from enforcer.ops.dlq.remedies import Adviser
from enforcer.ops.dlq.render import LetterShower
from enforcer.ops.dlq.states import LetterState, States
from enforcer.ops.scratch import scratch_database
from enforcer.registry.client import Registry
from enforcer.settings import Settings
from enforcer.text.terminal import printable

TERMINAL_LIMIT = 20


@click.command("show")
@click.argument("contract")
@with_choice
@click.option(
    "--pending", is_flag=True, help="Leave out the letters that were replayed or dismissed."
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Stop after so many ({TERMINAL_LIMIT} on a terminal, else all).",
)
@quick_option
@format_option("jsonl")
@with_settings
def command(
    contract: str,
    choice: Choice,
    pending: bool,
    limit: int | None,
    quick: bool,
    output_format: str,
    settings: Settings,
) -> None:
    """Print dead letters, with pii withheld.

    Each comes with its violations, who is affected, and the decoded record, which needs
    --registry. CONTRACT is a contract's name or file. With --key, the letters are in the order of
    their records, and each says what became of it.
    """
    cluster = reach(settings)
    loaded = contract_given(contract, cluster)
    topic = DeadLetterTopic(cluster, loaded)
    registry = Registry.if_configured(settings)
    shower, choice = LetterShower(loaded, registry), choice.bound_to(loaded, registry)
    if limit is None and sys.stdout.isatty():
        limit = TERMINAL_LIMIT
    most = limit and min(limit, sys.maxsize)  # islice takes no more
    adviser = Adviser(cluster, registry, loaded)
    overtaken: set[str] = set()  # what later records make of the letters that were shown
    any_held = False

    def shown(letter: DeadLetter, state: LetterState) -> dict[str, Any]:
        nonlocal any_held
        if state.overtaken:
            overtaken.add(state.overtaken)
        document = shower.show(letter, state, states.history(letter))
        is_wanted = output_format == "text" and not shower.trouble
        if letter.is_held:
            any_held |= state.pending
        elif is_wanted and state.pending and state.overtaken not in ("stale", "incomplete"):
            adviser.note(letter)
        return document

    with scratch_database() as database, closing(topic.read(choice)) as letters:
        cluster.partitions(topic.name)  # fails before any JSON is begun
        states = States(database, cluster, loaded, settled=False)
        if not quick:
            find_superseded(states, choice)
        ordered = letters if choice.key is None else states.in_order(letters)
        stated = ((letter, states.of(letter)) for letter in ordered)
        stated = (each for each in stated if not pending or each[1].pending)
        _PRINTERS[output_format](shown(*each) for each in islice(stated, most))
        if limit is not None and next(stated, None):
            click.echo(f"Stopped after {limit:,}; raise --limit for more.", err=True)
    if output_format == "text":
        steps = NextSteps(settings, contract, choice, bool(loaded.spec.cdc))
        ways = [steps.for_superseded()] if "stale" in overtaken else []
        ways += steps.for_rejected(adviser.remedies)
        ways += steps.for_overtaken(overtaken, strict=loaded.spec.key.order == "strict")
        if adviser.remedies and not quick and overtaken <= {"stale"}:
            ways += steps.for_abandoned()
        if any_held:
            ways.append(steps.for_waiting())
        if ways:
            click.echo("\n".join(["", *ways]), err=True)
    if shower.trouble:
        click.echo(f"warning: records were not decoded: {printable(shower.trouble)}", err=True)
    warn_of_strangers(topic)
    warn_of_undecided(choice)


def _print_text(letters: Iterable[dict[str, Any]]) -> None:
    count = 0
    for count, letter in enumerate(letters, 1):
        lines = (line if line.isprintable() else printable(line) for line in _lines(letter))
        click.echo("\n" * (count > 1) + "\n".join(lines))
    if not count:
        click.echo("No dead letter matches.")


def _lines(letter: dict[str, Any]) -> Iterator[str]:
    source, record = letter["source"], letter["record"]
    yield f"{source['topic']} partition {source['partition']} offset {source['offset']}"
    reason, held, awaited = letter["dismissed"], letter["held"], letter["waits_for"]
    written = f"{letter['at']} by {letter['contract']} {letter['version']}"
    is_pending = letter["replayed_as"] is None and not reason
    facts = {
        "copy of": letter["copy_of"] is not None and f"offset {letter['copy_of']}",
        "held" if held else "rejected": written,
        "behind": awaited and f"partition {awaited['partition']} offset {awaited['offset']}",
        "owner": letter["owner"] + (f", tier {letter['tier']}" if letter["tier"] else ""),
        "awaited by" if held else "lost by": ", ".join(letter["consumers"]),
        "downstream": ", ".join(letter["downstream"]),
        "replayed": _replay_of(letter),
        "mended": ", ".join(letter["mended"]),
        "dismissed": reason and f"{reason['at']} by {reason['by']}: {reason['why']}",
        "state": is_pending and "pending",
        "superseded": letter["superseded"] and "a later published record replaces it",
        "truncated": letter["truncated"] and f"lacks its {', '.join(letter['truncated'])}",
    }
    yield from (f"  {name:<11} {fact}" for name, fact in facts.items() if fact)
    for found in letter["violations"]:
        yield f"  violation   {found['rule']}" + (f" at {found['path']}" if found["path"] else "")
        yield f"    expected  {found['expected']}"
        yield f"    observed  {found['observed']}"
        if found["read_by"]:
            yield f"    read by   {', '.join(found['read_by'])}"
    if letter["omitted"]:
        yield f"  and {letter['omitted']:,} more, among {', '.join(letter['rules'])}"
    if "type" in letter:
        yield f"  type        {letter['type']}"
    if letter["schema_id"] is not None:
        yield f"  schema      {letter['schema_id']}"
    yield f"  key         {_json(record['key'])}"
    yield from (f"  header      {name}: {_json(value)}" for name, value in record["headers"])
    if record["decoded"] and isinstance(record["value"], dict):
        yield "  record"
        yield from (f"    {name}: {_json(value)}" for name, value in record["value"].items())
    elif "hex" not in record or not record["value"].startswith(f"0x{record['hex']}"):
        yield f"  value       {_json(record['value'])}"
    if "hex" in record:
        yield f"  hex         {record['hex']}"


def _replay_of(letter: dict[str, Any]) -> str | None:
    offset, successor, source = letter["replayed_as"], letter["replayed_to"], letter["source"]
    if offset is None:
        return None
    if letter["held"] and (offset, successor) == (source["offset"], None):
        return "by the relay, as it arrived while its key was being released"
    return f"as offset {offset} of {successor or source['topic']}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _print_json(letters: Iterable[dict[str, Any]]) -> None:
    """One document, written a letter at a time."""
    click.echo('{"dead_letters": [', nl=False)
    for position, letter in enumerate(letters):
        click.echo(("," if position else "") + "\n  " + json.dumps(letter), nl=False)
    click.echo("\n]}")


def _print_json_lines(letters: Iterable[dict[str, Any]]) -> None:
    for letter in letters:
        click.echo(json.dumps(letter))


_PRINTERS: dict[str, Callable[[Iterable[dict[str, Any]]], None]] = {
    "text": _print_text,
    "json": _print_json,
    "jsonl": _print_json_lines,
}
