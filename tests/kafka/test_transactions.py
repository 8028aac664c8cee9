import gc
import weakref

import pytest

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.transactions import TransactionalProducer, TransactionFailed
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.daemons import free_port
from tests.support.waiting import wait_until


def test_a_producer_that_could_not_connect_does_not_live_on_to_fence_the_next(monkeypatch):
    cluster = Cluster(Settings(bootstrap=f"127.0.0.1:{free_port()}"))
    make, made = cluster.producer, []

    def watched(*arguments, **properties):
        producer = make(*arguments, **properties)
        made.append(weakref.ref(producer))
        return producer

    monkeypatch.setattr(cluster, "producer", watched)
    gc.disable()
    try:
        with pytest.raises(KafkaTrouble) as kept:
            TransactionalProducer(cluster, "relay").connect(seconds=0.1)
        wait_until(lambda: made[0]() is None, "the producer to be destroyed", timeout=10)
    finally:
        gc.enable()
    assert "start transactions" in str(kept.value)


def test_a_fenced_producer_with_reports_due_fails_its_transaction(bootstrap, unique):
    kafka.create_topics(bootstrap, unique)
    cluster = Cluster(Settings(bootstrap))
    older, newer = (TransactionalProducer(cluster, unique) for _ in range(2))
    older.connect()
    newer.connect()
    older.begin()
    with pytest.raises(TransactionFailed) as failure:
        older.commit(lambda _reports: [], None, [(unique, b"value", b"key", 0)] * 3)
    assert failure.value.overtaken
