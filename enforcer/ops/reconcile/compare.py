"""Compares two topics by key over a period, with the tallies on disk.

A record counts if its timestamp is in the period. Its twin may lie up to `grace` outside it,
since a producer that writes both topics does not stamp the two in the same millisecond.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from enforcer.contract.contract import Contract
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import BATCH
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.reconcile.fields import DIGEST_BYTES, Digester
from enforcer.ops.scratch import scratch_database
from enforcer.rules.values import counted
from enforcer.wire.base import Frame, Wire

KINDS = ("only_old", "only_new", "count", "value")
KEY_CHARACTERS = 100

_TABLE = """
CREATE TABLE {side} (
    key PRIMARY KEY, inside, around, partition, offset, timestamp, digests
) WITHOUT ROWID
"""
# A partition is read in order, so its last record wins; across partitions, the newest does.
_LAST = "excluded.partition = partition OR excluded.timestamp >= timestamp"
_COUNT = f"""
INSERT INTO {{side}} VALUES (?, ?, 1, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    inside = inside + excluded.inside,
    around = around + 1,
    (partition, offset, timestamp, digests) = (
        SELECT
            iif({_LAST}, excluded.partition, partition),
            iif({_LAST}, excluded.offset, offset),
            iif({_LAST}, excluded.timestamp, timestamp),
            iif({_LAST}, excluded.digests, digests)
    )
"""
_PAIRS = """
SELECT old.*, new.* FROM old LEFT JOIN new USING (key)
UNION ALL
SELECT old.*, new.* FROM new LEFT JOIN old USING (key) WHERE old.key IS NULL
"""


@dataclass(frozen=True)
class Side:
    topic: str
    contract: Contract | None = None
    digester: Digester | None = None


@dataclass(frozen=True)
class Period:
    since: int
    until: int  # exclusive
    grace_ms: int


@dataclass(frozen=True)
class KeyCount:
    """One key on one topic. The place is that of its last record."""

    inside: int
    around: int  # with those in the grace
    partition: int
    offset: int
    timestamp: int
    digests: bytes


@dataclass(frozen=True)
class Difference:
    kind: str
    key: str
    old: KeyCount | None
    new: KeyCount | None
    fields: list[str]


@dataclass
class Totals:
    topic: str
    records: int = 0
    keyless: int = 0
    keyless_around: int = 0


@dataclass
class Reconciled:
    old: Totals
    new: Totals
    matching: int = 0  # keys
    differing: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    examples: list[Difference] = field(default_factory=list)

    @property
    def keyless_differ(self) -> bool:
        old, new = self.old, self.new
        return old.keyless > new.keyless_around or new.keyless > old.keyless_around

    @property
    def agree(self) -> bool:
        """Two empty periods prove nothing, so they don't."""
        return bool(self.matching) and not any(self.differing.values()) and not self.keyless_differ


def reconcile(
    cluster: Cluster,
    old: Side,
    new: Side,
    period: Period,
    *,
    fields: Sequence[str] = (),
    examples: int = 10,
    progress: Callable[[int], None] = lambda _done: None,
) -> Reconciled:
    """`fields` names what the sides' digesters read, in their order."""
    # A topic without a contract may hold anything.
    discreet = any(side.contract is None or side.contract.has_pii for side in (old, new))
    with scratch_database() as database:
        first = _count(cluster, database, "old", old, period, progress)
        second = _count(
            cluster, database, "new", new, period, lambda n: progress(first.records + n)
        )
        result = Reconciled(first, second)
        for key, in_old, in_new in _pairs(database):
            kind, changed = _compare(in_old, in_new, period, fields)
            if kind is None:
                result.matching += 1
                continue
            result.differing[kind] += 1
            if result.differing[kind] <= examples:
                shown = f"({counted(len(key), 'byte')})" if discreet else _text(key)
                result.examples.append(Difference(kind, shown, in_old, in_new, changed))
    result.examples.sort(key=lambda difference: KINDS.index(difference.kind))
    return result


def _count(
    cluster: Cluster,
    database: sqlite3.Connection,
    table: str,
    side: Side,
    period: Period,
    progress: Callable[[int], None],
) -> Totals:
    totals = Totals(side.topic)
    key_schema = side.contract and side.contract.key_schema
    wire = key_schema.format.wire if key_schema and key_schema.format.wire.uses_registry else None
    earliest, latest = period.since - period.grace_ms, period.until + period.grace_ms

    def rows() -> Iterator[tuple[object, ...]]:
        # To the very end: a replayed record lands late and keeps its old timestamp.
        start = cluster.offsets_at(side.topic, earliest)
        for message in read_topic(cluster, side.topic, start=start, settled=True):
            timestamp, key = message.timestamp()[1], message.key()
            if not earliest <= timestamp < latest:
                continue
            inside = period.since <= timestamp < period.until
            totals.records += inside
            if key is None:
                totals.keyless += inside
                totals.keyless_around += 1
                continue
            digests = side.digester.digests(message) if side.digester else b""
            yield _bare(key, wire) if wire else key, inside, *place_of(message), timestamp, digests

    database.execute(_TABLE.format(side=table))
    pending = rows()
    while batch := list(islice(pending, BATCH)):
        database.executemany(_COUNT.format(side=table), batch)
        progress(totals.records)
    return totals


def _bare(key: bytes, wire: Wire) -> bytes:
    """One key has a different schema id under each topic's subject."""
    frame = wire.unframe(key, None, "key")
    return (frame.body(key) if isinstance(frame, Frame) else None) or key


def _pairs(
    database: sqlite3.Connection,
) -> Iterator[tuple[bytes, KeyCount | None, KeyCount | None]]:
    for row in database.execute(_PAIRS):
        halves = row[: len(row) // 2], row[len(row) // 2 :]
        old, new = (None if half[0] is None else KeyCount(*half[1:]) for half in halves)
        if any(tally and tally.inside for tally in (old, new)):
            yield halves[0][0] if old else halves[1][0], old, new


def _compare(
    old: KeyCount | None, new: KeyCount | None, period: Period, fields: Sequence[str]
) -> tuple[str | None, list[str]]:
    if old is None or new is None:
        return "only_old" if old else "only_new", []
    if old.inside > new.around or new.inside > old.around:
        return "count", []
    if old.around != new.around and max(old.timestamp, new.timestamp) >= period.until:
        return None, []  # one last record is newer than the period, and its twin out of sight
    changed = [
        name
        for start, name in zip(range(0, 2**31, DIGEST_BYTES), fields, strict=False)
        if old.digests[start : start + DIGEST_BYTES] != new.digests[start : start + DIGEST_BYTES]
    ]
    return "value" if changed else None, changed


def _text(key: bytes) -> str:
    try:
        text = key.decode()
    except UnicodeDecodeError:
        text = "0x" + key.hex()
    return text if len(text) <= KEY_CHARACTERS else text[:KEY_CHARACTERS] + "…"
