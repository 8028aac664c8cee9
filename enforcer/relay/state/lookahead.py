"""The rows on ingress that a contract which refers to itself is yet to relay.

Such a child can't wait for its parent to be published: the parent may be behind it on the same
partition, or on one that waits in turn. So it goes ahead of a parent that is on its way, which
means that the judge passes it and that its own parent is published or on its way too.

Only the thread of a `ParentValues` writes here, while partitions read.
"""

import struct
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from confluent_kafka import Message

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import Follower
from enforcer.kafka.reading import place_of
from enforcer.relay.state.progress import IN_FLIGHT_MS
from enforcer.relay.state.reader import FieldReader
from enforcer.rules.stream.table import DIGEST_BYTES, DigestTable
from enforcer.rules.stream.values import FieldValues, digest_of

MAX_ROWS = 10_000_000
NO_PARENT = bytes(DIGEST_BYTES)

_ENTRY = struct.Struct(f">iq{DIGEST_BYTES}s")


class Coming(NamedTuple):
    """The latest record on ingress that has some value."""

    partition: int
    offset: int
    parent: bytes  # the digest of the value that it refers to


class Probe(NamedTuple):
    through_ms: int
    relayed: dict[int, int]  # the relay's next offsets
    ends: dict[int, int]


class Lookahead:
    def __init__(self, cluster: Cluster, contract: Contract, target: str, path: str) -> None:
        """The values at `path` refer to those at `target`."""
        self.overflow: str | None = None
        self.relayed: dict[int, int] = {}  # what came of the records before these is known
        self.ends: dict[int, int] = {}  # the records before these have been read
        self._cluster, self._contract = cluster, contract
        self._ingress = contract.spec.topics.ingress
        self._fields = [FieldValues(contract, target), FieldValues(contract, path)]
        self._rows = DigestTable(_ENTRY.size)
        self._unread: deque[Message] = deque()
        self._follower: Follower | None = None
        self._reader: FieldReader | None = None

    @property
    def holds_rows(self) -> bool:
        return len(self._rows) > 0

    def coming(self, digest: bytes) -> Coming | None:
        """None also once it is relayed, since the published topic then has the last word."""
        if (entry := self._rows.get(digest)) is None:
            return None
        row = Coming(*_ENTRY.unpack(entry))
        return row if row.offset >= self.relayed.get(row.partition, 0) else None

    def probe(self) -> Probe:
        through_ms, cluster = clock.now_ms() - IN_FLIGHT_MS, self._cluster
        watermarks = cluster.watermarks(self._ingress)
        committed = cluster.committed(Names.of(cluster).relay_group, self._ingress, watermarks)
        relayed = {p: max(committed.get(p, 0), first) for p, (first, _) in watermarks.items()}
        topic_id = cluster.topic_ids([self._ingress]).get(self._ingress)
        old = self._follower
        if old and (old.positions.keys(), old.topic_id) != (relayed.keys(), topic_id):
            self.close()
        if self._follower is None:
            self._follower = Follower(
                cluster, self._ingress, relayed, topic_id=topic_id, on_replaced=self._forget
            )
        self._judging().judge.forget_unknown()
        self._judging().judge.expire_waivers(clock.now_ms())
        # Past open transactions too, whose records may be older than `through_ms`.
        return Probe(through_ms, relayed, self._follower.refresh())

    def read(self, is_published: Callable[[bytes], bool]) -> bool:
        """Takes in what has arrived, and tells whether there was any."""
        if self._follower is not None and not self._unread:
            self._unread.extend(self._follower.poll())
        has_read = bool(self._unread)
        while self._unread:
            self._add(self._unread[0], is_published)
            self._unread.popleft()
        return has_read

    def settle(self, probe: Probe) -> bool:
        """Call it once all that was relayed before the probe is among the published values.

        Returns whether ingress has been read as far as it went then.
        """
        self.relayed, follower = probe.relayed, self._follower
        if follower is None or self._unread or not follower.reached(probe.ends):
            return False
        self.ends = probe.ends
        if all(at <= probe.relayed.get(p, 0) for p, at in follower.positions.items()):
            self._rows, self.overflow = DigestTable(_ENTRY.size), None
        return True

    def close(self) -> None:
        follower, self._follower = self._follower, None
        if follower is not None:
            self._forget()
            follower.close()

    def _forget(self) -> None:
        self.relayed, self.ends = {}, {}
        self._rows = DigestTable(_ENTRY.size)
        self._unread.clear()

    def _judging(self) -> FieldReader:
        paths = [field.path for field in self._fields]
        self._reader = self._reader or FieldReader(self._cluster, self._contract, paths)
        return self._reader

    def _add(self, message: Message, is_published: Callable[[bytes], bool]) -> None:
        found = self._judging().read(message)
        if found is None or not found.passes:
            return
        own, parents = (
            [digest_of(field.spelled(value)) for _, value in field.each(read)]
            for field, read in zip(self._fields, found.values, strict=True)
        )
        parent = next((one for one in parents if one not in own), NO_PARENT)
        for digest in own:
            if is_published(digest):
                continue
            earlier = self.coming(digest)
            if earlier is None and len(self._rows) >= MAX_ROWS:
                self.overflow = f"{self._ingress} has more than {MAX_ROWS:,} new rows waiting"
                continue
            # Of two versions of a row, either may be the one that gets published.
            agreed = parent if earlier is None or earlier.parent == parent else NO_PARENT
            self._rows.put(digest, _ENTRY.pack(*place_of(message), agreed))
