"""The records that follow the dead letters of a key, and what that makes of each letter.

Within a partition, order is by origin: the offset at which the producer wrote a record. A replayed
copy keeps the origin of its original, so replaying an early record never makes a later one look
stale. Offsets of two partitions have no order, yet a truncate lands on only one, and a key moves
when its bytes or the number of partitions change. There the records' times decide.
"""

import sqlite3
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from enforcer.contract.model import Order
from enforcer.judge.verdict import Headers
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.replay.meaning import Change, Kind, Meanings

# Why a letter must not simply be sent. Only a `stale` one can be dismissed without loss.
Overtaken: TypeAlias = Literal["stale", "incomplete", "late_truncate", "overtaken", "maybe_stale"]
_Where: TypeAlias = Literal["ingress", "published", "queued"]
_Key: TypeAlias = str | bytes | int

# These stand where a key would: the table's truncates, and the changes to any of its rows.
_TRUNCATES, _ROWS = 0, 1
_PRECEDENCE: tuple[Overtaken, ...] = (
    "stale",
    "incomplete",
    "late_truncate",
    "overtaken",
    "maybe_stale",
)

_TABLES = """
CREATE TABLE dead (
    partition, offset, timestamp, PRIMARY KEY (partition, offset, timestamp)
) WITHOUT ROWID;
CREATE TABLE keys (
    key PRIMARY KEY,
    contested DEFAULT 0  -- the successor has it from elsewhere, in unknown order
) WITHOUT ROWID;
CREATE TABLE encodings (  -- the alias stands for the key in any other bytes than these
    key, bytes, alias, PRIMARY KEY (key, bytes)
) WITHOUT ROWID;
CREATE TABLE originals (partition, origin, timestamp, key, on_ingress DEFAULT 0);
CREATE INDEX originals_by_place ON originals (partition, origin);
CREATE TABLE later (  -- the last record of each kind
    key, partition, kind, found_in, origin, timestamp, processed, source_table,
    PRIMARY KEY (key, partition, kind, found_in, source_table)
) WITHOUT ROWID;
"""
_NOTE = """
INSERT INTO later VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (key, partition, kind, found_in, source_table) DO UPDATE
SET origin = excluded.origin, timestamp = excluded.timestamp, processed = excluded.processed
WHERE excluded.origin > origin
"""
_COPY = """
SELECT origin, timestamp FROM copies
WHERE (partition, new_offset, new_timestamp, successor) = (?1, ?2, ?3, ?4)
    AND (on_ingress OR successor != '')
"""
_WATCHED = """
SELECT key FROM keys WHERE key IN (?1, ?2)
UNION ALL SELECT alias FROM encodings WHERE key = ?1 AND bytes != ?3
"""
_NOTE_ORIGINAL = """
UPDATE originals SET on_ingress = 1
WHERE (partition, origin, key) = (?1, ?2, ?4) AND coalesce(timestamp, ?3) = ?3
"""


class Seen(NamedTuple):
    """A record as it was read from a topic."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


class Watched(NamedTuple):
    """What decides whether a record comes after a dead letter, and replaces it."""

    key: _Key | None  # None if nothing can
    partition: int
    origin: int
    timestamp: int
    kind: Kind
    processed: int | None
    table: str


class LaterRecords:
    """Shares its database with `Marks`, whose tables it reads."""

    def __init__(
        self, database: sqlite3.Connection, meanings: Meanings, order: Order | None
    ) -> None:
        self._database, self._meanings, self._order = database, meanings, order
        self._decodes_keys = False
        self._published_since: dict[int, float] = {}
        self.starts: dict[int, int] = {}  # by partition, the first origin of a watched letter
        self.since = 2**63 - 1  # the earliest timestamp of one
        database.executescript(_TABLES)

    def describe(self, letter: DeadLetter, origin: int) -> Watched:
        change = self._meanings.change(letter.value, letter.headers)
        if letter.truncated and change.kind == "tombstone":
            change = Change("partial")  # its value was left out, and is not null
        key: _Key | None = None
        if change.kind == "truncate":
            key = _ROWS
        elif letter.key is not None and change.kind != "message":
            key = self._meanings.key(letter.key, letter.headers)
        elif self._meanings.has_envelope and change.kind != "message":
            key = _TRUNCATES  # only a truncate replaces a row of a table without a primary key
        partition, _, timestamp = letter.source
        return Watched(key, partition, origin, timestamp, *change)

    def watch(self, letter: DeadLetter, origin: int) -> Watched:
        """Has the later records of its key noted."""
        return self._watch(letter, self.describe(letter, origin))

    def watch_in_turn(self, letter: DeadLetter, origin: int) -> Watched | None:
        """Like `watch`, for a letter behind which the records with the same key bytes wait.

        A truncate can still overtake it, and so can its key in other bytes: with another schema id,
        for example. None if neither is possible.
        """
        key = self._meanings.key(letter.key or b"", letter.headers)
        if not (isinstance(key, str) and self._meanings.keys_vary):
            if not self._meanings.has_envelope:
                return None
            return self._watch(letter, self.describe(letter, origin)._replace(key=_TRUNCATES))
        alias = f"{key} {(letter.key or b'').hex()}"
        row = (key, letter.key, alias)
        self._database.execute("INSERT OR IGNORE INTO encodings VALUES (?, ?, ?)", row)
        return self._watch(letter, self.describe(letter, origin)._replace(key=alias))

    def _watch(self, letter: DeadLetter, watched: Watched) -> Watched:
        origin = watched.origin
        key, partition, _, timestamp, kind, *_ = watched
        # Under `any` nothing overtakes, but a delete still has to find its tombstone.
        if key is None or (self._order == "any" and kind != "delete"):
            return watched
        keys = {key, _TRUNCATES} if self._meanings.has_envelope else {key}
        self._database.executemany("INSERT OR IGNORE INTO keys (key) VALUES (?)", zip(keys))
        # A copy that failed again may have been given another timestamp than its original.
        first = timestamp if origin == letter.source.offset else None
        row = (partition, origin, first, letter.key or b"")
        self._database.execute("INSERT INTO originals VALUES (?, ?, ?, ?, 0)", row)
        self._decodes_keys |= isinstance(key, str)
        self.starts[partition] = min(origin, self.starts.get(partition, origin))
        self.since = min(self.since, timestamp)
        return watched

    def note_dead(self, source: IngressPosition) -> None:
        self._database.execute("INSERT OR IGNORE INTO dead VALUES (?, ?, ?)", source)

    def note_queued(self, letter: Watched) -> None:
        """A replay keeps the order within a partition, but not from one partition to another."""
        if self._order == "latest" and letter.key not in (None, _TRUNCATES):
            key = _TRUNCATES if letter.kind == "truncate" else letter.key
            partition, *place = self._first_place(*letter[1:4])
            row = (key, partition, letter.kind, "queued", *place, letter.processed, letter.table)
            self._database.execute(_NOTE, row)

    def note_ingress(self, records: Iterable[Seen]) -> None:
        execute = self._database.execute
        for record in records:
            place = record[:3]
            if self._is_dead(record):
                execute(_NOTE_ORIGINAL, (*place, record.key or b""))
            elif concerned := self._concerned(record):
                copied = execute(_COPY, (*place, "")).fetchone()
                first = self._first_place(record.partition, *(copied or place[1:]))
                self._note(first[0], "ingress", first[1:], *concerned)

    def note_published(self, records: Iterable[Seen]) -> None:
        for record in records:
            if concerned := self._concerned(record):
                self._note(record.partition, "published", record[1:3], *concerned)

    def note_waiting(self, records: Iterable[Seen]) -> None:
        """Records of ingress that will be published, and whose offsets may prove nothing."""
        self.note_published(record for record in records if not self._is_dead(record))

    def note_published_whole(self, partition: int, since: float) -> None:
        """All of the partition was noted, and it still has every record from this time on."""
        self._published_since[partition] = since

    def note_successor(self, topic: str, records: Iterable[Seen]) -> None:
        for record in records:
            if not (concerned := self._concerned(record)):
                continue
            if copied := self._database.execute(_COPY, (*record[:3], topic)).fetchone():
                self._note(record.partition, "ingress", copied, *concerned)
            else:
                query = "UPDATE keys SET contested = 1 WHERE key = ?"
                self._database.executemany(query, zip(concerned[0]))

    def unplaced(self) -> list[int]:
        """The partitions that have a watched letter whose original ingress has not shown."""
        query = "SELECT DISTINCT partition FROM originals WHERE NOT on_ingress"
        return [partition for (partition,) in self._database.execute(query)]

    def overtaken(self, letter: Watched) -> Overtaken | None:
        if letter.key is None or self._order == "any":
            return None
        found: set[Overtaken] = set()
        ours, our_origin, our_time = self._first_place(*letter[1:4])
        keys = (letter.key, _TRUNCATES)
        rows = self._database.execute("SELECT * FROM later WHERE key IN (?, ?)", keys).fetchall()
        for key, partition, kind, found_in, origin, timestamp, processed, table in rows:
            if kind == "tombstone" and letter.kind == "delete":
                continue  # it only repeats the delete
            if partition == ours and found_in == "queued":
                continue
            if found_in == "ingress" and (partition == ours or our_origin < 0 <= origin):
                after = origin - our_origin
            elif partition == ours and key not in (_TRUNCATES, _ROWS):
                continue  # ingress tells its order, or else `_may_be_stale` does
            elif processed and letter.processed:
                after = (processed - letter.processed) or (timestamp - our_time)
            else:
                after = timestamp - our_time
            if after > 0 and key == _TRUNCATES and table != letter.table:
                found.add("maybe_stale")  # only the consumers know what that truncate erased
            elif after > 0:
                found.add(self._effect(key, kind))
            elif after == 0 and (partition != ours or found_in != "ingress"):
                found.add("maybe_stale")
        if not found and self._may_be_stale(letter):
            return "maybe_stale"
        return min(found, key=_PRECEDENCE.index, default=None)

    def lost_its_tombstone(self, letter: Watched) -> bool | None:
        """Whether it is a delete whose tombstone went ahead. None if ingress no longer tells."""
        if letter.kind != "delete" or letter.key in (None, _TRUNCATES):
            return False
        query = """
            SELECT 1 FROM later
            WHERE (key, partition, kind, found_in) = (?, ?, 'tombstone', 'ingress') AND origin >= ?
        """
        if self._database.execute(query, letter[:3]).fetchone():
            return True
        return False if self._is_on_ingress(letter) else None

    def _first_place(self, partition: int, origin: int, timestamp: int) -> tuple[int, int, int]:
        """Where its producer wrote a record that a replay may have moved to its key's partition.

        Its offset on the new partition would make it look later than everything there.
        """
        query = """
            SELECT source_partition, origin, timestamp FROM moved WHERE (partition, offset) = (?, ?)
        """
        moved = self._database.execute(query, (partition, origin)).fetchone()
        return moved or (partition, origin, timestamp)

    def _effect(self, key: _Key, kind: Kind) -> Overtaken:
        if self._order != "latest":
            return "overtaken"
        if key == _ROWS:
            return "late_truncate"
        return "incomplete" if kind == "partial" else "stale"

    def _may_be_stale(self, letter: Watched) -> bool:
        execute = self._database.execute
        contested = "SELECT 1 FROM keys WHERE key IN (?, ?) AND contested"
        if execute(contested, (letter.key, _TRUNCATES)).fetchone():
            return True
        since = self._published_since.get(letter.partition)
        if since is None or self._is_on_ingress(letter):
            return False
        # Ingress lost the original, so order is unknown and any record of the key may be later.
        seen = "SELECT 1 FROM later WHERE (key, partition, found_in) = (?, ?, 'published')"
        keyed = letter.key not in (_TRUNCATES, _ROWS)
        return letter.timestamp < since or (keyed and bool(execute(seen, letter[:2]).fetchone()))

    def _is_on_ingress(self, letter: Watched) -> bool:
        """If its original is still there, so is all that followed it on that partition."""
        query = "SELECT 1 FROM originals WHERE (partition, origin) = (?, ?) AND on_ingress"
        return bool(self._database.execute(query, letter[1:3]).fetchone())

    def _is_dead(self, record: Seen) -> bool:
        query = "SELECT 1 FROM dead WHERE (partition, offset, timestamp) = (?, ?, ?)"
        return bool(self._database.execute(query, record[:3]).fetchone())

    def _concerned(self, record: Seen) -> tuple[list[_Key], Change] | None:
        """The watched keys that it bears on. Only then is its value worth decoding."""
        key: _Key | None = _TRUNCATES if record.key is None else record.key
        if record.key is not None and self._decodes_keys:
            key = self._meanings.key(record.key, record.headers)
        keys = [one for (one,) in self._database.execute(_WATCHED, (key, _ROWS, record.key))]
        if not keys:
            return None
        change = self._meanings.change(record.value, record.headers)
        if change.kind == "truncate":
            return [_TRUNCATES], change
        keys = [one for one in keys if one != _TRUNCATES]
        return (keys, change) if keys and change.kind != "message" else None

    def _note(
        self,
        partition: int,
        found_in: _Where,
        place: tuple[int, int],
        keys: list[_Key],
        change: Change,
    ) -> None:
        """`place` is the record's origin and timestamp."""
        rows = [(key, partition, change.kind, found_in, *place, *change[1:]) for key in keys]
        self._database.executemany(_NOTE, rows)
