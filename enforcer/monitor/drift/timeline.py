"""How far the relays have seen, and when they saw nothing.

The checks that find an absence go by this horizon and never by the clock. It stands still while
a relay is down, held or behind, so our own trouble can't look like a silent producer.
"""

from pydantic import Field

from enforcer.journal.events import Position
from enforcer.journal.samples import MINUTE
from enforcer.monitor.drift.memory import DriftMemory, Store

# Relays report every few seconds; a horizon that leaps further has been stuck.
LONGEST_STEP = 2 * MINUTE
# Producers flush what they buffered once a broker is back.
AFTERMATH = 5 * MINUTE
# Figures follow their records by one heartbeat, and replicas' clocks differ.
SETTLE = MINUTE
MAX_GAPS = 64


class TimelineMemory(DriftMemory):
    since: int | None = None
    horizon: int | None = None
    gaps: list[tuple[int, int]] = Field(default_factory=list)
    enrolled: dict[str, int] = Field(default_factory=dict)  # the horizon when each check began


class Timeline:
    def __init__(self, store: Store, topic: str) -> None:
        self._store = store
        self._memory = store.open("timeline", TimelineMemory, topic)
        self._topic = topic
        self._through: dict[int, int] = {}
        self._partitions = 0
        self._paused = False

    @property
    def horizon(self) -> int | None:
        """Every record that arrived before this time has been counted, on every partition."""
        return self._memory.horizon

    @property
    def settled_minute(self) -> int | None:
        """The first minute whose figures may still be on their way."""
        horizon = self._memory.horizon
        return None if horizon is None else (horizon - SETTLE) // MINUTE

    def enrol(self, checks: list[str]) -> None:
        memory = self._memory
        if set(checks) != memory.enrolled.keys():
            memory.enrolled = {
                each: memory.enrolled.get(each, memory.horizon or 0) for each in checks
            }
            self._store.touch(memory)

    def began(self, check: str) -> int:
        """A promise that is added to a contract knows nothing of the records before it."""
        return max(self._memory.since or 0, self._memory.enrolled[check])

    def arrival(self, minute: int, now_ms: int) -> int:
        """When records with that timestamp must have arrived, if they are counted only now.

        Producers may stamp records with a time long past; what arrived before the horizon has
        been counted already.
        """
        return max(min(minute, now_ms // MINUTE), (self._memory.horizon or 0) // MINUTE)

    def note(self, position: Position, now_ms: int) -> None:
        if position.topic == self._topic:
            self._partitions = position.partitions
            self._paused = self._paused or position.hold == "paused"
            if position.through is not None:
                self._through[position.partition] = min(position.through, now_ms)

    def advance(self) -> None:
        memory, paused, self._paused = self._memory, self._paused, False
        reached = min((self._through.get(each, 0) for each in range(self._partitions)), default=0)
        before = memory.horizon
        if not reached or (before is not None and reached <= before):
            return
        memory.horizon = reached
        if before is None:
            memory.since = reached
        elif paused or reached - before > LONGEST_STEP:
            # From here a relay's outage can't be told from the broker's, during which the
            # producer could not write. While paused, producers may be moving between topics.
            self.mark_gap(before, reached)
        if before is None or before // MINUTE != reached // MINUTE:
            self._store.touch(memory)

    def mark_gap(self, start: int, end: int) -> None:
        gaps = self._memory.gaps
        while gaps and gaps[-1][1] >= start:
            earlier = gaps.pop()
            start, end = min(start, earlier[0]), max(end, earlier[1])
        gaps.append((start, end))
        if len(gaps) > MAX_GAPS:
            gaps[:2] = [(gaps[0][0], gaps[1][1])]
        self._store.touch(self._memory)

    def unseen(self, start: int, end: int, aftermath: int = 0) -> int:
        """The milliseconds of that span which the producer does not answer for."""
        since = end if self._memory.since is None else self._memory.since
        total = max(min(since, end) - start, 0)
        for first, last in self._memory.gaps:
            total += max(min(last + aftermath, end) - max(first, start), 0)
        return min(total, end - start)
