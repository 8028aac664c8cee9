"""A field that an unlisted writer schema has dropped or renamed."""

import pytest

from tests.support.judging import Court, record, rules

TEXT = ("string", {"default": "placed"})
MAYBE = (["null", "long"], {"default": None})
OURS = record(id="long", status=TEXT, qty=MAYBE, note=TEXT)
READS = {"consumers": {"mart": {"team": "team-b", "reads": ["status"]}}}
ROW = {"id": 1, "state": "cancelled", "status": "paid", "qty": 1, "note": "", "added": "x"}


def found(writer, schema=OURS, value=ROW, **clauses):
    ruling = Court(schema, writer=writer, **clauses)(value)
    return ruling.action, [(one.rule, one.path) for one in ruling.violations]


def test_a_rename_is_refused_and_names_both():
    writer = record(id="long", state=TEXT, qty=MAYBE, note=TEXT)
    ruling = Court(OURS, writer=writer, on_violation="warn", **READS)(ROW)
    [one] = ruling.violations
    assert (ruling.action, one.rule, one.path) == ("quarantine", "schema.meaning", "status")
    assert one.read_by == ("mart",)
    assert "state in its place" in one.observed


def test_an_alias_or_history_settles_a_rename():
    writer = record(id="long", state=TEXT, qty=MAYBE, note=TEXT)
    status = ("string", {"default": "placed", "aliases": ["state"]})
    aliased = record(id="long", status=status, qty=MAYBE, note=TEXT)
    assert found(writer, history=[writer], **READS) == ("forward", [])
    assert found(writer, aliased, **READS) == ("forward", [])
    checked = {"fields": {"status": {"not_in": ["cancelled"]}}}
    assert found(writer, aliased, **checked) == ("quarantine", [("status:not_in", "status")])


@pytest.mark.parametrize(
    "writer",
    [
        record(id="long", qty=MAYBE, note=TEXT),
        record(id="long", qty=MAYBE, note=TEXT, added=TEXT),  # in another place
        record(id="long", other=MAYBE, qty=MAYBE, note=TEXT),  # of another type
    ],
)
def test_a_drop_only_warns(writer):
    court = Court(OURS, writer=writer, on_violation="halt", **READS)
    ruling = court(ROW)
    [one] = ruling.violations
    assert (ruling.action, ruling.warnings) == ("warn", b"schema.dropped")
    assert (one.path, one.expected) == ("status", "status, which is read by mart")


def test_a_change_of_case_is_a_rename_in_any_place():
    writer = record(STATUS=TEXT, id="long", qty=MAYBE, note=TEXT)
    assert found(writer, **READS) == ("quarantine", [("schema.meaning", "status")])


@pytest.mark.parametrize(
    ("clauses", "noticed"),
    [
        ({}, False),
        ({"consumers": {"mart": {"team": "team-b", "reads": ["id"]}}}, False),
        ({"fields": {"status": {"means": "the state"}}}, False),
        (READS | {"history": [record(id="long", qty=MAYBE)]}, False),
        ({"consumers": {"lake": {"team": "team-b"}}}, True),
        ({"fields": {"status": {"min_length": 1}}}, True),
        ({"rules": {"known": {"check": "status != ''"}}}, True),
        ({"stream": {"unique": {"fields": ["status"], "within": "1h"}}}, True),
        ({"service": {"distribution": ["status"]}}, True),
    ],
)
def test_only_what_is_read_and_was_never_absent_counts(clauses, noticed):
    action, _ = found(record(id="long", qty=MAYBE, note=TEXT), **clauses)
    assert action == ("warn" if noticed else "forward")


def test_a_type_that_is_used_twice_is_named_where_it_is_read():
    def envelope(row):
        return record("Envelope", before=["null", row], after=["null", "R"])

    reads = {"consumers": {"mart": {"team": "team-b", "reads": ["after.status"]}}}
    writer = envelope(record(id="long", state=TEXT, qty=MAYBE, note=TEXT))
    verdict = found(writer, envelope(OURS), {"before": None, "after": ROW}, **reads)
    assert verdict == ("quarantine", [("schema.meaning", "after.status")])


def test_the_warning_hides_no_other_violation():
    court = Court(OURS, writer=record(id="long"), fields={"id": {"min": 5}}, **READS)
    ruling = court(ROW)
    assert (ruling.action, rules(ruling)) == ("quarantine", ["schema.dropped", "id:min"])
