"""The records that a replay may send, in the order in which their producer wrote them."""

import marshal
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from enforcer.judge.verdict import Headers
from enforcer.ops.dlq.cleared import Share
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.replay.later import LaterRecords, Overtaken, Watched
from enforcer.ops.dlq.replay.marks import FIRST_ORIGIN

_TABLES = """
CREATE TABLE queue (
    partition, origin, offset, timestamp, key, value, headers, topic_id, shares, watched,
    doubted DEFAULT 0,
    UNIQUE (partition, origin, offset, timestamp)
);
CREATE INDEX queue_by_key ON queue (partition, key, timestamp);
CREATE TABLE held (partition, offset, timestamp, watched, objection);
CREATE TABLE waiting (key PRIMARY KEY) WITHOUT ROWID;
"""
_NEXT = """
SELECT origin, offset, timestamp, key, value, headers, topic_id, shares, watched, doubted,
    key IN (SELECT key FROM waiting) FROM queue
WHERE partition = ? AND (origin, offset, timestamp) > (?, ?, ?)
ORDER BY origin, offset, timestamp
"""


class Queued(NamedTuple):
    source: IngressPosition
    origin: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    overtaken: Overtaken | None
    topic_id: str | None
    shares: list[Share]  # what sending it clears
    tombstone: bool = False  # it is a delete, and a tombstone must follow it
    # These three differ only for a letter with a turn in a queue.
    mended: bool = True  # by whatever mend the replay was given
    passes: bool = True
    keeps_partition: bool = False  # even if its key belongs on another


class ReplayQueue:
    def __init__(
        self,
        database: sqlite3.Connection,
        later: LaterRecords,
        *,
        allow_stale: bool,
        forwards_tombstones: bool,
    ) -> None:
        self._database, self._later = database, later
        self._allow_stale, self._forwards_tombstones = allow_stale, forwards_tombstones
        self._last_truncate = (-1, -1, -1)  # its two times, and its partition
        database.executescript(_TABLES)

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM queue").fetchone()[0])

    def note_waiting(self, key: bytes) -> None:
        """The relay would put an older letter of this key behind the records that wait."""
        self._database.execute("INSERT OR IGNORE INTO waiting VALUES (?)", (key,))

    def add(self, letter: DeadLetter, watched: Watched, shares: list[Share]) -> bool:
        """False if that record is queued already: a relay that was rewound wrote it twice."""
        partition, offset, timestamp = letter.source
        content = (letter.key, letter.value, marshal.dumps(letter.headers), letter.source_topic_id)
        place = (partition, watched.origin, offset, timestamp)
        added = self._database.execute(
            "INSERT OR IGNORE INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            (*place, *content, marshal.dumps(shares), marshal.dumps(tuple(watched))),
        )
        if added.rowcount == 0:
            # The breach counted both letters, and one copy clears both.
            where = "WHERE (partition, origin, offset, timestamp) = (?, ?, ?, ?)"
            [known] = self._database.execute(f"SELECT shares FROM queue {where}", place).fetchone()
            both = marshal.dumps(marshal.loads(known) + shares)
            self._database.execute(f"UPDATE queue SET shares = ? {where}", (both, *place))
        self._later.note_queued(watched)
        if watched.kind == "truncate":
            truncate = (watched.processed or 0, timestamp, partition)
            self._last_truncate = max(self._last_truncate, truncate)
        return added.rowcount == 1

    def hold(
        self, letter: DeadLetter, watched: Watched, objection: tuple[str, tuple[str, ...]]
    ) -> None:
        """Keeps a letter that can't be sent, since it may turn out to be superseded as well."""
        row = (*letter.source, marshal.dumps(tuple(watched)), marshal.dumps(objection))
        self._database.execute("INSERT INTO held VALUES (?, ?, ?, ?, ?)", row)

    def held(self) -> Iterator[tuple[IngressPosition, Any, tuple[str, ...], Overtaken | None]]:
        """Each with its objection, the details of that, and whether it is overtaken too."""
        for *source, watched, objection in self._database.execute("SELECT * FROM held"):
            reason, details = marshal.loads(objection)
            overtaken = self._overtaken(Watched(*marshal.loads(watched)))
            yield IngressPosition(*source), reason, details, overtaken

    def partitions(self) -> list[int]:
        """That of the last truncate comes first, or it would erase the rows sent before it."""
        query = "SELECT DISTINCT partition FROM queue ORDER BY partition != ?, partition"
        return [one for (one,) in self._database.execute(query, self._last_truncate[2:])]

    def queued_keys(self) -> Iterator[tuple[int, bytes]]:
        """Each queued key, after its partition."""
        query = "SELECT DISTINCT partition, key FROM queue WHERE key IS NOT NULL"
        return self._database.execute(query)

    def doubt(self, partition: int, key: bytes, until_ms: float) -> None:
        """Holds the key's records up to that time as `maybe_stale`."""
        query = "UPDATE queue SET doubted = 1 WHERE partition = ? AND key = ? AND timestamp <= ?"
        self._database.execute(query, (partition, key, until_ms))

    def after(
        self, partition: int, last: Queued | None, most_records: int, most_bytes: int
    ) -> list[Queued]:
        """One mark covers a batch, so its records are all from the topic with one id."""
        place = (last.origin, *last.source[1:]) if last else (FIRST_ORIGIN - 1, -1, -1)
        batch: list[Queued] = []
        size = 0
        rows = self._database.execute(_NEXT, (partition, *place))
        for (
            origin,
            offset,
            timestamp,
            key,
            value,
            headers,
            topic_id,
            shares,
            facts,
            doubted,
            waits,
        ) in rows:
            if batch and topic_id != batch[0].topic_id:
                break
            watched = Watched(*marshal.loads(facts))
            batch.append(
                Queued(
                    IngressPosition(partition, offset, timestamp),
                    origin,
                    key,
                    value,
                    marshal.loads(headers),
                    self._overtaken(watched, doubted=doubted, waits=waits),
                    topic_id,
                    marshal.loads(shares),
                    # Where ingress no longer tells, Debezium's default is to write one.
                    self._forwards_tombstones
                    and self._later.lost_its_tombstone(watched) is not False,
                )
            )
            size += len(key or b"") + len(value or b"") + len(headers)
            if len(batch) >= most_records or size >= most_bytes:
                break
        rows.close()
        return batch

    def _overtaken(
        self, watched: Watched, *, doubted: bool = False, waits: bool = False
    ) -> Overtaken | None:
        if watched.kind == "truncate":
            # Even where stale records may go, it would erase rows that nothing sends again.
            found = self._later.overtaken(watched)
            return found if found in (None, "stale") else "late_truncate"
        if self._allow_stale:
            return None
        found = self._later.overtaken(watched) or ("overtaken" if waits else None)
        return found or ("maybe_stale" if doubted else None)
