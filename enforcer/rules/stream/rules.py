# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""`unique` and `transitions`. Checking changes nothing: it proposes what to remember."""

from datetime import timedelta
from hashlib import blake2b
from typing import Any, NamedTuple

import cython

from enforcer.contract.contract import Contract
from enforcer.contract.model import Transitions, Unique
from enforcer.contract.values import format_duration
from enforcer.rules.stream import memory as stream_memory
from enforcer.rules.stream.hashing import KeyedHash
from enforcer.rules.stream.memory import CLEARED, STATE_BYTES, TAG_BYTES, Change, Memory
from enforcer.rules.stream.values import FieldValues
from enforcer.rules.values import shortened
from enforcer.violation import Violation

UNCHECKED = "stream.unchecked"
MOST_CACHED_STATES = 256
MOST_CACHED_STATE_LENGTH = 100

_NOTHING = cython.declare(tuple, (None, None))


class Secrets(NamedTuple):
    """A plain hash of an email address can be guessed, so every hash is keyed."""

    salt: bytes
    mask_key: bytes | None = None

    def key(self, *, private: bool) -> bytes:
        # Only pii depends on the mask key, so that changing it leaves other state alone.
        return blake2b(self.salt + ((self.mask_key or b"") if private else b"")).digest()


def span(milliseconds: int) -> str:
    """As a contract writes a duration, but with a fraction in place of thousands of `ms`."""
    if milliseconds % 1000:
        return f"{milliseconds / 1000:.3f}".rstrip("0") + "s"
    return format_duration(timedelta(milliseconds=milliseconds))


@cython.cclass
class _RememberingRule:
    rule = cython.declare(str, visibility="readonly")
    fields = cython.declare(list, visibility="readonly")
    window_ms = cython.declare(cython.longlong, visibility="readonly")
    tag = cython.declare(bytes, visibility="readonly")
    private = cython.declare(cython.bint, visibility="readonly")
    _hash: Any

    def __init__(self, rule: str, fields: list[FieldValues], within: timedelta, key: bytes) -> None:
        self.rule = rule
        self.fields = fields
        self.window_ms = max(within // timedelta(milliseconds=1), 1)
        prefix = " ".join([rule, *[field.path for field in fields], ""])
        self._hash = KeyedHash(key, prefix.encode()).digest
        self.tag = self._hash([])[:TAG_BYTES]

    def _no_room(self) -> Violation:
        limit = f"{stream_memory.MAX_KEYS:,}"
        observed = f"{limit} keys in this partition already; add partitions or shorten `within`"
        return Violation(UNCHECKED, "", f"room for {self.rule} to remember this record", observed)


@cython.final
@cython.cclass
class UniqueRule(_RememberingRule):
    _spellers: list[Any]

    def __init__(self, contract: Contract, clause: Unique, secrets: Secrets) -> None:
        # Sorted, so that reordering the fields keeps the state.
        fields = [FieldValues(contract, path) for path in sorted(set(clause.fields))]
        self.private = any(field.private for field in fields)
        key = secrets.key(private=self.private)
        super().__init__("stream.unique", fields, clause.within, key)
        self._spellers = [field.spelled for field in fields]

    def check(
        self, memory: Memory, values: tuple[Any, ...] | None, _key: bytes | None, time_ms: int
    ) -> tuple[Violation | None, Change | None]:
        if values is None:
            return _NOTHING
        parts: list[bytes] = []
        for value in values:
            if value is None:
                return _NOTHING
            parts.append(self._spellers[len(parts)](value))
        digest = self._hash(parts)
        seen = memory.recall(self.tag, digest)
        if seen is None:
            if memory.is_full(self.tag):
                return self._no_room(), None
            return None, (self.tag, digest, time_ms, b"")
        change = (self.tag, digest, max(time_ms, seen[0]), b"")
        apart = abs(time_ms - seen[0])
        if apart >= self.window_ms:
            return None, change
        names = " and ".join([field.path for field in self.fields])
        pairs = zip(self.fields, values, strict=True)
        shown = ", ".join([f"{field.path}={field.shown(value)}" for field, value in pairs])
        expected = f"no other record with this {names} within {span(self.window_ms)}"
        observed = f"{shown} again, {span(apart)} apart"
        return Violation(self.rule, self.fields[0].path, expected, observed), change


@cython.final
@cython.cclass
class TransitionsRule(_RememberingRule):
    _allow: Any
    _cdc: Any
    _names: dict[bytes, str]
    _states: dict[str, bytes]

    def __init__(self, contract: Contract, clause: Transitions, secrets: Secrets) -> None:
        field = FieldValues(contract, clause.field)
        equals = contract.spec.key.equals
        # A key that no field accounts for is as private as anything in the contract.
        self.private = field.private or (contract.is_pii(equals) if equals else contract.has_pii)
        key = secrets.key(private=self.private)
        super().__init__("stream.transitions", [field], clause.within, key)
        self._allow, self._cdc = clause.allow, contract.spec.cdc
        self._states = {}
        named = set(clause.allow).union(*clause.allow.values())
        self._names = {self._state_hash(name): name for name in named}

    def check(
        self, memory: Memory, values: tuple[Any, ...] | None, key: bytes | None, time_ms: int
    ) -> tuple[Violation | None, Change | None]:
        """`values` is None for a tombstone."""
        if key is None and self._cdc and values is not None and values[0] is None:
            return None, None  # a truncate
        if key is None:
            return Violation("key.missing", "", f"a key, which {self.rule} needs", "no key"), None
        if values is not None and values[0] is None:
            return _NOTHING
        digest = self._hash([key])
        if values is None:
            return None, (self.tag, digest, time_ms, None)
        name = str(values[0]).lower() if type(values[0]) is bool else str(values[0])
        state = self._state_hash(name)
        seen = memory.recall(self.tag, digest)
        if seen is None:
            if memory.is_full(self.tag):
                return self._no_room(), None
            return None, (self.tag, digest, time_ms, state)
        change = (self.tag, digest, max(time_ms, seen[0]), state)
        if seen[1] in (state, CLEARED) or time_ms - seen[0] >= self.window_ms:
            return None, change
        previous = self._names.get(seen[1])
        if previous is not None and name in self._allow.get(previous, ()):
            return None, change
        field = self.fields[0]
        violation = Violation(
            self.rule, field.path, self._expected(previous), field.shown(values[0])
        )
        return violation, change

    @cython.cfunc
    def _state_hash(self, name: str) -> bytes:
        state = self._states.get(name)
        if state is None:
            state = self._hash([b"state", name.encode()])[:STATE_BYTES]
            if len(self._states) < MOST_CACHED_STATES and len(name) <= MOST_CACHED_STATE_LENGTH:
                self._states[name] = state
        return state

    def _expected(self, previous: str | None) -> str:
        if self.fields[0].private:
            return "a state that may follow this key's last one"
        if previous is None:
            return "no change: this key's last state is not in `allow`, so it is terminal"
        if successors := self._allow.get(previous):
            return f"{shortened(' or '.join(successors))} after {previous}"
        return f"no change after {previous}, which is terminal"


def remembering_rules(contract: Contract, secrets: Secrets) -> list[UniqueRule | TransitionsRule]:
    stream = contract.spec.stream
    rules: list[UniqueRule | TransitionsRule] = []
    if stream.unique:
        rules.append(UniqueRule(contract, stream.unique, secrets))
    if stream.transitions:
        rules.append(TransitionsRule(contract, stream.transitions, secrets))
    return rules
