"""JSON Schemas that are kept in YAML. A format is given them as JSON, and so is a registry."""

import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from enforcer.contract.files.yaml_reader import YAML_SUFFIXES, YamlDocument, read_yaml
from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.problems import ContractError, Keys, Problem

_KEYWORDS = {"$schema", "$id", "$ref", "$defs", "definitions", "type", "properties", "items"}
_KEYWORDS |= {"allOf", "anyOf", "oneOf", "enum", "const", "required", "pattern"}
# The marks of contracts, their cases, ODCS files and Kubernetes' manifests.
_OF_OTHER_FILES = {"enforcer", "contract", "cases", "apiVersion"}
_TOP_KEY = re.compile(r"""(?m)^["']?([$\w]+)["']?[ \t]*:""")
_HEADING = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")


def is_yaml(name: str) -> bool:
    return name.lower().endswith(YAML_SUFFIXES)


def is_yaml_schema(text: str, *, or_parts: bool = False) -> bool:
    """Any mapping is a valid JSON Schema, so only its keys tell one from other YAML.

    With `or_parts`, an OpenAPI or AsyncAPI file counts too, as a `$ref` may lead into it.
    """
    try:
        value = read_yaml(text, Path()).value
        keys = set(value) if isinstance(value, dict) else set()
    except ContractError:
        keys = set(_TOP_KEY.findall(text))  # so that its fault is reported, and not passed over
    is_schema = not keys.isdisjoint(_KEYWORDS) or (or_parts and "components" in keys)
    return is_schema and keys.isdisjoint(_OF_OTHER_FILES)


def as_json(file: Path, text: str) -> str:
    """Each value stays on its line, so findings point into the YAML. Raises `ContractError`."""
    if not is_yaml(file.name):
        return text
    source = read_yaml(text, file)
    if source.problems:
        raise ContractError(source.problems)
    writer = _Writer(file, source)
    writer.write(source.value, ())
    return "".join(writer.parts)


def as_kept_in(name: str, text: str, replaced: str) -> str:
    """A schema's JSON text for that file. YAML keeps the comments at the top of the `replaced`."""
    if not is_yaml(name):
        return text
    heading = _HEADING.match(replaced)
    return (heading[0] if heading else "") + write_yaml(json.loads(text, parse_float=Decimal))


class _Writer:
    def __init__(self, file: Path, source: YamlDocument) -> None:
        self.parts: list[str] = []
        self._file, self._source, self._line = file, source, 1

    def write(self, value: Any, keys: Keys) -> None:
        line = max(self._source.line_of(*keys), self._line)
        self.parts.append("\n" * (line - self._line))
        self._line = line
        if isinstance(value, dict | list):
            is_object = isinstance(value, dict)
            self.parts.append("{" if is_object else "[")
            for index, step in enumerate(value if is_object else range(len(value))):
                self.parts.append("," * bool(index) + f"{json.dumps(step)}:" * is_object)
                self.write(value[step], (*keys, step))
            self.parts.append("}" if is_object else "]")
        elif isinstance(value, Decimal) and not value.is_finite():
            raise ContractError([Problem(self._file, line, f"JSON has no number {value}")])
        else:
            self.parts.append(str(value) if isinstance(value, Decimal) else json.dumps(value))
