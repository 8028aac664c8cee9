"""Every row's masks do in a view what they do on the published topic, in every column."""

from dataclasses import replace

import pytest

from tests.clauses.cell import Cell
from tests.clauses.columns import COLUMNS
from tests.clauses.rows import ROWS
from tests.clauses.test_table import broken, for_column

PREFIXES = {"fields": "", "headers": "headers."}


def masks_of(row):
    return {
        prefix + name: clause["mask"]
        for section, prefix in PREFIXES.items()
        for name, clause in row.clauses.get(section, {}).items()
        if "mask" in clause
    }


def with_masks_in_a_view(row):
    clauses = row.clauses | {"views": {"masked": {"topic": "c.masked", "mask": masks_of(row)}}}
    for section in PREFIXES.keys() & clauses.keys():
        clauses[section] = {
            name: {term: setting for term, setting in clause.items() if term != "mask"}
            for name, clause in clauses[section].items()
        }
    return replace(row, clauses=clauses)


def with_a_clear_view(row):
    views = {"clear": {"topic": "c.clear", "unmask": [*masks_of(row)]}, "same": {"topic": "c.same"}}
    return replace(row, clauses=row.clauses | {"views": views})


def sent_by(ruling, value, headers):
    return ruling.value or value, headers if ruling.headers is None else ruling.headers


@pytest.mark.parametrize("row", [row for row in ROWS if masks_of(row)], ids=str)
def test_a_view_has_what_the_published_topic_would(row, registry):
    for column in (one for one in COLUMNS if for_column(row.refused, one) is None):
        rows = (row, with_masks_in_a_view(row), with_a_clear_view(row))
        cells = [Cell(one, column, registry) for one in rows]
        for number, sent in enumerate(row.records):
            print(column, "record", number)
            sent = replace(sent, **for_column(sent.differs, column) or {})
            value, key, headers = cells[0].record(sent)
            plain, moved, cleared = (cell.relay(value, key, headers) for cell in cells)
            for ruling in (moved, cleared):
                assert (broken(ruling), ruling.action) == (broken(plain), plain.action)
            if plain.action not in ("forward", "warn"):
                continue
            masked = sent_by(plain, value, headers)
            assert sent_by(moved, value, headers) == (value, headers)
            assert sent_by(moved.copies[0], value, headers) == masked
            assert sent_by(cleared, value, headers) == masked
            assert sent_by(cleared.copies[1], value, headers) == masked
            if not {"unlisted_fields", "waivers", "cdc"} & row.clauses.keys():
                assert sent_by(cleared.copies[0], value, headers) == (value, headers)
