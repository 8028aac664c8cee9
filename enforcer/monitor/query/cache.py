"""A copy of the ledger topic in SQLite, which spares reading it whole and holding it in memory.

It is only a cache. A file that is missing, damaged, stale or from another cluster is rebuilt,
and one that cannot be written is done without. Several processes may share it.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice

import structlog

from enforcer.clock import now_ms
from enforcer.errors import EnforcerError
from enforcer.journal.ledger import HOUR_MS, KINDS
from enforcer.journal.names import Names
from enforcer.journal.table import is_stray
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import place_of, read_topic

log = structlog.get_logger()

# Kafka drops a deletion's marker after a day, so an older copy may hold deleted keys.
TRUSTED_MS = 12 * HOUR_MS
BATCH = 500
ATTEMPTS = 3
_LAYOUT = """
    PRAGMA cache_size = -512;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS copied (
        id INTEGER PRIMARY KEY, origin TEXT, next_offset INTEGER, at INTEGER
    );
"""


class LedgerCache(Mapping[str, bytes]):
    """Between refreshes it reads as one moment of the topic. Not for two threads at once."""

    def __init__(self, cluster: Cluster) -> None:
        self.next_offset = 0
        self._cluster = cluster
        self._topic = Names.of(cluster).ledger
        folder = cluster.settings.state_dir
        self._file = folder and folder / f"{self._topic}.v2.sqlite"
        self._origin: str | None = None
        self._database = _connect(":memory:")
        self._on_disk = False

    def __getitem__(self, key: str) -> bytes:
        row = self._database.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
        if row is None:
            raise KeyError(key)
        return bytes(row[0])

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._database.execute("SELECT key FROM entries").fetchall())

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM entries").fetchone()[0])

    def under(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        query = "SELECT key, value FROM entries WHERE key >= ? AND key < ?"
        return iter(self._database.execute(query, [prefix, prefix + "\U0010ffff"]))

    def refresh(self, *, settled: bool = False) -> None:
        """`settled` also waits out the transactions now open, as a takeover must."""
        try:
            self._attach()
            self._catch_up(settled)
        except (sqlite3.Error, OSError) as error:
            log.warning("the ledger's cache is unusable, so it is rebuilt", why=str(error))
            self._start_again()
            self._catch_up(settled)

    def close(self) -> None:
        self._database.close()

    def _attach(self) -> None:
        if self._file is None or (self._on_disk and self._file.exists()):
            return
        self._database.close()
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._database, self._on_disk = _connect(str(self._file)), True
        if self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("the file is damaged")

    def _start_again(self) -> None:
        """In memory from here on. The next process finds no file and makes a new one."""
        self._database.close()
        self._database, self._on_disk = _connect(":memory:"), False
        if self._file is not None:
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    self._file.with_name(self._file.name + suffix).unlink()
        self._file = None

    def _catch_up(self, settled: bool) -> None:
        for _ in range(ATTEMPTS):
            first, end = self._cluster.watermarks(self._topic, committed=not settled)[0]
            if self._copy(first, end, settled):
                return
        raise EnforcerError(f"cannot read {self._topic}: its records keep being deleted meanwhile")

    def _copy(self, first: int, end: int, settled: bool) -> bool:
        """False if a purge overtook it, which moves rows from before `end` to after it."""
        database = self._database
        if self._origin is None or end < self.next_offset:
            self._origin = self._first_record()
        database.rollback()
        try:
            # One transaction, so that no reader sees half of a checkpoint.
            database.execute("BEGIN IMMEDIATE")
            row = database.execute("SELECT origin, next_offset, at FROM copied").fetchone()
            origin, offset, copied_at = row or (None, 0, 0)
            if origin != self._origin or offset < first or now_ms() - copied_at > TRUSTED_MS:
                database.execute("DELETE FROM entries")
                offset = 0
            if max(offset, first) < end:
                self._store(offset, end, settled)
                if self._cluster.watermarks(self._topic)[0][0] > max(offset, first):
                    database.rollback()
                    return False
                offset = end
            copied = [self._origin or "", offset, now_ms()]
            database.execute("REPLACE INTO copied VALUES (0, ?, ?, ?)", copied)
            database.commit()
            self.next_offset = offset
            return True
        except EnforcerError:
            database.rollback()
            raise
        finally:
            # Pins this moment: another process may write the file while we read it.
            if not database.in_transaction:
                database.execute("BEGIN")
                database.execute("SELECT count(*) FROM copied").fetchone()

    def _store(self, start: int, end: int, settled: bool) -> None:
        span = read_topic(
            self._cluster, self._topic, start={0: start}, end={0: end}, settled=settled
        )
        with closing(span):
            messages = (message for message in span if not is_stray(message, KINDS))
            while batch := list(islice(messages, BATCH)):
                latest = {(m.key() or b"").decode(errors="replace"): m.value() for m in batch}
                kept = [(key, value) for key, value in latest.items() if value is not None]
                gone = [(key,) for key, value in latest.items() if value is None]
                self._database.executemany("REPLACE INTO entries VALUES (?, ?)", kept)
                self._database.executemany("DELETE FROM entries WHERE key = ?", gone)

    def _first_record(self) -> str | None:
        """Tells this topic from a namesake. When compaction changes it, we merely copy again."""
        with closing(read_topic(self._cluster, self._topic)) as messages:
            first = next(messages, None)
        if first is None:
            return None
        return f"{place_of(first)[1]}/{first.timestamp()[1]}/{first.key()!r}"


def _connect(name: str) -> sqlite3.Connection:
    database = sqlite3.connect(name, timeout=30, isolation_level=None, check_same_thread=False)
    try:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;" + _LAYOUT)
    except sqlite3.Error:
        database.close()
        raise
    return database
