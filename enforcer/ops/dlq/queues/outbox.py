"""The copies that one round of a release will send, in their order, kept on disk."""

import marshal
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.ops.dlq.letters import IngressPosition
from enforcer.ops.dlq.replay.later import Watched
from enforcer.ops.dlq.replay.queue import Queued


class Outgoing(NamedTuple):
    record: Queued
    queue: str
    turn: int
    watched: Watched | None
    last: bool = False  # of its queue, in this round


class Outbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._last_turns: dict[str, int] = {}
        self._latest = ("", 0)
        self._count = 0
        database.execute("CREATE TABLE outbox (copy)")

    def __len__(self) -> int:
        return self._count

    def clear(self) -> None:
        self._database.execute("DELETE FROM outbox")
        self._last_turns, self._latest, self._count = {}, ("", 0), 0

    def add(self, copy: Outgoing) -> None:
        record, queue, turn, watched, _ = copy
        plain = (tuple(record.source), record[1:], queue, turn, watched and tuple(watched))
        self._database.execute("INSERT INTO outbox VALUES (?)", (marshal.dumps(plain),))
        self._latest, self._count = (queue, turn), self._count + 1

    def end_queue(self, queue: str) -> None:
        """None of its letters stays behind, so the relay may go on with what it holds next."""
        if self._latest[0] == queue:
            self._last_turns[queue] = self._latest[1]

    def batches(self, most_records: int, most_bytes: int) -> Iterator[list[Outgoing]]:
        """One mark covers a batch, so its records are from one partition of one topic."""
        batch: list[Outgoing] = []
        size = 0
        for (stored,) in self._database.execute("SELECT copy FROM outbox ORDER BY rowid"):
            source, rest, queue, turn, facts = marshal.loads(stored)
            record = Queued(IngressPosition(*source), *rest)
            if batch and (
                len(batch) >= most_records
                or size >= most_bytes
                or _home(record) != _home(batch[0].record)
            ):
                yield batch
                batch, size = [], 0
            last = turn == self._last_turns.get(queue)
            batch.append(Outgoing(record, queue, turn, facts and Watched(*facts), last))
            size += len(stored)
        if batch:
            yield batch


def _home(record: Queued) -> tuple[int, str | None]:
    return record.source.partition, record.topic_id
