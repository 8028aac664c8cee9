"""Alertmanager's API v2. Labels identify an alert, so they hold only names that stay fixed."""

import json
import re

from enforcer.journal.ledger import HOUR_MS, Notice, Severity, Standing
from enforcer.monitor.delivery.channels.http import expand, request
from enforcer.monitor.delivery.message import Message, headline
from enforcer.monitor.delivery.routing import Destination
from enforcer.text.times import iso

# Long, so that Alertmanager does not announce a recovery merely because we are down.
LIFE_MS = 6 * HOUR_MS

SEVERITIES: dict[Severity, str] = {"notify": "info", "alert": "warning", "page": "critical"}
# Alertmanager's templates pass annotations to Slack unescaped, where these mention or link.
_SLACK_MARKUP = re.compile(r"<(?=[!@#]|[a-zA-Z][a-zA-Z0-9+.-]*:)")


def send(channel: Destination, notice: Notice, message: Message, now: int) -> None:
    breach = notice.breach
    present = _label_sets(notice, breach.standing)
    former = _label_sets(notice, notice.was) if notice.was else []
    firing = present if breach.open and notice.what != "transferred" else []
    ended = [labels for labels in (*present, *former) if labels not in firing]
    shared = {
        "annotations": _annotations(notice, message),
        "startsAt": iso(min(breach.opened_at, now)),
        **({"generatorURL": message.link} if message.link else {}),
    }
    ended_at = max(min(breach.opened_at, now), notice.at - 1000)
    alerts = [{"labels": labels, "endsAt": iso(ended_at), **shared} for labels in ended]
    alerts += [{"labels": labels, "endsAt": iso(now + LIFE_MS), **shared} for labels in firing]
    base = expand(channel.url).rstrip("/").removesuffix("/api/v2/alerts")
    request("POST", f"{base}/api/v2/alerts", json.dumps(alerts).encode())


def _label_sets(notice: Notice, standing: Standing) -> list[dict[str, str]]:
    """A further alert is what makes Alertmanager notify again."""
    breach, copy = notice.breach, notice.role == "copy"
    shared = {
        "breach": breach.id,
        "team": notice.team,
        "owner": breach.team,
        "role": notice.role,
        "copy": ",".join(breach.copied) if notice.role == "owner" else "",
        "contract": breach.contract,
        "rule": breach.rule,
        "tier": str(breach.tier or ""),
        "severity": SEVERITIES["notify" if copy else standing.severity],
    }
    if breach.kind == "sunset":
        names = [{"alertname": "ContractSunset", "sunset": standing.stage}]
    elif notice.role == "escalation":
        names = [{"alertname": "BreachOverdue"}]
    else:
        names = [{"alertname": "EnforcerOutage" if breach.ours else "ContractBreach"}]
        if standing.stage:
            names.append({"alertname": "HaltNearsRetention"})
        if standing.overdue and breach.escalated_to in (None, breach.team):
            names.append({"alertname": "BreachOverdue"})
    return [{label: v for label, v in (name | shared).items() if v} for name in names]


def _annotations(notice: Notice, message: Message) -> dict[str, str]:
    annotations = {
        "summary": headline(notice.breach),
        "description": message.text(),
        **{label.lower().replace(" ", "_"): fact for label, fact in message.facts.items()},
        "command": message.command,
    }
    return {name: _SLACK_MARKUP.sub("< ", text) for name, text in annotations.items()}
