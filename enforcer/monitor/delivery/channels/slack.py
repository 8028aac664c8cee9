"""Slack's incoming webhooks. Facts go in `plain_text` blocks, where nothing mentions or links."""

import html
import json
from urllib.parse import quote

from enforcer.journal.ledger import Notice
from enforcer.monitor.delivery.channels.http import expand, request
from enforcer.monitor.delivery.message import Message
from enforcer.monitor.delivery.routing import Destination

HEADER_LIMIT = 150
FIELD_LIMIT = 2000
SECTION_LIMIT = 3000
FIELDS_PER_SECTION = 10

_ICONS = {"notify": "\N{BELL}", "alert": "\N{LARGE ORANGE CIRCLE}", "page": "\N{LARGE RED CIRCLE}"}
_RECOVERED = "\N{LARGE GREEN CIRCLE}"


def send(channel: Destination, notice: Notice, message: Message, now: int) -> None:
    icon = _ICONS[notice.breach.severity] if notice.breach.open else _RECOVERED
    fields = [_plain(f"{label}\n{fact}", FIELD_LIMIT) for label, fact in message.facts.items()]
    blocks: list[object] = [
        {"type": "header", "text": _plain(f"{icon} {message.title}", HEADER_LIMIT)},
        *(
            {"type": "section", "fields": fields[first : first + FIELDS_PER_SECTION]}
            for first in range(0, len(fields), FIELDS_PER_SECTION)
        ),
        {"type": "section", "text": _plain(f"Run next: {message.command}", SECTION_LIMIT)},
    ]
    if message.link:
        address = _escaped(quote(message.link, safe=":/?&=%#[]"), SECTION_LIMIT - 100)
        link = {"type": "mrkdwn", "text": f"<{address}|Open in the console>"}
        blocks.append({"type": "context", "elements": [link]})
    preview = _escaped(f"{message.title} [{notice.breach.id}]", SECTION_LIMIT)
    body = {"text": preview, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
    request("POST", expand(channel.url), json.dumps(body).encode())


def _plain(text: str, limit: int) -> dict[str, object]:
    return {"type": "plain_text", "text": _escaped(text, limit), "emoji": False}


def _escaped(text: str, limit: int) -> str:
    escaped = html.escape(text, quote=False)
    if len(escaped) <= limit:
        return escaped
    kept = escaped[: limit - 1]
    if kept.rfind("&") > kept.rfind(";"):
        kept = kept[: kept.rfind("&")]
    return kept + "\N{HORIZONTAL ELLIPSIS}"
