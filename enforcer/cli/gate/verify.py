"""`enforcer verify`: checks what consumers expect of a contract."""

from pathlib import Path

import click

from enforcer.cli.findings import findings_format, report, seldom_collecting
from enforcer.contract.catalog import Catalog
from enforcer.contract.files.schema_file import load_schema_file
from enforcer.contract.roots import rooted_like
from enforcer.errors import EnforcerError
from enforcer.gate.findings import Finding, in_file_order
from enforcer.gate.rules import load_findings
from enforcer.gate.verify import verify, verify_consumer
from enforcer.judge.validation import survey_checked
from enforcer.text.spelling import suggestion


@click.command("verify", short_help="Prove that contracts give consumers what they expect.")
@click.argument(
    "dirs", metavar="DIR...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--consumer", metavar="NAME", help="Verify this consumer only.")
@click.option(
    "--schema",
    "schemas",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The consumer's reader schema, in place of the one that the contract names. Repeat it "
    "for referenced types, which come first.",
)
@findings_format
@seldom_collecting()
def command(
    dirs: tuple[Path, ...], consumer: str | None, schemas: tuple[Path, ...], output_format: str
) -> None:
    """Check each consumer's reader schema, `reads` and `expects` against the contract.

    Each DIR is a contracts directory or one contract's file. No broker is needed.

    \b
    In the producer's repository:
      enforcer verify contracts
    In a consumer's, beside a checkout of the producer's:
      enforcer verify ../shop/contracts/orders --consumer finance_mart --schema order.avsc
    """
    if schemas and consumer is None:
        raise click.UsageError("--schema needs --consumer, to say whose it is")
    catalog, problems = survey_checked(dirs)
    findings = load_findings(problems)
    if consumer is None:
        findings += verify(catalog)
    elif not problems or _consumers(catalog) >= {consumer}:
        findings += _verify_one(catalog, consumer, schemas)
    report(in_file_order(findings), output_format)


def _consumers(catalog: Catalog) -> set[str]:
    return {name for contract in catalog.contracts.values() for name in contract.spec.consumers}


def _verify_one(catalog: Catalog, consumer: str, schemas: tuple[Path, ...]) -> list[Finding]:
    read = [c for c in catalog.contracts.values() if consumer in c.spec.consumers]
    if not read:
        hint = suggestion(consumer, _consumers(catalog)) or "; add it under `consumers`"
        raise EnforcerError(f"no contract here has the consumer {consumer}{hint}")
    if schemas and len(read) > 1:
        names = ", ".join(contract.name for contract in read)
        raise EnforcerError(f"{consumer} reads {names}; name the file of the one --schema is for")
    reader = load_schema_file(*schemas, format=read[0].format) if schemas else None
    if reader and reader.format.rival_roots(reader):
        reader = rooted_like(reader, read[0].spec.root or ())
    return [
        f for c in read for f in verify_consumer(c, consumer, reader or c.readers.get(consumer))
    ]
