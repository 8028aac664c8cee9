"""The queues of keys that wait behind a dead letter, on `<namespace>.waiting`.

Under `key.order: strict`, a key's first dead letter opens a queue, and that letter and each later
record of the key take a turn in it. The records are on the dead-letter topic, and each one's report
names its turn. This topic holds only the counters: which turn is due, and how many were taken.

A row has one writer. The partition that opened a queue adds to its end. Once the key has moved,
replayed copies arrive on another partition, which notes its progress in a row of its own. `dlq`
writes which turns nobody is to wait for. Counters only rise, so a reader takes the greatest.
"""

import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from confluent_kafka import Message

from enforcer.journal.entry import Entry, LaterFormat
from enforcer.journal.names import Names
from enforcer.judge.headers import TURN
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.follower import Follower

# Runs of turns, each from its first up to its end. They are sorted, and no two touch.
Runs: TypeAlias = Sequence[tuple[int, int]]

# Stands for the key of a partition's overflow queue, in which records of every key wait.
ANY_KEY = ""
MOST_RUNS = 10_000
_CLEARED = "cleared"  # stands where the writing partition would


class Queue(Entry):
    id: str  # begins with the partition that opened it, and a dash
    key: str  # a hash, or ANY_KEY
    secret: str = ""  # tells which mask key the hash was made with, if the key may be pii
    rank: int  # among the queues of one key, the lowest goes first
    since: int
    offset: int = 0  # of the record that opened it
    next: int = 0
    end: int = 0
    # The dead letter that it waits for: its partition and offset on ingress, and its rules.
    first: tuple[int, int]
    rules: tuple[str, ...]
    failed: int | None = None  # that letter's turn, unless it is in another queue

    @property
    def partition(self) -> int:
        return owner_of(self.id)

    @property
    def precedence(self) -> tuple[int, str]:
        return self.rank, self.id


class Cleared(Entry):
    """The turns of a queue that were dismissed, or sent to a successor."""

    turns: list[tuple[int, int]]


class Claim(NamedTuple):
    """What a replayed copy says of itself, in the header `enforcer.turn`."""

    queue: str
    turn: int
    read_to: int  # how far the replay had read this topic, which the relay must then know too
    last: bool  # the replay knows of no later turn, so the relay may publish those that it holds

    def header(self) -> tuple[str, bytes]:
        return TURN, f"{self.queue} {self.turn} {self.read_to} {self.last:d}".encode()

    @classmethod
    def among(cls, headers: Headers | None) -> "Claim | None":
        for name, value in headers or ():
            if name == TURN and value is not None:
                try:
                    queue, turn, read_to, last = value.decode().split()
                    return cls(queue, int(turn), int(read_to), last == "1")
                except ValueError:
                    return None  # no replay wrote it, so it is an ordinary record
        return None


def owner_of(queue: str) -> int:
    partition = queue.partition("-")[0]
    return int(partition) if partition.isdecimal() else -1


def rows_of(ingress: str, writer: int) -> str:
    """How the key of each row that this partition writes begins."""
    return f"{ingress}/{writer}/"


def cleared_key(ingress: str, queue: str) -> str:
    return f"{ingress}/{_CLEARED}/{queue}"


def joined(runs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    result: list[tuple[int, int]] = []
    for first, end in sorted(runs):
        if result and first <= result[-1][1]:
            result[-1] = (result[-1][0], max(result[-1][1], end))
        else:
            result.append((first, end))
    return result


def first_uncleared(turn: int, cleared: Runs) -> int:
    at = bisect_right(cleared, turn, key=lambda run: run[0])
    return max(turn, cleared[at - 1][1]) if at else turn


def merged(rows: dict[int, Queue], cleared: Runs) -> Queue | None:
    """The queue as all of its rows tell it. None once no turn in it is pending."""
    queue = next((row for writer, row in rows.items() if writer == row.partition), None)
    if queue is None:
        return None
    for row in rows.values():
        if (row.next, row.failed or 0) > (queue.next, queue.failed or 0):
            queue = row.model_copy(update={"end": queue.end})
    return queue if first_uncleared(queue.next, cleared) < queue.end else None


class Queues:
    """The rows of one ingress topic, indexed."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[int, Queue]] = {}  # by the queue's id and the writer
        self.cleared: dict[str, Runs] = {}
        self.by_key: dict[str, set[str]] = {}
        self.by_secret: dict[str, set[str]] = {}
        self.version = 0

    def put(self, writer: int, row: Queue) -> None:
        if row.id not in self.rows:
            self.by_key.setdefault(row.key, set()).add(row.id)
            self.by_secret.setdefault(row.secret, set()).add(row.id)
        self.rows.setdefault(row.id, {})[writer] = row
        self.version += 1

    def remove(self, writer: int, queue: str) -> None:
        row = self.rows.get(queue, {}).pop(writer, None)
        if row is not None and not self.rows[queue]:
            del self.rows[queue]
            for index, name in ((self.by_key, row.key), (self.by_secret, row.secret)):
                index[name].discard(queue)
                if not index[name]:
                    del index[name]
        self.version += 1

    def clear_turns(self, queue: str, turns: Runs | None) -> None:
        if turns is None:
            self.cleared.pop(queue, None)
        else:
            self.cleared[queue] = joined(turns)
        self.version += 1

    def live(self, queue: str) -> Queue | None:
        return merged(self.rows.get(queue, {}), self.cleared.get(queue, ()))

    def all_live(self) -> Iterator[Queue]:
        return filter(None, map(self.live, self.rows))

    def forget(self) -> None:
        for index in (self.rows, self.cleared, self.by_key, self.by_secret):
            index.clear()
        self.version += 1


class QueueLog:
    """Follows the topic. One thread at a time reads it, and another may call `apply` meanwhile."""

    def __init__(self, cluster: Cluster, only: str | None = None) -> None:
        """`only` names the one ingress topic whose rows are wanted."""
        self.read_to = 0  # every row before this offset has been applied
        self.replacements = 0  # how often the topic was found deleted and created again
        self._only = only
        self._topics: dict[str, Queues] = {}
        self._unreadable: dict[str, LaterFormat] = {}
        self._lock = threading.Lock()
        self._news: dict[tuple[str, str, str], Queue | Cleared | None] = {}
        self._news_to, self._replaced = 0, False
        topic = Names.of(cluster).waiting
        self._follower = Follower(cluster, topic, {0: 0}, on_replaced=self._start_afresh)

    def of(self, ingress: str) -> Queues:
        return self._topics.setdefault(ingress, Queues())

    def catch_up(self, ingress: str | None = None) -> None:
        """Reads all that was written before this call. Raises if that topic's is unreadable."""
        self._take(self._follower.read_to(self._follower.refresh()))
        if ingress is not None:
            self.check_readable(ingress)

    def check_readable(self, ingress: str) -> None:
        if ingress in self._unreadable:
            raise self._unreadable[ingress]

    def poll(self) -> None:
        try:
            self._take(self._follower.poll())
        except KafkaTrouble:
            return  # nothing is skipped, and `catch_up` reports it

    def apply(self) -> None:
        """Brings what has been read into the `Queues` of each topic."""
        with self._lock:
            news, self._news, self.read_to = self._news, {}, self._news_to
            replaced, self._replaced = self._replaced, False
        if replaced:
            self.replacements += 1
            for queues in self._topics.values():
                queues.forget()
        for (ingress, writer, queue), entry in news.items():
            if isinstance(entry, Queue):
                self.of(ingress).put(int(writer), entry)
            elif writer == _CLEARED:
                self.of(ingress).clear_turns(queue, entry.turns if entry else None)
            else:
                self.of(ingress).remove(int(writer), queue)

    def close(self) -> None:
        self._follower.close()

    def _start_afresh(self) -> None:
        with self._lock:
            self._news, self._news_to, self._replaced = {}, 0, True
        self._unreadable.clear()

    def _take(self, messages: Iterable[Message]) -> None:
        for message in messages:
            ingress, _, rest = (message.key() or b"").decode(errors="replace").partition("/")
            writer, _, queue = rest.partition("/")
            if self._only not in (None, ingress) or not (writer == _CLEARED or writer.isdecimal()):
                continue
            try:
                entry = Cleared.read(message) if writer == _CLEARED else Queue.read(message)
            except LaterFormat as error:
                self._unreadable[ingress] = error
                continue
            if entry is not None or message.value() is None:
                with self._lock:
                    self._news[ingress, writer, queue] = entry
        with self._lock:
            self._news_to = self._follower.positions[0]
