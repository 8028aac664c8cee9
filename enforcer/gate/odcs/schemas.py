"""The schema of an imported contract: the topic's real one, or one derived from the ODCS object."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from enforcer.contract.files.schema_file import (
    format_of_files,
    load_schema_file,
    parse_schema_files,
)
from enforcer.contract.files.schema_set import Listing, SchemaSet, SchemaSetError
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_schemas import is_yaml
from enforcer.contract.problems import ContractError, Keys
from enforcer.errors import EnforcerError
from enforcer.formats import DEFAULT, NAMES, format_named, is_binary
from enforcer.formats.base import Format, SchemaFile, SchemaFileError
from enforcer.gate.odcs.avro_types import record_of
from enforcer.gate.odcs.json_types import json_schema_of
from enforcer.gate.odcs.model import Document, Element
from enforcer.schema.model import Record
from enforcer.text.phrases import listing

DERIVED = {"avro": record_of, "json": json_schema_of}


class ImportedSchema(NamedTuple):
    file: SchemaFile
    text: str
    suffix: str
    root: Record | None = None


def server_formats(odcs: Document) -> dict[str, Keys]:
    """Those that its Kafka servers name, or else that its others do, each with its place."""
    given = (odcs.model_extra or {}).get("servers")
    servers = list(enumerate(given)) if isinstance(given, list) else []
    naming = [(index, one) for index, one in servers if isinstance(one, dict) and one.get("format")]
    of_kafka = [(index, one) for index, one in naming if one.get("type") == "kafka"]
    found: dict[str, Keys] = {}
    for index, server in of_kafka or naming:
        found.setdefault(str(server["format"]).lower(), ("servers", index, "format"))
    return found


def chosen_format(named: dict[str, Keys]) -> str:
    return next((name for name in named if name in NAMES), DEFAULT)


def derived_schema(element: Element, format: str, file: Path) -> ImportedSchema:
    """Raises `ContractError`."""
    text, own = json.dumps(DERIVED[format](element), indent=2) + "\n", format_named(format)
    loaded = parse_schema_files([(file.with_suffix(own.suffix), text)], own)
    return ImportedSchema(loaded, text, own.suffix)


def real_schema(file: Path, element: Element, likely: str) -> ImportedSchema:
    """`likely` is the format of a file that could be of two. Raises `ContractError`."""
    format = format_of_files([file], likely)
    loaded = _with_neighbours(file, format)
    root = None
    if rivals := format.rival_roots(loaded):
        names = {_plain(element.name), _plain(element.physical_name)} - {""}
        root = next((one for one in rivals if _plain(one.name) in names), None)
        if root is None:
            raise EnforcerError(
                f"{file} defines {listing(one.name for one in rivals)}, and none is named like "
                f"{element.name}; give the ODCS object the name of the topic's type"
            )
        loaded = format.rooted(loaded, [root])
    if loaded.references or is_binary(file.name):
        text = format.standalone(loaded.parsed, indent=2) + "\n"
        return ImportedSchema(loaded, text, format.suffix_of(text), root)
    text = read_text(file)
    suffix = file.suffix if format.in_yaml and is_yaml(file.name) else format.suffix_of(text)
    return ImportedSchema(loaded, text, suffix, root)


def _with_neighbours(file: Path, format: Format) -> SchemaFile:
    """If it doesn't stand alone, the files in its folder may define what it uses."""
    try:
        return load_schema_file(file, format=format)
    except ContractError:
        with suppress(ContractError, SchemaSetError, SchemaFileError):
            names = {file.name, *Listing(file.parent).files(".", format)}
            files = SchemaSet({one: read_text(file.parent / one) for one in sorted(names)}, format)
            needed = (file.parent / name for name in files.needed_by([file.name]))
            return load_schema_file(*needed, format=format)
        raise


def _plain(name: str) -> str:
    """The object `order_lines` is of the type OrderLine."""
    return "".join(filter(str.isalnum, name.lower())).removesuffix("s")
