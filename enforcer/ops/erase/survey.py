"""Reads topics, aborted records included, and notes on disk where the person is."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from enforcer.errors import EnforcerError
from enforcer.judge.dead_letter import NotADeadLetter, parse_dead_letter
from enforcer.judge.letter_parts import joined
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.orphans import ABORT_KEY
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.dlq.where import Undecided
from enforcer.ops.erase.person import Person
from enforcer.ops.erase.stored import Stored, with_parts
from enforcer.ops.erase.topics import Reading, Searched

# `theirs` is a record of the person. A `mention` is another record that holds one of their texts.
Kind: TypeAlias = Literal["theirs", "mention", "unchecked"]
Record: TypeAlias = tuple[bytes | None, bytes | None, Headers, int]

_TABLES = """
CREATE TABLE found (
    topic, partition, offset, kind, why, contract, key, is_tombstone,
    newest,  -- the greatest timestamp up to it, by which its segment expires
    committed DEFAULT 0,
    PRIMARY KEY (topic, partition, offset)
) WITHOUT ROWID;
CREATE TABLE latest (  -- the last committed record of each key that has a record in `found`
    topic, partition, key, offset, is_tombstone, PRIMARY KEY (topic, partition, key)
) WITHOUT ROWID;
CREATE TABLE clear (  -- what unmasked records say of their masked copies; NULL if they disagree
    contract, partition, at, key, theirs, PRIMARY KEY (contract, partition, at, key)
) WITHOUT ROWID;
"""
_NOTE_CLEAR = """
INSERT INTO clear VALUES (?,?,?,?,?)
ON CONFLICT DO UPDATE SET theirs = iif(theirs = excluded.theirs, theirs, NULL)
"""
_ASK_CLEAR = "SELECT theirs FROM clear WHERE (contract, partition, at, key) = (?,?,?,?)"
_NOTE_LATEST = """
UPDATE latest SET (offset, is_tombstone) = (?, ?) WHERE (topic, partition, key) = (?, ?, ?)
"""


class Verdict(NamedTuple):
    kind: Kind
    contract: str = ""
    why: str = ""


class Survey:
    def __init__(
        self,
        database: sqlite3.Connection,
        cluster: Cluster,
        person: Person,
        topics: list[Searched],
        progress: Callable[[int], None],
    ) -> None:
        self.topics = topics
        self.unread: dict[str, str] = {}  # by topic, why not
        self._database, self._cluster, self._person = database, cluster, person
        self._progress, self._records = progress, 0
        self._read_to: dict[str, dict[int, int]] = {}
        self._newest: dict[tuple[str, int], int] = {}
        self._texts_at: dict[str, int] = {}  # how many texts were known as each topic was begun
        self._blind = {r.contract.name for topic in topics for r in topic.readings if r.is_blind}
        database.executescript(_TABLES)

    def ask(self, query: str, *values: object) -> Iterator[Any]:
        return self._database.execute(query, values)

    def update(self, topics: Iterable[Searched]) -> None:
        """Goes on where it last stopped, unless it has since learned another text to look for."""
        for topic in topics:
            if self._texts_at.get(topic.name) != len(self._person.texts):
                self._texts_at[topic.name], self._read_to[topic.name] = len(self._person.texts), {}
            try:
                self._update(topic)
                self.unread.pop(topic.name, None)
            except EnforcerError as error:
                self.unread[topic.name] = str(error)
                # Half a reading can't tell a key's last record, so nothing may act on it.
                del self._texts_at[topic.name]
                self._database.execute("DELETE FROM found WHERE topic = ?", (topic.name,))

    def _update(self, topic: Searched) -> None:
        cluster, name, execute = self._cluster, topic.name, self._database.execute
        bounds = cluster.watermarks(name, committed=False)
        start = {p: max(first, self._read_to[name].get(p, 0)) for p, (first, _) in bounds.items()}
        ends = {p: end for p, (_, end) in bounds.items()}
        for p, (first, _) in bounds.items():
            gone = "topic = ? AND partition = ? AND (offset < ? OR offset >= ?)"
            execute(f"DELETE FROM found WHERE {gone}", (name, p, first, start[p]))
        has_letters = topic.role == "dead_letter"
        messages = read_topic(
            cluster, name, start=start, end=ends, uncommitted=True, dense=has_letters
        )
        for stored in with_parts(messages) if has_letters else map(Stored.of, messages):
            self._records += 1
            self._progress(self._records)
            self._note(topic, stored)
        self._settle(topic, start, ends)
        self._read_to[name] = ends

    def _note(self, topic: Searched, stored: Stored) -> None:
        message = stored.message
        (partition, offset), at = place_of(message), message.timestamp()[1]
        key, value = message.key(), message.value()
        newest = max(at, self._newest.get((topic.name, partition), 0))
        self._newest[topic.name, partition] = newest
        record = (key, value, stored.headers or [], at)
        if key == ABORT_KEY and value is None:
            return
        if topic.role == "dead_letter":
            verdict = self._of_letter(topic, stored, record)
        elif topic.role == "internal" and self._person.is_in_evidence(value or b""):
            verdict = Verdict("mention")
        else:
            verdict = self._of_record(next(iter(topic.readings), None), partition, record)
        if stored.headers is None:
            verdict = verdict or Verdict("unchecked", why="the headers can't be read")
        if verdict:
            facts = verdict.kind, verdict.why, verdict.contract, key, value is None, newest
            query = "INSERT OR REPLACE INTO found VALUES (?,?,?,?,?,?,?,?,?,0)"
            self._database.execute(query, (topic.name, partition, offset, *facts))

    def _of_letter(self, topic: Searched, stored: Stored, raw: Record) -> Verdict | None:
        parts = [part.message.value() or b"" for part in stored.parts]
        # The report may quote the person too, so texts are looked for in all that is stored.
        everything = (raw[0], b"".join([raw[1] or b"", b"\0", *parts]), raw[2])
        try:
            report, headers = parse_dead_letter(raw[2])
        except NotADeadLetter:
            if stored.is_stray_part:
                return Verdict("mention") if self._person.texts.are_in(*everything) else None
            return self._undecided("", "it is no dead letter", *everything)
        reading = next((one for one in topic.readings if one.wrote(report)), None)
        if reading is None:
            return self._undecided(report.contract, "its contract is not in force", *everything)
        whole = joined(parts) if parts and not stored.lacks_parts else None
        record = (*(whole or (raw[0], raw[1], headers)), report.source.timestamp)
        verdict = self._of_record(reading, report.source.partition, record)
        name, kind = reading.contract.name, verdict and verdict.kind
        if kind == "theirs":
            return verdict
        lacking = {"key"} if self._person.where is None else {"key", "value"}
        if whole is None and lacking.intersection(report.truncated):
            verdict = Verdict("unchecked", name, "the letter is not the whole record")
        # Bytes that don't parse are the commonest dead letter, and the filter's text decides them.
        if verdict and verdict.why and self._person.named.are_in(*record[:3]):
            return Verdict("theirs", name)
        return Verdict("mention", name) if self._person.texts.are_in(*everything) else verdict

    def _of_record(self, reading: Reading | None, partition: int, record: Record) -> Verdict | None:
        name = reading.contract.name if reading else ""
        try:
            if reading and self._is_theirs(reading, partition, record):
                return Verdict("theirs", name)
        except Undecided as why:
            return self._undecided(name, str(why), *record[:3])
        return Verdict("mention", name) if self._person.texts.are_in(*record[:3]) else None

    def _is_theirs(self, reading: Reading, partition: int, record: Record) -> bool:
        if reading.test is None:
            return False
        # A published record keeps the partition, the time and the key that it had on ingress.
        identity = (reading.contract.name, partition, record[3], record[0] or b"")
        try:
            theirs = reading.test(*record)
        except Undecided:
            known = reading.is_blind and self._database.execute(_ASK_CLEAR, identity).fetchone()
            if not known or known[0] is None:
                raise
            theirs = bool(known[0])
        if not reading.is_blind and identity[0] in self._blind and record[1] is not None:
            self._database.execute(_NOTE_CLEAR, (*identity, theirs))
        if theirs and reading.learner:
            reading.learner.learn(*record)
        return theirs

    def _undecided(
        self, contract: str, why: str, key: bytes | None, value: bytes | None, headers: Headers
    ) -> Verdict:
        is_mentioned = self._person.texts.are_in(key, value, headers)
        return Verdict("mention" if is_mentioned else "unchecked", contract, why)

    def _settle(self, topic: Searched, start: dict[int, int], ends: dict[int, int]) -> None:
        """Reads again as a consumer does, to tell what is committed, and each key's last."""
        name, execute = topic.name, self._database.execute
        query = "SELECT partition, min(offset) FROM found WHERE topic = ? GROUP BY partition"
        firsts = {p: max(first, start[p]) for p, first in execute(query, (name,))}
        follows_keys = topic.role != "dead_letter"
        confirm = "UPDATE found SET committed = 1 WHERE (topic, partition, offset) = (?, ?, ?)"
        messages = read_topic(
            self._cluster, name, start=firsts, end=ends, settled=True, dense=not follows_keys
        )
        for message in messages:
            (partition, offset), key = place_of(message), message.key()
            is_found = execute(confirm, (name, partition, offset)).rowcount
            if follows_keys and key is not None:
                place = (name, partition, key)
                if is_found:
                    execute("INSERT OR IGNORE INTO latest VALUES (?, ?, ?, 0, 0)", place)
                execute(_NOTE_LATEST, (offset, message.value() is None, *place))
