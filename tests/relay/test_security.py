"""TLS, mutual TLS and SCRAM, under exactly the ACLs that docs/guarantees.md lists."""

import re
from itertools import product
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from enforcer.contract.loading import load_contract
from enforcer.journal.names import ensure_own_topics
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.upkeep import Upkeep
from enforcer.settings import Settings
from tests.support import kafka, orders
from tests.support.brokers import SecuredBroker
from tests.support.daemons import free_port
from tests.support.line import Line

GUARANTEES = Path(__file__).parents[2] / "docs" / "guarantees.md"
ACL_ROW = re.compile(r"^\| (Topic|Group|Transactional id) \| (.+?) \| ([A-Z_, ]+) \|", re.M)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    broker = SecuredBroker(tmp_path_factory.mktemp("secured"))
    broker.tls, broker.mutual = (f"127.0.0.1:{free_port()}" for _ in range(2))
    broker.settings["listeners"] += f",TLS://{broker.tls},MUTUAL://{broker.mutual}"
    broker.settings["listener.security.protocol.map"] += ",TLS:SSL,MUTUAL:SSL"
    broker.settings |= {
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": broker.ca.name,
        "ssl.principal.mapping.rules": "RULE:^CN=.*$/relay/",
    }
    with broker:
        yield broker


@pytest.fixture
def line(secured, directory, unique, stub_registry):
    stream = {"unique": {"fields": ["order_id"], "within": "1h"}}
    schema_id = stub_registry.add(orders.schema())
    return Line(secured.bootstrap, directory, f"shop-{unique}", schema_id, 2, stream=stream)


def grant_documented_acls(broker, line, namespace):
    names = {
        "ingress": [line.ingress],
        "published, and each view": [line.published],
        "dead letter": [line.dead_letter],
        "prefix `<namespace>.`": [f"{namespace}."],
        "`<namespace>.events`, `.ledger`, `.halts`, `.audit`": [
            f"{namespace}.{topic}" for topic in ("events", "ledger", "halts", "audit")
        ],
    }
    rows = ACL_ROW.findall(GUARANTEES.read_text())
    assert len(rows) == 7
    for resource, name, operations in rows:
        kind = resource.upper().replace(" ", "_")
        for operation, named in product(operations.split(", "), names[name]):
            broker.allow("relay", operation, kind, named, prefixed="prefix" in name)


def flags(properties):
    return [part for pair in properties.items() for part in ("-X", "=".join(pair))]


@pytest.mark.parametrize("door", ["scram", "tls", "mutual"])
def test_the_whole_service_runs(door, secured, line, unique, directory, start_relay, stub_registry):
    grant_documented_acls(secured, line, unique)
    tls = {"security.protocol": "SSL", "ssl.ca.location": str(secured.ca)}
    key = {"ssl.key.location": str(secured.folder / "key.pem")}
    address, properties = {
        "scram": (secured.secure_bootstrap, secured.client("relay")),
        "tls": (secured.tls, tls),
        "mutual": (secured.mutual, tls | key | {"ssl.certificate.location": str(secured.ca)}),
    }[door]
    stub_registry.authorization = "Bearer registry-secret"
    relay = start_relay(
        *(directory, *flags(properties), "--log-level", "debug"),
        bootstrap=address,
        registry=stub_registry.url,
        create_topics=False,
        env={"ENFORCER_REGISTRY_TOKEN": "registry-secret"},
    )
    line.send(*line.mixed(20))
    line.assert_exactly_once()
    ledger = f"{unique}.ledger"
    relay.wait_until(
        lambda: any(
            b"currency:in" in (r.value or b"") for r in kafka.read_all(line.bootstrap, ledger)
        ),
        "the monitor to open a breach",
    )
    assert relay.terminate() == 0
    for unwanted in ("denied", "DESCRIBE_CONFIGS", "registry-secret", secured.password("relay")):
        assert unwanted not in relay.output()


def test_a_monitor_that_may_not_read_the_dead_letters_says_so_once(secured, line, unique):
    grant_documented_acls(secured, line, unique)
    secured.deny("relay", "READ", "TOPIC", line.dead_letter)
    kafka.produce(line.bootstrap, line.dead_letter, [b"v"])
    login = secured.client("relay")
    cluster = Cluster(Settings(bootstrap=secured.secure_bootstrap, namespace=unique, kafka=login))
    ensure_own_topics(cluster)
    upkeep = Upkeep(cluster)
    with capture_logs() as logs:
        assert [upkeep.round([load_contract(line.file)]) for _ in range(2)] == [{}, {}]
    assert [entry["why"] for entry in logs] == ["the monitor needs READ on the topic"]


def test_wrong_credentials_are_named_and_never_logged(secured, line, run):
    right = secured.client("relay")
    without_ca = {name: value for name, value in right.items() if name != "ssl.ca.location"}
    cases = {
        "refused the credentials": right | {"sasl.password": "wrong-secret"},
        "ssl.ca.location": without_ca,
        "security.protocol": {},
        "ACLs": right,  # this test's namespace was granted nothing
    }
    relays = {
        advice: run(*flags(properties), bootstrap=secured.secure_bootstrap)
        for advice, properties in cases.items()
    }
    for advice, relay in relays.items():
        assert relay.wait() == 2
        assert advice in relay.output()
        assert "wrong-secret" not in relay.output()
        assert secured.password("relay") not in relay.output()


def test_a_forbidden_output_holds_only_its_contract(secured, line, unique, directory, run):
    other = Line(secured.bootstrap, directory, f"other-{unique}", line.schema_id)
    for each in (line, other):
        grant_documented_acls(secured, each, unique)
        each.send(*(each.good(partition=0) for _ in range(20)))
    secured.deny("relay", "WRITE", "TOPIC", line.published)
    relay = run(*flags(secured.client("relay")), bootstrap=secured.secure_bootstrap)
    other.assert_exactly_once()
    relay.wait_until(lambda: len(relay.logs("outputs fail")) >= 2, "it to be retried alone")
    aborted = relay.metric("enforcer_transactions_total", outcome="aborted")
    line.send(line.good(partition=1))  # not part of the batch that failed
    other.send(*other.mixed(20))
    other.assert_exactly_once()
    assert aborted == relay.metric("enforcer_transactions_total", outcome="aborted") == 1
    assert line.read(line.dead_letter) == []
