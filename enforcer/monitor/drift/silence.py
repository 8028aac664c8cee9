"""`max_silence`: how long a topic may go without a record."""

from enforcer.journal.samples import MINUTE
from enforcer.monitor.drift.check import Arrival, DriftCheck, Setting, State, show_span
from enforcer.monitor.drift.memory import CheckMemory


class SilenceMemory(CheckMemory):
    last_record: int = 0


class Silence(DriftCheck[SilenceMemory]):
    def __init__(self, setting: Setting, limit_ms: int) -> None:
        super().__init__(setting, "service.max_silence", "", SilenceMemory, "silence")
        self._limit = limit_ms
        self.promise = f"a record at least every {show_span(limit_ms)}"

    def count(self, arrival: Arrival) -> None:
        # Counts go by the minute; the doubt about where in it is the producer's benefit.
        at = min((arrival.minute + 1) * MINUTE, arrival.counted_at)
        if at > self.memory.last_record:
            self.memory.last_record = at
            self._changed()

    def look(self, now_ms: int) -> None:
        if (horizon := self._timeline.horizon) is None:
            return
        last = max(self.memory.last_record, self._timeline.began(self.identity))
        silent = horizon - last
        if silent <= self._limit or silent - self._timeline.unseen(last, horizon) <= self._limit:
            self._clear()
            return
        whole = silent - silent % MINUTE if silent > 2 * MINUTE else silent
        self._raise(last, self.promise, f"no record for {show_span(whole)}", 0)

    def calm(self) -> tuple[State, str]:
        if self._timeline.horizon is None:
            return "learning", "no relay has reported on every partition yet"
        return "ok", "records arrive"
