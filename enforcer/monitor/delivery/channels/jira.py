"""Jira's REST API v2, which Cloud and Data Center share. A label ties a ticket to its breach."""

import base64
import json
import re
from typing import Any
from urllib.parse import quote, urlencode

from enforcer.journal.ledger import Breach
from enforcer.monitor.delivery.channels.http import Undelivered, expand, request
from enforcer.monitor.delivery.message import Message, headline
from enforcer.monitor.delivery.routing import Destination

ISSUE_TYPE = "Task"
SUMMARY_LIMIT = 255

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]*-[0-9]+")
_FIELD = re.compile(r"[a-z_0-9]{1,40}")
_BLOCK_END = re.compile(r"\{(?=noformat)", re.IGNORECASE)


def create(channel: Destination, breach: Breach, message: Message) -> str:
    fields = {
        "project": {"key": expand(channel.project)},
        "issuetype": {"name": ISSUE_TYPE},
        "summary": f"{headline(breach)} [{breach.id}]"[:SUMMARY_LIMIT],
        "description": _markup(message),
        "labels": ["enforcer", _label(breach)],
    }
    try:
        return _key_of(_call(channel, "POST", "issue", {"fields": fields}))
    except Undelivered as refusal:
        if refusal.status != 400:
            raise
        raise Undelivered(f"{refusal}{_refused_fields(refusal.reply)}", status=400) from None


def find(channel: Destination, breach: Breach) -> str | None:
    query = urlencode({"jql": f'labels = "{_label(breach)}"', "fields": "key", "maxResults": 1})
    try:
        found = _call(channel, "GET", f"search/jql?{query}")
    except Undelivered as refusal:
        if refusal.status != 404:
            raise
        found = _call(channel, "GET", f"search?{query}")  # Data Center has only this one
    issues = found.get("issues")
    if not isinstance(issues, list):
        raise Undelivered("its search did not answer as Jira's does")
    return _key_of(issues[0]) if issues else None


def comment(channel: Destination, ticket: str, message: Message) -> None:
    try:
        _call(channel, "POST", f"issue/{quote(ticket)}/comment", {"body": _markup(message)})
    except Undelivered as refusal:
        if refusal.status != 404:
            raise
        # Someone may have deleted the ticket. But Jira Cloud also takes an expired token for an
        # anonymous visitor, from whom it hides the ticket in the same way.
        if not _is_logged_in(channel, refusal):
            raise Undelivered("it no longer accepts the token; renew it", status=401) from None


def _is_logged_in(channel: Destination, refusal: Undelivered) -> bool:
    if channel.secret is None:
        return True  # as far as we ever were
    if reason := refusal.headers.get("x-seraph-loginreason"):
        return reason == "OK"
    try:
        _call(channel, "GET", "myself")
    except Undelivered as failure:
        if failure.status not in (401, 403):
            raise
        return False
    return True


def _label(breach: Breach) -> str:
    return f"enforcer-{breach.id}"


def _markup(message: Message) -> str:
    """Nothing is markup inside a `noformat` block but the tag that ends it."""
    text = _BLOCK_END.sub("{ ", f"{message.title}\n\n{message.text()}")
    return f"{{noformat}}\n{text}\n{{noformat}}" + (f"\n{message.link}" if message.link else "")


def _call(channel: Destination, method: str, route: str, document: object = None) -> dict[str, Any]:
    headers = {"accept": "application/json"}
    if channel.secret is not None:
        token = expand(channel.secret)
        # Cloud takes `email:API token`; Data Center takes a personal access token.
        basic = f"Basic {base64.b64encode(token.encode()).decode()}"
        headers["authorization"] = basic if ":" in token else f"Bearer {token}"
    body = None if document is None else json.dumps(document).encode()
    url = f"{expand(channel.url).rstrip('/')}/rest/api/2/{route}"
    answer = _object(request(method, url, body, headers))
    if answer is None:
        raise Undelivered("its answer is not JSON", maybe_arrived=True)
    return answer


def _object(reply: bytes) -> dict[str, Any] | None:
    try:
        answer = json.loads(reply)
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None


def _key_of(issue: object) -> str:
    key = issue.get("key") if isinstance(issue, dict) else None
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise Undelivered("its answer names no ticket", maybe_arrived=True)
    return key


def _refused_fields(reply: bytes) -> str:
    errors = (_object(reply) or {}).get("errors")
    names = sorted(filter(_FIELD.fullmatch, errors)) if isinstance(errors, dict) else []
    return f"; check {', '.join(names[:10])} in the Jira project" if names else ""
