import uuid

from enforcer.kafka.clients import Producer, quickest_produce
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import read_topic
from enforcer.settings import Settings
from tests.support import kafka

ORDINARY = [("a", b"1"), ("a", None), ("", b""), ("b", None), ("a", b"2")]
NULLS = [(f"n{number}", None) for number in range(1000)]
CASES = [
    (None, []),
    (ORDINARY, ORDINARY),
    ([("h", None)] * 100_000, [("h", None)] * 100_000),
    ([("h", b"")] * 100_001, "at most 100,000 headers"),
    ([("a\0b", b"1")], "header names without NUL"),
    ([("a\0b", None)], "header names without NUL"),
    ([("a", b"1"), ("a\0b", b"1")], "header names without NUL"),
    ([("a", None), ("a\0b", None)], "header names without NUL"),
    ([("a\0b", None), ("a", b"1"), ("a", None)], "header names without NUL"),
    ([("h", None)] * 300 + [("a\0b", b"1")], "header names without NUL"),
    ([*NULLS[:999], ("z\0", None)], "header names without NUL"),
    (NULLS * 2, NULLS * 2),
    ([*NULLS, ("z\0", None)], "at most 1,000 different names of null-valued headers"),
    (ORDINARY, ORDINARY),
]


def outcome(message):
    try:
        return headers_of(message)
    except UnreadableHeaders as why:
        return why.expected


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
