"""One bounded HTTP request. No error quotes an address or a reply, which may hold a secret."""

import os
import re
import ssl
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from functools import cache

from enforcer.clock import now_ms
from enforcer.errors import EnforcerError

TIMEOUT_SECONDS = 10.0
REPLY_LIMIT_BYTES = 65_536
MAX_RETRY_AFTER_SECONDS = 3600
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class Undelivered(EnforcerError):
    def __init__(
        self,
        reason: str,
        *,
        status: int | None = None,
        retry_after_ms: int = 0,
        maybe_arrived: bool = False,
        reply: bytes = b"",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after_ms = retry_after_ms
        self.maybe_arrived = maybe_arrived
        self.reply = reply
        self.headers = headers or {}  # of the reply


def expand(text: str) -> str:
    """Replaces each `${NAME}` from the environment."""

    def read(match: re.Match[str]) -> str:
        # A secret mounted from a file often ends in a newline.
        if value := os.environ.get(match[1], "").strip():
            return value
        raise Undelivered(f"the environment variable {match[1]} is not set")

    return _VARIABLE.sub(read, text)


def request(
    method: str, url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> bytes:
    """Returns the reply to a request that succeeded. Redirects are not followed."""
    import httpx  # on first use: most processes never send anything

    sent = {"content-type": "application/json", "user-agent": "enforcer", **(headers or {})}
    deadline = time.monotonic() + 2 * TIMEOUT_SECONDS
    reply = b""
    try:
        with httpx.stream(
            method, url, content=body, headers=sent, timeout=TIMEOUT_SECONDS, verify=_trust()
        ) as response:
            for chunk in response.iter_bytes():
                reply += chunk
                if len(reply) > REPLY_LIMIT_BYTES or time.monotonic() > deadline:
                    break
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
        raise Undelivered("its address or token is malformed") from None
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        reason = (
            "its certificate is not trusted; set SSL_CERT_FILE" if untrusted else "no connection"
        )
        raise Undelivered(reason) from None
    except httpx.HTTPError as error:
        raise Undelivered(f"no answer ({type(error).__name__})", maybe_arrived=True) from None
    if response.is_success:
        return reply
    raise Undelivered(
        f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}",
        status=response.status_code,
        retry_after_ms=_retry_after_ms(response.headers.get("retry-after")),
        maybe_arrived=response.is_server_error,
        reply=reply,
        headers=response.headers,
    )


@cache
def _trust() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()


def _retry_after_ms(header: str | None) -> int:
    """The header gives either seconds or a date."""
    if header is None:
        return 0
    try:
        plain = re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", header)
        seconds = (
            float(header) if plain else parsedate_to_datetime(header).timestamp() - now_ms() / 1000
        )
    except (ValueError, OverflowError):
        return 0
    return int(min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS) * 1000)
