"""A producer's schema must not make the planning of its masks endless."""

from enforcer.formats.json import masking
from tests.fuzz.targets import TARGETS, seeds


def test_a_recursive_root_that_may_be_anything_needs_few_plans(monkeypatch):
    planners, root = [], masking._Planner.root
    monkeypatch.setattr(masking, "MAX_PLANS", 2000)
    monkeypatch.setattr(masking._Planner, "root", lambda self: planners.append(self) or root(self))
    forked = seeds("json_schema")[-1]
    TARGETS["json_schema"](forked.replace(b'"total":{', b'"other":{'))
    assert 0 < max(len(planner._plans) for planner in planners) < 2000
