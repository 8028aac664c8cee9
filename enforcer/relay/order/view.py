"""What one relay loop knows of the queues that every replica has committed."""

import threading
from functools import partial

from enforcer.errors import EnforcerError
from enforcer.executor import Tasks
from enforcer.journal.queues import QueueLog
from enforcer.kafka.cluster import Cluster


class QueueView:
    """It follows the topic a moment behind. A partition that must be sure asks for a reading."""

    def __init__(self, cluster: Cluster, tasks: Tasks) -> None:
        self.log = QueueLog(cluster)
        self.error = ""
        self._tasks = tasks
        self._reading = threading.Lock()
        self._opened = False
        self._asked = self._answered = 0

    def catch_up(self, ingress: str | None = None) -> None:
        """Blocks. The loop sees the result once it has called `log.apply`."""
        with self._reading:
            self.log.catch_up(ingress)
            self._opened = True

    def ask(self) -> int:
        """Returns a number that is `answered` once all that was written by now is known."""
        self._asked += 1
        return self._asked

    def answered(self, asked: int) -> bool:
        return self._answered >= asked

    def tend(self) -> None:
        if self._answered < self._asked:
            self._tasks.start(self, self.catch_up, partial(self._caught_up, self._asked))
        elif self._opened and self._reading.acquire(blocking=False):
            try:
                self.log.poll()
            finally:
                self._reading.release()
        self.log.apply()

    def close(self) -> None:
        if self._opened and self._reading.acquire(timeout=1):
            self.log.close()

    def _caught_up(self, asked: int, error: EnforcerError | None) -> None:
        self.error = "" if error is None else str(error)
        if error is None:
            self.log.apply()
            self._answered = asked
