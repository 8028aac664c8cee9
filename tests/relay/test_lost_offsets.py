"""Kafka drops an offset when its topic is deleted and when it expires. Neither loses a record."""

from contextlib import suppress

import pytest
from confluent_kafka import KafkaException

from tests.support import kafka, orders
from tests.support.brokers import Broker
from tests.support.line import Line
from tests.support.processes import invoke

QUICK_SESSION = ("-X", "session.timeout.ms=2000")


def replace_ingress(line):
    kafka.delete_topics(line.bootstrap, line.ingress)
    kafka.create_topics(line.bootstrap, line.ingress, partitions=line.partitions)


def delete_group(bootstrap, group):
    admin = kafka.admin(bootstrap)

    def deleted():
        with suppress(KafkaException):  # until the static member's session has ended
            admin.delete_consumer_groups([group])[group].result(30)
            return True

    kafka.wait_until(deleted, "the group's deletion", interval=0.5)


@pytest.mark.parametrize("running", [True, False], ids=["while running", "while stopped"])
def test_a_replaced_ingress_is_relayed_from_its_start(new_line, run, running):
    line = new_line()
    line.send(*line.mixed(100))
    relay = run()
    line.assert_exactly_once()
    if not running:
        relay.kill()
    replace_ingress(line)
    line.send(*line.mixed(300))
    if not running:
        relay.restart()
    line.assert_exactly_once()
    assert len(relay.logs("ingress was replaced")) == 1
    assert relay.metric("enforcer_lost_records_total") == 0


def test_the_old_topics_halt_and_stream_state_do_not_apply(new_line, run):
    breaker = {"violations": "10%", "window": "1h", "min_records": 1}
    line = new_line(
        stream={"unique": {"fields": ["order_id"], "within": "1d"}}, service={"breaker": breaker}
    )
    first = line.good()
    line.send(first, first._replace(key=b"a duplicate"))
    relay = run()
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason="breaker"), "the halt")
    line.assert_exactly_once()  # the gauge rises before the halt's transaction has committed
    replace_ingress(line)
    line.send(line.good(value=first.value), line.good())
    line.assert_exactly_once()
    assert relay.metric("enforcer_paused") == 0


def test_an_offset_that_expires_while_its_sidecar_is_down_doubles_nothing(
    tmp_path, directory, unique, run, stub_registry
):
    expiring = {"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 1000}
    with Broker(tmp_path / "broker", expiring) as broker:
        schema_id, group = stub_registry.add(orders.schema()), f"{unique}.relay"
        line = Line(broker.bootstrap, directory, unique, schema_id, 2)
        line.send(*line.mixed(100))
        relay = run(*QUICK_SESSION, bootstrap=broker.bootstrap)
        line.assert_exactly_once()
        assert relay.terminate() == 0
        kafka.wait_until(
            lambda: not kafka.committed(broker.bootstrap, group, line.ingress),
            "the offsets to expire",
            timeout=120,
            interval=2,
        )
        line.send(*line.mixed(20))
        relay.restart()
        line.assert_exactly_once()


def test_a_missing_offset_with_no_evidence_waits_for_a_choice(bootstrap, new_line, run, unique):
    line = new_line()
    line.send(*line.mixed(100))
    relay = run(*QUICK_SESSION)
    line.assert_exactly_once()
    assert relay.terminate() == 0
    delete_group(bootstrap, f"{unique}.relay")
    kafka.delete_topics(bootstrap, f"{unique}.progress")
    relay.restart().wait_until(lambda: relay.metric("enforcer_paused", reason="start"), "the hold")
    line.assert_exactly_once()


def test_a_halt_can_be_resumed_after_the_halts_topic_was_deleted(
    bootstrap, new_line, run, unique, stub_registry
):
    line = new_line(on_violation="halt")
    line.send(line.good(), line.bad(), line.good())
    relay = run()
    relay.wait_until(lambda: relay.logs("halted"), "the halt")
    kafka.read_all(bootstrap, f"{unique}.halts", at_least=1)
    kafka.delete_topics(bootstrap, f"{unique}.halts")
    kafka.read_all(bootstrap, f"{unique}.halts", at_least=1)
    resumed = invoke("resume", line.file, "--bootstrap", bootstrap, "--namespace", unique)
    assert resumed.exit_code == 0, resumed.output
    line.assert_exactly_once()
