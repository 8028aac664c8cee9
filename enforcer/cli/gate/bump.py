"""`enforcer bump`: raises versions, and keeps replaced schemas."""

from collections.abc import Callable
from pathlib import Path

import click

from enforcer import clock
from enforcer.cli.findings import report
from enforcer.cli.gate.against import sides_against
from enforcer.cli.options import with_deferred_settings
from enforcer.contract.contract import Contract
from enforcer.contract.files.discovery import file_identity
from enforcer.contract.files.editing import save
from enforcer.contract.loading import load_contract
from enforcer.errors import EnforcerError
from enforcer.gate import sides
from enforcer.gate.bump import bump, with_break
from enforcer.gate.changes import Comparison
from enforcer.gate.diff import LEVELS, Level, diff_contracts, predecessors
from enforcer.gate.git import GitError
from enforcer.gate.rules import BREAKING, RULES
from enforcer.judge.validation import load_checked_contract
from enforcer.settings import Settings
from enforcer.text.terminal import printable


@click.command("bump", short_help="Raise contracts' versions, and keep their replaced schemas.")
@click.argument(
    "paths", metavar="DIR|CONTRACT...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--against",
    metavar="GITREF|live",
    help="The commit that holds the old version (HEAD), or its release.",
)
@click.option(
    "--from",
    "old_path",
    type=click.Path(exists=True, path_type=Path),
    help="The old version's file or directory, in place of a commit.",
)
@click.option("--level", type=click.Choice(LEVELS), help="Raise it at least this far.")
@click.option(
    "--break", "why", metavar="WHY", help="Declare a schema break, for every consumer to accept."
)
@with_deferred_settings
def command(
    paths: tuple[Path, ...],
    against: str | None,
    old_path: Path | None,
    level: Level | None,
    why: str | None,
    settings: Callable[[], Settings],
) -> None:
    """Raise the version as far as the changes need, and add the replaced schema to `history`.

    Edit the contracts or their schemas first. Comments are kept, and a second run changes
    nothing. Exits with 1, changing nothing, if a change is breaking and --break doesn't cover
    it. It never sets `accepts`: that is for the consumers.
    """
    if against and old_path:
        raise click.UsageError("give --against or --from, not both")
    if len(paths) > 1 and old_path and old_path.is_file():
        raise click.UsageError("for several contracts, --from must be a directory")
    base = str(old_path or against or "HEAD")
    edits: dict[object, Comparison] = {}
    for path in paths:
        try:
            for both in _comparisons(path, old_path, base, settings):
                edits[file_identity(both.new.file)] = both
        except GitError as error:
            raise EnforcerError(f"{error}. Or name the old version with --from.") from None
    if why is not None and len(edits) > 1:
        raise click.UsageError("--break is for one contract at a time; name its file")

    options = ["--from", str(old_path)] if old_path else ["--against", against] if against else []
    planned = [
        (both, both.new if why is None else with_break(both, why)) for both in edits.values()
    ]
    if breaking := [
        finding
        for both, new in planned
        for finding in diff_contracts(both.old, new, both.policy, both.today, bump_options=options)
        if RULES[finding.rule].outcome is BREAKING
    ]:
        report(breaking, "text")
    for both, new in planned:
        _apply(both, new, level, base)


def _comparisons(
    path: Path, old_path: Path | None, base: str, settings: Callable[[], Settings]
) -> list[Comparison]:
    """Each contract at `path` with its old version. In a directory, a new one is passed over."""
    named = None if path.is_dir() else load_checked_contract(path)
    found = sides.from_paths(old_path, path) if old_path else sides_against(path, base, settings)
    for finding in found.findings:
        if finding.severity == "error":
            raise EnforcerError(f"{finding.place}: {finding.message}")
    contracts = found.new if named is None else {named.name: named}
    earlier, today = predecessors(found.old, contracts), clock.today()
    if not earlier:
        what = f"any contract in {path}" if named is None else named.name
        raise EnforcerError(f"{base} has no valid version of {what} to compare with")
    for name in sorted(contracts.keys() - earlier.keys()):
        click.echo(printable(f"{name}: {base} has no valid version of it, so it is left as it is"))
    return [Comparison(old, contracts[name], found.policy, today) for name, old in earlier.items()]


def _apply(both: Comparison, new: Contract, level: Level | None, base: str) -> None:
    """`new` is the contract as it is written, or with the break that is yet to be saved."""
    old, written = both.old, both.new
    if declared := new.digest != written.digest:
        save(new.file, new.bundle[new.file.name])
    version, history = bump(Comparison(old, new, both.policy, both.today), level)
    if version != written.spec.version:
        click.echo(f"{new.name}: {written.spec.version} -> {version}")
    if declared:
        click.echo(
            f"{new.name}: {version} breaks with {old.spec.version}, and starts a new history"
        )
    if history:
        click.echo(printable(f"{new.name}: the schema of {old.spec.version} is kept as {history}"))
    if version == written.spec.version and not history and not declared:
        click.echo(printable(f"{new.name}: {version} needs no bump against {base}"))
    for finding in diff_contracts(old, load_contract(new.file), both.policy, both.today):
        if finding.severity == "error":
            click.echo(printable(f"{finding.place}: {finding.rule}: {finding.message}"))
