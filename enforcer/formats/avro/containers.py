"""Reads an Avro container file a block at a time, without decoding its records."""

import bz2
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import cramjam

from enforcer.formats.avro.canonical import canonical_form
from enforcer.formats.avro.parse import parse_schema
from enforcer.formats.avro.scanning import build_scanner
from enforcer.formats.base import DamagedContainer
from enforcer.schema.model import Schema

MAGIC = b"Obj\x01"
MAX_BLOCK_BYTES = 256 * 1024 * 1024
MAX_METADATA_ENTRIES = 10_000

_SYNC_BYTES = 16


class AvroContainer:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._take(len(MAGIC))
        metadata = self._metadata()
        self._sync = self._take(_SYNC_BYTES)
        try:
            self.schema: Any = json.loads(metadata[b"avro.schema"])
        except (KeyError, ValueError, RecursionError):
            raise DamagedContainer("its header holds no schema in JSON") from None
        self._codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
        if self._codec not in _CODECS:
            raise DamagedContainer(f"its codec {self._codec!r} is not among {', '.join(_CODECS)}")

    def count(self) -> int:
        return sum(count for count, _ in self._blocks())

    def records(self, writer: Schema) -> Iterator[tuple[bytes, int]]:
        # Blind to logical types, so that one bad UUID doesn't hide where its record ends.
        layout = parse_schema(json.loads(canonical_form(writer)))
        splitter = build_scanner(layout, layout)
        for count, data in self._blocks():
            at = 0
            for left in range(count, 0, -1):
                unfinished = splitter.scan(data, at, 0) < 0
                lost = unfinished and splitter.fault.rule != "trailing_bytes"
                # The last record takes all that is left, so that stray bytes count against it.
                whole = lost or not unfinished or left == 1
                end = len(data) if whole else len(data) - splitter.fault.number
                if lost or end == at:
                    # The rest of the block can't be found, or is the same empty record again.
                    yield data[at:end], left
                    break
                yield data[at:end], 1
                at = end

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Yields how many records each block says it holds, and their bytes."""
        while first := self._stream.read(1):
            count = self._long(first)
            packed = self._take(self._long())
            if count < 0 or self._take(_SYNC_BYTES) != self._sync:
                raise DamagedContainer("a block does not end in the file's sync marker")
            try:
                data = _CODECS[self._codec](packed)
            except (OSError, zlib.error, lzma.LZMAError, cramjam.DecompressionError) as error:
                raise DamagedContainer(f"a block is not valid {self._codec}: {error}") from None
            yield count, data

    def _metadata(self) -> dict[bytes, bytes]:
        metadata = {}
        left = MAX_METADATA_ENTRIES
        while count := self._long():
            if count < 0:
                self._long()
            left -= abs(count)
            if left < 0:
                raise DamagedContainer(f"its header has over {MAX_METADATA_ENTRIES:,} entries")
            for _ in range(abs(count)):
                name = self._take(self._long())
                metadata[name] = self._take(self._long())
        return metadata

    def _long(self, first: bytes = b"") -> int:
        bits = 0
        for shift in range(0, 70, 7):
            (byte,), first = first or self._take(1), b""
            bits |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (bits >> 1) ^ -(bits & 1)
        raise DamagedContainer("a length in it is longer than 64 bits")

    def _take(self, size: int) -> bytes:
        data = self._stream.read(_bounded(size))
        if len(data) < size:
            raise DamagedContainer("it is cut short")
        return data


def _bounded(size: int) -> int:
    if not 0 <= size <= MAX_BLOCK_BYTES:
        raise DamagedContainer(f"a block's size is negative or over {MAX_BLOCK_BYTES >> 20} MiB")
    return size


def _streamed(decompressor: Any, packed: bytes) -> bytes:
    data: bytes = decompressor.decompress(packed, MAX_BLOCK_BYTES + 1)
    _bounded(len(data))
    if not decompressor.eof:
        raise DamagedContainer("a compressed block is cut short")
    return data


def _snappy(packed: bytes) -> bytes:
    body, checksum = packed[:-4], packed[-4:]
    _bounded(cramjam.snappy.decompress_raw_len(body))
    data = bytes(cramjam.snappy.decompress_raw(body))
    if zlib.crc32(data).to_bytes(4, "big") != checksum:
        raise DamagedContainer("a block fails its checksum")
    return data


def _zstandard(packed: bytes) -> bytes:
    # A frame need not state its size, and only decompressing into a buffer sets a bound.
    room = max(8 * len(packed), 1 << 16)
    while True:
        buffer = bytearray(min(room, MAX_BLOCK_BYTES))
        try:
            return bytes(memoryview(buffer)[: cramjam.zstd.decompress_into(packed, buffer)])
        except cramjam.DecompressionError as error:
            if "whole buffer" not in str(error):
                raise
        _bounded(len(buffer) + 1)
        room *= 8


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda packed: _streamed(zlib.decompressobj(-15), packed),
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": lambda packed: _streamed(bz2.BZ2Decompressor(), packed),
    "xz": lambda packed: _streamed(lzma.LZMADecompressor(), packed),
}
