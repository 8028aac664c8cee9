"""The file's clauses."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, PlainValidator

from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import YamlDocument, read_yaml
from enforcer.contract.problems import ContractError
from enforcer.contract.validation.model_errors import validate
from enforcer.contract.values import Clause, Scalar, parse_duration, shown

# Null is a value of these, where anywhere else it is a slip.
_NULLABLE = ("record", "key")


def _moment(value: object) -> datetime | timedelta:
    if isinstance(value, str) and value.startswith("+"):
        return parse_duration(value[1:])
    # Digits alone would be read as a compact date.
    if isinstance(value, str) and re.match(r"\d{4}-", value):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError(f"{shown(value)} is not a time such as 2027-01-15T09:30Z, or +5m for later")


def _name(value: object) -> str:
    if isinstance(value, dict | list) or value == "":
        raise ValueError("expected a few words")
    return str(value)


def _header(value: object) -> object:
    if any(isinstance(one, dict | list) for one in (value if isinstance(value, list) else [value])):
        raise ValueError("expected a header's value, or a list of the values of a repeated one")
    return value


CaseTime = Annotated[datetime | timedelta, PlainValidator(_moment)]
CaseHeaders = dict[str, Annotated[Any, PlainValidator(_header)]]


class Case(Clause):
    name: Annotated[str, PlainValidator(_name)]
    breaks: list[str]
    record: Any = Field(default={})  # merged into `base`; null is a tombstone
    without: list[str] = Field(default=[])
    type: str | None = None
    key: Any = None
    headers: CaseHeaders | None = None
    at: CaseTime | None = None


class CaseList(Clause):
    base: dict[str, Any] = Field(default={})
    headers: CaseHeaders | None = None  # of every case, beneath its own
    at: CaseTime | None = None
    references: dict[str, list[Scalar]] = Field(default={})  # by path: what the parent holds
    cases: Annotated[list[Case], Field(min_length=1)]


class CasesFile(NamedTuple):
    file: Path
    source: YamlDocument
    spec: CaseList


def load_cases(file: Path) -> CasesFile:
    """Raises `ContractError`."""
    source = read_yaml(read_text(file), file)
    document = {} if source.value is None else source.value
    listed = document.get("cases") if isinstance(document, dict) else None
    nulls: dict[int, dict[str, None]] = {
        index: {key: case.pop(key) for key in _NULLABLE if case.get(key, key) is None}
        for index, case in enumerate(listed if isinstance(listed, list) else ())
        if isinstance(case, dict)
    }
    spec, faults = validate(CaseList, document)
    problems = [*source.problems, *(fault.at(file, source) for fault in faults)]
    if spec is None or problems:
        raise ContractError(problems)
    cases = [case.model_copy(update=nulls[index]) for index, case in enumerate(spec.cases)]
    return CasesFile(file, source, spec.model_copy(update={"cases": cases}))
