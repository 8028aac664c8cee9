"""`enforcer dlq replay`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import get_args

import click

from enforcer.cli.contracts import contract_given
from enforcer.cli.dlq.next_steps import IN_FLIGHT, NextSteps
from enforcer.cli.dlq.options import warn_of_undecided, with_choice
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, progress
from enforcer.contract.contract import Contract
from enforcer.journal.accepted import read_accepted
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.embedded import reach
from enforcer.ops.dlq.letters import Choice
from enforcer.ops.dlq.mend.preview import ABSENT
from enforcer.ops.dlq.replay.outcome import OutOfTurn, Reason, ReplayOutcome, ReplayRequest
from enforcer.ops.dlq.replay.replay import Replay
from enforcer.registry.client import Registry
from enforcer.rules.values import WITHHELD, counted
from enforcer.settings import Settings
from enforcer.text.terminal import printable

WHY: dict[Reason, str] = {
    "still_failing": "still rejected by the contract",
    "stale": "superseded, as the key has a later record; --allow-stale sends any but a truncate",
    "overtaken": "the key has a later record, and the contract has no `key.order`",
    "incomplete": (
        "the key's later record lacks a large (TOASTed) value, so neither has the whole row"
    ),
    "late_truncate": "a truncate, and rows may have been written since",
    "maybe_stale": ("the key has a record that may be later; --allow-stale overrides this"),
    "unchecked": "only the relay can check the broken rule; name it in --rule to retry",
    "truncated": "cut short to fit the dead-letter topic",
    "headers_lost": "the headers could not be kept",
    "refused": "ingress would refuse the size, timestamp or partition",
    "other_ingress": "from a topic that is no longer the contract's ingress",
    "unmendable": "can't be mended as asked",
    "other_partitions": (
        "the successor has another number of partitions, so the key's is unknown; give both "
        "ingress topics as many, or have the producer send it again"
    ),
    "waiting": "behind an earlier letter of the key, which must be replayed or dismissed first",
    "in_flight": IN_FLIGHT,
    "behind_lost": (
        "behind a letter that is gone from the dead-letter topic; if it can't be had again, "
        "`dlq dismiss --lost` ends the wait"
    ),
    "unqueued": (
        "the relay has lost the key's queue, so later records may have gone ahead; --allow-stale "
        "overrides this"
    ),
}
_OVERTAKEN_UNDER_STRICT = "the key has a later record, published or waiting"


@click.command("replay")
@click.argument("contract")
@with_choice
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="PATH=CEL",
    help="Change this field in each record; repeatable. `this` is its value, and null removes it.",
)
@click.option(
    "--set-header",
    "header_settings",
    multiple=True,
    metavar="NAME=CEL",
    help="Set this header in each record, or remove it with null; repeatable.",
)
@click.option(
    "--reencode", is_flag=True, help="Write each record in the contract's present schema."
)
@click.option(
    "--to", "successor", metavar="CONTRACT", help="Re-encode for this successor, and send there."
)
@click.option(
    "--mend-again", is_flag=True, help="Let --set change a field that a replay has set before."
)
@click.option("--dismissed", is_flag=True, help="Also send the letters that were dismissed.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
@click.option("--allow-stale", is_flag=True, help="Also send records whose key has a later one.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Send at most so many.")
@format_option()
@with_settings
def command(
    contract: str,
    choice: Choice,
    assignments: tuple[str, ...],
    header_settings: tuple[str, ...],
    reencode: bool,
    successor: str | None,
    mend_again: bool,
    dismissed: bool,
    dry_run: bool,
    allow_stale: bool,
    limit: int | None,
    output_format: str,
    settings: Settings,
) -> None:
    """Send the dead letters that now pass back through ingress.

    CONTRACT is a contract's name or file. Each record keeps its key, partition, timestamp,
    headers and value, unless they are mended. They go in source order. None is ever sent twice,
    so after an interruption just run it again. Exits with 1 when a chosen record is held back.
    Under `key.order: strict`, a letter brings along the records that wait behind it.

    \b
      enforcer dlq replay orders --rule total:max --set 'total=total / 100' --dry-run
    """
    cluster = reach(settings)
    loaded = contract_given(contract, cluster)
    registry = Registry.if_configured(settings)
    target = loaded if successor is None else contract_given(successor, cluster)
    request = ReplayRequest(
        choice.bound_to(loaded, registry),
        dry_run,
        allow_stale,
        limit,
        settings=assignments,
        reencode=reencode,
        successor=None if successor is None else target,
        dismissed=dismissed,
        mend_again=mend_again,
        header_settings=header_settings,
    )
    with ExitStack() as stack:
        meters = {}

        def show(stage: str, done: int) -> None:
            if stage not in meters:
                meters[stage] = stack.enter_context(progress(stage))
            meters[stage](done)

        replay = Replay(cluster, registry, loaded, request, show)
        for warning in _warnings(cluster, target):
            click.echo(f"warning: {warning}", err=True)
        outcome = replay.run()
    if output_format == "json":
        print_json(_document(loaded, target, outcome, dry_run))
    else:
        click.echo("\n".join(map(printable, _lines(loaded, target, outcome, dry_run))))
        cdc = bool(loaded.spec.cdc)
        steps = NextSteps(settings, contract, choice, cdc, assignments, reencode, successor)
        steps = replace(steps, header_settings=header_settings)
        if ways := list(_next_steps(steps, request, outcome, target)):
            click.echo("\n".join(["", *ways]))
    if warn_of_undecided(request.choice) or outcome.held:
        raise click.exceptions.Exit(1)


def _warnings(cluster: Cluster, contract: Contract) -> Iterator[str]:
    accepted = read_accepted(cluster).get(contract.spec.topics.ingress)
    if accepted and accepted.digest != contract.digest:
        yield (
            f"the relays last accepted another text of {contract.name} (version "
            f"{printable(accepted.version)}). Until they have this one, a replayed record may "
            "become a dead letter again"
        )
    if contract.spec.mode == "paused":
        yield f"{contract.name} is paused, so replayed records will wait on ingress"


def _next_steps(
    steps: NextSteps, request: ReplayRequest, outcome: ReplayOutcome, target: Contract
) -> Iterator[str]:
    held = outcome.held
    if request.dry_run and outcome.sent and outcome.dropped:
        yield steps.for_dropped(outcome.dropped, target.spec.retired)
    elif request.dry_run and outcome.sent:
        switches = ("allow_stale", "dismissed", "mend_again")
        flags = [f"--{name.replace('_', '-')}" for name in switches if getattr(request, name)]
        flags += ["--limit", str(request.limit)] if request.limit else []
        yield steps.replay("To send them", *flags)
    # The other ways out choose every pending letter, so they wait until all that can go has gone.
    elif held and not outcome.beyond_limit:
        # `dismiss --superseded` knows only the old contract's own records.
        superseded = {"stale"} & held.keys() if request.successor is None else set()
        if superseded:
            yield steps.for_superseded()
        if held.keys() & {"still_failing", "unmendable", "unchecked", "truncated", "headers_lost"}:
            yield from steps.for_rejected(outcome.remedies)
        elif "waiting" in held:
            yield steps.for_awaited()
        yield from steps.for_overtaken(held, strict=target.spec.key.order == "strict")
        if held.keys() - superseded - set(get_args(OutOfTurn)) and not outcome.overtaken:
            yield from steps.for_abandoned()


def _lines(
    contract: Contract, target: Contract, outcome: ReplayOutcome, dry_run: bool
) -> Iterator[str]:
    if not outcome.chosen:
        yield f"No dead letter of {contract.name} matches. `enforcer dlq list` shows what there is."
        return
    yield (
        f"{'Would send' if dry_run else 'Sent'} {outcome.sent:,} of the {outcome.chosen:,} chosen "
        f"to {target.spec.topics.ingress}, judged by {target.name} {target.spec.version}."
    )
    if outcome.already_replayed:
        yield f"{outcome.already_replayed:,} replayed before."
    if outcome.dismissed:
        yield f"{outcome.dismissed:,} dismissed; --dismissed sends them too."
    if outcome.mended_before:
        yield (
            f"{outcome.mended_before:,} keep what an earlier replay set in these fields; "
            "--mend-again overrides this."
        )
    for path, count in outcome.left_out.most_common():
        yield f"{count:,} lose {path}, which the contract's schema lacks."
    if outcome.beyond_limit:
        yield f"{outcome.beyond_limit:,} beyond --limit."
    if outcome.keys_released and not outcome.unjudged:
        verb = "would flow" if dry_run else "flows" if outcome.keys_released == 1 else "flow"
        yield f"{counted(outcome.keys_released, 'key')} {verb} again."
    if outcome.unjudged:
        yield (
            "The relay has not judged them all yet. Records that reach it first are held too, "
            "so check `enforcer dlq list` once it has."
        )
    for reason, why in WHY.items():
        if held := outcome.held.get(reason):
            if reason == "overtaken" and contract.spec.key.order == "strict":
                why = _OVERTAKEN_UNDER_STRICT
            yield f"{held.records:,} held back: {why}."
            yield from (f"  {rule}: {count:,}" for rule, count in held.rules.most_common())
            places = [f"partition {at.partition} offset {at.offset}" for at in held.examples]
            yield f"  {'such as' if held.records > len(places) else 'at'} {', '.join(places)}"
    for source, changes in outcome.previews:
        yield f"Partition {source.partition} offset {source.offset}:" + " no value changes" * (
            not changes
        )
        for path, *sides in changes:
            before, after = (
                side if side in (ABSENT, WITHHELD) else json.dumps(side, ensure_ascii=False)
                for side in sides
            )
            yield f"  {path}: {before} -> {after}"


def _document(
    contract: Contract, target: Contract, outcome: ReplayOutcome, dry_run: bool
) -> dict[str, object]:
    return {
        "contract": contract.name,
        "version": contract.spec.version,
        "dry_run": dry_run,
        "chosen": outcome.chosen,
        "sent": outcome.sent,
        "already_replayed": outcome.already_replayed,
        "dismissed": outcome.dismissed,
        "to": target.name,
        "mended_before": outcome.mended_before,
        "left_out": dict(outcome.left_out.most_common()),
        "previews": [
            {"source": source._asdict(), "changes": [change._asdict() for change in changes]}
            for source, changes in outcome.previews
        ],
        "beyond_limit": outcome.beyond_limit,
        "keys_released": outcome.keys_released,
        "keys_waiting": outcome.keys_waiting,
        "unjudged": outcome.unjudged,
        "held": {
            reason: {
                "records": held.records,
                "rules": dict(held.rules.most_common()),
                "examples": [source._asdict() for source in held.examples],
            }
            for reason, held in outcome.held.items()
        },
    }
