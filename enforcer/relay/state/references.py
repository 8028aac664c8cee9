"""One `references` clause on one partition: found, an orphan, or not known yet."""

from typing import Any

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.judge.verdict import MAX_VIOLATIONS
from enforcer.relay.state.parent import ParentValues
from enforcer.relay.state.progress import IN_FLIGHT_MS
from enforcer.rules.stream.rules import UNCHECKED, span
from enforcer.rules.stream.values import FieldValues
from enforcer.violation import Violation


class ReferenceCheck:
    def __init__(self, contract: Contract, path: str, parent: ParentValues | None) -> None:
        self.field = FieldValues(contract, path)
        self._target = str(contract.spec.fields[path].references)
        self.parent_name = self._target.partition(".")[0]
        self._parent = parent
        self._wait_ms = clock.milliseconds(contract.spec.stream.reference_wait)
        if parent is not None and parent.field.private:
            self.field.private = True
        # Of the record that waits: what was read, its time, and since when it has waited. A record
        # from the future has the clock as its time, which would otherwise run away as it waits.
        self._waiting: tuple[Any, int, int] | None = None

    @property
    def ready(self) -> bool:
        """Reading a large parent is no part of the wait; an unreachable one is."""
        return self._parent is None or self._parent.loaded or self._parent.error is not None

    def check(self, read: Any, time_ms: int) -> list[Violation] | None:
        """None until the parent has caught up, however long that takes."""
        parent, values = self._parent, self.field.each(read)
        if parent is None:
            return self._unchecked(f"no contract {self.parent_name} is loaded") if values else []
        # Read before the look-ups: the other order could miss a value and then pass its time.
        through_ms = parent.through_ms
        missing = [(at, value) for at, value in values if not parent.has(self.field.spelled(value))]
        if not missing:
            return []
        if parent.stopped:  # so is the relay, and the values may have been dropped
            return None
        if parent.overflow is not None:
            return self._unchecked(parent.overflow)
        if self._waiting is None:
            self._waiting = (read, time_ms, clock.now_ms())
        record_ms = self._waiting[1]
        if record_ms <= through_ms:
            rule, expected = f"{self.field.path}:references", f"a value of {self._target}"
            return [
                Violation(rule, self.field.path_at(at), expected, self.field.shown(value))
                for at, value in missing[:MAX_VIOLATIONS]
            ]
        # No answer can come sooner, and by then a value that was merely on its way is here.
        if clock.now_ms() >= record_ms + IN_FLIGHT_MS:
            parent.want(record_ms)
        return None

    def overdue(self) -> str:
        """Why a record still has no answer after `reference_wait`, if that is so."""
        if self._waiting is None or self._parent is None:
            return ""
        read, record_ms, since_ms = self._waiting
        if clock.now_ms() < since_ms + self._wait_ms or self.check(read, record_ms) is not None:
            return ""
        late = f"{self.parent_name} has not caught up within {span(self._wait_ms)}"
        return f"{late}: {self._parent.error or 'its relay is behind, held or not running'}"

    def move_on(self) -> None:
        """The next check is of another record."""
        self._waiting = None

    def close(self) -> None:
        if self._parent is not None:
            self._parent.release()

    def _unchecked(self, why: str) -> list[Violation]:
        return [Violation(UNCHECKED, "", f"{self.field.path} checked against {self._target}", why)]
