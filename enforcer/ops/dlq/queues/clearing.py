"""Takes dismissed and lost letters out of their queues, so that nothing waits for them."""

from collections import defaultdict

from enforcer.journal.queues import Runs, first_uncleared, joined
from enforcer.ops.dlq.letters import DeadLetter, DeadLetterTopic
from enforcer.ops.dlq.queues.state import KeyQueues
from enforcer.ops.dlq.replay.sender import ReplaySender


class Clearing:
    def __init__(self, queues: KeyQueues) -> None:
        self._queues = queues
        self._turns: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def add(self, letter: DeadLetter) -> None:
        if (queue := self._queues.of(letter)) is not None:
            _extend(self._turns[queue.id], letter.report.turn)

    def add_lost(self, letters: DeadLetterTopic) -> int:
        """Adds the turns that have no letter any more, and returns how many there are."""
        queues, lost = self._queues, 0
        ends = queues.look()
        if not queues.live():
            return 0
        found: dict[str | None, list[tuple[int, int]]] = defaultdict(list)
        for letter in letters.between({}, ends):
            _extend(found[letter.report.queue], letter.report.turn)
        for queue in queues.live():
            end = 0 if queue.id in queues.in_flight else queues.lettered(queue)
            known = joined([*found[queue.id], *queues.cleared(queue.id), (end, queue.end + 1)])
            turn = first_uncleared(queue.next, known)
            for first, stop in known:
                if turn < first:
                    self._turns[queue.id].append((turn, first))
                    lost, turn = lost + first - turn, stop
        return lost

    def store(self, sender: ReplaySender) -> None:
        self._queues.store_cleared(sender, {name: self._cleared(name) for name in self._turns})
        self._queues.await_closing(self._turns)

    def keys_left(self) -> int:
        """How many of these keys have pending letters besides, whether or not this is stored."""
        ours = [queue for queue in self._queues.live() if queue.id in self._turns]
        return len({q.key for q in ours if first_uncleared(q.next, self._cleared(q.id)) < q.end})

    def _cleared(self, queue: str) -> Runs:
        return joined([*self._queues.cleared(queue), *self._turns[queue]])


def _extend(runs: list[tuple[int, int]], turn: int) -> None:
    first = runs.pop()[0] if runs and runs[-1][1] == turn else turn
    runs.append((first, turn + 1))
