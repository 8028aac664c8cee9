"""A contract's queues, as a command that replays or dismisses letters must see them.

The relay decides what becomes of a copy, and may then publish held records by itself. Until it has
judged a queue's copies, nobody can tell which of its letters are pending. Such a queue is
*in flight*, and no command touches it.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from confluent_kafka import KafkaError

from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.journal.queues import MOST_RUNS, Cleared, Queue, QueueLog, Runs, cleared_key, joined
from enforcer.journal.replays import Attempt, ReplayMark, read_marks
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import DENIED, KafkaTrouble
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.replay.sender import ReplaySender

POLL_SECONDS = 0.05
STALLED_SECONDS = 15.0  # without any progress of the relay's
MOST_WAIT_SECONDS = 300.0
CLOSING_SECONDS = 5.0
QUEUES_PER_WRITE = 500


class KeyQueues:
    """Make it after the `ReplaySender`, which shuts out other commands, and before the `Marks`."""

    def __init__(self, cluster: Cluster, contract: Contract) -> None:
        self._cluster, self._topics = cluster, contract.spec.topics
        self._names = Names.of(cluster)
        self._relayed = contract.spec.mode not in ("paused", "observe")
        self._log = QueueLog(cluster, only=self._topics.ingress)
        self._queues = self._log.of(self._topics.ingress)
        self._denied: KafkaTrouble | None = None
        # By partition: the offset of each queue's last copy, until the relay has judged it.
        self._copies: dict[int, dict[str, int]] = defaultdict(dict)
        self._lettered: dict[str, int] = {}
        self.in_flight: set[str] = set()

    def close(self) -> None:
        self._log.close()

    @property
    def read_to(self) -> int:
        return self._log.read_to

    def open(self, *, waits: bool) -> None:
        """Finds the copies of earlier replays, and gives the relay time to judge them."""
        self.read()
        if self._queues.rows:
            ingress, dead_letter = self._topics.ingress, self._topics.dead_letter
            topic_id = self._cluster.topic_ids([ingress]).get(ingress)
            for entry in read_marks(self._cluster, ingress, dead_letter, settled=True):
                mark = entry.mark if isinstance(entry, Attempt) else entry
                if isinstance(mark, ReplayMark) and mark.ingress_id in (None, topic_id):
                    self.note_sent(mark)
            self.await_relay(MOST_WAIT_SECONDS if waits else 0)

    def note_sent(self, mark: ReplayMark) -> None:
        ends = {p: copy.new_offset for copy, p in zip(mark.copies, mark.landed, strict=True)}
        for partition, offset in ends.items():
            for queue in mark.queues or ():
                known = self._copies[partition]
                known[queue] = max(offset, known.get(queue, 0))

    def await_relay(self, seconds: float = MOST_WAIT_SECONDS) -> None:
        """Ends once no queue is in flight, or when the relay has stopped getting closer."""
        began = moved_at = time.monotonic()
        before = None
        while self._copies:
            group, ingress = self._names.relay_group, self._topics.ingress
            judged = self._cluster.committed(group, ingress, list(self._copies))
            for partition, copies in list(self._copies.items()):
                left = {q: at for q, at in copies.items() if at >= judged.get(partition, 0)}
                self._copies[partition] = left
                if not left:
                    del self._copies[partition]
            now = time.monotonic()
            moved_at, before = moved_at if judged == before else now, judged
            if not self._relayed or now - began >= seconds or now - moved_at >= STALLED_SECONDS:
                break
            time.sleep(POLL_SECONDS * bool(self._copies))
        self.in_flight = {queue for copies in self._copies.values() for queue in copies}

    def look(self) -> dict[int, int]:
        """Returns how far to read the dead letters. `live` knows the queue of each one so far."""
        self.read()
        self._lettered = {queue.id: queue.end for queue in self._queues.all_live()}
        watermarks = self._cluster.watermarks(self._topics.dead_letter, committed=False)
        self.read()
        return {partition: end for partition, (_, end) in watermarks.items()}

    def lettered(self, queue: Queue) -> int:
        """Every turn before this one has its letter within that reading, unless it is lost."""
        return self._lettered.get(queue.id, 0)

    def read(self) -> None:
        try:
            self._log.catch_up(self._topics.ingress)
        except KafkaTrouble as trouble:
            # Contracts that never had `order: strict` need no right to this topic.
            if trouble.code in DENIED:
                self._denied = trouble
            elif trouble.code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
        self._log.apply()

    def live(self) -> list[Queue]:
        return list(self._queues.all_live())

    def of(self, letter: DeadLetter) -> Queue | None:
        """The queue in which the letter had a turn, if any turn in it is still pending."""
        if letter.report.queue is None:
            return None
        if self._denied is not None:
            raise self._denied
        return self._queues.live(letter.report.queue)

    def cleared(self, queue: str) -> Runs:
        return self._queues.cleared.get(queue, ())

    def store_cleared(self, sender: ReplaySender, cleared: Mapping[str, Runs]) -> None:
        """Tells the relay which turns of these queues nobody is to wait for."""
        rows = []
        for name, runs in cleared.items():
            if (queue := self._queues.live(name)) is not None:
                ahead = [run for run in joined(runs) if run[1] > queue.next][:MOST_RUNS]
                if ahead != [run for run in self.cleared(name) if run[1] > queue.next]:
                    key = cleared_key(self._topics.ingress, name)
                    rows.append((self._names.waiting, key, Cleared(turns=ahead)))
        for start in range(0, len(rows), QUEUES_PER_WRITE):
            sender.write(rows[start : start + QUEUES_PER_WRITE])
        if rows:
            self.read()

    def await_closing(self, queues: Collection[str]) -> None:
        """The next record of a key that has nothing pending should find it flowing."""

        def closing(name: str) -> bool:
            return name in self._queues.rows and self._queues.live(name) is None

        self._poll_while(lambda: self._relayed and any(map(closing, queues)))

    def _poll_while(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        while condition() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            self._log.poll()
            self._log.apply()
