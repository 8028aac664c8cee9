"""How we prove ourselves to a registry: a password, a token, OAuth, a certificate or headers."""

import re
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field, ValidationError

from enforcer.errors import EnforcerError
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.http import exchange

REFRESH_AT = 0.8  # of a token's life
TOKEN_RETRY_SECONDS = 1.0  # so that a registry which denies every token floods no issuer
SHORTEST_SECRET_HEADER = 12  # characters; masking a shorter value would garble messages
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_OURS = ("content-length", "transfer-encoding", "accept-encoding")


@dataclass(frozen=True, repr=False)
class Access:
    auth: str | None = None  # user:password
    token: str | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    oauth_url: str | None = None
    oauth: str | None = None  # id:secret
    oauth_scope: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class Credentials:
    """Safe from any thread."""

    def __init__(self, access: Access, timeout_seconds: float) -> None:
        self._headers = {name: _header(name, value) for name, value in access.headers.items()}
        self._secrets = [v for v in self._headers.values() if len(v) >= SHORTEST_SECRET_HEADER]
        self._issuer: _Issuer | None = None
        auth, token = (access.auth or "").strip("\r\n"), (access.token or "").strip()
        oauth = access.oauth or access.oauth_url
        by_header = any(name.lower() == "authorization" for name in self._headers)
        if sum(map(bool, (auth, token, oauth, by_header))) > 1:
            raise EnforcerError(
                "the registry takes only one of a user and password, a token, OAuth and an "
                "Authorization header"
            )
        if token:
            if not _is_one_line(token):
                raise EnforcerError("the registry's token must be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
            self._secrets.append(token)
        elif auth:
            _, colon, password = auth.partition(":")
            if not colon:
                raise EnforcerError("ENFORCER_REGISTRY_AUTH must have the form user:password")
            self._headers["Authorization"] = f"Basic {_base64(auth)}"
            self._secrets += filter(None, (_base64(auth), password))
        elif oauth:
            self._issuer = _Issuer(access, timeout_seconds)
        # An anonymous client meets no ACLs that could disguise a denial.
        self.identified = bool(self._headers or self._issuer or access.cert)

    def headers(self) -> dict[str, str]:
        """May fetch a token, and so raise RegistryUnavailable."""
        if self._issuer is None:
            return self._headers
        return {**self._headers, "Authorization": f"Bearer {self._issuer.token()}"}

    def renew(self) -> bool:
        """After a 401. Says whether the next request would carry another token."""
        return self._issuer is not None and self._issuer.expire()

    def masked(self, text: str) -> str:
        for secret in (*self._secrets, *(self._issuer.secrets if self._issuer else ())):
            text = text.replace(secret, "***")
        return text


class _Grant(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float = Field(default=300, gt=0)


class _Issuer:
    """OAuth's client credentials grant (RFC 6749, section 4.4)."""

    def __init__(self, access: Access, timeout_seconds: float) -> None:
        name, colon, secret = (access.oauth or "").strip("\r\n").partition(":")
        if not (access.oauth_url and name and colon and secret):
            raise EnforcerError(
                "OAuth for the registry needs both --registry-oauth-url and "
                "ENFORCER_REGISTRY_OAUTH, in the form id:secret"
            )
        self._url = _token_url(access.oauth_url)
        self._form = {"grant_type": "client_credentials"}
        if access.oauth_scope:
            self._form["scope"] = access.oauth_scope
        pair = ":".join(quote(part, safe="", errors="surrogateescape") for part in (name, secret))
        self._basic, self._secret = _base64(pair), secret
        self._ca, self._timeout_seconds = access.ca, timeout_seconds
        self._lock = threading.Lock()
        self._token = ""
        self._asked_at = self._refresh_at = self._expires_at = float("-inf")

    @property
    def secrets(self) -> list[str]:
        return [*filter(None, (self._token, self._basic, self._secret))]

    def token(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._refresh_at:
                try:
                    grant = self._ask()
                except RegistryUnavailable:
                    if time.monotonic() >= self._expires_at:
                        raise
                    self._refresh_at = min(time.monotonic() + TOKEN_RETRY_SECONDS, self._expires_at)
                else:
                    self._token, self._asked_at = grant.access_token, now
                    self._refresh_at = now + grant.expires_in * REFRESH_AT
                    self._expires_at = now + grant.expires_in
            return self._token

    def expire(self) -> bool:
        with self._lock:
            if time.monotonic() - self._asked_at < TOKEN_RETRY_SECONDS:
                return False
            self._refresh_at = self._expires_at = float("-inf")
            return True

    def _ask(self) -> _Grant:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self._url.scheme == "https":
            tls = httpx.create_ssl_context()  # the issuer is often public when the registry is not
            if self._ca is not None:
                _trust(tls, self._ca)
        headers = {"Authorization": f"Basic {self._basic}", "Accept-Encoding": "identity"}
        try:
            with httpx.Client(headers=headers, verify=tls, timeout=self._timeout_seconds) as client:
                request = client.build_request("POST", self._url, data=self._form)
                reply = exchange(client, request, self._timeout_seconds)
        except (httpx.HTTPError, OSError) as error:
            raise self._failure(str(error) or "no answer in time") from None
        if reply.status == 200:
            with suppress(ValidationError):
                return _Grant.model_validate(reply.body)
        code = reply.get("error")
        known = isinstance(code, str) and re.fullmatch(r"[a-z_]{1,40}", code)
        raise self._failure(f"HTTP {reply.status}{f': {code}' if known else ', with no token'}")

    def _failure(self, why: str) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"cannot get a token for the schema registry from {self._url.host} ({why}). "
            "Check --registry-oauth-url, --registry-oauth-scope and ENFORCER_REGISTRY_OAUTH"
        )


def tls_context(access: Access) -> ssl.SSLContext:
    if access.ca is None:
        context = httpx.create_ssl_context()
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        _trust(context, access.ca)
    if access.cert is not None:
        try:
            # With no password given, OpenSSL would prompt for one on the terminal.
            context.load_cert_chain(access.cert, access.key, password="")
        except OSError as error:
            raise EnforcerError(
                f"cannot use the client certificate {access.cert} ({error.strerror}). It must be "
                "PEM, with its own key, not encrypted, in that file or in --registry-key"
            ) from None
    return context


def _trust(context: ssl.SSLContext, ca: Path) -> None:
    try:
        context.load_verify_locations(ca)
    except OSError as error:
        raise EnforcerError(f"{ca} is not a readable PEM certificate: {error.strerror}") from None


def _token_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not url.userinfo:
            return url
    raise EnforcerError("--registry-oauth-url must look like https://host/oauth2/token")


def _header(name: str, value: str) -> str:
    if not _HEADER_NAME.fullmatch(name) or name.lower() in _OURS or not _is_one_line(value):
        raise EnforcerError(
            "--registry-header takes NAME=VALUE in ASCII, such as target-sr-cluster=lsrc-123, "
            f"and cannot set {', '.join(_OURS)}"
        )
    return value.strip()


def _is_one_line(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _base64(text: str) -> str:
    return b64encode(text.encode(errors="surrogateescape")).decode()
