"""`enforcer import`: contracts from an Open Data Contract Standard file, or from a subject."""

from collections.abc import Callable
from pathlib import Path

import click

from enforcer.cli.authoring.new_contract import force_option, output_option, write_contracts
from enforcer.cli.options import with_deferred_settings
from enforcer.cli.output import format_option, print_json
from enforcer.gate.odcs.importing import from_odcs
from enforcer.settings import Settings
from enforcer.text.terminal import printable

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(short_help="Make contracts from an ODCS 3 file or a registry subject.")
@click.argument("file", type=_FILE, required=False)
@click.option("--subject", help="A Confluent data contract, in place of FILE: orders-value.")
@click.option("--topic", help="The subject's topic, where its name doesn't tell.")
@output_option
@click.option("--schema", type=_FILE, help="The topic's real schema, in place of a derived one.")
@force_option
@format_option()
@with_deferred_settings
def command(
    file: Path | None,
    subject: str | None,
    topic: str | None,
    output: Path,
    schema: Path | None,
    force: bool,
    output_format: str,
    settings: Callable[[], Settings],
) -> None:
    """Make contracts from an ODCS 3 file, or from a subject of the schema registry.

    Writes a contract for each object in FILE, and lists every clause that it cannot enforce.
    What another tool wrote gives contracts with `mode: observe`.
    """
    if file is not None and not (subject or topic):
        result = from_odcs(file, schema)
    elif subject and not (file or schema):
        # Imported here, so that importing a file starts without an HTTP client.
        from enforcer.gate.confluent.importing import from_subject
        from enforcer.registry.client import Registry

        if not (given := settings()).registry:
            raise click.UsageError("--subject needs --registry URL, or ENFORCER_REGISTRY")
        result = from_subject(Registry.from_settings(given), subject, topic)
    else:
        raise click.UsageError(
            "give FILE, perhaps with --schema; or --subject, perhaps with --topic"
        )
    written, unlisted = write_contracts(output, result.bundles, force=force)
    if output_format == "json":
        left_out = [{"file": p.file, "line": p.line, "message": p.message} for p in result.left_out]
        print_json({"files": written, "not_enforced": left_out, "unlisted_teams": unlisted})
        return
    for path in written:
        click.echo(f"Wrote {printable(path)}")
    if unlisted:
        click.echo(f"Add to teams.yaml: {', '.join(unlisted)}")
    if result.left_out:
        click.echo(f"\nNot enforced ({len(result.left_out)}):")
    for problem in result.left_out:
        click.echo(str(problem))
