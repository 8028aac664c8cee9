"""What the relay registers under the published subject, and what it leaves out."""

import json

import pytest

from enforcer.contract.loading import load_contract
from enforcer.registry.client import Registry
from enforcer.relay import mirror
from tests.support import orders
from tests.support.waiting import wait_until

INGRESS, PUBLISHED = "pay.in-value", "pay-value"


def version(number):
    schema = orders.schema()
    schema["fields"] += ({"name": f"n{n}", "type": "int", "default": 0} for n in range(number))
    return schema


@pytest.fixture
def offer(stub_registry, tmp_path, monkeypatch):
    """Offers a schema id, and gives the published subject's ids."""
    monkeypatch.setattr(mirror, "HEAD_START_SECONDS", 30)
    registry = Registry(stub_registry.url)
    writes = mirror.Mirror(registry)

    def offer(schema_id, writes=writes, refused=(), **clauses):
        (tmp_path / "pay").mkdir(exist_ok=True)
        (tmp_path / "pay" / "new.avsc").write_text(json.dumps(version(1)))
        contract = load_contract(orders.write_contract(tmp_path, "pay", **clauses))
        schema = registry.fetch(schema_id)

        def admit(one):
            return None if one.id in refused else contract.format.parse(*one.answer)

        writes.offer(contract, "value", schema, admit(schema), admit)
        return stub_registry.subjects.get(PUBLISHED)

    return offer


def test_only_what_is_newer_on_ingress_becomes_the_latest(stub_registry, offer):
    stub_registry.add(version(3))  # the lowest id is the newest version here
    old, middle, new = (stub_registry.add(version(n), INGRESS) for n in (1, 2, 3))
    assert offer(middle, refused=[old]) == [middle]
    assert offer(old) == [middle]
    assert offer(new) == [middle, new]


@pytest.mark.parametrize("published_before", [0, 1])
def test_two_relays_keep_the_order_of_ingress(stub_registry, offer, monkeypatch, published_before):
    ids = first, slow, quick = [stub_registry.add(version(n), INGRESS) for n in range(3)]
    if published_before:
        offer(first)
    register = Registry.register

    def overtaken(registry, subject, schema):
        """The other relay does all its work between this one's last look and its write."""
        if schema.id == slow:
            monkeypatch.setattr(Registry, "register", register)
            offer(quick, mirror.Mirror(Registry(stub_registry.url)))
        return register(registry, subject, schema)

    monkeypatch.setattr(Registry, "register", overtaken)
    assert offer(slow) == ids


@pytest.mark.parametrize("subject", [INGRESS, PUBLISHED])
def test_a_deleted_schema_stays_deleted(stub_registry, offer, subject):
    stub_registry.subjects[PUBLISHED] = [stub_registry.add(version(0), INGRESS)]
    deleted = stub_registry.add(version(1), INGRESS)
    stub_registry.add(version(1), subject)
    stub_registry.soft_delete(subject, deleted)
    assert deleted not in offer(deleted)


def test_a_schema_that_was_deleted_without_a_trace_stays_deleted(stub_registry, offer):
    stub_registry.subjects[PUBLISHED] = [kept := stub_registry.add(version(0), INGRESS)]
    assert offer(stub_registry.add(version(1))) == [kept]


def test_a_schema_of_the_history_is_old_however_late_it_was_registered(stub_registry, offer):
    stub_registry.subjects[PUBLISHED] = [current := stub_registry.add(version(1), INGRESS)]
    late = stub_registry.add(version(0), INGRESS)
    assert offer(late, schema="new.avsc", history=["orders.avsc"]) == [current]


def test_data_rules_stay_on_the_latest_version(stub_registry, offer):
    guarded = stub_registry.add(version(0), PUBLISHED, ruleSet={"domainRules": [{"name": "mask"}]})
    assert offer(stub_registry.add(version(1), INGRESS)) == [guarded]


def test_a_write_that_fails_is_tried_again_in_the_background(stub_registry, offer, monkeypatch):
    answer, failures = stub_registry.answer, [(503, {})]
    stub_registry.answer = lambda method, *rest: (
        failures.pop() if method == "POST" and failures else answer(method, *rest)
    )
    monkeypatch.setattr(mirror, "HEAD_START_SECONDS", 0)
    offer(stub_registry.add(version(0), INGRESS))
    wait_until(lambda: PUBLISHED in stub_registry.subjects, "the second try")
    assert not failures
