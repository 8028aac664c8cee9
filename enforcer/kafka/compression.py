"""The codecs that we compress with, and what each makes of a record.

A topic's `max.message.bytes` limits the compressed batch. So a record that ingress took with one
codec can be too large for a topic of the same limit with another.
"""

import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import cramjam

DEFAULT_LEVEL = -1


class Compression(NamedTuple):
    codec: str = "lz4"
    level: int = DEFAULT_LEVEL

    @classmethod
    def configured(cls, properties: Mapping[str, str], default: "Compression") -> "Compression":
        """What the user's Kafka properties ask for, or else `default`."""
        codec = properties.get("compression.codec", properties.get("compression.type"))
        level = properties.get("compression.level", "")
        if codec is None:
            return default
        return cls(codec, int(level) if level.isdecimal() else DEFAULT_LEVEL)

    def properties(self) -> dict[str, Any]:
        """Keywords for `Connector.producer`. The user may have set either name of the codec."""
        names = ("compression_type", "compression_codec")
        return {**dict.fromkeys(names, self.codec), "compression_level": self.level}

    def size_of(self, payload: bytes) -> int:
        """An estimate, since the client has its own build of each codec."""
        if self.codec == "lz4":
            return len(cramjam.lz4.compress_block(payload))
        if self.codec == "snappy":
            return len(cramjam.snappy.compress_raw(payload))
        if self.codec == "zstd":
            return len(cramjam.zstd.compress(payload, level=max(self.level, 0)))
        if self.codec == "gzip":
            return len(zlib.compress(payload, min(self.level, zlib.Z_BEST_COMPRESSION)))
        return len(payload)


USUAL = Compression()
DENSEST = Compression("zstd", 12)  # the highest level that librdkafka takes
# For a record that is too large otherwise, quickest first. No one of them wins on every record.
STRONGER = (Compression("zstd"), Compression("gzip"), DENSEST, Compression("gzip", 9))
