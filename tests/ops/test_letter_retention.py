"""Pending dead letters are kept, and those that expire all the same are reported."""

import pytest
from confluent_kafka import TopicPartition

from enforcer.contract.loading import load_contract
from enforcer.journal.inventory import inventory_key
from enforcer.journal.names import Names
from enforcer.journal.table import write_rows
from enforcer.kafka.topics import TRIMMED_BY_MONITOR
from enforcer.ops.dlq.upkeep import Upkeep
from tests.support import kafka
from tests.support.incident import Incident
from tests.support.site import found, messages
from tests.support.waiting import wait_until


@pytest.fixture
def incident(site):
    incident = Incident(site, partitions=1)
    incident.settle(*(incident.franc(b"%d" % number) for number in range(5)))
    return incident


def monitor_round(site):
    contract = load_contract(site.file)
    report = Upkeep(site.cluster).round([contract])[contract.name]
    if report.changed:
        row = (Names(site.namespace).replays, inventory_key(report.topics), report.inventory)
        write_rows(site.cluster, [row], "test")
    return report.inventory


def expire(site, before):
    admin = kafka.admin(site.bootstrap)
    [deleted] = admin.delete_records([TopicPartition(site.dead_letter, 0, before)]).values()
    deleted.result(kafka.TIMEOUT)


def dismiss(incident, offsets):
    incident.report("dismiss", "--offset", offsets, "--why", "tests", status=0)


def losses(incident, status):
    report = incident.report("list", "--quick", status=status)
    return report["pending"], report["lost"], report["unread_offsets"]


def left(site):
    return [letter.offset for letter in kafka.read_all(site.bootstrap, site.dead_letter)]


def test_letters_that_expire_are_lost_until_that_is_acknowledged(incident, site):
    assert monitor_round(site).pending == 5
    dismiss(incident, "1")  # the monitor has not seen this when the letter expires
    expire(site, 3)
    assert losses(incident, status=1) == (2, 2, 0)
    assert [monitor_round(site).lost for _ in range(2)] == [2, 2]
    dismiss(incident, "3")
    assert incident.report("dismiss", "--lost", "--why", "sent again", status=0)["lost"] == 2
    assert losses(incident, status=1) == (1, 0, 0)

    expire(site, 5)
    shown = incident.dlq("list")
    assert shown.exit_code == 1
    assert "1 pending dead letter was deleted" in shown.output
    assert incident.dlq("dismiss", "--lost", "--why", "sent again").exit_code == 0
    assert losses(incident, status=0) == (0, 0, 0)
    assert monitor_round(site).losses == ()


def test_what_no_monitor_has_read_is_no_pass_and_neither_is_a_new_topic(incident, site):
    expire(site, 5)
    assert losses(incident, status=1) == (0, 0, 5)
    incident.report("dismiss", "--lost", "--why", "old", status=0)
    incident.settle(incident.franc(b"later"))
    assert monitor_round(site).losses == ()
    kafka.delete_topics(site.bootstrap, site.dead_letter)
    kafka.create_topics(site.bootstrap, site.dead_letter)
    assert losses(incident, status=1) == (0, 1, 0)


def test_only_our_own_topic_is_trimmed_and_only_of_old_cleared_letters(incident, site):
    kafka.produce(site.bootstrap, site.dead_letter, [b"a stranger's"])
    incident.settle(incident.franc(b"last"))
    dismiss(incident, "0-1")
    dismiss(incident, "3-")
    kafka.alter_config(site.bootstrap, site.dead_letter, TRIMMED_BY_MONITOR)
    monitor_round(site)
    monitor_round(site)
    assert left(site)[0] == 0  # they are younger than the retention of ingress

    kafka.alter_config(site.bootstrap, site.dead_letter, {"delete.retention.ms": "86400000"})
    kafka.alter_config(site.bootstrap, site.ingress, {"retention.ms": "1"})
    monitor_round(site)
    assert left(site)[0] == 0  # its owner keeps this topic for ever

    kafka.alter_config(site.bootstrap, site.dead_letter, TRIMMED_BY_MONITOR)
    monitor_round(site)
    assert left(site) == [2, 3, 4, 5, 6]
    dismiss(incident, "2")
    monitor_round(site)
    assert left(site)[0] == 2  # that count had not been stored yet
    monitor_round(site)
    assert left(site) == [5, 6]
    assert losses(incident, status=0) == (0, 0, 0)


def test_each_topic_gets_its_own_retention(site):
    site.edit(retention={"published": "3d", "ingress": "1d", "dead_letter": "2d"})
    site.publish()
    topics = (site.ingress, site.dead_letter, site.published)
    kept = [kafka.topic_config(site.bootstrap, topic)["retention.ms"] for topic in topics]
    assert kept == [str(days * 86_400_000) for days in (1, 2, 3)]
    assert "topic.expiry" not in found(site.doctor(), "notice")
    site.edit(retention={"published": "4d"})
    report = site.doctor()
    assert f"{site.published} keeps records for less" in messages(report, "topic.retention")
    assert "retention.ms=-1" in messages(report, "topic.expiry")


def test_the_monitor_pages_before_and_after_the_loss(site, start_relay):
    incident = Incident(site, partitions=1)
    incident.settle(incident.franc(b"a"), incident.franc(b"b"))
    kafka.alter_config(site.bootstrap, site.dead_letter, {"retention.ms": "1000"})
    process = start_relay(
        *(site.directory, "--role", "monitor"),
        namespace=site.namespace,
        bootstrap=site.bootstrap,
        registry=site.registry,
    )

    def pages():
        breaches = site.report("breaches")["breaches"]
        return {b["rule"] for b in breaches if (b["kind"], b["severity"]) == ("letters", "page")}

    wait_until(lambda: pages() == {"dead_letter.expiring"}, "the page at 75%")
    expire(site, 2)
    process.wait_until(lambda: process.metric("enforcer_dead_letters_lost") == 2, "the metric")
    wait_until(lambda: pages() == {"dead_letter.lost"}, "the page of the loss")
    incident.report("dismiss", "--lost", "--why", "sent again", status=0)
    process.wait_until(lambda: process.metric("enforcer_dead_letters_lost") == 0, "the metric")
    wait_until(lambda: not pages(), "the breach to close")
