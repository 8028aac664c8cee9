"""The replay's transaction: the copies, an attempt that lists them, and the audit record.

Every replay of an ingress topic has the same transactional id. Taking it ends the transaction of
whoever had it, dead or alive, and shuts them out. The sender then confirms the attempts that they
left. Marks read after that are therefore complete, and stay so while our own commits succeed.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import KafkaError, Message

from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.entry import Entry
from enforcer.journal.names import Names
from enforcer.journal.replays import Attempt, Copy, ReplayMark, read_attempts
from enforcer.journal.table import Row, encoded
from enforcer.judge.headers import REPLAY
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.compression import DENSEST, Compression
from enforcer.kafka.orphans import Place
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.record import EARLIEST_TIMESTAMP
from enforcer.kafka.transactions import Output, TransactionalProducer, TransactionFailed
from enforcer.ops.dlq.cleared import Share, cleared_details
from enforcer.ops.dlq.replay.confirming import abort_orphans, confirm, places_of
from enforcer.ops.dlq.replay.marks import original_offset
from enforcer.ops.dlq.replay.queue import Queued
from enforcer.rules.values import counted

# A killed replay's open transaction holds the relay up on that partition for this long.
TRANSACTION_SECONDS = 15
MOST_BATCH_BYTES = 500_000
MOST_ATTEMPTS = 20  # that wait to be confirmed together


class Sent(NamedTuple):
    copies: list[Copy]
    partitions: list[int]  # of each copy; a delete's tombstone has its key, and so its partition
    tombstones: list[tuple[int, int, int]]  # each one's offset, timestamp and origin
    offsets: dict[int, set[int]]  # of both, by partition


def replay_headers(headers: Headers, origin: int) -> Headers:
    return [*headers, (REPLAY, str(origin).encode())]


def replay_compression(cluster: Cluster) -> Compression:
    """Ingress may have taken a record only because its producer compressed it well."""
    return Compression.configured(cluster.settings.kafka, DENSEST)


class ReplaySender:
    def __init__(
        self,
        cluster: Cluster,
        ingress: str,
        record_limit_bytes: int,
        to: str | None = None,
        route: Callable[[bytes | None, int], int] = lambda _key, source: source,
    ) -> None:
        """`to` is the successor's ingress, for records that go there instead.

        `route` gives a record's partition, from its key and the partition that it came from.
        """
        self._route = route
        self._cluster = cluster
        self._ingress = to or ingress
        self._names = Names.of(cluster)
        for topic in (self._names.replays, self._names.audit):
            cluster.partitions(topic)  # says what to do when it is missing
        self._producer = TransactionalProducer(
            cluster,
            self._names.own("replay", ingress),
            timeout_seconds=TRANSACTION_SECONDS,
            aborts=True,
        )
        self._producer.compression = replay_compression(cluster)
        batch_bytes = min(record_limit_bytes // 2, MOST_BATCH_BYTES)
        self._producer.connect(batch_bytes, 2 * TRANSACTION_SECONDS)
        self._attempts: list[Attempt] = []
        self._written: set[Place] = set()  # since the last confirmation
        self._cleared: Counter[Share] = Counter()  # by committed copies
        tables = {self._names.replays} | ({self._names.waiting} & cluster.partition_counts().keys())
        abort_orphans(cluster, self._producer, [(topic, 0) for topic in tables])
        left = read_attempts(cluster, ingress)
        # Copies that were to be aborted have no attempt, and our commit would publish them.
        places = {(self._ingress, number) for number in cluster.partitions(self._ingress)}
        self._aborted = abort_orphans(cluster, self._producer, places | places_of(cluster, left))
        confirm(cluster, self._producer, left)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """End it with `commit` or `abort`. After a failure this sender is of no more use."""
        try:
            self._producer.begin()
            yield
        except TransactionFailed as failure:
            raise self._explained(failure) from None
        except BaseException:
            self._producer.disconnect()
            raise

    def send(self, records: Sequence[Queued]) -> Sent:
        """Returns once the broker has them all, with where it put each and each added tombstone."""
        sent: list[tuple[Queued, bool]] = []
        for record in records:
            sent.append((record, False))
            if record.tombstone:
                sent.append((record._replace(value=None), True))
        deliveries: list[Message] = []
        partitions = [
            self._route(None if one.keeps_partition else one.key, one.source.partition)
            for one, _ in sent
        ]
        outputs = [self._output(one, to) for (one, _), to in zip(sent, partitions, strict=True)]
        for partition in set(partitions):
            self._await_abort(partition)
            self._written.add((self._ingress, partition))
        self._producer.send_watched(outputs, deliveries.append)
        # One partition's offsets rise in the order of sending.
        places = sorted((*place_of(m), m.timestamp()[1]) for m in deliveries)
        order = sorted(range(len(sent)), key=partitions.__getitem__)
        landed = [place for _, place in sorted(zip(order, places, strict=True))]
        result = Sent([], [], [], {})
        for (record, added), (partition, offset, at) in zip(sent, landed, strict=True):
            result.offsets.setdefault(partition, set()).add(offset)
            if added:
                result.tombstones.append((offset, at, record.origin))
            else:
                result.copies.append(Copy(*record.source[1:], offset, at, record.origin))
                result.partitions.append(partition)
        return result

    def commit(self, mark: ReplayMark, records: Sequence[Queued], audit: AuditRecord) -> None:
        """The letters of these records are marked as replayed only by `confirm`.

        The audit record counts them at once, since the copies can end their breach, whose notice
        would call them undelivered. `confirm` takes off any that did not arrive.
        """
        self._cleared.update(share for one in records for share in one.shares)
        placed = zip(mark.landed, records, strict=True)
        clears = Counter((partition, *share) for partition, one in placed for share in one.shares)
        audit = audit.model_copy(update={"details": audit.details | cleared_details(self._cleared)})
        attempt = Attempt(mark=mark, audit=audit, clears=[(*at, n) for at, n in clears.items()])
        self.commit_entry(attempt.key, attempt, audit)
        self._attempts.append(attempt)
        if len(self._attempts) >= MOST_ATTEMPTS:
            self.confirm()

    def commit_entry(self, key: str, entry: Entry, audit: AuditRecord) -> None:
        rows = [(self._names.replays, key, entry), audit.row(self._names)]
        self._producer.commit([], None, encoded(rows))

    def write(self, rows: Sequence[Row]) -> None:
        """Relays can't recover past an open transaction on these topics, so none may be left."""
        with self.transaction():
            self._producer.commit([], None, encoded(rows))
        abort_orphans(self._cluster, self._producer, {(topic, 0) for topic, _, _ in rows})

    def send_tombstones(self, tombstones: Sequence[tuple[bytes, int, Headers]]) -> None:
        """Each is a key, a partition of ingress and headers. Only reading tells if they arrived."""
        places = {(self._ingress, partition) for _, partition, _ in tombstones}
        outputs = [(self._ingress, None, *one[:2], None, None, 0, one[2]) for one in tombstones]
        with self.transaction():
            for _, partition in places:
                self._await_abort(partition)
            self._producer.commit([], None, outputs)
        self._aborted |= abort_orphans(self._cluster, self._producer, places)

    def abort(self) -> None:
        self._producer.abort()
        # It may have taken committed copies along, or have left its own for the next commit.
        self.confirm()

    def confirm(self) -> None:
        """Marks what has been sent. Raises if any of it did not arrive."""
        if not self._written:
            return
        attempts, places = self._attempts, self._written | {(self._names.replays, 0)}
        self._attempts, self._written = [], set()
        self._aborted |= abort_orphans(self._cluster, self._producer, places)
        if missing := confirm(self._cluster, self._producer, attempts):
            raise EnforcerError(
                f"Kafka confirmed a commit to {self._ingress} but did not complete it, "
                f"which leaves {counted(missing, 'dead letter')} pending"
            )

    def _await_abort(self, partition: int) -> None:
        """The abort's marker can be skipped too, so readers must get past it before we commit."""
        if (place := (self._ingress, partition)) in self._aborted:
            self._aborted.remove(place)
            end = self._cluster.watermarks(self._ingress, committed=False)[partition][1]
            list(read_topic(self._cluster, self._ingress, start={partition: end - 1}, settled=True))

    def _output(self, record: Queued, partition: int) -> Output:
        timestamp = record.source.timestamp or EARLIEST_TIMESTAMP
        headers = replay_headers(record.headers, original_offset(record.origin))
        return self._ingress, record.value, record.key, partition, None, None, timestamp, headers

    def _explained(self, failure: TransactionFailed) -> EnforcerError:
        error = failure.error
        # A call after the fencing reports only that something fatal happened earlier.
        fenced = error.code() == KafkaError.INVALID_TXN_STATE or "fenced" in error.str().lower()
        if failure.overtaken or fenced:
            return EnforcerError(
                f"another replay, dismissal or erasure took over, or this one stalled for over "
                f"{TRANSACTION_SECONDS} seconds"
            )
        return self._cluster.trouble(f"replay to {self._ingress}", error)
