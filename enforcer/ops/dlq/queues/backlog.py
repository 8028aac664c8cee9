"""The letters that have a turn in a queue, indexed on disk by that turn."""

import marshal
import sqlite3
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from enforcer.judge.dead_letter import Report
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.replay.later import Watched

# `copied` is a letter that an earlier replay sent. If its turn is still to come, the copy was lost.
State: TypeAlias = Literal["copied", "cleared", "revived", "pending", "sent"]
_RANKS: dict[State, int] = {"copied": 0, "cleared": 1, "revived": 1, "pending": 2}

_TABLE = """
CREATE TABLE backlog (
    queue, turn, rank, state, chosen, origin, source, watched, objection, letter,
    UNIQUE (queue, turn)
);
CREATE TABLE overflowed (  -- where on ingress the copies from an overflow landed
    partition, offset, queue, turn, PRIMARY KEY (partition, offset)
) WITHOUT ROWID;
"""
# A turn has one letter for each time that it was sent too early, or failed again.
_ADD = """
INSERT INTO backlog VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (queue, turn) DO UPDATE
SET (rank, state, chosen, source, watched, objection, letter) = (
    excluded.rank, excluded.state, excluded.chosen, excluded.source, excluded.watched,
    excluded.objection, excluded.letter
) WHERE excluded.rank >= rank
"""
_COLUMNS = "turn, state, chosen, origin, source, watched, objection, letter"
_PAGE = 200


class Entry(NamedTuple):
    turn: int
    state: State
    chosen: bool
    origin: int
    source: IngressPosition
    watched: Watched | None
    objection: Any  # why it can't be sent, once that is known
    stored: bytes

    @property
    def letter(self) -> DeadLetter:
        *record, report = marshal.loads(self.stored)
        return DeadLetter._make((*record, Report.model_validate_json(report), self.source, None))


class Backlog:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_TABLE)

    def add(
        self,
        letter: DeadLetter,
        state: State,
        origin: int,
        watched: Watched | None,
        *,
        chosen: bool,
        objection: Any = None,
    ) -> None:
        report = letter.report
        parts: tuple[Any, ...] = (tuple(letter.source), watched and tuple(watched), objection)
        stored = (*letter[:6], report.model_dump_json())
        place = (report.queue, report.turn, _RANKS[state], state, chosen, origin)
        self._database.execute(_ADD, (*place, *map(marshal.dumps, (*parts, stored))))

    def entries(self, queue: str, first: int) -> Iterator[Entry]:
        """In the order of their turns. The caller may change them meanwhile."""
        query = (
            f"SELECT {_COLUMNS} FROM backlog WHERE queue = ? AND turn >= ? ORDER BY turn LIMIT ?"
        )
        while rows := self._database.execute(query, (queue, first, _PAGE)).fetchall():
            for turn, state, chosen, origin, source, watched, objection, stored in rows:
                place, facts = IngressPosition(*marshal.loads(source)), marshal.loads(watched)
                watching, why = facts and Watched(*facts), marshal.loads(objection)
                yield Entry(turn, state, bool(chosen), origin, place, watching, why, stored)
            first = rows[-1][0] + 1

    def object_to(self, queue: str, turn: int, objection: Any) -> None:
        query = "UPDATE backlog SET objection = ? WHERE (queue, turn) = (?, ?)"
        self._database.execute(query, (marshal.dumps(objection), queue, turn))

    def note_sent(self, turns: list[tuple[str, int]]) -> None:
        query = "UPDATE backlog SET state = 'sent', rank = 0 WHERE (queue, turn) = (?, ?)"
        self._database.executemany(query, turns)

    def note_overflowed(self, partition: int, offset: int, queue: str, turn: int) -> None:
        row = (partition, offset, queue, turn)
        self._database.execute("INSERT INTO overflowed VALUES (?, ?, ?, ?)", row)

    def leaves_overflow(self, letter: DeadLetter) -> bool:
        """Whether a new letter is such a copy's. Its old turn then no longer counts as sent."""
        query = """
            UPDATE backlog SET state = 'copied' WHERE (queue, turn) IN (
                SELECT queue, turn FROM overflowed WHERE (partition, offset) = (?, ?)
            )
        """
        return self._database.execute(query, letter.source[:2]).rowcount > 0

    def count_sent(self) -> int:
        """Those that have not come back as dead letters."""
        query = "SELECT count(*) FROM backlog WHERE state = 'sent'"
        return int(self._database.execute(query).fetchone()[0])
