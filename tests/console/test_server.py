import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client import CollectorRegistry

from enforcer.errors import EnforcerError
from enforcer.runtime.http import Server, Site, listen_on


def pages(_request, respond):
    respond("200 OK", [])
    return [b"a page"]


@pytest.fixture
def visit():
    servers = []

    def open_site(token=None, on_loopback=True, stuck=False, unready=(), pages=pages):
        health = SimpleNamespace(stuck=lambda: stuck, unready=lambda: list(unready))
        site = Site(health, CollectorRegistry(), lambda: pages, token, on_loopback)
        servers.append(server := Server(listen_on("127.0.0.1:0"), site))
        return httpx.Client(base_url=f"http://127.0.0.1:{server.effective_port}", verify=False).get

    yield open_site
    for server in servers:
        server.stop()


def test_an_outage_fails_readiness_but_not_health(visit):
    get = visit(unready=["Kafka does not answer"])
    assert get("/healthz").status_code == 200
    assert (get("/readyz").status_code, get("/readyz").text) == (503, "Kafka does not answer\n")
    assert visit(stuck=True)("/healthz").status_code == 503


def test_off_loopback_only_the_pages_need_the_token(visit):
    closed, guarded = visit(on_loopback=False), visit("sésame", on_loopback=False)
    for get in (closed, guarded):
        assert {get(path).status_code for path in ("/healthz", "/readyz", "/metrics")} == {200}
    assert closed("/").status_code == 403
    assert guarded("/").status_code == guarded("/", auth=("me", "wrong")).status_code == 401
    assert guarded("/", auth=("me", "sésame")).text == "a page"
    assert guarded("/", headers={"Authorization": "Bearer sésame".encode()}).text == "a page"


def test_on_loopback_a_foreign_host_name_is_refused(visit):
    get = visit()
    assert get("/").text == "a page"
    assert get("/", headers={"Host": "rebound.example"}).status_code == 403


@pytest.mark.parametrize("listen", ["localhost", "127.0.0.1:http", "127.0.0.1:70000"])
def test_a_bad_address_is_named(listen):
    with pytest.raises(EnforcerError, match="--listen"):
        listen_on(listen)


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHost: loc"], ids=["idle", "slow"])
def test_idle_connections_never_crowd_out_a_probe(visit, sent):
    get = visit()
    url = get("/healthz").url
    with ExitStack() as held:
        for _ in range(400):
            held.enter_context(socket.create_connection((url.host, url.port), 5)).sendall(sent)
        assert httpx.get(url, verify=False).text == "ok\n"


def test_slow_pages_never_crowd_out_a_probe(visit):
    release = threading.Event()

    def slow(request, respond):
        release.wait(60)
        return pages(request, respond)

    get = visit(pages=slow)
    with ThreadPoolExecutor(20) as pool:
        visits = [pool.submit(get, "/", timeout=60) for _ in range(20)]
        try:
            assert next(as_completed(visits)).result().status_code == 503
            assert get("/healthz").status_code == 200
        finally:
            release.set()
    assert {visit.result().status_code for visit in visits} == {200, 503}


def test_head_leaves_the_connection_usable(visit):
    url = visit()("/healthz").url
    with socket.create_connection((url.host, url.port), 5) as connection:
        connection.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\nGET /healthz HTTP/1.0\r\n\r\n")
        head, following, body = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200")
    assert following.startswith(b"HTTP/1.0 200")
    assert body == b"ok\n"
