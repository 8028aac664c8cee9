import gc
from itertools import product

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from enforcer.kafka.clients import PLAIN_PATH, Consumer, Producer, quickest_produce
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.receiver import Receiver
from enforcer.kafka.record import FetchError
from enforcer.kafka.record_view import PythonSource
from tests.support import kafka
from tests.support.waiting import wait_until

CONTENTS = (None, b"", b"\0\xff", b"x" * 70_000)
HEADERS = (None, [], [("a", b"1"), ("a", None), ("", b""), ("größe", b"\0\xff")])


def connect(bootstrap, **properties):
    producer = Producer({"bootstrap.servers": bootstrap, **properties})
    produce = quickest_produce(producer)
    assert produce != producer.produce
    return producer, produce


def test_records_arrive_as_the_clients_own_would(bootstrap, unique):
    ours, theirs = f"{unique}-ours", f"{unique}-theirs"
    kafka.create_topics(bootstrap, ours, theirs, partitions=2)
    producer, produce = connect(bootstrap)
    cases = list(product(CONTENTS, CONTENTS, (0, 1), (1, 1_700_000_000_123), HEADERS))
    for value, key, partition, stamp, headers in cases:
        produce(ours, value, key, partition, None, None, stamp, headers)
        producer.produce(theirs, value, key, partition, None, None, stamp, headers)
    assert producer.flush(60) == 0

    def stored(topic):
        records = kafka.read_all(bootstrap, topic, at_least=len(cases))
        return sorted(records, key=lambda record: (record.partition, record.offset))

    assert stored(ours) == stored(theirs)


def test_refusals_are_the_clients_own_and_queue_nothing(bootstrap, unique):
    kafka.create_topics(bootstrap, unique)
    record = (unique, b"v", None, 0, None, None, 0, [("a", b"1")])
    limits = {"queue.buffering.max.messages": 1, "transactional.id": unique}
    producer, produce = connect(bootstrap, **limits)
    producer.init_transactions(60)
    with pytest.raises(KafkaException) as outside:
        produce(*record)
    assert outside.value.args[0].code() == KafkaError._STATE

    producer.begin_transaction()
    with pytest.raises(TypeError):
        produce(*record[:-1], [("a", b"1"), ("b", 2)])
    produce(*record)
    with pytest.raises(BufferError):
        produce(*record)
    producer.commit_transaction(60)
    assert len(kafka.read_all(bootstrap, unique, at_least=1)) == 1


def test_it_keeps_its_producer_alive_and_can_be_collected(bootstrap, unique):
    kafka.create_topics(bootstrap, unique)
    cycle = [connect(bootstrap)[1]]
    cycle.append(cycle)
    gc.collect()
    cycle[0](unique, b"v", b"k", 0)
    assert [record.value for record in kafka.read_all(bootstrap, unique, at_least=1)] == [b"v"]
    del cycle
    assert gc.collect() > 0


def test_the_plain_path_can_be_asked_for(bootstrap, monkeypatch):
    monkeypatch.setenv(PLAIN_PATH, "1")
    producer = Producer({"bootstrap.servers": bootstrap})
    assert quickest_produce(producer) == producer.produce


def receiver_of(bootstrap, topic, *, expected=True):
    settings = {"group.id": topic, "enable.auto.commit": False, "auto.offset.reset": "error"}
    receiver = Receiver(Consumer({"bootstrap.servers": bootstrap, **settings}))
    if expected:
        receiver.expect(topic, 0)
    receiver.consumer.assign([TopicPartition(topic, 0, 0)])
    return receiver


def deliveries(receiver, end):
    found = []
    while not found or found[-1].end < end:
        found += wait_until(lambda: receiver.receive(500, 0.1), "records")
        assert not [part for part in found if type(part) is FetchError]
    return found


def test_both_paths_deliver_the_same_records_which_outlive_their_consumer(
    bootstrap, unique, monkeypatch
):
    kafka.create_topics(bootstrap, unique)
    producer, produce = connect(bootstrap, **{"transactional.id": unique})
    producer.init_transactions(60)
    cases = list(product(CONTENTS, CONTENTS, (-1, 1_700_000_000_123), [*HEADERS, [("a\0b", b"")]]))
    for _ in range(2):  # the first marker leaves a gap
        producer.begin_transaction()
        for value, key, stamp, headers in cases:
            produce(unique, value, key, 0, None, None, stamp, headers)
        producer.commit_transaction(60)

    def received():
        receiver = receiver_of(bootstrap, unique)
        found = deliveries(receiver, 2 * len(cases) + 1)
        receiver.close()
        records = [
            (*record[:4], record[4].expected) if type(record[4]) is UnreadableHeaders else record
            for delivery in found
            for record in delivery.records
        ]
        spanned = sum(d.end - d.first - sum(end - start for start, end in d.gaps) for d in found)
        return type(found[0].records), (records, spanned)

    native, from_native = received()
    monkeypatch.setenv(PLAIN_PATH, "1")
    plain, from_plain = received()
    assert (native.__name__, plain) == ("NativeSource", PythonSource)
    assert from_native == from_plain
    assert len(from_native[0]) == from_native[1] == 2 * len(cases)


def test_a_fetch_error_names_its_partition(bootstrap, unique):
    kafka.create_topics(bootstrap, unique)
    kafka.produce(bootstrap, unique, [b"v"])
    receiver = receiver_of(bootstrap, unique)
    deliveries(receiver, 1)
    receiver.consumer.seek(TopicPartition(unique, 0, 99))
    [(error, *place)] = wait_until(lambda: receiver.receive(9, 0.1), "the error")
    assert (error.code(), place) == (KafkaError._AUTO_OFFSET_RESET, [unique, 0])
    receiver.close()


def test_records_from_the_clients_own_queue_are_never_delivered(bootstrap, unique):
    kafka.create_topics(bootstrap, unique)
    kafka.produce(bootstrap, unique, [b"v"])
    receiver = receiver_of(bootstrap, unique, expected=False)
    [part] = wait_until(lambda: receiver.receive(9, 0.1), "the record")
    assert (type(part), part.topic, part.partition) == (FetchError, unique, 0)
    receiver.expect(unique, 0)
    receiver.consumer.seek(TopicPartition(unique, 0, 0))
    assert deliveries(receiver, 1)[0].records[0][3] == b"v"
    receiver.close()


@pytest.mark.parametrize("plain", ["", "1"])
def test_a_headers_name_counts_towards_a_deliverys_size(bootstrap, unique, monkeypatch, plain):
    kafka.create_topics(bootstrap, unique)
    kafka.produce(bootstrap, unique, [kafka.Record(b"v", headers=[("n" * 500_000, b"")])])
    monkeypatch.setenv(PLAIN_PATH, plain)
    receiver = receiver_of(bootstrap, unique)
    [delivery] = deliveries(receiver, 1)
    receiver.close()
    assert 500_000 < delivery.size < 501_000
