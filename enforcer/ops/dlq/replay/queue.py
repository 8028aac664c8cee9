"""The records that a replay may send, in source order, and what has overtaken them.

Order is by origin: the offset at which the producer wrote a record. A replayed copy keeps the
origin of its original, so replaying an early record never makes a later one look stale.
"""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from enforcer.judge.verdict import Headers
from enforcer.ops.dlq.cleared import Share
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.replay.marks import FIRST_ORIGIN

_TABLES = f"""
CREATE TABLE dead (
    partition, offset, timestamp, PRIMARY KEY (partition, offset, timestamp)
) WITHOUT ROWID;
CREATE TABLE queue (
    partition, origin, offset, timestamp, key,
    on_ingress DEFAULT 0,  -- its original is still there, and with it all that followed
    value, headers, topic_id, shares,
    UNIQUE (partition, origin, offset, timestamp)
);
CREATE INDEX queue_by_key ON queue (partition, key, timestamp);
CREATE TABLE held (partition, origin, offset, timestamp, key, objection);
CREATE TABLE keys (
    partition, key,
    latest DEFAULT {FIRST_ORIGIN},  -- the greatest origin that is published or waiting
    previous,  -- the origin of its last record on ingress so far, dead letter or not
    seen DEFAULT 0,  -- it is published or waiting, in unknown order
    contested DEFAULT 0,  -- the successor has it from elsewhere, in unknown order
    PRIMARY KEY (partition, key)
) WITHOUT ROWID;
"""
_NOT_DEAD = """
NOT EXISTS (SELECT 1 FROM dead WHERE (dead.partition, offset, timestamp) = (?1, ?2, ?3))
"""
_ORIGIN = """coalesce((
    SELECT origin FROM copies
    WHERE (copies.partition, new_offset, new_timestamp) = (?1, ?2, ?3) AND on_ingress
), ?2)"""
# ?5 marks a tombstone that stands for the record before it, which is its own delete.
_NOTE_LATER = f"""
UPDATE keys
SET latest = CASE
        WHEN NOT {_NOT_DEAD} THEN latest
        WHEN ?5 AND previous IS NOT NULL THEN max(latest, previous)
        ELSE max(latest, {_ORIGIN})
    END,
    previous = {_ORIGIN}
WHERE partition = ?1 AND key = ?4
"""
_OUR_COPY = """(
    SELECT origin FROM copies
    WHERE (copies.partition, new_offset, new_timestamp, successor) = (?1, ?2, ?3, ?5)
)"""
_NOTE_SUCCESSOR = f"""
UPDATE keys
SET latest = max(latest, coalesce({_OUR_COPY}, latest)),
    contested = contested OR {_OUR_COPY} IS NULL
WHERE partition = ?1 AND key = ?4
"""
_CONTEST = """
UPDATE keys SET contested = 1
WHERE partition = ?1 AND key = ?2 AND NOT contested
    AND EXISTS (SELECT 1 FROM queue WHERE partition = ?1 AND key = ?2 AND timestamp <= ?3)
"""
_NOTE_ORIGINAL = """
UPDATE queue SET on_ingress = 1
WHERE partition = ?1 AND origin = ?2 AND key = ?4 AND (timestamp = ?3 OR origin != offset)
"""
_NEXT = """
SELECT origin, offset, timestamp, queue.key, value, headers, topic_id, shares,
    on_ingress, latest, seen, contested
FROM queue LEFT JOIN keys USING (partition, key)
WHERE partition = ? AND (origin, offset, timestamp) > (?, ?, ?)
ORDER BY origin, offset, timestamp
"""

# A record's partition, offset, timestamp and key, and whether it is a tombstone.
Keyed = tuple[int, int, int, bytes, bool]


class Queued(NamedTuple):
    source: IngressPosition
    origin: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    overtaken: Literal["stale", "maybe_stale"] | None
    topic_id: str | None
    shares: list[Share]  # what sending it clears


class ReplayQueue:
    """Shares its database with `Marks`, whose table it reads."""

    def __init__(self, database: sqlite3.Connection, *, change_events: bool = False) -> None:
        """Debezium follows each delete among its `change_events` with a tombstone."""
        self._database, self._change_events = database, change_events
        self._published_since: dict[int, float] = {}
        self.starts: dict[int, int] = {}  # by partition, the first origin of a watched key
        database.executescript(_TABLES)

    def note_dead(self, source: IngressPosition) -> None:
        self._database.execute("INSERT OR IGNORE INTO dead VALUES (?, ?, ?)", source)

    def add(self, letter: DeadLetter, origin: int, shares: list[Share]) -> bool:
        """False if that record is queued already: a relay that was rewound wrote it twice."""
        partition, offset, timestamp = letter.source
        content = (letter.key, letter.value, marshal.dumps(letter.headers), letter.source_topic_id)
        place = (partition, origin, offset, timestamp)
        added = self._database.execute(
            "INSERT OR IGNORE INTO queue VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?, ?)",
            (*place, *content, marshal.dumps(shares)),
        )
        if added.rowcount == 0:
            # The breach counted both letters, and one copy clears both.
            where = "WHERE (partition, origin, offset, timestamp) = (?, ?, ?, ?)"
            [known] = self._database.execute(f"SELECT shares FROM queue {where}", place).fetchone()
            both = marshal.dumps(marshal.loads(known) + shares)
            self._database.execute(f"UPDATE queue SET shares = ? {where}", (both, *place))
        self.watch(letter, origin)
        return added.rowcount == 1

    def watch(self, letter: DeadLetter, origin: int) -> None:
        """Has later records of its key noted."""
        if letter.key is not None:
            partition = letter.source.partition
            query = "INSERT OR IGNORE INTO keys (partition, key) VALUES (?, ?)"
            self._database.execute(query, (partition, letter.key))
            self.starts[partition] = min(origin, self.starts.get(partition, origin))

    def is_overtaken(self, partition: int, key: bytes | None, origin: int) -> bool:
        query = "SELECT 1 FROM keys WHERE partition = ? AND key = ? AND latest > ?"
        return self._database.execute(query, (partition, key, origin)).fetchone() is not None

    def hold(self, letter: DeadLetter, origin: int, objection: tuple[str, tuple[str, ...]]) -> None:
        """Keeps a letter that can't be sent, since it may turn out to be superseded as well."""
        partition, offset, timestamp = letter.source
        row = (partition, origin, offset, timestamp, letter.key, marshal.dumps(objection))
        self._database.execute("INSERT INTO held VALUES (?, ?, ?, ?, ?, ?)", row)
        self.watch(letter, origin)

    def held(self) -> Iterator[tuple[IngressPosition, Any, tuple[str, ...]]]:
        """Each with its reason and the details of that."""
        for partition, origin, offset, at, key, why in self._database.execute("SELECT * FROM held"):
            overtaken = self.is_overtaken(partition, key, origin)
            reason, details = ("stale", ()) if overtaken else marshal.loads(why)
            yield IngressPosition(partition, offset, at), reason, details

    def partitions(self) -> list[int]:
        query = "SELECT DISTINCT partition FROM queue ORDER BY partition"
        return [partition for (partition,) in self._database.execute(query)]

    def unplaced(self) -> dict[int, int]:
        """By partition, the first origin of a keyed record that ingress has not yet shown."""
        query = """
            SELECT partition, min(origin) FROM queue
            WHERE key IS NOT NULL AND NOT on_ingress GROUP BY partition
        """
        return dict(self._database.execute(query))

    def note_ingress(self, records: list[Keyed]) -> None:
        later = ((*record[:4], record[4] and self._change_events) for record in records)
        self._database.executemany(_NOTE_LATER, later)
        self._database.executemany(_NOTE_ORIGINAL, (record[:4] for record in records))

    def note_successor(self, topic: str, records: list[Keyed]) -> None:
        self._database.executemany(_NOTE_SUCCESSOR, ((*record[:4], topic) for record in records))

    def watched(self) -> Iterator[tuple[int, bytes]]:
        """Each watched key, after its partition."""
        return self._database.execute("SELECT partition, key FROM keys")

    def contest(self, partition: int, key: bytes, at_ms: float) -> None:
        """Another partition has a record of this key, which may be later than those up to then."""
        self._database.execute(_CONTEST, (partition, key, at_ms))

    def note_waiting(self, records: Iterable[Keyed]) -> None:
        query = f"UPDATE keys SET seen = 1 WHERE partition = ?1 AND key = ?4 AND {_NOT_DEAD}"
        self._database.executemany(query, (record[:4] for record in records))

    def note_published(self, partition: int, keys: Iterable[bytes], since: float) -> None:
        """`since` is the time from which the published partition still has every record."""
        query = "UPDATE keys SET seen = 1 WHERE partition = ? AND key = ?"
        self._database.executemany(query, ((partition, key) for key in keys))
        self._published_since[partition] = since

    def after(
        self, partition: int, last: Queued | None, most_records: int, most_bytes: int
    ) -> list[Queued]:
        """One mark covers a batch, so its records are all from the topic with one id."""
        place = (last.origin, *last.source[1:]) if last else (FIRST_ORIGIN - 1, -1, -1)
        since = self._published_since.get(partition)
        batch: list[Queued] = []
        size = 0
        rows = self._database.execute(_NEXT, (partition, *place))
        for origin, offset, timestamp, key, value, headers, topic_id, shares, *facts in rows:
            if batch and topic_id != batch[0].topic_id:
                break
            on_ingress, latest, seen, contested = facts
            overtaken: Literal["stale", "maybe_stale"] | None = None
            if key is not None and latest > origin:
                overtaken = "stale"
            elif contested:
                overtaken = "maybe_stale"
            elif key is not None and not on_ingress and since is not None:
                overtaken = "maybe_stale" if seen or timestamp < since else None
            source = IngressPosition(partition, offset, timestamp)
            batch.append(
                Queued(
                    source,
                    origin,
                    key,
                    value,
                    marshal.loads(headers),
                    overtaken,
                    topic_id,
                    marshal.loads(shares),
                )
            )
            size += len(key or b"") + len(value or b"") + len(headers)
            if len(batch) >= most_records or size >= most_bytes:
                break
        rows.close()
        return batch
