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
        # A record from the future has the clock as its time, which would run away as it waits.
        self._record_ms: int | None = None
        # The record time that the parent was first found short of, and when. Records that were
        # queued behind that one have waited too, so a stall costs one wait, not one each.
        self._stall: tuple[int, int] | None = None
        self._gave_up = False

    @property
    def ready(self) -> bool:
        """Reading a large parent is no part of the wait; an unreachable one is."""
        return self._parent is None or self._parent.loaded or self._parent.error is not None

    def check(self, read: Any, time_ms: int) -> list[Violation] | None:
        """None until the parent has caught up or the wait has run out."""
        parent, values = self._parent, self.field.each(read)
        if parent is None:
            return self._unchecked(f"no contract {self.parent_name} is loaded") if values else []
        # Read before the look-ups: the other order could miss a value and then pass its time.
        through_ms = parent.through_ms
        missing = [(at, value) for at, value in values if not parent.has(self.field.spelled(value))]
        if not missing:
            return []
        if parent.overflow is not None:
            return self._unchecked(parent.overflow)
        record_ms = self._record_ms = time_ms if self._record_ms is None else self._record_ms
        if record_ms <= through_ms:
            rule, expected = f"{self.field.path}:references", f"a value of {self._target}"
            return [
                Violation(rule, self.field.path_at(at), expected, self.field.shown(value))
                for at, value in missing[:MAX_VIOLATIONS]
            ]
        # No answer can come sooner, and by then a value that was merely on its way is here.
        if clock.now_ms() >= record_ms + IN_FLIGHT_MS:
            parent.want(record_ms)
        if self._stall is None or self._stall[0] <= through_ms:
            self._stall, self._gave_up = (record_ms, clock.now_ms()), False
        if clock.now_ms() < max(record_ms, self._stall[1]) + self._wait_ms:
            return None
        self._gave_up = True
        late = f"{self.parent_name} did not catch up within {span(self._wait_ms)}"
        return self._unchecked(f"{late}: {parent.error}" if parent.error else late)

    def move_on(self) -> None:
        """The next check is of another record."""
        self._record_ms = None
        if not self._gave_up:
            self._stall = None

    def close(self) -> None:
        if self._parent is not None:
            self._parent.release()

    def _unchecked(self, why: str) -> list[Violation]:
        return [Violation(UNCHECKED, "", f"{self.field.path} checked against {self._target}", why)]
