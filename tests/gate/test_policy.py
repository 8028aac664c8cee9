import re
from datetime import timedelta
from pathlib import Path

import pytest

from enforcer.contract.catalog import load_catalog
from enforcer.contract.policy import Policy
from tests.support.gate import findings, write_catalog


def with_policy(tmp_path, text, *edits):
    directory = write_catalog(tmp_path / "contracts", *edits)
    (directory / "policy.yaml").write_text(text)
    return directory


def test_the_manual_shows_every_key_with_its_default(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "gate.md").read_text()
    text = re.search(r"(?s)## policy.yaml.*?```yaml\n(.*?)```", manual)[1]
    shown, default = load_catalog([with_policy(tmp_path, text)]).policy, Policy()
    assert shown.model_fields_set == set(Policy.model_fields)
    assert shown.model_copy(update={"may_read": {}, "time_to_repair": {}}) == default
    for tier, layer in enumerate(["bronze", "silver", "gold"], 1):
        assert shown.repair_time(tier) == default.repair_time(tier)
        assert shown.readable_layers(layer) == default.readable_layers(layer)


def test_one_tier_is_tuned_and_the_others_keep_their_time(tmp_path):
    policy = load_catalog([with_policy(tmp_path, "time_to_repair: {1: 90m}")]).policy
    times = [policy.repair_time(tier) for tier in (1, 2, None)]
    assert times == [timedelta(minutes=90), timedelta(days=3), timedelta(days=7)]


def test_severity_is_tuned_and_a_bare_off_is_no_boolean(tmp_path):
    text = "severity: {complete.purpose: warning, complete.grain: off}"
    [found] = findings("lint", with_policy(tmp_path, text, {"purpose": None, "grain": None}))
    assert (found["rule"], found["severity"]) == ("complete.purpose", "warning")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_waver: 9d", "did you mean max_waiver"),
        ("max_waiver: 90", "not a duration"),
        ("max_depth: 0", "max_depth"),
        ("time_to_repair: {4: 1d}", "time_to_repair"),
        ("quiet_time: 5ms", "at least 1s"),
    ],
)
def test_a_faulty_policy_is_reported_on_its_line(tmp_path, text, cause):
    [found] = findings("lint", with_policy(tmp_path, f"# ours\n{text}\n"))
    assert (Path(found["file"]).name, found["line"]) == ("policy.yaml", 2)
    assert cause in found["message"]
