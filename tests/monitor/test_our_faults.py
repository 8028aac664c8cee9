"""Trouble that is no producer's breach, and trouble that no record shows."""

import pytest
from prometheus_client import CollectorRegistry

from enforcer.console.health import health_of
from enforcer.console.trend import trend_of
from enforcer.journal.events import Event, Trouble
from enforcer.journal.ledger import BREACHES, WEEKS, Week
from enforcer.monitor import metrics
from enforcer.monitor.delivery.message import headline
from enforcer.monitor.next_step import next_command
from enforcer.monitor.query.report import ledger_rows
from enforcer.monitor.query.status import Rate, status_of
from enforcer.settings import Settings
from tests.support.events import HOUR, MINUTE, SECOND, halted, position, tally, violated

BUG = "enforcer.error"


def status(bench):
    return status_of(bench.core.flows.get("orders"), [Rate(bench.now, 0, 0, 0)], 0, (), bench.now)


def rows(bench):
    weeks = [Week.decode(value) for key, value in bench.saved.items() if key.startswith(WEEKS)]
    return ledger_rows(weeks, bench.core.breaches.by_id.values(), bench.now)


@pytest.mark.parametrize("how", ["quarantined", "observed", "halted"])
def test_a_bug_of_ours_is_the_platform_teams_breach(bench, how):
    if how == "halted":
        bench.relays["orders"] = halted(bench.now, BUG)
        bench.step()
    else:
        bench.step(tally(violated(3, BUG), clean=7, observed=how == "observed"))
    assert {notice.team for notice in bench.deliver()} == {"team-platform"}
    assert bench.breach.due is not None
    assert headline(bench.breach).startswith("enforcer failed on records of orders")
    assert [(r.team, r.breaches) for r in rows(bench) if r.breaches] == [("team-platform", 1)]
    assert not any(row.violation_rate or row.would_quarantine for row in rows(bench))
    assert health_of(None, [bench.breach]).word == "trouble"


def test_its_dead_letters_are_counted_but_not_in_the_owners_rate(bench):
    bench.step(tally(violated(100, BUG), violated(1), clean=99))
    [owner] = [row for row in rows(bench) if row.team == "team-payments"]
    assert (owner.quarantined, owner.enforcer_errors, owner.violation_rate) == (101, 100, 0.01)
    assert trend_of(rows(bench), bench.now).total.violation_rate == 0.01
    [ours] = [breach for breach in bench.core.breaches.open() if breach.rule == BUG]
    assert next_command(ours, Settings()).endswith(f"--rule {BUG}")


def test_a_stored_breach_that_blames_the_producer_for_our_bug_is_reassigned(bench):
    bench.step(tally(violated(rule=BUG)))
    blamed = {"team": "team-payments", "copied": ("team-platform",), "ticket": "PAY-1"}
    bench.saved[BREACHES + bench.breach.id] = bench.breach.model_copy(update=blamed).encode()
    bench.restart()
    bench.save()
    assert b"team-payments" not in bench.saved[BREACHES + bench.breach.id]
    assert (bench.breach.team, bench.breach.ticket) == ("team-platform", None)


@pytest.mark.parametrize("kind", Trouble.model_fields["kind"].annotation.__args__)
def test_every_kind_of_trouble_reaches_the_platform_team_alone(bench, kind):
    bench.step(troubles=[Trouble(kind=kind, contract="orders", detail="why")])
    assert {notice.team for notice in bench.deliver()} == {"team-platform"}
    bench.run(HOUR, every=MINUTE)
    assert bench.story == [("opened", f"trouble.{kind}"), ("resolved", f"trouble.{kind}")]


def test_the_halts_and_lag_of_a_replaced_ingress_end_with_it(bench):
    bench.relays["orders"] = halted(bench.now) | {"partition": 1, "partitions": 2}
    bench.step()
    halt = bench.breach
    bench.relays["orders"] = {"partitions": 2, "lag": 300}
    bench.step(troubles=[Trouble(kind="ingress_replaced", contract="orders", detail="new id")])
    bench.relays["orders"] = {"hold": "starting", "partition": 1, "partitions": 2}
    bench.step()
    assert (status(bench).halts, status(bench).lag, halt.held) == ([], 300, False)


def test_a_producers_open_transaction_is_named_and_then_counts_as_waiting(bench):
    bench.relays["orders"] = {"open_transaction_since": bench.now}
    bench.step(tally(clean=1))
    assert (status(bench).state, status(bench).warnings) == ("flowing", ())
    bench.step(after=15 * SECOND)
    [warning] = status(bench).warnings
    assert "transaction on orders.in, partition 0, has been open for 16s" in warning
    assert health_of(status(bench), []).needs_attention
    bench.step(after=MINUTE)
    assert status(bench).state == "waiting"
    bench.relays["orders"] = {}
    bench.step()
    assert (status(bench).state, status(bench).warnings) == ("flowing", ())


@pytest.mark.parametrize(
    ("second", "differ"),
    [
        (("1.1.0", "bb"), True),
        (("1.0.0", "bb"), True),
        (("1.0.0", "aa"), False),
        (("1.0.0", ""), False),  # a relay too old to send a digest
        (("1.1.0", ""), True),
    ],
)
def test_replicas_that_run_different_contracts_are_told_apart(bench, second, differ):
    def report(instance, partition, version, digest):
        held = position(bench.now, partition=partition, partitions=2, digest=digest)
        positions = [held.model_copy(update={"version": version})]
        bench.core.feed(Event(at=bench.now, instance=instance, positions=positions), bench.now)

    report("a", 0, "1.0.0", "aa")
    report("b", 1, *second)
    bench.save()
    bench.restart()
    assert [replica.instance for replica in status(bench).replicas] == ["a", "b"]
    assert bool(status(bench).warnings) == differ
    assert health_of(status(bench), []).needs_attention == differ
    report("b", 1, "1.0.0", "aa")
    assert status(bench).warnings == ()


def test_a_hung_monitor_does_not_look_active(monkeypatch):
    now, registry = [HOUR], CollectorRegistry()
    monkeypatch.setattr(metrics, "now_ms", lambda: now[0])
    shown = metrics.MonitorMetrics(registry)

    def read():
        names = ("enforcer_monitor_active", "enforcer_monitor_stalled_seconds")
        return [registry.get_sample_value(name) for name in names]

    shown.saved(now[0])
    assert read() == [1, 0]
    now[0] += 3 * MINUTE
    assert read() == [0, 180]
    shown.saved(now[0])  # it stores counts, but has not caught up with the events
    assert read() == [1, 180]
    shown.progressed()
    shown.stand_by()
    assert read() == [0, 0]


def test_a_record_that_could_not_be_checked_is_the_platform_teams_breach(bench):
    bench.step(tally(violated(3, "stream.unchecked"), clean=7))
    assert {notice.team for notice in bench.deliver()} == {"team-platform"}
    [owner] = [row for row in rows(bench) if row.team == "team-payments"]
    assert (owner.breaches, owner.violation_rate) == (0, 0)


def test_a_hanging_transaction_pages_with_the_relays_steps(bench):
    bench.relays["orders"] = {"hold": "transaction", "why": "stop every relay first", "lag": 9}
    for _ in range(20):
        bench.now += 10 * SECOND
        bench.step()
    assert (bench.breach.rule, bench.breach.severity) == ("outage.transaction", "page")
    assert "stop every relay first" in bench.breach.observed
