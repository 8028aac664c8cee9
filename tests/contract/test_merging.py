"""Edits to a contract's mappings keep its other lines."""

import pytest

from enforcer.contract.files.editing import EditError
from enforcer.contract.files.merging import merge


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a: 1", {"fields": {"x": {"min": 0}}}, "a: 1\nfields:\n  x: {min: 0}\n"),
        (
            "fields:  # why\n  # none\n",
            {"fields": {"x": {"min": 0}}, "rules": {"r": {"check": "x"}}},
            "fields:  # why\n  x: {min: 0}\nrules:\n  r: {check: x}\n  # none\n",
        ),
        (
            "fields:\n  x: {pii: true}  # kept\n  y:\n    min: 1  # too\nb: 2\n",
            {"fields": {"x": {"min": 0}, "y": {"min": 2, "max": 3}, "z": {"in": ["no"]}}},
            "fields:\n  x: {pii: true, min: 0}  # kept\n  y:\n    min: 2  # too\n    max: 3\n"
            "  z: {in: ['no']}\nb: 2\n",
        ),
        (
            "fields:\n  x: {min: 0}\n  y: {min: 0, max: 1}\nrules:\n  r: {check: x}\n",
            {"fields": {"x": {"min": None}, "y": {"min": None}}, "rules": {"r": None}},
            "fields:\n  y: {max: 1}\n",
        ),
        ('{"a": 1}', {"fields": {"x": {"min": 0}}}, "{a: 1, fields: {x: {min: 0}}}\n"),
    ],
)
def test_only_the_changed_entries_are_rewritten(before, changes, after):
    assert merge(before, changes) == after


def test_an_edit_that_would_reach_through_an_anchor_is_refused():
    with pytest.raises(EditError, match="by hand"):
        merge("fields:\n  x: &same {min: 0}\n  y: *same\n", {"fields": {"x": {"min": 1}}})
