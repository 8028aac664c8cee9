"""`enforcer check`: judge the records in files."""

import io
import sys
from pathlib import Path
from typing import Any, cast

import click

from enforcer import clock
from enforcer.cli.options import TimeParam
from enforcer.cli.output import format_option, print_json, print_table, progress
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES
from enforcer.contract.headers.values import header_bytes
from enforcer.judge.validation import load_checked_contract
from enforcer.judge.verdict import spoken
from enforcer.ops.check.files import FileCheck
from enforcer.rules.values import counted, shortened
from enforcer.text.spelling import suggestion
from enforcer.text.terminal import printable

_OUTCOMES = {"warn": "with warnings", "quarantine": "would be quarantined", "halt": "would halt"}


@click.command("check", short_help="Judge the records in files against a contract.")
@click.argument("contract", type=click.Path(path_type=Path))
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
)
@click.option(
    "--now", type=TimeParam(), help="The records' time, for rules and waivers. Default: now."
)
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=50,
    show_default=True,
    help="How many violations to list. All are counted.",
)
@click.option(
    "--encoding",
    type=click.Choice(["plain", "avro-json"]),
    default="plain",
    show_default=True,
    help="How JSON records are encoded. avro-json is Avro's own, as console consumers print it.",
)
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="NAME=VALUE",
    help="Give every record this header; repeatable.",
)
@click.option(
    "--with-headers",
    is_flag=True,
    help='Each JSON record is {"headers": {...}, "value": ...}, or a line of `kcat -J`.',
)
@format_option()
def command(
    contract: Path,
    files: tuple[str, ...],
    now: int | None,
    limit: int,
    encoding: str,
    headers: tuple[str, ...],
    with_headers: bool,
    output_format: str,
) -> None:
    """Judge the records in files against a contract, as the relay would.

    Each FILE is an Avro container file or JSON Lines, perhaps gzipped; - is standard input.
    Exits with 1 if any record has a violation.
    """
    _refuse_mixed_up(contract, [Path(name) for name in files])
    now_ms = clock.now_ms() if now is None else now
    check = FileCheck(load_checked_contract(contract), now_ms, limit, encoding)
    check.headers, check.has_own_headers = list(map(_header, headers)) or None, with_headers
    with progress("records") as show:
        for name in files:
            with click.open_file(name, "rb") as stream:
                check.add(name, io.BufferedReader(cast(Any, stream)), show)
    if output_format == "json":
        print_json(_document(check))
    else:
        _print(check)
    sys.exit(1 if check.rules else 0)


def _header(given: str) -> tuple[str, bytes | None]:
    name, equals, value = given.partition("=")
    if not (name and equals):
        raise click.UsageError("--header takes NAME=VALUE, such as --header ce_source=/shop")
    return name, header_bytes(value)


def _refuse_mixed_up(contract: Path, files: list[Path]) -> None:
    for file in files:
        suffix = file.suffix.lower()
        if suffix in YAML_SUFFIXES and contract.suffix.lower() not in YAML_SUFFIXES:
            raise click.UsageError("give the contract first, then the files of records")
        if suffix in (".avsc", ".proto"):
            raise click.UsageError(
                f"{printable(file)} is a schema, and check reads records; "
                "compare schemas with `enforcer diff OLD.avsc NEW.avsc`"
            )


def _commonest(check: FileCheck) -> list[tuple[str, int]]:
    return sorted(check.rules.items(), key=lambda rule: (-rule[1], rule[0]))


def _document(check: FileCheck) -> dict[str, Any]:
    return {
        "contract": check.contract.name,
        "version": check.contract.spec.version,
        "records": check.actions.total(),
        "actions": {action: check.actions[action] for action in ("forward", *_OUTCOMES)},
        "rules": dict(_commonest(check)),
        "violations": [
            {"file": file, "record": place, **violation._asdict()}
            for file, place, violation in check.found
        ],
        "omitted": check.omitted,
        "unchecked": check.unchecked,
        "unknown_fields": _unknown_fields(check),
    }


def _print(check: FileCheck) -> None:
    for found in check.found:
        click.echo(printable(f"{found.file}:{found.place}: {spoken(found.violation)}"))
    if check.omitted:
        click.echo(f"and {check.omitted:,} more; raise --limit to list them")
    if check.rules:
        click.echo()
        print_table(["rule", "records"], _commonest(check))
        click.echo()
    actions, spec = check.actions, check.contract.spec
    outcomes = [f"{actions[one]:,} {words}" for one, words in _OUTCOMES.items() if actions[one]]
    conforming = f"{actions['forward']:,} of {actions.total():,} records conform"
    click.echo(", ".join([f"{conforming} to {spec.contract} {spec.version}", *outcomes]))
    if check.unchecked:
        click.echo(printable(f"Not checked in a file: {', '.join(check.unchecked)}"))
    if unknown := _unknown_fields(check):
        click.echo(printable(f"Not in the schema, so a serializer drops: {', '.join(unknown)}"))


def _unknown_fields(check: FileCheck) -> list[str]:
    names = sorted(check.judge.unknown_fields)
    if check.contract.has_pii:
        # A key can be data too, so it is shown by its length and the field that it resembles.
        known = check.judge.field_names
        return [f"({counted(len(name), 'character')}{suggestion(name, known)})" for name in names]
    return [shortened(name) for name in names]
