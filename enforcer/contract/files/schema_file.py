"""Loads a schema's files, with their faults as a contract's problems."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_schemas import as_json, is_yaml, is_yaml_schema
from enforcer.contract.problems import ContractError, Problem
from enforcer.formats import DEFAULT, format_named, name_for_file
from enforcer.formats.base import Format, SchemaFile, SchemaFileError


def format_of_files(files: Iterable[Path], likely: str = DEFAULT) -> Format:
    """That of the first file that tells, or else the `likely` one."""
    texts = ((f.name, read_text(f) if f.suffix.lower() == ".json" else "") for f in files)
    return format_named(next(filter(None, (name_for_file(*one) for one in texts)), likely))


def load_schema_file(*files: Path, format: Format | None = None, past: bool = False) -> SchemaFile:
    """The last file's schema; the others define types that it uses. Raises `ContractError`."""
    return parse_schema_files([(file, read_text(file)) for file in files], format, past=past)


def parse_schema_files(
    texts: Sequence[tuple[Path, str]], format: Format | None = None, *, past: bool = False
) -> SchemaFile:
    format = format or format_named()
    if format.in_yaml:
        (top, text), texts = texts[-1], [(file, as_json(file, text)) for file, text in texts]
        if is_yaml(top.name) and not is_yaml_schema(text):
            why = "not a JSON Schema: it has no `$schema`, `type` or `properties` of its own"
            raise ContractError([Problem(top, 1, why, kind="schema")])
        if empty := next((file for file, text in texts if text.strip() == "null"), None):
            raise ContractError([Problem(empty, 1, "the file is empty", kind="schema")])
    try:
        return format.load_past(texts) if past else format.load(texts)
    except SchemaFileError as error:
        raise ContractError([Problem(error.file, error.line, str(error), kind="schema")]) from None
