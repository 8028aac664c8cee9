"""Notices producers that disagree on where a key belongs, which splits that key's state."""

import struct
import zlib
from collections.abc import Callable

import structlog

log = structlog.get_logger()

FIRST_KEYS = 64
THEN_EVERY = 256
MAX_KEY_BYTES = 1024

_WORD = 0xFFFFFFFF
_MIX = 0x5BD1E995


def murmur2(key: bytes) -> int:
    """The hash behind the Java client's default partitioner, without its sign bit."""
    whole = len(key) - len(key) % 4
    state = 0x9747B28C ^ len(key)
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        word = word * _MIX & _WORD
        state = (state * _MIX ^ (word ^ word >> 24) * _MIX) & _WORD
    if whole < len(key):
        state = (state ^ int.from_bytes(key[whole:], "little")) * _MIX & _WORD
    state = (state ^ state >> 13) * _MIX & _WORD
    return int(state ^ state >> 15) & 0x7FFFFFFF


class PlacementWatch:
    """Warns once if neither Java's default partitioner nor librdkafka's explains every key."""

    def __init__(self, contract: str, partition: int, partitions: int) -> None:
        self._contract = contract
        self._partition = partition
        self._partitions = partitions
        self._fitting: list[Callable[[bytes], int]] = [murmur2, zlib.crc32]
        self._seen = 0

    def see(self, key: bytes) -> int:
        """Returns how many keys later it wants to see the next."""
        self._seen += 1
        if self._fitting and 0 < len(key) <= MAX_KEY_BYTES:
            self._test(key)
        return 1 if self._seen < FIRST_KEYS else THEN_EVERY

    def _test(self, key: bytes) -> None:
        self._fitting = [h for h in self._fitting if h(key) % self._partitions == self._partition]
        if not self._fitting:
            log.warning(
                "keys are not placed by one default partitioner; stream rules hold only if every "
                "producer sends a key to the same partition",
                contract=self._contract,
                partition=self._partition,
            )
