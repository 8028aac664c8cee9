"""`enforcer test`: runs the cases beside each contract."""

from pathlib import Path

import click

from enforcer import clock
from enforcer.cli.findings import findings_format, report
from enforcer.gate.cases.running import case_findings
from enforcer.gate.findings import in_file_order
from enforcer.gate.rules import load_findings
from enforcer.judge.validation import survey_checked


@click.command("test", short_help="Run the cases beside each contract.")
@click.argument(
    "dirs", metavar="DIR...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@findings_format
def command(dirs: tuple[Path, ...], output_format: str) -> None:
    """Run each cases.yaml beside a contract, and list the rules that no case breaks.

    Each DIR is a contracts directory or one contract's file. A case passes if its record breaks
    exactly the rules that it names. Cases run in order, and share the stream rules' memory.

    \b
      base: {order_id: a1, currency: EUR}
      cases:
        - {name: a plain order, breaks: []}
        - {name: Swiss francs, record: {currency: CHF}, breaks: ["currency:in"]}
    """
    if any(path.stem.endswith("cases") and path.is_file() for path in dirs):
        raise click.UsageError("name the contract or its folder; its cases are found beside it")
    catalog, problems = survey_checked(dirs)
    findings = case_findings(catalog.contracts.values(), dirs, problems, clock.now_ms())
    report(in_file_order([*load_findings(problems), *findings]), output_format)
