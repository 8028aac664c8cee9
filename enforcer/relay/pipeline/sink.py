"""Where a pipeline's records go."""

from collections.abc import Callable

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.journal.events import HoldReason
from enforcer.judge.dead_letter import DeadLetters, Turn
from enforcer.judge.headers import TRUNCATED
from enforcer.judge.letter_parts import in_parts
from enforcer.judge.verdict import Headers, Ruling
from enforcer.kafka.limits import MOST_HEADERS, SinkLimits, stored_bytes
from enforcer.kafka.transactions import Produce

PART_SHARE = 0.9  # compression makes what it cannot shrink a little larger
PART_OVERHEAD_BYTES = 400  # the batch, and the header that names the letter's topic and place
LEAST_PART_BYTES = 256


class Sink:
    """Writes nothing, whatever transaction it is given. An observer's pipeline has this one."""

    def __init__(self) -> None:
        self.topics: tuple[str, ...] = ()
        self.limits = SinkLimits()

    def producer(self, transaction: Produce) -> Produce:
        return _discard

    def obstacle(self, partition: int) -> tuple[HoldReason, str] | None:
        return None

    def learn(self, limits: SinkLimits) -> None:
        self.limits = limits

    def dead_letter(
        self,
        produce: Produce,
        ruling: Ruling,
        record: tuple[bytes | None, bytes | None, Headers],
        source: tuple[str | None, int, int, int],
        shrinks: int,
        now_ms: int,
        turn: Turn | None = None,
    ) -> None:
        """Takes the key, value and headers, then the topic id, partition, offset and timestamp."""


class TopicSink(Sink):
    """The contract's published and dead-letter topics, and its views."""

    def __init__(self, contract: Contract, catalog: Catalog) -> None:
        super().__init__()
        self._names = contract.spec.topics
        self._outputs = [one.spec.topics.published for one in contract.outputs]
        self.topics = (*self._outputs, self._names.dead_letter)
        self._letters = DeadLetters(contract, catalog.downstream(contract.name))
        self._learned = False

    def producer(self, transaction: Produce) -> Produce:
        return transaction

    def obstacle(self, partition: int) -> tuple[HoldReason, str] | None:
        if not self._learned:
            return "starting", "looking at its topics"
        if self.limits.trouble:
            return "output", self.limits.trouble
        for topic, limits in zip(self._outputs, (self.limits, *self.limits.views), strict=True):
            if partition >= limits.partitions:
                return "output", (
                    f"{topic} has no partition {partition}; "
                    f"give it as many partitions as {self._names.ingress}"
                )
        return None

    def learn(self, limits: SinkLimits) -> None:
        self.limits, self._learned = limits, True

    def dead_letter(
        self,
        produce: Produce,
        ruling: Ruling,
        record: tuple[bytes | None, bytes | None, Headers],
        source: tuple[str | None, int, int, int],
        shrinks: int,
        now_ms: int,
        turn: Turn | None = None,
    ) -> None:
        limits = self.limits
        # The broker knew better than our estimate, so halve the room each time it did.
        room = limits.dead_letter_bytes >> shrinks
        fits = _within(room) if shrinks else limits.takes_dead_letter
        names, (topic_id, number, offset, timestamp) = self._names, source
        key, value, headers = record
        write, topic = self._letters.write, names.ingress
        letter = write(
            ruling, key, value, headers, topic, number, offset, timestamp, fits, topic_id, turn
        )
        outputs = [letter]
        if letter[2][-1][0] == TRUNCATED:
            room = int(room * PART_SHARE) - PART_OVERHEAD_BYTES
            letter = write(
                ruling, *record, topic, number, offset, timestamp, _within(room), topic_id, turn
            )
            outputs = in_parts(letter, record, max(room, LEAST_PART_BYTES))
        partition = number % limits.dead_letter_partitions
        for key, value, headers in outputs:
            produce(names.dead_letter, value, key, partition, None, None, now_ms, headers)


def _within(room: int) -> Callable[..., bool]:
    return lambda *letter: len(letter[2]) < MOST_HEADERS and stored_bytes(*letter) <= room


def _discard(*_record: object) -> None:
    pass
