import csv
import shlex
from contextlib import closing

import click
import httpx
import pytest

from enforcer.cli.main import main
from enforcer.clock import now_ms
from enforcer.console.pages import pages_app
from enforcer.journal.audit import AuditRecord
from enforcer.journal.events import Event
from enforcer.journal.ledger import Flow, Kind, LedgerProgress
from enforcer.journal.table import write_rows
from enforcer.monitor.next_step import next_command
from enforcer.settings import Settings
from tests.support.events import MINUTE, breach_of, halted, position, tally, violated
from tests.support.kafka import Record, produce
from tests.support.processes import invoke
from tests.support.waiting import wait_until


def test_status_tells_each_state_apart(site):
    now = now_ms()
    site.report(
        tally(violated(2), clean=58),
        positions=[
            position(now, lag=5, partitions=2),
            position(now, lag=6, partitions=2, partition=1),
            position(now, "stopped", **halted(now - MINUTE)),
            position(now, "quiet"),
            position(now, "resting", hold="paused"),
            position(now, "blocked", hold="registry", why="the registry is away"),
            position(now, "watched", hold="observe"),
            position(now, "short", partitions=3),
        ],
    )
    statuses = {status["contract"]: status for status in site.ask("status")["contracts"]}
    assert {name: status["state"] for name, status in statuses.items()} == {
        "orders": "flowing",
        "stopped": "halted",
        "quiet": "idle",
        "resting": "paused",
        "blocked": "waiting",
        "watched": "observing",
        "short": "unserved",
    }
    assert statuses["orders"]["lag"] == 11
    assert statuses["orders"]["last_hour"] == {
        "forwarded": 58,
        "quarantined": 2,
        "warned": 0,
        "would_quarantine": 0,
        "held": 0,
    }
    assert [(h["offset"], h["rule"]) for h in statuses["stopped"]["halts"]] == [(9, "total:min")]

    everything = site.cli("status")
    assert everything.exit_code == 1
    assert "stopped: partition 0 is halted at offset 9 by total:min" in everything.stdout
    assert "no monitor is active" in everything.stderr
    assert site.cli("status", "--contract", "orders").exit_code == 0
    assert site.cli("status", "orders").exit_code == 0
    misspelt = site.cli("status", "--contract", "ordres")
    assert (misspelt.exit_code, "did you mean orders?" in misspelt.stderr) == (2, True)


def test_status_and_the_console_show_trouble_that_no_record_does(site):
    now = now_ms()
    hidden = position(now, partitions=2, digest="aa", open_transaction_since=now - 2 * MINUTE)
    edited = position(now, partitions=2, partition=1, digest="bb")
    for instance, held in (("pod-a", hidden), ("pod-b", edited)):
        at = now - 5 * MINUTE
        events = [
            Event(at=at, instance=instance),
            Event(at=now, instance=instance, positions=[held]),
        ]
        produce(site.bootstrap, site.names.events, [event.encode() for event in events])

    def monitor_stored(at, offset=0):
        progress = LedgerProgress(offset=offset, at=at, instance="pod-a").encode()
        produce(site.bootstrap, site.names.ledger, [Record(progress, b"progress")])
        return site.ask("status")

    assert monitor_stored(now)["monitor"]["state"] == "behind"
    assert monitor_stored(now, offset=4)["monitor"]["state"] == "active"
    document = monitor_stored(now - 5 * MINUTE)
    [orders] = document["contracts"]
    assert (document["monitor"]["state"], orders["state"]) == ("silent", "waiting")
    assert [(t["topic"], t["partition"]) for t in orders["open_transactions"]] == [("orders.in", 0)]
    assert [replica["digest"] for replica in orders["replicas"]] == ["aa", "bb"]

    printed = site.cli("status")
    with closing(pages_app(site.cluster, lambda: site.catalog)) as pages:
        client = httpx.Client(transport=httpx.WSGITransport(pages), base_url="http://console")
        wait_until(lambda: client.get("/").status_code == 200, "the console")
        page = client.get("/contracts/orders").text
    for shown in (printed.stdout + printed.stderr, page):
        assert "transaction on orders.in, partition 0, has been open for 2m" in shown
        assert "pod-a has 1.0.0 (aa), pod-b has 1.0.0 (bb)" in shown
        assert "on pod-a, stopped or hung 5m" in shown


def test_a_retired_contract_does_not_fail_status(site):
    for retired, state, status in ((False, "unserved", 1), (True, "retired", 0)):
        flow = Flow(contract="gone", version="1.0.0", retired=retired)
        produce(site.bootstrap, site.names.ledger, [Record(flow.encode(), b"flow/gone")])
        result = site.cli("status")
        assert (result.exit_code, state in result.stdout) == (status, True), result.output


def test_the_ledger_and_the_console_count_pending_letters(site):
    breach = breach_of(
        id="b", opened_at=now_ms(), due=now_ms(), count=20, quarantined=20, cleared=7
    )
    produce(site.bootstrap, site.names.ledger, [Record(breach.encode(), b"breach/b")])
    assert [week["pending"] for week in site.ask("ledger")["weeks"]] == [13]
    assert site.cli("ledger").stdout.split()[-1] == "13"
    with closing(pages_app(site.cluster, lambda: site.catalog)) as pages:
        client = httpx.Client(transport=httpx.WSGITransport(pages), base_url="http://console")
        wait_until(lambda: client.get("/").status_code == 200, "the console")
        assert "13 pending" in client.get("/breaches").text
        assert 'data-label="Pending letters">13<' in client.get("/ledger").text


def test_the_ledger_gives_weeks_and_the_audit_trail_in_each_format(site):
    site.report(tally(violated(2), clean=198), tally(clean=5, contract="revenue", owner="team-ml"))
    records = [
        AuditRecord(kind=kind, contract="orders", summary=f'@{kind}, "so"\nthere', at=at)
        for at, kind in enumerate(["release", "waiver", "replay"], start=1)
    ]
    write_rows(site.cluster, [record.row(site.names) for record in records], "test")

    assert "1.00%" in site.cli("ledger").stdout
    as_csv = site.cli("ledger", "--team", "team-payments", "--format", "csv").stdout
    [row] = csv.DictReader(as_csv.splitlines())
    assert (row["records"], row["violation_rate"], row["repair_seconds"]) == ("200", "0.01", "")
    assert [week["team"] for week in site.ask("ledger", "--contract", "revenue")["weeks"]] == [
        "team-ml"
    ]

    trail = site.ask("ledger", "--audit")["audit"]
    assert [record["kind"] for record in trail] == ["release", "waiver", "replay"]
    rows = list(
        csv.DictReader(site.cli("ledger", "--audit", "--format", "csv").stdout.splitlines())
    )
    assert rows[0]["summary"] == '\'@release, "so"\\nthere'
    assert site.ask("ledger", "--audit", "--since", "1d") == {"audit": []}


def test_a_wrong_namespace_does_not_read_as_all_clear(bootstrap, unique):
    result = invoke("breaches", "--bootstrap", bootstrap, "--namespace", unique)
    assert (result.exit_code, "--namespace" in result.stderr) == (2, True)


@pytest.mark.parametrize("command", ["breaches", "ledger"])
def test_nor_does_a_misspelt_team(site, command):
    site.report(tally(clean=1))
    assert "did you mean team-payments?" in site.cli(command, "--team", "team-paymnts").stderr
    assert "knows no team" not in site.cli(command, "--team", "team-payments").stderr


def test_a_ledger_from_a_later_release_is_refused(site):
    later = b'{"format": 2, "offset": 0, "at": 0, "instance": ""}'
    produce(site.bootstrap, site.names.ledger, [Record(later, b"progress")])
    result = site.cli("ledger")
    assert (result.exit_code, "upgrade enforcer" in result.stderr) == (2, True)


@pytest.mark.parametrize("kind", Kind.__args__)
def test_the_command_to_run_next_is_one_that_exists(bench, kind):
    bench.step(tally(violated(rule="lines.*.quantity:min")))
    states = [{}, {"quarantined": 0}, {"held": True}, {"resolved_at": bench.now}]
    for state in states:
        breach = bench.breach.model_copy(update={"kind": kind, **state})
        _, *words = shlex.split(next_command(breach, Settings(namespace="staging")))
        command = main
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command.make_context("enforcer", words).params["namespace"] == "staging"
