import base64
import json
import ssl
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from enforcer.errors import EnforcerError
from enforcer.registry import http, resolver
from enforcer.registry.access import Access
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryRefused, RegistryUnavailable
from enforcer.registry.schemas import RegisteredSchema
from enforcer.settings import Settings
from tests.support import orders
from tests.support.daemons import free_port
from tests.support.requirements import require_program
from tests.support.stub_registry import StubRegistry

SECRET = "hunter2-marker"


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def refer(name, subject=None, version=1):
    return {"name": name, "subject": subject or name, "version": version}


class TestOnApicurio:
    def test_references_come_once_each_and_before_their_users(self, registry_url, unique):
        money, line, order = (f"{unique}.{name}" for name in ("Money", "Line", "Order"))
        documents = record(money, cents="long"), record(line, price=money)
        top = record(order, line=line, total=money)
        orders.register(registry_url, money, documents[0])
        orders.register(registry_url, line, documents[1], [refer(money)])
        schema_id = orders.register(registry_url, order, top, [refer(line), refer(money)])
        registry = Registry(registry_url)

        fetched = registry.fetch(schema_id, "another-subject")
        assert fetched.answer == (top, documents)

        assert registry.register(f"{unique}-copy", fetched) == schema_id
        assert registry.versions(f"{unique}-copy") == {1: fetched}

    @pytest.mark.parametrize("ref", [2**31 - 2, 0, -1, 2**31, 2**32 - 1, str(uuid.UUID(int=7))])
    def test_made_up_ids_are_absent_not_an_outage(self, registry_url, ref):
        assert Registry(registry_url).fetch(ref, "orders-value") is None

    @pytest.mark.parametrize("ref", [1, str(uuid.UUID(int=7))])
    def test_a_wrong_url_is_an_outage_not_absence(self, registry_url, ref):
        with pytest.raises(RegistryUnavailable, match="Check --registry"):
            Registry(f"{registry_url}/wrong").fetch(ref)

    def test_compatibility_makes_the_registry_refuse(self, registry_url, unique):
        registry = Registry(registry_url)
        first = RegisteredSchema(json.dumps(record(unique, n="int")))
        assert (registry.versions(unique), registry.lookup(unique, first)) == ({}, None)
        assert registry.compatibility(unique) is None
        registry.register(unique, first)
        assert registry.lookup(unique, first) is not None
        registry.configure(unique, {"compatibility": "FULL_TRANSITIVE"})
        assert registry.compatibility(unique) == "FULL_TRANSITIVE"
        with pytest.raises(RegistryRefused, match=unique) as refusal:
            registry.register(unique, RegisteredSchema(json.dumps(record(unique, n="string"))))
        assert refusal.value.status == 409
        assert "\n" not in str(refusal.value)


def test_guids(stub_registry):
    guid = stub_registry.guid(stub_registry.add('"long"'))
    registry = Registry(stub_registry.url)
    assert registry.fetch(str(guid)).answer == ("long", ())
    assert registry.fetch(str(uuid.UUID(int=1))) is None


def test_schemas_are_cached_and_absence_is_not(stub_registry):
    registry = Registry(stub_registry.url)
    assert registry.fetch(1) is None
    stub_registry.add('"long"')
    assert registry.fetch(1).id == 1
    stub_registry.down = True
    assert registry.fetch(1).id == 1


def test_a_registry_that_filters_by_subject_still_yields_the_schema(stub_registry):
    def filtering(request):
        if "subject=" in request.path:
            request.reply(404, {"error_code": 40403, "message": "Schema not found"})
        else:
            request.reply(200, {"schema": '"int"', "references": None})

    stub_registry.override = filtering
    assert Registry(stub_registry.url).fetch(1, "orders.in-value").answer == ("int", ())


@pytest.mark.parametrize("subject", ["a/b?c#d", "..", ":.context:zoë 100%"])
def test_any_subject_name_stays_one_path_segment(stub_registry, subject):
    Registry(stub_registry.url).register(subject, RegisteredSchema('"int"'))
    assert list(stub_registry.subjects) == [subject]


@pytest.mark.parametrize(
    ("stored", "why"),
    [
        ({"schema": "struct M {}", "schemaType": "THRIFT"}, "THRIFT"),
        ({"schema": "{"}, "not JSON"),
        ({"schema": "[" * 100_000}, "nested too deeply"),
        ({"schema": '"A"', "references": [refer("gone")]}, "version 1 of gone"),
        ({"schema": '"A"', "references": [refer("loop")]}, "cycle"),
        ({"schema": f'"{"x" * http.MAX_ANSWER_BYTES}"'}, "over 8 MB"),
    ],
    ids=["foreign", "broken", "deep", "dangling", "cycle", "huge"],
)
def test_unusable_schemas_are_explained_instead_of_waited_for(stub_registry, stored, why):
    stub_registry.schemas[1] = stored
    stub_registry.subjects["loop"] = [1]
    assert why in Registry(stub_registry.url).fetch(1).answer


def test_a_chain_of_references_has_a_limit(stub_registry, monkeypatch):
    monkeypatch.setattr(resolver, "MAX_REFERENCES", 5)
    ids = [
        stub_registry.add(record(f"T{n}"), f"T{n}", references=[refer(f"T{n - 1}")] if n else ())
        for n in range(7)
    ]
    registry = Registry(stub_registry.url)
    assert len(registry.fetch(ids[5]).dependencies) == 5
    assert "over 5 references" in registry.fetch(ids[6]).answer


def test_comments_that_java_accepts_are_read():
    text = '/* licence */ {"type": "string", // why\n "doc": "http://a/*b*/"}'
    assert RegisteredSchema(text).answer == ({"type": "string", "doc": "http://a/*b*/"}, ())


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, {"error_code": 50001}),
        (403, {"error_code": 40301}),
        (404, b"<html>no such page</html>"),
        (404, {"error_code": 404}),
        (200, b"<html>sign in</html>"),
        (200, {"schema": 5}),
        (200, b"[" * 100_000),
        (200, b"<" * (http.MAX_ANSWER_BYTES + 1)),
        (302, b""),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_other_answer_is_an_outage(stub_registry, status, body):
    stub_registry.override = lambda request: request.reply(status, body, [("Location", "/next")])
    with pytest.raises(RegistryUnavailable):
        Registry(stub_registry.url).fetch(1)
    assert len(stub_registry.requests) == 1


@pytest.mark.parametrize(
    "opening",
    [b"", b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"],
    ids=["silence", "headers", "body"],
)
def test_the_timeout_bounds_a_slow_drip(stub_registry, opening):
    def drip(request):
        request.wfile.write(opening)
        while not stub_registry.closing.wait(0.02):
            request.wfile.write(b"a" if opening else b"")

    stub_registry.override = drip
    with pytest.raises(RegistryUnavailable, match=r"no answer within 0\.3 s"):
        Registry(stub_registry.url, timeout_seconds=0.3).fetch(1)


def test_it_fails_over_to_the_next_server(stub_registry):
    stub_registry.add('"long"')
    with StubRegistry() as broken:
        broken.down = True
        registry = Registry(f"{broken.url}, {stub_registry.url}/")
        assert registry.fetch(1).id == 1
        assert registry.fetch(2) is None
        assert len(broken.requests) == 1


@pytest.mark.parametrize("way", ["auth", "url", "token"])
def test_credentials_are_sent_and_never_shown(stub_registry, way):
    encoded = base64.b64encode(f"ann:{SECRET}".encode()).decode()
    stub_registry.authorization = f"Bearer {SECRET}" if way == "token" else f"Basic {encoded}"
    stub_registry.add('"long"')
    with pytest.raises(RegistryUnavailable, match="ENFORCER_REGISTRY_AUTH"):
        Registry(stub_registry.url).fetch(1)
    settings = {
        "auth": Settings(registry=stub_registry.url, registry_auth=f"ann:{SECRET}\n"),
        "url": Settings(registry=stub_registry.url.replace("//", f"//ann:{SECRET}@")),
        "token": Settings(registry=stub_registry.url, registry_token=f"{SECRET}\n"),
    }[way]
    registry = Registry.from_settings(settings)
    assert registry.fetch(1).id == 1

    def echo(request):
        request.reply(401, {"message": f"bad {request.headers['Authorization']} or {SECRET}"})

    stub_registry.override = echo
    with pytest.raises(RegistryUnavailable) as failure:
        registry.fetch(2)
    assert SECRET not in str(failure.value)
    assert encoded not in str(failure.value)


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": f"ann:{SECRET}@127.0.0.1"},
        {"url": f"http://ann:{SECRET}/x@127.0.0.1"},
        {"url": f"http://ann:1/{SECRET}@127.0.0.1"},
        {"url": "http://127.0.0.1", "auth": SECRET},
        {"url": "http://127.0.0.1", "token": f"{SECRET}\nX: y"},
        {"url": "http://127.0.0.1", "auth": f"ann:{SECRET}", "token": SECRET},
    ],
)
def test_wrong_settings_are_refused_without_showing_them(arguments):
    access = {name: value for name, value in arguments.items() if name != "url"}
    with pytest.raises(EnforcerError) as failure:
        Registry(arguments["url"], access=Access(**access))
    assert SECRET not in str(failure.value)


def test_nothing_listening_is_an_outage():
    with pytest.raises(RegistryUnavailable, match="cannot reach"):
        Registry(f"http://127.0.0.1:{free_port()}").fetch(1)


def test_tls_is_verified(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=r -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with StubRegistry(tls=context) as stub:
        stub.add('"long"')
        assert Registry(stub.url, access=Access(ca=certificate)).fetch(1).id == 1
        with pytest.raises(RegistryUnavailable, match="--registry-ca"):
            Registry(stub.url).fetch(1)
        with pytest.raises(EnforcerError, match="not a readable PEM"):
            Registry(stub.url, access=Access(ca=key))


def test_no_right_to_register_is_a_refusal(stub_registry):
    stub_registry.read_only = True
    with pytest.raises(RegistryRefused) as refusal:
        Registry(stub_registry.url).register("orders-value", RegisteredSchema('"int"'))
    assert refusal.value.status == 403


def test_threads_each_get_their_own_answer(stub_registry):
    names = {stub_registry.add(record(f"T{n}")): f"T{n}" for n in range(60)}
    with ThreadPoolExecutor(8) as pool:
        fetched = pool.map(Registry(stub_registry.url).fetch, names)
    assert [schema.answer[0]["name"] for schema in fetched] == list(names.values())


def test_a_server_that_drips_holds_up_no_later_request(stub_registry):
    def drip(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        while not stub_registry.closing.wait(0.02):
            request.wfile.write(b"a")

    stub_registry.add('"long"')
    stub_registry.override = drip
    registry = Registry(stub_registry.url, timeout_seconds=1)
    with pytest.raises(RegistryUnavailable):
        registry.fetch(1)
    stub_registry.override = None
    assert registry.fetch(1).id == 1
