"""An ingress topic's replay marks and dismissals, indexed on disk.

A topic that is deleted and created again reuses its offsets, so a mark applies only to letters
from the topic with its id. Where either has no id, the place and timestamp must do.
"""

import sqlite3
from collections.abc import Iterator
from typing import Any

from enforcer.contract.model import Topics
from enforcer.journal.replays import Attempt, Copy, Dismissal, Reason, ReplayMark, read_marks
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition

# Records of earlier topics get negative origins, which put them before all of today's topic.
FIRST_ORIGIN = -(2**62)
_ORIGINS_PER_TOPIC = 2**48

_TABLE = """
CREATE TABLE copies (
    partition, offset, timestamp, new_offset, new_timestamp, origin, source_id, ingress_id,
    on_ingress,  -- the copy is not known to be on an earlier topic
    successor,  -- the topic that took the copy, or '' for ingress
    PRIMARY KEY (partition, offset, timestamp, source_id)
) WITHOUT ROWID;
CREATE INDEX copies_by_new_place ON copies (partition, new_offset, new_timestamp);
CREATE TABLE moved (  -- the copies that went to another partition of ingress
    partition, offset, source_partition, origin, timestamp, PRIMARY KEY (partition, offset)
) WITHOUT ROWID;
CREATE TABLE mended (partition, origin, path, PRIMARY KEY (partition, origin, path)) WITHOUT ROWID;
CREATE TABLE mends (  -- what was set in the copy of each letter
    partition, offset, timestamp, path, PRIMARY KEY (partition, offset, timestamp, path)
) WITHOUT ROWID;
CREATE TABLE dismissed (
    partition, offset, at, reason, PRIMARY KEY (partition, offset, at)
) WITHOUT ROWID;
CREATE TABLE erased (partition, offset, at, PRIMARY KEY (partition, offset, at)) WITHOUT ROWID;
CREATE TABLE erased_sources (partition, offset, timestamp);
"""
_COPY = """
SELECT new_offset, nullif(successor, '') FROM copies
WHERE (partition, offset, timestamp) = (?1, ?2, ?3) AND (?4 = '' OR source_id IN ('', ?4))
"""
_ORIGIN = """
SELECT origin FROM copies
WHERE (partition, new_offset, new_timestamp) = (?1, ?2, ?3) AND (?4 = '' OR ingress_id IN ('', ?4))
    AND successor = ''
"""


def original_offset(origin: int) -> int:
    return origin % _ORIGINS_PER_TOPIC if origin < 0 else origin


class Marks:
    def __init__(
        self, database: sqlite3.Connection, cluster: Cluster, topics: Topics, *, settled: bool
    ) -> None:
        ingress = topics.ingress
        self.ingress_id = cluster.topic_ids([ingress]).get(ingress)
        self._database = database
        self._ingress = ingress
        self._any = self._any_erased = False
        self._earlier_topics: dict[int, list[str | None]] = {}  # by partition, oldest first
        self._reasons: dict[str, Reason] = {}  # by the dismissal's id
        database.executescript(_TABLE)
        for entry in read_marks(cluster, ingress, topics.dead_letter, settled=settled):
            if isinstance(entry, Dismissal):
                self.add_dismissal(entry)
            elif isinstance(entry, Attempt):
                # Its letters stay pending, but its copies must not pass for later records.
                copies = [c._replace(offset=-2 - c.new_offset) for c in entry.mark.copies]
                self._add(entry.mark.model_copy(update={"copies": copies, "mended": None}))
            else:
                self._add(entry)

    def add_dismissal(self, entry: Dismissal) -> None:
        insert = self._database.executemany
        self._reasons[entry.id] = entry.reason
        rows = [(*letter, entry.id) for letter in entry.letters]
        insert("INSERT OR IGNORE INTO dismissed VALUES (?,?,?,?)", rows)
        if erased := entry.erased:
            self._any_erased = True
            insert("INSERT OR IGNORE INTO erased VALUES (?,?,?)", entry.letters)
            if erased.ingress == self._ingress and not self.is_earlier(erased.ingress_id):
                insert("INSERT INTO erased_sources VALUES (?,?,?)", erased.unpublished)

    def _add(self, mark: ReplayMark) -> None:
        on_ingress = mark.to is None and not self.is_earlier(mark.ingress_id)
        placed = list(zip(mark.copies, mark.landed, strict=True))
        homes = {copy.origin: partition for copy, partition in placed}
        # Tombstones are copies of no letter, so they get offsets that no letter has.
        placed += [
            (Copy(-2 - offset, at, offset, at, origin), homes[origin])
            for offset, at, origin in mark.tombstones or ()
        ]
        rows, origins, moved, unmended = [], [], [], set(mark.unmended or ())
        for copy, partition in placed:
            # A copy on another partition has no place in the order of this one.
            stayed = partition == mark.partition
            to = mark.to or ("" if stayed else f"{self._ingress} [{partition}]")
            facts = mark.source_id or "", mark.ingress_id or "", on_ingress and stayed, to
            rows.append((mark.partition, *copy, *facts))
            if copy.origin not in unmended:
                origins.append((partition, copy.origin if stayed else copy.new_offset))
            if on_ingress and not stayed:
                source = (mark.partition, copy.origin, copy.timestamp)
                moved.append((partition, copy.new_offset, *source))
        self._database.executemany("INSERT OR IGNORE INTO moved VALUES (?,?,?,?,?)", moved)
        self._database.executemany(
            "INSERT OR IGNORE INTO copies VALUES (?,?,?,?,?,?,?,?,?,?)", rows
        )
        for path in (on_ingress and mark.mended) or ():
            mended = [(*origin, path) for origin in origins]
            self._database.executemany("INSERT OR IGNORE INTO mended VALUES (?,?,?)", mended)
        for path in mark.mended or ():
            mends = [
                (mark.partition, *c[:2], path) for c in mark.copies if c.origin not in unmended
            ]
            self._database.executemany("INSERT OR IGNORE INTO mends VALUES (?,?,?,?)", mends)
        self._any = True

    def count(self) -> int:
        """How often a letter was replayed or dismissed, whether or not it is still there."""
        query = """
            SELECT (SELECT count(*) FROM copies WHERE offset >= 0)
                + (SELECT count(*) FROM dismissed)
        """
        return int(self._database.execute(query).fetchone()[0])

    def is_earlier(self, topic_id: str | None) -> bool:
        """Whether this id is known to be of a deleted topic that had ingress's name."""
        return None not in (topic_id, self.ingress_id) and topic_id != self.ingress_id

    def copy_of(self, letter: DeadLetter) -> tuple[int, str | None] | None:
        """The offset of the copy that a replay made of its record, and the successor's topic."""
        return self._ask(_COPY, letter) if letter.source_topic == self._ingress else None

    def went_to_successor(self, letter: DeadLetter) -> bool:
        _, to = self.copy_of(letter) or (None, None)
        return to is not None and not to.startswith(f"{self._ingress} [")

    def is_unpublished(self, letter: DeadLetter) -> bool:
        """Whether its record is on today's ingress, and was not published from there.

        The relay may publish a held record itself, and the record then stands for its own copy.
        """
        if self.is_earlier(letter.source_topic_id):
            return False
        return not letter.is_held or self.copy_of(letter) != (letter.source.offset, None)

    def dismissal(self, letter: DeadLetter) -> Reason | None:
        if not self._reasons:
            return None
        query = "SELECT reason FROM dismissed WHERE (partition, offset, at) = (?, ?, ?)"
        row = self._database.execute(query, (letter.partition, letter.offset, letter.at)).fetchone()
        return self._reasons[row[0]] if row else None

    def is_erased(self, partition: int, offset: int, at: int) -> bool:
        """Takes a letter's first place. It may be any contract's on the same topic."""
        if not self._any_erased:
            return False
        query = "SELECT 1 FROM erased WHERE (partition, offset, at) = (?, ?, ?)"
        return self._database.execute(query, (partition, offset, at)).fetchone() is not None

    def erased_sources(self) -> Iterator[IngressPosition]:
        """The unpublished records on today's ingress whose letters were erased."""
        return map(IngressPosition._make, self._database.execute("SELECT * FROM erased_sources"))

    def mended_paths(self, partition: int, origin: int) -> set[str]:
        """What earlier replays set in that record, whose copy then failed again."""
        query = "SELECT path FROM mended WHERE (partition, origin) = (?, ?)"
        return {path for (path,) in self._database.execute(query, (partition, origin))}

    def mends_of(self, letter: DeadLetter) -> list[str]:
        """The paths that were set in the copy of this one letter."""
        query = "SELECT path FROM mends WHERE (partition, offset, timestamp) = (?, ?, ?)"
        return [path for (path,) in self._database.execute(query, letter.source)]

    def origin(self, letter: DeadLetter) -> int:
        """Its record's place in the producer's order, however often it was replayed.

        Ask in the order of the dead-letter topic, which tells the order of earlier topics.
        """
        row = self._ask(_ORIGIN, letter)
        origin: int = row[0] if row else letter.source.offset
        if origin < 0 or not self.is_earlier(topic_id := letter.source_topic_id):
            return origin
        earlier = self._earlier_topics.setdefault(letter.source.partition, [])
        if topic_id not in earlier:
            earlier.append(topic_id)
        return FIRST_ORIGIN + earlier.index(topic_id) * _ORIGINS_PER_TOPIC + origin

    def _ask(self, query: str, letter: DeadLetter) -> Any:
        place = (*letter.source, letter.source_topic_id or "")
        return self._database.execute(query, place).fetchone() if self._any else None
