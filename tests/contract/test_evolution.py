import json

import pytest

from enforcer.contract.evolution import is_listed, schema_findings
from enforcer.formats.avro.parse import parse_schema
from tests.support.contract_files import contract

ID = {"name": "id", "type": "long"}
NOTE = {"name": "note", "type": "string", "default": ""}
BARE_NOTE = {"name": "note", "type": "string"}
EXTRA = {"name": "extra", "type": "int", "default": 0}


def row(*fields):
    return {"type": "record", "name": "Row", "fields": list(fields)}


def findings(writer, current, history=(), clauses=""):
    files = {f"{index}.avsc": json.dumps(schema) for index, schema in enumerate(history)}
    loaded = contract(f"history: [{', '.join(files)}]\n{clauses}", current, **files)
    return [(rule, found.path) for rule, found in schema_findings(loaded, parse_schema(writer))]


@pytest.mark.parametrize(
    ("mode", "needs_old_field", "drops_old_field"),
    [
        ("full_transitive", True, True),
        ("backward_transitive", True, False),
        ("forward_transitive", False, True),
        ("full", False, False),
        ("backward", False, False),
        ("forward", False, False),
    ],
)
def test_history_counts_only_in_transitive_modes(mode, needs_old_field, drops_old_field):
    current, clauses = row(ID, NOTE), f"compatibility: {mode}"
    assert (
        findings(row(ID, BARE_NOTE), current, [row(ID)], clauses)
        == [("schema.backward", "note")] * needs_old_field
    )
    assert (
        findings(row(ID), current, [row(ID, BARE_NOTE)], clauses)
        == [("schema.forward", "note")] * drops_old_field
    )


def test_the_contracts_schema_must_read_a_writer_in_every_mode():
    found = findings(row(ID), row(ID, BARE_NOTE), clauses="compatibility: backward")
    assert found == [("schema.forward", "note")]


def test_forward_lets_a_writer_add_a_required_field():
    assert findings(row(ID, BARE_NOTE), row(ID), clauses="compatibility: forward") == []
    assert findings(row(ID, BARE_NOTE), row(ID), [row(ID)]) == [("schema.backward", "note")]


def test_a_listed_schema_need_only_be_readable():
    narrow = row({"name": "id", "type": "int"})
    assert findings(narrow, row(ID), [narrow]) == []
    assert findings(narrow, row(ID)) == [("schema.backward", "id")]
    assert findings(row(ID), row(ID, BARE_NOTE), [row(ID)]) == [("schema.backward", "note")]


def test_a_changed_unit_is_neither_listed_nor_admitted():
    millis, micros = (
        row({"name": "at", "type": {"type": "long", "logicalType": f"timestamp-{unit}"}})
        for unit in ("millis", "micros")
    )
    assert not is_listed(contract("", millis), parse_schema(micros))
    assert is_listed(contract("", millis), parse_schema(millis | {"doc": "Reworded."}))
    assert findings(micros, millis) == [("schema.meaning", "at")]


def test_a_removed_name_is_not_reused():
    def nested(*fields):
        return row({"name": "after", "type": ["null", row(*fields) | {"name": "Inner"}]})

    history = [nested(ID, NOTE)]
    assert findings(nested(ID, NOTE), nested(ID), history) == []
    assert findings(nested(ID, EXTRA), nested(ID), history) == []
    assert findings(nested(ID, NOTE, EXTRA), nested(ID), history) == [
        ("schema.retired", "after.note")
    ]
    retired = findings(row(ID, EXTRA), row(ID), clauses="retired: [extra]")
    assert retired == [("schema.retired", "extra")]
