from typing import Any

MAX_BYTES: int
MAX_DEPTH: int
MAX_NUMBER_CHARACTERS: int

def decode(value: bytes, start: int) -> Any: ...
