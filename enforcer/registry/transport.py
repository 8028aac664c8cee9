"""HTTP to the registry: failing over, keeping to its rate limit, and no secret in errors."""

import json
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from math import ceil
from typing import Any

import httpx

from enforcer.errors import EnforcerError
from enforcer.registry.access import Access, Credentials, tls_context
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.http import Reply, exchange

MAX_MESSAGE_CHARACTERS = 300
# For each server. With fewer kept alive, the pool closes a surplus connection that it has just
# handed to another thread, whose request then fails with EBADF.
LIMITS = httpx.Limits(max_connections=32, max_keepalive_connections=32)
MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
THROTTLED_TRIES = 3
UNSTATED_PAUSE_SECONDS = 0.5  # after a 429 without Retry-After
LONGEST_PAUSE_SECONDS = 300.0

_HEADERS = {
    "Accept": f"{MEDIA_TYPE}, application/json",
    "Accept-Encoding": "identity",  # so the size limit is a limit on memory
    "Content-Type": MEDIA_TYPE,
}


class Transport:
    """Safe from any thread. `url` may list several servers, with commas, to fail over between."""

    def __init__(self, url: str, access: Access, timeout_seconds: float) -> None:
        servers = [_parse(part.strip()) for part in url.split(",")]
        in_url = next((f"{s.username}:{s.password}" for s in servers if s.userinfo), None)
        self._credentials = Credentials(
            replace(access, auth=access.auth or in_url), timeout_seconds
        )
        self.identified = self._credentials.identified
        self._servers = [str(server.copy_with(userinfo=b"")).rstrip("/") for server in servers]
        self._current = 0
        secure = any(server.scheme == "https" for server in servers)
        if (access.cert or access.key) and not (secure and access.cert):
            raise EnforcerError("mutual TLS needs --registry-cert, and an https:// registry")
        # Where every URL is plain HTTP, loading certificates would be wasted time.
        self._tls = tls_context(access) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._timeout_seconds = timeout_seconds
        self._clients: dict[str, httpx.Client] = {}
        self._quiet_until: dict[str, float] = {}

    @property
    def url(self) -> str:
        """Without credentials."""
        return self._servers[self._current]

    def request(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Reply:
        """Any reply but an outage's. Repeating is safe: each call that we make is idempotent.

        Each `/..` at the start of `path` takes one step up from the registry's URL.
        """
        for _ in self._servers[1:]:
            try:
                return self._request_once(method, path, body)
            except RegistryUnavailable:
                self._current = (self._current + 1) % len(self._servers)
        return self._request_once(method, path, body)

    def describe(self, reply: Reply) -> str:
        """The status and the registry's own words, shortened to one line."""
        message = reply.get("message")
        if not isinstance(message, str):
            return f"HTTP {reply.status}"
        return f"HTTP {reply.status}: {self.quote(message)}"

    def close(self) -> None:
        clients, self._clients = self._clients, {}
        for client in clients.values():
            client.close()

    def quote(self, text: str) -> str:
        """A server's words, fit for a message."""
        line = " ".join(self._credentials.masked(text).split())[:MAX_MESSAGE_CHARACTERS]
        return "".join(character for character in line if character.isprintable())

    def _request_once(self, method: str, path: str, body: Mapping[str, Any] | None) -> Reply:
        url = self.url
        try:
            reply = self._paced(method, url, path, body)
            # Apicurio answers 500 when two clients first store the same schema at once.
            collided = reply.status == 500 and body is not None
            if collided or (reply.status == 401 and self._credentials.renew()):
                reply = self._paced(method, url, path, body)
        except (httpx.TimeoutException, TimeoutError):
            raise RegistryUnavailable(
                f"the schema registry at {url} gave no answer within {self._timeout_seconds:g} s"
            ) from None
        except (httpx.HTTPError, OSError) as error:
            flags = "--registry and --registry-cert" if url.startswith("https") else "--registry"
            if "CERTIFICATE_VERIFY" in str(error):
                flags = "--registry-ca"
            raise RegistryUnavailable(
                f"cannot reach the schema registry at {url} ({self.quote(str(error))}). "
                f"Check that it is up, and {flags}"
            ) from None
        if reply.status >= 500 or reply.status in (408, 429):
            state = "limits our requests" if reply.status == 429 else "is in trouble"
            raise RegistryUnavailable(
                f"the schema registry at {url} {state} ({self.describe(reply)})"
            )
        return reply

    def _paced(self, method: str, url: str, path: str, body: Mapping[str, Any] | None) -> Reply:
        """A pause that the server asks for holds for every thread. A short one is waited out."""
        patience = time.monotonic() + self._timeout_seconds
        for _ in range(THROTTLED_TRIES):
            wait = (until := self._quiet_until.get(url, 0.0)) - time.monotonic()
            if until > patience:
                raise RegistryUnavailable(
                    f"the schema registry at {url} limits our requests, "
                    f"and asks for none in the next {ceil(wait)} s"
                )
            time.sleep(max(wait, 0))
            reply = self._exchange(method, url, path, body)
            if reply.status != 429 and not (reply.status == 503 and reply.retry_after):
                break
            self._quiet_until[url] = time.monotonic() + _pause_seconds(reply.retry_after)
        return reply

    def _exchange(self, method: str, url: str, path: str, body: Mapping[str, Any] | None) -> Reply:
        seconds = self._timeout_seconds
        client = self._clients.get(url) or self._clients.setdefault(
            url, httpx.Client(headers=_HEADERS, verify=self._tls, timeout=seconds, limits=LIMITS)
        )
        content = None if body is None else json.dumps(body)
        headers = self._credentials.headers()
        if path.startswith("/.."):  # another API, which takes no media type of Confluent's
            headers = {**headers, "Content-Type": "application/json"}
        request = client.build_request(method, url + path, content=content, headers=headers)
        return exchange(client, request, seconds)


def _pause_seconds(retry_after: str | None) -> float:
    """The header holds seconds or a date."""
    seconds, text = UNSTATED_PAUSE_SECONDS, retry_after or ""
    with suppress(ValueError, OverflowError):
        is_count = text.isdecimal()
        seconds = int(text) if is_count else parsedate_to_datetime(text).timestamp() - time.time()
    return min(max(seconds, 0), LONGEST_PAUSE_SECONDS)


def _parse(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        # A password with a raw `/`, `?` or `#` ends up outside the userinfo, and would be shown.
        stray = parsed.query or parsed.fragment or "@" in parsed.path
        if parsed.scheme in ("http", "https") and parsed.host and not stray:
            return parsed
    raise EnforcerError(
        "the registry's URL must look like https://host:8081 or https://host/path, "
        "with any user and password percent-encoded"
    )
