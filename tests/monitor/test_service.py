"""The monitor on a real broker, fed with events that the test writes as a relay would."""

import json
from collections import deque
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from enforcer.clock import now_ms
from enforcer.contract.catalog import Catalog
from enforcer.journal.accepted import Accepted
from enforcer.journal.audit import AuditRecord
from enforcer.journal.names import ensure_own_topics
from enforcer.journal.table import write_rows
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.follower import Follower
from enforcer.monitor import service
from enforcer.monitor.drift import Drift
from enforcer.monitor.leader import outage_alert
from enforcer.monitor.leader.term import LeaderTerm
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.monitor.query.view import View
from tests.support.events import HOUR, tally, violated
from tests.support.kafka import Record, delete_topics, produce
from tests.support.monitored import Site
from tests.support.waiting import wait_until


def test_killing_the_active_monitor_loses_no_alert_and_opens_no_second_ticket(
    site, start_relay, slack, jira
):
    def start(instance):
        flags = ["--role", "monitor", "-X", "session.timeout.ms=6000"]
        return start_relay(site.contracts, *flags, bootstrap=site.bootstrap, instance=instance)

    first = start("first")
    first.wait_until(lambda: first.metric("enforcer_monitor_active"), "the first to be active")
    second = start("second").wait_until_ready()
    assert not second.metric("enforcer_monitor_active")

    # The worst moment: Slack has not taken the alert, and Jira has made a ticket but not said
    # so, nor does its search know of it yet.
    slack.down, jira.indexed = True, False
    jira.after_create = first.kill
    site.report(tally(violated(600)))
    wait_until(lambda: not first.running, "the kill")
    assert (len(jira.issues), slack.accepted) == (1, [])
    site.report(tally(violated(400)))
    slack.down = False

    second.wait_until(lambda: sum("search" in r.path for r in jira.requests) > 1, "two searches")
    jira.indexed = True
    second.wait_until(lambda: site.ask("breaches")["breaches"][0]["ticket"], "the ticket's key")
    second.wait_until(lambda: not second.metric("enforcer_notices_pending"), "deliveries")
    assert second.terminate() == 0
    [breach] = site.ask("breaches", "--all")["breaches"]
    assert (breach["count"], breach["ticket"], list(jira.issues)) == (1000, "PAY-1", ["PAY-1"])
    assert slack.titles == [f"orders breaks currency:in [{breach['id']}]"]
    assert site.ask("ledger")["weeks"][0]["quarantined"] == 1000


def test_a_monitor_that_was_replaced_can_neither_store_nor_send(site, slack, jira):
    def term():
        metrics = MonitorMetrics(CollectorRegistry())
        return closing(LeaderTerm(site.cluster, lambda: site.catalog, metrics, deque()))

    with term() as old:
        old.step()
        with term() as new:
            site.report(tally(violated(5)))
            with pytest.raises(KafkaTrouble, match="store the monitor's progress"):
                wait_until(old.step, "the old one to be fenced")
            assert slack.requests == jira.requests == []
            wait_until(lambda: new.step() or (slack.accepted and jira.issues), "the new one")
            new.finish()
    assert (len(slack.requests), len(jira.issues)) == (1, 1)
    assert site.ask("ledger")["weeks"][0]["quarantined"] == 5


def test_a_read_of_the_audit_trail_that_fails_half_way_forgets_no_replay(site, monkeypatch):
    read_to = Follower.read_to

    def fail_half_way(follower, ends):
        if follower.topic != site.names.audit:
            return (yield from read_to(follower, ends))
        now = now_ms()
        details = {"cleared": [["orders", "currency:in", now - now % HOUR, 2]]}
        replay = AuditRecord(kind="replay", contract="orders", summary="", details=details)
        produce(site.bootstrap, site.names.audit, [Record(replay.encode(), b"replay")])
        yield from wait_until(follower.poll, "the replay's record")
        raise KafkaTrouble("a broker is away")

    def cleared():
        return [breach["count"] - breach["pending"] for breach in site.ask("breaches")["breaches"]]

    with site.monitor():
        site.report(tally(violated(5)))
        wait_until(lambda: cleared() == [0], "the breach")
        monkeypatch.setattr(Follower, "read_to", fail_half_way)
        site.report(tally(clean=2, replayed=2))
        wait_until(lambda: cleared() == [2], "the replay to count")


def test_deleting_the_cache_loses_and_resends_nothing_even_after_events_expire(
    site, slack, jira, receiver
):
    with site.monitor():
        site.report(tally(violated(7), clean=93))
        wait_until(lambda: slack.accepted and jira.issues and receiver.accepted, "the notices")
    before = site.ask("breaches", "--all"), site.ask("ledger")
    assert before[1]["weeks"][0]["violation_rate"] == 0.07

    site.expire_events()
    [file] = site.state.glob("*.sqlite")
    file.unlink()
    assert (site.ask("breaches", "--all"), site.ask("ledger")) == before
    file.write_bytes(b"not a database" * 1000)
    assert (site.ask("breaches", "--all"), site.ask("ledger")) == before

    with site.monitor():
        file.unlink()
        # Whatever would be resent comes before this one, in each channel.
        site.report(tally(violated(1), violated(2, rule="total:min")))
        wait_until(
            lambda: len(slack.accepted) > 1 < len(receiver.accepted) and len(jira.issues) > 1
        )
    assert [title.split()[2] for title in slack.titles] == ["currency:in", "total:min"]
    assert (len(jira.requests), len(receiver.requests)) == (2, 2)
    assert [breach["count"] for breach in site.ask("breaches")["breaches"]] == [2, 8]


def test_a_cache_of_another_cluster_or_in_no_usable_place_is_not_trusted(
    site, bootstrap, unique, tmp_path, teams
):
    other = Site(bootstrap, f"{unique}b", tmp_path / "other", teams)
    for one, count in ((site, 1), (other, 2)):
        one.report(tally(clean=count))
        with one.monitor():
            pass
        assert one.ask("ledger")["weeks"][0]["records"] == count
    [ours], [theirs] = site.state.glob("*.sqlite"), other.state.glob("*.sqlite")
    ours.write_bytes(theirs.read_bytes())
    assert site.ask("ledger")["weeks"][0]["records"] == 1
    site.state = ours / "beneath a file"
    assert site.ask("ledger")["weeks"][0]["records"] == 1


def test_events_that_cannot_be_counted_are_reported_and_stop_nothing(site, slack, receiver):
    with site.monitor():
        pass
    site.report(tally(clean=1))
    site.expire_events()
    produce(site.bootstrap, site.names.events, [b"\xff", b'{"format": 2, "at": 1, "instance": ""}'])
    site.report(tally(violated()))
    with site.monitor():
        wait_until(lambda: slack.accepted and len(receiver.accepted) == 2, "the notices")
    trouble = receiver.accepted[0].json["breach"]
    assert (trouble["rule"], trouble["team"]) == ("trouble.events_missed", "team-platform")
    assert "expired" in trouble["observed"]
    assert len(slack.accepted) == 1


def test_stray_records_on_our_topics_stop_neither_the_monitor_nor_a_command(site, slack):
    prefixes = ["breach", "ack", "notice", "flow", "week", "drift", "minutes", "hours"]
    keys = [b"\xff", b"progress", *(f"{prefix}/orders".encode() for prefix in prefixes)]
    strays = [Record(value, key) for key in keys for value in (b"hello", b"[]")]
    site.report(tally(clean=5))
    for topic in (site.names.ledger, site.names.contracts, site.names.audit):
        produce(site.bootstrap, topic, strays)
    with capture_logs() as logs, site.monitor():
        produce(site.bootstrap, site.names.ledger, strays)
        produce(site.bootstrap, site.names.events, [Record(b"hello", b"greeting")])
        site.report(tally(violated(2)))
        wait_until(lambda: slack.accepted, "the alert")
    named = {(log["topic"], log["key"], log["offset"]) for log in logs if "stray" in log["event"]}
    assert {(site.names.ledger, "progress", 2), (site.names.events, "greeting", 1)} <= named
    assert not [log for log in logs if log["event"] == "the monitor waits"]

    produce(site.bootstrap, site.names.ledger, strays)
    status = site.cli("status", "--format", "json")
    assert json.loads(status.stdout)["monitor"]["state"] == "active"
    assert "flow/orders" in status.stderr
    assert site.ask("ledger", "--team", "team-payments")["weeks"][0]["records"] == 7
    assert site.ask("ledger", "--audit") == {"audit": []}
    rules = {breach["rule"] for breach in site.ask("breaches")["breaches"]}
    assert rules == {"currency:in", "trouble.events_missed"}


def test_an_events_topic_that_was_made_again_is_counted_from_its_start(site):
    site.report(tally(clean=1))
    with site.monitor():
        site.report(tally(violated()))
        wait_until(lambda: site.ask("breaches")["breaches"], "the events to be counted")
    delete_topics(site.bootstrap, site.names.events)
    ensure_own_topics(site.cluster)
    for _ in range(3):
        site.report(tally(clean=10))
    with site.monitor():
        wait_until(lambda: len(site.ask("breaches")["breaches"]) == 2, "the platform team's breach")
    assert site.ask("ledger", "--team", "team-payments")["weeks"][0]["records"] == 32


def test_an_event_that_makes_the_monitor_fail_is_skipped_whole(site, slack, receiver, monkeypatch):
    feed = Drift.feed

    def fail_on_thirteen(drift, event):
        assert event.tallies[0].quarantined != 13
        feed(drift, event)

    monkeypatch.setattr(Drift, "feed", fail_on_thirteen)
    for count in (1, 13, 100):
        site.report(tally(violated(count)))
    with site.monitor():
        wait_until(lambda: slack.accepted and len(receiver.accepted) == 2, "the notices")
    counts = {breach["rule"]: breach["count"] for breach in site.ask("breaches")["breaches"]}
    assert counts == {"currency:in": 101, "trouble.events_missed": 0}


def test_a_sidecars_contract_is_read_from_what_it_accepted(site, slack):
    orders = site.catalog.contracts["orders"]
    with site.monitor(Catalog({}, site.catalog.teams)):
        accepted = Accepted(
            contract="orders", version="1.0.0", digest=orders.digest, at=1, bundle=orders.bundle
        )
        write_rows(site.cluster, [(site.names.contracts, "orders.in", accepted)], "test")
        site.report(tally(violated()))
        wait_until(lambda: slack.accepted, "the alert")
    assert b"finance_mart" in slack.accepted[0].body


def test_the_view_counts_events_that_no_monitor_has_read(site):
    site.report(tally(violated(2), clean=8), tally(clean=3, schema=("12", False)))
    with closing(View(site.cluster)) as view:
        view.refresh()
        rates = view.rates("orders", now_ms() - 3_600_000)
        assert len(rates) in (60, 61, 62)
        assert (sum(r.forwarded for r in rates), sum(r.quarantined for r in rates)) == (11, 2)
        assert sum(rate.forwarded for rate in view.rates("orders", 0, "hour")) == 11
        uses = {use.schema_id: (use.listed, use.count) for use in view.schemas("orders")}
        assert uses == {"7": (True, 10), "12": (False, 3)}
        assert "no monitor" in view.caveat()


def test_an_acknowledgement_reaches_the_channels_and_the_audit_trail(site, slack, jira):
    with site.monitor() as metrics:
        site.report(tally(violated(observed="\x1b[2J")))
        wait_until(lambda: slack.accepted, "the alert")
        labels = {"contract": "orders", "owner": "team-payments", "severity": "alert"}
        assert metrics.get_sample_value("enforcer_breaches_open", labels) == 1
        listed = site.cli("breaches")
        breach_id = listed.stdout.splitlines()[1].split()[0]
        assert listed.exit_code == 1
        taken = site.cli(
            "breaches", "ack", breach_id[:6], "--by", "=on call", "--note", "reverting"
        )
        assert taken.exit_code == 0
        wait_until(lambda: len(slack.accepted) == 2 and jira.issues["PAY-1"]["comments"], "news")
    assert slack.titles[1].startswith("Acknowledged")
    shown = site.cli("breaches", "show", breach_id).stdout
    assert "by =on call: reverting" in shown
    assert f"--rule currency:in --bootstrap {site.bootstrap} --namespace {site.namespace}" in shown
    assert "\x1b" not in shown
    trail = site.cli("ledger", "--audit", "--format", "csv").stdout.splitlines()
    assert f",acknowledgement,orders,1.0.0,'=on call,breach {breach_id}" in trail[1]
    unknown = site.cli("breaches", "show", "nothing")
    assert (unknown.exit_code, "no breach nothing" in unknown.stderr) == (2, True)


def test_the_platform_team_hears_when_kafka_itself_is_away(
    own_broker, unique, tmp_path, teams, slack, receiver, monkeypatch
):
    monkeypatch.setattr(outage_alert, "GRACE_MS", 0)
    monkeypatch.setattr(service, "STEADY_MS", 0)
    monkeypatch.setattr(service, "MAX_PAUSE_SECONDS", 0.5)
    site = Site(own_broker.bootstrap, unique, tmp_path, teams, kafka={"session.timeout.ms": "4000"})
    with site.monitor():
        own_broker.kill()
        wait_until(lambda: receiver.accepted, "the page")
        own_broker.start()
        site.report(tally(violated()))
        wait_until(lambda: slack.accepted and len(receiver.accepted) == 3, "work to resume")
    ours = [
        r.json["type"] for r in receiver.accepted if r.json["breach"]["rule"] == "outage.monitor"
    ]
    assert ours == ["breach.opened", "breach.resolved"]
    assert len(slack.accepted) == 1
