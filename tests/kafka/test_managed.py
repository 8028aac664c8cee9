"""Three real brokers that default to one replica, refuse as managed clusters do, and take OAuth."""

import socket
import sys
import time
from pathlib import Path

import pytest
from confluent_kafka.admin import NewTopic

from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.settings import Settings
from tests.support import brokers, maven, orders
from tests.support.aws import isolate_aws
from tests.support.daemons import free_port
from tests.support.line import Line
from tests.support.processes import invoke
from tests.support.site import Site, found, messages
from tests.support.token_issuer import CLIENT, SECRET, TokenIssuer
from tests.support.waiting import wait_until

PLUGINS = sorted((Path(__file__).parent / "plugins").glob("*.java"))
OAUTH = "listener.name.sasl_plaintext.oauthbearer"
SETTINGS = {
    "default.replication.factor": 1,
    "min.insync.replicas": 1,
    "create.topic.policy.class.name": "ManagedPolicy",
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    f"{OAUTH}.sasl.server.callback.handler.class": "TokenCheck",
    f"{OAUTH}.connections.max.reauth.ms": 3_600_000,  # so a session ends with its token
    f"{OAUTH}.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";'
    ),
    "listener.security.protocol.map": (
        "SASL_PLAINTEXT:SASL_PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
    ),
}
STREAM = {"unique": {"fields": ["order_id"], "within": "1h"}}
UNENCRYPTED = ("-X", "security.protocol=SASL_PLAINTEXT")


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    cluster = brokers.ThreeNodes(tmp_path_factory.mktemp("managed"), SETTINGS)
    for node in cluster.nodes:
        cluster.oauth = f"127.0.0.1:{free_port()}"
        node.settings["listeners"] += f",SASL_PLAINTEXT://{cluster.oauth}"
        node.classpath = maven.compiled(PLUGINS, *brokers.JARS)
    with cluster:
        yield cluster


@pytest.fixture
def adopt(managed, tmp_path, unique, stub_registry):
    """A site whose published topic exists, with three replicas."""

    def adopt(prefix="", **config):
        site = Site(tmp_path / "contracts", prefix + unique, managed.bootstrap, stub_registry.url)
        site.edit(stream=STREAM, key={"equals": "order_id"})
        topic = NewTopic(site.published, 1, 3, config={"min.insync.replicas": "2", **config})
        site.cluster.admin.create_topics([topic])[site.published].result(60)
        wait_until(lambda: site.cluster.topic_configs([site.published]), "the topic")
        return site

    return adopt


def configs_of(site):
    def complete():
        ours = [name for name in site.cluster.partition_counts() if name.startswith(site.name)]
        configs = site.cluster.topic_configs(ours, overrides_only=True)
        return len(configs) == len(ours) and configs

    return wait_until(complete, "every broker to know the topics")


@pytest.mark.parametrize(("prefix", "segment"), [("cloud", "52428800"), ("serverless", None)])
def test_new_topics_are_as_safe_as_the_published_one_within_the_limits(adopt, prefix, segment):
    site = adopt(prefix, **{"max.message.bytes": "8380000", "flush.messages": "1000"})
    site.publish()
    configs, (_, replicas) = configs_of(site), site.cluster.replication()
    names = Names(site.namespace)
    state = names.own("state", site.ingress)
    assert {site.ingress, site.dead_letter, state, names.progress} <= configs.keys()
    assert {(replicas[t], c["min.insync.replicas"]) for t, c in configs.items()} == {(3, "2")}
    assert configs[site.ingress]["flush.messages"] == "1000"
    assert configs[site.dead_letter]["max.message.bytes"] == "8388608"
    for topic in (state, names.progress):
        assert configs[topic]["cleanup.policy"] == "compact"
        assert configs[topic].get("segment.bytes") == segment
    assert not messages(site.doctor(), "topic.replication")


def test_a_topic_is_never_made_without_what_keeps_its_state(adopt):
    site = adopt("uncompacted")
    failed = site.run("publish", site.directory)
    assert (failed.exit_code, "compaction is not on offer" in failed.output) == (2, True)


def test_doctor_finds_what_is_less_safe(adopt):
    site = adopt()
    assert "lower --replication" in site.run("publish", site.directory, "--replication", 4).output
    site.publish("--replication", "1")
    configs_of(site)
    report = site.doctor()
    assert "topic.replication" in found(report)
    for topic in (site.ingress, site.dead_letter, Names(site.namespace).progress):
        assert (
            f"{topic} is less safe than {site.published}: raise its replicas from 1 to 3 with "
            "kafka-reassign-partitions, then set min.insync.replicas=2."
        ) in messages(report, "topic.replication")


def relayed(managed, tmp_path, unique, stub_registry, start_relay, *flags):
    schema_id = stub_registry.add(orders.schema())
    line = Line(managed.bootstrap, tmp_path / "contracts", unique, schema_id)
    options = {"bootstrap": managed.oauth, "registry": stub_registry.url}
    start_relay(
        line.directory, "--role", "relay", *UNENCRYPTED, *flags, **options
    ).wait_until_ready()
    line.send(line.good(), line.bad())
    line.assert_exactly_once()
    return line


def test_oauth_outlasts_its_first_tokens(managed, tmp_path, unique, stub_registry, start_relay):
    with TokenIssuer(seconds=5) as issuer:
        properties = {
            "mechanism": "OAUTHBEARER",
            "oauthbearer.method": "oidc",
            "oauthbearer.client.id": CLIENT,
            "oauthbearer.client.secret": SECRET,
            "oauthbearer.token.endpoint.url": issuer.url,
        }
        flags = [f"-Xsasl.{name}={value}" for name, value in properties.items()]
        line = relayed(managed, tmp_path, unique, stub_registry, start_relay, *flags)
        wait_until(issuer.until_now_expired(), "the tokens so far to end")
        line.send(line.good(), line.bad())
        line.assert_exactly_once()


def test_msk_iam(managed, tmp_path, unique, stub_registry, start_relay, monkeypatch):
    isolate_aws(monkeypatch, tmp_path, stub_registry.url)
    relayed(managed, tmp_path, unique, stub_registry, start_relay, "--kafka-auth", "msk-iam")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another")
    plain = {"security.protocol": "SASL_PLAINTEXT"}
    cluster = Cluster(Settings(managed.oauth, kafka=plain, kafka_auth="msk-iam"))
    with pytest.raises(EnforcerError, match="refused the credentials"):
        cluster.partition_counts(timeout=2)


@pytest.mark.parametrize(
    ("flags", "lacking", "why"),
    [
        (["-Xoauth_cb=x"], None, "For MSK use --kafka-auth msk-iam"),
        (["-Xlogger=x"], None, "takes code"),
        (["--kafka-auth=msk-iam", "-Xsasl.mechanism=PLAIN"], None, "remove sasl.mechanism"),
        (["--kafka-auth=msk-iam"], "AWS_REGION", "set AWS_REGION"),
        (["--kafka-auth=msk-iam"], "AWS_ACCESS_KEY_ID", "Check AWS's credentials"),
        (["--kafka-auth=msk-iam"], "boto3", "enforcer[aws]"),
    ],
)
def test_a_wrong_sign_in_names_its_cause(tmp_path, stub_registry, monkeypatch, flags, lacking, why):
    isolate_aws(monkeypatch, tmp_path, stub_registry.url)
    monkeypatch.delenv(str(lacking), raising=False)
    if lacking == "boto3":
        monkeypatch.setitem(sys.modules, "boto3", None)
    orders.write_contract(tmp_path, "orders")
    nowhere = stub_registry.url.removeprefix("http://")
    failed = invoke("doctor", tmp_path, "--bootstrap", nowhere, *flags)
    assert (failed.exit_code, why in failed.output) == (2, True), failed.output


def test_an_idle_client_renews_its_msk_token(tmp_path, stub_registry, monkeypatch):
    def sign(region):
        regions.append(region)
        return "token", (time.time() + 1) * 1000

    regions = []
    isolate_aws(monkeypatch, tmp_path, stub_registry.url)
    monkeypatch.setattr("aws_msk_iam_sasl_signer.MSKAuthTokenProvider.generate_auth_token", sign)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = Cluster(Settings(f"127.0.0.1:{silent.getsockname()[1]}", kafka_auth="msk-iam"))
        with cluster.producer():
            wait_until(lambda: len(regions) > 2, "a token after our check and the client's first")
    assert set(regions) == {"eu-west-1"}
