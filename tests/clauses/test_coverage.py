"""Keeps the table whole: a clause that joins the model needs a row, or a reason to have none."""

import re
from itertools import product
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel

from enforcer.contract.model import CONSTRAINT_KEYS, ContractSpec
from enforcer.contract.problems import ContractError
from tests.clauses.cell import Cell
from tests.clauses.columns import COLUMNS, FORMATS, REFUSED, WIRES, Column, Registry
from tests.clauses.rows import ROWS
from tests.clauses.table import ORDER, Row

# Each reason covers those clauses and all below them.
WITHOUT_A_ROW = {
    "They name and describe the contract, and decide no verdict.": """
        enforcer contract version owner purpose grain tier layer upstream deprecated breaking
        fields.*.means headers.*.means
    """,
    "The loader merges it in before any clause is read.": "extends",
    "test_views.py moves the masks of every row into a view.": "views consumers.*.view",
    "They say where records are read from and kept, whatever those hold.": """
        mode topics retention registry
    """,
    "They go by a key's bytes and a record's place, which no format or framing changes.": """
        key.partitioner key.order
    """,
    "They count records and verdicts, or time a wait, and read no field.": """
        service.volume service.breaker service.freshness.max_silence stream.reference_wait
    """,
    "The monitor compares them with the sums that the rows do check.": """
        service.invariants.*.max
    """,
    "Only the gate, `usage` and `doctor` read them.": """
        consumers.*.group consumers.*.schema consumers.*.expects consumers.*.accepts
        consumers.*.principal
        consumers.*.leaving
    """,
}


def clauses_of(annotation, path=""):
    """Each clause's path, and PATH=VALUE for each of the values that it may have."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            below = f"{path}.{field.alias or name}".lstrip(".")
            yield below
            yield from clauses_of(field.annotation, below)
    elif get_origin(annotation) is Literal:
        yield from (f"{path}={value}" for value in get_args(annotation))
    else:
        step = ".*" if get_origin(annotation) in (dict, list) else ""
        for inner in get_args(annotation):
            yield from clauses_of(inner, path + step)


def clauses_in(value, path=""):
    """The same for those that a loaded contract sets."""
    if isinstance(value, BaseModel):
        for name in value.model_fields_set:
            below = f"{path}.{type(value).model_fields[name].alias or name}".lstrip(".")
            yield below
            yield from clauses_in(getattr(value, name), below)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from clauses_in(inner, f"{path}.*")
    else:
        yield f"{path}={value}"


def test_every_clause_has_a_row_or_a_reason():
    column = Column("protobuf", "confluent")  # no row is refused there
    cells = [Cell(row, column, Registry()) for row in ROWS]
    cells += [Cell(Row("", {}, []), column, Registry()) for column in COLUMNS]
    covered = {clause for cell in cells for clause in clauses_in(cell.contract.spec)}
    every = set(clauses_of(ContractSpec))
    excused = " ".join(WITHOUT_A_ROW.values()).split()
    assert set(excused) <= every
    is_excused = re.compile(f"({'|'.join(map(re.escape, excused))})([.=]|$)").match
    assert sorted(one for one in every - covered if not is_excused(one)) == []


def test_every_format_and_wire_is_a_column_or_is_refused():
    pairs = {(column.format, column.wire) for column in COLUMNS}
    assert sorted([*pairs, *REFUSED]) == sorted(product(FORMATS, WIRES))


def test_every_exception_names_a_column():
    for row in ROWS:
        exceptions = [row.refused, *(one for s in row.records for one in (s.instead, s.differs))]
        for name in (name for one in exceptions for names in one for name in names.split(", ")):
            assert any(column.is_among(name) for column in COLUMNS), (row.name, name)


SETTINGS = {"pattern": "a", "format": "uuid", "max_age": "1h", "max_future": "1h"}
# The shared schema has a field of each type. These are its others, whose types repeat one.
REPEATS = ("note", "tip", "email", "address")


@pytest.mark.parametrize("constraint", sorted(set(CONSTRAINT_KEYS.values()) - {"required"}))
def test_every_type_that_a_constraint_fits_has_a_record_that_breaks_it(constraint):
    """Avro has the most types, so it is the one to ask what fits."""
    broken = {one for row in ROWS for sent in row.records for one in sent.breaks}
    untried = [
        path
        for path, _ in ORDER.fields
        if path not in REPEATS and f"{path}:{constraint} at {path}" not in broken
    ]
    setting = [1] if constraint in ("in", "not_in") else SETTINGS.get(constraint, 1)
    row = Row("", {"fields": {path: {constraint: setting} for path in untried}}, [])
    with pytest.raises(ContractError) as refusal:
        _ = Cell(row, Column("avro", "bare"), Registry()).contract
    refused = re.findall(rf"fields\.(\w+)\.{constraint}: needs ", str(refusal.value))
    assert sorted(refused) == sorted(untried)
