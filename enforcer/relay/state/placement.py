"""Whether a record is on its key's partition, which any state that is kept by key relies on."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Final, NamedTuple

from enforcer.errors import EnforcerError
from enforcer.journal.layouts import Layout
from enforcer.kafka.key_hashes import Partitioner
from enforcer.kafka.partitioners import CUSTOM, MOST_KEYS, PARTITIONERS, partition_of
from enforcer.relay.state.layouts import TopicLayouts
from enforcer.rules.stream.memory import Memory
from enforcer.violation import Violation

MISPLACED = "key.partition"
WAIT: Final = Violation("", "", "", "")
RETRY_SECONDS = 0.5
_ENDLESS = 2**63 - 1


class Shortcut(NamedTuple):
    """A record between these offsets is in its place if any of the other three says so."""

    first: int
    end: int
    partitions: int  # if it is 1
    function: Partitioner | None  # if it gives this partition
    familiar: set[int]  # if it holds the key's `hash`, while the partitioner is being learnt


class Placement:
    """One partition's part in its topic's layouts. No method blocks.

    Once `check` has passed a record, `memory` recalls all that was remembered of its key, on
    whichever partition that was.
    """

    def __init__(
        self,
        topic: TopicLayouts,
        partition: int,
        memory: Memory,
        inherit: Callable[[Layout], Future[Memory]],
    ) -> None:
        self.topic = topic
        self.why = ""  # while it is not ready, or a record waits
        self.partitions = 1  # under the layout of the record last checked
        self._partition, self._memory, self._inherit = partition, memory, inherit
        self._inherited_at: int | None = None  # the `moved_at` whose state the memory has
        self._awaited: Layout | None = None
        self._inheriting: Future[Memory] | None = None
        self._inheritance: Future[Memory] | None = None  # held, so that other partitions share it
        self._retry_at = 0.0
        # Records between these offsets need only be hashed, for as long as the layouts stay.
        self._layouts: list[Layout] = []
        self._first = self._end = 0
        self._function: Partitioner | None = None
        self._familiar: set[int] = set()
        self._layout = topic.layouts[-1]

    def ready(self) -> bool:
        topic = self.topic
        if not topic.tend():
            self.why = topic.error or f"reading where the keys of {topic.topic} belong"
            return False
        if self._awaited is not None and not self._take_inheritance(self._awaited):
            return False
        if self._inherited_at is not None and self._memory.has_outlived(self._inherited_at):
            self._memory.inherited = self._inheritance = None
        return not self._follows_no_partitioner()

    def check(self, key: bytes | None, offset: int) -> Violation | None:
        """`WAIT` means: ask `ready`, and then ask again with the same record."""
        known = self._layouts is self.topic.layouts and self._first <= offset < self._end
        if not known and not self._enter(offset):
            return WAIT
        if key is None or self.partitions == 1:
            return None
        if self._function is None:
            return self._learn(key) if self._layout.partitioner is None else None
        home = self._function(key, self.partitions)
        return None if home == self._partition else self._misplaced(key, offset, home)

    @property
    def moved_at(self) -> int | None:
        """When keys last moved, under the layout of the record last checked."""
        return self._layout.moved_at

    def shortcut(self) -> Shortcut:
        """What lets a caller do without `check` for the rest of its turn."""
        anywhere = self._layout.partitioner == CUSTOM
        partitions = 1 if anywhere else self.partitions
        return Shortcut(self._first, self._end, partitions, self._function, self._familiar)

    def rewind(self) -> None:
        """The partition goes back to records that may come before the move that it waited for."""
        self._awaited = self._inheriting = None

    def _enter(self, offset: int) -> bool:
        """Finds the layout that applies at this offset, and tells whether its state is here."""
        layouts, partition = self.topic.layouts, self._partition
        layout = [one for one in layouts if one.start_of(partition) <= offset][-1]
        if partition >= layout.partitions:
            self._grow(layout)
            return False
        if layout.moved_at not in (None, self._inherited_at) and not self._take_inheritance(layout):
            return False
        later = layouts[layout.number + 1 :]
        self._first = layout.start_of(partition)
        self._end = later[0].start_of(partition) if later else _ENDLESS
        self._layouts, self._layout, self.partitions = layouts, layout, layout.partitions
        self._function = PARTITIONERS.get(layout.partitioner or "")
        self._familiar = set()
        return True

    def _learn(self, key: bytes) -> Violation | None:
        if self._end != _ENDLESS:
            return None
        evidence = self.topic.evidence_on(self._layout)
        if evidence.partitioner is not None:
            self.why = f"agreeing on the partitioner of {self.topic.topic}"
            return WAIT
        if self._follows_no_partitioner():
            return WAIT
        evidence.add(key, self._partition)
        if len(self._familiar) < MOST_KEYS:
            self._familiar.add(hash(key))
        return None

    def _follows_no_partitioner(self) -> bool:
        why = self.topic.why_unknown()
        self.why = why or self.why
        return bool(why)

    def _misplaced(self, key: bytes, offset: int, home: int) -> Violation:
        topic, layout, partition = self.topic, self._layout, self._partition
        if self._end == _ENDLESS:  # its producer may know of partitions that we don't
            if offset >= topic.ends.get(partition, 0):
                self.why = f"counting the partitions of {topic.topic}"
                topic.recount()
                return WAIT
            counts = range(layout.partitions + 1, topic.partitions + 1)  # added in several steps
            if any(partition == partition_of(layout.partitioner, key, count) for count in counts):
                self._grow(layout)
                return WAIT
        expected = (
            f"partition {home} of {layout.partitions}, where {layout.partitioner} puts this key"
        )
        return Violation(MISPLACED, "", expected, f"partition {partition}{self._cause(key)}")

    def _cause(self, key: bytes) -> str:
        layout, partition = self._layout, self._partition
        for earlier in self._layouts[: layout.number]:
            if earlier.partitions < layout.partitions and earlier.partition_of(key) == partition:
                return f", its place while the topic had {earlier.partitions} partitions"
        for name, function in PARTITIONERS.items():
            if function(key, layout.partitions) == partition:
                return f", where {name} puts it"
        return ""

    def _grow(self, layout: Layout) -> None:
        self.why = self.topic.error or f"following the added partitions of {self.topic.topic}"
        self.topic.grow(layout)

    def _take_inheritance(self, layout: Layout) -> bool:
        assert layout.moved_at is not None
        inherited = None
        if not self._memory.has_outlived(layout.moved_at):
            if self._awaited is None:
                self._awaited, self.why = layout, "fetching the state of keys that have moved"
            if self._inheriting is None and time.monotonic() >= self._retry_at:
                self._inheriting = self._inherit(layout)
            if self._inheriting is None or not self._inheriting.done():
                return False
            attempt, self._inheriting = self._inheriting, None
            if (error := attempt.exception()) is not None:
                self.why = str(error) if isinstance(error, EnforcerError) else repr(error)
                self._retry_at = time.monotonic() + RETRY_SECONDS
                return False
            inherited, self._inheritance = attempt.result(), attempt
        self._memory.inherited, self._inherited_at, self._awaited = inherited, layout.moved_at, None
        return True
