"""ledger_format_1.jsonl is what the first release stored. Never regenerate it."""

import json
from pathlib import Path

from enforcer.journal.ledger import LedgerProgress, Series, Week, series_key, week_key, week_start
from enforcer.text.times import iso
from tests.support.events import DAY, HOUR, MONDAY, Bench, catalog_in, tally, violated

FROZEN = Path(__file__).with_name("ledger_format_1.jsonl")


def test_a_monitor_carries_on_from_a_ledger_of_format_1(tmp_path):
    bench = Bench(catalog_in(tmp_path))
    rows = map(json.loads, FROZEN.read_text().splitlines())
    bench.saved = {key: json.dumps(value).encode() for key, value in rows}
    bench.restart()
    bench.step(tally(violated(5)), after=10_000)

    assert bench.story == [("acknowledged", "currency:in")]
    assert (bench.breach.count, bench.breach.ticket) == (15, "PAY-1")
    assert [notice.channel for notice in bench.deliver() if notice.what == "opened"] == ["slack"]
    counts = Week.decode(bench.saved[week_key("orders", bench.now)]).by_team["team-payments"]
    assert (counts.forwarded, counts.quarantined) == (90, 15)
    minutes = Series.decode(bench.saved[series_key("orders", "minute", bench.now)])
    assert minutes.counts == {0: (90, 15, 0)}
    assert LedgerProgress.decode(bench.saved["progress"]).offset == 4


def test_weeks_begin_on_monday():
    assert iso(week_start(MONDAY + 7 * DAY - 1)) == "2026-12-28T00:00:00.000Z"
    assert iso(week_start(MONDAY - 1)) == "2026-12-21T00:00:00.000Z"


def test_rate_pages_take_a_bounded_number_of_keys():
    hours = range(MONDAY, MONDAY + 100 * DAY, HOUR)
    assert len({series_key("orders", "minute", at) for at in hours}) == 48
    assert len({series_key("orders", "hour", at) for at in hours}) == 35
