"""The forwarding loop alone. What it does with a record must not depend on the records before."""

import random
from collections import Counter
from itertools import product

import pytest
from confluent_kafka import TopicPartition

from enforcer.contract.catalog import Catalog
from enforcer.journal.ledger import ENFORCER_ERROR
from enforcer.journal.progress import Progress
from enforcer.kafka.clients import PLAIN_PATH, Consumer, Producer, quickest_produce
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.limits import LEAST_OVERHEAD_BYTES, Refusal, SinkLimits
from enforcer.kafka.receiver import Receiver
from enforcer.kafka.record_view import PythonSource
from enforcer.relay.commands import Recovered
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.loop import ForwardingLoop
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.relay.telemetry.counts import Counts
from tests.support import judging, kafka
from tests.support.judging import NOW
from tests.support.waiting import wait_until

SCHEMA = judging.record(amount="int", grade="int", email="string")
CHECKS = {"amount": {"min": 0}, "grade": {"max": 5, "action": "warn"}}
MASKED = CHECKS | {"email": {"pii": True, "mask": "redact"}}
EMAIL = "ada.lovelace@example.com"
TRACE = ("trace", b"1")
FORGED = ("enforcer.warnings", b"forged")
WARNED = ("enforcer.warnings", b"grade:max")
LIMITS = SinkLimits(record_bytes=2000, needs_key=True, past_ms=10**13, future_ms=60_000)
NEVER = float("inf")


def value(amount=1, grade=1):
    fields = {"amount": amount, "grade": grade, "email": EMAIL}
    return judging.PREFIX + judging.encode(SCHEMA, fields)


GOOD = value()


def record(value=GOOD, key=b"k", headers=None, timestamp=NOW - 5):
    return timestamp, key, value, headers


def numbered(records):
    return PythonSource([(offset, *one) for offset, one in enumerate(records)])


class Bench:
    """A running partition, and what its loop has written and counted."""

    def __init__(self, fields=CHECKS, limits=LIMITS, **clauses):
        contract = judging.contract(SCHEMA, fields=fields, **clauses)
        self.pipeline = Pipeline(contract, Catalog({"c": contract}), None, observing=False)
        self.pipeline.judge.learn("value", 1, (SCHEMA, []))
        self.pipeline.sink.learn(limits)
        self.partition = Partition(self.pipeline, 0)
        self.partition.recovered(Recovered(0, 0, 0, Progress(topic_id="id", partitions=1)))
        self.counts, self.written = Counts(), []

    def produce(self, topic, value, key, _partition, _callback, _report, timestamp, headers):
        self.written.append((topic, key, value, timestamp, headers or []))

    def run(self, source, produce=None, deadline=NEVER):
        loop = ForwardingLoop(self.partition, produce or self.produce, self.counts, NOW)
        return loop.run(source, 0, len(source), deadline)

    def outcomes(self):
        """A published record's headers, or a dead letter's rules."""
        return [
            headers if topic == "c" else dict(headers)["enforcer.rules"].decode()
            for topic, *_, headers in self.written
        ]


NOISE = random.Random(0).randbytes(3000)
WIDE_NAME = "".join(map(chr, random.Random(0).sample(range(0x4E00, 0x9F00), 1500)))
CASES = {
    "ordinary": (record(headers=[TRACE]), [TRACE]),
    "a forged header": (record(headers=[FORGED, TRACE]), [TRACE]),
    "a warning": (record(value(grade=9), headers=[TRACE, FORGED]), [TRACE, WARNED]),
    "a warning with unread headers": (record(value(grade=9), headers=[TRACE]), [TRACE, WARNED]),
    "a violation": (record(value(amount=-1), headers=[TRACE]), "amount:min"),
    "a tombstone": (record(None, headers=[TRACE]), [TRACE]),
    "a timestamp of zero": (record(timestamp=0), []),
    "no timestamp": (record(timestamp=-1), []),
    "no key": (record(key=None), "publish.refused"),
    "an empty key": (record(key=b""), []),
    "from the future": (record(timestamp=NOW + 60_001), "publish.refused"),
    "too large": (record(headers=[("noise", NOISE)]), "publish.refused"),
    "large, but it compresses": (record(headers=[("z", bytes(3000))]), [("z", bytes(3000))]),
    "too large in bytes, not in letters": (record(headers=[(WIDE_NAME, b"")]), "publish.refused"),
}


@pytest.mark.parametrize("fields", [CHECKS, MASKED], ids=["clear", "masked"])
@pytest.mark.parametrize("case", CASES)
def test_a_record_fares_the_same_first_and_among_ordinary_ones(case, fields):
    odd, expected = CASES[case]
    bench = Bench(fields)
    assert bench.run(numbered([odd, *[record()] * 20, odd, record()])) == (23, 23)
    assert bench.outcomes() == [expected, *[[]] * 20, expected, []]
    published = [one for one in bench.written if one[0] == "c"]
    assert (bench.counts.forwarded, bench.counts.quarantined) == (
        len(published),
        23 - len(published),
    )
    assert all(one[3] != 0 for one in published)
    assert any(EMAIL.encode() in (one[2] or b"") for one in published) == (fields is CHECKS)


def test_a_header_that_repeats_a_masked_value_is_masked_with_a_warning_too():
    bench, repeating = Bench(MASKED), [FORGED, ("from", EMAIL.encode())]
    bench.run(numbered([record(), record(headers=repeating), record(value(1, 9), b"k", repeating)]))
    names = [[name for name, _ in headers] for headers in bench.outcomes()]
    assert names == [[], ["from"], ["from", "enforcer.warnings"]]
    assert EMAIL not in str(bench.written)
    assert bench.counts.warned == 1


def test_the_warnings_header_counts_towards_the_size():
    warned = record(value(grade=9), key=NOISE)
    unmarked = len(NOISE) + len(warned[2]) + LEAST_OVERHEAD_BYTES
    bench = Bench(limits=SinkLimits(record_bytes=1000))
    bench.run(numbered([warned]))
    [(*_, headers)] = bench.written
    size = unmarked + len(WARNED[0]) + len(WARNED[1])
    assert f"{size} bytes" in dict(headers)["enforcer.report"].decode()


def test_unreadable_headers_and_the_brokers_refusal_stop_only_their_own_record():
    bench = Bench()
    bench.partition.refused(3, Refusal("one thing", "another"))
    bench.run(numbered([record(), record(headers=UnreadableHeaders()), *[record()] * 3]))
    assert bench.outcomes() == [[], "wire.headers", [], "publish.refused", []]


def test_a_judge_that_gives_no_ruling_passes_nothing():
    bench = Bench()
    bench.pipeline.judge.judge = lambda *_: None
    bench.run(numbered([record(), record(None)]))
    assert bench.outcomes() == [ENFORCER_ERROR] * 2


def test_a_record_that_waits_is_neither_written_nor_counted():
    bench = Bench()
    unknown = record(b"\0\0\0\0\7" + GOOD[5:])
    assert bench.run(numbered([record(), record(), unknown, record()])) == (2, 2)
    assert (bench.partition.hold, len(bench.written), bench.counts.forwarded) == ("registry", 2, 2)


def test_a_turn_ends_at_its_deadline_but_always_makes_progress():
    handled, next_offset = Bench().run(numbered([record()] * 100), deadline=0)
    assert 0 < handled == next_offset < 100


@pytest.mark.parametrize(("good", "hold"), [(8, "breaker"), (9, "starting")])
def test_the_breaker_knows_of_every_record_before_a_bad_one(good, hold):
    bench = Bench(service={"breaker": {"violations": "10%", "window": "1m", "min_records": 4}})
    records = [record(timestamp=NOW - 500 + 40 * number) for number in range(good)]
    bench.run(numbered([*records, record(value(amount=-1))]))
    assert bench.partition.hold == hold


def test_arrivals_are_counted_by_minute_and_schema_and_replays_apart():
    bench, chance = Bench(), random.Random(1)
    bench.pipeline.judge.learn("value", 2, (SCHEMA, []))
    drawn = [(NOW - chance.randrange(200_000), chance.choice((1, 2))) for _ in range(200)]
    records = [record(bytes([0, 0, 0, 0, id]) + GOOD[5:], timestamp=time) for time, id in drawn]
    bench.run(numbered([*records, record(headers=[("enforcer.replay", b"7")], timestamp=1)]))
    bench.counts.tally(bench.pipeline)  # asking must not count anything twice
    tally = bench.counts.tally(bench.pipeline)
    assert tally.minutes == Counter(time // 60_000 for time, _ in drawn)
    assert {int(s.schema_id): s.count for s in tally.schemas} == Counter(id for _, id in drawn)
    assert (tally.forwarded, tally.replayed, bench.counts.oldest_ms) == (201, 1, min(drawn)[0])


def test_any_source_gives_any_sink_the_same_records(bootstrap, unique, monkeypatch):
    pairs = list(product(("native", "plain"), repeat=2))
    kafka.create_topics(bootstrap, unique, *(f"{unique}-{'-'.join(pair)}" for pair in pairs))
    cases = [case for case in CASES.values() if case[0][0] != 0]  # a producer can't write that
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for (timestamp, key, content, headers), _ in cases:
        producer.produce(unique, content, key, 0, None, None, timestamp, headers)
    assert producer.flush(60) == 0
    reference = Bench()
    reference.run(numbered([odd for odd, _ in cases]))
    expected = [one[1:] for one in reference.written if one[0] == "c"]

    for pair in pairs:
        published = f"{unique}-{'-'.join(pair)}"
        bench = Bench(topics={"ingress": "c.in", "published": published, "dead_letter": unique})
        monkeypatch.setenv(PLAIN_PATH, "1" * (pair[0] == "plain"))
        receiver = Receiver(Consumer({"bootstrap.servers": bootstrap, "group.id": unique}))
        receiver.expect(unique, 0)
        receiver.consumer.assign([TopicPartition(unique, 0, 0)])
        produce = producer.produce if pair[1] == "plain" else quickest_produce(producer)
        left = len(cases)  # its dead letters follow them on the same topic
        while left:
            for delivery in wait_until(lambda r=receiver, n=left: r.receive(n, 0.1), "records"):
                assert (type(delivery.records) is PythonSource) == (pair[0] == "plain")
                left -= bench.run(delivery.records, produce)[0]
        receiver.close()
        assert producer.flush(60) == 0
        stored = kafka.read_all(bootstrap, published, at_least=len(expected))
        assert [(r.key, r.value, r.timestamp, r.headers or []) for r in stored] == expected
        assert bench.counts.quarantined == reference.counts.quarantined
