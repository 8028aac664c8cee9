"""Schema changes: the manual's table, cell by cell, and the labelled pairs."""

import json
from pathlib import Path

import pytest

from enforcer.gate.rules import APPROVAL, BREAKING, RULES
from tests.support.gate import errors, findings, write_catalog

MANUAL = (Path(__file__).parents[2] / "docs" / "how-to" / "change-a-schema.md").read_text()
TABLE = MANUAL.partition("## Evolving a schema\n\n")[2].partition("\n\n")[0].splitlines()[2:]
ROWS = {change: cells for change, *cells in (row.strip("| ").split(" | ") for row in TABLE)}

PLAIN, DEFAULTED = {"type": "int"}, {"type": "int", "default": 0}


def enum(*symbols, **more):
    return {"type": {"type": "enum", "name": "E", "symbols": list(symbols), **more}}


def logical(base, name, **more):
    return {"type": {"type": base, "logicalType": name, **more}}


# The field x, before and after.
CHANGES = {
    "Add a field with a default": [(None, DEFAULTED)],
    "Add a field without one": [(None, PLAIN)],
    "Remove a field that has a default": [(DEFAULTED, None)],
    "Remove a field that has none": [(PLAIN, None)],
    "Add a symbol to an enum that has a default": [
        (enum("A", default="A"), enum("A", "B", default="A"))
    ],
    "Add one to an enum that has none; `int` to `long`; make a field nullable": [
        (enum("A"), enum("A", "B")),
        (PLAIN, {"type": "long"}),
        (PLAIN, {"type": ["null", "int"]}),
    ],
    "Change a default": [(DEFAULTED, DEFAULTED | {"default": 1})],
    "Change a time unit or a decimal's scale": [
        (logical("long", "timestamp-millis"), logical("long", "timestamp-micros")),
        tuple(logical("bytes", "decimal", precision=9, scale=scale) for scale in (2, 3)),
    ],
}


@pytest.mark.parametrize("change", ROWS)
def test_each_row_is_true(tmp_path, change):
    def verdict(mode, before, after, reads):
        terms = {"compatibility": mode, "consumers/ml_churn/reads": reads}
        old = write_catalog(tmp_path / "old", terms, {"avro/x": before})
        new = write_catalog(tmp_path / "new", terms, {"avro/x": after})
        outcomes = {RULES[finding["rule"]].outcome for finding in findings("diff", old, new)}
        return (
            "breaking" if BREAKING in outcomes else "approval" if APPROVAL in outcomes else "safe"
        )

    for mode, cell in zip(["full", "backward", "forward"], ROWS[change], strict=True):
        expected = ["approval", "safe"] if cell == "approval if read" else [cell, cell]
        for before, after in CHANGES[change]:
            assert [verdict(mode, before, after, reads) for reads in (None, ["email"])] == expected


PAIRS = (Path(__file__).parents[1] / "cases" / "evolution.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", list(map(json.loads, PAIRS)), ids=lambda case: case["name"])
def test_bare_schemas_get_the_labelled_verdicts(tmp_path, case):
    files = [tmp_path / "old.avsc", tmp_path / "new.avsc"]
    for file in files:
        file.write_text(json.dumps(case[file.stem]))
    broken = {
        "schema.backward": not case["backward"],
        "schema.forward": not case["forward"],
        "schema.meaning": case["meaning_changed"],
    }
    assert errors(findings("diff", *files)) == {rule for rule in broken if broken[rule]}
