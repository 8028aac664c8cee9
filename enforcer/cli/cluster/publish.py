"""`enforcer publish`"""

from dataclasses import asdict
from pathlib import Path

import click

from enforcer.cli.findings import findings_format, report
from enforcer.cli.options import TimeParam, with_settings
from enforcer.cli.output import print_json, progress
from enforcer.gate.formats import render
from enforcer.gate.rules import load_findings
from enforcer.judge.validation import survey_checked
from enforcer.kafka.cluster import Cluster
from enforcer.ops.findings import at_cluster
from enforcer.ops.publish.apply import apply
from enforcer.ops.publish.plan import Planner, ReleasePlan, ReleaseRequest, ReleaseStep
from enforcer.registry.client import Registry
from enforcer.settings import Settings
from enforcer.text.terminal import printable

ROTATION = "change the namespace's key; replicas with another stop serving what needs it"


def _check_reason(_ctx: click.Context, _param: click.Parameter, reason: str | None) -> str | None:
    # Without this, `--force --dry-run` would release for the reason "--dry-run".
    if reason is not None and (not reason.strip() or reason.startswith("-")):
        raise click.BadParameter('give a reason, such as --force "INC-42: approved by finance"')
    return reason


@click.command()
@click.argument(
    "directories", metavar="DIR...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@click.option("--dry-run", is_flag=True, help="Run every check and say what would be done.")
@click.option(
    "--force",
    metavar="REASON",
    callback=_check_reason,
    help="Release despite failed checks, and record why. A breaking change is still refused.",
)
@click.option(
    "--retire",
    multiple=True,
    metavar="CONTRACT",
    help="Retire a live contract. One that was deleted from DIR is retired without this.",
)
@click.option(
    "--rotate-mask-key",
    is_flag=True,
    help="Make ENFORCER_MASK_KEY the namespace's key. Every hash changes, so no key may wait.",
)
@click.option(
    "--since",
    type=TimeParam(),
    default="7d",
    show_default=True,
    help="How far back the audit of a tier-1 or gold contract goes.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=100_000,
    show_default=True,
    help="How many of the newest records that audit judges.",
)
@findings_format
@with_settings
def command(
    directories: tuple[Path, ...],
    dry_run: bool,
    force: str | None,
    retire: tuple[str, ...],
    rotate_mask_key: bool,
    since: int,
    limit: int,
    output_format: str,
    settings: Settings,
) -> None:
    """Release contracts to a cluster.

    Lints them, compares them with what is live, creates their topics, registers their schemas
    and keeps an audit record. If any check fails, nothing is changed. Running it again changes
    nothing.
    """
    if not directories and not retire and not rotate_mask_key:
        raise click.UsageError("name a contracts directory")
    catalog, problems = survey_checked(directories)
    if problems:
        report(load_findings(problems), output_format)
    framed = any(contract.format.wire.has_subjects for contract in catalog.contracts.values())
    registry = Registry.from_settings(settings) if framed else None
    cluster = Cluster(settings)
    request = ReleaseRequest(directories, since, limit, retire, force, rotate_mask_key)
    with progress("records audited") as show:
        plan = Planner(cluster, registry, catalog, request, show).plan()
    if not plan.refused and not dry_run:
        apply(cluster, registry, plan)
    _print(plan, dry_run, output_format)


def _print(plan: ReleasePlan, dry_run: bool, output_format: str) -> None:
    steps = [] if plan.refused else [step for step in plan.steps if step.actions]
    rotates = bool(plan.new_mask_key) and not plan.refused
    if plan.refused:
        outcome, closing = "refused", "Refused. Nothing was changed."
    elif not steps and not rotates:
        outcome, closing = "unchanged", "All is live already. Nothing was changed."
    elif dry_run:
        outcome, closing = "planned", "This was a dry run. Nothing was changed."
    else:
        outcome, closing = "published", "Published."
    if output_format == "json":
        findings = [asdict(finding) for finding in plan.findings]
        document = {"outcome": outcome, "releases": [*map(_release, steps)], "findings": findings}
        print_json(document | ({"rotates_mask_key": True} if rotates else {}))
    elif output_format == "text":
        if plan.findings:
            click.echo(render(plan.findings, "text", "checks"))
        for step in steps:
            click.echo(f"{step.contract.name} {step.contract.spec.version}")
            click.echo("\n".join(f"  {printable(action)}" for action in step.actions))
        if rotates:
            click.echo(f"mask key\n  {ROTATION}")
        click.echo(closing)
    else:
        done = [f"{step.contract.name}: {'; '.join(step.actions)}." for step in steps]
        done += [f"mask key: {ROTATION}."] * rotates
        notices = [at_cluster(f"release.{outcome}", "notice", line) for line in done or [closing]]
        report([*plan.findings, *notices], output_format)
    if plan.refused:
        click.get_current_context().exit(1)


def _release(step: ReleaseStep) -> dict[str, object]:
    return {
        "contract": step.contract.name,
        "version": step.contract.spec.version,
        "commit": step.commit,
        "checks": step.checks,
        "actions": step.actions,
    }
