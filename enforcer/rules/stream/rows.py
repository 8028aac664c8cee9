"""`unique` and `transitions` for a table, whose records are versions of the row that a key names.

Each rule wraps the plain one, and keeps that one's entries as they are stored. What it knows
beyond them goes into further tables of the same memory, each with a tag of its own and 8 bytes
of state. `propose` and `after_refusal` change nothing: they say what to remember if the record
is forwarded, and if it is dead-lettered.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from enforcer.contract.contract import Contract
from enforcer.rules.stream.events import Event, earlier_paths
from enforcer.rules.stream.memory import CLEARED, STATE_BYTES, TAG_BYTES, Change, Memory
from enforcer.rules.stream.values import FieldValues
from enforcer.schema.debezium import KEYLESS_OPERATIONS, is_placeholder
from enforcer.violation import Violation

if TYPE_CHECKING:
    from enforcer.rules.stream.rules import RememberingRule, TransitionsRule, UniqueRule

Values = tuple[Any, ...] | None  # None for a tombstone

# States that are no hash.
_UNKNOWN = b"\xff" * STATE_BYTES
_NOBODY = b"\xfe" * STATE_BYTES


class RowRule:
    """Knows a change that the connector sends again after a restart, by its place in the log.

    Such a change was judged when it first came. The row has moved on since, so it is forwarded
    and leaves the state alone, unless this rule refused it then.
    """

    def __init__(self, contract: Contract, plain: RememberingRule, keyed: RememberingRule) -> None:
        """The hashes of `keyed` are fit to cover the record's key."""
        self.rule, self.window_ms, self.private = plain.rule, plain.window_ms, keyed.private
        self._columns = len(plain.fields)
        earlier = earlier_paths(contract, [field.path for field in plain.fields])
        self.fields = [*plain.fields, *(FieldValues(contract, path) for path in earlier)]
        self.tags = [plain.tag]
        self._hash = keyed.hashed
        self._strict = contract.spec.key.order == "strict"
        self._positions = self._table(b"positions")  # by key, of the last forwarded change
        self._refusals = self._table(b"refusals")  # by key and position

    def propose(
        self,
        memory: Memory,
        values: Values,
        key: bytes | None,
        time_ms: int,
        event: Event,
        changes: list[Change],
    ) -> Violation | None:
        """Adds to `changes` what to remember if the record is forwarded."""
        row = None if key is None else self._hash([key])
        if row is None or event.position is None or event.source_ms is None:
            return self._judge(memory, values, row, time_ms, event, changes)
        position = event.position.to_bytes(STATE_BYTES)
        last = memory.recall(self._positions, row)
        # Both must agree, since a restored database starts its log anew and a clock can go back.
        is_old = last is not None and position < last[1] and event.source_ms <= last[0]
        was_refused = self._recall(memory, self._refusals, row, position) is not None
        judged = event._replace(replayed=True) if was_refused else event
        if not is_old:
            _remember(memory, changes, (self._positions, row, event.source_ms, position))
        elif event.operation != "r":
            # Under `strict`, letters keep their order, so an old one was sent twice as well.
            if not was_refused and (self._strict or not event.replayed):
                return None
            changes = []
        return self._judge(memory, values, row, time_ms, judged, changes)

    def after_refusal(
        self, memory: Memory, values: Values, key: bytes | None, time_ms: int, event: Event
    ) -> list[Change]:
        """What to remember of a dead letter. One that can't be read comes as a tombstone does."""
        changes: list[Change] = []
        if key is None or event.replayed:
            return changes
        row = self._hash([key])
        proposed: list[Change] = []
        violation = self.propose(memory, values, key, time_ms, event, proposed)
        is_refused = violation is not None and violation.rule == self.rule
        if event.position is not None:
            digest = self._hash([row, event.position.to_bytes(STATE_BYTES)])
            if memory.recall(self._refusals, digest):
                return changes
            if is_refused:
                _remember(memory, changes, (self._refusals, digest, time_ms, _UNKNOWN))
        if not self._strict:
            self._follow_table(memory, proposed, is_refused, changes)
        return changes

    def _judge(
        self,
        memory: Memory,
        values: Values,
        row: bytes | None,
        time_ms: int,
        event: Event,
        changes: list[Change],
    ) -> Violation | None:
        raise NotImplementedError

    def _follow_table(
        self, memory: Memory, proposed: list[Change], is_refused: bool, changes: list[Change]
    ) -> None:
        """The database has made the change, although consumers do not get it."""

    def _table(self, name: bytes) -> bytes:
        self.tags.append(self._hash([b"table", name])[:TAG_BYTES])
        return self.tags[-1]

    def _recall(self, memory: Memory, tag: bytes, *parts: bytes) -> tuple[int, bytes] | None:
        return memory.recall(tag, self._hash(list(parts)))


class UniqueRows(RowRule):
    """A value is taken while the row that last had it still has it.

    One table gives each value's row, and another each row's value. So a row frees its value
    without naming it, which an update or a delete does only under REPLICA IDENTITY FULL.
    """

    def __init__(self, contract: Contract, plain: UniqueRule, keyed: UniqueRule) -> None:
        super().__init__(contract, plain, keyed)
        self._plain = plain
        self._owners, self._holdings = self._table(b"owners"), self._table(b"holdings")
        # Its one entry salts the values' hashes, so a truncate frees them all at once.
        self._truncates, self._last_truncate = self._table(b"truncates"), self._hash([])

    def _judge(
        self,
        memory: Memory,
        values: Values,
        row: bytes | None,
        time_ms: int,
        event: Event,
        changes: list[Change],
    ) -> Violation | None:
        truncate = memory.recall(self._truncates, self._last_truncate)
        salt = b"" if truncate is None else truncate[1]
        if event.operation in KEYLESS_OPERATIONS:
            if event.operation == "t":
                salt = self._hash([salt, b"%d" % time_ms])[:STATE_BYTES]
                changes.append((self._truncates, self._last_truncate, time_ms, salt))
            return None
        own = () if values is None or event.operation == "d" else values[: self._columns]
        if any(map(is_placeholder, own)):
            return None
        parts = self._plain.parts(own) if own else None
        earlier = self._plain.parts(values[self._columns :]) if values else None
        if earlier and earlier != parts:
            digest, seen = self._claim(memory, earlier, salt)
            if seen is not None and seen[1] == _UNKNOWN:
                changes.append((self._owners, digest, seen[0], _NOBODY))
        owner = _UNKNOWN if row is None else row[:STATE_BYTES]
        if parts is None:
            if row is not None:
                changes.append((self._holdings, owner * 2, time_ms, None))
            return None

        digest, seen = self._claim(memory, parts, salt)
        if seen is None and memory.is_full(self._owners):
            return self._plain.no_room()
        at_ms = time_ms if seen is None else max(time_ms, seen[0])
        changes.append((self._owners, digest, at_ms, owner))
        if row is not None:
            changes.append((self._holdings, owner * 2, at_ms, digest[:STATE_BYTES]))
        if seen is None or abs(time_ms - seen[0]) >= self.window_ms:
            return None
        if seen[1] == _UNKNOWN:  # it may be this row, unless that has just got the value
            is_taken = event.operation == "c" or bool(earlier and earlier != parts)
        else:
            holding = None if seen[1] == owner else memory.recall(self._holdings, seen[1] * 2)
            is_taken = holding is not None and holding[1] == digest[:STATE_BYTES]
        return self._plain.duplicate(own, abs(time_ms - seen[0])) if is_taken else None

    def _claim(
        self, memory: Memory, parts: list[bytes], salt: bytes
    ) -> tuple[bytes, tuple[int, bytes] | None]:
        """The values' digest, and when and by which row they were last forwarded.

        The row is unknown in a table without a key, and in the plain rule's entries.
        """
        digest = self._hash([salt, *parts])
        seen = memory.recall(self._owners, digest)
        if seen is None and not salt:
            seen = memory.recall(self._plain.tag, self._plain.hashed(parts))
            return digest, seen and (seen[0], _UNKNOWN)
        return digest, seen


class RowTransitions(RowRule):
    """An update is judged from the state that the row had in the database.

    The plain rule's entry is the last forwarded state. Dead letters since then leave two more:
    the last state that was reached legally, and a later one that was not. From the latter a row
    may go on, or it may be put right with a step that the former allows.
    """

    def __init__(self, contract: Contract, plain: TransitionsRule) -> None:
        super().__init__(contract, plain, plain)
        self._plain = plain
        self._legal, self._illegal = self._table(b"legal"), self._table(b"illegal")

    def _judge(
        self,
        memory: Memory,
        values: Values,
        row: bytes | None,
        time_ms: int,
        event: Event,
        changes: list[Change],
    ) -> Violation | None:
        plain = self._plain
        if row is None:
            return plain.check(memory, values, None, time_ms)[0]
        tags = (plain.tag, self._legal, self._illegal)
        if values is None or event.operation == "d":
            changes += [(tag, row, time_ms, None) for tag in tags]
            return None
        if values[0] is None or is_placeholder(values[0]):
            return None
        state = plain.state_of(values[0])
        entries = [memory.recall(tag, row) for tag in tags]
        if entries[0] is None and memory.is_full(plain.tag):
            return plain.no_room()
        changes.append((plain.tag, row, max(time_ms, (entries[0] or (time_ms,))[0]), state))
        forwarded, legal, illegal = (
            one[1] if one and one[1] != CLEARED and time_ms - one[0] < self.window_ms else None
            for one in entries
        )
        # A replayed letter is older than the others of its key, unless it is the one remembered.
        if entries[1] and (not event.replayed or state in (legal, illegal)):
            changes.append((self._legal, row, time_ms, None))
        if entries[2] and (not event.replayed or state == illegal):
            changes.append((self._illegal, row, time_ms, None))
        if event.operation in ("c", "r") or state == legal:
            return None

        # Unless the database logs whole rows, `before` has null or empty text in this column.
        before = values[1] if len(values) > 1 and values[1] != "" else None
        told = None if before is None or is_placeholder(before) else plain.state_of(before)
        known = forwarded if event.replayed else legal or forwarded
        origins = [one for one in (told, known) if one not in (None, _UNKNOWN)]
        if origins and illegal and told is None and not event.replayed:
            origins.insert(0, illegal)
        if not origins or any(plain.allows(origin, state) for origin in origins):
            return None
        return plain.refusal(origins[0], values[0])

    def _follow_table(
        self, memory: Memory, proposed: list[Change], is_refused: bool, changes: list[Change]
    ) -> None:
        for tag, row, time_ms, state in proposed:
            if tag != self._plain.tag:
                continue
            if is_refused:
                _remember(memory, changes, (self._illegal, row, time_ms, state))
            elif state is not None or memory.recall(tag, row) or memory.recall(self._legal, row):
                _remember(memory, changes, (self._legal, row, time_ms, state or _UNKNOWN))
                changes.append((self._illegal, row, time_ms, None))


def _remember(memory: Memory, changes: list[Change], change: Change) -> None:
    """A table that is full takes no new key, which can only make the rule stricter."""
    if not memory.is_full(change[0]) or memory.recall(change[0], change[1]):
        changes.append(change)
