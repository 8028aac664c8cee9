"""Up to what record time a parent's relay has done its work, whichever process that is."""

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import place_of, read_topic

# A producer timestamps a record a little before the broker has it.
IN_FLIGHT_MS = 500
PEEKED_OFFSETS = 1000
NEVER = -1


class ParentProgress:
    def __init__(self, cluster: Cluster, parent: Contract) -> None:
        self._cluster = cluster
        self._group = Names.of(cluster).relay_group
        self._ingress = parent.spec.topics.ingress
        self._relayed = parent.spec.mode != "observe"
        # A time, and where ingress ended then. Timestamps alone would never show progress
        # for a busy parent whose producers give their records old times.
        self._snapshot: tuple[int, dict[int, int]] | None = None

    def through_ms(self) -> int:
        """Every parent record up to this time has been relayed by the time this returns."""
        now_ms = clock.now_ms() - IN_FLIGHT_MS
        if not self._relayed:
            return now_ms
        watermarks = self._cluster.watermarks(self._ingress, committed=False)
        committed = self._cluster.committed(self._group, self._ingress, watermarks)
        done = {p: max(committed.get(p, first), first) for p, (first, _) in watermarks.items()}
        ends = {partition: end for partition, (_, end) in watermarks.items()}
        behind = {p: done[p] for p in ends if done[p] < ends[p]}
        through_ms = self._before_waiting(behind, ends) if behind else now_ms
        if self._snapshot is not None and any(
            ends.get(p, 0) < e for p, e in self._snapshot[1].items()
        ):
            self._snapshot = None  # ingress was recreated, and may never reach those offsets
        if self._snapshot is not None and all(
            done.get(p, 0) >= e for p, e in self._snapshot[1].items()
        ):
            through_ms, self._snapshot = max(through_ms, self._snapshot[0]), None
        self._snapshot = self._snapshot or (now_ms, ends)
        return min(through_ms, now_ms)

    def _before_waiting(self, starts: dict[int, int], ends: dict[int, int]) -> int:
        """Just before the earliest of the next records that wait on ingress."""
        visible = self._cluster.watermarks(self._ingress)
        stops = {p: min(start + PEEKED_OFFSETS, visible[p][1]) for p, start in starts.items()}
        through_ms = clock.now_ms()
        # Where only markers and aborted records wait, nothing does.
        unseen = {partition for partition, stop in stops.items() if stop < ends[partition]}
        for message in read_topic(self._cluster, self._ingress, start=starts, end=stops):
            through_ms = min(through_ms, message.timestamp()[1] - 1)
            unseen.discard(place_of(message)[0])
        return NEVER if unseen else through_ms
