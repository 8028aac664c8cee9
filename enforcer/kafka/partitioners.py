"""The partitioners of stock Kafka clients, and which of them a topic's keys follow."""

import math

from enforcer.kafka.key_hashes import Partitioner, crc32, fnv1a, murmur2

CUSTOM = "custom"
PARTITIONERS: dict[str, Partitioner] = {"murmur2": murmur2, "crc32": crc32, "fnv1a": fnv1a}
MOST_KEYS = 1000
# A partitioner may place all of the keys, or share the topic with other producers' partitioners.
_SHARES = (0.99, 0.5, 0.25)
_CONVINCING = math.log(1e9)


def partition_of(partitioner: str | None, key: bytes, partitions: int) -> int | None:
    """None where the partitioner is custom or unknown."""
    function = PARTITIONERS.get(partitioner or "")
    return None if function is None else function(key, partitions)


class Evidence:
    """Weighs, key by key, how much likelier the placements are under a partitioner than by chance.

    A key counts once on each partition, since a busy key that fits by luck fits every time.
    """

    def __init__(self, partitions: int) -> None:
        self.partitioner: str | None = None  # once chance is ruled out
        self._partitions = partitions
        self._seen: set[int] = set()
        self._scores = {(name, share): 0.0 for name in PARTITIONERS for share in _SHARES}
        self._contradicted: set[str] = set()

    @property
    def exhausted(self) -> bool:
        """Whether it has seen enough keys to say that they follow no known partitioner."""
        return self.partitioner is None and len(self._seen) >= MOST_KEYS

    @property
    def unanimous(self) -> bool:
        return self.partitioner not in self._contradicted

    def add(self, key: bytes, partition: int) -> None:
        identity = hash((key, partition))
        if self.partitioner or self.exhausted or identity in self._seen:
            return
        self._seen.add(identity)
        for name, function in PARTITIONERS.items():
            fits = function(key, self._partitions) == partition
            if not fits:
                self._contradicted.add(name)
            for share in _SHARES:
                odds = 1 - share + (share * self._partitions if fits else 0)
                # The floor keeps a run of other keys from counting against those that follow it.
                self._scores[name, share] = max(self._scores[name, share] + math.log(odds), 0)
        best = max(self._scores, key=self._scores.__getitem__)
        if self._scores[best] >= _CONVINCING:
            self.partitioner = best[0]
