"""Takes the erased letters and all aborted records off one partition of a dead-letter topic.

`ops/dlq/moved.py` tells why a kill at any point loses no letter and doubles none.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from enforcer.errors import EnforcerError
from enforcer.journal.erasures import Moves, read_moves
from enforcer.journal.names import Names
from enforcer.journal.queues import joined
from enforcer.journal.table import encoded
from enforcer.judge.headers import REPORT
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.limits import stored_bytes
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.record import EARLIEST_TIMESTAMP
from enforcer.kafka.topics import message_limit
from enforcer.kafka.transactions import Output, TransactionalProducer
from enforcer.ops.dlq.moved import Moved, readable_headers
from enforcer.ops.dlq.replay.confirming import abort_orphans
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.sender import MOST_BATCH_BYTES, TRANSACTION_SECONDS, replay_compression
from enforcer.ops.erase.stored import Stored, with_parts

BATCH_RECORDS = 5000
BATCH_BYTES = 8_000_000
MOST_MOVES = 100  # that a partition's entry remembers
_AGE_LIMITS = ("message.timestamp.before.max.ms", "message.timestamp.difference.max.ms")
_NO_LIMIT = str(2**63 - 1)


@dataclass
class Rewritten:
    removed: int = 0  # erased letters
    moved: int = 0  # other letters
    strangers: int = 0  # records that are no letters, which are moved too


class Rewriter:
    """Making one shuts out every other on the topic, even that of another contract."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.outcome = Rewritten()
        self._cluster, self._topic = cluster, topic
        self._replays = Names.of(cluster).replays
        config = cluster.topic_configs([topic]).get(topic, {})
        # With its first time, a copy expires when the original would have.
        self._keeps_times = all(config.get(name, _NO_LIMIT) == _NO_LIMIT for name in _AGE_LIMITS)
        self._producer = TransactionalProducer(
            cluster,
            Names.of(cluster).own("erase", topic),
            timeout_seconds=TRANSACTION_SECONDS,
            aborts=True,
        )
        self._producer.compression = replay_compression(cluster)
        batch_bytes = min(message_limit(config) // 2, MOST_BATCH_BYTES)
        self._producer.connect(batch_bytes, 2 * TRANSACTION_SECONDS)
        places = [(topic, partition) for partition in cluster.partitions(topic)]
        abort_orphans(cluster, self._producer, [*places, (self._replays, 0)])

    def close(self) -> None:
        self._producer.disconnect()

    def rewrite(self, partition: int, marks: Marks) -> None:
        cluster, topic = self._cluster, self._topic
        start, cut = cluster.watermarks(topic, committed=False)[partition]
        # Deleting nothing shows whether we may delete, before any copy is written.
        cluster.delete_records(topic, {partition: start})
        counts = Rewritten()
        skipped: set[int] = set()
        written = self._copy(self._copies(partition, start, cut, marks, counts, skipped))
        # Fencing does not stop an earlier erasure's deletion, which makes its copies the letters.
        if skipped and min(skipped) <= cluster.watermarks(topic)[partition][0]:
            raise EnforcerError("another erasure moved the letters meanwhile")
        self._check_arrived(partition, cut, written)
        self._store_move(partition, start, cut)
        cluster.delete_records(topic, {partition: cut})
        self.outcome.removed += counts.removed
        self.outcome.moved += counts.moved
        self.outcome.strangers += counts.strangers

    def _copies(
        self,
        partition: int,
        start: int,
        cut: int,
        marks: Marks,
        counts: Rewritten,
        skipped: set[int],
    ) -> Iterator[Output]:
        """`skipped` gets the cuts of the void copies."""
        for stored in self._read(partition, start, cut):
            if stored.moved and stored.is_void(start):
                skipped.add(stored.moved.cut)
                continue
            if stored.is_stray_part:
                continue
            if marks.is_erased(*stored.first_place):
                counts.removed += 1
                continue
            if stored.headers is None:
                raise EnforcerError(
                    f"the record at offset {place_of(stored.message)[1]} is no dead letter, and "
                    "its headers can't be copied. Clear the letters before it, and delete it"
                )
            is_letter = any(name == REPORT for name, _ in stored.headers)
            counts.moved += is_letter
            counts.strangers += not is_letter
            for one in (stored, *stored.parts):
                _, offset, at = one.first_place
                headers = [Moved(offset, at, cut).header(), *(one.headers or ())]
                stamp = max(at, EARLIEST_TIMESTAMP) if self._keeps_times else 0
                record = one.message.value(), one.message.key()
                yield self._topic, *record, partition, None, None, stamp, headers

    def _read(self, partition: int, start: int, cut: int) -> Iterator[Stored]:
        cluster, topic = self._cluster, self._topic
        old = read_topic(
            cluster, topic, start={partition: start}, end={partition: cut}, settled=True, dense=True
        )
        for stored in with_parts(old):
            if not stored.lacks_parts or stored.is_void(start):
                yield stored
                continue
            # The relay was among its parts as the cut was chosen. It has committed them since.
            place = place_of(stored.message)
            with closing(
                read_topic(cluster, topic, start=dict([place]), settled=True, dense=True)
            ) as rest:
                again = (one for one in with_parts(rest) if place_of(one.message) == place)
                yield next(again, stored)

    def _copy(self, copies: Iterator[Output]) -> int:
        written = 0
        while True:
            batch, size = [], 0
            for copy in copies:
                batch.append(copy)
                size += stored_bytes(copy[2], copy[1], copy[7])
                if len(batch) >= BATCH_RECORDS or size >= BATCH_BYTES:
                    break
            if not batch:
                return written
            self._producer.write(batch, f"write the other letters of {self._topic} again")
            written += len(batch)

    def _check_arrived(self, partition: int, cut: int, written: int) -> None:
        """A commit proves nothing on brokers that skip markers, so the copies are read back."""
        cluster, topic = self._cluster, self._topic
        abort_orphans(cluster, self._producer, [(topic, partition)])
        messages = read_topic(cluster, topic, start={partition: cut}, settled=True, dense=True)
        marks = (readable_headers(message)[1] for message in messages)
        if (found := sum(mark is not None and mark.cut == cut for mark in marks)) != written:
            raise EnforcerError(f"only {found:,} of {written:,} moved records arrived")

    def _store_move(self, partition: int, start: int, cut: int) -> None:
        """Without this, a monitor would take the deleted offsets for a loss."""
        cluster, topic = self._cluster, self._topic
        runs = joined([*read_moves(cluster, topic).get(partition, ()), (start, cut)])[-MOST_MOVES:]
        topic_id = cluster.topic_ids([topic]).get(topic)
        entry = Moves(topic=topic, topic_id=topic_id, partition=partition, runs=runs)
        self._producer.write(encoded([(self._replays, entry.key, entry)]), "store the move")
        abort_orphans(cluster, self._producer, [(self._replays, 0)])
        if read_moves(cluster, topic).get(partition) != runs:
            raise EnforcerError("the note of the move did not arrive")
