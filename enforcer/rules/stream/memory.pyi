from collections.abc import Callable
from typing import TypeAlias, final

from enforcer.errors import EnforcerError

MAX_KEYS: int
TAG_BYTES: int
CLEARED: bytes
Change: TypeAlias = tuple[bytes, bytes, int, bytes | None]

class UnreadableState(EnforcerError): ...

@final
class Memory:
    windows_ms: dict[bytes, int]
    inherited: Memory | None
    changed: bool
    retired_keys: int
    def __init__(self, windows_ms: dict[bytes, int]) -> None: ...
    def __len__(self) -> int: ...
    def recall(self, tag: bytes, digest: bytes) -> tuple[int, bytes] | None: ...
    def has_outlived(self, time_ms: int) -> bool: ...
    def absorb(self, other: Memory) -> None: ...
    def accept(
        self,
        changes: list[Change],
        time_ms: int,
        produce: Callable[..., None] | None,
        topic: str | None,
        partition: int | None,
    ) -> None: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def restore(self, key: bytes | None, stored: bytes | None) -> bool: ...
