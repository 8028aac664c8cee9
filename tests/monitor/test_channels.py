"""Real notices over real HTTP: to Alertmanager itself, and to stand-ins for the rest."""

import base64
import hashlib
import hmac
import html
import json
import shlex
import time
from email.utils import formatdate

import pytest
from prometheus_client import CollectorRegistry

from enforcer.clock import now_ms
from enforcer.monitor.delivery.channels.http import Undelivered, request
from enforcer.monitor.delivery.dispatcher import NoticeDispatcher, deliver
from enforcer.monitor.delivery.outbox import PendingNotice
from enforcer.monitor.delivery.routing import Destination
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.settings import Settings
from tests.support.channels import Jira
from tests.support.daemons import free_port
from tests.support.events import DAY, HOUR, MINUTE, Bench, catalog_in, halted, tally, violated
from tests.support.waiting import wait_until

SETTINGS = Settings(console_url="https://contracts.example.com/")
MARKUP = "<!channel> <http://x.test|click> *bold* {NoFormat} [~admin] $(id) \x1b[2J\nDue: never & é"


@pytest.fixture
def notice(bench):
    bench.step(tally(clean=1, version="0.9.0"))
    bench.step(tally(violated(1234, observed=MARKUP)))
    return next(notice for notice in bench.deliver() if notice.role == "owner")


def send(notice, channel, task="send", **more):
    return deliver(
        PendingNotice(notice, task, asked_at=now_ms(), **more), channel, SETTINGS, now_ms()
    )


def assert_tells_all(text):
    for fact in [
        *("orders 1.0.0", "https://contracts.example.com/contracts/orders", "0.9.0"),
        *("one of USD, EUR", "*bold*", "1,234", "2026-12-28 09:00 UTC", "2026-12-28 17:00 UTC"),
        *("finance_mart, ml_churn", "revenue", "enforcer dlq show", "--rule currency:in"),
    ]:
        assert fact in text
    assert "\x1b" not in text
    assert "\nDue: never" not in text


def texts_in(node):
    if isinstance(node, dict) and isinstance(node.get("text"), str) and "type" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from texts_in(child)


def test_slack_gets_every_fact_and_record_text_only_as_plain_text(notice, slack):
    send(notice, Destination("slack", slack.url))
    [message] = [request.json for request in slack.accepted]
    texts = list(texts_in(message["blocks"]))
    assert_tells_all("\n".join(text["text"] for text in texts))
    [observed] = [text for text in texts if "channel" in text["text"]]
    assert observed["type"] == "plain_text"
    assert "<" not in observed["text"]
    assert "<!channel>" in html.unescape(observed["text"])
    assert notice.breach.id in message["text"]


def test_long_text_stays_within_slacks_and_jiras_limits(bench, slack, jira):
    bench.step(tally(violated(rule="r" * 400, observed="<&>" * 50_000)))
    notice = bench.deliver()[0]
    send(notice, Destination("slack", slack.url))
    assert (
        send(notice, Destination("jira", jira.url, "jira-token", "PAY"), "create_ticket") == "PAY-1"
    )


@pytest.mark.parametrize(
    ("secret", "key"), [("plain", b"plain"), ("whsec_AAEC/w==", b"\0\1\2\xff")]
)
def test_a_webhook_is_signed_with_a_secret_from_the_environment(
    notice, receiver, monkeypatch, secret, key
):
    monkeypatch.setenv("HOOK_KEY", secret + "\n")
    send(notice, Destination("webhook", receiver.url, "${HOOK_KEY}"))
    [got] = receiver.accepted
    signed = f"{got.headers['webhook-id']}.{got.headers['webhook-timestamp']}.".encode() + got.body
    expected = base64.b64encode(hmac.new(key, signed, hashlib.sha256).digest()).decode()
    assert got.headers["webhook-signature"] == f"v1,{expected}"
    assert (got.headers["webhook-id"], got.json["type"]) == (notice.id, "breach.opened")
    assert got.json["breach"]["observed"] == MARKUP
    assert shlex.split(got.json["command"])[:3] == ["enforcer", "dlq", "show"]


@pytest.mark.parametrize(
    ("cloud", "token", "header"),
    [(True, "bot@example.com:t", "Basic Ym90QGV4YW1wbGUuY29tOnQ="), (False, "pat", "Bearer pat")],
    ids=["cloud", "data center"],
)
def test_jira_opens_finds_and_comments(notice, cloud, token, header):
    with Jira(header, cloud) as jira:
        channel = Destination("jira", jira.url + "/", token, "PAY")
        assert send(notice, channel, "find_ticket") is None
        assert send(notice, channel, "create_ticket") == "PAY-1"
        assert send(notice, channel, "find_ticket") == "PAY-1"
        send(notice, channel, ticket="PAY-1")
        send(notice, channel, ticket="PAY-404")
    issue = jira.issues["PAY-1"]
    for body in (issue["description"], *issue["comments"]):
        assert_tells_all(body)
        before, inside, after = body.lower().split("{noformat}")
        assert "[~admin]" in inside
        assert (before, after.strip()) == ("", "https://contracts.example.com/contracts/orders")
    assert len(issue["comments"]) == 1


def test_jiras_refusal_names_the_field(notice, jira):
    with pytest.raises(Undelivered, match="check project") as refusal:
        send(notice, Destination("jira", jira.url, "jira-token", "NOPE"), "create_ticket")
    assert not refusal.value.maybe_arrived


def test_a_monitor_that_stalled_opens_no_ticket(notice, jira):
    delivery = PendingNotice(notice, "create_ticket", asked_at=now_ms() - 2 * MINUTE)
    with pytest.raises(Undelivered, match="stalled"):
        deliver(delivery, Destination("jira", jira.url, "jira-token", "PAY"), SETTINGS, now_ms())
    assert jira.requests == []


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("a date", 60, 120), ("soon", 0, 0), ("-3", 0, 0), ("999999999", 3600, 3600)],
)
def test_retry_after_is_read_in_both_forms(receiver, header, least, most):
    header = formatdate(time.time() + 120, usegmt=True) if header == "a date" else header
    receiver.refusals.append((429, {"Retry-After": header}))
    with pytest.raises(Undelivered, match="429") as refusal:
        request("POST", receiver.url, b"{}")
    assert least * 1000 <= refusal.value.retry_after_ms <= most * 1000


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("hunter2", "malformed"),
        ("{closed}/hunter2", "no connection"),
        ("{receiver}/hunter2", "HTTP 302"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(notice, receiver, url, reason):
    receiver.refusals.append((302, {"Location": f"{receiver.url}/hunter2"}))
    url = url.replace("{closed}", f"http://127.0.0.1:{free_port()}").replace(
        "{receiver}", receiver.url
    )
    with pytest.raises(Undelivered, match=reason) as failure:
        send(notice, Destination("slack", url))
    assert "hunter2" not in str(failure.value)
    assert receiver.accepted == []


def test_a_dead_channel_delays_no_other_and_is_retried(tmp_path, slack, receiver):
    teams = {"team-payments": {"notify": [{"slack": slack.url}, {"webhook": receiver.url}]}}
    bench = Bench(catalog_in(tmp_path, teams))
    core, metrics = bench.core, CollectorRegistry()
    dispatcher = NoticeDispatcher(core.outbox, core.breaches, SETTINGS, MonitorMetrics(metrics))
    slack.down = True
    bench.step(tally(violated()))

    def pump():
        bench.now += 1000
        dispatcher.collect(bench.now)
        dispatcher.dispatch(bench.now)

    wait_until(lambda: pump() or (receiver.accepted and len(slack.requests) > 1))
    slack.down = False
    wait_until(lambda: pump() or not len(core.outbox))
    assert (len(slack.accepted), len(receiver.accepted)) == (1, 1)
    labels = {"channel": "slack", "team": "team-payments", "outcome": "failed"}
    assert metrics.get_sample_value("enforcer_deliveries_total", labels) == len(slack.requests) - 1


def test_alertmanager_holds_one_alert_per_thing_to_do_and_none_after_recovery(
    tmp_path, alertmanager
):
    bench = Bench(catalog_in(tmp_path / "contracts", retention="16h"))
    bench.now = now_ms() - DAY
    rule = "total:min"

    def firing():
        for notice in bench.deliver():
            if notice.channel == "alertmanager":
                send(notice, Destination("alertmanager", alertmanager.url))
        labels = [alert["labels"] for alert in alertmanager.alerts()]
        return sorted((one["alertname"], one["team"], one["severity"]) for one in labels)

    bench.step(tally(violated(rule=rule, observed=MARKUP)))
    assert firing() == [("ContractBreach", "team-payments", "warning")]
    [alert] = alertmanager.alerts()
    assert alert["labels"]["copy"] == "team-platform"
    assert "channel" not in json.dumps(alert["labels"])
    assert alert["annotations"]["observed"].startswith("< !channel> < http://x.test")

    bench.relays["orders"] = halted(bench.now, rule)
    bench.step()
    page = ("ContractBreach", "team-payments", "critical")
    assert firing() == [page]
    bench.step(after=9 * HOUR)
    overdue = ("BreachOverdue", "team-leads", "critical")
    assert firing() == [overdue, page]
    bench.step(after=4 * HOUR)
    assert firing() == [overdue, page, ("HaltNearsRetention", "team-payments", "critical")]

    bench.relays["orders"] = {}
    bench.run(6 * MINUTE, tally(clean=1))
    assert firing() == []
