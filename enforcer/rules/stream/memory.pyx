# cython: language_level=3
"""What the stream rules of one partition remember, and its stored form.

A stored key is a 4-byte tag, which stands for the rule, its fields and the secret, then a
16-byte keyed hash. A stored value is the format number, the record's time, the partition's time
(both 8 bytes, big-endian milliseconds), and for `transitions` an 8-byte keyed hash of the state.
Under `cdc` a rule has further tags, whose 8 bytes `rows.py` explains.

The partition's time is the latest `StreamTime` so far. An entry is dropped only once that has
moved a whole window on from both of its times, so neither a backlog nor a late record shortens
its life.

After keys have moved between partitions, a memory also recalls what it has inherited from all of
them. Deleting an entry would uncover the inherited one, so its state becomes `CLEARED` instead.
"""

cimport cython
from libc.stdint cimport uint64_t

from enforcer.rules.stream.table cimport DIGEST_SIZE

from enforcer.errors import EnforcerError

MAX_KEYS = 5_000_000  # for one rule on one partition
TAG_BYTES = 4
STATE_BYTES = 8
CLEARED = bytes(STATE_BYTES)
FORMAT = b"\x01"
LATER_FORMATS = range(2, 9)  # no text begins with one of these bytes

cdef enum:
    TIMES_BYTES = 16
    RECORDS_PER_SWEEP = 8  # this often looks at entries twice as fast as they can be added
    UNSWEPT_KEYS = 1000  # so few cost nothing to keep, and may yet catch a very late record

# A rule's tag, a digest, the record's time, and the state. A state of None forgets the key.
Change = tuple[bytes, bytes, int, bytes | None]


class UnreadableState(EnforcerError):
    """Written by a later release."""


@cython.final
cdef class Memory:
    """Changes show at once, and are undone by `rollback` unless `commit` came first."""

    def __cinit__(self, dict windows_ms not None):
        self.windows_ms = windows_ms
        self._tables = {}
        self._undo = []
        self._until_sweep = RECORDS_PER_SWEEP

    def __len__(self):
        return sum(map(len, self._tables.values()))

    @property
    def changed(self):
        return bool(self._undo)

    @property
    def retired_keys(self):
        """Those of rules that are no longer in force. They expire like the others."""
        return sum([len(t) for tag, t in self._tables.items() if tag not in self.windows_ms])

    cpdef bint is_full(self, bytes tag) except -1:
        cdef DigestTable table = self._tables.get(tag)
        return (0 if table is None else table.count) >= <Py_ssize_t>MAX_KEYS

    cpdef tuple recall(self, bytes tag, bytes digest):
        """The record time and the state that were remembered, or None."""
        cdef DigestTable table = self._tables.get(tag)
        cdef bytes value = None if table is None else table.get(digest)
        cdef tuple own = None if value is None else (_time_at(value, 0), value[TIMES_BYTES:])
        if self.inherited is None:
            return own
        cdef tuple other = self.inherited.recall(tag, digest)
        return own if other is None or (own is not None and own[0] >= other[0]) else other

    def has_outlived(self, time_ms):
        """Whether all that was remembered up to this time has expired here."""
        return self._committed_time_ms - max(self.windows_ms.values(), default=0) > time_ms

    def absorb(self, Memory other not None):
        """Takes in another partition's entries. Where both have a key, the later entry stays."""
        cdef DigestTable ours, theirs
        cdef Py_ssize_t left, at
        for tag, theirs in other._tables.items():
            ours, left = self._table(tag, theirs.value_bytes), theirs.count
            while left > 0:
                entries = theirs.next_entries()
                left -= len(entries) // theirs.width
                for at in range(0, len(entries), theirs.width):
                    digest = entries[at : at + DIGEST_SIZE]
                    value = entries[at + DIGEST_SIZE : at + theirs.width]
                    if value > (ours.get(digest) or b""):  # a value begins with its times
                        ours.put(digest, value)

    cpdef accept(self, list changes, int64_t time_ms, produce, topic, partition):
        """Applies a forwarded record's `Change`s, and produces them to the changelog, if any."""
        cdef bytes tag, digest, state, value
        cdef int64_t at_ms
        cdef DigestTable table
        self._time_ms = max(self._time_ms, time_ms)
        for tag, digest, at_ms, state in changes:
            if state is None and self.inherited is not None and (seen := self.recall(tag, digest)):
                at_ms, state = max(at_ms, <int64_t>seen[0]), CLEARED
            if state is None:
                if self._forget(tag, digest) and topic is not None:
                    produce(topic, None, tag + digest, partition)
                continue
            value = _times(at_ms, self._time_ms) + state
            table = self._table(tag, len(value))
            self._note(table, digest, table.put(digest, value))
            if topic is not None:
                produce(topic, FORMAT + value, tag + digest, partition)
        self._until_sweep -= 1
        if not self._until_sweep:
            self._until_sweep = RECORDS_PER_SWEEP
            for key in self._sweep():
                if topic is not None:
                    produce(topic, None, key, partition)

    def commit(self):
        self._undo.clear()
        self._committed_time_ms = self._time_ms

    def rollback(self):
        cdef DigestTable table
        # Cython 3.3.2 assumes that an untyped variable set by `list.pop` is never None.
        cdef bytes old, digest
        while self._undo:
            old, digest, table = self._undo.pop(), self._undo.pop(), self._undo.pop()
            table.put(digest, old)
        self._time_ms = self._committed_time_ms

    def restore(self, bytes key, bytes stored):
        """Takes one changelog record, unless it is a stray. Call `commit` after the last."""
        cdef DigestTable table
        if key is None or len(key) != TAG_BYTES + DIGEST_SIZE:
            return False
        cdef bytes tag = key[:TAG_BYTES], digest = key[TAG_BYTES:]
        if stored is None:
            table = self._tables.get(tag)
            if table is not None:
                table.put(digest, None)
            return True
        cdef bytes value = stored[1:]
        if not stored.startswith(FORMAT) or len(value) - TIMES_BYTES not in (0, STATE_BYTES):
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

    cdef list _sweep(self):
        """Returns the stored keys of the entries that it has forgotten."""
        cdef list expired = []
        cdef DigestTable table
        cdef bytes entries
        cdef int64_t oldest_ms
        cdef Py_ssize_t at
        for tag, table in self._tables.items():
            if table.count > UNSWEPT_KEYS or tag not in self.windows_ms:
                window = self.windows_ms.get(tag) or max(self.windows_ms.values())
                oldest_ms = self._time_ms - window
                entries, at = table.next_entries(), DIGEST_SIZE
                while at < len(entries):
                    if _time_at(entries, at) < oldest_ms and _time_at(entries, at + 8) < oldest_ms:
                        digest = entries[at - DIGEST_SIZE : at]
                        self._forget(tag, digest)
                        expired.append(tag + digest)
                    at += table.width
        return expired

    cdef bint _forget(self, bytes tag, bytes digest) except -1:
        cdef DigestTable table = self._tables.get(tag)
        cdef bytes old = None if table is None else table.put(digest, None)
        if old is None:
            return False
        self._note(table, digest, old)
        return True

    cdef _note(self, DigestTable table, bytes digest, bytes old):
        # Tuples would give the garbage collector thousands of objects to visit in each transaction.
        self._undo.append(table)
        self._undo.append(digest)
        self._undo.append(old)

    cdef DigestTable _table(self, bytes tag, Py_ssize_t value_bytes):
        cdef DigestTable table = self._tables.get(tag)
        if table is None:
            table = self._tables[tag] = DigestTable(value_bytes)
        return table


cdef inline int64_t _time_at(const unsigned char* value, Py_ssize_t at) noexcept:
    """Reads 8 bytes unchecked. Every value in a table begins with both times."""
    cdef uint64_t bits = 0
    cdef int i
    for i in range(8):
        bits = bits << 8 | value[at + i]
    return <int64_t>bits


cdef bytes _times(uint64_t own_ms, uint64_t partition_ms):
    cdef unsigned char[TIMES_BYTES] packed
    cdef int i
    for i in range(8):
        packed[7 - i] = own_ms >> (8 * i) & 0xFF
        packed[15 - i] = partition_ms >> (8 * i) & 0xFF
    return packed[:TIMES_BYTES]
