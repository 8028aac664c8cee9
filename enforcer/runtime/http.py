"""Serves health, metrics and the console from threads of its own, so it answers in an outage."""

import base64
import binascii
import hmac
import ipaddress
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, Protocol
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from waitress import wasyncore
from waitress.server import TcpWSGIServer

from enforcer.errors import EnforcerError

MOST_CONNECTIONS = 128  # one more closes the one that has been idle longest
MOST_PAGE_REQUESTS = 6  # as many as a browser makes at once
PROBE_THREADS = 4  # which slow pages can never occupy
MOST_REQUEST_BYTES = 64 * 1024
IDLE_SECONDS = 30


class Health(Protocol):
    def stuck(self) -> bool: ...

    def unready(self) -> list[str]: ...


class Site:
    def __init__(
        self,
        health: Health,
        metrics: CollectorRegistry,
        pages: Callable[[], WSGIApplication],
        token: str | None,
        on_loopback: bool,
    ) -> None:
        """`pages` is called at the first visit: a relay that nobody looks at loads no templates."""
        self._health = health
        self._metrics: WSGIApplication = make_wsgi_app(metrics)
        self._make_pages = pages
        self._pages: WSGIApplication | None = None
        self._making = threading.Lock()
        self._page_slots = threading.BoundedSemaphore(MOST_PAGE_REQUESTS)
        self._token = token
        self._on_loopback = on_loopback

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        body = self._answer(request, respond)
        # waitress would send the body, and the client would take it for the next response.
        return [] if request["REQUEST_METHOD"] == "HEAD" else body

    def _answer(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request.get("PATH_INFO")
        if path == "/metrics":
            return self._metrics(request, respond)
        if path in ("/healthz", "/readyz"):
            problems = ["the relay's loop is stuck"] if self._health.stuck() else []
            if path == "/readyz":
                problems += self._health.unready()
            status = "503 Service Unavailable" if problems else "200 OK"
            return _text(respond, status, "\n".join(problems) or "ok")
        if refusal := self._refusal(request, respond):
            return refusal
        if not self._page_slots.acquire(blocking=False):
            return _text(respond, "503 Service Unavailable", "The console is busy. Try again.")
        try:
            with self._making:
                self._pages = self._pages or self._make_pages()
            return list(self._pages(request, respond))
        finally:
            self._page_slots.release()

    def _refusal(self, request: WSGIEnvironment, respond: StartResponse) -> list[bytes] | None:
        if self._token is not None:
            given = _credential(request.get("HTTP_AUTHORIZATION", ""))
            if hmac.compare_digest(given, self._token.encode()):
                return None
            challenge = ("WWW-Authenticate", 'Basic realm="enforcer", charset="UTF-8"')
            advice = "Give the console's token as the password, or as a bearer token."
            return _text(respond, "401 Unauthorized", advice, challenge)
        # The Host test keeps a web page from reading the console through a name that it controls.
        if self._on_loopback and is_loopback(_host(request.get("HTTP_HOST", "localhost"))):
            return None
        advice = "Off loopback the console needs a token: set ENFORCER_CONSOLE_TOKEN."
        return _text(respond, "403 Forbidden", advice)


def _credential(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except (binascii.Error, ValueError):
        return b""


def _text(respond: StartResponse, status: str, body: str, *headers: tuple[str, str]) -> list[bytes]:
    plain = [("Content-Type", "text/plain; charset=utf-8"), ("X-Content-Type-Options", "nosniff")]
    content = f"{body}\n".encode()
    respond(status, [*plain, ("Content-Length", str(len(content))), *headers])
    return [content]


def _host(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen_on(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise EnforcerError(f"--listen takes HOST:PORT, such as 127.0.0.1:9464, not {address!r}")
    ipv6 = ":" in host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host.strip("[]"), int(port)), family=family, dualstack_ipv6=ipv6
        )
    except OSError as error:
        message = f"cannot listen on {address}: {error.strerror}. Choose another with --listen"
        raise EnforcerError(message) from None


class Server(TcpWSGIServer):
    """Serves `application` from background threads until `stop`."""

    # types-waitress 3.0.1 declares both wrongly.
    active_channels: Any
    trigger: Any

    def __init__(self, listener: socket.socket, application: WSGIApplication) -> None:
        logging.getLogger("waitress").setLevel(logging.ERROR)  # its warnings are not JSON
        self._sockets: dict[int, Any] = {}
        super().__init__(
            application,
            self._sockets,
            _sock=listener,
            bind_socket=False,
            threads=MOST_PAGE_REQUESTS + PROBE_THREADS,
            connection_limit=2 * MOST_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            max_request_header_size=MOST_REQUEST_BYTES,
            max_request_body_size=MOST_REQUEST_BYTES,
            outbuf_overflow=sys.maxsize,  # a read-only container has no temporary files
            asyncore_use_poll=True,  # select() fails on descriptors above 1023
            log_socket_errors=False,
            ident="enforcer",
        )
        threading.Thread(target=self.run, name="http", daemon=True).start()

    def handle_accept(self) -> None:
        """At its limit waitress stops accepting, which would let idle clients fail a probe."""
        super().handle_accept()
        channels = self.active_channels.values()
        if len(channels) > MOST_CONNECTIONS:
            *older, _newest = channels
            if idle := [channel for channel in older if not channel.requests]:
                min(idle, key=lambda channel: channel.last_activity).handle_close()

    def stop(self) -> None:
        self.task_dispatcher.shutdown()
        self.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
