"""When to try again after failures. The caller supplies the time, in any one unit."""

from dataclasses import dataclass

_MOST_DOUBLINGS = 30


@dataclass(slots=True)
class Backoff:
    """Waits `first` after one failure, and twice as long after each further one, up to `most`."""

    first: float
    most: float
    failures: int = 0
    retry_at: float = float("-inf")

    def delay(self, failures: int) -> float:
        return min(self.first * (1 << min(max(failures - 1, 0), _MOST_DOUBLINGS)), self.most)

    def failed(self, now: float) -> None:
        self.failures += 1
        self.retry_at = now + self.delay(self.failures)

    def reset(self) -> None:
        self.failures, self.retry_at = 0, float("-inf")

    def due(self, now: float) -> bool:
        return now >= self.retry_at
