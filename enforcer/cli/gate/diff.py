"""`enforcer diff`: classifies the changes between two versions."""

from collections.abc import Callable
from pathlib import Path

import click

from enforcer import clock
from enforcer.cli.findings import findings_format, report, seldom_collecting
from enforcer.cli.gate.against import is_live, sides_against
from enforcer.cli.options import with_deferred_settings
from enforcer.contract.model import Compatibility
from enforcer.contract.policy import Policy
from enforcer.gate import sides
from enforcer.gate.changes import Comparison
from enforcer.gate.diff import diff_catalogs, diff_schemas
from enforcer.gate.findings import in_file_order
from enforcer.settings import Settings
from enforcer.text.terminal import printable


@click.command("diff", short_help="Classify changes as safe, needing approval or breaking.")
@click.argument("first", metavar="[OLD]", type=click.Path(exists=True, path_type=Path))
@click.argument("second", metavar="NEW", required=False, type=click.Path(path_type=Path))
@click.option(
    "--against",
    metavar="GITREF|live",
    help="Compare NEW with itself at this commit, or with its last release on the cluster.",
)
@click.option(
    "--compatibility",
    type=click.Choice(["full", "backward", "forward"]),
    help="For bare schemas, which have no contract to say it (full).",
)
@findings_format
@with_deferred_settings
@seldom_collecting()
def command(
    first: Path,
    second: Path | None,
    against: str | None,
    compatibility: Compatibility | None,
    output_format: str,
    settings: Callable[[], Settings],
) -> None:
    """Classify every change, and name the consumers whom it affects.

    OLD and NEW are contracts directories, contract files or bare schemas. A safe change
    needs only a version bump. A weakened promise needs a major bump and each affected
    consumer's `accepts`. A breaking change always fails. Only `live` needs a broker.

    \b
      enforcer diff contracts --against origin/main
      enforcer diff contracts --against live --bootstrap kafka:9092
      enforcer diff old/orders.avsc new/orders.avsc
    """
    if (second is None) == (against is None):
        raise click.UsageError("give OLD and NEW, or NEW and --against GITREF")
    if second is not None and not second.exists():
        raise click.UsageError(f"{printable(second)} does not exist; a commit goes after --against")
    new, today = second or first, clock.today()
    if sides.is_schema(first) != sides.is_schema(new):
        raise click.UsageError("a bare schema can be compared only with another")
    if sides.is_schema(new):
        if is_live(against, new):
            raise click.UsageError("a bare schema has no release; name its contract")
        mode = compatibility or "full"
        old = (
            sides.schema_contract(first, mode, past=True, like=new)
            if against is None
            else sides.schema_contract_at(new, against, mode)
        )
        latest = sides.schema_contract(new, mode, like=old.spec.format)
        pair = Comparison(old, latest, Policy(), today)
        if old.spec.format != pair.after.format:
            raise click.UsageError(
                f"one schema is {old.spec.format}, the other {pair.after.format}"
            )
        findings = diff_schemas(pair)
    elif compatibility:
        raise click.UsageError("--compatibility is for bare schemas; a contract has its own")
    else:
        both = (
            sides.from_paths(first, new)
            if against is None
            else sides_against(new, against, settings)
        )
        options = ["--from", str(first)] if against is None else ["--against", against]
        findings = diff_catalogs(both.old, both.new, both.policy, today, bump_options=options)
        findings = in_file_order(both.findings + findings)
    report(findings, output_format)
