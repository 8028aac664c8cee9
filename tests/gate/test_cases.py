"""Every rule id, through the command line: what sets it off, and what only comes near."""

import re
from pathlib import Path

import pytest
import yaml

from enforcer.gate.rules import APPROVAL, BREAKING, FREE, MINOR, PATCH, RULES, Diff
from tests.support.gate import CASES, commit, errors, findings, rules, write_catalog

TABLES = {
    name: yaml.safe_load((CASES / f"{name}.yaml").read_text())
    for name in ("lint", "diff", "verify", "test")
}
NOT_EDITS = ("was", "affects", "also", "git")


def cases(kind, *commands):
    return [
        pytest.param(command, rule, case, id=f"{rule}-{index}")
        for command in commands
        for rule, sides in TABLES[command].items()
        for index, case in enumerate(sides[kind])
    ]


def compare(tmp_path, case, *later):
    was, edit = case.get("was", {}), {k: v for k, v in case.items() if k not in NOT_EDITS}
    old = write_catalog(tmp_path / "old", was)
    if case.get("git"):
        commit(tmp_path)
        return findings("diff", write_catalog(old, was, edit), "--against", "HEAD")
    return findings("diff", old, write_catalog(tmp_path / "new", was, edit, *later))


def test_every_rule_has_both_kinds_of_case():
    covered = [
        r for table in TABLES.values() for r, s in table.items() if s["fires"] and s["quiet"]
    ]
    assert sorted(covered) == sorted(RULES)


def test_the_manual_lists_every_rule_as_it_is_declared():
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "gate.md").read_text()
    listed = re.findall(r"(?m)^\| `([a-z]+\.[a-z_]+)` \| (.+) \| (.+) \|$", manual)
    assert listed == [(rule.id, rule.outcome, rule.purpose) for rule in RULES.values()]


@pytest.mark.parametrize(("command", "rule", "case"), cases("fires", "lint", "verify"))
def test_fires_alone_and_points_at_a_line(tmp_path, command, rule, case):
    found = findings(command, write_catalog(tmp_path / "contracts", case))
    if case == {"contract": "customers"}:
        found = [finding for finding in found if finding["severity"] == "error"]
    assert rules(found) == {rule}
    for finding in found:
        assert finding["severity"] == RULES[rule].outcome
        if rule != "policy.severity":
            assert 1 <= finding["line"] <= len(Path(finding["file"]).read_text().splitlines())


@pytest.mark.parametrize(("command", "rule", "case"), cases("quiet", "lint", "verify"))
def test_a_near_miss_is_clean(tmp_path, command, rule, case):
    assert findings(command, write_catalog(tmp_path / "contracts", case)) == []


@pytest.mark.parametrize(("command", "rule", "case"), cases("fires", "test"))
def test_cases_give(tmp_path, command, rule, case):
    found = findings(command, write_catalog(tmp_path / "contracts", case) / "orders")
    [finding] = (one for one in found if one["rule"] == rule)
    assert (finding["severity"], errors(found) - {rule}) == (RULES[rule].outcome, set())


@pytest.mark.parametrize(("command", "rule", "case"), cases("quiet", "test"))
def test_cases_do_not_give(tmp_path, command, rule, case):
    found = findings(command, write_catalog(tmp_path / "contracts", case) / "orders")
    assert rule not in rules(found)


@pytest.mark.parametrize(("command", "rule", "case"), cases("quiet", "diff"))
def test_a_near_miss_is_not_that_change(tmp_path, command, rule, case):
    found = rules(compare(tmp_path, case))
    assert rule not in found
    assert "contract.invalid" not in found


@pytest.mark.parametrize(("command", "rule", "case"), cases("fires", "diff"))
def test_a_change_passes_with_what_its_class_needs_and_no_less(tmp_path, command, rule, case):
    found = compare(tmp_path, case)
    versioning = {Diff.BUMP.id, Diff.HISTORY.id} - {rule}
    assert rules(found) - versioning == {rule, *case.get("also", ())}
    if "affects" in case:
        named = {name for f in found if f["rule"] == rule for name in f["consumers"]}
        assert sorted(named) == case["affects"]

    def refused(version, accepted_by=()):
        later = {"version": version}
        later |= {f"consumers/{name}/accepts": version for name in accepted_by}
        if Diff.HISTORY.id in rules(found):
            later["history"] = [
                f"../../old/orders/{case.get('was', {}).get('schema', 'orders.avsc')}"
            ]
        return errors(compare(tmp_path, case, later))

    outcome = RULES[rule].outcome
    everyone = [n for n in ("finance_mart", "ml_churn") if case.get(f"consumers/{n}", n)]
    if outcome is FREE:
        assert not errors(found)
    elif outcome is PATCH:
        assert errors(found) == {Diff.BUMP.id}
        assert not refused("1.2.4")
    elif outcome is MINOR:
        assert refused("1.2.4") == {Diff.BUMP.id}
        assert not refused("1.3.0")
    elif outcome is APPROVAL:
        too_low = {"identity.version"} if "breaking" in case else {rule, Diff.BUMP.id}
        assert refused("1.3.0", everyone) == too_low
        assert refused("2.0.0") == {rule}
        assert refused("2.0.0", everyone) == ({rule} if rule == "consumer.deleted" else set())
    elif outcome is BREAKING:
        assert rule in refused("2.0.0", everyone)
    else:
        assert {f["severity"] for f in found if f["rule"] == rule} == {outcome}
