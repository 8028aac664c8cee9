"""What a commit's offset remembers, so that records that Kafka drops from it can be restored."""

from types import SimpleNamespace

from confluent_kafka import Message, TopicPartition

from enforcer.journal.spans import Span, decode_spans
from enforcer.relay.healing.spans import Claim, locate


def test_a_span_covers_all_of_a_partitions_rows_on_one_topic():
    keys = [b"in/1/a", b"in/0/a", b"in/1/b", b"in/0/b", b"in/0/c", b"in/1/c"]
    rows = [Message(topic="waiting", key=key, offset=10 + n) for n, key in enumerate(keys)]
    ours = {("waiting", key) for key in keys if key.startswith(b"in/0/")}
    cluster = SimpleNamespace(unstable=lambda _places: dict)
    [offset] = locate(cluster, [Claim(TopicPartition("in", 0, 5), rows=ours)], lambda _: {}, rows)
    assert list(decode_spans(offset.metadata)) == [Span("waiting", 0, None, 11, 15)]
