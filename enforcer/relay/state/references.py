"""One `references` clause on one partition: found, an orphan, or not known yet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.judge.verdict import MAX_VIOLATIONS
from enforcer.relay.state.lookahead import NO_PARENT, Lookahead
from enforcer.relay.state.parent import ParentValues
from enforcer.relay.state.progress import IN_FLIGHT_MS
from enforcer.relay.state.snapshots import Seen, SnapshotWait
from enforcer.rules.stream.events import Event
from enforcer.rules.stream.rules import UNCHECKED, span
from enforcer.rules.stream.values import FieldValues, digest_of
from enforcer.schema.debezium import is_placeholder
from enforcer.violation import Violation

# So far up a chain of rows that are all on their way, an orphan is looked for. A circle passes.
MOST_ANCESTORS = 32
MOST_REFUSED = 1_000_000


class Child(NamedTuple):
    """What is known of a record, besides the value to look up."""

    event: Event = Event()
    partition: int = 0
    offset: int = 0


@dataclass
class _Wait:
    read: Any
    child: Child
    # A record from the future has the clock as its time, which would otherwise run away.
    record_ms: int
    since_ms: int
    through_ms: int | None = None  # how far the parent must catch up, once that is known
    why: str = ""  # until then
    given_up: bool = False


class ReferenceCheck:
    def __init__(
        self,
        contract: Contract,
        path: str,
        parent: ParentValues | None,
        snapshots: SnapshotWait | None = None,
    ) -> None:
        self.field = FieldValues(contract, path)
        self._target = str(contract.spec.fields[path].references)
        self.parent_name = self._target.partition(".")[0]
        self._parent = parent
        self._wait_ms = clock.milliseconds(contract.spec.stream.reference_wait)
        if parent is not None and parent.field.private:
            self.field.private = True
        self._cdc, self._snapshots = bool(contract.spec.cdc), snapshots
        self._ahead = parent.ahead if parent and self.parent_name == contract.name else None
        self._refused: set[int] = set()  # offsets that `_ahead` may still take to be on their way
        self._pruned_at = 0
        self._waiting: _Wait | None = None

    @property
    def why(self) -> str:
        """Of the record that waits."""
        return (
            self._waiting and self._waiting.why
        ) or f"waiting for {self.parent_name} to catch up"

    @property
    def ready(self) -> bool:
        """Reading a large parent is no part of the wait; an unreachable one is."""
        return self._parent is None or self._parent.loaded or self._parent.error is not None

    def check(
        self, read: Any, time_ms: int, describe: Callable[[], Child] = Child
    ) -> list[Violation] | None:
        """None until the parent has caught up, however long that takes."""
        parent, values = self._parent, self.field.each(read)
        if parent is None:
            return self._unchecked(f"no contract {self.parent_name} is loaded") if values else []
        # Read before the look-ups: the other order could miss a value and then pass its time.
        through_ms = parent.through_ms
        ends = self._ahead.ends if self._ahead else None
        missing = [(at, value) for at, value in values if not parent.has(self.field.spelled(value))]
        if not missing:
            return []
        child = describe()
        if self._cdc:
            if child.event.operation == "d":  # a flattened delete has zeros in its columns
                return []
            missing = [(at, value) for at, value in missing if not is_placeholder(value)]
        is_decided = ends is None or child.offset < ends.get(child.partition, 0)
        if self._ahead is not None:
            coming = [self._is_coming(parent, self._ahead, value, child) for _, value in missing]
            missing = [one for one, found in zip(missing, coming, strict=True) if not found]
            is_decided = is_decided and None not in coming
        if not missing:
            return []
        if parent.stopped:  # so is the relay, and the values may have been dropped
            return None
        if overflow := parent.overflow or (self._ahead and self._ahead.overflow):
            return self._unchecked(overflow)
        wait = self._waiting = self._waiting or _Wait(read, child, time_ms, clock.now_ms())
        # No answer can come sooner, and by then a value that was merely on its way is here.
        if wait.record_ms > through_ms and clock.now_ms() < wait.record_ms + IN_FLIGHT_MS:
            return None
        if (needed_ms := self._needed_ms(wait)) is None:
            return None
        if needed_ms <= through_ms and is_decided:
            if wait.given_up:
                return self._unchecked(wait.why)
            rule, expected = f"{self.field.path}:references", f"a value of {self._target}"
            return [
                Violation(rule, self.field.path_at(at), expected, self.field.shown(value))
                for at, value in missing[:MAX_VIOLATIONS]
            ]
        parent.want(max(needed_ms, through_ms + 1))
        return None

    def _needed_ms(self, wait: _Wait) -> int | None:
        """None while the connector may yet send the parent."""
        if self._snapshots is None:
            return wait.record_ms
        if wait.through_ms is None:
            # What would show the end of an old letter's snapshot may have left ingress long ago.
            event = Event() if wait.child.event.replayed else wait.child.event
            found = self._snapshots.outlook(Seen(wait.record_ms, event))
            wait.why, wait.given_up = found.why, found.given_up
            wait.through_ms = None if found.why and not found.given_up else found.through_ms
        return wait.through_ms

    def _is_coming(
        self, parent: ParentValues, ahead: Lookahead, value: Any, child: Child
    ) -> bool | None:
        """None while a row that was just dead-lettered may have an earlier, published version."""
        digest = digest_of(self.field.spelled(value))
        for _ in range(MOST_ANCESTORS):
            # In this order, a row that is being published is found in one place or the other.
            row = ahead.coming(digest)
            if digest == NO_PARENT or parent.has_digest(digest):
                break
            if row is None:
                return False
            if row.partition == child.partition and row.offset < child.offset:
                return None if row.offset in self._refused else True
            digest = row.parent
        return True

    def overdue(self) -> str:
        """Why a record still has no answer after `reference_wait`, if that is so."""
        wait = self._waiting
        if wait is None or self._parent is None or clock.now_ms() < wait.since_ms + self._wait_ms:
            return ""
        if self.check(wait.read, wait.record_ms, lambda: wait.child) is not None:
            return ""
        late = f"{self.parent_name} has not caught up within {span(self._wait_ms)}"
        why = self._parent.error or wait.why or "its relay is behind, held or not running"
        return f"{late}: {why}"

    def note_letter(self, partition: int, offset: int) -> None:
        """This record of the contract's own will not be published, so it is nobody's parent."""
        if self._ahead is not None:
            relayed = self._ahead.relayed.get(partition, 0)
            if relayed != self._pruned_at:
                self._refused = {one for one in self._refused if one >= relayed}
                self._pruned_at = relayed
            if len(self._refused) < MOST_REFUSED:
                self._refused.add(offset)

    def move_on(self) -> None:
        """The next check is of another record."""
        self._waiting = None

    def close(self) -> None:
        if self._parent is not None:
            self._parent.release()

    def _unchecked(self, why: str) -> list[Violation]:
        return [Violation(UNCHECKED, "", f"{self.field.path} checked against {self._target}", why)]
