"""A compacted topic of ours, read as a dictionary and written a few rows at a time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias, TypeVar

from confluent_kafka import KafkaError, Message

from enforcer.journal.entry import Entry, LaterFormat, name_stray
from enforcer.journal.names import Names
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.failures import DENIED, UNANSWERED, KafkaTrouble
from enforcer.kafka.follower import Follower
from enforcer.kafka.reading import read_topic
from enforcer.kafka.transactions import Output, TransactionalProducer

Stored = TypeVar("Stored", bound=Entry)
# What a table holds, by the start of the key. The first match counts.
Kinds: TypeAlias = Mapping[str, type[Entry]]
# A topic, a key, and the entry to store there, or None to delete it.
Row: TypeAlias = tuple[str, str, Entry | None]


def encoded(rows: Iterable[Row]) -> list[Output]:
    return [(topic, None if e is None else e.encode(), key.encode(), 0) for topic, key, e in rows]


def is_stray(message: Message, kinds: Kinds) -> bool:
    """Whether enforcer did not write this record, which is then named in the log.

    An entry of a later format is no stray: whoever decodes it is asked to upgrade.
    """
    key = _key_of(message)
    kind = next((kind for prefix, kind in kinds.items() if key.startswith(prefix)), Entry)
    if not key:
        name_stray(message, "it has no key")
        return True
    try:
        return message.value() is not None and kind.read(message) is None
    except LaterFormat:
        return False


def read_own(cluster: Cluster, topic: str, *, settled: bool = True) -> Iterator[Message]:
    """Every record of a topic of ours. One that is missing has none."""
    try:
        yield from read_topic(cluster, topic, settled=settled)
    except KafkaTrouble as trouble:
        if trouble.code != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise


def read_table(cluster: Cluster, topic: str, kinds: Kinds | None = None) -> dict[str, bytes]:
    """The newest value of each key, oldest write first, without stray records."""
    rows: dict[str, bytes] = {}
    _apply(rows, read_own(cluster, topic), kinds)
    return rows


def read_entries(cluster: Cluster, topic: str, kind: type[Stored]) -> dict[str, Stored]:
    """The same for a table of one kind, decoded. Raises LaterFormat."""
    return {key: kind.decode(v) for key, v in read_table(cluster, topic, {"": kind}).items()}


def write_rows(cluster: Cluster, rows: Iterable[Row], writer: str) -> None:
    """Stores all of the rows or none. `writer` names the transactional id within the namespace."""
    name = Names.of(cluster).own(writer, cluster.settings.instance_id)
    producer = TransactionalProducer(cluster, name, timeout_seconds=TIMEOUT_SECONDS, aborts=True)
    outputs = encoded(rows)

    def write() -> None:
        # Three connections in a row, and a cluster's first transaction also creates its log.
        producer.connect(seconds=2 * TIMEOUT_SECONDS)
        producer.write(outputs, "write to enforcer's own topics", TIMEOUT_SECONDS)

    try:
        write()
    except KafkaTrouble as trouble:
        if trouble.code in DENIED | UNANSWERED:
            raise
        # A topic that was just made may not take writes yet. Writing a key twice is harmless.
        write()
    finally:
        producer.disconnect()


class Table:
    """Follows a one-partition table. Use it from one thread at a time.

    When the topic is deleted and created again, `rows` starts afresh.
    """

    def __init__(self, cluster: Cluster, topic: str, kinds: Kinds | None = None) -> None:
        self.rows: dict[str, bytes] = {}
        self._kinds = kinds
        self._dropped: set[str] = set()
        self._follower = Follower(cluster, topic, {0: 0}, on_replaced=self._start_afresh)

    def catch_up(self) -> set[str]:
        """Reads all that was written before this call, and returns the keys that changed."""
        return self._take(self._follower.read_to(self._follower.refresh()))

    def poll(self, timeout: float = 0) -> set[str]:
        """Takes what has arrived, and returns the keys that changed."""
        try:
            return self._take(self._follower.poll(timeout))
        except KafkaTrouble:
            return set()  # nothing is skipped, and `catch_up` reports it

    def close(self) -> None:
        self._follower.close()

    def _start_afresh(self) -> None:
        self._dropped.update(self.rows)
        self.rows.clear()

    def _take(self, messages: Iterable[Message]) -> set[str]:
        changed = _apply(self.rows, messages, self._kinds) | self._dropped
        self._dropped = set()
        return changed


def _key_of(message: Message) -> str:
    return (message.key() or b"").decode(errors="replace")


def _apply(rows: dict[str, bytes], messages: Iterable[Message], kinds: Kinds | None) -> set[str]:
    changed = set()
    for message in messages:
        if not is_stray(message, kinds or {}):
            changed.add(key := _key_of(message))
            rows.pop(key, None)
            if (value := message.value()) is not None:
                rows[key] = value
    return changed
