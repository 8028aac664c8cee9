"""`unique` and `transitions` for a table, whose records are versions of the row that a key names.

Each rule wraps the plain one, and still reads that one's entries as they are stored. What it knows
beyond them goes into further tables of the same memory, each with a tag of its own and 8 bytes of
state. Asking a rule changes nothing: it proposes what to remember.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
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
Proposal = tuple[Violation | None, list[Change]]

# States that are no hash.
_UNKNOWN = b"\xff" * STATE_BYTES
_NOBODY = b"\xfe" * STATE_BYTES


class RowRule(ABC):
    def __init__(self, plain: RememberingRule, keyed: RememberingRule) -> None:
        """The hashes of `keyed` are fit to cover the record's key."""
        self.rule, self.window_ms, self.private = plain.rule, plain.window_ms, keyed.private
        self.fields = list(plain.fields)
        self.tags = [plain.tag]
        self._hash = keyed.hashed

    @abstractmethod
    def propose(
        self, memory: Memory, values: Values, key: bytes | None, time_ms: int, event: Event
    ) -> Proposal:
        """A violation, if any, and what to remember if the record is forwarded."""

    def _table(self, name: bytes) -> bytes:
        self.tags.append(self._hash([b"table", name])[:TAG_BYTES])
        return self.tags[-1]


class UniqueRows(RowRule):
    """A value is taken while the row that was last published with it still has it.

    One table gives each value's row, and another each row's value. So a row frees its value
    without naming it, which an update or a delete does only under REPLICA IDENTITY FULL.
    """

    def __init__(self, contract: Contract, plain: UniqueRule, keyed: UniqueRule) -> None:
        super().__init__(plain, keyed)
        self._plain, self._columns = plain, len(plain.fields)
        earlier = earlier_paths(contract, [field.path for field in plain.fields])
        self.fields += [FieldValues(contract, path) for path in earlier]
        self._owners, self._holdings = self._table(b"owners"), self._table(b"holdings")
        # Its one entry salts the values' hashes, so a truncate frees them all at once.
        self._truncates, self._last_truncate = self._table(b"truncates"), self._hash([])

    def propose(
        self, memory: Memory, values: Values, key: bytes | None, time_ms: int, event: Event
    ) -> Proposal:
        truncate = memory.recall(self._truncates, self._last_truncate)
        salt = b"" if truncate is None else truncate[1]
        if event.operation == "t":
            salt = self._hash([salt, b"%d" % time_ms])[:STATE_BYTES]
            return None, [(self._truncates, self._last_truncate, time_ms, salt)]
        own = () if values is None or event.operation == "d" else values[: self._columns]
        if event.operation in KEYLESS_OPERATIONS or any(map(is_placeholder, own)):
            return None, []
        parts = self._plain.parts(own) if own else None
        earlier = self._plain.parts(values[self._columns :]) if values else None
        has_changed = bool(earlier) and earlier != parts
        changes: list[Change] = []
        if earlier and has_changed:
            digest, seen = self._claim(memory, earlier, salt)
            if seen is not None and seen[1] == _UNKNOWN:
                changes.append((self._owners, digest, seen[0], _NOBODY))
        row = _UNKNOWN if key is None else self._hash([key])[:STATE_BYTES]
        if parts is None:
            return None, changes if key is None else [*changes, self._holding(row, time_ms, None)]

        digest, seen = self._claim(memory, parts, salt)
        at_ms = time_ms if seen is None else max(time_ms, seen[0])
        changes.append((self._owners, digest, at_ms, row))
        if key is not None:
            changes.append(self._holding(row, at_ms, digest[:STATE_BYTES]))
        if not all(_has_room(memory, change) for change in changes):
            return self._plain.no_room(), []
        if seen is None or abs(time_ms - seen[0]) >= self.window_ms:
            return None, changes
        if seen[1] == _UNKNOWN:
            # A snapshot's row replaces its earlier version only if it has a key.
            may_repeat = event.operation == "u" if key is None else event.operation != "c"
            is_taken = has_changed or not may_repeat
        else:
            holding = None if seen[1] == row else memory.recall(self._holdings, seen[1] * 2)
            is_taken = holding is not None and holding[1] == digest[:STATE_BYTES]
        return self._plain.duplicate(own, abs(time_ms - seen[0])) if is_taken else None, changes

    def _holding(self, row: bytes, time_ms: int, value: bytes | None) -> Change:
        # A row's hash is a state in the other table, and so half as long as a digest.
        return self._holdings, row * 2, time_ms, value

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

    def __init__(self, plain: TransitionsRule) -> None:
        super().__init__(plain, plain)
        self._plain = plain
        self._legal, self._illegal = self._table(b"legal"), self._table(b"illegal")

    def propose(
        self, memory: Memory, values: Values, key: bytes | None, time_ms: int, event: Event
    ) -> Proposal:
        plain = self._plain
        if key is None:
            return plain.check(memory, values, None, time_ms)[0], []
        row = self._hash([key])
        if values is None or event.operation == "d":
            return None, [(tag, row, time_ms, None) for tag in self.tags]
        if values[0] is None or is_placeholder(values[0]):
            return None, []
        state = plain.state_of(values[0])
        entries = [memory.recall(tag, row) for tag in self.tags]
        changes: list[Change] = [(plain.tag, row, max(time_ms, (entries[0] or (0,))[0]), state)]
        if not _has_room(memory, changes[0]):
            return plain.no_room(), []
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
            return None, changes
        origin = forwarded if event.replayed else legal or forwarded
        if origin is None or origin == _UNKNOWN or plain.allows(origin, state):
            return None, changes
        if illegal and not event.replayed:
            origin = illegal
            if plain.allows(origin, state):
                return None, changes
        return plain.refusal(origin, values[0]), changes

    def follow(
        self, memory: Memory, values: Values, key: bytes | None, time_ms: int, event: Event
    ) -> list[Change]:
        """What to remember of a dead letter that later changes pass: the database has made it.

        One that can't be read comes as a tombstone does, and leaves the row's state unknown.
        """
        if key is None or event.replayed:
            return []
        violation, proposed = self.propose(memory, values, key, time_ms, event)
        if not proposed:
            return []
        _, row, at_ms, state = proposed[0]
        changes: list[Change] = []
        if violation is not None:
            changes = [(self._illegal, row, at_ms, state)]
        elif state is not None or any(memory.recall(tag, row) for tag in self.tags):
            changes = [(self._legal, row, at_ms, state or _UNKNOWN)]
            changes.append((self._illegal, row, at_ms, None))
        # Without room the rule goes by the last forwarded state, which is only stricter.
        return [change for change in changes if _has_room(memory, change)]


def _has_room(memory: Memory, change: Change) -> bool:
    tag, digest, _, state = change
    return state is None or not memory.is_full(tag) or memory.recall(tag, digest) is not None
