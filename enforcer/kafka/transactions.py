"""The transaction: begin, produce, attach the offsets, commit.

Invariant: a producer that has failed once is never used again. Aborting is unreliable after
most faults (it hangs, turns fatal, or poisons the next transaction), while a new producer
under the same id makes the broker settle its predecessor's transaction. So every failure has
one recovery: connect again, then ask the broker for the stable offsets. Those also tell
whether a commit that timed out went through.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from enforcer.errors import EnforcerError
from enforcer.kafka.clients import quickest_produce
from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.compression import Compression
from enforcer.kafka.failures import KafkaTrouble

# The arguments of Producer.produce, by position: topic, value, key, partition, two callbacks,
# timestamp and headers.
Produce: TypeAlias = Callable[..., None]
Output: TypeAlias = tuple[Any, ...]
Outcome: TypeAlias = Literal["commit", "abort"]
Offsets: TypeAlias = list[TopicPartition] | Callable[[list[Message]], list[TopicPartition]]

DEFAULT_TIMEOUT_MS = 10_000
DEFAULT_BATCH_BYTES = 1_000_000
ABORT_SECONDS = 2.0
# Giving up early leaves time to reconnect within one transaction timeout.
PATIENCE_SHARE = 0.75
MOST_STUCK_CALLS = 16

# The group moved on, or another producer took our id: no fault of any contract.
_OVERTAKEN = frozenset(
    {
        KafkaError.ILLEGAL_GENERATION,
        KafkaError.UNKNOWN_MEMBER_ID,
        KafkaError.REBALANCE_IN_PROGRESS,
        KafkaError.FENCED_INSTANCE_ID,
        KafkaError._FENCED,
        KafkaError.PRODUCER_FENCED,
        KafkaError.INVALID_PRODUCER_EPOCH,
    }
)


class TransactionFailed(EnforcerError):
    """It may still have committed. `topic` is the output that failed, where that is known."""

    def __init__(self, error: KafkaError, topic: str | None = None) -> None:
        super().__init__(error.str() if topic is None else f"{topic}: {error.str()}")
        self.error = error
        self.topic = topic

    @property
    def overtaken(self) -> bool:
        return self.error.code() in _OVERTAKEN


def transaction_seconds(cluster: Cluster) -> float:
    return int(cluster.settings.kafka.get("transaction.timeout.ms", DEFAULT_TIMEOUT_MS)) / 1000


class TransactionalProducer:
    """One transactional id, used by one thread at a time."""

    def __init__(
        self,
        cluster: Cluster,
        transactional_id: str,
        *,
        timeout_seconds: float | None = None,
        aborts: bool = False,
    ) -> None:
        """`aborts` is for a command, which has no successor to settle its transaction: it makes
        `disconnect` wait a moment for an abort, so that readers need not wait for the timeout.
        """
        self.compression: Compression | None = None  # overrides the settings, from `connect` on
        self._cluster = cluster
        self._id = transactional_id
        self._aborts = aborts
        self.timeout_seconds = timeout_seconds or transaction_seconds(cluster)
        self._patience = self.timeout_seconds * PATIENCE_SHARE
        self._producer: Producer | None = None
        self._produce: Produce | None = None
        self._stuck: list[threading.Thread] = []

    @property
    def connected(self) -> bool:
        return self._producer is not None

    def connect(
        self, batch_bytes: int = DEFAULT_BATCH_BYTES, seconds: float = TIMEOUT_SECONDS
    ) -> None:
        """Blocks until the previous holder of our id is fenced and its transaction settled."""
        self._stuck = [call for call in self._stuck if call.is_alive()]
        if len(self._stuck) >= MOST_STUCK_CALLS:
            raise RuntimeError("the Kafka client no longer returns from its calls")
        wanted = int(self._cluster.settings.kafka.get("batch.size", batch_bytes))
        producer = self._cluster.producer(
            self._id,
            defaults={
                "linger.ms": 30,  # a commit does not wait for it, and fewer requests cost less
                "retry.backoff.ms": 20,
                "queue.buffering.max.messages": 1_000_000,
            },
            transaction_timeout_ms=round(self.timeout_seconds * 1000),
            # The client never splits a batch that a topic finds too large.
            batch_size=min(wanted, batch_bytes),
            **(self.compression.properties() if self.compression else {}),
        )
        try:
            with self._cluster.doing("start transactions"):
                try:
                    producer.init_transactions(seconds)
                finally:
                    producer.poll(0)  # a wrong password or CA is told only to the error callback
        except KafkaTrouble:
            # The traceback would keep it alive, asking for our id until it fences its successor.
            call = threading.Thread(target=_discard, args=(producer, False), daemon=True)
            del producer
            call.start()
            raise
        self._produce = quickest_produce(producer)
        self._producer = producer

    def disconnect(self) -> None:
        """Leaves any open transaction to the next `connect`, or to the broker's timeout."""
        producer, self._producer, self._produce = self._producer, None, None
        if producer is not None:
            call = threading.Thread(target=_discard, args=(producer, self._aborts), daemon=True)
            del producer  # destroying it blocks, so the thread must hold the last reference
            call.start()
            call.join(ABORT_SECONDS + 0.5 if self._aborts else 0)

    def write(self, outputs: Sequence[Output], doing: str, seconds: float | None = None) -> None:
        """One whole transaction without offsets. Raises KafkaTrouble: "cannot `doing`".

        It never connects by itself, since that would fence whoever has taken over.
        """
        if not self.connected:
            raise KafkaTrouble(f"cannot {doing}: an earlier transaction failed")
        try:
            self.begin()
            self.commit([], None, outputs, seconds)
        except TransactionFailed as failure:
            raise self._cluster.trouble(doing, failure.error) from None

    def begin(self) -> Produce:
        try:
            self._connection().begin_transaction()
        except KafkaException as error:
            raise self.failed(error) from None
        assert self._produce is not None
        return self._produce

    def release_delivered(self) -> None:
        """The client frees delivered records only when it is polled."""
        self._connection().poll(0)

    def send_watched(
        self, outputs: Sequence[Output], delivered: Callable[[Message], None] | None = None
    ) -> None:
        """Produces with delivery reports, which cost time but name the topic that failed."""
        producer = self._connection()
        produce: Produce = producer.produce
        failures: list[TransactionFailed] = []

        def report(error: KafkaError | None, message: Message) -> None:
            if error is not None:
                failures.append(TransactionFailed(error, message.topic()))
            elif delivered is not None:
                delivered(message)

        deadline = time.monotonic() + self._patience
        sent = 0
        try:
            while not failures and time.monotonic() < deadline:
                try:
                    for output in outputs[sent:]:
                        produce(*output[:4], report, None, *output[6:])
                        sent += 1
                except BufferError:
                    pass  # flushing makes room
                if _flush(producer, 0.05) == 0 and sent == len(outputs) and not failures:
                    return
        except KafkaException as error:
            if error.args[0].code() == KafkaError._STATE:
                with suppress(KafkaException):  # an earlier record is the cause, with a report due
                    _flush(producer, 0.2)
            topic = outputs[sent][0] if sent < len(outputs) else None
            failures.append(TransactionFailed(error.args[0], topic))
        self.disconnect()
        # The records that were only dropped along with the culprit say nothing.
        dropped = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
        failures.sort(key=lambda failure: failure.error.code() in dropped)
        raise failures[0] if failures else TransactionFailed(_timed_out())

    def commit(
        self,
        offsets: Offsets,
        group: object,
        outputs: Sequence[Output],
        seconds: float | None = None,
    ) -> None:
        """`group` is the consumer's metadata, by which the broker refuses a deposed relay.

        A callable `offsets` is called once every record is delivered, with the `outputs`' reports.
        """
        self._end(self._connection().commit_transaction, offsets, group, outputs, seconds)

    def abort(self, offsets: Sequence[TopicPartition] = (), group: object = None) -> None:
        """Takes back a transaction in which nothing has failed, with these offsets in it."""
        self._end(self._connection().abort_transaction, list(offsets), group, (), None)

    def _end(
        self,
        end: Callable[[float], None],
        offsets: Offsets,
        group: object,
        outputs: Sequence[Output],
        seconds: float | None,
    ) -> None:
        producer = self._connection()
        patience = seconds or self._patience
        deadline = time.monotonic() + patience
        outcome: list[Exception | None] = []

        def finish() -> None:
            try:
                if callable(offsets):
                    final = offsets(_deliver(producer, outputs, deadline))
                else:
                    final = offsets
                    for output in outputs:
                        producer.produce(*output)
                if final:
                    _retrying(
                        lambda left: producer.send_offsets_to_transaction(final, group, left),
                        deadline,
                    )
                _retrying(end, deadline)
                outcome.append(None)
            except Exception as error:
                outcome.append(error)

        # These calls can ignore their timeouts, so they run where we can walk away from them.
        call = threading.Thread(target=finish, name="commit", daemon=True)
        call.start()
        call.join(patience + 0.5)
        if not outcome:
            self._stuck.append(call)
            outcome.append(KafkaException(_timed_out()))
        if isinstance(outcome[0], KafkaException | BufferError):
            raise self.failed(outcome[0])
        if outcome[0] is not None:
            self.disconnect()
            raise outcome[0]

    def failed(self, cause: KafkaException | BufferError) -> TransactionFailed:
        self.disconnect()
        full = isinstance(cause, BufferError)
        return TransactionFailed(KafkaError(KafkaError._QUEUE_FULL) if full else cause.args[0])

    def _connection(self) -> Producer:
        assert self._producer is not None, "connect first"
        return self._producer


def _flush(producer: Producer, seconds: float) -> int:
    try:
        return producer.flush(seconds)
    except SystemError as error:
        # After a fatal error the client goes on to call delivery callbacks with its exception set.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise cause if isinstance(cause, KafkaException) else error from None


def _deliver(producer: Producer, outputs: Sequence[Output], deadline: float) -> list[Message]:
    reports: list[tuple[KafkaError | None, Message]] = []
    produce: Produce = producer.produce
    for output in outputs:
        produce(*output[:4], lambda *report: reports.append(report), None, *output[6:])
    if _flush(producer, max(deadline - time.monotonic(), 0)):
        raise KafkaException(_timed_out())
    for error, _ in reports:
        if error is not None:
            raise KafkaException(error)
    return [message for _, message in reports]


def _retrying(call: Callable[[float], None], deadline: float) -> None:
    # Checked before each call: once the relay has given up and read the offsets, a commit
    # from this thread would double the records.
    while (left := deadline - time.monotonic()) > 0:
        try:
            return call(left)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
        time.sleep(0.01)
    raise KafkaException(_timed_out())


def _timed_out() -> KafkaError:
    return KafkaError(KafkaError._TIMED_OUT, "the brokers did not confirm the transaction in time")


def _discard(producer: Producer, abort: bool) -> None:
    with suppress(KafkaException, RuntimeError, SystemError):  # it may have failed already
        producer.purge(blocking=False)
        producer.poll(0)
        if abort:
            producer.abort_transaction(ABORT_SECONDS)
