"""Raw copies are short-lived, and `doctor` says how to mend the topics on which they are not."""

import re
import shlex
import subprocess

import pytest
import yaml

from enforcer.clock import now_ms
from enforcer.contract.loading import load_contract
from enforcer.gate.diff import diff_contracts
from enforcer.journal.names import Names
from enforcer.kafka.topics import contract_topics
from tests.support import brokers, kafka, maven, orders
from tests.support.events import DAY, HOUR
from tests.support.processes import invoke
from tests.support.requirements import require_program
from tests.support.site import messages
from tests.support.waiting import wait_until

KAFKA_TOOLS = "org.apache.kafka:kafka-tools:4.4.0"
MASKED = {"email": {"mask": "redact"}}


def contract(folder, retention, fields=MASKED, **clauses):
    clauses |= {"retention": retention, "fields": fields, "consumers": None}
    return load_contract(orders.write_contract(folder, "c", **clauses))


def paste(command):
    """Kafka's script is a wrapper around this class."""
    script, *words = shlex.split(command)
    assert script == "kafka-configs.sh"
    java = [require_program("java"), *brokers.JVM, *brokers.BRIEF]
    jars = maven.classpath(KAFKA_TOOLS, maven.SIMPLE_LOGGER)
    tool = [*java, "-cp", jars, "org.apache.kafka.tools.ConfigCommand"]
    done = subprocess.run([*tool, *words], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("retention", "fields", "ingress", "segment"),
    [
        ("730d", MASKED, 7 * DAY, DAY),
        ("7h", MASKED, 7 * HOUR, HOUR),
        (None, MASKED, 7 * DAY, DAY),
        ({"published": "730d"}, MASKED, 7 * DAY, DAY),
        ({"published": "30d", "ingress": "30d"}, MASKED, 30 * DAY, DAY),
        ("730d", {}, 730 * DAY, 0),
        (None, {}, 0, 0),
    ],
)
def test_how_long_a_new_ingress_keeps_records(tmp_path, retention, fields, ingress, segment):
    config = contract_topics(contract(tmp_path, retention, fields), {})[0].config
    assert [int(config.get(n, 0)) for n in ("retention.ms", "segment.ms")] == [ingress, segment]


@pytest.mark.parametrize(
    ("old", "new", "weakened"),
    [
        (("730d", {}), ("730d", MASKED), False),
        (("730d",), ({"published": "730d", "ingress": "7d"},), False),
        (("730d",), ({"published": "730d", "ingress": "730d"},), True),
        ((None,), ({"ingress": "30d"},), True),
        (("730d",), ("365d",), True),
        (("3d",), ("365d",), False),
    ],
)
def test_the_gate_compares_what_the_clause_means(tmp_path, old, new, weakened):
    found = diff_contracts(contract(tmp_path / "old", *old), contract(tmp_path / "new", *new))
    assert [one.rule for one in found].count("service.weakened") == weakened


def test_an_odcs_export_promises_the_published_topics_retention(tmp_path):
    file = contract(tmp_path, "730d").file
    exported = yaml.safe_load(invoke("export", file, "--format", "odcs").stdout)
    [promise] = [one for one in exported["slaProperties"] if one["property"] == "retention"]
    assert (promise["value"], promise["unit"]) == (730, "d")


def test_published_topics_need_no_mending(site):
    views = {"support": {"topic": f"{site.name}.support", "unmask": ["email"], "retention": "14d"}}
    site.edit(retention="730d", fields=MASKED, views=views)
    site.publish()
    topics = (site.ingress, site.published, f"{site.name}.support")
    kept = [int(kafka.topic_config(site.bootstrap, one)["retention.ms"]) for one in topics]
    assert kept == [7 * DAY, 730 * DAY, 14 * DAY]
    report = site.doctor()
    assert messages(report, "pii.retention") == messages(report, "topic.retention") == ""

    old = kafka.Record(b"a letter", timestamp=now_ms() - 9 * DAY)
    kafka.produce(site.bootstrap, site.dead_letter, [old])
    kafka.alter_config(site.bootstrap, topics[2], {"retention.ms": "-1"})
    kafka.alter_config(site.bootstrap, site.ingress, {"segment.ms": str(7 * DAY)})
    names = Names(site.namespace)
    kafka.alter_config(site.bootstrap, names.ledger, {"retention.ms": str(7 * DAY)})
    as_before = {"cleanup.policy": "compact", "retention.ms": str(7 * DAY)}
    kafka.alter_config(site.bootstrap, names.halts, as_before)
    report = site.doctor(status=1)
    assert f"{names.ledger} has retention.ms=" in messages(report, "topic.retention")
    assert names.halts not in str(report)
    said = messages(report, "pii.retention")
    assert re.search(rf"{site.dead_letter} keeps .* in letters over (7d|1w) old", said)
    assert re.search(rf"{topics[2]} keeps .* for ever.*retention.ms={14 * DAY}", said)
    assert re.search(rf"{site.ingress} keeps .* whole segments.*config segment.ms={DAY}`", said)


def test_the_printed_commands_mend_topics_that_keep_everything(site):
    site.edit(retention={})
    topics = (site.ingress, site.dead_letter)
    kafka.create_topics(site.bootstrap, *topics, config={"retention.ms": "-1"})
    site.publish()
    site.write(site.ingress, [orders.order()], timestamp=now_ms() - 30 * DAY)
    site.write(site.ingress, [orders.order()])

    def commands():
        said = messages(site.doctor(), "pii.retention")
        return said, re.findall(r"`(kafka-configs.+?)`", said)

    said, printed = commands()
    assert "that no relay has judged" in said
    assert not any(site.ingress in command for command in printed)

    kafka.commit_offsets(site.bootstrap, f"{site.namespace}.relay", site.ingress, {0: 1})
    _, printed = commands()
    assert len(printed) == 2
    for command in printed:
        paste(command)
    wait_until(lambda: commands()[0] == "", "the findings to go")
    kept = [kafka.topic_config(site.bootstrap, one)["retention.ms"] for one in topics]
    assert kept == [str(7 * DAY), "-1"]
