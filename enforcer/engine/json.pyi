from typing import Any

MAX_BYTES: int
MAX_DEPTH: int
MAX_NUMBER_CHARACTERS: int

def decode(value: bytes, start: int) -> Any: ...
def envelope_parts(value: bytes) -> dict[str, tuple[int, int, int]] | None: ...
