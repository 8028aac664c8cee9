# cython: language_level=3
"""`unique` and `transitions`. Checking changes nothing: it proposes what to remember."""

cimport cython
from libc.stdint cimport uint64_t

from enforcer.rules.stream.table cimport DIGEST_SIZE

from datetime import timedelta
from hashlib import blake2b
from typing import NamedTuple

from enforcer.contract.keying import is_row_key_private
from enforcer.contract.values import format_duration
from enforcer.rules.stream import memory as stream_memory
from enforcer.rules.stream.events import is_column
from enforcer.rules.stream.memory import CLEARED, STATE_BYTES, TAG_BYTES
from enforcer.rules.stream.rows import RowTransitions, UniqueRows
from enforcer.rules.stream.values import FieldValues
from enforcer.rules.values import shortened
from enforcer.violation import Violation

UNCHECKED = "stream.unchecked"
MOST_CACHED_STATES = 256
MOST_CACHED_STATE_LENGTH = 100

cdef tuple NOTHING = (None, None)
# How the length of a short part is hashed. Formatting it anew would take as long as the hashing.
cdef list LENGTHS = [b"%d:" % length for length in range(256)]


class Secrets(NamedTuple):
    """A plain hash of an email address can be guessed, so every hash is keyed."""

    salt: bytes
    mask_key: bytes | None = None

    def key(self, *, private):
        # Only pii depends on the mask key, so that changing it leaves other state alone.
        return blake2b(self.salt + ((self.mask_key or b"") if private else b"")).digest()


def span(milliseconds):
    """As a contract writes a duration, but with a fraction in place of thousands of `ms`."""
    if milliseconds % 1000:
        return f"{milliseconds / 1000:.3f}".rstrip("0") + "s"
    return format_duration(timedelta(milliseconds=milliseconds))


cdef class RememberingRule:
    def __init__(self, str rule, list fields, within, bytes key):
        self.rule = rule
        self.fields = fields
        self.window_ms = max(within // timedelta(milliseconds=1), 1)
        prefix = " ".join([rule, *[field.path for field in fields], ""])
        self._new_hasher = blake2b(prefix.encode(), key=key, digest_size=DIGEST_SIZE).copy
        self.tag = self.hashed([])[:TAG_BYTES]

    cpdef tuple check(self, Memory memory, tuple values, bytes key, int64_t time_ms):
        """Returns a violation and a `Change`, or None for either. A tombstone has no `values`."""
        raise NotImplementedError

    @property
    def tags(self):
        return [self.tag]

    cpdef bytes hashed(self, list parts):
        """Each part goes in as its length, a colon and its bytes. Stored state depends on that."""
        cdef bytes part
        hasher = self._new_hasher()
        for part in parts:
            length = LENGTHS[len(part)] if len(part) < len(LENGTHS) else b"%d:" % len(part)
            hasher.update(length + part)
        return hasher.digest()

    cdef tuple _first_seen(self, Memory memory, bytes digest, int64_t time_ms, bytes state):
        if not memory.is_full(self.tag):
            return None, (self.tag, digest, time_ms, state)
        return self.no_room(), None

    def no_room(self):
        limit = f"{stream_memory.MAX_KEYS:,}"
        expected = f"room for {self.rule} to remember this record"
        observed = f"{limit} keys in this partition already; add partitions or shorten `within`"
        return Violation(UNCHECKED, "", expected, observed)


@cython.final
cdef class UniqueRule(RememberingRule):
    cdef list _spellers

    def __init__(self, contract, clause, secrets, private=False):
        # Sorted, so that reordering the fields keeps the state.
        fields = [FieldValues(contract, path) for path in sorted(set(clause.fields))]
        self.private = private or any([field.private for field in fields])
        key = secrets.key(private=self.private)
        super().__init__("stream.unique", fields, clause.within, key)
        self._spellers = [field.spelled for field in fields]

    cpdef tuple check(self, Memory memory, tuple values, bytes key, int64_t time_ms):
        parts = None if values is None else self.parts(values)
        if parts is None:
            return NOTHING
        digest = self.hashed(parts)
        seen = memory.recall(self.tag, digest)
        if seen is None:
            return self._first_seen(memory, digest, time_ms, b"")
        cdef int64_t seen_ms = seen[0]
        change = (self.tag, digest, max(time_ms, seen_ms), b"")
        cdef uint64_t apart = _apart(time_ms, seen_ms)
        if apart >= <uint64_t>self.window_ms:
            return None, change
        return self.duplicate(values, apart), change

    cpdef list parts(self, tuple values):
        """The values as they are hashed, or None if one of them is null."""
        cdef list parts = []
        for value in values:
            if value is None:
                return None
            parts.append(self._spellers[len(parts)](value))
        return parts

    def duplicate(self, tuple values, apart):
        names = " and ".join([field.path for field in self.fields])
        pairs = zip(self.fields, values, strict=True)
        shown = ", ".join([f"{field.path}={field.shown(value)}" for field, value in pairs])
        expected = f"no other record with this {names} within {span(self.window_ms)}"
        observed = f"{shown} again, {span(apart)} apart"
        return Violation(self.rule, self.fields[0].path, expected, observed)


@cython.final
cdef class TransitionsRule(RememberingRule):
    cdef object _allow, _cdc
    cdef dict _names  # the states that `allow` names, by their hashes
    cdef dict _states  # a cache of hashes, by the states' names

    def __init__(self, contract, clause, secrets):
        field = FieldValues(contract, clause.field)
        self.private = field.private or contract.key_is_private
        key = secrets.key(private=self.private)
        super().__init__("stream.transitions", [field], clause.within, key)
        self._allow, self._cdc = clause.allow, contract.spec.cdc
        self._states = {}
        named = set(clause.allow).union(*clause.allow.values())
        self._names = {self._state_hash(name): name for name in named}

    cpdef tuple check(self, Memory memory, tuple values, bytes key, int64_t time_ms):
        if key is None and self._cdc and values is not None and values[0] is None:
            return None, None  # a truncate
        if key is None:
            return Violation("key.missing", "", f"a key, which {self.rule} needs", "no key"), None
        if values is not None and values[0] is None:
            return NOTHING
        digest = self.hashed([key])
        if values is None:
            return None, (self.tag, digest, time_ms, None)
        state = self.state_of(values[0])
        seen = memory.recall(self.tag, digest)
        if seen is None:
            return self._first_seen(memory, digest, time_ms, state)
        cdef int64_t seen_ms = seen[0]
        change = (self.tag, digest, max(time_ms, seen_ms), state)
        lapsed = time_ms > seen_ms and _apart(time_ms, seen_ms) >= <uint64_t>self.window_ms
        if lapsed or seen[1] == CLEARED or self.allows(seen[1], state):
            return None, change
        return self.refusal(seen[1], values[0]), change

    cpdef bytes state_of(self, value):
        return self._state_hash(str(value).lower() if type(value) is bool else str(value))

    cpdef bint allows(self, bytes previous, bytes state) except -1:
        if previous == state:
            return True
        return self._names.get(state) in self._allow.get(self._names.get(previous), ())

    def refusal(self, bytes previous, value):
        field = self.fields[0]
        expected = self._expected(self._names.get(previous))
        return Violation(self.rule, field.path, expected, field.shown(value))

    cdef bytes _state_hash(self, str name):
        state = self._states.get(name)
        if state is None:
            state = self.hashed([b"state", name.encode()])[:STATE_BYTES]
            if len(self._states) < MOST_CACHED_STATES and len(name) <= MOST_CACHED_STATE_LENGTH:
                self._states[name] = state
        return state

    cdef str _expected(self, str previous):
        if self.fields[0].private:
            return "a state that may follow this key's last one"
        if previous is None:
            return "no change: this key's last state is not in `allow`, so it is terminal"
        if successors := self._allow.get(previous):
            return f"{shortened(' or '.join(successors))} after {previous}"
        return f"no change after {previous}, which is terminal"


cdef inline uint64_t _apart(int64_t one_ms, int64_t other_ms) noexcept:
    """Unsigned, since the distance between two wild times may not fit in a signed number."""
    return <uint64_t>max(one_ms, other_ms) - <uint64_t>min(one_ms, other_ms)


def remembering_rules(contract, secrets):
    stream = contract.spec.stream
    rules = []
    # A rule that reads more than the row, such as its place in the log, compares change events.
    if stream.unique:
        rule = UniqueRule(contract, stream.unique, secrets)
        if all([is_column(contract, path) for path in stream.unique.fields]):
            keyed = UniqueRule(contract, stream.unique, secrets, is_row_key_private(contract))
            rule = UniqueRows(contract, rule, keyed)
        rules.append(rule)
    if stream.transitions:
        rule = TransitionsRule(contract, stream.transitions, secrets)
        is_of_row = is_column(contract, stream.transitions.field)
        # It comes last, where the relay looks for it after a dead letter.
        rules.append(RowTransitions(rule) if is_of_row else rule)
    return rules
