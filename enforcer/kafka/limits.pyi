from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.judge.verdict import Headers, Ruling
from enforcer.kafka.compression import Compression

UNLIMITED: int
MOST_HEADERS: int

class Refusal(NamedTuple):
    expected: str
    observed: str

@dataclass(frozen=True)
class SinkLimits:
    trouble: str | None = ...
    partitions: int = ...
    dead_letter_partitions: int = ...
    record_bytes: int = ...
    dead_letter_bytes: int = ...
    needs_key: bool = ...
    past_ms: int = ...
    future_ms: int = ...
    compression: Compression = ...
    views: tuple[SinkLimits, ...] = ...

    @classmethod
    def of(
        cls,
        contract: Contract,
        counts: Mapping[str, int],
        configs: Mapping[str, Mapping[str, str]],
        compression: Compression,
    ) -> SinkLimits: ...
    def refusal(
        self, key: bytes | None, value: bytes | None, headers: Headers, timestamp: int, now_ms: int
    ) -> Refusal | None: ...
    def refusal_of_ruling(
        self,
        ruling: Ruling,
        key: bytes | None,
        value: bytes | None,
        headers: Headers,
        timestamp: int,
        now_ms: int,
    ) -> Refusal | None: ...
    def takes_dead_letter(
        self, key: bytes | None, value: bytes | None, headers: Headers
    ) -> bool: ...

def stored_bytes(key: bytes | None, value: bytes | None, headers: Headers) -> int: ...
