# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""What the stream rules of one partition remember, and its stored form.

A stored key is a 4-byte tag, which stands for the rule, its fields and the secret, then a
16-byte keyed hash. A stored value is the format number, the record's time, the partition's time
(both 8 bytes, big-endian milliseconds), and for `transitions` an 8-byte keyed hash of the state.

The partition's time is the latest `StreamTime` so far. An entry is dropped only once that has
moved a whole window on from both of its times, so neither a backlog nor a late record shortens
its life.

After keys have moved between partitions, a memory also recalls what it has inherited from all of
them. Deleting an entry would uncover the inherited one, so its state becomes `CLEARED` instead.
"""

from typing import Any, TypeAlias

import cython

from enforcer.errors import EnforcerError
from enforcer.rules.stream.table import DIGEST_BYTES, DigestTable

if cython.compiled:
    from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize

COMPILED = cython.compiled
MAX_KEYS = 5_000_000  # for one rule on one partition
TAG_BYTES = 4
STATE_BYTES = 8
CLEARED = bytes(STATE_BYTES)
FORMAT = b"\x01"
LATER_FORMATS = range(2, 9)  # no text begins with one of these bytes

_TIMES_BYTES = cython.declare(cython.const[cython.int], 16)
# Sweeping this often looks at entries twice as fast as they can be added.
_RECORDS_PER_SWEEP = cython.declare(cython.const[cython.int], 8)
# So few cost nothing to keep, and may yet catch a very late record.
_UNSWEPT_KEYS = cython.declare(cython.const[cython.int], 1000)

# A rule's tag, a digest, the record's time, and the state. A state of None forgets the key.
Change: TypeAlias = tuple[bytes, bytes, int, bytes | None]


class UnreadableState(EnforcerError):
    """Written by a later release."""


@cython.final
@cython.cclass
class Memory:
    """Changes show at once, and are undone by `rollback` unless `commit` came first."""

    windows_ms = cython.declare(dict, visibility="public")  # by the tags of the rules in force
    inherited = cython.declare(object, visibility="public")  # a Memory that is only read, or None
    _time_ms: cython.longlong
    _committed_time_ms: cython.longlong
    _tables: dict[bytes, Any]
    _undo: list[Any]  # a table, a digest and its old value, over and over
    _until_sweep: cython.int

    def __init__(self, windows_ms: dict[bytes, int]) -> None:
        self.windows_ms = windows_ms
        self.inherited = None
        self._time_ms = self._committed_time_ms = 0
        self._tables = {}
        self._undo = []
        self._until_sweep = _RECORDS_PER_SWEEP

    def __len__(self) -> int:
        return sum(map(len, self._tables.values()))

    @property
    def changed(self) -> bool:
        return bool(self._undo)

    @property
    def retired_keys(self) -> int:
        """Those of rules that are no longer in force. They expire like the others."""
        return sum([len(t) for tag, t in self._tables.items() if tag not in self.windows_ms])

    def is_full(self, tag: bytes) -> bool:
        return len(self._tables.get(tag, ())) >= MAX_KEYS

    def recall(self, tag: bytes, digest: bytes) -> tuple[int, bytes] | None:
        """The record time and the state that were remembered."""
        table = self._tables.get(tag)
        value: bytes | None = None if table is None else table.get(digest)
        own = None if value is None else (_time_at(value, 0), value[_TIMES_BYTES:])
        if self.inherited is None:
            return own
        other = self.inherited.recall(tag, digest)
        return own if other is None or (own is not None and own[0] >= other[0]) else other

    def has_outlived(self, time_ms: int) -> bool:
        """Whether all that was remembered up to this time has expired here."""
        return bool(self._committed_time_ms - max(self.windows_ms.values(), default=0) > time_ms)

    def absorb(self, other: Any) -> None:
        """Takes in another partition's entries. Where both have a key, the later entry stays."""
        source: Memory = other
        for tag, theirs in source._tables.items():
            ours = self._table(tag, theirs.value_bytes)
            width, left = DIGEST_BYTES + theirs.value_bytes, len(theirs)
            while left > 0:
                entries = theirs.next_entries()
                left -= len(entries) // width
                for at in range(0, len(entries), width):
                    digest = entries[at : at + DIGEST_BYTES]
                    value = entries[at + DIGEST_BYTES : at + width]
                    if value > (ours.get(digest) or b""):  # a value begins with its times
                        ours.put(digest, value)

    def accept(
        self, changes: list[Any], time_ms: cython.longlong, produce: Any, topic: Any, partition: Any
    ) -> None:
        """Applies a forwarded record's `Change`s, and produces them to the changelog, if any."""
        tag: bytes
        digest: bytes
        state: bytes | None
        self._time_ms = max(self._time_ms, time_ms)
        for tag, digest, at_ms, state in changes:
            if state is None and self.inherited is not None and (seen := self.recall(tag, digest)):
                at_ms, state = max(at_ms, seen[0]), CLEARED
            if state is None:
                if self._forget(tag, digest) and topic is not None:
                    produce(topic, None, tag + digest, partition)
                continue
            value: bytes = _times(at_ms, self._time_ms) + state
            table = self._table(tag, len(value))
            self._note(table, digest, table.put(digest, value))
            if topic is not None:
                produce(topic, FORMAT + value, tag + digest, partition)
        self._until_sweep -= 1
        if not self._until_sweep:
            self._until_sweep = _RECORDS_PER_SWEEP
            for key in self._sweep():
                if topic is not None:
                    produce(topic, None, key, partition)

    def commit(self) -> None:
        self._undo.clear()
        self._committed_time_ms = self._time_ms

    def rollback(self) -> None:
        while self._undo:
            old, digest, table = self._undo.pop(), self._undo.pop(), self._undo.pop()
            table.put(digest, old)
        self._time_ms = self._committed_time_ms

    def restore(self, key: bytes | None, stored: bytes | None) -> bool:
        """Takes one changelog record, unless it is a stray. Call `commit` after the last."""
        if key is None or len(key) != TAG_BYTES + DIGEST_BYTES:
            return False
        tag, digest = key[:TAG_BYTES], key[TAG_BYTES:]
        if stored is None:
            if tag in self._tables:
                self._tables[tag].put(digest, None)
            return True
        value: bytes = stored[1:]
        if not stored.startswith(FORMAT) or len(value) - _TIMES_BYTES not in (0, STATE_BYTES):
            if stored and stored[0] in LATER_FORMATS:
                raise UnreadableState(
                    "it holds state in a later format; upgrade enforcer to read it"
                )
            return False
        table = self._table(tag, len(value))
        if len(value) != table.value_bytes:
            return False
        table.put(digest, value)
        self._time_ms = max(self._time_ms, _time_at(value, 8))
        return True

    @cython.cfunc
    def _sweep(self) -> list[bytes]:
        """Returns the stored keys of the entries that it has forgotten."""
        expired: list[bytes] = []
        digest_bytes: cython.Py_ssize_t = DIGEST_BYTES
        for tag, table in self._tables.items():
            if len(table) > _UNSWEPT_KEYS or tag not in self.windows_ms:
                window = self.windows_ms.get(tag) or max(self.windows_ms.values())
                oldest_ms: cython.longlong = self._time_ms - window
                width: cython.Py_ssize_t = digest_bytes + table.value_bytes
                entries: bytes = table.next_entries()
                at: cython.Py_ssize_t = digest_bytes
                while at < len(entries):
                    if _time_at(entries, at) < oldest_ms and _time_at(entries, at + 8) < oldest_ms:
                        digest = entries[at - digest_bytes : at]
                        self._forget(tag, digest)
                        expired.append(tag + digest)
                    at += width
        return expired

    @cython.cfunc
    def _forget(self, tag: bytes, digest: bytes) -> cython.bint:
        table = self._tables.get(tag)
        if table is None or (old := table.put(digest, None)) is None:
            return False
        self._note(table, digest, old)
        return True

    @cython.cfunc
    def _note(self, table: Any, digest: bytes, old: Any) -> object:
        # Tuples would give the garbage collector thousands of objects to visit in each transaction.
        self._undo.append(table)
        self._undo.append(digest)
        self._undo.append(old)
        return None

    @cython.cfunc
    def _table(self, tag: bytes, value_bytes: cython.Py_ssize_t) -> Any:
        table = self._tables.get(tag)
        if table is None:
            table = self._tables[tag] = DigestTable(value_bytes)
        return table


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _time_at(value: bytes, at: cython.Py_ssize_t) -> cython.longlong:
    """Compiled, it reads 8 bytes unchecked. Every value in a table begins with both times."""
    if not cython.compiled:
        return int.from_bytes(value[at : at + 8], "big", signed=True)
    data: cython.p_const_uchar = value
    bits: cython.ulonglong = 0
    i: cython.int
    for i in range(8):
        bits = bits << 8 | data[at + i]
    return cython.cast(cython.longlong, bits)


@cython.cfunc
def _times(own_ms: cython.longlong, partition_ms: cython.longlong) -> bytes:
    if not cython.compiled:
        return own_ms.to_bytes(8, "big", signed=True) + partition_ms.to_bytes(8, "big", signed=True)
    packed: bytes = PyBytes_FromStringAndSize(cython.NULL, _TIMES_BYTES)
    data: cython.p_uchar = packed
    i: cython.int
    for i in range(8):
        data[7 - i] = own_ms >> (8 * i) & 0xFF
        data[15 - i] = partition_ms >> (8 * i) & 0xFF
    return packed
