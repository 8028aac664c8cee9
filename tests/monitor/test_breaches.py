import random

import pytest

from enforcer.contract.catalog import Catalog
from enforcer.journal.ledger import Acknowledgement, Breach, Week
from enforcer.monitor.core import MonitorCore
from enforcer.monitor.query.report import ledger_rows
from tests.support.events import (
    DAY,
    HOUR,
    MINUTE,
    Bench,
    catalog_in,
    event,
    tally,
    violated,
)

RULE = "currency:in"
OPENED, RESOLVED = ("opened", RULE), ("resolved", RULE)
CLEAN, BAD = tally(clean=10), tally(violated())


def stored(bench, prefix, kind):
    return [kind.decode(value) for key, value in bench.saved.items() if key.startswith(prefix)]


def ledger(bench):
    return ledger_rows(stored(bench, "week/", Week), stored(bench, "breach/", Breach), bench.now)


def test_a_hundred_thousand_bad_records_are_one_breach(bench):
    bench.step(tally(clean=5, version="0.9.0"))
    onset = bench.now + 200
    for _ in range(100):
        bench.step(tally(violated(1000, timestamp=onset), clean=1))

    breach = bench.breach
    assert bench.story == [OPENED]
    assert (breach.count, breach.quarantined, breach.onset) == (100_000, 100_000, onset)
    assert (breach.team, breach.copied) == ("team-payments", ("team-platform",))
    assert (breach.version, breach.last_good_version) == ("1.0.0", "0.9.0")
    assert (breach.consumers, breach.read_by) == (("finance_mart", "ml_churn"), ("finance_mart",))
    assert breach.downstream == ("revenue",)


@pytest.mark.parametrize(("clean", "version"), [(0, None), (1, "1.0.0")])
def test_a_first_batch_has_a_last_good_version_only_if_some_of_it_was_good(bench, clean, version):
    bench.step(tally(violated(), clean=clean))
    assert bench.breach.last_good_version == version


def test_each_contract_and_rule_has_its_own_breach(bench):
    bench.step(tally(violated(), violated(rule="total:min")), tally(violated(), contract="revenue"))
    assert len({change.breach.id for change in bench.changes}) == 3


@pytest.mark.parametrize(("tier", "allowed"), [(1, 8 * HOUR), (2, 3 * DAY), (None, 7 * DAY)])
def test_the_tier_sets_the_due_time(tmp_path, tier, allowed):
    bench = Bench(catalog_in(tmp_path, tier=tier))
    bench.step(BAD)
    assert bench.breach.due == bench.now + allowed


def test_our_backlog_does_not_use_up_the_time_to_repair(bench):
    bench.core.feed(event(bench.now - DAY, BAD), bench.now)
    [change] = bench.core.tick(bench.now)
    assert (change.breach.opened_at, change.breach.due) == (bench.now - DAY, bench.now + 8 * HOUR)


def test_a_warning_notifies_and_a_quarantine_raises_it(bench):
    warning = tally(violated(action="warn"))
    bench.step(warning)
    bench.step(BAD)
    bench.run(4 * MINUTE, warning)
    assert [(c.what, c.breach.severity) for c in bench.changes] == [
        ("opened", "notify"),
        ("raised", "alert"),
    ]
    bench.run(2 * MINUTE, warning)
    assert (bench.changes[-1].what, bench.breach.severity) == ("eased", "notify")
    assert (bench.breach.count, bench.breach.quarantined) == (14, 1)


def test_an_observed_violation_has_no_deadline_until_it_is_enforced(bench):
    bench.step(tally(violated(), observed=True))
    assert (bench.breach.severity, bench.breach.due, bench.breach.quarantined) == (
        "notify",
        None,
        0,
    )
    [row] = ledger(bench)
    assert (row.breaches, row.quarantined, row.would_quarantine) == (0, 0, 1)
    bench.step(BAD)
    assert bench.story == [OPENED, ("raised", RULE)]
    assert bench.breach.due == bench.now + 8 * HOUR


def test_recovery_takes_a_clean_record_and_a_quiet_time(bench):
    bench.run(10 * MINUTE, BAD)
    bench.run(HOUR)
    assert bench.story == [OPENED], "a producer that merely stopped has not recovered"
    bench.step(CLEAN)
    assert bench.story == [OPENED, RESOLVED]
    assert ledger(bench)[0].repair_seconds == 9.5 * 60 + 3600 + 1


def test_no_recovery_is_claimed_for_records_that_are_not_judged_yet(bench):
    bench.step(BAD)
    bench.relays["orders"] = {"through": bench.now, "lag": 500}
    bench.run(10 * MINUTE, CLEAN)
    assert bench.story == [OPENED]
    bench.relays["orders"] = {}
    bench.step()
    assert bench.story == [OPENED, RESOLVED]


def test_a_fault_that_keeps_coming_back_stays_one_breach(bench):
    for _ in range(12):
        bench.step(BAD)
        bench.run(20 * MINUTE, CLEAN)
    assert bench.story == [OPENED, RESOLVED, ("reopened", RULE)]
    assert len({change.breach.id for change in bench.changes}) == 1
    assert bench.breach.count == 12


def test_a_relapse_on_another_day_is_a_new_breach(bench):
    bench.step(BAD)
    bench.step(CLEAN, after=HOUR)
    bench.deliver()
    bench.step(CLEAN, after=DAY)
    assert not bench.core.breaches.by_id
    bench.step(BAD)
    assert bench.story == [OPENED, RESOLVED, OPENED]
    bench.restart()
    bench.step(BAD)
    assert sorted(breach.count for breach in stored(bench, "breach/", Breach)) == [1, 2]


def test_an_overdue_breach_escalates_once_even_when_acknowledged(bench):
    bench.step(BAD)
    bench.core.breaches.acknowledge(bench.breach.id, Acknowledgement(by="on call", at=bench.now))
    bench.deliver()
    for _ in range(12):
        bench.step(BAD, after=HOUR)
        bench.deliver()
    assert bench.story == [OPENED, ("acknowledged", RULE), ("overdue", RULE)]
    assert bench.breach.escalated_to == "team-leads"
    assert ledger(bench)[0].missed_deadlines == 1


def test_a_repair_just_in_time_misses_no_deadline(bench):
    bench.step(BAD)
    bench.step(BAD, after=8 * HOUR - MINUTE)
    bench.run(6 * MINUTE, CLEAN)
    assert bench.story == [OPENED, RESOLVED]
    assert ledger(bench)[0].missed_deadlines == 0


def test_a_waiver_moves_the_deadline_to_its_end(tmp_path):
    waiver = {"rule": RULE, "until": "2026-12-30", "by": "team-finance", "why": "pilot"}
    bench = Bench(catalog_in(tmp_path, waivers=[waiver]))
    bench.run(2 * DAY, tally(violated(action="warn")), every=HOUR)
    assert bench.story == [OPENED]
    bench.run(DAY, tally(violated(action="warn")), every=HOUR)
    assert bench.story == [OPENED, ("overdue", RULE)]


def test_an_allowed_unlisted_schema_is_a_notice(bench):
    bench.run(HOUR, tally(clean=5, schema=("12", False)), every=MINUTE)
    assert (bench.breach.kind, bench.breach.severity, bench.breach.due) == (
        "schema",
        "notify",
        None,
    )
    assert "12" in bench.breach.observed
    bench.run(6 * MINUTE, tally(clean=5, schema=("12", True)))
    assert bench.story == [("opened", "schema.unlisted"), ("resolved", "schema.unlisted")]


def test_a_refused_schema_is_only_a_violation(bench):
    bench.step(tally(violated(5, rule="schema.backward"), schema=("12", False)))
    assert bench.story == [("opened", "schema.backward")]


def test_the_breach_of_a_retired_contract_closes(bench, catalog):
    bench.step(BAD)
    bench.use(Catalog({"revenue": catalog.contracts["revenue"]}, catalog.teams))
    del bench.relays["orders"]
    bench.run(2 * HOUR, every=10 * MINUTE)
    assert bench.story == [OPENED, RESOLVED]


def test_a_contract_that_a_sidecar_serves_reaches_its_owner(catalog):
    own = Catalog({"revenue": catalog.contracts["revenue"]}, catalog.teams)
    core = MonitorCore(own, others={"orders": catalog.contracts["orders"]})
    core.feed(event(DAY, BAD, tally(violated(), contract="unheard", owner="team-ml")), DAY)
    known, unknown = (change.breach for change in core.tick(DAY))
    assert (known.team, known.downstream) == ("team-payments", ("revenue",))
    assert unknown.team == "team-ml"


def test_counts_go_to_the_team_and_week_of_their_time(bench):
    bench.step(tally(violated(2), violated(3, action="warn"), clean=95))
    bench.step(tally(clean=7, owner="team-ml"))
    bench.step(tally(clean=4, replayed=4), after=7 * DAY - 9 * HOUR)
    rows = [(r.week, r.team, r.records, r.violation_rate, r.replayed) for r in ledger(bench)]
    assert rows == [
        ("2026-12-28", "team-ml", 7, 0, 0),
        ("2026-12-28", "team-payments", 100, 0.05, 0),
        ("2027-01-04", "team-payments", 4, 0, 4),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_restarts_change_nothing(catalog, seed):
    steady, restarted, chance = Bench(catalog), Bench(catalog), random.Random(seed)
    quarantined = 0
    for _ in range(250):
        rules = chance.sample([RULE, "total:min"], chance.choice([0, 0, 0, 0, 1, 2]))
        actions = ["warn", "quarantine"]
        broken = [violated(chance.randint(1, 9), rule, chance.choice(actions)) for rule in rules]
        counted, after = (
            tally(*broken, clean=chance.randrange(3)),
            chance.choice([MINUTE, 3 * HOUR]),
        )
        quarantined += counted.quarantined
        for bench in (steady, restarted):
            bench.step(counted, after=after)
            bench.deliver()
        if chance.random() < 0.3:
            restarted.restart()
    assert sorted(restarted.story) == sorted(steady.story)
    assert {"opened", "reopened", "raised", "overdue", "resolved"} <= {w for w, _ in steady.story}
    assert restarted.saved == steady.saved
    assert sum(row.quarantined for row in ledger(restarted)) == quarantined
