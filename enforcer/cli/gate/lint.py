"""`enforcer lint`: checks that contracts are complete and agree."""

from pathlib import Path

import click

from enforcer import clock
from enforcer.cli.findings import findings_format, report, seldom_collecting
from enforcer.gate.findings import in_file_order
from enforcer.gate.lint import lint
from enforcer.gate.rules import load_findings
from enforcer.judge.validation import survey_checked


@click.command("lint", short_help="Check contracts for gaps, contradictions and lineage faults.")
@click.argument(
    "dirs", metavar="DIR...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@findings_format
@seldom_collecting()
def command(dirs: tuple[Path, ...], output_format: str) -> None:
    """Check that contracts load, are complete and agree with each other.

    Each DIR is a contracts directory or one contract's file. Its policy.yaml sets the limits,
    and the severity of each rule. No broker is needed.
    """
    catalog, problems = survey_checked(dirs)
    findings = lint(catalog, clock.today())
    report(in_file_order([*load_findings(problems), *findings]), output_format)
