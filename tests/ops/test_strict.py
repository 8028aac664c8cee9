"""`key.order: strict` with a real relay on the real broker: what replay and dismiss release."""

import threading
from decimal import Decimal
from itertools import count

import pytest
from confluent_kafka import Producer

from tests.ops.test_finishing import totals, with_scale
from tests.ops.test_letter_retention import expire
from tests.ops.test_replay import before_first_send, held
from tests.support import kafka, orders
from tests.support.advice import follow
from tests.support.incident import WITH_CHF
from tests.support.strict import IN_EUROS, WHY, StrictLine
from tests.support.waiting import wait_until


@pytest.fixture
def line(site, start_relay):
    line = StrictLine(site, start_relay)
    line.run()
    return line


def test_a_key_waits_while_others_flow_and_replay_releases_it(line):
    line.write("a1 a2! b1 a3 b2 a4~ a5")
    assert line.published() == "a1 b1 b2"
    behind = [(name, report.get("waits_for")) for name, report in line.letters()]
    assert behind == [("a2", None)] + [(f"a{n}", {"partition": 0, "offset": 1}) for n in (3, 4, 5)]
    assert held(line.report("replay", status=1)) == {"still_failing": [1], "waiting": [3, 5, 6]}

    line.reload(version="1.1.0", fields=WITH_CHF)
    assert line.report("replay", "--dry-run", status=0)["sent"] == 4
    line.write("a6")
    assert line.published() == "a1 b1 b2"
    report = line.report("replay", "--rule", "currency:in", status=0)
    assert (report["sent"], report["keys_released"], report["keys_waiting"]) == (5, 1, 0)
    line.write("a7")
    assert line.published() == "a1 b1 b2 a2 a3 a4 a5 a6 a7"
    assert line.report("list", status=0)["pending"] == 0
    assert line.report("replay", status=0)["sent"] == 0
    assert line.rows() == {}


def test_a_mend_changes_only_the_records_that_fail(line):
    line.arrive(line.event("a1!"), line.event("a2", currency="GBP"), line.event("a3!"))
    line.judged()
    assert line.report("replay", *IN_EUROS, status=0)["sent"] == 3
    assert line.published() == "a1 a2 a3"
    assert [order["currency"] for order in line.orders()] == ["EUR", "GBP", "EUR"]


def test_a_held_record_that_fails_stops_its_key_again(line):
    empty = line.event("a3", lines=[])
    line.arrive(line.event("a1!"), line.event("a2"), empty, line.event("a4"))
    line.judged()
    line.reload(version="1.1.0", fields=WITH_CHF)
    assert held(line.report("replay", status=1)) == {"still_failing": [6], "waiting": [3]}
    line.write("a5 b1")
    assert line.published() == "a1 a2 b1"
    assert line.letters()[-1][1]["waits_for"] == {"partition": 0, "offset": 6}

    said = line.dlq("dismiss", "--rule", "lines:min_length", *WHY)
    line.write("a6")
    assert line.published() == "a1 a2 b1"
    follow(said)
    line.write("a7")
    assert line.published() == "a1 a2 b1 a4 a5 a6 a7"
    assert line.report("list", status=0)["dismissed"] == 1


def test_a_copy_that_the_relay_rejects_keeps_its_turn(line, tmp_path):
    """The replay is given a more lenient contract than the relay has."""
    line.write("a1! a2 a3")
    strict = line.site.file
    line.site.file = orders.write_contract(
        tmp_path / "other", line.site.name, key={"order": "strict"}, fields=WITH_CHF
    )
    assert line.report("replay", status=1)["keys_waiting"] == 1
    line.site.file = strict
    line.write("a4")
    assert line.published() == ""
    line.reload(version="1.1.0", fields=WITH_CHF)
    assert line.report("replay", status=0)["sent"] == 4
    assert line.published() == "a1 a2 a3 a4"
    assert line.report("list", status=0)["pending"] == 0


def test_dismissing_leaves_the_held_unless_they_are_named(line):
    line.write("a1! a2 a3 a4 b1! c1! c2")
    report = line.report("dismiss", *WHY, status=0)
    assert (report["dismissed"], report["held"], report["keys_waiting"]) == (3, 4, 2)
    line.report("dismiss", "--offset", "2", *WHY, status=0)
    line.report("dismiss", "--offset", "6", *WHY, status=0)
    line.write("a5 b2 c3")
    assert line.published() == "b2 c3"
    assert line.report("replay", status=0)["sent"] == 3
    assert line.published() == "b2 c3 a2 a4 a5"
    # The key has gone on without them.
    assert set(held(line.report("replay", "--dismissed", *IN_EUROS, status=1))) == {"overtaken"}
    assert line.published() == "b2 c3 a2 a4 a5"


def test_a_dismissed_letter_can_be_sent_while_its_key_still_waits(line):
    line.write("a1! a2")
    line.report("dismiss", *WHY, status=0)
    assert line.report("replay", "--dismissed", *IN_EUROS, status=0)["sent"] == 2
    assert line.published() == "a1 a2"


def test_a_limit_or_a_filter_never_sends_a_record_out_of_turn(line):
    line.write("a1! a2 a3 a4")
    line.reload(version="1.1.0", fields=WITH_CHF)
    line.report("replay", "--offset", "2", "--allow-stale", status=1)
    assert line.published() == ""
    assert line.report("replay", "--limit", "2", status=0)["beyond_limit"] == 2
    line.write("a5")
    assert line.published() == "a1 a2"
    line.report("replay", status=0)
    assert line.published() == "a1 a2 a3 a4 a5"


def test_a_record_that_arrives_during_the_replay_follows_it(line, monkeypatch):
    line.write("a1! a2")
    before_first_send(monkeypatch, lambda: line.write("a3 a4"))
    assert line.report("replay", *IN_EUROS, status=0)["keys_released"] == 1
    line.write("a5")
    assert line.published() == "a1 a2 a3 a4 a5"
    assert line.report("list", status=0)["pending"] == 0


def test_a_key_that_is_written_without_pause_flows_again(line):
    line.write("a0!")
    numbers, done = count(1), threading.Event()

    def write():
        producer = Producer({"bootstrap.servers": line.site.bootstrap, "linger.ms": 0})
        value = line.event("a").value
        while not done.wait(0.002):
            producer.produce(line.site.ingress, value, b"a", headers={"name": f"a{next(numbers)}"})
        producer.flush()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: len(line.letters()) > 300, "held records")
        assert line.report("replay", *IN_EUROS, status=0)["keys_released"] == 1
    finally:
        done.set()
        writer.join()
    line.judged()
    assert line.published().split() == [f"a{n}" for n in range(next(numbers))]
    assert line.report("list", status=0)["pending"] == 0


def test_a_replay_without_a_relay_is_not_sent_twice(line, monkeypatch):
    monkeypatch.setattr("enforcer.ops.dlq.queues.state.STALLED_SECONDS", 0.5)
    line.write("a1! a2")
    line.relay.terminate()
    line.arrive(line.event("a3"))
    assert line.report("replay", *IN_EUROS, status=0)["unjudged"]
    assert line.report("replay", *IN_EUROS, status=0)["sent"] == 0
    line.run()
    line.judged()
    monkeypatch.undo()
    line.report("replay", status=0)
    assert line.published() == "a1 a2 a3"


def test_a_key_waits_for_a_lost_letter_until_the_loss_is_acknowledged(line):
    line.write("a1! a2")
    expire(line.site, 1)
    assert held(line.report("replay", status=1)) == {"behind_lost": [1]}
    follow(line.dlq("dismiss", "--lost", *WHY))
    line.write("a3")
    assert line.published() == "a2 a3"


def test_the_order_holds_across_an_agreed_break(line):
    site = line.site
    line.arrive(line.event("a1!", total=Decimal(1)), line.event("a2", total=Decimal(2)))
    line.judged()
    wider = orders.register(site.registry, f"{site.name}-wider", with_scale(4))
    line.break_to(with_scale(4))
    value = orders.framed(orders.order(total=Decimal(3)), wider, with_scale(4))
    line.arrive(line.event("a3")._replace(value=value))
    line.judged()
    assert line.report("replay", "--reencode", *IN_EUROS, status=0)["sent"] == 3
    assert totals(site, 3) == [(b"a", 1), (b"a", 2), (b"a", 3)]


def test_a_letter_never_overwrites_its_key_in_other_bytes(line):
    """To the relay, as to Kafka, that is another key, so it does not wait."""
    keys = [b'{"id":7}', b'{"id":7}', b'{"id": 7}', b'{"id":8}', b'{"id":8}']
    events = map(line.event, ["a1!", "a2", "a3", "b1!", "b2"])
    line.arrive(*(event._replace(key=key) for event, key in zip(events, keys, strict=True)))
    line.judged()
    report = line.report("replay", *IN_EUROS, status=1)
    assert held(report) == {"overtaken": [0], "waiting": [1]}
    assert line.published() == "a3 b1 b2"


def test_a_successor_gets_a_key_in_order(line, tmp_path):
    site, name = line.site, f"{line.site.name}_v2"
    line.write("a1! a2 a3")
    file = orders.write_contract(tmp_path / "next", name, fields={"email": {"pii": True}})
    kafka.create_topics(site.bootstrap, f"{name}.in", name)
    orders.register(site.registry, f"{name}.in-value")
    assert line.report("replay", "--to", file, status=0)["sent"] == 3
    assert line.published(f"{name}.in") == "a1 a2 a3"
    line.write("a4")
    assert line.published() == "a4"
