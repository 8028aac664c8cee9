"""The values of one field on a parent's published topic, followed by a thread of its own.

Invariant: every value that the parent's relay publishes for a record timed up to `through_ms`
is in the table before `through_ms` says so. Values are only added: removing one at a tombstone
would make an orphan of an older child that we happened to judge late. Only `enforcer erase` takes
values away. It names records, and the table is then made again without them. A value thus stays if
another record has it, and returns when one is written anew.

For a contract that refers to itself, such a value may instead still be in its `Lookahead`.
"""

import threading
import time
from collections import deque
from contextlib import closing

import structlog
from confluent_kafka import Message

from enforcer import clock
from enforcer.backoff import Backoff
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import Follower
from enforcer.relay.state.erased import ErasedRecords
from enforcer.relay.state.lookahead import Lookahead, Probe
from enforcer.relay.state.progress import NEVER, ParentProgress
from enforcer.relay.state.reader import FieldReader, Found
from enforcer.rules.stream.table import DigestTable
from enforcer.rules.stream.values import FieldValues, digest_of

log = structlog.get_logger()

MAX_VALUES = 10_000_000
POLL_SECONDS = 0.1
RETRY_SECONDS = 1.0
NEAR_MS = 3000  # a parent that is further behind is asked less often
# A rebalance or a reload closes partitions and opens them again moments later.
LINGER_SECONDS = 60.0


class ParentValues:
    """Starts with one user, who must `release` it."""

    def __init__(
        self, cluster: Cluster, contract: Contract, path: str, ahead: Lookahead | None = None
    ) -> None:
        self.field = FieldValues(contract, path)
        self.ahead = ahead
        self.loaded = False  # it has read all that the topic held at the start
        self.through_ms = NEVER
        self.error: str | None = None
        self.overflow: str | None = None
        self._cluster = cluster
        self._contract = contract
        self._topic = contract.spec.topics.published
        self._values = DigestTable(0)
        self._filling = self._values  # another, while the topic is read again after an erasure
        self._erased = ErasedRecords(cluster, self._topic)
        # The follower has moved past these, so they must outlast an outage of the registry.
        self._unread: deque[Message] = deque()
        self._backoff = Backoff(first=POLL_SECONDS, most=RETRY_SECONDS)
        self._wanted_ms = NEVER
        self._users = 1
        self._unused_since = 0.0
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="parent", daemon=True)
        self._thread.start()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def has(self, spelled: bytes) -> bool:
        return digest_of(spelled) in self._values

    def has_digest(self, digest: bytes) -> bool:
        return digest in self._values

    def want(self, record_ms: int) -> None:
        """Asks for `through_ms` to be brought up to this time."""
        with self._lock:
            self._wanted_ms = max(self._wanted_ms, record_ms)

    def retain(self) -> bool:
        """False if it has stopped already."""
        with self._lock:
            self._users += 1
            return not self.stopped

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            self._unused_since = time.monotonic()

    def stop(self) -> None:
        self._stop.set()

    def join(self) -> None:
        self._thread.join(4 * POLL_SECONDS)

    def _running(self) -> bool:
        with self._lock:
            if not self._users and time.monotonic() - self._unused_since > LINGER_SECONDS:
                self._stop.set()
        return not self.stopped

    def _run(self) -> None:
        with closing(self._erased):
            while self._running():
                self._read_from_start()
                self._filling = DigestTable(0)
                self._unread.clear()
        self._values = DigestTable(0)
        if self.ahead is not None:
            self.ahead.close()

    def _read_from_start(self) -> None:
        """Returns once a record that it may have read is erased."""
        with closing(Follower(self._cluster, self._topic)) as follower:
            version = None
            while self._running() and version in (None, self._erased.version):
                try:
                    if version is None:
                        self._erased.catch_up()
                        version = self._erased.version
                    self._follow(follower, version)
                except Exception as error:
                    # The text of an error that isn't ours might quote a record.
                    why = str(error) if isinstance(error, EnforcerError) else type(error).__name__
                    name = self._contract.name
                    log.warning("cannot follow a referenced contract", contract=name, why=why)
                    self.error = why
                    self._backoff.failed(time.monotonic())
                    self._stop.wait(self._backoff.delay(self._backoff.failures))

    def _follow(self, follower: Follower, version: int) -> None:
        """Returns at an erasure, or when the topic was recreated, which voids the awaited ends."""
        # Past open transactions too: one may have committed its offsets but not yet its records.
        ahead = self.ahead
        probe: Probe | None = ahead.probe() if ahead else None
        ends, topic_id = follower.refresh(), follower.topic_id
        reader = FieldReader(self._cluster, self._contract, [self.field.path])
        progress = ParentProgress(self._cluster, self._contract)
        target: int | None = NEVER  # what `through_ms` becomes once `ends` are reached
        probe_at = 0.0
        while self._running():
            # A row that is on its way must stop counting soon after it is dead-lettered.
            asked = self._wanted_ms > self.through_ms or (ahead is not None and ahead.holds_rows)
            if asked and target is None and time.monotonic() >= probe_at:
                # In this order, the ends cover all that was relayed.
                probe = ahead.probe() if ahead else None
                target = probe.through_ms if probe else progress.through_ms()
                ends = follower.refresh()
                near = clock.now_ms() - target < NEAR_MS
                probe_at = time.monotonic() + (POLL_SECONDS if near else RETRY_SECONDS)
                reader.judge.forget_unknown()
            self._erased.poll()
            if follower.topic_id != topic_id or self._erased.version != version:
                return
            while self._unread:
                if not self._erased.has(topic_id, self._unread[0]):
                    self._add(reader.read(self._unread[0]))
                self._unread.popleft()
            is_busy = ahead is not None and ahead.read(self._filling.__contains__)
            if target is not None and follower.reached(ends):
                self._values, self.loaded = self._filling, True
                if ahead is None or probe is None or ahead.settle(probe):
                    self.through_ms, target = max(self.through_ms, target), None
                    self.error = None
                    self._backoff.reset()
            self._unread.extend(follower.poll(0 if is_busy else POLL_SECONDS))

    def _add(self, found: Found | None) -> None:
        for _, value in self.field.each(found.values[0]) if found else ():
            spelled = self.field.spelled(value)
            if len(self._filling) < MAX_VALUES:
                self._filling.put(digest_of(spelled), b"")
            elif self.overflow is None and digest_of(spelled) not in self._filling:
                self.overflow = f"{self._topic} has more than {MAX_VALUES:,} distinct values"
                log.error("a referenced contract is too large", why=self.overflow)
