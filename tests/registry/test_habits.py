"""Telling an unknown id from a denial, on registries that make the two look alike."""

import time
from email.utils import formatdate

import pytest

from enforcer.registry import transport
from enforcer.registry.access import Access
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryRefused, RegistryUnavailable
from enforcer.registry.schemas import RegisteredSchema
from tests.support.registry_habits import Karapace, OlderKarapace, Redpanda

SUBJECT = "pay.in-value"


@pytest.fixture(params=[Redpanda, Karapace, OlderKarapace])
def guarded(request):
    with request.param() as stub:
        stub.add('"long"', SUBJECT)
        yield stub


def signed_in(stub):
    return Registry(stub.url, access=Access(auth="relay:test-password"))


@pytest.mark.parametrize("ref", [99, "00000000-0000-0000-0000-000000000007"])
def test_a_made_up_id_is_absent(guarded, ref):
    assert signed_in(guarded).fetch(ref, SUBJECT) is None


def test_a_denied_read_blames_no_producer(guarded):
    registry, guarded.readable = signed_in(guarded), {"another-value"}
    with pytest.raises(RegistryUnavailable, match=f"nor {SUBJECT} .* Grant read"):
        registry.fetch(1, SUBJECT)
    guarded.readable = {SUBJECT}
    assert registry.fetch(1, SUBJECT).text == '"long"'


def test_a_right_that_comes_between_the_two_reads_blames_no_producer(guarded):
    answer, guarded.readable = guarded.answer, set()

    def granting(method, path, *rest):
        guarded.readable = None if path[0] == "subjects" else guarded.readable
        return answer(method, path, *rest)

    guarded.answer = granting
    assert signed_in(guarded).fetch(1, SUBJECT).id == 1


def test_a_denied_reference_blames_no_producer(guarded):
    guarded.add({"type": "fixed", "name": "Iban", "size": 34}, "iban")
    top = guarded.add(
        '"Iban"', SUBJECT, references=[{"name": "Iban", "subject": "iban", "version": 1}]
    )
    guarded.readable = {SUBJECT}
    with pytest.raises(RegistryUnavailable, match="version 1 of 'iban'"):
        signed_in(guarded).fetch(top, SUBJECT)


def test_a_denied_write_is_a_refusal_and_no_outage(guarded):
    guarded.writable = set()
    with pytest.raises(RegistryRefused, match="Grant write"):
        signed_in(guarded).register(SUBJECT, RegisteredSchema('"int"'))


def test_a_right_that_was_just_withdrawn_blames_no_producer(guarded):
    registry = signed_in(guarded)
    assert registry.fetch(99, SUBJECT) is None
    guarded.readable = set()
    with pytest.raises(RegistryUnavailable):
        registry.fetch(1, SUBJECT)


def test_ids_and_references_stay_in_their_context(stub_registry):
    stub_registry.add('"string"', "money")
    stub_registry.add({"type": "fixed", "name": "Money", "size": 8}, ":.pay:money")
    money = [{"name": "Money", "subject": "money", "version": 1}]
    top = stub_registry.add('"Money"', ":.pay:elsewhere", references=money)
    registry = Registry(stub_registry.url)
    assert registry.fetch(top, f":.pay:{SUBJECT}").answer[1][0]["name"] == "Money"
    assert registry.fetch(1, f":.pay:{SUBJECT}") is None


@pytest.mark.parametrize(("status", "header"), [(429, "1"), (429, None), (429, "soon"), (503, "1")])
def test_a_short_pause_is_waited_out(stub_registry, monkeypatch, status, header):
    def throttle(request):
        stub_registry.override = None
        request.reply(status, {"error_code": 42901}, [("Retry-After", header)] if header else ())

    slept = []
    monkeypatch.setattr(transport.time, "sleep", slept.append)
    stub_registry.add('"long"')
    stub_registry.override = throttle
    assert Registry(stub_registry.url).fetch(1).id == 1
    assert 0 < max(slept) <= 1


@pytest.mark.parametrize("dated", [False, True])
def test_a_long_pause_is_an_outage_in_which_nothing_is_asked(stub_registry, dated):
    header = formatdate(time.time() + 120, usegmt=True) if dated else "120"
    stub_registry.override = lambda request: request.reply(429, b"", [("Retry-After", header)])
    registry = Registry(stub_registry.url)
    for number in (1, 2, 3):
        with pytest.raises(RegistryUnavailable, match=r"none in the next 1\d\d s"):
            registry.fetch(number)
    assert len(stub_registry.requests) == 1


def test_endless_throttling_is_an_outage(stub_registry):
    stub_registry.override = lambda request: request.reply(429, b"", [("Retry-After", "0")])
    with pytest.raises(RegistryUnavailable, match="limits our requests"):
        Registry(stub_registry.url).fetch(1)
    assert len(stub_registry.requests) == transport.THROTTLED_TRIES
