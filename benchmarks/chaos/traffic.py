"""A producer that never stops, and a reader that tells how far the outputs have got."""

import random
import threading
import time

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    TopicPartition,
    murmur2,
)

from benchmarks.chaos.checker import NEXT_STATE, PARENTS
from benchmarks.chaos.sender import Sender
from tests.support import orders, streams
from tests.support.brokers import SILENT

TICK_SECONDS = 0.02
BAD_SHARE = 0.1
MOST_QUEUED = 50_000
KEYS_PER_PARTITION = 50
ORDERED_KEYS = [f"key-{number}" for number in range(60)]


class Traffic:
    """One contract's records. A key is the record's number, then the rule that it breaks."""

    def __init__(self, bootstrap: str, name: str, partitions: int, rate: int, seed: int) -> None:
        self.name, self.partitions = name, partitions
        self.ingress, self.outputs = f"{name}.in", (name, f"{name}.dlq")
        self.target = self.ingress  # the topic that is written
        self.flowing = True
        self.sent = 0
        self._bootstrap, self._rate = bootstrap, rate
        self._chance = random.Random(seed)
        self._bodies = [("", orders.encode(order)) for order in orders.orders(200, seed)]
        self._mistakes = [(r, orders.encode(orders.order(**c))) for r, c in orders.MISTAKES.items()]
        self._prefix = b""
        self._acknowledged: dict[int, int] = {}  # the newest number, by partition
        self._seen: dict[int, int] = {}
        self._layout, self._remade = 0, False
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=t, daemon=True) for t in (self._write, self._read)]

    def use_schema(self, schema_id: int) -> None:
        self._prefix = b"\0" + schema_id.to_bytes(4, "big")

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def topics_changed(self, remade: bool = False) -> None:
        self._remade |= remade
        self._layout += 1

    def caught_up_with(self, number: int) -> bool:
        """Whether a record numbered so or later has come out of every partition."""
        return all(self._seen.get(p, -1) >= number for p in range(self.partitions))

    def drained(self) -> bool:
        written = max(self._acknowledged.values(), default=-1) == self.sent - 1
        return written and all(self._seen.get(p, -1) >= n for p, n in self._acknowledged.items())

    def progress(self) -> str:
        return f"sent {self.sent}, acknowledged {self._acknowledged}, came out {self._seen}"

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(60)

    def _record(self, partitions: int) -> tuple[bytes, str]:
        """The next value and key."""
        bad = self._chance.random() < BAD_SHARE
        rule, body = self._chance.choice(self._mistakes if bad else self._bodies)
        return self._prefix + body, f"{self.sent} {rule}"

    def _partition_of(self, key: str, partitions: int) -> int:
        return self.sent % partitions

    def _write(self) -> None:
        sender = Sender(self._client(), self._acknowledged)
        partitions, owed = 0, 0.0
        while not self._stop.wait(TICK_SECONDS):
            sender.send()
            if partitions != self.partitions:
                if sender.unacknowledged:
                    continue  # a key's records have no order if they land on two partitions at once
                try:
                    found = sender.producer.list_topics(self.target, timeout=2).topics[self.target]
                    partitions = len(found.partitions)
                except KafkaException:
                    continue
            if not self.flowing or not partitions or sender.unacknowledged > MOST_QUEUED:
                continue
            due, owed = divmod(owed + self._rate * TICK_SECONDS, 1)
            for _ in range(int(due)):
                value, key = self._record(partitions)
                sender.add(self.sent, self.target, value, key, self._partition_of(key, partitions))
                self.sent += 1

    def _read(self) -> None:
        positions: dict[tuple[str, int], int] = {}
        while not self._stop.is_set():
            layout, heard_at = self._layout, time.monotonic()
            consumer = Consumer(
                self._client()
                | {"group.id": "chaos", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
                | {"isolation.level": "read_committed", "auto.offset.reset": "earliest"}
            )
            places = [(topic, p) for topic in self.outputs for p in range(self.partitions)]
            consumer.assign(
                [TopicPartition(*at, positions.get(at, OFFSET_BEGINNING)) for at in places]
            )
            while layout == self._layout and not self._stop.is_set():
                for message in consumer.consume(1000, 0.05):
                    if not message.error():
                        heard_at, partition = time.monotonic(), message.partition()
                        positions[message.topic(), partition] = message.offset() + 1
                        newest = max(self._seen.get(partition, -1), number_of(message))
                        self._seen[partition] = newest
                if time.monotonic() - heard_at > 15:
                    break  # so that a wedged client of ours is not taken for a slow relay
            consumer.close()
            if layout != self._layout and self._remade:
                positions, self._remade = {}, False

    def _client(self) -> dict:
        quick = {"reconnect.backoff.max.ms": 500, "metadata.recovery.strategy": "none"}
        return {"bootstrap.servers": self._bootstrap, "logger": SILENT, **quick}


class Steps(Traffic):
    """Records for stream rules. Few keys move at random, so lost or leftover state soon shows."""

    def _record(self, partitions: int) -> tuple[bytes, str]:
        chance = self._chance
        key = f"{self.sent % partitions}-{chance.randrange(KEYS_PER_PARTITION)}"
        amount = self.sent
        if chance.random() < BAD_SHARE:
            amount = chance.randrange(self.sent % partitions, self.sent + 1, partitions)
        parent = "nobody" if chance.random() < BAD_SHARE / 10 else chance.choice(PARENTS)
        return streams.step(key, chance.choice(list(NEXT_STATE)), amount, parent).value, key


class OrderedSteps(Traffic):
    """Each key goes round its states, so that a record that is out of order also breaks a rule.

    The first key is busy: it is written many times during every replay.
    """

    def __init__(self, bootstrap: str, name: str, partitions: int, rate: int, seed: int) -> None:
        super().__init__(bootstrap, name, partitions, rate, seed)
        self._states: dict[str, str] = {}

    def _record(self, partitions: int) -> tuple[bytes | None, str]:
        chance, busy = self._chance, self._chance.random() < 0.2
        key = ORDERED_KEYS[0] if busy else chance.choice(ORDERED_KEYS)
        kinds = {"good": 960, "tombstone": 26, "negative": 10}
        if not busy:  # each of these costs its key a command, so that key would never catch up
            kinds |= {"orphan": 2, "backwards": 2}
        [kind] = chance.choices(list(kinds), list(kinds.values()))
        if kind == "tombstone":
            self._states.pop(key, None)
            return None, key
        state = NEXT_STATE[self._states.get(key, "SHIPPED")]
        if kind == "backwards":
            state = NEXT_STATE[state]
        else:
            self._states[key] = state
        amount = -self.sent - 1 if kind == "negative" else self.sent + 1
        parent = "nobody" if kind == "orphan" else chance.choice(PARENTS)
        return streams.step(key, state, amount, parent).value, key

    def _partition_of(self, key: str, partitions: int) -> int:
        return murmur2(key.encode(), partitions)


def number_of(message) -> int:
    return int(dict(message.headers())["trace"])
