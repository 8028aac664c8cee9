"""Loads a schema's files, with their faults as a contract's problems."""

from collections.abc import Sequence
from pathlib import Path

from enforcer.contract.files.text import read_text
from enforcer.contract.problems import ContractError, Problem
from enforcer.formats import format_named
from enforcer.formats.base import Format, SchemaFile, SchemaFileError


def load_schema_file(*files: Path, format: Format | None = None, past: bool = False) -> SchemaFile:
    """The last file's schema; the others define types that it uses. Raises `ContractError`."""
    return parse_schema_files([(file, read_text(file)) for file in files], format, past=past)


def parse_schema_files(
    texts: Sequence[tuple[Path, str]], format: Format | None = None, *, past: bool = False
) -> SchemaFile:
    format = format or format_named()
    try:
        return format.load_past(texts) if past else format.load(texts)
    except SchemaFileError as error:
        raise ContractError([Problem(error.file, error.line, str(error), kind="schema")]) from None
