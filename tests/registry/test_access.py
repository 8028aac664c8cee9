"""Mutual TLS, OAuth and extra headers, from the flags to the wire."""

import ssl
import subprocess
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from enforcer.cli.options import with_settings
from enforcer.errors import EnforcerError
from enforcer.registry import access
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from tests.support.requirements import require_program
from tests.support.stub_registry import StubRegistry
from tests.support.token_issuer import CLIENT, SECRET, TokenIssuer


def registry_of(*flags, **variables) -> Registry:
    command = click.command()(with_settings(lambda settings: Registry.from_settings(settings)))
    options = {"env": variables, "standalone_mode": False, "catch_exceptions": False}
    return CliRunner().invoke(command, list(map(str, flags)), **options).return_value


def self_signed(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    request += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def test_mutual_tls(tmp_path):
    server, (certificate, key) = self_signed(tmp_path, "server"), self_signed(tmp_path, "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(*server)
    context.verify_mode = ssl.CERT_REQUIRED
    with StubRegistry(tls=context) as stub:
        stub.add('"long"')
        flags = ("--registry", stub.url, "--registry-ca", server[0])
        assert registry_of(*flags, "--registry-cert", certificate, "--registry-key", key).fetch(1)
        with pytest.raises(RegistryUnavailable, match="--registry-cert"):
            registry_of(*flags).fetch(1)
        with pytest.raises(EnforcerError, match="with its own key"):
            registry_of(*flags, "--registry-cert", certificate, "--registry-key", server[1])
        with pytest.raises(EnforcerError, match="needs --registry-cert"):
            registry_of(*flags, "--registry-key", key)


@pytest.fixture
def oauth(stub_registry, monkeypatch):
    """A registry that takes only the issuer's newest token, and a clock to move."""

    def check(request):
        if request.headers["Authorization"] == f"Bearer {issuer.tokens[-1]}":
            request.reply(200, {"schema": '"long"'})
        else:
            request.reply(401, {"message": f"bad {request.headers['Authorization']}"})

    def connect(secret=SECRET):
        flags = ("--registry-oauth-url", issuer.url, "--registry-oauth-scope", "schemas")
        pair = {"ENFORCER_REGISTRY_OAUTH": f"{CLIENT}:{secret}\n"}
        return registry_of("--registry", stub_registry.url, *flags, **pair)

    with TokenIssuer(seconds=100) as issuer:
        scene = SimpleNamespace(issuer=issuer, connect=connect, now=0)
        monkeypatch.setattr(access, "time", SimpleNamespace(monotonic=lambda: scene.now))
        stub_registry.override = check
        yield scene


def test_a_token_is_kept_and_refreshed_before_it_ends(oauth):
    registry = oauth.connect()
    for oauth.now, tokens in ((0, 1), (70, 1), (85, 2)):
        assert registry.fetch(oauth.now)
        assert len(oauth.issuer.tokens) == tokens
    assert oauth.issuer.forms[0] == b"grant_type=client_credentials&scope=schemas"


def test_a_token_serves_until_its_end_while_the_issuer_is_away(oauth):
    registry = oauth.connect()
    registry.fetch(1)
    oauth.issuer.down, oauth.now = True, 90
    assert registry.fetch(2)
    oauth.now = 101
    with pytest.raises(RegistryUnavailable, match="cannot get a token"):
        registry.fetch(3)


def test_a_revoked_token_is_replaced_and_never_shown(oauth):
    registry = oauth.connect()
    registry.fetch(1)
    oauth.issuer.tokens.append("another")
    with pytest.raises(RegistryUnavailable, match=r"bad Bearer \*\*\*"):
        registry.fetch(2)
    oauth.now = 2
    assert registry.fetch(2)


def test_a_wrong_secret_names_the_cause_and_not_itself(oauth):
    with pytest.raises(RegistryUnavailable, match="invalid_client") as failure:
        oauth.connect("hunter2").fetch(1)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("way", ["flags", "variable", "file"])
def test_extra_headers(stub_registry, tmp_path, way):
    pairs = ("target-sr-cluster=lsrc-1", "X-Pool=a b=c")
    (tmp_path / "s.yaml").write_text("registry-header: |\r\n  {}\r\n  {}\r\n".format(*pairs))
    flags = {
        "flags": [f"--registry-header={pair}" for pair in pairs],
        "file": ["--config", tmp_path / "s.yaml"],
    }.get(way, [])
    variables = {"ENFORCER_REGISTRY_HEADER": "\n".join(pairs)} if way == "variable" else {}
    stub_registry.override = lambda request: request.reply(
        200, {"schema": f"{request.headers['target-sr-cluster']}|{request.headers['X-Pool']}"}
    )
    registry = registry_of("--registry", stub_registry.url, *flags, **variables)
    assert registry.fetch(1).text == "lsrc-1|a b=c"


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--registry-header", "X-Key: hunter2"], "NAME=VALUE"),
        (["--registry-header", "X-Key=hunter2\r\nHost: x"], "NAME=VALUE"),
        (["--registry-oauth-url", "http://127.0.0.1/token"], "ENFORCER_REGISTRY_OAUTH"),
    ],
)
def test_wrong_flags_are_refused_without_showing_them(stub_registry, flags, why):
    with pytest.raises((EnforcerError, click.BadParameter), match=why) as failure:
        registry_of("--registry", stub_registry.url, *flags)
    assert "hunter2" not in str(failure.value)
