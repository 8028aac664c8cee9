import uuid

import pytest

from enforcer.kafka.clients import Producer, quickest_produce, why_plain
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import read_topic
from enforcer.settings import Settings
from tests.support import kafka

ORDINARY = [("a", b"1"), ("a", None), ("", b""), ("b", None), ("a", b"2")]
CASES = [
    (None, []),
    (ORDINARY, ORDINARY),
    ([("h", None)] * 100_000, [("h", None)] * 100_000),
    ([("h", b"")] * 100_001, "at most 100,000 headers"),
    ([("a\0b", b"1")], "header names without NUL"),
    ([("a\0b", None)], "header names without NUL"),
    ([("a", b"1"), ("a\0b", b"1")], "header names without NUL"),
    (ORDINARY, ORDINARY),
]


def outcome(message):
    try:
        return headers_of(message)
    except UnreadableHeaders as why:
        return why.expected


@pytest.mark.skipif(bool(why_plain()), reason=why_plain())
def test_headers_are_read_as_written_or_not_at_all(bootstrap):
    topic = f"headers-{uuid.uuid4().hex[:8]}"
    kafka.create_topics(bootstrap, topic)
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    produce = quickest_produce(producer)  # the client's own would cut a name at its NUL
    for headers, _ in CASES:
        produce(topic, b"value", None, 0, None, None, 0, headers)
    assert producer.flush(30) == 0
    messages = read_topic(Cluster(Settings(bootstrap=bootstrap)), topic)
    for number, (message, (_, expected)) in enumerate(zip(messages, CASES, strict=True)):
        same = outcome(message) == expected  # pytest would take minutes to show a difference
        assert same, f"case {number}"
