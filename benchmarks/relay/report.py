"""Results, saved as they come, and the Markdown tables made from them."""

import json
import statistics
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import stream_state
from benchmarks.relay.key_order import WAITING_KEYS
from benchmarks.relay.measures import STEADY_PER_SECOND, Figures
from benchmarks.relay.scenarios import SCENARIOS, SUMMARIES, Summary


class Results:
    def __init__(self, file: Path) -> None:
        self._file = file
        saved = json.loads(file.read_text()) if file.exists() else {}
        self.setting: str = saved.get("setting", "")
        self.rounds: dict[str, list[Figures]] = saved.get("rounds", {})
        self.failures: dict[str, str] = saved.get("failures", {})
        self.skipped: dict[str, str] = saved.get("skipped", {})
        self.invocations: dict[str, str] = saved.get("invocations", {})  # by scenario
        self._invocation = uuid.uuid4().hex

    def add(self, name: str, figures: Figures) -> None:
        self.rounds.setdefault(name, []).append(figures)
        self.invocations[name] = self._invocation

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            for by_scenario in (self.rounds, self.failures, self.skipped, self.invocations):
                by_scenario.pop(name, None)

    def save(self) -> None:
        parts = ("setting", "rounds", "failures", "skipped", "invocations")
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(json.dumps({part: getattr(self, part) for part in parts}, indent=1))

    def values(self, figure: str) -> list[float]:
        scenario, name = figure.split(".")
        if scenario in self.failures:
            return []
        return [figures[name] for figures in self.rounds.get(scenario, ()) if name in figures]

    def median(self, figure: str) -> float | None:
        values = self.values(figure)
        return statistics.median(values) if values else None

    def measured(self, summary: Summary) -> float | None:
        value = self.median(summary.figure)
        if value is None or summary.over is None:
            return value
        other = self.median(summary.over)
        # A machine's speed drifts, so figures from different invocations give no ratio.
        sides = (figure.split(".")[0] for figure in (summary.figure, summary.over))
        together = len(set(map(self.invocations.get, sides))) == 1
        return value / other if other and together else None


def markdown(results: Results) -> str:
    setting = results.setting
    if len(set(results.invocations.values())) > 1:
        setting += " Put together from several invocations; each ratio is from within one."
    tables = (_throughput, _latency, _state, _strict, _releases, _summary)
    parts = [setting, *(table(results) for table in tables)]
    parts += [f"{name} skipped: {why}" for name, why in results.skipped.items()]
    parts += [f"{name} FAILED: {why}" for name, why in results.failures.items()]
    return "\n\n".join(filter(None, parts))


def _throughput(results: Results) -> str:
    rows = []
    for name, scenario in SCENARIOS.items():
        if spread := results.values(f"{name}.per_cpu_second"):
            figures = ("per_second", "per_cpu_second", "mb_per_second", "peak_mb")
            medians = [_number(results.median(f"{name}.{figure}")) for figure in figures]
            rows.append(
                [scenario.title, *medians[:2], _range(spread), *medians[2:], str(len(spread))]
            )
    heading = ["", "Records/s", "Per CPU second", "Its range", "MB/s", "Peak MB", "Rounds"]
    return _table(heading, rows)


def _latency(results: Results) -> str:
    rows = [
        [scenario.title, _number(results.median(f"{name}.p50_ms")), _number(p99)]
        for name, scenario in SCENARIOS.items()
        if (p99 := results.median(f"{name}.p99_ms")) is not None
    ]
    return _table([f"At {STEADY_PER_SECOND:,} records/s", "p50 ms", "p99 ms"], rows)


def _state(results: Results) -> str:
    rows = [
        [title, *(_number(results.median(f"state.{rule}_{row}")) for rule in stream_state.RULES)]
        for row, title in stream_state.ROWS.items()
        if results.values(f"state.unique_{row}")
    ]
    return _table(
        ["A million keys on one partition", *map("`{}`".format, stream_state.RULES)], rows
    )


def _strict(results: Results) -> str:
    rows = []
    for name, scenario in SCENARIOS.items():
        if ratios := results.values(f"{name}.strict_ratio"):
            figures = ("unordered_per_cpu_second", "strict_per_cpu_second", "strict_ratio")
            medians = [_number(results.median(f"{name}.{figure}")) for figure in figures]
            rows.append([scenario.title, *medians, _range(ratios)])
    heading = ["Records per CPU second", "Without `order`", "`order: strict`", "Ratio", "Its range"]
    return _table(heading, rows)


def _releases(results: Results) -> str:
    columns = {
        "held": f"Records behind {WAITING_KEYS:,} keys",
        "release_seconds": "Seconds to release",
        "command_cpu_seconds": "The command's CPU seconds",
        "command_mb": "Its peak MB",
        "relay_cpu_seconds": "The relay's CPU seconds",
    }
    rows = [
        [_number(results.median(f"{name}.{figure}")) for figure in columns]
        for name in SCENARIOS
        if results.values(f"{name}.held")
    ]
    return _table(list(columns.values()), rows)


def _summary(results: Results) -> str:
    rows = [
        [summary.title, _number(value) + summary.unit]
        for summary in SUMMARIES
        if (value := results.measured(summary)) is not None
    ]
    return _table(["", "Measured"], rows)


def _range(values: Sequence[float]) -> str:
    return f"{_number(min(values))} to {_number(max(values))}" if values[1:] else ""


def _number(value: float | None) -> str:
    """Three significant digits: more would be noise."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
