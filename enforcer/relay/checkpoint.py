"""One transaction: begin, produce, attach the offsets, commit. Nothing else moves an offset.

A batch's records, dead letters, stream state, queues, halts, counts and offsets commit together or
not at all. A failure leaves the transaction in doubt, so its partitions rewind, and learn from the
broker's stable offsets which way it went.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from enforcer.clock import now_ms
from enforcer.errors import EnforcerError
from enforcer.journal.halts import Halt, halt_key
from enforcer.journal.names import Names
from enforcer.journal.progress import progress_key
from enforcer.journal.replays import BY_RELAY, ReplayMark
from enforcer.journal.stream import changelog_topic
from enforcer.journal.table import Row, encoded
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.orphans import Place, find_open
from enforcer.kafka.transactions import Output, Produce, TransactionalProducer, TransactionFailed
from enforcer.relay.commands import Commit
from enforcer.relay.healing.offers import Offer, Offers
from enforcer.relay.healing.spans import Claim, locate, outputs_of
from enforcer.relay.order.key_order import KeyOrder
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.loop import ForwardingLoop
from enforcer.relay.starts import Starts
from enforcer.relay.telemetry.reporter import Receipt, Reporter

# Short at first, so that the next attempt can ask a broker that is alive. Then longer, since each
# attempt after a timeout must connect anew, which takes many round trips.
TOPIC_ID_SECONDS = (1.0, 1.0, 2.0, 4.0)
COPIES_PER_MARK = 2000


class Interrupted(EnforcerError):
    """The transaction was given up through no fault of any contract's."""


class OurBug(EnforcerError):
    """A record was left half handled, so the transaction must not commit."""


@dataclass(eq=False)
class Batch:
    produce: Produce
    begun: float
    receipt: Receipt = field(default_factory=Receipt)
    # True for a quiet partition: one that has something to store, but has judged no record.
    partitions: dict[Partition, bool] = field(default_factory=dict)
    commits: dict[Partition, Commit] = field(default_factory=dict)  # filled by `seal`
    claims: dict[Partition, Claim] = field(default_factory=dict)  # by `seal` and `restore`
    size: int = 0
    forwarded: Counter[Partition] = field(default_factory=Counter)
    letters: Counter[Partition] = field(default_factory=Counter)
    restored_rows: list[Output] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)  # held back, in an isolated transaction


class Checkpoint:
    """One transactional id. The loop calls every method; `seal`'s result may run on any thread."""

    def __init__(
        self, cluster: Cluster, transactional_id: str, reporter: Reporter, *, isolated: bool
    ) -> None:
        """An `isolated` checkpoint sends nothing before it is sealed, so the loop never waits."""
        self.producer = TransactionalProducer(cluster, transactional_id)
        self.offers = Offers()
        self.batch: Batch | None = None
        self._cluster = cluster if isolated else cluster.apart()
        self._names = Names.of(cluster)
        self._reporter = reporter
        self._isolated = isolated

    def __contains__(self, partition: Partition) -> bool:
        return self.batch is not None and partition in self.batch.partitions

    def connect(self, batch_bytes: int) -> None:
        """Blocks. It connects for the commit's admin calls too, which have no time for it."""
        self.producer.connect(batch_bytes)
        try:
            self._cluster.partition_counts()  # the leaders may have moved
            self._cluster.topic_ids([self._names.events])
        except KafkaTrouble:
            self.producer.disconnect()
            raise

    def open(self) -> Batch:
        if self.batch is None:
            outputs: list[Output] = []
            held_back: Produce = lambda *output: outputs.append(output)  # noqa: E731
            produce = held_back if self._isolated else self.producer.begin()
            self.batch = Batch(produce, time.monotonic(), outputs=outputs)
        return self.batch

    def process(self, partition: Partition, deadline: float, most: int | None = None) -> int:
        """Handles the partition's oldest delivery, and returns how many records it got through.

        After any error the caller must call `fail`.
        """
        batch, pipeline, now = self.open(), partition.pipeline, now_ms()
        batch.partitions[partition] = False
        pipeline.judge.expire_waivers(now)
        counts = batch.receipt.counts_of(pipeline)  # which the contract's partitions share
        forwarded, letters = counts.forwarded, counts.quarantined + counts.held
        loop = ForwardingLoop(partition, batch.produce, counts, now)
        records, start = partition.head()
        stop = len(records) if most is None else min(len(records), start + most)
        last_offset = records[stop - 1][0]  # a record that is sent can't be read again
        try:
            handled, next_offset = loop.run(records, start, stop, deadline)
            if not self._isolated:
                self.producer.release_delivered()
        except Exception as error:
            partition.isolate(last_offset + 1)
            if isinstance(error, KafkaException | BufferError):
                raise self.producer.failed(error) from None
            raise OurBug(pipeline.note_bug("record handler", error)) from None
        batch.forwarded[partition] += counts.forwarded - forwarded
        batch.letters[partition] += counts.quarantined + counts.held - letters
        batch.size += partition.judged(handled, next_offset)
        return handled

    def include(self, partitions: Iterable[Partition], *, closing: bool = False) -> None:
        """Adds the partitions that have something to store without having judged a record."""
        batch, now = self.open(), now_ms()
        for partition in partitions:
            if (closing or partition not in batch.partitions) and partition.needs_commit(now):
                batch.partitions[partition] = True

    def restore(self, partition: Partition, offset: int, outputs: Sequence[Output]) -> None:
        """Writes again what a recovering partition had committed, but Kafka has aborted.

        After any error the caller must call `fail`.
        """
        batch = self.open()
        claim = Claim(TopicPartition(partition.topic, partition.number, offset))
        batch.claims[partition] = claim
        tables = self._names.relay_tables
        batch.restored_rows += [output for output in outputs if output[0] in tables]
        claim.rows = {(output[0], output[2]) for output in outputs if output[0] in tables}
        records = [output for output in outputs if output[0] not in tables]
        claim.outputs = Counter((output[0], output[3]) for output in records)
        self.producer.send_watched(records)

    def seal(
        self, group: object, rows: Sequence[Row] = (), starts: Sequence[Starts] = ()
    ) -> Callable[[], None]:
        """Returns the blocking call that commits. Pass its outcome to `succeed` or `fail`.

        `group` is the consumer's metadata, by which the broker refuses a deposed relay.
        """
        batch, now = self.open(), now_ms()
        stored, topic_ids = [], set()
        for partition, quiet in batch.partitions.items():
            batch.commits[partition] = commit = partition.prepare(now, quiet=quiet)
            own = self._rows(partition, commit)
            batch.claims[partition] = Claim(
                TopicPartition(partition.topic, partition.number, commit.offset),
                dict(partition.spans),
                self._written(partition, batch),
                {(topic, key.encode()) for topic, key, _ in own},
            )
            stored += own
            topic_ids.add((partition.topic, partition.topic_id))
        claims = list(batch.claims.values())
        if claims:  # one offset answers for the counts, or they would be restored several times
            claims[0].rows.add((self._names.events, self._cluster.settings.instance_id.encode()))
        for start in starts:
            for number, offset in start.proposed.items():
                key = progress_key(start.topic, number).encode()
                at = TopicPartition(start.topic, number, offset)
                claims.append(Claim(at, rows={(self._names.progress, key)}))
            stored += start.rows(self._names)
            topic_ids.add((start.topic, start.topic_id))
        # The caller's rows come last, as a reported position must follow the counts it covers.
        outputs = encoded([*stored, *self._reporter.count_rows(batch.receipt, now), *rows])
        return partial(self._commit, batch, topic_ids, claims, group, batch.restored_rows + outputs)

    def is_marked(self) -> bool:
        """Blocks, after the commit. False if it may still be open on a partition that it wrote."""
        assert self.batch is not None
        places = {span.place for claim in self.batch.claims.values() for span in claim.written}
        places.discard((self._names.events, 0))  # counts need no order, and every relay writes them
        try:
            return not find_open(self._cluster, places)
        except KafkaTrouble:
            return False

    def succeed(self) -> None:
        batch, self.batch = self.batch, None
        assert batch is not None
        for partition, commit in batch.commits.items():
            partition.committed(commit)
            partition.spans = batch.claims[partition].spans
        self._reporter.committed(batch.receipt)

    def fail(self, error: EnforcerError) -> None:
        batch, self.batch = self.batch, None
        if not self._isolated:  # an isolated transaction was settled where it was sent
            self.producer.disconnect()
        if batch is not None:
            # Only a failed write leaves the culprit unknown, and every contract suspect.
            isolate = isinstance(error, TransactionFailed) and not error.overtaken
            for partition in batch.partitions:
                partition.aborted(batch.receipt, isolate=isolate)
            self._reporter.aborted(batch.receipt)

    def _commit(
        self,
        batch: Batch,
        topic_ids: set[tuple[str, str | None]],
        claims: list[Claim],
        group: object,
        rows: list[Output],
    ) -> None:
        known = {(topic, topic_id) for topic, topic_id in topic_ids if topic_id is not None}
        offer = Offer(claims)

        def offsets(reports: list[Message]) -> list[TopicPartition]:
            try:
                found = locate(self._cluster, claims, partial(self._check_topics, known), reports)
            except KafkaTrouble as trouble:  # an output has no leader, or is gone
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, str(trouble))) from None
            self.offers.sending(offer)
            return found

        if self._isolated:
            self.producer.begin()
            self.producer.send_watched(batch.outputs)
        self.producer.commit(offsets if claims else [], group, rows)
        offer.confirmed = True

    def _written(self, partition: Partition, batch: Batch) -> dict[Place, int | None]:
        """The output partitions to which it may have written, with how many records if known."""
        forwarded, refused = batch.forwarded[partition], batch.letters[partition]
        if not forwarded and not refused:
            return {}
        pipeline, limits = partition.pipeline, partition.pipeline.sink.limits
        counts = dict.fromkeys(pipeline.outputs, limits.partitions)
        counts[pipeline.dead_letter] = limits.dead_letter_partitions
        changelog = changelog_topic(self._names, pipeline.contract)
        if pipeline.contract.spec.has_changelog:
            counts[changelog] = partition.number + 1
        valid, letters = outputs_of(partition, self._names, counts)
        # A letter may have several parts, and may change the stream state too.
        written: dict[Place, int | None] = dict.fromkeys(letters if refused else ())
        for place in valid:
            if place[0] == changelog:
                written[place] = None
            elif forwarded:
                written[place] = forwarded
        return written

    def _check_topics(self, known: set[tuple[str, str]], others: set[str]) -> dict[str, str]:
        """A fetch names only the topic, so its records may come from a new topic of that name.

        The ids are read after the records were, so an unchanged id vouches for them all.
        Returns the ids, with those of the `others`.
        """
        topics = others | {topic for topic, _ in known}
        for attempt, seconds in enumerate(TOPIC_ID_SECONDS if topics else (), 1):
            try:
                found = self._cluster.topic_ids(topics, seconds)
            except KafkaTrouble as trouble:
                if attempt < len(TOPIC_ID_SECONDS) and trouble.code != KafkaError._AUTHENTICATION:
                    continue
                raise Interrupted(str(trouble)) from None
            for topic, topic_id in known:
                if found.get(topic) != topic_id:
                    raise Interrupted(f"the topic {topic} has been deleted")
            return found
        return {}

    def _rows(self, partition: Partition, commit: Commit) -> list[Row]:
        topic, number, pipeline = partition.topic, partition.number, partition.pipeline
        rows: list[Row] = []
        if commit.progress is not None:
            rows.append((self._names.progress, progress_key(topic, number), commit.progress))
        if commit.halt_changed:
            halt = (
                None
                if commit.halt is None
                else Halt(
                    contract=pipeline.name,
                    digest=pipeline.contract.digest,
                    topic=topic,
                    partition=number,
                    halted=commit.halt,
                )
            )
            rows.append((self._names.halts, halt_key(topic, number), halt))
        if partition.key_order is not None:
            rows += self._queue_rows(partition, partition.key_order, commit.at_ms)
        return rows

    def _queue_rows(self, partition: Partition, order: KeyOrder, now: int) -> Iterator[Row]:
        for key, entry in order.queues.take_rows().items():
            yield self._names.waiting, key, entry
        published = order.latecomers.take_published()
        for start in range(0, len(published), COPIES_PER_MARK):
            mark = ReplayMark(
                ingress=partition.topic,
                partition=partition.number,
                replay=f"{BY_RELAY}{now}",
                copies=published[start : start + COPIES_PER_MARK],
                source_id=partition.topic_id,
                ingress_id=partition.topic_id,
            )
            yield self._names.replays, mark.key, mark
