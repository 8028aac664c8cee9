"""One process's memory and time, shared among contracts whose traffic is far from ordinary."""

import json
from pathlib import Path

import pytest
from confluent_kafka import Producer

from enforcer.clock import now_ms
from enforcer.journal.names import Names
from tests.support import kafka, orders

SIDECAR_LIMIT_KB = 384 * 1024


def peak_kb(relay):
    with open(f"/proc/{relay.process.pid}/status") as status:
        return next(int(row.split()[1]) for row in status if row.startswith("VmHWM"))


def judged(relay, line):
    return relay.metric("enforcer_records_total", contract=line.name)


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc")
@pytest.mark.parametrize(("codec", "total"), [("zstd", 2000), ("gzip", 500), ("lz4", 500)])
def test_records_that_inflate_stay_within_the_sidecars_limit(
    bootstrap, new_line, run, codec, total
):
    line = new_line()
    value = orders.framed(orders.order(tags={"pad": "a" * 900_000}), line.schema_id)
    for _ in range(total // 250):  # in parts, to spare this process the memory
        kafka.produce(bootstrap, line.ingress, [value] * 250, **{"compression.type": codec})
    relay = run()
    relay.wait_until(lambda: judged(relay, line) == total, "every record")
    assert relay.metric("enforcer_records_total", outcome="forwarded") == total
    assert peak_kb(relay) < SIDECAR_LIMIT_KB


def test_a_quiet_contract_overtakes_a_neighbours_backlog(new_line, run, unique):
    """Measured in the neighbour's records, of which the consumer prefetches tens of thousands."""
    lines = [{"sku": "x" * 30, "quantity": 0, "unit_cents": 1}] * 10
    busy, quiet = new_line("a", partitions=3), new_line("b")
    costly = orders.framed(orders.order(lines=lines), busy.schema_id)
    quiet.send(quiet.good())
    relay = run()
    quiet.assert_exactly_once()
    backlog = [kafka.Record(costly, partition=number % 3) for number in range(90_000)]
    kafka.produce(busy.bootstrap, busy.ingress, backlog, **{"compression.type": "lz4"})
    sent_at = []
    for total in (2, 3, 4):
        quiet.send(quiet.good())
        sent_at.append(now_ms())
        relay.wait_until(lambda total=total: judged(relay, quiet) == total, "the quiet record")

    # The transactions' own counts give the order, however late this test gets to look.
    events = [json.loads(record.value) for record in quiet.read(Names(unique).events)]
    tallies = [(event["at"], tally) for event in events for tally in event["tallies"]]
    letters = [(at, one["quarantined"]) for at, one in tallies if one["contract"] == busy.name]
    published_at = [at for at, one in tallies if one["contract"] == quiet.name][1:]
    for sent, published in zip(sent_at, published_at, strict=True):
        assert sum(count for at, count in letters if at <= published) < len(backlog)
        assert sum(count for at, count in letters if sent < at < published) < 8000


def test_a_long_backlog_of_ordinary_records_goes_through_once(new_line, run):
    """Each partition alone outlasts the warm-up, so both move to the bulk consumer, and back."""
    line = new_line(partitions=2)
    line.send(*line.mixed(140_000, bad_every=1000))
    relay = run("--log-level", "debug")
    relay.wait_until(lambda: len(relay.logs("changing consumers")) >= 4, "both moves")
    line.send(*line.mixed(100))
    line.assert_exactly_once()


def test_a_producers_open_transaction_shows_as_lag(bootstrap, new_line, run, unique):
    line = new_line()
    relay = run().wait_until_ready()
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": f"{unique}-theirs"})
    producer.init_transactions(30)
    producer.begin_transaction()
    record = line.good()
    producer.produce(line.ingress, record.value, record.key, 0)
    producer.flush(30)
    line.send(line.good())
    relay.wait_until(lambda: relay.metric("enforcer_open_transaction_seconds"), "the gauge")
    assert relay.metric("enforcer_lag_records") == 2
    producer.commit_transaction(30)
    line.assert_exactly_once()
    relay.wait_until(lambda: not relay.metric("enforcer_open_transaction_seconds"), "its end")
