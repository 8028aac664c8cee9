# cython: language_level=3, cdivision=True
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""A map from digests to values of one size, at about a third of overhead per entry.

A dict would spend over 100 bytes on each. Here a digest's first byte picks a shard, and shards are
resized one by one, so the table never pauses. A shard is one bytearray with linear probing: a mark
for each slot, then the slots' entries. A mark is 0 for an empty slot, and else a byte of the
digest, so looking for a new key reads no entry.

Compiled, a shard is used through a pointer, and memory safety rests on these: the sizes of digests
and values are checked on the way in, and every shard has an empty slot, which ends each probe.
"""

import cython

if cython.compiled:
    from cython.cimports.libc.string import memcmp, memcpy

COMPILED = cython.compiled
DIGEST_BYTES = 16

_DIGEST = cython.declare(cython.const[cython.int], 16)
_SHARDS = cython.declare(cython.const[cython.int], 256)
_ENTRIES_PER_SWEEP = cython.declare(cython.const[cython.int], 16)
# Percent of a shard's slots in use: below which it shrinks, once resized, and above which it grows.
_SPARSE = cython.declare(cython.const[cython.int], 25)
_RESIZED = cython.declare(cython.const[cython.int], 74)
_CROWDED = cython.declare(cython.const[cython.int], 88)
_SPARE_SLOTS = cython.declare(cython.const[cython.int], 2)


@cython.final
@cython.cclass
class DigestTable:
    """One thread may add to it while others only use `in`."""

    value_bytes = cython.declare(cython.Py_ssize_t, visibility="readonly")
    _width: cython.Py_ssize_t
    _shards: list[bytearray]
    _counts: cython.Py_ssize_t[256]
    _count: cython.Py_ssize_t
    _swept_shard: cython.Py_ssize_t
    _swept_slot: cython.Py_ssize_t

    def __init__(self, value_bytes: int) -> None:
        self.value_bytes = value_bytes
        self._width = DIGEST_BYTES + value_bytes
        # They can share it, since a shard grows before its last slot is taken.
        self._shards = [bytearray(1 + self._width)] * _SHARDS
        self._counts = [0] * 256
        self._count = self._swept_shard = self._swept_slot = 0

    def __len__(self) -> int:
        return self._count

    def __contains__(self, digest: bytes) -> bool:
        shard: bytearray = self._shards[_shard_of(digest)]
        return self._find(shard, digest) >= 0

    def get(self, digest: bytes) -> bytes | None:
        shard: bytearray = self._shards[_shard_of(digest)]
        slot: cython.Py_ssize_t = self._find(shard, digest)
        return None if slot < 0 else self._value(shard, slot)

    def put(self, digest: bytes, value: bytes | None) -> bytes | None:
        """None deletes. Returns the value that was there."""
        if value is not None and len(value) != self.value_bytes:
            raise ValueError("the value has the wrong size")
        number: cython.Py_ssize_t = _shard_of(digest)
        shard: bytearray = self._shards[number]
        slot: cython.Py_ssize_t = self._find(shard, digest)
        slots: cython.Py_ssize_t = self._slots(shard)
        old = None if slot < 0 else self._value(shard, slot)
        if value is None:
            if slot >= 0:
                self._remove(shard, slot)
                self._count -= 1
                self._counts[number] -= 1
                if 100 * (self._counts[number] + _SPARE_SLOTS) < _SPARSE * slots:
                    self._resize(number)
            return old
        if slot < 0:
            self._count += 1
            self._counts[number] += 1
            if 100 * self._counts[number] > _CROWDED * slots:
                shard = self._resize(number)
                slot, slots = self._find(shard, digest), self._slots(shard)
            slot = ~slot
        _copy(shard, slots + slot * self._width, digest, 0, _DIGEST)
        _copy(shard, slots + slot * self._width + _DIGEST, value, 0, self.value_bytes)
        shard[slot] = _mark(digest)  # last, for the threads that read
        return old

    def next_entries(self) -> bytes:
        """A few entries, each a digest and its value. Repeated calls go round them all."""
        found: bytearray = bytearray(min(self._count, _ENTRIES_PER_SWEEP) * self._width)
        filled: cython.Py_ssize_t = 0
        while filled < len(found):
            shard: bytearray = self._shards[self._swept_shard]
            marks: cython.p_uchar = shard
            slots: cython.Py_ssize_t = self._slots(shard)
            while self._swept_slot < slots and filled < len(found):
                if marks[self._swept_slot]:
                    _copy(found, filled, shard, slots + self._swept_slot * self._width, self._width)
                    filled += self._width
                self._swept_slot += 1
            if self._swept_slot >= slots:
                self._swept_shard, self._swept_slot = (self._swept_shard + 1) % _SHARDS, 0
        return bytes(found)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def _slots(self, shard: bytearray) -> cython.Py_ssize_t:
        return len(shard) // (1 + self._width)

    @cython.cfunc
    @cython.exceptval(check=False)
    def _find(self, shard: bytearray, digest: bytes) -> cython.Py_ssize_t:
        """The digest's slot, or else the complement of the empty one that it would take."""
        data: cython.p_uchar = shard
        wanted: cython.p_const_uchar = digest
        slots: cython.Py_ssize_t = self._slots(shard)
        slot: cython.Py_ssize_t = _home(wanted, 0, slots)
        mark: cython.uchar = _mark(wanted)
        while data[slot]:
            if data[slot] == mark:
                at: cython.Py_ssize_t = slots + slot * self._width
                if not cython.compiled:
                    if shard.startswith(digest, at):
                        return slot
                elif not memcmp(data + at, wanted, _DIGEST):
                    return slot
            slot = 0 if slot + 1 == slots else slot + 1
        return ~slot

    @cython.cfunc
    def _value(self, shard: bytearray, slot: cython.Py_ssize_t) -> bytes:
        data: cython.p_uchar = shard
        at: cython.Py_ssize_t = self._slots(shard) + slot * self._width
        return bytes(data[at + _DIGEST : at + self._width])

    @cython.cfunc
    @cython.exceptval(check=False)
    def _remove(self, shard: bytearray, hole: cython.Py_ssize_t) -> cython.int:
        """Moves back each later entry whose probe would otherwise end at the hole."""
        data: cython.p_uchar = shard
        slots: cython.Py_ssize_t = self._slots(shard)
        slot: cython.Py_ssize_t = (hole + 1) % slots
        while data[slot]:
            at: cython.Py_ssize_t = slots + slot * self._width
            if (slots + slot - _home(data, at, slots)) % slots >= (slots + slot - hole) % slots:
                _copy(data, slots + hole * self._width, data, at, self._width)
                data[hole], hole = data[slot], slot
            slot = (slot + 1) % slots
        data[hole] = 0
        return 0

    @cython.cfunc
    def _resize(self, number: cython.Py_ssize_t) -> bytearray:
        old: bytearray = self._shards[number]
        old_slots: cython.Py_ssize_t = self._slots(old)
        slots: cython.Py_ssize_t = self._counts[number] * 100 // _RESIZED + _SPARE_SLOTS
        shard: bytearray = bytearray(slots * (1 + self._width))
        source: cython.p_uchar = old
        target: cython.p_uchar = shard
        old_slot: cython.Py_ssize_t
        for old_slot in range(old_slots):
            if source[old_slot]:
                at: cython.Py_ssize_t = old_slots + old_slot * self._width
                slot: cython.Py_ssize_t = _home(source, at, slots)
                while target[slot]:
                    slot = 0 if slot + 1 == slots else slot + 1
                target[slot] = source[old_slot]
                _copy(target, slots + slot * self._width, source, at, self._width)
        self._shards[number] = shard
        return shard


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _shard_of(digest: bytes) -> cython.Py_ssize_t:
    if digest is None or len(digest) != _DIGEST:
        raise ValueError("the digest has the wrong size")
    return digest[0]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mark(digest: cython.p_const_uchar) -> cython.uchar:
    return digest[1] or 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _home(
    data: cython.p_const_uchar, at: cython.Py_ssize_t, slots: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    """Where the probe for the digest at `at` begins."""
    bits: cython.ulonglong = data[at + 2] << 16 | data[at + 3] << 8 | data[at + 4]
    return bits * slots >> 24


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _copy(
    target: cython.p_uchar,
    to: cython.Py_ssize_t,
    source: cython.p_const_uchar,
    start: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
) -> cython.int:
    if cython.compiled:
        memcpy(target + to, source + start, size)
    else:
        target[to : to + size] = source[start : start + size]
    return 0
