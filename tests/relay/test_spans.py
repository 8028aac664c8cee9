"""What a commit's offset remembers, so that records that Kafka drops from it can be restored."""

from functools import partial
from types import SimpleNamespace

from confluent_kafka import Message, Producer, TopicPartition

from enforcer.journal.spans import Span, decode_spans
from enforcer.relay.healing.spans import Claim, locate
from tests.support import kafka


def test_a_span_covers_all_of_a_partitions_rows_on_one_topic():
    keys = [b"in/1/a", b"in/0/a", b"in/1/b", b"in/0/b", b"in/0/c", b"in/1/c"]
    rows = [Message(topic="waiting", key=key, offset=10 + n) for n, key in enumerate(keys)]
    ours = {("waiting", key) for key in keys if key.startswith(b"in/0/")}
    cluster = SimpleNamespace(unstable=lambda _places: dict)
    [offset] = locate(cluster, [Claim(TopicPartition("in", 0, 5), rows=ours)], lambda _: {}, rows)
    assert list(decode_spans(offset.metadata)) == [Span("waiting", 0, None, 11, 15, 0, 3)]


def test_a_deposed_relays_aborted_copies_are_not_restored(bootstrap, new_line, run, unique):
    """Its transaction is open before and after the new owner's, so the spans include it."""
    line = new_line()
    line.send(line.good(), line.bad())
    relay = run()
    [record], [letter] = line.assert_exactly_once()
    deposed = Producer({"bootstrap.servers": bootstrap, "transactional.id": f"{unique}-deposed"})
    deposed.init_transactions(kafka.TIMEOUT)
    deposed.begin_transaction()
    for topic, copy in ((line.published, record), (line.dead_letter, letter)):
        deposed.produce(topic, copy.value, copy.key, headers=copy.headers)
    assert deposed.flush(kafka.TIMEOUT) == 0
    line.send(line.good(), line.bad())
    committed = partial(kafka.committed, bootstrap, f"{unique}.relay", line.ingress)
    relay.wait_until(lambda: committed() == {0: 4}, "the commit")
    deposed.abort_transaction(kafka.TIMEOUT)

    relay.restart()
    line.send(line.good(), line.bad())
    relay.wait_until(lambda: committed() == {0: 6}, "the recovery")
    line.assert_exactly_once()
