"""A JSON webhook, signed as the Standard Webhooks specification describes."""

import base64
import binascii
import hmac
import json

from enforcer.journal.ledger import Notice
from enforcer.monitor.delivery.channels.http import Undelivered, expand, request
from enforcer.monitor.delivery.message import Message
from enforcer.monitor.delivery.routing import Destination
from enforcer.monitor.query.report import breach_document
from enforcer.text.times import iso

ENCODED_SECRET = "whsec_"


def send(channel: Destination, notice: Notice, message: Message, now: int) -> None:
    document = {
        "format": 1,
        "type": f"breach.{notice.what}",
        "timestamp": iso(notice.at),
        "to": {"team": notice.team, "role": notice.role},
        "title": message.title,
        "link": message.link,
        "command": message.command,
        "breach": breach_document(notice.breach),
    }
    body = json.dumps(document).encode()
    headers = {"webhook-id": notice.id, "webhook-timestamp": str(now // 1000)}
    if channel.secret is not None:
        signed = f"{notice.id}.{now // 1000}.".encode() + body
        signature = hmac.digest(_key(expand(channel.secret)), signed, "sha256")
        headers["webhook-signature"] = "v1," + base64.b64encode(signature).decode()
    request("POST", expand(channel.url), body, headers)


def _key(secret: str) -> bytes:
    if not secret.startswith(ENCODED_SECRET):
        return secret.encode(errors="surrogateescape")
    try:
        return base64.b64decode(secret.removeprefix(ENCODED_SECRET) + "==")
    except (binascii.Error, ValueError):
        raise Undelivered(f"a secret that begins with {ENCODED_SECRET} must be base64") from None
