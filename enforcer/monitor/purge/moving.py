"""Writes a table's rows again at its end, so that the records before them can be deleted.

Relays and commands write to the same tables meanwhile, and a copy must never bury their newer row.
So each transaction is committed only if nobody else has written one of its keys since they were
read. Whatever is written after the copies wins anyway. This also makes a deposed monitor harmless.
"""

from contextlib import closing, suppress
from itertools import islice
from threading import Event

from confluent_kafka import Message

from enforcer.journal.names import Names
from enforcer.journal.table import is_stray
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.follower import Follower
from enforcer.kafka.orphans import abort_on, find_open
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.transactions import TransactionalProducer, TransactionFailed
from enforcer.monitor.purge.traces import Contracts, OwnTopic, quoting_topics

ROWS_PER_TRANSACTION = 2000
MOST_SETBACKS = 5


def move_rows(
    cluster: Cluster, table: OwnTopic, before: int, contracts: Contracts, stop: Event
) -> bool:
    """Copies the rows that stand before that offset, without their `pii`.

    Returns True only if there was none left to copy. A deletion is copied too, for the readers
    that have yet to see it.
    """
    rows: dict[bytes, bytes | None] = {}
    producer = _producer(cluster)
    with closing(Follower(cluster, table.name, {0: 0}, fetch_wait_max_ms=50)) as follower:

        def catch_up() -> int:
            # A row counts as moved once its copy is read back, whatever the commit answered.
            for message in follower.read_to(follower.refresh()):
                if not is_stray(message, table.kinds or {}):
                    rows.pop(key := message.key() or b"", None)
                    if place_of(message)[1] < before:
                        rows[key] = message.value()
            return len(rows)

        if not catch_up():
            return True
        setbacks = 0
        try:
            producer.connect()
            while (left := catch_up()) and setbacks < MOST_SETBACKS and not stop.is_set():
                some = islice(rows.items(), ROWS_PER_TRANSACTION)
                copies = {key: table.cleaned(key, value, contracts) for key, value in some}
                _write_unless_overtaken(
                    cluster, producer, table.name, copies, follower.positions[0]
                )
                setbacks += catch_up() == left
        except TransactionFailed as failure:
            raise cluster.trouble(f"write the rows of {table.name} again", failure.error) from None
        finally:
            producer.disconnect()
    return False


def settle_moves(cluster: Cluster) -> None:
    """Aborts the copies that a killed monitor has left open, for which readers would wait."""
    tables = [(one.name, 0) for one in quoting_topics(Names.of(cluster)) if one.kinds]
    existing, producer = cluster.partition_counts(), _producer(cluster)
    with suppress(KafkaTrouble):  # whoever cannot use that id has left nothing open under it
        if places := find_open(cluster, [place for place in tables if place[0] in existing]):
            try:
                producer.connect()
                abort_on(cluster, producer, places)
            finally:
                producer.disconnect()


def _write_unless_overtaken(
    cluster: Cluster,
    producer: TransactionalProducer,
    topic: str,
    copies: dict[bytes, bytes | None],
    read_to: int,
) -> None:
    delivered: list[Message] = []
    producer.begin()
    producer.send_watched([(topic, v, key, 0) for key, v in copies.items()], delivered.append)
    ours = {place_of(message)[1] for message in delivered}
    between = read_topic(cluster, topic, start={0: read_to}, end={0: max(ours)}, uncommitted=True)
    with closing(between):
        overtaken = any(m.key() in copies and place_of(m)[1] not in ours for m in between)
    if overtaken:
        producer.abort()
    else:
        producer.commit([], None, ())


def _producer(cluster: Cluster) -> TransactionalProducer:
    name = Names.of(cluster).own("purge")
    return TransactionalProducer(cluster, name, timeout_seconds=TIMEOUT_SECONDS, aborts=True)
