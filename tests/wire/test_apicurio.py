"""`wire: apicurio`, with Apicurio's own Java serializers and its real registry."""

import subprocess
from pathlib import Path

import pytest

from enforcer import Judge
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from enforcer.wire import wire_named
from enforcer.wire.base import Misframed
from tests.support import kafka, maven, orders
from tests.support.brokers import QUICK_START
from tests.support.judging import contract_file, record, rules
from tests.support.processes import invoke
from tests.support.requirements import require_program

SOURCE = Path(__file__).parent / "apicurio" / "Serialize.java"
WAYS = ("headers.enabled=false", "headers.enabled=true", "headers.enabled=true,use-id=contentId")
ID = (7).to_bytes(8, "big")


def serialized(version, registry_url, topic) -> list[kafka.Record]:
    """A good and a bad record in each of the WAYS."""
    serde = f"io.apicurio:apicurio-registry-serdes-avro-serde:{version}"
    java = [require_program("java"), QUICK_START, "-cp", maven.compiled([SOURCE], serde)]
    own_api = registry_url.replace("ccompat/v6", "registry/v2")
    output = subprocess.check_output([*java, "Serialize", own_api, topic, *WAYS], text=True)
    records = []
    for value, *pairs in map(str.split, output.splitlines()):
        headers = [(name, bytes.fromhex(data)) for name, data in (p.split("=") for p in pairs)]
        records.append(kafka.Record(bytes.fromhex(value), headers=headers))
    return records


def contract(folder, name, **clauses):
    schema = record(f"{name}.Outer", inner=record(f"{name}.Inner", n="long"))
    topics = {"ingress": f"{name}.in", "published": name}
    return contract_file(folder, schema, topics=topics, fields={"inner.n": {"min": 0}}, **clauses)


@pytest.mark.parametrize("version", ["2.3.1.Final", "2.6.13.Final"])
def test_real_serializers(version, tmp_path, unique, bootstrap, registry_url):
    records = serialized(version, registry_url, unique)
    assert [len(one.value) for one in records[::2]] == [10, 1, 1]
    judge = Judge.from_file(contract(tmp_path, unique, wire="apicurio"), registry_url)
    verdicts = [rules(judge.check(one.value, headers=one.headers)) for one in records]
    assert verdicts == [[], ["inner.n:min"]] * 3

    kafka.create_topics(bootstrap, unique)
    kafka.produce(bootstrap, unique, records)
    cluster = ("--bootstrap", bootstrap, "--registry", registry_url)
    assert "`wire: apicurio`" in invoke("audit", contract(tmp_path, unique), *cluster).output
    init = ("init", "--topic", unique, "-o", tmp_path / "drafts", *cluster)
    assert "Pass --wire apicurio" in invoke(*init).output
    assert "Sampled 6 records" in invoke(*init, "--wire", "apicurio").output
    assert "wire: apicurio" in (tmp_path / "drafts" / unique / "contract.yaml").read_text()


def test_an_unknown_id_is_absent_and_a_wrong_url_an_outage(registry_url):
    for ref in (2**40, -1, "content-987654321"):
        assert Registry(registry_url).fetch_apicurio(ref) is None
    for url in (registry_url.replace("/apis", "/wrong/apis"), registry_url.split("/apis")[0]):
        with pytest.raises(RegistryUnavailable, match="--registry"):
            Registry(url).fetch_apicurio(1)


@pytest.mark.parametrize(
    "headers",
    [
        {"globalId": ID, "contentId": ID},
        {"globalId": ID[4:]},
        {"globalId": ID, "encoding": b"JSON"},
        {},
    ],
)
def test_what_a_consumer_could_read_otherwise_is_misframed(headers):
    named = [(f"apicurio.value.{name}", data) for name, data in headers.items()]
    assert isinstance(wire_named("apicurio").unframe(b"\0\2", named, "value"), Misframed)


def test_references_are_followed(registry_url, unique):
    inner = record(f"{unique}.Inner", n="long")
    outer = record(f"{unique}.Outer", inner=inner["name"])
    orders.register(registry_url, f"{unique}-inner", inner)
    references = [{"name": inner["name"], "subject": f"{unique}-inner", "version": 1}]
    content_id = orders.register(registry_url, unique, outer, references)
    assert Registry(registry_url).fetch_apicurio(f"content-{content_id}").answer == (
        outer,
        (inner,),
    )
