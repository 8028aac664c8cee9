"""The relay carries on by itself, with nothing lost or doubled."""

import random
import threading
import time
from contextlib import closing

from confluent_kafka import Consumer

from tests.support import kafka, orders
from tests.support.line import Line

QUICK_SESSION = ("-X", "session.timeout.ms=6000")


def test_two_relays_killed_under_load_forward_each_record_once(bootstrap, new_line, run):
    line = new_line(partitions=4)
    relays = [run(instance=f"relay-{number}") for number in range(2)]
    chance = random.Random(3)
    for kill in range(20):
        victim = relays[kill % 2].wait_until_ready()
        _get_going(victim, line)
        load = threading.Thread(target=_trickle, args=(line, line.mixed(5000)))
        load.start()
        time.sleep(chance.uniform(0.15, 0.45))  # the moment of the kill, not a wait for anything
        victim.restart()
        load.join()

    line.assert_exactly_once()
    with_aborted = kafka.read_all(bootstrap, line.published, committed=False)
    assert len(with_aborted) > len(line.expected_published)


def _get_going(relay, line):
    """A relay that is ready may still lack its partitions or its schema, and so a transaction."""

    def has_committed():
        line.send(*line.mixed(20))
        return relay.metric("enforcer_records_total")

    relay.wait_until(has_committed, "a commit")


def _trickle(line, records):
    """Spread over half a second, so that a transaction is open for most of it."""

    def paced():
        for number, record in enumerate(records):
            if number % 100 == 0:
                time.sleep(0.01)
            yield record

    kafka.produce(line.bootstrap, line.ingress, paced())


def test_a_broker_restart(own_broker, directory, unique, run, stub_registry):
    line = Line(own_broker.bootstrap, directory, unique, stub_registry.add(orders.schema()), 2)
    relay = run(bootstrap=own_broker.bootstrap)
    line.send(*line.mixed(2000))
    line.assert_exactly_once()

    line.send(*line.mixed(20_000))
    own_broker.stop()
    relay.wait_until(lambda: relay.logs("waiting for Kafka"), "the reason")
    assert relay.get("/healthz").status_code == 200
    assert "does not answer" in relay.get("/readyz").text
    own_broker.start()

    line.send(*line.mixed(2000))
    line.assert_exactly_once()
    relay.wait_until(lambda: relay.metric("enforcer_records_total") == 24_000, "exact counts")
    assert relay.terminate() == 0


def test_a_deleted_output_stops_only_its_contract(bootstrap, new_line, run):
    line, other = new_line("a", partitions=2), new_line("b")
    relay = run()
    line.send(*line.mixed(100))
    line.assert_exactly_once()

    kafka.delete_topics(bootstrap, line.published)
    line.expected_published.clear()
    line.send(*line.mixed(500))
    other.send(*other.mixed(500))
    other.assert_exactly_once()
    relay.wait_until(lambda: relay.logs(f"no right to see it: {line.published}"), "the reason")
    assert relay.metric("enforcer_paused", contract=line.name, reason="output") == 2
    aborts = relay.metric("enforcer_transactions_total", outcome="aborted")
    other.send(*other.mixed(500))
    other.assert_exactly_once()
    assert relay.metric("enforcer_transactions_total", outcome="aborted") == aborts

    assert relay.terminate() == 0
    relay = run(create_topics=False)  # nor does it keep the other contract from restarting
    other.send(*other.mixed(10))
    other.assert_exactly_once()
    kafka.create_topics(bootstrap, line.published, partitions=2)
    line.assert_exactly_once()


def test_a_deleted_ingress_disturbs_no_other_contract(bootstrap, new_line, run):
    doomed, other = new_line("geofenced"), new_line("b")
    relay = run("-X", "topic.metadata.refresh.interval.ms=500").wait_until_ready()
    kafka.delete_topics(bootstrap, doomed.ingress)
    relay.wait_until(lambda: relay.logs("the consumer reports trouble"), "it to notice")
    commits = relay.metric("enforcer_transactions_total")

    def some_time_later():
        other.send(*other.mixed(10))
        other.assert_exactly_once()
        return relay.metric("enforcer_transactions_total") > commits + 15

    relay.wait_until(some_time_later, "more transactions")
    assert not relay.logs("rejoining")


def test_a_restart_with_one_more_contract(new_line, run):
    first = new_line("a")
    relay = run()
    first.send(*first.mixed(50))
    first.assert_exactly_once()
    relay.kill()
    second = new_line("b")
    for line in (first, second):
        line.send(*line.mixed(50))
    relay.restart()
    first.assert_exactly_once()
    second.assert_exactly_once()


def test_a_restarted_relay_waits_for_no_session_to_end(new_line, run):
    line = new_line()
    ten_minutes = ("-X", "session.timeout.ms=600000", "-X", "max.poll.interval.ms=600000")
    relay = run(*ten_minutes).wait_until_ready()
    relay.restart()
    line.send(*line.mixed(50))
    line.assert_exactly_once()


def test_an_added_partition_waits_for_the_published_topic(bootstrap, new_line, run):
    line = new_line()
    relay = run("-X", "topic.metadata.refresh.interval.ms=500").wait_until_ready()
    kafka.add_partitions(bootstrap, line.ingress, 2)
    line.send(line.good(partition=1), line.good(partition=0))
    relay.wait_until(lambda: relay.logs("has no partition 1"), "the reason")
    assert len(line.read(line.published, 1)) == 1
    kafka.add_partitions(bootstrap, line.published, 2)
    line.assert_exactly_once()


def test_the_older_of_two_twins_exits(new_line, run):
    line = new_line()
    older = run().wait_until_ready()
    run()
    assert older.process.wait(90) == 2
    assert "its own --instance-id" in older.output()
    line.send(*line.mixed(50))
    line.assert_exactly_once()


def test_a_relay_that_is_fenced_with_no_twin_left_joins_again(bootstrap, new_line, run, unique):
    line = new_line(stream={"unique": {"fields": ["order_id"], "within": "1h"}})
    line.send(*line.mixed(20))
    relay = run(instance="a")
    published, _ = line.assert_exactly_once()
    static = {"group.id": f"{unique}.relay", "group.instance.id": "a", "enable.auto.commit": False}
    strategy = {"partition.assignment.strategy": "cooperative-sticky"}
    with closing(Consumer({"bootstrap.servers": bootstrap, **static, **strategy})) as late_join:
        late_join.subscribe([line.ingress])
        relay.wait_until(lambda: late_join.poll(0.05) or late_join.assignment(), "its place")
    relay.wait_until(lambda: relay.logs("joining once more"), "it to notice")
    line.send(line.bad(value=published[0].value), *line.mixed(20))
    line.assert_exactly_once()
    assert relay.terminate() == 0
    assert "Traceback" not in relay.output()


def test_replicas_share_partitions_and_take_over(new_line, run):
    line = new_line(partitions=4)
    relays = [run(*QUICK_SESSION, instance=name) for name in ("a", "b")]

    def both_forward():
        line.send(*line.mixed(40))
        return all(relay.metric("enforcer_records_total") for relay in relays)

    relays[0].wait_until(both_forward, "both replicas to get partitions")
    assert relays[0].terminate() == 0
    line.send(*line.mixed(400))
    line.assert_exactly_once()
