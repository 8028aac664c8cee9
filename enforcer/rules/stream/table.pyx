# cython: language_level=3, cdivision=True
"""A map from digests to values of one size, at about a third of overhead per entry.

A dict would spend over 100 bytes on each. Here a digest's first byte picks a shard, and shards are
resized one by one, so the table never pauses. A shard is one bytearray with linear probing: a mark
for each slot, then the slots' entries. A mark is 0 for an empty slot, and else a byte of the
digest, so looking for a new key reads no entry.

A shard is used through a pointer, and memory safety rests on these: the sizes of digests and
values are checked on the way in, and every shard has an empty slot, which ends each probe.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

DIGEST_BYTES = DIGEST_SIZE

cdef enum:
    ENTRIES_PER_SWEEP = 16
    SPARE_SLOTS = 2

cdef enum:  # percent of a shard's slots in use
    SPARSE = 25  # below this it shrinks
    RESIZED = 74  # just after it has shrunk or grown
    CROWDED = 88  # above this it grows


@cython.final
cdef class DigestTable:
    """One thread may add to it while others only use `in`."""

    def __cinit__(self, Py_ssize_t value_bytes):
        self.value_bytes = value_bytes
        self.width = DIGEST_SIZE + value_bytes
        # They can share it, since a shard grows before its last slot is taken.
        self._shards = [bytearray(1 + self.width)] * SHARDS

    def __len__(self):
        return self.count

    def __contains__(self, bytes digest):
        return self._find(self._shards[_shard_of(digest)], digest) >= 0

    cpdef bytes get(self, bytes digest):
        cdef bytearray shard = self._shards[_shard_of(digest)]
        cdef Py_ssize_t slot = self._find(shard, digest)
        return None if slot < 0 else self._value(shard, slot)

    cpdef bytes put(self, bytes digest, bytes value):
        """None deletes. Returns the value that was there."""
        if value is not None and len(value) != self.value_bytes:
            raise ValueError("the value has the wrong size")
        cdef Py_ssize_t number = _shard_of(digest)
        cdef bytearray shard = self._shards[number]
        cdef Py_ssize_t slot = self._find(shard, digest), slots = self._slots(shard)
        cdef bytes old = None if slot < 0 else self._value(shard, slot)
        if value is None:
            if slot >= 0:
                self._remove(shard, slot)
                self.count -= 1
                self._counts[number] -= 1
                if 100 * (self._counts[number] + SPARE_SLOTS) < SPARSE * slots:
                    self._resize(number)
            return old
        if slot < 0:
            self.count += 1
            self._counts[number] += 1
            if 100 * self._counts[number] > CROWDED * slots:
                shard = self._resize(number)
                slot, slots = self._find(shard, digest), self._slots(shard)
            slot = ~slot
        cdef unsigned char* data = shard
        cdef unsigned char* entry = data + slots + slot * self.width
        memcpy(entry, <const char*>digest, DIGEST_SIZE)
        memcpy(entry + DIGEST_SIZE, <const char*>value, self.value_bytes)
        data[slot] = _mark(entry)
        return old

    cpdef bytes next_entries(self):
        """A few entries, each a digest and its value. Repeated calls go round them all."""
        cdef Py_ssize_t size = min(self.count, <Py_ssize_t>ENTRIES_PER_SWEEP) * self.width
        cdef bytes found = PyBytes_FromStringAndSize(NULL, size)
        cdef char* target = PyBytes_AS_STRING(found)
        cdef char* end = target + size
        cdef bytearray shard
        cdef unsigned char* data
        cdef Py_ssize_t slots
        while target < end:
            shard = self._shards[self._swept_shard]
            data, slots = shard, self._slots(shard)
            while self._swept_slot < slots and target < end:
                if data[self._swept_slot]:
                    memcpy(target, data + slots + self._swept_slot * self.width, self.width)
                    target += self.width
                self._swept_slot += 1
            if self._swept_slot >= slots:
                self._swept_shard, self._swept_slot = (self._swept_shard + 1) % SHARDS, 0
        return found

    cdef Py_ssize_t _slots(self, bytearray shard) noexcept:
        return len(shard) // (1 + self.width)

    cdef Py_ssize_t _find(self, bytearray shard, const unsigned char* digest) noexcept:
        """The digest's slot, or else the complement of the empty one that it would take."""
        cdef const unsigned char* data = shard
        cdef Py_ssize_t slots = self._slots(shard)
        cdef Py_ssize_t slot = _home(digest, slots)
        cdef unsigned char mark = _mark(digest)
        while data[slot]:
            if data[slot] == mark:
                if memcmp(data + slots + slot * self.width, digest, DIGEST_SIZE) == 0:
                    return slot
            slot = 0 if slot + 1 == slots else slot + 1
        return ~slot

    cdef bytes _value(self, bytearray shard, Py_ssize_t slot):
        cdef const char* data = shard
        cdef const char* entry = data + self._slots(shard) + slot * self.width
        return entry[DIGEST_SIZE:self.width]

    cdef void _remove(self, bytearray shard, Py_ssize_t hole) noexcept:
        """Moves back each later entry whose probe would otherwise end at the hole."""
        cdef unsigned char* data = shard
        cdef Py_ssize_t slots = self._slots(shard)
        cdef Py_ssize_t slot = (hole + 1) % slots
        cdef unsigned char* entry
        while data[slot]:
            entry = data + slots + slot * self.width
            if (slots + slot - _home(entry, slots)) % slots >= (slots + slot - hole) % slots:
                memcpy(data + slots + hole * self.width, entry, self.width)
                data[hole] = data[slot]
                hole = slot
            slot = (slot + 1) % slots
        data[hole] = 0

    cdef bytearray _resize(self, Py_ssize_t number):
        cdef bytearray old = self._shards[number]
        cdef Py_ssize_t old_slots = self._slots(old)
        cdef Py_ssize_t slots = self._counts[number] * 100 // RESIZED + SPARE_SLOTS
        cdef bytearray shard = bytearray(slots * (1 + self.width))
        cdef const unsigned char* source = old
        cdef unsigned char* target = shard
        cdef const unsigned char* entry
        cdef Py_ssize_t old_slot, slot
        for old_slot in range(old_slots):
            if source[old_slot]:
                entry = source + old_slots + old_slot * self.width
                slot = _home(entry, slots)
                while target[slot]:
                    slot = 0 if slot + 1 == slots else slot + 1
                target[slot] = source[old_slot]
                memcpy(target + slots + slot * self.width, entry, self.width)
        self._shards[number] = shard
        return shard


cdef inline Py_ssize_t _shard_of(bytes digest) except -1:
    if digest is None or len(digest) != DIGEST_SIZE:
        raise ValueError("the digest has the wrong size")
    return (<const unsigned char*>digest)[0]


cdef inline unsigned char _mark(const unsigned char* digest) noexcept:
    return digest[1] or 1


cdef inline Py_ssize_t _home(const unsigned char* digest, Py_ssize_t slots) noexcept:
    """The slot at which the probe for the digest begins."""
    cdef uint64_t bits = digest[2] << 16 | digest[3] << 8 | digest[4]
    return bits * slots >> 24
