"""One key's dead letters, in the order in which its producer wrote their records.

The topic has another order. A record gets a further letter when its replayed copy fails or comes
too early, and a key that has moved has letters on several partitions. Here each record stands
where its first letter does, and its later letters follow at once.
"""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator

from enforcer.ops.dlq.letters import DeadLetter

_TABLE = "CREATE TABLE story (at, partition, origin, queue, turn, letter)"
# A turn ties a record's letters together across partitions, and an origin does across queues.
_IN_ORDER = """
WITH numbered AS (
    SELECT rowid AS id, partition, origin, queue, turn, row_number() OVER (ORDER BY at, rowid) AS n
    FROM story
), by_turn AS (
    SELECT *, iif(queue IS NULL, n, min(n) OVER (PARTITION BY queue, turn)) AS first FROM numbered
), by_origin AS (
    SELECT id, n, min(first) OVER (PARTITION BY partition, origin) AS first FROM by_turn
)
SELECT letter FROM by_origin JOIN story ON story.rowid = id ORDER BY first, n
"""


def in_order(
    database: sqlite3.Connection, letters: Iterable[DeadLetter], origin: Callable[[DeadLetter], int]
) -> Iterator[DeadLetter]:
    """`letters` come in the order of each partition of their topic. They are sorted on disk."""
    database.execute(_TABLE)
    clocks: dict[tuple[int, bool], int] = {}
    for letter in letters:
        # After a rebalance the next relay's clock may be behind, so offsets overrule it.
        # Letters that were written while `erase` moved the others lie among them, but are later.
        run = letter.partition, letter.moved_to is None
        at = clocks[run] = max(letter.at, clocks.get(run, 0))
        place = (letter.source.partition, origin(letter), letter.report.queue, letter.report.turn)
        database.execute(
            "INSERT INTO story VALUES (?,?,?,?,?,?)", (at, *place, pickle.dumps(letter))
        )
    for (stored,) in database.execute(_IN_ORDER):
        yield pickle.loads(stored)
