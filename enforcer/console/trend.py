"""The ledger's weeks as charts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from enforcer.console.charts import Chart, Column, bar_chart
from enforcer.console.wording import counted, percent
from enforcer.journal.ledger import HOUR_MS, MINUTE_MS, WEEK_MS, week_start
from enforcer.monitor.query.report import LedgerRow
from enforcer.text.times import span, utc_time

WEEKS = 12
WIDTH, HEIGHT = 340, 170


@dataclass(frozen=True)
class Trend:
    total: LedgerRow
    breaches: Chart
    violation_rate: Chart
    repair: Chart


def first_week(now: int) -> int:
    return week_start(now) - (WEEKS - 1) * WEEK_MS


def trend_of(rows: Sequence[LedgerRow], now: int) -> Trend:
    by_week = defaultdict(list)
    for row in rows:
        by_week[row.week].append(row)
    breaches, rates, repairs = [], [], []
    longest = max((row.repair_seconds or 0 for row in rows), default=0) * 1000
    unit_ms, unit = (HOUR_MS, "h") if longest > 2 * HOUR_MS else (MINUTE_MS, "m")
    for index in range(WEEKS):
        monday = utc_time(first_week(now) + index * WEEK_MS)
        week = _summed(by_week[f"{monday:%Y-%m-%d}"])
        label, tip = f"{monday:%d %b}" * (index % 3 == 1), f"Week of {monday:%d %b}: "
        missed, repair_ms = week.missed_deadlines, (week.repair_seconds or 0) * 1000
        told = f"{counted(week.breaches, 'breach', 'breaches')}, {missed} past the deadline"
        breaches.append(Column(label, tip + told, {"plain": week.breaches - missed, "bad": missed}))
        rate = week.violation_rate
        rates.append(Column(label, tip + percent(rate), {"plain": rate or 0}))
        repairs.append(Column(label, tip + span(repair_ms), {"plain": repair_ms / unit_ms}))
    return Trend(
        _summed(rows),
        bar_chart(breaches, WIDTH, HEIGHT),
        bar_chart(rates, WIDTH, HEIGHT, show=percent, whole=False),
        bar_chart(repairs, WIDTH, HEIGHT, show=lambda count: f"{count:g}{unit}"),
    )


def _summed(rows: Sequence[LedgerRow]) -> LedgerRow:
    return LedgerRow(
        week="",
        team="",
        breaches=sum(row.breaches for row in rows),
        open=sum(row.open for row in rows),
        records=sum(row.records for row in rows),
        quarantined=sum(row.quarantined for row in rows),
        held=sum(row.held for row in rows),
        warned=sum(row.warned for row in rows),
        enforcer_errors=sum(row.enforcer_errors for row in rows),
        missed_deadlines=sum(row.missed_deadlines for row in rows),
        repairs_ms=[repair for row in rows for repair in row.repairs_ms],
    )
