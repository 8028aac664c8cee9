import uuid
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from enforcer.journal.entry import Entry, LaterFormat
from enforcer.journal.table import Table, read_entries, write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import TopicPlan
from enforcer.settings import Settings
from tests.support.kafka import delete_topics
from tests.support.waiting import wait_until


class Note(Entry):
    text: str


@pytest.fixture
def cluster(bootstrap):
    return Cluster(Settings(bootstrap=bootstrap, namespace=f"t{uuid.uuid4().hex[:8]}"))


@pytest.fixture
def topic(cluster):
    name = f"{cluster.settings.namespace}.notes"
    cluster.create_topics([TopicPlan(name, 1, {})])
    return name


def write(cluster, topic, *records):
    producer = cluster.producer()
    for key, value in records:
        producer.produce(topic, value, key, 0)
    assert producer.flush(20) == 0


def test_a_stray_record_is_skipped_and_named_once(cluster, topic):
    kept = Note(text="kept")
    write(cluster, topic, ("a", kept.encode()), ("a", b"hello"), (None, b"{}"), (b"\xff", b"{}"))
    with capture_logs() as lines:
        for _ in range(2):
            assert read_entries(cluster, topic, Note) == {"a": kept}
    named = [(line["topic"], line["partition"], line["key"], line["offset"]) for line in lines]
    assert named == [(topic, 0, "a", 1), (topic, 0, None, 2), (topic, 0, "\\xff", 3)]

    write(cluster, topic, ("b", b'{"format": 2, "renamed": "text"}'))
    with pytest.raises(LaterFormat, match="upgrade enforcer"):
        read_entries(cluster, topic, Note)


@pytest.mark.parametrize("read", [Table.catch_up, Table.poll])
def test_a_table_starts_afresh_when_its_topic_is_created_again(bootstrap, cluster, topic, read):
    note = Note(text="x")
    write_rows(cluster, [(topic, "old", note)], "test")
    with closing(Table(cluster, topic, {"": Note})) as table:
        assert table.catch_up() == {"old"}
        delete_topics(bootstrap, topic)
        table.poll(0.2)
        cluster.create_topics([TopicPlan(topic, 1, {})])
        write_rows(cluster, [(topic, key, note) for key in "abcd"], "test")
        wait_until(lambda: (read(table), set(table.rows))[1] == set("abcd"))
