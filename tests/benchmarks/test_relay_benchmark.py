"""`make bench` reports figures, and fails only on a wrong verdict or a crash."""

from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from benchmarks.relay import __main__ as command
from benchmarks.relay import release
from benchmarks.relay.contenders import Orders, enforcer, masking_emails
from benchmarks.relay.measures import Throughput
from benchmarks.relay.scenarios import SCENARIOS, SUMMARIES, Scenario
from benchmarks.relay.stage import Failed, Load, Stage, TooShort


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """Runs the command on scenarios that give a speed, raise an error or call a function."""
    monkeypatch.setattr(command, "_open_stage", lambda *_: None)
    monkeypatch.setattr(command, "_setting", lambda _: "A setting.")

    def scenario(outcome):
        def measure(*_):
            if isinstance(outcome, Exception):
                raise outcome
            speed = outcome() if callable(outcome) else outcome
            return dict.fromkeys(
                ("per_second", "per_cpu_second", "mb_per_second", "peak_mb"), speed
            )

        return Scenario("A row", measure)

    def run(*flags, **outcomes):
        for name, outcome in outcomes.items():
            monkeypatch.setitem(SCENARIOS, name, scenario(outcome))
        words = ["--only", ",".join(outcomes), "--results", str(tmp_path / "results.json"), *flags]
        return CliRunner().invoke(command.main, words, catch_exceptions=False)

    return run


def test_a_poor_figure_is_only_reported(bench):
    result = bench(enforcer=1000, mask=10)
    assert result.exit_code == 0
    assert "Avro with a mask against without | 0.01x |" in result.stdout


@pytest.mark.parametrize("error", [Failed("record 3 was changed"), KeyError("a crash")])
def test_a_wrong_verdict_or_a_crash_fails(bench, error):
    result = bench(enforcer=1000, mask=error)
    assert result.exit_code == 1
    assert "mask FAILED" in result.stdout


def test_a_backlog_too_short_to_time_is_skipped(bench):
    result = bench(enforcer=TooShort("raise --records"))
    assert result.exit_code == 0
    assert "enforcer skipped: raise --records" in result.stdout


def test_the_release_is_skipped_without_its_commit(bench, monkeypatch):
    monkeypatch.setattr(release, "RELEASE", "0000000")
    result = bench(enforcer=1000, release=release.environment)
    assert result.exit_code == 0
    assert "release skipped: this checkout lacks the commit 0000000" in result.stdout


def test_no_ratio_spans_two_invocations(bench):
    bench(enforcer=1000, json=500)
    report = bench("--keep", mask=10).stdout
    assert "JSON against Avro | 0.5x" in report
    assert "with a mask against without" not in report


def test_every_summary_names_scenarios_that_exist():
    figures = {figure for one in SUMMARIES for figure in (one.figure, one.over) if figure}
    assert {figure.split(".")[0] for figure in figures} <= set(SCENARIOS)


def test_a_relay_that_publishes_a_clear_address_gets_no_figure(bootstrap, registry_url, tmp_path):
    unmasked = enforcer(contract=Orders(format="json"))
    leaking = replace(masking_emails("json"), command=unmasked.command)
    with (
        closing(Stage(bootstrap, registry_url, tmp_path, records=100)) as stage,
        pytest.raises(Failed, match="was changed on its way"),
    ):
        Throughput(leaking, Load(format="json"))(stage, 0.5, True)
