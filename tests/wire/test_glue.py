"""`wire: glue`, against moto's Glue."""

import json
import uuid
import zlib

import boto3
import pytest
from moto import mock_aws

from enforcer import Judge
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.glue import glue
from enforcer.wire.glue import MAX_INFLATED_BYTES
from tests.support import kafka
from tests.support.aws import isolate_aws
from tests.support.judging import Court, contract_file, decode, encode, record, rules

SCHEMA = record(n="long", email="string")
GOOD, BAD = (encode(SCHEMA, {"n": n, "email": "ann@example.com"}) for n in (1, -1))
CLAUSES = {"wire": "glue", "fields": {"n": {"min": 0}}}
VERSION = uuid.UUID(int=7)


def plain(version, body):
    return b"\3\0" + version.bytes + body


def deflated(version, body):
    return b"\3\5" + version.bytes + zlib.compress(body)


@pytest.fixture
def aws(tmp_path, monkeypatch, stub_registry):
    isolate_aws(monkeypatch, tmp_path, stub_registry.url)
    glue.cache_clear()
    yield stub_registry
    glue.cache_clear()


@pytest.fixture
def version(aws, monkeypatch):
    """The id of SCHEMA in moto, which answers in this process in place of any endpoint."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with mock_aws():
        client = boto3.client("glue", region_name="eu-west-1")
        client.create_registry(RegistryName="shop")
        created = client.create_schema(
            RegistryId={"RegistryName": "shop"},
            SchemaName="orders",
            DataFormat="AVRO",
            Compatibility="FULL",
            SchemaDefinition=json.dumps(SCHEMA),
        )
        yield uuid.UUID(created["SchemaVersionId"])


def test_records_are_judged_by_the_schema_that_glue_holds(tmp_path, version):
    judge = Judge.from_file(contract_file(tmp_path, SCHEMA, **CLAUSES))
    for frame in (plain, deflated):
        assert rules(judge.check(frame(version, GOOD))) == []
        assert rules(judge.check(frame(version, BAD))) == ["n:min"]
    assert rules(judge.check(plain(VERSION, GOOD))) == ["wire.unknown_schema"]


def test_a_denial_blames_no_producer(tmp_path, aws):
    aws.override = lambda request: request.reply(400, {"__type": "AccessDeniedException"})
    judge = Judge.from_file(contract_file(tmp_path, SCHEMA, **CLAUSES))
    with pytest.raises(RegistryUnavailable, match="glue:GetSchemaVersion"):
        judge.check(plain(VERSION, GOOD))


def test_the_relay_needs_no_registry_url(tmp_path, aws, unique, bootstrap, start_relay):
    answer = {"SchemaDefinition": json.dumps(SCHEMA), "DataFormat": "AVRO"}
    aws.override = lambda request: request.reply(200, answer)
    (folder := tmp_path / "contracts").mkdir()
    (folder / "teams.yaml").write_text("team-a: {}\n")
    contract_file(
        folder, SCHEMA, topics={"ingress": f"{unique}.in", "published": unique}, **CLAUSES
    )
    kafka.create_topics(bootstrap, f"{unique}.in")
    kafka.produce(bootstrap, f"{unique}.in", [deflated(VERSION, BAD), deflated(VERSION, GOOD)])
    start_relay(folder, "--role", "relay", bootstrap=bootstrap).wait_until_ready()
    [published] = kafka.read_all(bootstrap, unique, at_least=1)
    assert published.value == deflated(VERSION, GOOD)


def judged(value, **clauses):
    judge = Court(SCHEMA, **CLAUSES | clauses).judge
    judge.learn("value", str(VERSION), (SCHEMA, []))
    return judge.judge(value, None, None, 0)


@pytest.mark.parametrize(
    "value",
    [
        deflated(VERSION, bytes(MAX_INFLATED_BYTES + 1)),
        deflated(VERSION, GOOD)[:-1],
        deflated(VERSION, GOOD) + b"unjudged",
        b"\3\5" + VERSION.bytes + GOOD,
        b"\3\1" + VERSION.bytes + GOOD,
        b"\3\0",
    ],
    ids=["bomb", "cut", "trailing", "not zlib", "unknown compression", "short"],
)
def test_bad_framing(value):
    assert rules(judged(value)) == ["wire.framing"]


def test_a_masked_record_leaves_uncompressed():
    masked = judged(deflated(VERSION, GOOD), fields={"email": {"mask": "redact"}}).value
    assert masked.startswith(plain(VERSION, b""))
    assert decode(SCHEMA, masked[18:]) == {"n": 1, "email": "[redacted]"}
