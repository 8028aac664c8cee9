"""`enforcer export`: contracts in the forms that other tools read."""

import json
from pathlib import Path

import click

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.files.discovery import repository_of
from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.json_schema import contract_json_schema
from enforcer.errors import EnforcerError
from enforcer.gate.export.codeowners import codeowners
from enforcer.gate.export.graph import mermaid_graph
from enforcer.gate.export.page import markdown_page
from enforcer.gate.odcs.exporting import to_odcs
from enforcer.judge.validation import load_checked
from enforcer.text.spelling import suggestion


@click.command()
@click.argument("paths", metavar="[DIR|CONTRACT]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--format",
    "form",
    type=click.Choice(["odcs", "markdown", "mermaid", "codeowners", "json-schema"]),
    default="odcs",
    show_default=True,
    help="What to write.",
)
@click.option("--contract", "name", metavar="NAME", help="Only this one, for odcs and markdown.")
@click.option(
    "--bootstrap",
    metavar="HOST:PORT",
    default="localhost:9092",
    show_default=True,
    help="The server that an ODCS file names. Nothing connects to it.",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
)
def command(
    paths: tuple[Path, ...], form: str, name: str | None, bootstrap: str, output: Path | None
) -> None:
    """Write contracts as ODCS, a page, a lineage graph or CODEOWNERS.

    \b
      odcs         one contract in the Open Data Contract Standard 3.1
      markdown     a page for each contract
      mermaid      the lineage of contracts and their consumers
      codeowners   each contract's files, with its owner's and consumers' reviewers
      json-schema  the schema of a contract file, for editors; takes no contract
    """
    if name is not None and form not in ("odcs", "markdown"):
        raise click.UsageError("--contract goes with odcs and markdown")
    if form == "json-schema":
        text = json.dumps(contract_json_schema(), indent=2) + "\n"
    elif not paths:
        raise click.UsageError("name a contract or a directory of them")
    else:
        text = _render(load_checked(paths), form, name, bootstrap)
    if output is None:
        click.echo(text.encode(), nl=False)
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())


def _render(catalog: Catalog, form: str, name: str | None, host: str) -> str:
    if form == "mermaid":
        return mermaid_graph(catalog)
    if form == "codeowners":
        here = Path.cwd()
        root = repository_of(here) or here
        text, silent = codeowners(catalog, root)
        if silent:
            click.echo(f"No `reviewers` in teams.yaml for: {', '.join(silent)}", err=True)
        return text
    chosen = _chosen(catalog, name)
    if form == "markdown":
        return "\n".join(markdown_page(contract, catalog) for contract in chosen)
    if len(chosen) > 1:
        raise EnforcerError(
            f"an ODCS file holds one contract, and there are {len(chosen)}; "
            f"choose with --contract, like --contract {chosen[0].name}"
        )
    return write_yaml(to_odcs(chosen[0], host))


def _chosen(catalog: Catalog, name: str | None) -> list[Contract]:
    if name is None:
        return list(catalog.contracts.values())
    if name not in catalog.contracts:
        raise EnforcerError(f"no contract {name!r}{suggestion(name, catalog.contracts)}")
    return [catalog.contracts[name]]
