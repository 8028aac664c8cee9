# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""The keyed hash of stream state: BLAKE2b (RFC 7693), 16 bytes long.

Uncompiled, this is hashlib's. Compiled, the same function is computed here, because hashlib
compresses the key again for every record and takes three times as long. Tests hold the two equal.
"""

from hashlib import blake2b
from typing import Any

import cython

from enforcer.rules.stream.table import DIGEST_BYTES

if cython.compiled:
    from cython.cimports.libc.string import memcpy, memset

COMPILED = cython.compiled
KEY_BYTES = 64

_BLOCK = cython.declare(cython.const[cython.int], 128)
_IV = cython.declare(
    bytes,
    bytes.fromhex(
        "08c9bcf367e6096a 3ba7ca8485ae67bb 2bf894fe72f36e3c f1361d5f3af54fa5"
        "d182e6ad7f520e51 1f6c3e2b8c68059b 6bbd41fbabd9831f 79217e1319cde05b"
    ),
)
# The order in which each round takes the block's words, one hex digit for each.
_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d"
    " 2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
    " 0123456789abcdef ea489fd61c02b753"
)
_SIGMA = cython.declare(bytes, bytes(int(digit, 16) for digit in _ORDERS.replace(" ", "")))


@cython.final
@cython.cclass
class KeyedHash:
    """Hashes a fixed prefix and then some parts, each as its length, a colon and its bytes."""

    _prefix: bytes
    _hasher: Any
    _keyed: cython.ulonglong[8]  # the state after the key's block
    # Of the hash under way, which holds the interpreter's lock from its start to its end.
    _state: cython.ulonglong[8]
    _block: cython.uchar[128]
    _filled: cython.Py_ssize_t
    _compressed: cython.ulonglong

    def __init__(self, key: bytes, prefix: bytes) -> None:
        if len(key) != KEY_BYTES or not prefix:
            raise ValueError("the key has the wrong size, or there is no prefix")
        self._prefix = prefix
        if not cython.compiled:
            self._hasher = blake2b(prefix, key=key, digest_size=DIGEST_BYTES)
            return
        i: cython.int
        for i in range(8):
            self._state[i] = _word(_IV, i)
        parameters: cython.ulonglong = 0x01010000 | KEY_BYTES << 8 | DIGEST_BYTES
        self._state[0] ^= parameters
        self._filled = self._compressed = 0
        self._add(key + bytes(_BLOCK - KEY_BYTES), _BLOCK)
        self._compress(False)
        memcpy(self._keyed, self._state, 64)

    def digest(self, parts: list[bytes]) -> bytes:
        part: bytes
        if not cython.compiled:
            hasher = self._hasher.copy()
            hasher.update(b"".join([b"%d:%b" % (len(part), part) for part in parts]))
            return hasher.digest()
        memcpy(self._state, self._keyed, 64)
        self._filled, self._compressed = 0, _BLOCK
        self._add(self._prefix, len(self._prefix))
        text = cython.declare(cython.uchar[24])
        for part in parts:
            size: cython.size_t = len(part)
            at: cython.int = 23
            text[at] = 0x3A
            while size or at == 23:
                at -= 1
                text[at] = 0x30 + size % 10
                size //= 10
            self._add(text + at, 24 - at)
            self._add(part, len(part))
        self._compress(True)
        i: cython.int
        for i in range(16):
            text[i] = self._state[i >> 3] >> 8 * (i & 7) & 0xFF
        return text[:16]

    @cython.cfunc
    @cython.exceptval(check=False)
    def _add(self, data: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.int:
        while size:
            if self._filled == _BLOCK:  # only now is it known not to be the last
                self._compress(False)
            taken: cython.Py_ssize_t = min(size, _BLOCK - self._filled)
            memcpy(self._block + self._filled, data, taken)
            self._filled, data, size = self._filled + taken, data + taken, size - taken
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def _compress(self, last: cython.bint) -> cython.int:
        words = cython.declare(cython.ulonglong[16])
        v = cython.declare(cython.ulonglong[16])
        order: cython.p_const_uchar = _SIGMA
        i: cython.int
        memset(self._block + self._filled, 0, _BLOCK - self._filled)
        self._compressed, self._filled = self._compressed + self._filled, 0
        for i in range(16):
            words[i] = _word(self._block, i)
        for i in range(8):
            v[i], v[i + 8] = self._state[i], _word(_IV, i)
        v[12] ^= self._compressed
        if last:
            v[14] = ~v[14]
        for _ in range(12):
            _mix(v, 0, 4, 8, 12, words[order[0]], words[order[1]])
            _mix(v, 1, 5, 9, 13, words[order[2]], words[order[3]])
            _mix(v, 2, 6, 10, 14, words[order[4]], words[order[5]])
            _mix(v, 3, 7, 11, 15, words[order[6]], words[order[7]])
            _mix(v, 0, 5, 10, 15, words[order[8]], words[order[9]])
            _mix(v, 1, 6, 11, 12, words[order[10]], words[order[11]])
            _mix(v, 2, 7, 8, 13, words[order[12]], words[order[13]])
            _mix(v, 3, 4, 9, 14, words[order[14]], words[order[15]])
            order += 16
        for i in range(8):
            self._state[i] ^= v[i] ^ v[i + 8]
        return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mix(
    v: cython.p_ulonglong,
    a: cython.int,
    b: cython.int,
    c: cython.int,
    d: cython.int,
    x: cython.ulonglong,
    y: cython.ulonglong,
) -> cython.int:
    v[a] += v[b] + x
    v[d] = _rotated(v[d] ^ v[a], 32)
    v[c] += v[d]
    v[b] = _rotated(v[b] ^ v[c], 24)
    v[a] += v[b] + y
    v[d] = _rotated(v[d] ^ v[a], 16)
    v[c] += v[d]
    v[b] = _rotated(v[b] ^ v[c], 63)
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _rotated(word: cython.ulonglong, bits: cython.int) -> cython.ulonglong:
    return word >> bits | word << (64 - bits)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _word(data: cython.p_const_uchar, index: cython.int) -> cython.ulonglong:
    """Little-endian on any machine. The C compiler makes it one load where it can."""
    data += 8 * index
    low: cython.ulonglong = data[3]
    high: cython.ulonglong = data[7]
    low = low << 24 | data[2] << 16 | data[1] << 8 | data[0]
    high = high << 24 | data[6] << 16 | data[5] << 8 | data[4]
    return high << 32 | low
